"""The change that would remove a cause. Its first line says what to do and where; a second is to paste."""

import json
import re
from typing import Any

import polars as pl

from retrykit.analysis.frames import WAS_STOPPED
from retrykit.analysis.known_causes import UNAPPROVED
from retrykit.analysis.lessons import AGAIN
from retrykit.analysis.permissions import allow_rules
from retrykit.analysis.programs import programs

_NOTES = {"claude-code": "CLAUDE.md", "stream-json": "CLAUDE.md", "codex": "AGENTS.md"}

# For a cause that is not known by its wording: what to do besides telling the agent of it.
_BY_CLASS = {
    "blocked": "If the refusal is intended, spare the agent the attempt.",
    "auth": "Give {subject} the access that it lacks, where the agent runs. If it should not have it:",
    "transient": "Check that what {subject} depends on is up before the agent starts. If it is only flaky:",
    "harness": "Mend the set-up of {subject}: the agent cannot. Until then:",
}


def remedies(table: pl.DataFrame, failures: pl.DataFrame, calls: pl.DataFrame) -> pl.Series:
    """The `remedy` for each row of a table of causes, which has the fields of `naming.Cause`."""
    awaited = pl.col("template") == UNAPPROVED.remedy
    refused = calls.filter(WAS_STOPPED, pl.col("error_class") != "cancelled").join(
        failures.filter(awaited), on=["thread_id", "seq"], how="anti"
    )
    unwanted = {*programs(refused).fill_null(refused["tool"])}
    details = failures.group_by("group").agg(
        formats=pl.col("format").unique(), awaited=pl.struct("tool", "input", "error_text").filter(awaited)
    )
    rows = table.join(details, on="group", maintain_order="left").iter_rows(named=True)
    return pl.Series("remedy", [_remedy(cause, unwanted) for cause in rows], pl.String)


def _remedy(cause: dict[str, Any], unwanted: set[str]) -> str:
    notes = " and ".join(sorted({_NOTES.get(name, "the system prompt") for name in cause["formats"]}))
    subject, what, worked = _inert(cause["subject"]), _inert(cause["what"]), cause["worked"]
    allowable = (
        cause["awaited"] and notes == "CLAUDE.md" and cause["subject"].split(" of ")[0] not in unwanted
    )
    if allowable and (rules := allow_rules([tuple(call.values()) for call in cause["awaited"]])):
        return f"Add to `permissions.allow` in .claude/settings.json:\n{', '.join(map(json.dumps, rules))}"
    if cause["template"]:
        text: str = cause["template"].format(notes=notes, program=subject, what=what)
        swap = re.fullmatch(r"`.*` → (`.*`)", worked or "")
        return f"{text} Use {swap[1]}." if swap and what and "\n" in text else text
    subject = f"`{subject}`" if subject else "a tool"
    where = f"Add to {notes}:"
    lesson = "" if worked in (None, AGAIN) else f" What works: {worked}."
    first = _BY_CLASS.get(cause["error_class"], "").format(subject=subject)
    return f"{first} {where}\n{subject} can fail with `{what}`.{lesson}".strip()


def _inert(text: str) -> str:
    """Transcript text on one line, unable to end the code span that it is put in."""
    return " ".join(text.replace("`", "'").split())
