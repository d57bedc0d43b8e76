"""The change that would remove a cause. Its first line says what to change and where; the rest is to paste.

All of it comes from wordings.toml. Only code spans hold words of a transcript.
"""

import re
import shlex
from collections import Counter
from typing import Any

import polars as pl

from retrykit.analysis.causes.subjects import code
from retrykit.wordings import REMEDIES, TRIGGERED, UNNAMED, Wording, filled

_NOTES = {"claude-code": "CLAUDE.md", "stream-json": "CLAUDE.md", "codex": "AGENTS.md"}
_FOR_TOOLS = [wording for name, wording in UNNAMED.items() if name.startswith(("tool", "harness"))]
_LISTED = ["format", "version", "culprit", "subject", "message", "advice", "argument", "file", "input", "cwd"]


def remedies(table: pl.DataFrame, failures: pl.DataFrame) -> pl.Series:
    """The `remedy` for each row of a table of causes, from the failures of its `group`."""
    details = failures.group_by("group").agg(_LISTED)
    rows = table.select("group", "remedy", "correction", "trigger", "trigger_kind", "trigger_name")
    rows = rows.join(details, on="group", maintain_order="left")
    return pl.Series("remedy", map(_remedy, rows.iter_rows(named=True)), pl.String)


def _remedy(cause: dict[str, Any]) -> str:
    wording = REMEDIES[cause["remedy"]]
    if wording in _FOR_TOOLS or (wording is UNNAMED["command"] and cause["trigger_kind"] == "flag"):
        wording = TRIGGERED.get(cause["trigger_kind"], wording)
    notes = " and ".join(sorted({_NOTES.get(name, "the system prompt") for name in cause["format"]}))
    texts, update = {"action": wording.action, "paste": wording.paste}, ""
    if notes == "CLAUDE.md":
        texts, update = texts | wording.claude, _update(wording, cause["version"])
    values = _values(cause) | wording.fill | {"notes": notes}
    return update + "\n".join(filled(text, values) for text in texts.values()).strip()


def _values(cause: dict[str, Any]) -> dict[str, str]:
    """What each placeholder stands for."""
    subject, argument, message = (
        "".join(_commonest(cause[name], 1)) for name in ("subject", "argument", "message")
    )
    return {
        "program": _listed(cause["culprit"], 1, "this call"),
        "programs": _joined(_commonest(cause["culprit"], 3), "or") or "this call",
        "subject": _listed(cause["subject"], 1, "the one that it names"),
        "subjects": _listed(cause["subject"], 3, "several places"),
        "files": _listed(cause["file"], 3, "files"),
        "folders": _listed([re.split(r"[/\\]", cwd or "")[-1] for cwd in cause["cwd"]], 3, "a subfolder"),
        "search": shlex.quote(subject),
        "program_search": shlex.quote("".join(_commonest(cause["culprit"], 1))),
        "message": code(_without_suggestions(message or "no message", cause["input"][0] or "")),
        "trigger": cause["trigger"] or "",
        "argument": code(cause["trigger_name"] or ""),
        "advice": _listed(cause["advice"], 1, "nothing more"),
        "concerning": f" (see its argument {code(argument)})" if argument else "",
        "instead": f" Use {code(cause['correction'])} instead." if cause["correction"] else "",
    }


def _commonest(values: list[str], most: int) -> list[str]:
    counts = Counter(filter(None, values))
    return sorted(counts, key=lambda value: (-counts[value], len(value), value))[:most]


def _listed(values: list[str], most: int, if_none: str) -> str:
    """The commonest values, and a word for any others."""
    has_more = most > 1 and len(set(filter(None, values))) > most
    names = _commonest(values, most)
    return f"{', '.join(map(code, names))} and others" if has_more else _joined(names, "and") or if_none


def _joined(names: list[str], word: str) -> str:
    *first, last = [*map(code, names)] or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def _without_suggestions(message: str, input: str) -> str:
    """An option that an error suggests, and that the call did not give, often switches a safeguard off."""
    return re.sub(r"(?<![\w-])--?[a-z][\w-]*", lambda flag: flag[0] if flag[0] in input else "…", message)


def _update(wording: Wording, versions: list[str | None]) -> str:
    """The sentence on a later Claude Code, if every one of these failures came from an older one."""
    newest = max(map(str, versions), key=_numbers)
    if not wording.cured_in or not all(versions) or _numbers(newest) >= _numbers(wording.cured_in):
        return ""
    return (
        f"These came from Claude Code {code(newest)} or older. "
        f"Upgrade wherever that still runs: from {wording.cured_in} it {wording.cure}. "
    )


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)))
