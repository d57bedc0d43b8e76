"""What each file says on its own, as tables: calls paired, copies still there.

An archive keeps these, so a change to a column here is a change of the archive's format.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import astuple

from retrykit.loading.pairing import pair
from retrykit.readers import Contents
from retrykit.readers.rows import Call, Result, Turn, digest
from retrykit.tables.schema import CALLS, COUNT, FLAG, TEXT, TIME, TURNS, dtypes

_TEXTS = "part key former_key turn_key history rewound_by content fields first_cwd remote reason"
_COUNTS = "position ordinal reverts_to standing new_prompts records size modified"
_DTYPES = {
    **dtypes(CALLS | TURNS),
    **dict.fromkeys(_TEXTS.split(), TEXT),
    **dict.fromkeys(_COUNTS.split(), COUNT),
    "ended_at": TIME,
    "is_transcript": FLAG,
}
_THREAD = (
    *("thread_id", "session_id", "agent_id", "agent_type", "parent_call_id"),
    *("ended_at", "records", "content", "format", "first_cwd", "remote"),
)
ANSWER = [name for name in Result.__struct_fields__ if name not in Call.__struct_fields__]
FILE_NAME = pl.col("path").str.extract(r"[^/\\]*$", 0)
_NO_ANSWER = (None,) * len(Result.__struct_fields__)


class Facts(NamedTuple):
    files: pl.DataFrame
    parts: pl.DataFrame  # a part is what one file holds of one thread; the next three tables refer to it
    turns: pl.DataFrame
    calls: pl.DataFrame
    strays: pl.DataFrame  # results whose call is not in the same part
    problems: pl.DataFrame

    @staticmethod
    def empty() -> "Facts":
        return tabulate([])

    def filter_parts(self, is_kept: pl.Expr) -> "Facts":
        """Keep the parts whose label meets a condition, with their turns, calls and strays."""
        return Facts(*(table.filter(is_kept) if "part" in table else table for table in self))

    def __reduce__(self) -> tuple[Any, ...]:
        """Compressed to a third, since a worker waits while its result goes down the pipe."""
        return _unpacked, tuple(table.write_ipc_stream(None, compression="lz4").getvalue() for table in self)


def _unpacked(*tables: bytes) -> Facts:
    return Facts(*map(pl.read_ipc_stream, tables))


def tabulate(logs: Iterable[Contents]) -> Facts:
    rows: defaultdict[str, list[Any]] = defaultdict(list)
    labels: defaultdict[str, list[str]] = defaultdict(list)  # the part that each row belongs to
    for log in logs:
        path, size, modified = log.file or (None, None, None)
        rows["files"].append((path, size, modified, log.is_transcript))
        rows["problems"] += [(path, *problem) for problem in log.problems.items()]
        # A part's label holds its file's size and time, so an archive can keep several states of one file.
        state = digest(repr(log.file).encode())
        for number, thread in enumerate(log.threads):
            part, calls = f"{state}-{number}", thread.calls.values()
            answers, strays = pair(calls, thread.results.values())
            rows["parts"].append(
                (part, *attrgetter(*_THREAD)(thread), path, modified, thread.plain_fields, None)
            )
            rows["answers"] += [astuple(answer) if answer else _NO_ANSWER for answer in answers]
            for name, structs in (("turns", thread.turns), ("calls", calls), ("strays", strays)):
                rows[name] += map(astuple, structs)
                labels[name] += [part] * len(structs)

    def labelled(name: str, fields: Sequence[str]) -> pl.DataFrame:
        return _frame(rows[name], fields).insert_column(0, _series("part", labels[name]))

    answered = _frame(rows["answers"], Result.__struct_fields__)
    return Facts(
        files=_frame(rows["files"], ["path", "size", "modified", "is_transcript"]),
        # Only the parts of an older archive come with a `project`.
        parts=_frame(rows["parts"], ["part", *_THREAD, "path", "modified", "fields", "project"]),
        turns=labelled("turns", Turn.__struct_fields__),
        calls=labelled("calls", Call.__struct_fields__).hstack(answered[ANSWER]),
        strays=labelled("strays", Result.__struct_fields__),
        problems=_frame(rows["problems"], ["path", "line", "reason"]),
    )


def concatenate(batches: Sequence[Facts]) -> Facts:
    return Facts(*map(pl.concat, zip(*batches or [Facts.empty()], strict=True)))


def _frame(rows: list[tuple[Any, ...]], names: Sequence[str]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame([_series(name, values) for name, values in zip(names, columns, strict=True)])


def _series(name: str, values: Sequence[Any]) -> pl.Series:
    if _DTYPES[name] != TIME:
        return pl.Series(name, values, _DTYPES[name])
    texts = pl.Series(name, values, TEXT)
    times = _times(texts, "%Y-%m-%dT%H:%M:%S.%3fZ")  # what the harnesses write, and three times as fast
    return times if times.count() == texts.count() else _times(texts, "%+")


def _times(texts: pl.Series, format: str) -> pl.Series:
    return texts.str.to_datetime(format, time_unit="us", time_zone="UTC", strict=False, cache=False)
