"""What each file says on its own, as tables: calls paired, copies still there.

An archive keeps these, so a change to a column here is a change of the archive's format.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import astuple

from retrykit.pairing import pair
from retrykit.readers import NOT_A_TRANSCRIPT, Log
from retrykit.readers.rows import Call, Result, Thread, Turn, digest
from retrykit.schema import CALLS, COUNT, FLAG, TEXT, TIME, TURNS, dtypes

_DTYPES = {
    **dtypes(CALLS | TURNS),
    **dict.fromkeys(["key", "turn_key", "part", "reason"], TEXT),
    **dict.fromkeys(["place", "new_prompts", "records"], COUNT),
    "is_transcript": FLAG,
    "ended_at": TIME,
}
_THREAD = [
    "thread_id",
    "session_id",
    "agent_id",
    "agent_type",
    "parent_call_id",
    "project",
    "ended_at",
    "records",
]
_RESULT = list(Result.__struct_fields__)
ANSWER = _RESULT[2:]  # what a result adds to its call
_NO_ANSWER = (None,) * len(ANSWER)
_COLUMNS = {
    "files": ["path", "is_transcript"],
    "parts": ["part", "path", *_THREAD],
    "turns": ["part", *Turn.__struct_fields__],
    "calls": ["part", *Call.__struct_fields__, *ANSWER],
    "strays": ["part", *_RESULT],
    "problems": ["path", "line", "reason"],
}


class Facts(NamedTuple):
    files: pl.DataFrame
    parts: pl.DataFrame  # a row per thread per file; the next three tables refer to it
    turns: pl.DataFrame
    calls: pl.DataFrame
    strays: pl.DataFrame  # results whose call is not in the same part
    problems: pl.DataFrame


def tabulate(logs: Iterable[Log]) -> Facts:
    rows: dict[str, list[tuple[Any, ...]]] = {name: [] for name in _COLUMNS}
    for log in logs:
        rows["files"].append((log.path, log.is_transcript))
        rows["problems"] += [(log.path, *problem) for problem in log.problems.items()]
        for number, thread in enumerate(log.threads):
            _add_thread(rows, digest(repr((log.path, number)).encode()), log.path, thread)
    return Facts(**{name: _frame(rows.pop(name), columns) for name, columns in _COLUMNS.items()})


def concatenate(batches: Sequence[Facts]) -> Facts:
    return Facts(*(pl.concat(tables) for tables in zip(*batches or [tabulate([])], strict=True)))


def report_named(facts: Facts, named: Iterable[str]) -> Facts:
    """A file that is no transcript is passed over in a folder, but is a problem when asked for."""
    others = facts.files.filter(~pl.col("is_transcript"), pl.col("path").is_in(list(named)))
    rows = others.select("path", line=pl.lit(None, COUNT), reason=pl.lit(NOT_A_TRANSCRIPT))
    return facts._replace(problems=pl.concat([facts.problems, rows]))


def _add_thread(rows: dict[str, list[tuple[Any, ...]]], part: str, path: str | None, thread: Thread) -> None:
    calls = thread.calls.values()
    answers, strays = pair(calls, thread.results.values())
    rows["parts"].append((part, path, *(getattr(thread, name) for name in _THREAD)))
    for turn in thread.turns:
        if turn.key.startswith(thread.LOCAL):
            turn.key = thread.thread_id + turn.key
    for call in calls:
        if call.key.startswith(thread.LOCAL):
            call.key = thread.thread_id + call.key
        if call.turn_key.startswith(thread.LOCAL):
            call.turn_key = thread.thread_id + call.turn_key
    rows["turns"] += [(part, *astuple(turn)) for turn in thread.turns]
    rows["calls"] += [
        (part, *astuple(call), *(astuple(answer)[2:] if answer else _NO_ANSWER))
        for call, answer in zip(calls, answers, strict=True)
    ]
    rows["strays"] += [(part, *astuple(stray)) for stray in strays]


def _frame(rows: list[tuple[Any, ...]], names: list[str]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame([_series(name, values) for name, values in zip(names, columns, strict=True)])


def _series(name: str, values: Sequence[Any]) -> pl.Series:
    if _DTYPES[name] != TIME:
        return pl.Series(name, values, _DTYPES[name])
    stamps = pl.Series(name, values, TEXT)
    return stamps.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", time_zone="UTC", strict=False)
