"""Failures that the log does not flag, inferred from the result's text.

A result is a program's output, which command_output.py judges line by line, or a message, judged as a whole.
"""

from typing import Any

import polars as pl

from retrykit.analysis.arguments import as_polars
from retrykit.analysis.command_output import SIGNS, STATED_CODE, kind_of, telling_lines
from retrykit.analysis.masking.hiding import mask
from retrykit.errors import MARKUP, SHELLS, any_of, unwrapped
from retrykit.frames import Frame
from retrykit.shell import shell_command

# JSON or a Python repr, up to one of its keys. It may be cut, so it is not parsed.
_VALUE = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[\w.-]+|\[[^\[\]]*\]|\{(?:[^{}]|\{[^{}]*\})*\})"""
_FIELDS = rf"""\{{\s*(?:["'][^"']+["']: ?{_VALUE},\s*)*["']"""
_BODY = rf"""\A\[?\s*(?:\{{\s*["'][^"']+["']: ?\[?\s*)?{_FIELDS}"""
_ERROR_KEY = r"""err(?:ors?|or_code|or_?(?:messages?|msg))?["']: ?(?:["'][^"']|\{\s*["']|\[\s*["'{]|true)"""
_EXIT_CODE = rf"""{_BODY}(?:exit|return)_?code["']: ?"""
BODIES = rf"""
    {_BODY}(?:{_ERROR_KEY}|(?:ok|success(?:ful)?)["']: ?false)
    {_BODY}(?:(?:status_?)?code|status)["']: ?"?[45]\d\d\b|\A\{{\s*"message": ?{_VALUE},\s*"documentation_url
    {_BODY}(?:err(?:or)?_?code["']: ?-?[1-9]|code["']: ?-[1-9])|\A\{{\s*["']status["']: ?["']fail
    {_BODY}(?:status|result|object|type)["']: ?["']error["']|\A(?:success|ok): false$
"""
_INNER_ERROR = rf"""(?i)\A{_FIELDS}\w+["']: ?{_FIELDS}(?:{_ERROR_KEY}|(?:ok|success)["']: ?false)"""
_RECORD = r"""(?i)\A\[?\s*\{\s*["'](?:(?:ok|success)["']: ?true|id["']: ?["'])"""  # its errors are data
_ONE_FIELD = r"""\A\{\s*["'](?:message|detail|results?|output|response)["']: ?["'](.*)["']\s*\}\z"""

# How a message opens when it is an error. Further down, the same words are text about errors.
OPENINGS = r"""
    \A\W{0,8}(?:[\w/-]+ ){0,2}(?:error|exception|fatal|failed)(?::| \(|$| -?\d{3,5}\b| with | occurred)
    \A\W{0,8}error (?:\w+ing .*:|\w+ing tool|while|during|from|in .*:)|\A\[error\] .*\z
    \A[^\w#]{0,8}(?:(?:failed|unable) to|could not|cannot)\s|\A(?:an? (?:\w+ )?error (?:has )?occurred)
    \A(?-i:[\w.]*[a-z](?:Error|Exception)[:(]|Traceback \(most)|\A\d+ validation error|\A❌
    \A(?:http(?:/[\d.]+)? [45]\d\d\b|[45]\d\d (?:client error|server error|not found|forbidden|unauthorized))
    \A(?:.{0,200}\n)?<error>|\Atool .*failed|\A(?:invalid \w+.*|missing required.*|security violation):
    \A[^\n{\[]{0,20}(?:失败|错误|出错|エラー|오류|ошибка|fehler|erreur|\berro) ?[:：]
"""  # noqa: RUF001
# A refusal in a server's own words. These count only in a message of a sentence or two.
REFUSALS = r"""
    \b(?:cannot|can.t|could(?: not|n.t)|(?:unable|failed) to|do(?:es)?(?: not|n.t) (?:exist|support|have))
    \bnot (?:be |been |an? )?(?:found|allowed|permitted|valid|supported|set|configured|connected|defined)\b
    \bnot (?:logged in|authori[sz]ed|authenticated|initiali[sz]ed|installed|enabled|implemented|enough)\b
    \b(?:invalid|unsupported|unauthori[sz]ed|unrecogni[sz]ed|forbidden|denied|insufficient|malformed)\b
    \b(?:(?:is|are) (?:a )?(?:required|missing)|must (?:be|have|not|contain|provide|specify)|already exists)\b
    \A\W*(?:unknown \w+ ?[:'"]|missing \w|sorry\b|only .* (?:allowed|supported))|\bno such \w|\btimed out\b
    \b(?:exceed(?:s|ed)|out of (?:range|bounds)|too (?:long|large|many)|rate.limited|(?:has|token) expired)\b
    \bplease (?:provide|specify|set|try again|retry|log ?in)\b|\b(?:\w+[ _]error|failed)(?:[:.]|\z)
    \Ano \w+ (?:found )?with (?:the )?(?:id|name)|\Ano \w+ (?:is )?(?:currently )?(?:loaded|open|provided)
    (?-i:\AE[A-Z]{4,}: )|\bis not a function|\bhas no attribute|(?:失败|不存在|不支持|不能为空|无效|无法)
"""
# Before such words, these make them part of an answer: "Created issue: Login is not allowed".
_ANSWERS = r"""
    \b(?:success\w*|created|added|updated|saved|sent|deleted|removed|moved|wrote|done|found \d|warning|note)\b
    \A(?:\W*\d+[\t→:]|[\[{<#]|i\b|yes\b|no (?:\w+ ){1,3}found(?:[^ ]|\z| [^w]))|成功
"""
_NO_ERROR = r"(?i)\A\W{0,8}(?:(?:could not|unable to) find any|\w+: *0\b|(?:no|0) [\w ]*error|.*, but here)"
_RAN_CODE = rf"""
    (?:\A(?:.*\n){{0,3}}{STATED_CODE}\d+\W*$|{STATED_CODE}\d+\W*$(?:\n.*){{0,4}}\z)
    ^Traceback \(most(?s:.*)\n[\w.]*(?:error|exception)\b.*\z|{_EXIT_CODE}
"""
_READERS = r"(?i)(?:\b|_)(?:read|cat|view|logs?|console|errors)(?:\b|_)|file_?contents?"
_ABOUT_A_FILE = r"(?i)\A.*(?:file|path|\w[./]\w|not found|exist|denied|invalid|timed out)"
_SHOWS_OTHER_WORK = ["Grep", "Glob", "BashOutput", "TaskOutput"]
_SHORT, _SENTENCES = 1000, 500  # characters
_FAILURE_WORDS = r"\b(?:errors?|fail(?:ed|ure)?|fatal|exception|cannot|unable|invalid|denied|not found)\b"


def with_inferred_errors(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` with hidden errors counted as errors, and other answered calls as successes."""
    hidden = _hidden(calls)
    if_hidden = pl.when(hidden["lines"].is_not_null())
    outcome = pl.col("is_error").fill_null(pl.when("answered").then(False))
    source = pl.col("error_source") if "error_source" in calls else pl.when("is_error").then(pl.lit("log"))
    return calls.with_columns(
        is_error=if_hidden.then(True).otherwise(outcome),
        error_text=if_hidden.then(hidden["lines"]).otherwise("error_text"),
        exit_code=if_hidden.then(hidden["code"]).otherwise("exit_code" if "exit_code" in calls else None),
        error_source=if_hidden.then(pl.lit("inferred")).otherwise(source),
    )


def hidden_errors(calls: pl.DataFrame) -> pl.Series:
    """For each call, the lines that show a failure which the log does not flag, or null."""
    return _hidden(calls)["lines"].alias("hidden_error")


def doubtful_results(calls: Frame, n: int = 5) -> pl.DataFrame:
    """The `n` commonest successes that look like errors, and the `n` commonest inferred errors, masked.

    A row is one kind of result: what it is `counted_as`, its `tool`, how many `calls` gave it, and the
    `text` of one. Results that differ only in their numbers and quoted names are of one kind.
    """
    calls = as_polars(calls, needs=["tool", "input", "is_error", "error_text", "error_source"])
    successes = _results(calls.filter(~pl.col("is_error"))).filter(~pl.col("is_reader"))
    opens_badly = pl.col("text").str.head(100).str.contains(any_of(_FAILURE_WORDS))
    looks = successes.filter(opens_badly, pl.col("text").str.len_chars() <= _SHORT)["row"]
    inferred = calls.filter(pl.col("error_source") == "inferred", "is_error")
    groups = {"success": (calls.filter(~pl.col("is_error"))[looks], "result_preview")}
    groups["inferred error"] = (inferred, "error_text")
    return pl.concat(_commonest(rows, column, name).head(n) for name, (rows, column) in groups.items())


def _commonest(calls: pl.DataFrame, column: str, counted_as: str) -> pl.DataFrame:
    plain = pl.Series(column, map(unwrapped, calls[column]), pl.String)
    masked = mask(calls.select("tool", "input", plain))
    text = pl.col(column).str.replace_all(MARKUP, "").str.replace_all(r"\s+", " ").str.strip_chars()
    kind = text.str.replace_all(r"""\S*[\d/]\S*|'[^']*'|"[^"]*"[^:]""", "").str.head(40)
    return (
        masked.group_by("tool", kind=kind)
        .agg(calls=pl.len().cast(pl.Int64), text=text.str.head(160).first())
        .sort("calls", "tool", "text", descending=[True, False, False])
        .select(pl.lit(counted_as).alias("counted_as"), "tool", "calls", "text")
    )


def _results(calls: pl.DataFrame) -> pl.DataFrame:
    """The results that are no errors yet: `row`, what was `kept`, and its `text` without wrappers."""
    used = ("tool", "input", "suspect_text", "result_preview", "is_poll", "asks_person")
    given = [(pl.col(name) if name in calls else pl.lit(None)).cast(pl.String).alias(name) for name in used]
    kept, tool = pl.col("kept"), pl.col("tool")
    results = (
        calls.select("is_error", *given)
        .with_row_index("row")
        .filter(pl.col("is_error").ne_missing(True), ~tool.is_in(_SHOWS_OTHER_WORK))
        .filter(pl.col("is_poll").ne_missing("true"), pl.col("asks_person").ne_missing("true"))
        .select("row", "tool", "input", kept=pl.coalesce("suspect_text", "result_preview").str.strip_chars())
        .filter(kept != "")
    )
    wrapped = results.filter(kept.str.contains(r"""\A(?:[\[{"]|\w+[=(])"""))["kept"].unique()
    text = kept.replace(wrapped, pl.Series(map(unwrapped, wrapped), dtype=pl.String))
    # A task runner puts the task's name before each line.
    task_name = r"(?m)^(?:\[[a-z]+:[\w:-]+\]|[\w@/-]+[: ](?:test|lint|build|typecheck):) "
    return results.with_columns(
        text=text.str.replace_all(MARKUP, "").str.replace_all(task_name, ""),
        has_command=pl.col("input").str.contains(r'"(?:commands?|cmd)": ?(?:\[|"\S+ )').fill_null(False),
        is_reader=tool.str.contains(_READERS),
    )


def _hidden(calls: pl.DataFrame) -> pl.DataFrame:
    """For each call, the `lines` that show a hidden failure, and the exit `code` that its result states."""
    kept, text, shape = pl.col("kept"), pl.col("text"), pl.col("shape")
    is_shell = pl.col("tool").str.contains(SHELLS) | "has_command"
    ran_code = ~pl.col("is_reader") & _has(_RAN_CODE, kept, text)
    results = _results(calls).with_columns(shape=_shape(), is_output=is_shell | ran_code)
    code = pl.coalesce(
        kept.str.extract(any_of(rf"{_EXIT_CODE}(-?\d{{1,9}})")),
        text.str.extract(any_of(rf"{STATED_CODE}(\d{{1,9}})\W*$")),
    )
    # A wrapper's exit code is the tool's own word, whatever the command.
    states_failure = _has(rf"{_EXIT_CODE}-?[1-9]", kept) & kept.str.contains("std(?:out|err)|output")
    suspects = results.filter(shape.is_not_null() | states_failure | ("is_output" & text.str.contains(SIGNS)))
    lines = text.str.split("\n")
    suspects = suspects.with_columns(
        lines=lines,
        kinds=pl.when("is_output").then(lines.list.eval(kind_of(pl.element()))),
        code=code.cast(pl.Int64).replace(0, None),
        states_failure=states_failure,
    )
    found = {row["row"]: _failure(row) for row in suspects.iter_rows(named=True)}
    rows = [found.get(row, (None, None)) for row in range(calls.height)]
    return pl.DataFrame(rows, {"lines": pl.String, "code": pl.Int64}, orient="row")


def _failure(result: dict[str, Any]) -> tuple[str | None, int | None]:
    """The text of a result's failure, if it shows one, and its exit code."""
    command, shape, kinds = shell_command(result["input"]), result["shape"], result["kinds"]
    whole = result["text"][:2000] or "(no output)"
    if not kinds or (command is None and shape and not result["code"]):
        return whole, None
    if shape == "body" or (shape == "refusal" and kinds == [None]):
        told = telling_lines(command or "script", [whole], [shape])
        if told:
            return whole, None
    told = telling_lines(command or "script", result["lines"], kinds)
    if result["states_failure"]:
        return told or whole, result["code"]
    return told, None if command else result["code"]


def _shape() -> pl.Expr:
    """What kind of error the result as a whole is: a `body`, an `opening` or a `refusal`; or null."""
    kept, text = pl.col("kept"), pl.col("text")
    is_short = text.str.len_bytes() <= _SHORT
    has_inner_error = (
        is_short & text.str.contains(_INNER_ERROR) & ~text.str.contains(r"""\A\{\s*["']id["']""")
    )
    is_body = (_has(BODIES, kept, text) & ~text.str.contains(_RECORD)) | has_inner_error

    message = pl.coalesce(text.str.extract(_ONE_FIELD), text).str.head(_SHORT)
    # A file or a log may open with an error too, but then it is long or goes on with more of them.
    is_shown = pl.col("is_reader") & (~is_short | text.str.contains(r"(?i)\n\W*(?:error|warn|info|\d{4}-)"))
    opens = message.str.contains(any_of(OPENINGS)) & ~is_shown

    is_sentence = message.str.len_chars() <= _SENTENCES
    may_refuse = is_sentence & (~pl.col("is_reader") | message.str.contains(_ABOUT_A_FILE))
    words = pl.when(may_refuse).then(message).str.extract(".*", 0)
    words = words.str.replace_all(r"""\B(['"`])[^'"`]*['"`]\B""", "''")
    refusal_at, answer_at = words.str.find(any_of(REFUSALS)), words.str.find(any_of(_ANSWERS))
    refuses = refusal_at < answer_at.fill_null(_SENTENCES)
    return (
        pl.when(is_body)
        .then(pl.lit("body"))
        .when(message.str.contains(_NO_ERROR))
        .then(None)
        .when(is_sentence & (opens | refuses))
        .then(pl.lit("refusal"))
        .when(opens)
        .then(pl.lit("opening"))
    )


def _has(patterns: str, *texts: pl.Expr) -> pl.Expr:
    return pl.any_horizontal(text.str.contains(any_of(patterns)) for text in texts)
