"""The name of a failure's cause. It depends on that call alone."""

import re
from typing import NamedTuple

import polars as pl

from retrykit.analysis.arguments import WAS_STOPPED, as_polars, classified
from retrykit.analysis.causes.known_causes import KNOWN, NO_PATH, UNAPPROVED, WRONG_FOLDER, Known
from retrykit.analysis.causes.programs import programs
from retrykit.analysis.masking.hiding import mask
from retrykit.errors import unwrapped
from retrykit.frames import Frame
from retrykit.shell import Step, main_step, program_of, shell_steps, step_name, steps_of

HAS_CAUSE = (pl.col("is_fault") | (WAS_STOPPED & (pl.col("error_class") == "blocked"))).fill_null(False)

_FACTS = ["tool", "server", "input", "error_text", "denial", "error_class", "error_signature"]
_MARKUP = r"\x1b\[[0-9;?]*[A-Za-z]|</?tool_use_error>|\r"
SILENT = re.compile(r"(?:exit code \S+|no (?:error )?message)$")  # a signature that tells nothing
_VERBS = {"blocked": "refused", "command_failed": "failed"}
_QUOTED = re.compile(r"""(?<!\w)(?<!-- )(['"])([^'"-][^'"]*)\1""")  # but no option: `'-x'`, `-- 'x'`
_GAP = "(?:<(?:n|id|path|url)>|…)"
_GAPS = re.compile(rf"""['"`]?{_GAP}(?:[:, ]{{0,2}}{_GAP})*['"`]?""")
LONGEST_GIST = 100


class Cause(NamedTuple):
    cause: str
    subject: str  # the program, tool or server that the cause belongs to; "" if it spans them
    of_a_program: bool  # whether only calls of the same program can meet it
    what: str = ""  # the thing that is missing, or the words of the error
    template: str | None = None  # the remedy of a known cause


def mark_causes(calls: Frame) -> pl.DataFrame:
    """`calls`, a row per call, plus its classes, `program` and `cause`.

    `program` is what a shell call is for, and null for other tools. A `cause` is a group of failures
    that one change would remove. Faults and `blocked` calls have one. Both are masked.

    >>> calls = rk.mark_causes(rk.load(rk.datasets.path("mixed-tools")).calls)
    >>> calls.drop_nulls("cause").select("tool", "program", "cause").row(0)
    ('Edit', None, 'Text to replace is not in the file')
    """
    calls = classified(as_polars(calls, needs=["tool", "is_error"]))
    return calls.with_columns(programs(calls), cause_names(calls))


def cause_names(calls: pl.DataFrame) -> pl.Series:
    calls = classified(calls)
    rows = calls.select(HAS_CAUSE.arg_true()).to_series()
    return pl.Series("cause", dtype=pl.String).clear(calls.height).scatter(rows, named(calls[rows])["cause"])


def named(failures: pl.DataFrame) -> pl.DataFrame:
    """The fields of `Cause` for each of these classified failures, masked."""
    facts = failures.select(
        (pl.col(name) if name in failures else pl.repeat(None, pl.len())).cast(pl.String).alias(name)
        for name in _FACTS
    ).fill_null("")
    text = pl.col("error_text").str.replace_all(_MARKUP, "").str.strip_chars()
    # Masked before it is cut, since a part of a credential is not recognised.
    signatures = mask(facts.select("input", "error_text", "error_signature"))["error_signature"]
    rows = facts.with_columns(text, signatures).rows()
    found = {row: _cause(*row) for row in set(rows)}
    schema = dict.fromkeys(Cause._fields, pl.String) | {"of_a_program": pl.Boolean}
    table = pl.DataFrame([found[row] for row in rows], schema, orient="row")
    return mask(table.drop("template")).with_columns(table["template"])


def _cause(tool: str, server: str, input: str, text: str, denial: str, kind: str, signature: str) -> Cause:
    text = unwrapped(text)
    steps = (refused_steps(text) if kind == "blocked" else []) or steps_of(input)
    program = program_of(steps) or tool
    if tool == "WebFetch" and kind in ("blocked", "auth"):  # each site has its own rules
        program = tool = f"{tool} of {host_of(input)}"
    for known in KNOWN.get(kind, ()):
        if found := _search(known, text):
            return _known(known, program, next(filter(None, found.groups()), ""))
    if kind == "blocked" and _search(UNAPPROVED, text) and not re.search("rule|hook|auto", denial):
        return _known(UNAPPROVED, program)
    if kind == "not_found" and not server and (about_a_path := _missing_path(text, input, steps)):
        return _known(about_a_path, program)
    words = _without_values(signature, input, of_a_tool=not steps, kind=kind)
    subject = program if kind == "blocked" else _subject(steps, tool, server, kind, words)
    speaker = rf"{re.escape(subject)}: |[^:]+: (?=exit code)|\w+:\w+ hook error: (?:\[.*?: )?"
    words = re.sub(rf"^(?:{speaker})?(?i:error: |fatal: )?", "", words)
    if len(words) > LONGEST_GIST:
        words = words[:LONGEST_GIST].rsplit(" ", 1)[0] + " …"
    return Cause(_name(subject, words, kind), subject, True, words)


def _name(subject: str, words: str, kind: str) -> str:
    """It says its class unless the words imply it, so that no name spans two classes."""
    if kind in _VERBS:
        return f"{subject or 'Command'} {_VERBS[kind]}: {words}"
    implied = "not_found" if re.search("(?i)not found|does not exist|no such", words) else "other"
    name = f"{subject}: {words}" if subject else words
    return name if kind == implied else f"{name} ({kind.replace('_', ' ')})"


def code(text: str) -> str:
    """Transcript text as a code span, on one line and unable to end the span."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"


def _search(known: Known, text: str) -> re.Match[str] | None:
    return re.search(known.pattern, text, re.IGNORECASE | re.MULTILINE)


def _known(known: Known, program: str, what: str = "") -> Cause:
    of_a_program = known.name.startswith(("{program}", "git", "gh ", "sudo")) or bool(what)
    return Cause(known.name.format(program=program, what=what), program, of_a_program, what, known.remedy)


def refused_steps(text: str) -> list[Step]:
    """The part of a command line that a refusal names, if it names one."""
    found = re.search(r"following parts? requires? approval: (.*)|\A(\w+) in '.*' was blocked", text)
    return shell_steps((found[1] or found[2]).split(", ")[0]) if found else []


def host_of(input: str) -> str:
    found = re.search(r'"url": ?"https?://(?:[^/"?#]*@)?([\w.-]+)', input)
    return found[1].lower() if found else "an unknown site"


def _missing_path(text: str, input: str, steps: list[Step]) -> Known | None:
    """A relative path may be right and the folder wrong, unless the call says which folder it runs in."""
    if steps and _search(WRONG_FOLDER, text):
        return WRONG_FOLDER
    if not (found := _search(NO_PATH, text)):
        return None
    places = [
        re.sub(r"^\S*sh: ", "", found[0]),
        *(f" {s.words[0]}" for s in steps if s.program == "cd" and s.words),
    ]
    is_absolute = any(re.search(r"""[\s'"\u2018](?:[/~]|[A-Za-z]:[\\/])""", place) for place in places)
    return NO_PATH if is_absolute or not steps or '"workdir"' in input else WRONG_FOLDER


def _subject(steps: list[Step], tool: str, server: str, kind: str, words: str) -> str:
    """Whose error it is. A telling message is one cause in any command or tool, but not across servers."""
    stock = re.search(r"(?i)\b[45]\d\d\b|time[d ]*out|internal|unknown error|unexpected error", words)
    telling = _count_words(words) >= (3 if server else 4) and not stock and kind != "invalid_input"
    if steps and SILENT.search(words):
        return step_name(main_step(steps))
    if signed := [step for step in steps if words.startswith(f"{step.program}: ")]:
        return signed[0].program
    if server and (telling or kind in ("auth", "harness")):
        return f"mcp__{server}"
    if telling and not SILENT.search(words):
        return ""
    return step_name(main_step(steps)).split(" ")[0] if steps else tool


def _without_values(words: str, input: str, of_a_tool: bool, kind: str) -> str:
    """A signature with `…` for whatever varies, so that an id, a number and a name are all alike."""
    # The name of a refused argument is the point, and an action is among the fixed words of its message.
    values = re.sub(r'"(?:method|action|operation)": ?"\w+"|"[\w-]+": ?', "", input)
    if _count_words(_QUOTED.sub("", words)) >= (2 if of_a_tool else 3):
        all_vary = of_a_tool and kind in ("not_found", "transient", "other")
        words = _QUOTED.sub(lambda quoted: "…" if all_vary or quoted[2] in values else quoted[0], words)
    if of_a_tool:
        for value in re.findall(r'"([^"\s][^"]{2,80})"(?=[,}\]])', values)[:50]:
            # In a signature, a word with a digit or a slash is already a placeholder.
            parts = [r"<\w+>" if re.search(r"[\d/]", word) else re.escape(word) for word in value.split()]
            words = re.sub(rf"(?<![\w<]){' '.join(parts)}(?![\w>])", "…", words, count=1)
    if of_a_tool and kind == "not_found":  # the name may be a part of a value, as a table's is of a query
        words = re.sub(r"(?<=: )\w+$", lambda last: "…" if last[0] in values else last[0], words)
    return _GAPS.sub("…", words) or "no message"


def _count_words(text: str) -> int:
    return len(re.findall(r"(?<![<\w])\w{2,}", text))
