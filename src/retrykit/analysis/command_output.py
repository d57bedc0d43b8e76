"""Finds a command's own failure in what it printed, where its exit code was lost.

Each line of a table is one regular expression. Case is ignored, and ^ and $ are the ends of a line.
"""

import re

import polars as pl

from retrykit.shell import (
    LOOK,
    WORK,
    Step,
    action_of,
    is_check,
    operands,
    prints_its_words,
    probes_among,
    relays,
    shell_steps,
    shows_a_log,
    shows_files,
)
from retrykit.wordings import any_of

_SHELL = r"^(?:\S*/)?(?:(?:ba|z|da)?sh|\(eval\))(?::\w+)*: "
_OWN_SHELL = r"\(eval\)|zsh:\d"  # a script would give its own name
_CMDLET = r"^(?:Get|Set|New|Remove|Copy|Move|Select|Invoke|Start|Stop|Import)-[A-Z]\w+ ?: |^ +\+ CategoryInfo"
STATED_CODE = r"^\W*(?:(?:[\w-]+ ){1,3}with (?:exit |return )?code|(?:exit|return) ?(?:code|status))\W*? ?"

# A runner's last word on a failure.
VERDICTS = r"""
    ^\S*make(?:\[\d+\])?: \*\*\*|^npm (?:error|err!) \S|^\W*(?:err_pnpm_|elifecycle)|^error command failed
    \berror task failed|^error: (?:script (?:not found|".*" exited)|recipe .* failed)|^husky - .* failed
    ^ *[1-9]\d* errors?$|^ *errors +[1-9]\d* error|^error: failed to push|^ +[1-9]\d* error\(s\)$
    ^(?:bin/)?(?:rails|rake) aborted!|^oops! something went wrong|^no tests found, exiting with code 1
"""
# These open with the name of the shell or program that speaks.
COMPLAINTS = rf"""
    {_SHELL}.*(?:not found|no matches|(?:syntax|parse) error|unbound|unmatched|bad subst|segment|aborted)
    ^(?-i:[a-z./(])[\w./()-]*:\S* .*(?:no such file or directory|permission denied|not permitted|is a direc)
    ^(?-i:[a-z./])[\w./-]+: (?:(?:invalid|illegal|unrecognized|unknown) option|cannot |error\b|no module)
    ^curl: \(\d+\)|^gh: .*\(http [45]|^(?-i:fatal: |CONFLICT \()|^tar: exiting|^\w+: cannot find module
    ^(?-i:e?grep|rg|sed|awk|cp|mv|rm|ln): |^\S+ .*\bis not recognized as|(?-i:{_CMDLET})
    ^ssh: (?:connect to host|could not)|^sudo: .* is required|^go: updates to go\.mod needed
"""
# These do not say whose they are.
ERRORS = r"""
    ^(?:(?:php )?fatal |parse |syntax |cmake |[❌✗✘│] )?error(?::| (?:at|near|from|response) | \w+ing .*:)
    (?-i:^Traceback \(most|^(?:[\w.]*[a-z])?(?:Error|Exception)(?: \[\w+\])?: |^Exception in |^\s*\*\* \(\w)
    ^ *thread '.*panicked at|^\S+:\d+:in .*\(\w+error\)$|^(?:unknown (?:flag|command|json field)|graphql):
    ^no test files found|^(?-i:\[ERROR\]|[a-z]+ ERROR) \S|^invalidoperation: |^no required module provides
    ^(?-i:usage: )\S+ [\[<a-z-]|^ *× (?:no solution|failed to)|^panic: |^(?:❌ )?failed to \w+.*:\s
    ^an error occurred \(|^(?:[a-z ]+ failed: )?http [45]\d\d:\s|^(?:\w+ ){1,3}timed out(?:\.?$| after)
    ^  "status": "[45]\d\d"|^(?:data: )?\{"jsonrpc".*"iserror": ?true|^(?-i:E: )(?:unable|could not)
    ^cannot connect to the docker|unable to locate a java runtime\.$|^could not find .* installed gems
    ^pattern \S+: directory prefix
"""
# Words too common to trust, unless the line bears the name of a program that the command ran.
SIGNED = r"^[\w.-]+: .*\b(?:error:|cannot|could not|(?:unable|failed) to|invalid|unknown|unexpected|no such)"
_HARMLESS = r"""
    (?:\d|^grep|^perl|^make|^bash): (?:warning|note|info)\b|\(ignored\)$|binary file matches
    ^\W*(?:fail(?:ed)?|errors?):? +0\b|# (?:todo|skip)|^….*\\n
    ^error: pip's dependency resolver does not|\[corrected\]|offenses? corrected$
"""
# The kinds of line. The first that fits counts.
_KINDS = {
    "harmless": _HARMLESS,
    "report": "{reports}",
    "verdict": VERDICTS,
    "complaint": COMPLAINTS,
    "code": rf"{STATED_CODE}[1-9]\d*\W*$",
    "error": ERRORS,
    "signed": SIGNED,
}

# How a step shows that it went through: by what it does, or else by the summary of a check or a build.
_ENDINGS = {
    "git commit": r"^\[.+ [0-9a-f]{7,}\] |^ \d+ files? changed|^ (?:create|delete) mode \d",
    "git push": r"^ *(?:\+? *[0-9a-f]{7,}\.{2,3}[0-9a-f]{7,}|[*-] \[(?:new \w+|deleted)\]) |set up to track",
    **dict.fromkeys(
        ["git merge", "git pull", "git rebase"], r"^(?:Merge made|Fast-forward|Successfully reb)"
    ),
    **dict.fromkeys(["git checkout", "git switch"], r"^Switched to "),
    "gh pr create": r"^https://\S+/pull/\d+$",
}
_SUMMARY = re.compile(
    r"""(?imx) \b[1-9]\d*[ ](?:tests?[ ])?(?:passed|passing)\b | ^(?-i:ok\s|OK\b|[ ]?PASS\b)
    | (?:^\W*|,[ ])0[ ]fail | ^\W*fail[ ]0 | \ball[ ](?:\w+[ ]){1,2}passed
    | ^Passed![ ] | [ ]with[ ]0[ ]failures | ^100%[ ]tests[ ]passed
    | ^\W*tasks:[ ]+(\d+)[ ]successful,[ ]\1[ ]total
    | \b(?:build[ ](?:succe|complete)|compiled[ ]successfully|built[ ]in[ ]\d) | ^[ ]*Finished[ ].*target"""
)
_CRASH = re.compile(rf"{_SHELL}|Traceback|[a-z]Error\b|Exception|panic|Cannot find module")
_FORBIDS = re.compile(r"(?i)[a-z :]*\b(?:command|path|operator)\b.* (?:not allowed|not supported|outside)")
_CLOSED_FOLDER = re.compile(r"(?:find|du|grep|rg): [^/]*(/\S+?)\W?: (?:Permission denied|Operation not)")
_MISSING = re.compile(r"(?i)no such file|no matches found|not a git repository|unknown revision")
# What an agent calls a value that it wants to see refused.
_MADE_UP = re.compile(r"(?i)bogus|non[-_]?existent|does[-_]?not[-_]?exist|no[-_]such|not[-_](?:a[-_])?real\b")
# An `echo` says beforehand that what follows is meant to fail.
_ANNOUNCES_FAILURE = re.compile(r"(?i)\b(?:expect(?:ing)?|should|must) (?:an? |be )?(?:fail|refus|reject)")
# The code is put back afterwards: the tests were run to see that they can fail.
_BREAKS_ON_PURPOSE = re.compile(r"(?s)\bcp \S+ (\S+\.(?:bak|orig))\b.*\b(?:cp|mv) \1|git stash\b.*stash pop")


def has_signs(text: pl.Expr) -> pl.Expr:
    """Whether any line may be a sign. One search for all kinds at once would take three times as long."""
    return pl.any_horizontal(text.str.contains(any_of(signs)) for signs in _KINDS.values())


def kind_of(line: pl.Expr) -> pl.Expr:
    """The kind of sign that a line is, or null."""
    kinds = [pl.when(line.str.contains(any_of(signs))).then(pl.lit(kind)) for kind, signs in _KINDS.items()]
    return pl.coalesce(kinds).replace("harmless", None)


def telling_lines(command: str, lines: list[str], kinds: list[str | None]) -> str | None:
    """The lines that tell how the command itself failed, or None if it did not."""
    steps = shell_steps(command)
    signs = {n: kind for n, kind in enumerate(kinds) if kind}
    own = {n: kind for n, kind in signs.items() if _is_own(lines[n], kind, n == 0, command, steps)}
    own = {n: kind for n, kind in own.items() if not _is_expected(lines[n], kind, command, steps)}
    if any(word in command for n in own for word in _MADE_UP.findall(lines[n])):
        own = {n: kind for n, kind in own.items() if kind == "report"}
    if any(_ANNOUNCES_FAILURE.search(" ".join(step.words)) for step in steps if prints_its_words(step)):
        own = {n: kind for n, kind in own.items() if re.match(_SHELL, lines[n])}
    if not own or _is_outweighed(own, lines, steps):
        return None
    chosen = set(own)
    if set(own.values()) <= {"verdict", "code"}:  # these give no reason: other signs do, or the lines before
        reasons = [n for n, kind in signs.items() if kind not in ("verdict", "code")]
        chosen.update(reasons or range(max(min(own) - 4, 0), min(own)))
    chosen |= {n + 1 for n in chosen if lines[n].endswith(":") and "Traceback" not in lines[n]}
    texts = (line.strip()[:300] for n, line in enumerate(lines) if n in chosen)
    told = list(dict.fromkeys(filter(None, texts)))
    return "\n".join(told[:6] + told[6:][-6:])


def _working(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.rank == WORK and not relays(step)]


def _speakers(line: str) -> list[str]:
    """The parts of a line such as `bash: jq: command not found`. The first is the program that speaks."""
    first, *rest = re.split(" ?: ", re.sub("^fatal|^CONFLICT.*", "git", line))
    return [first.rpartition("/")[2].replace("ugrep", "grep"), *rest]  # Claude Code's grep is ugrep


def _is_own(line: str, kind: str, opens: bool, command: str, steps: list[Step]) -> bool:
    """Whether a line comes from the command, and not from a file, a log or a page that it shows."""
    runs = bool(_working(steps))
    shows = any((step.rank == LOOK and shows_files(step)) or shows_a_log(step) for step in steps)
    speaker, *subjects = _speakers(line)
    if kind == "body":
        return any(map(relays, steps))
    if kind in ("error", "code"):
        return runs or (not shows and (opens or (kind == "code" and not any(map(relays, steps)))))
    if kind in ("complaint", "signed"):
        is_quoted = shows and not any(subject in command for subject in subjects)
        by_shell = re.match(f"{_OWN_SHELL}|{_CMDLET}", line) or (re.match(_SHELL, line) and not is_quoted)
        if by_shell or any(step.program == speaker for step in steps):
            return True
    return (runs and kind != "signed") or (kind == "refusal" and bool(_FORBIDS.match(line)))


def _is_expected(line: str, kind: str, command: str, steps: list[Step]) -> bool:
    """Whether the command's author asked for this line."""
    probes = probes_among(steps)
    if kind in ("report", "verdict"):
        return kind == "report" and bool(_BREAKS_ON_PURPOSE.search(command))
    if "$?" in command and not _CRASH.search(line):  # the exit code is what was asked for
        return True
    if kind == "body" or (line.startswith("curl: (7)") and any(step.stderr for step in steps)):
        # A request to a server of one's own is often meant to see whether it is up, or what it refuses.
        return bool(re.search(r"localhost|127\.0\.0\.1", command)) or any(map(relays, probes))
    if kind in ("complaint", "signed"):
        # `ls a 2>&1` asks whether a exists. So does `ls a* 2>/dev/null`, where zsh answers for it.
        quiet = [step for step in steps if step.stderr and step.rank == LOOK and not shows_files(step)]
        speakers = _speakers(line)
        if _MISSING.search(line) and any(_asked_for(step, speakers) for step in quiet):
            return True
        # A search of a whole tree passes folders that it may not enter.
        if (closed := _CLOSED_FOLDER.match(line)) and closed[1] not in command:
            return True
        return any(step.program in speakers for step in probes)
    is_help = line.startswith("usage") and any({"-h", "--help", "help"} & {*step.words} for step in steps)
    is_echo = kind == "refusal" and line.rpartition(" ")[2] in command
    is_probed = any(step.rank == WORK or not _working(steps) for step in probes)
    return is_help or is_echo or is_probed


def _asked_for(step: Step, speakers: list[str]) -> bool:
    is_named = any(speakers[-1].endswith(word.lstrip("~")) for word in operands(step))
    return step.program == speakers[0] or (step.stderr == "/dev/null" and is_named)


def _is_outweighed(own: dict[int, str], lines: list[str], steps: list[Step]) -> bool:
    """Whether the command ended by showing success: tests and hooks print errors on their way to it."""
    working = _working(steps)
    if not working or any(_is_of_another_step(lines[n], steps) for n in own):
        return False
    summaries = [n for n, line in enumerate(lines) if _SUMMARY.search(line)]
    summary_follows = max(summaries, default=-1) > max(own)
    # A step that prepares for the tests prints first, so later errors are taken to be the tests' own.
    if summary_follows and min(own) > 0 and set(own.values()) == {"error"}:
        return True
    in_order = any(step.stderr for step in working)  # else the errors may be appended to the output
    passed = summary_follows if in_order else bool(summaries)
    passed &= {"report", "verdict", "code"}.isdisjoint(own.values())
    last_verdict = max((n for n, kind in own.items() if kind == "verdict"), default=0)
    went_through = False
    for step in reversed(steps):
        if ending := _ENDINGS.get(action_of(step)):
            went_through |= any(re.search(ending, line) for line in lines[last_verdict:])
        elif step in working:
            went_through |= passed and (is_check(step) or len(working) == 1)
        if step in working and not went_through:
            return False
        went_through &= step.after == "&&"  # then the step before went through too
    return True


def _is_of_another_step(line: str, steps: list[Step]) -> bool:
    """Whether the shell could not start a step, or a step that does no work complains."""
    speaker, *subjects = _speakers(line)
    if re.match(_SHELL, line):
        return bool(re.match(_OWN_SHELL, line)) or any(step.program in subjects for step in steps)
    return {step.rank < WORK for step in steps if step.program == speaker} == {True}
