"""Rows of `causes` as changes to make: cards for a page, and Markdown for a pull request or an agent."""

import json
import re
from collections.abc import Container
from typing import Any

import polars as pl

from retrykit.analysis.causes.subjects import called, code
from retrykit.analysis.evidence import with_evidence
from retrykit.analysis.masking.personal import remove_invisible
from retrykit.analysis.masking.shown import shown
from retrykit.frames import Frame, as_table
from retrykit.inputs import parse
from retrykit.tables import Corpus, counted
from retrykit.views.call_text import differences, fields, main_argument, place
from retrykit.views.markup import Html, cut, dollars, draw, percent, template

Cause = dict[str, Any]

_NO_CHANGE = "No change is clearly worth making: no cause recurs, goes on and is more than an everyday slip."
_NO_OUTCOME = (
    "No change can be named, because this log does not say which calls failed. "
    'Load it with `infer_errors=True`, or with an `error_pattern` such as `"^Error"`.'
)
_PLURALS = {"person": "people", "task": "tasks", "task_id": "tasks", "project": "projects"}
_STATUSES = {
    "ongoing": "Ongoing: last seen on {:%Y-%m-%d}.",
    "stopped": "Stopped: last seen on {:%Y-%m-%d}, and absent since for too long to be chance.",
    "unknown": "Last seen on {:%Y-%m-%d}. Too few such calls were made there since to tell if it goes on.",
    "dormant": "Not asked for since {:%Y-%m-%d}. The search tells whether an instruction still names it.",
}


def changes(corpus: Corpus, calls: Frame, causes: Frame, across: str = "project") -> Html:
    """A card for each row of `causes`, with a case from the `calls` that `mark_causes` gave."""
    cards = _cards(with_evidence(corpus, calls, causes), across)
    for card in cards:
        card["cases"] = list(map(_side_by_side, card["cases"][:1]))
    return draw("cards", cards, why_none(corpus))


def as_markdown(causes: Frame, across: str = "project") -> str:
    """The same changes, with their `cases` if they have any. Transcript text is only ever in code."""
    cards = _cards(as_table(causes, ["cause"], "the result of rk.causes"), across)
    for card in cards:
        card["cases"] = list(map(_as_json, card["cases"]))
        card["cause"], card["action"] = code(card["cause"]), _in_markdown(card["action"])
        card["facts"] = {name: _in_markdown(text) for name, text in card["facts"].items()}
    return template("cards.md.j2").render(cards=cards).strip() or _NO_CHANGE


def why_none(corpus: Corpus) -> str:
    outcomes = corpus.calls["is_error"]
    return _NO_OUTCOME if len(outcomes) and not outcomes.count() else _NO_CHANGE


def _cards(causes: pl.DataFrame, across: str) -> list[Cause]:
    """Remedies, triggers and cases come masked. Names of tools, and the user's own of causes, may not."""
    cards = []
    for cause in causes.with_columns(shown(causes.select("cause", "tools"))).to_dicts():
        action, _, paste = cause["remedy"].partition("\n")
        facts = {
            "Reach": _reach(cause, across),
            "Inferred": _inferred(cause),
            "Trigger": _trigger(cause),
            "What worked": _worked(cause),
            "Cost": _cost(cause),
            "Status": _status(cause),
        }
        parts = {"action": action, "paste": paste, "facts": {n: text for n, text in facts.items() if text}}
        cards.append(cause | parts | {name: cause.get(name) or [] for name in ("cases", "timeline")})
    return cards


def _reach(cause: Cause, across: str) -> str:
    """In this sentence and the next ones, whatever came from a transcript stands between backticks."""
    tools = [code(tool) for tool in (cause["tools"] or "").split(", ")]
    named = ", ".join(tools if len(tools) < 5 else [*tools[:3], f"and {len(tools) - 3} more tools"])
    sessions = counted(cause["sessions"], "session")
    if cause.get("all_sessions", 1) > 1:
        sessions = f"{cause['sessions']:,} of {cause['all_sessions']:,} sessions"
    if cause["spread"] > 1:
        sessions += f", across {cause['spread']:,} {_PLURALS.get(across, f'values of {code(across)}')}"
    text = f"{counted(cause['failures'], cause.get('kind') or 'failed call')} in {sessions}, using {named}."
    if cause.get("in_subagents"):
        text += f" Subagents had {cause['in_subagents']:,} of them."
    return text


def _inferred(cause: Cause) -> str | None:
    if not cause.get("inferred"):
        return None
    some = "All of them" if cause["inferred"] == cause["failures"] else f"{cause['inferred']:,} of them"
    return f"{some}. The log flags no error, but the result's text shows one."


def _trigger(cause: Cause) -> str | None:
    if not cause.get("trigger_calls"):
        return cause.get("trigger")
    return (
        f"{cause['trigger']}: {cause['trigger_failures']:,} of {cause['trigger_calls']:,} such calls failed "
        f"this way, against {cause['trigger_other_failures']:,} of {cause['trigger_other_calls']:,} others."
    )


def _worked(cause: Cause) -> str | None:
    if worked := cause["worked"]:
        return f"{worked[0].upper()}{worked[1:]} ({counted(cause['worked_in'], 'time')})."
    return None


def _cost(cause: Cause) -> str | None:
    if cause["failed_dollars"] is None:
        return None
    failed, detour = dollars(cause["failed_dollars"]), dollars(cause["detour_dollars"])
    text = f"{failed} for the failed calls, {detour} with their detours."
    if unpriced := cause.get("unpriced_share"):
        text += f" That leaves out {percent(unpriced)} of their turns, which have no known price."
    return text


def _status(cause: Cause) -> str | None:
    if cause["last_seen"] is None:
        return None
    is_dormant = cause["status"] == "stopped" and cause.get("may_be_dormant")
    return _STATUSES["dormant" if is_dormant else cause["status"]].format(cause["last_seen"])


def _side_by_side(case: dict[str, Any], most: int = 3) -> dict[str, Any]:
    """Behind a router, a retry may be of another tool, whose arguments are not to be compared."""
    failed, retry = case["input"], case["working_input"] or case["input"]
    tool, working_tool = called(case["tool"], failed)[0], called(case["working_tool"], retry)[0]
    sides = differences(failed, retry, most)
    if case["working_input"] and tool != working_tool:
        sides = [differences(input, input, most)[0] for input in (failed, retry)]
    named = {"tool": tool, "working_tool": working_tool, "place": place(case, with_session=True)}
    previous = case["previous"] and f"{case['previous']['tool']} {main_argument(case['previous']['input'])}"
    return case | named | {"sides": sides, "previous": previous and cut(previous, 200)}


def _as_json(case: dict[str, Any]) -> str:
    """In JSON no text has a line of its own, so none can pass for a heading or for the end of the data."""
    case = _side_by_side(case, most=6)
    record = {name: case[name] for name in ("place", "tool", "error", "is_inferred")}
    record["input"] = _shortened(case["input"], case["sides"][0])
    if case["working_input"]:
        retry = {"tool": case["working_tool"], "input": _shortened(case["working_input"], case["sides"][1])}
        record["retry_that_worked"] = retry | {"calls_between": case["calls_between"]}
    if case["previous"]:
        record["call_before_the_retry"] = case["previous"]
    return remove_invisible(json.dumps(record, ensure_ascii=False, indent=2))


def _shortened(input: str | None, names: Container[str]) -> dict[str, Any]:
    """These arguments with their own types, which may be the fault. A long one becomes shortened text."""
    texts = {name: text for name, text in fields(input).items() if name in names}
    return {name: cut(text, 500) if len(text) > 500 else parse(text) for name, text in texts.items()}


def _in_markdown(sentence: str) -> str:
    return re.sub(r"(`[^`]+`)|[\\*_\[\]<>&~$`]", lambda found: found[1] or f"\\{found[0]}", sentence)
