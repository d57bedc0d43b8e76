"""The three tables that a load returns."""

import re
import warnings
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, repr=False, eq=False)
class Corpus:
    """`calls` has a row per tool call, `turns` per model response, `problems` per thing not read.

    The frames hold transcript text as it was written, credentials included: see `mask`.

    >>> rk.load(rk.datasets.path("mixed-tools"))
    Corpus: 56 calls (3 failed) in 1 session, 2026-05-29 to 2026-05-30
    Tables: .calls (56 rows), .turns (55 rows), .problems (0 rows)
    """

    calls: pl.DataFrame
    turns: pl.DataFrame
    problems: pl.DataFrame
    logged: pl.DataFrame | None = None  # see schema.LOGGED

    def filter(self, expression: pl.Expr) -> "Corpus":
        """Keep the whole threads that have a matching call, and the problems of their files.

        >>> corpus = rk.load(rk.datasets.path("mixed-tools"), rk.datasets.path("parameter-shape"))
        >>> corpus.filter(pl.col("tool") == "Edit").calls.height
        56
        """
        try:
            matches = self.calls.filter(expression)["thread_id"]
        except (pl.exceptions.SchemaError, pl.exceptions.InvalidOperationError) as error:
            if not re.search(r"Datetime\('\w+'\)|date/datetime/time", str(error)):
                raise
            raise ValueError(
                "Times are in UTC: compare with date(2026, 8, 1) or datetime(2026, 8, 1, 12, tzinfo=UTC)."
            ) from None
        kept = pl.col("thread_id").is_in(matches.implode())
        calls, turns = self.calls.filter(kept), self.turns.filter(kept)
        by_time = isinstance(expression, pl.Expr) and "called_at" in expression.meta.root_names()
        if by_time and (outside := calls.height - len(matches)):
            warnings.warn(
                f"Whole threads are kept, and with them {counted(outside, 'call')} that the filter does not "
                "match. For an exact period, filter the marked calls, and give them to costs as calls=.",
                stacklevel=2,
            )
        files = pl.concat([calls["path"], turns["path"]]).unique()
        return Corpus(calls, turns, self.problems.filter(pl.col("path").is_in(files.implode())))

    def __repr__(self) -> str:
        outcomes = self.calls["is_error"]
        known = f"{outcomes.sum():,} failed"
        if unknown := outcomes.null_count():
            known = "outcomes unknown" if unknown == len(outcomes) else f"{known}, {unknown:,} unknown"
        sessions = counted(self.calls["session_id"].n_unique(), "session")
        summary = f"Corpus: {counted(len(outcomes), 'call')} ({known}) in {sessions}"
        days = self.turns["at"].drop_nulls().dt.date()
        if len(days):
            summary += f", {days.min()!s} to {days.max()!s}"
        tables = {"calls": self.calls, "turns": self.turns, "problems": self.problems}
        sizes = ", ".join(f".{name} ({counted(table.height, 'row')})" for name, table in tables.items())
        return f"{summary}\nTables: {sizes}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
