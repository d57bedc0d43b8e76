"""The change that would remove a cause. Its first line says what to do and where; a second is to paste."""

import json
import re
from typing import Any

import polars as pl

from retrykit.analysis.arguments import WAS_STOPPED
from retrykit.analysis.causes.assignment import SILENT, code
from retrykit.analysis.causes.known_causes import UNAPPROVED
from retrykit.analysis.causes.permissions import allow_rules, asked_for

_NOTES = {"claude-code": "CLAUDE.md", "stream-json": "CLAUDE.md", "codex": "AGENTS.md"}
# Claude Code refuses these for how they are written, which says nothing against their programs.
_FOR_ITS_FORM = pl.col("error_text").fill_null("").str.contains(r"^(?:Command contains |\S*Blocked: sleep)")

# For a cause that is not known by its wording, by class: what its owner can do, and advice for the agent.
_MENDS = {
    "blocked": "If the refusal is intended, spare the agent the attempt. Add to {notes}:",
    "auth": "Give {subject} the login or right that it lacks, or add to {notes}:",
    "harness": "Mend how {subject} is installed or started. Until then, add to {notes}:",
    "transient": "Make sure that what {subject} depends on is up and within reach, or add to {notes}:",
}
_NO_ADVICE = re.compile(r"(?i) changed$|sudo|force|no-verify|no-gpg|insecure|sandbox|dangerous|`-[fkn]`|`rm`")
_IF_NOT_YOURS = ". If you cannot change the tool, add to {notes}:"
_MENDS_OF_A_TOOL = {
    "invalid_input": "Say in the description of {subject} what it accepts, with an example" + _IF_NOT_YOURS,
    "not_found": "Make this error of {subject} say how to look up a value that exists" + _IF_NOT_YOURS,
    "too_large": "Give {subject} a way to page or filter, and name it in this error" + _IF_NOT_YOURS,
    "transient": "See that what {subject} waits for is ready, or make it retry" + _IF_NOT_YOURS,
    "other": "Say in the description of {subject} what must hold before it is called" + _IF_NOT_YOURS,
}
_ADVICE = {
    "blocked": "Do what the refusal asks before you call it.",
    "auth": "Do not retry that: say which access is missing.",
    "harness": "Do not retry that: report it.",
    "transient": "Try once more, then report it.",
    "invalid_input": "Check the arguments for that before you call it.",
    "not_found": "Look a name, id or address up before you use it.",
    "too_large": "Ask for less at a time.",
    "other": "Check for that before you call it.",
}


def remedies(table: pl.DataFrame, failures: pl.DataFrame, calls: pl.DataFrame) -> pl.Series:
    """The `remedy` for each row of a table of causes, which has the fields of `naming.Cause`."""
    awaited = pl.col("template") == UNAPPROVED.remedy
    refused = calls.filter(WAS_STOPPED, pl.col("error_class") != "cancelled", ~_FOR_ITS_FORM).join(
        failures.filter(awaited), on=["thread_id", "seq"], how="anti"
    )
    unwanted = {name for call in refused.select("tool", "input").iter_rows() for name in asked_for(*call)}
    built_in = pl.col("format").is_in(list(_NOTES)) & pl.col("server").is_null()
    details = failures.group_by("group").agg(
        failed_in=pl.coalesce("program", "tool").unique().sort().head(3),
        formats=pl.col("format").unique(),
        is_own_tool=(pl.col("program").is_null() & ~built_in.fill_null(False)).all(),
        awaited=pl.struct(pl.col("tool", "input", "error_text").fill_null("")).filter(awaited),
    )
    rows = table.join(details, on="group", maintain_order="left").iter_rows(named=True)
    return pl.Series("remedy", [_remedy(cause, unwanted) for cause in rows], pl.String)


def _remedy(cause: dict[str, Any], unwanted: set[str]) -> str:
    notes = " and ".join(sorted({_NOTES.get(name, "the system prompt") for name in cause["formats"]}))
    if cause["awaited"] and notes == "CLAUDE.md" and (rules := allow_rules(cause["awaited"], unwanted)):
        return f"Add to `permissions.allow` in .claude/settings.json:\n{', '.join(map(json.dumps, rules))}"
    lesson = _lesson(cause["worked"], cause["error_class"])
    if not cause["template"]:
        return _by_class(cause, notes, lesson)
    text = str(cause["template"]).format(
        notes=notes, program=code(cause["subject"]), what=code(cause["what"])
    )
    return text + lesson if cause["what"] else text


def _lesson(worked: str | None, kind: str) -> str:
    """What got round a refusal or a safeguard is reported in `worked`, but never recommended."""
    if not worked or _NO_ADVICE.search(worked) or (kind == "blocked" and not worked.endswith(" first")):
        return ""
    return f" What has worked: {worked}."


def _by_class(cause: dict[str, Any], notes: str, lesson: str) -> str:
    kind = cause["error_class"]
    by_calls = not cause["subject"] or (cause["is_own_tool"] and kind not in ("auth", "harness"))
    subject = " or ".join(map(code, cause["failed_in"] if by_calls else [cause["subject"]]))
    if kind in ("command_failed", "other") and SILENT.search(cause["what"]) and not lesson:
        return f"No reason was found in what {subject} printed. Open a case to see why it failed."
    mends = _MENDS | _MENDS_OF_A_TOOL if cause["is_own_tool"] else _MENDS
    note = "Add to {notes}:" if lesson else "Add to {notes}, and go on to say what to do instead:"
    mend = mends.get(kind, note).format(subject=subject, notes=notes)
    ends = "is refused" if kind == "blocked" else "can fail"
    return f"{mend}\n{subject} {ends} with {code(cause['what'])}. {_ADVICE.get(kind, '')}".rstrip() + lesson
