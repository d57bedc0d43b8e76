"""Failures that the log does not flag, inferred from the result's text. Patterns read as in errors.py."""

import re
from itertools import pairwise

import polars as pl

from retrykit.errors import REPORTS, SHELLS, any_of, unwrapped
from retrykit.shell import LOOK, WORK, shell_command, shell_steps

# The lines by which a command shows a failure: REPORTS, complaints that name their speaker, and errors.
_SHELL = r"^(?:\S*/)?(?:(?:ba|z|da)?sh|\(eval\))(?::\w+)*: "
_CMDLET = r"^(?:Get|Set|New|Remove|Copy|Move|Select|Invoke|Start|Stop|Import)-[A-Z]\w+ ?: |^ +\+ CategoryInfo"
COMPLAINTS = rf"""
    {_SHELL}.*(?:not found|no matches|(?:syntax|parse) error|unbound|unmatched|bad subst|segment|aborted)
    ^[a-z./(][\w./()-]*:\S* .*(?:no such file or directory|permission denied|not permitted|is a directory)
    ^[\w./-]+: (?:(?:invalid|illegal|unrecognized|unknown) option|cannot |error\b|no module named)
    ^curl: \(\d+\)|^gh: .*\(http [45]|^\S*make(?:\[\d+\])?: \*\*\*|^(?-i:fatal: |CONFLICT \()
    ^(?-i:e?grep|rg|sed|awk|cp|mv|rm|ln): |^tar: exiting|^\S+ .*\bis not recognized as|(?-i:{_CMDLET})
    ^npm (?:error|err!) \S|^\W*(?:err_pnpm_|elifecycle)|^error command failed|\berror task failed
"""
ERRORS = r"""
    ^(?:(?:php )?fatal |parse |syntax |cmake |[❌✗✘│] )?error(?::| (?:at|near|from|response) | \w+ing .*:)
    (?-i:^Traceback \(most|^(?:[\w.]*[a-z])?(?:Error|Exception)(?: \[\w+\])?: |^Exception in |^\s*\*\* \(\w)
    ^ *thread '.*panicked at|^\S+:\d+:in .*\(\w+error\)$|^(?:unknown (?:flag|command|json field)|graphql):
    ^no test files found|^(?-i:\[ERROR\]|[a-z]+ ERROR) \S|^invalidoperation: |^no required module provides
    ^(?-i:usage: )|^ *× (?:no solution|failed to)|^panic: |^exit (?:status|code):? [1-9]
    ^(?:❌ )?failed to \w+.*: |^an error occurred \(|^(?:[a-z ]+ failed: )?http [45]\d\d:\s
    ^  "status": "[45]\d\d"|^(?:data: )?\{"jsonrpc".*"iserror": ?true
"""
# Words too common to trust, unless the line bears the name of a program that the command ran.
SIGNED = r"^[\w.-]+: .*\b(?:error:|cannot|could not|(?:unable|failed) to|invalid|unknown|unexpected|no such)"
_PASSED = r"\b[1-9]\d* (?:passed|passing)\b|^(?-i:ok\s|OK\b|PASS\b)|, 0 failures|^\W*fail 0"
_REMARKS = r"(?:\d|^grep|^perl|^make|^bash): (?:warning|note|info)\b|\(ignored\)$|binary file matches"
_BENIGN = rf"{_REMARKS}|^\W*(?:fail(?:ed)?|errors?):? +0\b|# (?:todo|skip)"
_KINDS = dict(benign=_BENIGN, report=REPORTS, complaint=COMPLAINTS, error=ERRORS, ok=_PASSED, signed=SIGNED)  # noqa: C408
_MARKUP = r"(?m)\x1b\[[0-9;?]*\w|\r|^(?:STDERR:|\[[a-z]+:[\w:-]+\]|[\w@/-]+[: ](?:test|lint|build):) "
_SHOWS_FILES = r"(?i)cat|head|tail|sed|awk|e?grep|rg|jq|type|get-content|select-string|strings|journalctl"
# The code is put back afterwards: the tests were run to see that they can fail.
_BREAKS_ON_PURPOSE = re.compile(r"(?s)\bcp \S+ (\S+\.(?:bak|orig))\b.*\b(?:cp|mv) \1|git stash\b.*stash pop")
_FORGE = r"(?:gh|glab)(?! \w+ (?:create|merge|checkout|clone))"  # these four do work of their own
_SHOWS_OTHERS = rf"^(?:curl|wget|{_FORGE}|strings|journalctl|dmesg|\w+-Object)\b| (?:logs?|checks)(?: |$)"

# How another tool's result opens when it is an error. Further down, the same words are text about errors.
_VALUE = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[\w.-]+|\[\]|\{(?:[^{}]|\{[^{}]*\})*\})"""
_BODY = rf"""\A\[?\s*\{{\s*(?:["'][^"']+["']: ?\[?\s*\{{\s*)?(?:["']\w+["']: ?{_VALUE},\s*)*["']"""
_EXIT_CODE = rf"""{_BODY}(?:exit|return)_?code["']: ?-?[1-9]"""
BODIES = rf"""
    {_BODY}err(?:ors?|or_code|or_?messages?)?["']: ?(?:["'][^"']|\{{\s*["']|\[\s*["'{{]|true)
    {_BODY}(?:(?:ok|success)["']: ?false|(?:status|result|object)["']: ?["']error["'])
    {_BODY}(?:(?:status_?)?code|status)["']: ?"?[45]\d\d\b|\A\{{\s*"message": ?{_VALUE},\s*"documentation_url
    {_EXIT_CODE}|{_BODY}(?:err(?:or)?_?code["']: ?-?[1-9]|code["']: ?-[1-9])
"""
OPENINGS = r"""
    \A\W{0,8}(?:[\w-]+ ){0,2}(?:error|exception|fatal|failed)(?::| \(|$| -?\d{3,5}\b| with | occurred)
    \A\W{0,8}(?:error (?:\w+ing .*:|\w+ing tool|while|during|from|in)|(?:failed|unable) to|could not|cannot)\s
    \A(?-i:[\w.]*[a-z](?:Error|Exception)[:(]|Traceback \(most)|\A\d+ validation error|\A❌
    \A(?:http(?:/[\d.]+)? [45]\d\d\b|[45]\d\d (?:client error|server error|not found|forbidden|unauthorized))
    \A[^\n{\[]{0,120}\b(?:not found|does not exist|timed out|denied|is (?:invalid|required))\b.{0,99}\z
    \A(?:invalid \w|missing required|unknown tool|unauthorized|not connected|rate limit exceeded).{0,200}\z
    \A(?:.{0,200}\n)?(?:<error>|<tool_use_error>|.{0,30}process exited with code [1-9])|\Atool .*failed
    \A[^\n{\[]{0,20}(?:失败|错误|出错|エラー|오류|ошибка|fehler|erreur|\berro) ?[:：]
"""  # noqa: RUF001
_NOTHING_FOUND = r"(?i)\A\W{0,8}(?:no |0 |(?:could not|unable to) find any|\w+: *0\b)"
_RECORD = r"""(?i)\A\[?\s*\{\s*["'](?:(?:ok|success)["']: ?true|id["']: ?["'])"""  # its errors are data
_STRUCTURED = r"""\A(?:[\[{"]|\w+[=(])"""
_FLAG = rf"""(?s){_STRUCTURED}.*\bis_?[Ee]rror(?:\\*["']: ?|=)[Tt]rue"""
_READERS = r"(?i)(?:\b|_)(?:read|cat|view|logs?|console|errors)(?:\b|_)|file_?contents?"
_READERS_OWN = r"(?i)\A.*(?:file|path|tool|\w\.\w|not found|exist|denied|invalid|timed out|[45]\d\d).*\z"


def hidden_errors(calls: pl.DataFrame) -> pl.Series:
    """For each call, the lines that show a failure which the log does not flag, or null."""
    used = ("tool", "input", "suspect_text", "result_preview", "is_poll")
    given = [(pl.col(name) if name in calls else pl.lit(None)).cast(pl.String).alias(name) for name in used]
    kept, tool = pl.col("kept"), pl.col("tool")
    results = (
        calls.select("is_error", *given)
        .with_row_index("row")
        .with_columns(kept=pl.coalesce("suspect_text", "result_preview").str.strip_chars())
        .filter(pl.col("is_error").ne_missing(True), pl.col("is_poll").ne_missing("true"), kept != "")
        .filter(~tool.is_in(["Grep", "Glob", "BashOutput", "TaskOutput"]))
    )
    wrapped = results.filter(kept.str.contains(_STRUCTURED))["kept"].unique()
    text = kept.replace(wrapped, pl.Series(map(unwrapped, wrapped), dtype=pl.String))
    has_command = pl.col("input").str.contains(r'\A\{\s*"(?:command|cmd)": ?"\S+ ').fill_null(False)
    is_shell = tool.str.contains(SHELLS) | has_command
    results = results.with_columns(text=text.str.replace_all(_MARKUP, ""), is_shell=is_shell)
    messages = results.filter(_is_message()).select("row", pl.col("text").str.head(2000))
    found = _in_output(results.filter("is_shell")) | dict(messages.rows())
    return pl.Series("hidden_error", map(found.get, range(calls.height)), pl.String)


def with_inferred_errors(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` with hidden errors counted as errors, and other answered calls as successes."""
    lines = pl.lit(hidden_errors(calls))
    if_hidden = pl.when(lines.is_not_null())
    outcome = pl.col("is_error").fill_null(pl.when("answered").then(False))
    source = pl.col("error_source") if "error_source" in calls else pl.when("is_error").then(pl.lit("log"))
    return calls.with_columns(
        is_error=if_hidden.then(True).otherwise(outcome),
        error_text=if_hidden.then(lines).otherwise("error_text"),
        error_source=if_hidden.then(pl.lit("inferred")).otherwise(source),
    )


def _is_message() -> pl.Expr:
    """Whether the result as a whole is an error message."""
    kept, text, input, is_shell = map(pl.col, ["kept", "text", "input", "is_shell"])
    # What a command or a reader returns is somebody else's text, but for one line about its own trouble.
    is_own = ~(is_shell | pl.col("tool").str.contains(_READERS)) | text.str.contains(_READERS_OWN)
    opens = text.str.contains(any_of(OPENINGS)) & is_own & (~is_shell | pl.col("is_error").is_null())
    # An error from a server of one's own is often what the request was meant to try.
    asks_api = input.str.contains(r"\bcurl |\bgh api ") & ~input.str.contains(r"localhost|127\.0\.0\.1")
    is_body = text.str.contains(any_of(BODIES)) | kept.str.contains(any_of(BODIES))
    is_body &= (~is_shell | asks_api) & ~text.str.contains(_RECORD)
    is_stated = kept.str.contains(_FLAG) & (~is_shell | (kept != text))
    has_code = kept.str.contains(any_of(_EXIT_CODE)) & kept.str.contains(r"std(?:out|err)|output")
    return is_stated | has_code | (opens & ~text.str.contains(_NOTHING_FOUND)) | is_body


def _in_output(outputs: pl.DataFrame) -> dict[int, str]:
    """By row, the last lines of a command's output that show its own failure."""
    line, kind = pl.col("line"), pl.col("kind")
    kinds = [pl.when(line.str.contains(any_of(lines))).then(pl.lit(name)) for name, lines in _KINDS.items()]
    # Tests that pass often print the errors that they provoke. A log on stderr may follow their verdict.
    passes = (kind == "ok").cum_sum(reverse=True)
    is_logged = line.str.starts_with("ERROR: ") & (passes.first() > 0)
    is_provoked = (kind == "error") & ((passes > 0) | is_logged).over("row")
    suspects = (
        outputs.filter(pl.col("text").str.contains(any_of(REPORTS + COMPLAINTS + ERRORS + SIGNED)))
        .select("row", "input", line=pl.col("text").str.split("\n"))
        .explode("line")
        .with_columns(kind=pl.coalesce(kinds), is_first=pl.col("row").is_first_distinct())
        .drop_nulls("kind")
        .filter(~kind.is_in(["benign", "ok"]), ~is_provoked)
        .group_by("row", "input")
        .agg(pl.struct("line", "kind", "is_first"))
    )
    own = {row: _own_lines(shell_command(input) or "script", lines) for row, input, lines in suspects.rows()}
    return {row: "\n".join(dict.fromkeys(lines[-12:])) for row, lines in own.items() if lines}


def _own_lines(command: str, suspects: list[dict[str, str]]) -> list[str]:
    """The lines that come from the command itself, and that its author did not ask for."""
    steps = shell_steps(command)
    shown = [bool(re.search(_SHOWS_OTHERS, " ".join([step.program, *step.words]))) for step in steps]
    runs = any(step.rank == WORK and not shows for step, shows in zip(steps, shown, strict=True))
    looks = [step for step in steps if step.rank >= LOOK]
    prints = any(re.fullmatch(_SHOWS_FILES, step.program) or "logs" in step.words for step in looks)
    # In `ls x || echo none`, either answer was expected.
    probes = [a for a, b in pairwise(steps) if b.after == "||" and b.program in ("echo", "true")]
    quiet_listings = " ".join(re.findall(r"\b(?:ls|cat) [^;&|\n]*2> ?/dev/null", command))
    words = {word for step in steps for word in (step.program, *step.words, *step.wrappers)}
    own = []
    for suspect in suspects:
        line = suspect["line"]
        parts = re.split(": | : ", re.sub("^fatal|^CONFLICT.*", "git", line))
        speaker = parts[0].rpartition("/")[2].removeprefix("u")  # Claude Code's grep is ugrep
        if suspect["kind"] == "report":
            is_own = runs and not _BREAKS_ON_PURPOSE.search(command)
        elif suspect["kind"] == "error":
            is_tried = "$?" in command and line.lower().startswith(("error", "exit", "usage"))
            is_tried |= line.startswith("usage") and not words.isdisjoint(["-h", "--help", "help"])
            is_expected = is_tried or any(step.rank == WORK for step in probes)
            is_own = not is_expected and (runs or bool(looks and not prints and suspect["is_first"]))
        else:
            is_quoted = prints and not words.intersection(parts[1:]) and not re.match(r"\(eval|zsh:\d", line)
            by_shell = re.match(_SHELL, line) and not is_quoted
            is_signed = bool(by_shell or re.match(_CMDLET, line)) or any(s.program == speaker for s in steps)
            is_probed = any(step.program in (speaker, *parts) for step in probes)
            is_probed |= "no matches found" in line and parts[-1] in quiet_listings
            is_own = not is_probed and (is_signed or (runs and suspect["kind"] == "complaint"))
        if is_own:
            own.append(line.strip()[:300])
    return own
