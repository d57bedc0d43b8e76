"""What each file says on its own, as tables: calls paired, copies still there.

An archive keeps these, so a change to a column here is a change of the archive's format.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

import polars as pl

from retrykit.loading.pairing import pair
from retrykit.readers import Contents
from retrykit.readers.rows import Call, Result, Turn, digest
from retrykit.tables.schema import CALLS, COUNT, FLAG, TEXT, TIME, TURNS, dtypes

_DTYPES = {
    **dtypes(CALLS | TURNS),
    "ended_at": TIME,
    **dict.fromkeys(
        ["key", "former_key", "turn_key", "part", "reason", "content", "fields", "rewound_by"], TEXT
    ),
    **dict.fromkeys(["place", "new_prompts", "records", "size", "modified", "standing"], COUNT),
    **dict.fromkeys(["ordinal", "reverts_to"], COUNT),
    **dict.fromkeys(["first_cwd", "remote", "history"], TEXT),
    "is_transcript": FLAG,
}
_THREAD = (
    "thread_id",
    "session_id",
    "agent_id",
    "agent_type",
    "parent_call_id",
    "ended_at",
    "records",
    "content",
    "format",
    "first_cwd",
    "remote",
)
ANSWER = [name for name in Result.__struct_fields__ if name not in Call.__struct_fields__]
_NO_ANSWER = SimpleNamespace(**dict.fromkeys(ANSWER))


class Facts(NamedTuple):
    files: pl.DataFrame
    parts: pl.DataFrame  # a row per thread per file; the next three tables refer to it
    turns: pl.DataFrame
    calls: pl.DataFrame
    strays: pl.DataFrame  # results whose call is not in the same part
    problems: pl.DataFrame

    def __reduce__(self) -> tuple[Any, ...]:
        """Compressed to a third, since a worker waits while its result goes down the pipe."""
        return _unpacked, tuple(table.write_ipc_stream(None, compression="lz4").getvalue() for table in self)


def _unpacked(*tables: bytes) -> Facts:
    return Facts(*map(pl.read_ipc_stream, tables))


def tabulate(logs: Iterable[Contents]) -> Facts:
    rows: defaultdict[str, list[Any]] = defaultdict(list)
    parts: defaultdict[str, list[str]] = defaultdict(list)
    for log in logs:
        path, size, modified = log.file or (None, None, None)
        rows["files"].append((path, size, modified, log.is_transcript))
        rows["problems"] += [(path, *problem) for problem in log.problems.items()]
        rows["paths"] += [path] * len(log.threads)
        rows["modified"] += [modified] * len(log.threads)
        # With the file's state in their label, an archive can hold parts from several states of one file.
        state = digest(repr(log.file).encode())
        for number, thread in enumerate(log.threads):
            calls = thread.calls.values()
            answers, strays = pair(calls, thread.results.values())
            rows["answers"] += [answer or _NO_ANSWER for answer in answers]
            found: dict[str, Any] = {
                "parts": [thread],
                "turns": thread.turns,
                "calls": calls,
                "strays": strays,
            }
            for name, new in found.items():
                rows[name] += new
                parts[name] += [f"{state}-{number}"] * len(new)

    def table(name: str, fields: Sequence[str], /, **more: list[Any]) -> pl.DataFrame:
        return _frame({"part": parts[name], **_columns(rows[name], fields), **more})

    def listed(name: str, *fields: str) -> pl.DataFrame:
        return _frame({field: [row[n] for row in rows[name]] for n, field in enumerate(fields)})

    return Facts(
        files=listed("files", "path", "size", "modified", "is_transcript"),
        parts=table(
            "parts",
            _THREAD,
            path=rows["paths"],
            modified=rows["modified"],
            project=[None] * len(rows["parts"]),
            fields=[thread.plain_fields for thread in rows["parts"]],
        ),
        turns=table("turns", Turn.__struct_fields__),
        calls=table("calls", Call.__struct_fields__, **_columns(rows["answers"], ANSWER)),
        strays=table("strays", Result.__struct_fields__),
        problems=listed("problems", "path", "line", "reason"),
    )


def concatenate(batches: Sequence[Facts]) -> Facts:
    return Facts(*(pl.concat(table, rechunk=True) for table in zip(*batches or [tabulate([])], strict=True)))


def _columns(rows: list[Any], fields: Sequence[str]) -> dict[str, list[Any]]:
    return {field: list(map(attrgetter(field), rows)) for field in fields}


def _frame(columns: dict[str, list[Any]]) -> pl.DataFrame:
    return pl.DataFrame([_series(name, values) for name, values in columns.items()])


def _series(name: str, values: list[Any]) -> pl.Series:
    if _DTYPES[name] != TIME:
        return pl.Series(name, values, _DTYPES[name])
    texts = pl.Series(name, values, TEXT)
    return texts.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False, cache=False)
