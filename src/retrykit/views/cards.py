"""Rows of `causes` as changes to make: cards for a page, and Markdown for a pull request."""

import html
import re
from typing import Any

import polars as pl

from retrykit.analysis.causes.subjects import code
from retrykit.analysis.masking.hiding import mask
from retrykit.display import Html, dollars, percent, say
from retrykit.shell import shell_command
from retrykit.tables import Corpus, counted
from retrykit.tables.paths import relative, root_of
from retrykit.views import pieces
from retrykit.views.pieces import as_code, box, faint, labelled

Cause = dict[str, Any]

_NONE = "These logs show nothing to fix: no fault or refusal is known to be going on."
_HOME = r"""(?:/[a-z]|[A-Z]:)?[/\\](?:Users|home)[/\\][^/\\\s'"]+"""
_STATUSES = {
    "ongoing": "Ongoing: last seen on {:%Y-%m-%d}, with no clear sign that it has stopped.",
    "stopped": "Stopped: last seen on {:%Y-%m-%d}, and absent since for too long to be chance.",
    "unknown": "Cannot tell: last seen on {:%Y-%m-%d}, and too few such calls have been made there since.",
}


def changes(corpus: Corpus, calls: pl.DataFrame, causes: pl.DataFrame, across: str = "project") -> Html:
    """A card for each row of `causes`, with its typical case from the `calls` that `mark_causes` gave."""
    if causes.is_empty():
        return say(f"<i>{_NONE}</i>")
    keys = ["cause", "error_class", "path", "line"]
    session = pl.when(pl.n_unique("session_id").over("path") > 1).then("session_id")  # if the file has many
    cases = calls.select(*keys, "tool", "input", "^error_(text|signature)$", session).drop_nulls("cause")
    shown = causes.join(cases, on=keys, how="left", nulls_equal=True, maintain_order="left_right")
    shown = shown.unique(keys, keep="first", maintain_order=True).with_columns(relative(root_of(corpus)))
    return Html("".join(_card(rank, row, across) for rank, row in enumerate(mask(shown).to_dicts(), 1)))


def as_markdown(causes: pl.DataFrame, across: str = "project") -> str:
    """The same changes without their cases. Transcript text is only in code, so it links to nothing."""
    sections = []
    for rank, cause in enumerate(mask(causes).to_dicts(), 1):
        advice, _, paste = cause["remedy"].partition("\n")
        facts = {**_facts(cause, across), "Remedy": advice}
        lines = [f"### {rank}. {code(cause['cause'])}", ""]
        lines += [f"- **{name}:** {_markdown(text)}" for name, text in facts.items()]
        lines += ["", *(f"      {line}" for line in paste.splitlines())]  # a code block inside the list
        sections.append("\n".join(lines).strip())
    return "\n\n".join(sections) or _NONE


def _facts(cause: Cause, across: str) -> dict[str, str]:
    """Sentences in which whatever came from a transcript stands between backticks."""
    tools = [code(tool) for tool in (cause["tools"] or "").split(", ")]
    named = ", ".join(tools if len(tools) < 5 else [*tools[:3], f"and {len(tools) - 3} more tools"])
    spread = f" and {counted(cause['spread'], across)}" if cause["spread"] > 1 else ""
    noun = "refusal" if cause["error_class"] == "blocked" else "fault"
    sessions = counted(cause["sessions"], "session")
    facts = {
        "Reach": f"{counted(cause['failures'], noun)} in {sessions}{spread}, using {named}.",
        "Status": _status(cause),
    }
    if cause["failed_dollars"] is not None:
        failed, detour = dollars(cause["failed_dollars"]), dollars(cause["detour_dollars"])
        facts["Cost"] = f"{failed} for the failed calls, {detour} with their detours."
        if unpriced := cause.get("unpriced_share"):
            facts["Cost"] += (
                f" That leaves out {percent(unpriced)} of their turns, which have no known price."
            )
    worked = re.sub(r"^\w", lambda first: first[0].upper(), cause["worked"] or "")
    facts["What worked"] = (
        f"{worked} ({cause['worked_in']:,} times)." if worked else "No one fix worked often enough to name."
    )
    return facts


def _status(cause: Cause) -> str:
    if cause["last_seen"] is None:
        return "Cannot tell: these calls have no times."
    sentence = _STATUSES[cause["status"]] if cause["failures"] > 1 else "Seen only once, on {:%Y-%m-%d}."
    return sentence.format(cause["last_seen"])


def _card(rank: int, cause: Cause, across: str) -> str:
    facts = "".join(labelled(name, _html(text)) for name, text in _facts(cause, across).items())
    advice, _, paste = cause["remedy"].partition("\n")
    change = f"<b>Remedy.</b> {_html(advice)}"
    if paste:
        change += f'<div style="margin-top:4px;user-select:all">{as_code(paste, len(paste))}</div>'
    heading = say('<b style="font-size:1.15em">{}. {}</b>', rank, cause["cause"]).markup
    body = heading + box(change, pieces.BLUE) + facts + labelled("One case", _case(cause))
    style = f"border:1px solid rgba({pieces.GREY},.35);border-radius:6px;padding:4px 14px 10px;margin:14px 0"
    return f'<div style="{style};overflow-wrap:anywhere">{body}</div>'


def _case(cause: Cause) -> str:
    """Only what the error is about and its gist, since a page gets forwarded."""
    words = re.findall(r"\w+", (cause["error_signature"] or "").replace("<path>", "").lower())
    blamed = [
        f"{name}: {text}" for name, text in pieces.fields(cause["input"]).items() if name.lower() in words
    ]
    main = pieces.main_argument(cause["input"], or_any=False)
    argument = main if shell_command(cause["input"]) else ", ".join(blamed) or main
    argument = re.sub("<<.*", "<< …", re.sub(_HOME, "~", " ".join(argument.split())))  # no here-document
    lines = [
        f"<b>{as_code(cause['tool'])}</b> {as_code(argument, 130)}",
        f"→ {as_code(cause['error_signature'], 200)}",
    ]
    if cause["path"]:
        file = ", session ".join(filter(None, [cause["path"], cause["session_id"]]))
        lines.append(faint(f"<small>{as_code(pieces.place(file, cause['line']))}</small>"))
    return "<br>".join(lines)


def _html(sentence: str) -> str:
    parts = sentence.split("`")
    return "".join(as_code(part) if n % 2 else html.escape(part) for n, part in enumerate(parts))


def _markdown(sentence: str) -> str:
    parts = " ".join(sentence.split()).split("`")
    return "".join(
        f"`{part or ' '}`" if n % 2 else re.sub(r"[\\*_\[\]<>&~$]", r"\\\g<0>", part)
        for n, part in enumerate(parts)
    )
