"""An error's signature: its most telling line, without what differs between like errors."""

import re

import polars as pl

from retrykit.wordings import SIGNATURES, any_of

_URL = r"""[a-z+]+://[^\s'"`]*[^\s'"`.,:)]"""
_PATH = r"""
    (?:\b[a-z]:\\|(?:\b[\w.@+-]+|~|\.+)?/(?:[\w.@+-]+/|[\w@+-]*\.[a-z]))(?:[^\s'"`():;,]*[^\s'"`():;,.])?
    \b[\w.-]+\.(?:py|[cm]?[jt]sx?|json|md|txt|go|rs|rb|exs?|java|cpp|ya?ml|toml|html|css|sh|log|csv)\b
"""

_JSON_KEYS = "error(?:_code|_message)?|message|detail|reason|status|code"
_JSON_MESSAGE = rf"""["'](?:{_JSON_KEYS})["']: ?(?:"((?:[^"\\]|\\.)+)|'([^']+)|(-?\d+))"""

# (pattern, replacement), in order: what differs between like errors.
_NOISE = (
    (r"^(?:E |(?:<path>|(?:ba|z)?sh|\(eval\))(?:: eval|: -c)?:(?: line \d+:| ?\d+:)? |\(eval\):)", ""),
    (r"^(?:<path>|\S+\.\w+)[:(]\d+[\d:,)]*:? (?:- )?|^={3,} | ={3,}$", ""),
    (r"(?-i:^Error: )|</?error>|<<path>>|^\d+:\d+ ", ""),
    (r"(?-i:^(?:(?:--- )?FAIL(?:ED|URES)?\b|\d+\) test |not ok ).*)", "tests failed"),
    (r"(?-i:([^\s.]{2})[.!?] (?:[A-Z].*)?$)|\\n\\n.*", "$1"),  # the advice after the first sentence
    (r"(parallel tool call|approval:|followed by:|with command|merge conflict) .*", "$1"),
    (r"^(cd):\d+|(, (?:read|open|l?stat|mkdir|scandir)) '<path>'$", "$1$2"),
    (r"\bbranch \S*[-/_]\S*", "branch <name>"),
    (r"""(\w=)[^\s'"`]+""", "$1<value>"),
)
# A status, an error code and a name such as python3 tell; any other word with a digit does not. The
# whole word goes, never its digits alone, since what was left of a credential could not be masked.
_WORD = r"""[^\s'"`()\[\]{}<>,;:]"""
_VARIABLE = rf"""(?x) (?<!{_WORD}) (?:
    (?P<kept> (?: (?i:http(?:/[\d.]+)?|status|code|error) ["':( ]+ -?\d{{1,5}} | [45]\d\d(?=:\ |\ [A-Z][a-z])
        | (?:TS|CS|SC|MSB|SIM|RUF|[EFG])\d{{3,4}} | (?:python|pip|sqlite|utf-?|base|u?int|float)\d\d? ) )
    | (?P<n> [-$\#]?\d+(?:[.,:]\d+)*(?:ms|[smh%]|[KMG]i?B)? )
    | (?P<path> (?={_WORD}*?(?:[/\\]\w|\w/)) {_WORD}+ )
    | (?P<id> (?={_WORD}*?\d) {_WORD}+ )
) (?!\.?(?!\.){_WORD})"""


def without_names(text: pl.Expr) -> pl.Expr:
    """So that a file called rate_limited.py decides nothing."""
    return text.str.replace_all(_URL, "<url>").str.replace_all(any_of(_PATH), "<path>")


def signatures(errors: pl.DataFrame) -> pl.DataFrame:
    """The `signature` of each classed error, and whether it `has_message` or only an exit code."""
    kind, code, text, line = pl.col("class"), pl.col("code"), pl.col("text"), pl.col("line")
    program = pl.col("last_step").str.extract(r"\S+", 0).fill_null("the command")
    ending = pl.format("{}: exit code {}", program, code)
    is_answer = (kind == "check_failed") & line.is_null()  # as that of a search which found nothing
    report = pl.when(kind.is_in(["check_failed", "command_failed"]), ~is_answer).then("output")
    remarks = pl.when(kind == "command_failed").then("remarks")
    is_tally = line.str.contains(any_of(SIGNATURES["tallies"][0]))
    telling = pl.coalesce(
        pl.when(kind == "command_failed").then(line),
        *(report.str.extract(any_of(pattern), 0) for pattern in SIGNATURES["telling"]),
        *(remarks.str.extract(any_of(pattern), 0) for pattern in SIGNATURES["complaints"]),
        pl.when(kind == "check_failed", is_tally).then(pl.lit("tests failed")),
        pl.when(line != pl.col("first"), line != pl.col("denial").fill_null("")).then(line),
        pl.when(text == "").then(ending + ", no error message"),
        remarks.str.extract(r"\A(.+)(?:\n.*)?\z"),  # so short an output is the complaint
        pl.when(line.is_null()).then(ending),
        text.str.extract(any_of(SIGNATURES["telling"][0]), 0),
        text.str.head(600).str.extract(".*", 0),
    )
    errors = errors.with_columns(telling=telling)
    has_message = (text != "") & ~pl.col("telling").str.contains(any_of(SIGNATURES["only_a_code"][0]))
    rows = errors.select("class", "message", "telling").rows()
    lines = pl.Series("line", [_gist(*row) for row in rows], pl.String)
    line = without_names(pl.col("line").str.head(1000)).str.replace_all(r"\s+", " ").str.strip_chars()
    for pattern, replacement in _NOISE:
        line = line.str.replace_all(any_of(pattern), replacement)
    cleaned = lines.unique().to_frame().select("line", cleaned=line)
    general = {line: _general(plain) for line, plain in cleaned.rows()}
    signature = pl.Series([general[line] for line in lines], dtype=pl.String)
    return errors.select(signature=signature, has_message=has_message)


def _gist(kind: str, message: str | None, line: str | None) -> str:
    """The fields at fault, or the words in a JSON error, or else the line."""
    if message and line and kind == "invalid_input":
        found = [match for pattern in SIGNATURES["fields"] for match in re.finditer(pattern, message)]
        faults = {".".join(re.findall(r"[A-Za-z_][\w-]*", m["field"])): m["why"] for m in reversed(found)}
        if faults:
            named = "; ".join(f"`{field}` {why}" for field, why in sorted(faults.items()))
            return named.replace("was provided", "is unexpected")
        if line.endswith(":"):  # a heading, with the field on the next line
            line += " " + message.partition(line)[2].strip().partition("\n")[0]
        line = line.replace(". ", "; ", 1)  # or in the next sentence, which would be cut as advice
    if message and message.startswith(("{", "[")) and (parts := re.findall(_JSON_MESSAGE, message)):
        return ": ".join(dict.fromkeys(double or single or f"code {n}" for double, single, n in parts))
    return line or ""


def _general(line: str, limit: int = 160) -> str:
    line = re.sub(_VARIABLE, lambda found: found["kept"] or f"<{found.lastgroup}>", line).rstrip(" .:")
    if len(line) > limit:
        return line[:limit].rpartition(" ")[0] + " …"
    return line or "no message"
