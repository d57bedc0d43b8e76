"""Failures that the log does not flag, inferred from the result's text.

A result is a program's output, which command_output.py judges line by line, or a message, judged as a whole.
"""

import polars as pl

from retrykit.analysis.arguments import as_polars
from retrykit.analysis.command_output import STATED_CODE, has_signs, kind_of, telling_lines
from retrykit.analysis.masking.hiding import quoted
from retrykit.errors import BUILTIN, MARKUP, SHELLS, unwrapped
from retrykit.frames import Frame
from retrykit.shell import shell_command
from retrykit.signatures import without_names
from retrykit.tables.schema import CALLS
from retrykit.wordings import any_of

# JSON or a Python repr, up to one of its keys. It may be cut, so it is not parsed.
_VALUE = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[\w.-]+|\[[^\[\]]*\]|\{(?:[^{}]|\{[^{}]*\})*\})"""
_FIELDS = rf"""\{{\s*(?:["'][^"']+["']: ?{_VALUE},\s*)*["']"""
_BODY = rf"""\A\[?\s*(?:\{{\s*["'][^"']+["']: ?\[?\s*)?{_FIELDS}"""
_ERROR_NAME = r"(?:(?:is_?)?err(?:ors?)?|error[_ ]?(?:code|type|messages?|msg)|exception)"
_ERROR_KEY = rf"""{_ERROR_NAME}["']: ?(?:["'][^"']|\{{\s*["']|\[\s*["'{{]|true)"""
_EXIT_CODE = rf"""{_BODY}(?:exit|return)_?code["']: ?"""
_ERROR_FIELDS = rf"""
    {_ERROR_KEY}|(?:ok|(?:is_?)?success(?:ful)?|succeeded)["']: ?false
    (?:status|result|object|type)["']: ?["']error["']
    status["']: ?["']fail\w*["'],\s*["'](?:message|reason)
    (?:(?:status_?)?code|(?:http_?)?status)["']: ?"?[45]\d\d\b
    err(?:or)?_?code["']: ?-?[1-9]|code["']: ?-[1-9]
"""
BODIES = rf"""
    {_BODY}(?:{any_of(_ERROR_FIELDS)})|\A\{{\s*["']status["']: ?["']fail|\A(?:success|ok): false$
    \A\{{\s*"message": ?{_VALUE},\s*"documentation_url|\A\{{\s*"detail": ?\[\s*\{{\s*"(?:loc|type)"
    \Astatus(?:[ _]code)?: (?:error$|[45]\d\d\b)|\Aerror[ _]code: -?[1-9]
"""
_INNER_ERROR = rf"""(?i)\A{_FIELDS}\w+["']: ?{_FIELDS}(?:{_ERROR_KEY}|(?:ok|success)["']: ?false)"""
_SUCCESS = r"""(?i)\A\[?\s*\{\s*["'](?:ok|success)["']: ?true"""
_NO_ERROR_VALUE = rf"""(?i){_BODY}{_ERROR_NAME}["']: ?["'](?:none|null|ok|success|no errors?|0)["']"""
# A record's errors are data, unless it is a JSON-RPC reply.
_RECORD = r"""(?i)\A(?:\{\s*["']id["']: ?["']|\[\s*\{\s*["']id["']:)"""
# What a server puts before any result, good or bad.
_HEADING = r"\A(?:```(?:json)?\n|(?:Result|Response): )\s*"
_ONE_FIELD = r"""\A\{\s*["'](?:message|detail|results?|output|response)["']: ?["'](.*)["']\s*\}\z"""

# How a message opens when it is an error. Further down, the same words are text about errors.
OPENINGS = r"""
    \A\W{0,8}(?:[\w/-]+ ){0,2}(?:error|exception|fatal|failed)(?::| \(|$| -?\d{3,5}\b| with | occurred)
    \A\W{0,8}error (?:\w+ing .*:|\w+ing tool|while|during|from|in .*:)|\A\[error\] .*\z|\A\S+: error[ :]
    \A[^\w#]{0,8}(?:(?:failed|unable) to|could not|cannot)\s|\A(?:an? (?:\w+ )?error (?:has )?occurred)
    \A(?-i:[\w.]*[a-z](?:Error|Exception)[:(]|Traceback \(most)|\A\d+ validation error|\A❌
    \A(?:http(?:/[\d.]+)? [45]\d\d\b|[45]\d\d (?:client error|server error|not found|forbidden|unauthorized))
    \A(?:[45]\d\d )?(?:bad (?:request|gateway)|service unavailable|gateway time-?out|unprocessable \w+)(?::|$)
    \A\W*(?:(?:oops|sorry)\W+)?(?:something went wrong|there was an? (?:error|problem))
    \A\[errno -?\d|\A#+ result\n\w*error:|\Athe server returned http [45]\d\d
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
    \blimit reached|\bexpected \w+, (?:received|got)|\bunexpected (?:token|end of)|\bhas been closed
    (?-i:\AE[A-Z]{4,}: |\bE(?:CONN[A-Z]+|NOTFOUND|TIMEDOUT)\b)|\bconnection (?:refused|reset)
    \b(?:is not (?:a function|iterable|of type)|object is not \w+able|has no attribute|division by zero)
    \bfailed with (?:http|status|code|error)|\A\w+ failed for|\btimeout after \d
    \A(?:authentication|authorization|login) required
    (?:失败|不存在|不支持|不能为空|无效|无法)
"""
# Before such words, these make them part of an answer: "Created issue: Login is not allowed".
_ANSWERS = r"""
    \b(?:success\w*|created|added|updated|saved|sent|deleted|removed|moved|wrote|done|found \d|warning|note)\b
    \A(?:\d+:|[\[{<#]|i\b|yes\b|no (?:\w+ ){1,3}found(?:[^ ]|\z| [^w]))|成功
    \A(?-i:Title: |Subject: |\w+ #\d+: |[0-9a-f]{7,40} [A-Z])|\bno invalid|\A.*nothing to do|\A[\w-]+\.\w+\z
"""
_NO_ERROR = r"(?i)\A\W{0,8}(?:(?:could not|unable to) find any|\w+: *0\b|(?:no|0) [\w ]*error|.*, but here)"
# The output of a program, whatever the tool: an exit code at either end, or a traceback that ends it.
_RAN_CODE = rf"""
    (?:\A(?:.*\n){{0,3}}{STATED_CODE}\d+\W*$|{STATED_CODE}\d+\W*$(?:\n.*){{0,4}}\z)
    ^Traceback \(most(?s:.*)\n[\w.]*(?:error|exception)\b.*\z|{_EXIT_CODE}
"""
# Tools that return files or logs, in which an error is usually someone else's.
_READERS = r"(?i)(?:\b|_)(?:read|cat|view|logs?|console|errors)(?:\b|_)|file_?contents?"
_ABOUT_A_FILE = r"(?i)\A.*(?:file|path|\w[./]\w|not found|exist|denied|invalid|timed out)"
_GOES_ON_AS_A_LOG = r"(?i)\A.*:.*\n\W*(?:error|warn|info|[0-9]{4}-)|\A(?:\[error\] |#+ result\n\w+error:)"
_SHOWS_OTHER_WORK = ["Grep", "Glob", "BashOutput", "TaskOutput"]
# Claude Code's own tools flag what they refuse. Its shells may run a program that does not.
_FLAGS_REFUSALS = (
    pl.col("is_error").is_not_null()
    & pl.col("tool").str.contains(BUILTIN)
    & ~pl.col("tool").str.contains(SHELLS)
)
_SHORT, _SENTENCES = 1000, 500  # the most characters of a short result, and of a refusal
_ALARMING = r"""(?:^|[\s"'])(?:errors?|fail(?:ed|ure)?|fatal|cannot|unable|invalid|not found)(?:$|[\s"':.])"""


def with_inferred_errors(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` with hidden errors counted as errors, and other calls with a recorded result as successes."""
    hidden = _hidden(calls)
    if_hidden = pl.when(hidden["lines"].is_not_null())
    outcome = pl.col("is_error").fill_null(pl.when(pl.col("result_preview").is_not_null()).then(False))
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
    calls = calls.select(name for name in calls.columns if name in CALLS)
    successes, text = calls.filter(~pl.col("is_error")), pl.col("text")
    alarming = _results(successes).filter(
        ~pl.col("is_reader"),
        text.str.len_chars() <= _SHORT,
        text.str.head(100).str.contains(any_of(_ALARMING)),
    )
    shown = successes[alarming["row"]].with_columns(shown=alarming["text"], counted_as=pl.lit("success"))
    inferred = calls.filter("is_error", error_source="inferred")
    inferred = inferred.with_columns(shown="error_text", counted_as=pl.lit("inferred error"))
    return pl.concat([_commonest(shown, n), _commonest(inferred, n)])


def _commonest(calls: pl.DataFrame, n: int) -> pl.DataFrame:
    kind = pl.col("shown").str.replace_all(r"""\S*[0-9/]\S*|'[^']*'|"[^"]*"[^:]|\s""", "").str.head(40)
    return (
        calls.group_by("tool", kind=kind)
        .agg(pl.all().first(), calls=pl.len().cast(pl.Int64))
        .sort("calls", "tool", "kind", descending=[True, False, False])
        .head(n)
        .select("counted_as", "tool", "calls", text=quoted("shown", 160))
    )


def _results(calls: pl.DataFrame) -> pl.DataFrame:
    """The results that are no errors yet: `row`, what was `kept`, and its `text` without wrappers."""
    used = ("tool", "input", "suspect_text", "result_preview", "is_poll", "asks_person")
    given = [(pl.col(name) if name in calls else pl.lit(None)).cast(pl.String).alias(name) for name in used]
    kept, tool = pl.col("kept"), pl.col("tool")
    results = (
        calls.select("is_error", *given, repeats_a_failure=_repeats_a_failure(calls))
        .with_row_index("row")
        .filter(
            pl.col("is_error").ne_missing(True), ~pl.col("repeats_a_failure"), ~tool.is_in(_SHOWS_OTHER_WORK)
        )
        .filter(pl.col("is_poll").ne_missing("true"), pl.col("asks_person").ne_missing("true"))
        .with_columns(kept=pl.coalesce("suspect_text", "result_preview").str.strip_chars())
        .select("row", "tool", "input", "kept", flags_refusals=_FLAGS_REFUSALS)
        .filter(kept != "", ~kept.str.contains(r"\A[0-9]+[\t→]"))  # a file, with its line numbers
    )
    wrapped = results.filter(kept.str.contains(r"""\A(?:[\[{"]|\w+[=(])"""))["kept"].unique()
    text = kept.replace(wrapped, pl.Series(map(unwrapped, wrapped), dtype=pl.String))
    return results.with_columns(
        text=text.str.replace_all(MARKUP, "").str.replace(_HEADING, ""),
        has_command=pl.col("input").str.contains(r'"(?:commands?|cmd)": ?(?:\[|"\S+ )').fill_null(False),
        is_reader=tool.str.contains(_READERS),
    )


def _repeats_a_failure(calls: pl.DataFrame) -> pl.Expr:
    """Whether a call is a script that made a failed call of its own, which is counted already."""
    if not {"thread_id", "call_id", "caller"} <= set(calls.columns) or not calls["caller"].count():
        return pl.lit(False)
    callers = pl.struct("thread_id", call_id="caller").filter("is_error", pl.col("caller").is_not_null())
    return pl.struct("thread_id", "call_id").is_in(callers.implode())


def _hidden(calls: pl.DataFrame) -> pl.DataFrame:
    """For each call, the `lines` that show a hidden failure, and the exit `code` that its result states."""
    kept, text = pl.col("kept"), pl.col("text")
    ran_code = ~pl.col("is_reader") & _has(_RAN_CODE, kept, text)
    code = pl.coalesce(
        kept.str.extract(any_of(rf"{_EXIT_CODE}(-?\d{{1,9}})")),
        text.str.extract(any_of(rf"{STATED_CODE}(\d{{1,9}})\W*$")),
    )
    distinct = _results(calls).group_by(pl.exclude("row")).agg("row")  # a repeated call is judged once
    results = distinct.with_columns(
        shape=_shape(), is_output=pl.col("tool").str.contains(SHELLS) | "has_command" | ran_code
    )
    suspects = pl.concat(
        [
            results.filter(pl.col("shape").is_not_null()),
            results.filter("is_output", pl.col("shape").is_null()).filter(has_signs(text)),
        ]
    ).with_columns(
        kinds=pl.when("is_output").then(text.str.split("\n").list.eval(kind_of(pl.element()))),
        code=code.cast(pl.Int64).replace(0, None),
    )
    columns = suspects.select("row", "input", "text", "shape", "kinds", "code")
    found = {}
    for rows, *result in columns.rows():
        found.update(dict.fromkeys(rows, _failure(*result)))
    failures = pl.DataFrame(list(found.values()), {"lines": pl.String, "code": pl.Int64}, orient="row")
    return pl.DataFrame(column.clear(calls.height).scatter(list(found), column) for column in failures)


def _failure(
    input: str | None, text: str, shape: str | None, kinds: list[str | None] | None, code: int | None
) -> tuple[str | None, int | None]:
    """The text of a result's failure, if it shows one, and its exit code."""
    command, whole = shell_command(input), text[:2000] or "(no output)"
    if not kinds or (command is None and shape and not code):
        return whole, code if shape == "exit code" else None
    told = telling_lines(command or "script", text.split("\n"), kinds)
    if shape == "exit code":
        return told or whole, code
    if shape == "body" or (shape == "refusal" and kinds == [None]):
        told = whole if telling_lines(command or "script", [whole], [shape]) else told
    return told, None if command else code


def _shape() -> pl.Expr:
    """What kind of error the result as a whole is: `exit code`, `body`, `refusal` or `opening`; or null."""
    kept, text = pl.col("kept"), pl.col("text")
    is_short = text.str.len_bytes() <= _SHORT
    is_body = _has(BODIES, kept, text) & ~text.str.contains(_SUCCESS)
    is_body |= is_short & text.str.contains(_INNER_ERROR)
    is_record = text.str.contains(_RECORD) & ~text.str.contains('"jsonrpc"')
    is_record |= text.str.starts_with("[") & pl.col("input").str.contains(
        r'(?i)"(?:sql|query)": ?"\s*select'
    ).fill_null(False)
    is_body &= ~is_record & ~text.str.contains(_NO_ERROR_VALUE)

    message = pl.coalesce(text.str.extract(_ONE_FIELD), text).str.head(_SHORT)
    # A file or a log may open with an error too, but then it is long or goes on with more of them.
    is_shown = pl.col("is_reader") & (~is_short | text.str.contains(_GOES_ON_AS_A_LOG))
    opens = message.str.contains(any_of(OPENINGS)) & ~is_shown

    is_sentence = message.str.len_chars() <= _SENTENCES
    may_refuse = is_sentence & ~pl.col("flags_refusals")
    may_refuse &= ~pl.col("is_reader") | message.str.contains(_ABOUT_A_FILE)
    line = pl.when(may_refuse).then(message).otherwise(pl.lit("")).str.splitn("\n", 2).struct[0]
    words = without_names(line).str.replace_all(r"""(?-u:\B)['"`][^'"`]*['"`](?-u:\B)""", "''")
    refusal_at, answer_at = words.str.find(any_of(REFUSALS)), words.str.find(any_of(_ANSWERS))
    is_echo = pl.col("input").str.contains(line, literal=True).fill_null(False)  # as from a tool for notes
    refuses = (refusal_at < answer_at).fill_null(refusal_at >= 0) & ~is_echo
    return (
        pl.when(_has(rf"{_EXIT_CODE}-?[1-9]", kept), kept.str.contains("std(?:out|err)|output"))
        .then(pl.lit("exit code"))
        .when(is_body)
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
