"""The tables that a load returns."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from retrykit.frames import is_table
from retrykit.tables import sessions
from retrykit.tables.paths import root_of
from retrykit.tables.schema import CALLS, LOGGED, TURNS
from retrykit.tables.user_tables import apart_from_analysis, tidied

_TIMES = ["called_at", "returned_at"]
_NO_LABELS = {*LOGGED, "root"}
_TAKEN = {*_NO_LABELS, *CALLS, *TURNS, "started_at", "ended_at", "turns", "errors"}
# Where a log says nothing of one of these, a label may.
_FILLABLE = {
    "project",
    "model",
    "version",
    "server",
    "agent_type",
    "cwd",
    "sandbox",
    "speed",
    "service_tier",
    "inference_geo",
}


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
    logged: pl.DataFrame | None = None  # schema.LOGGED, the `root` folder that was loaded, and the labels

    @property
    def sessions(self) -> pl.DataFrame:
        """A row per session, those without calls too, with its labels. `errors` is null if none can be known.

        >>> rk.load(rk.datasets.path("mixed-tools")).sessions.select("turns", "calls", "errors").rows()
        [(55, 56, 3)]
        """
        return sessions.summarise(self.calls, self.turns, self._known(), self.labels)

    @property
    def labels(self) -> list[str]:
        """The names of the columns that `label` has added."""
        return [] if self.logged is None else [name for name in self.logged.columns if name not in _NO_LABELS]

    def label(self, *sources: Any, on: str | Sequence[str] | None = None, **expressions: Any) -> "Corpus":
        """A new corpus with more columns on `sessions`, `calls` and `turns`. Each has one value per session.

        - `label("task_id", "reward")` takes fields that the log keeps beside a conversation
        - `label(table, on="path")` joins your own table, which has at most one row per session
        - `label(person=expression)` computes from `sessions`

        A label may also fill a column that is null throughout, such as `model` or `project`.

        >>> corpus = rk.load(rk.datasets.path("mixed-tools")).label(long=pl.col("turns") > 50)
        >>> corpus.calls["long"].all()
        True
        """
        corpus = self
        if names := [source for source in sources if isinstance(source, str)]:
            corpus = corpus._with_labels(sessions.from_fields(self._known(), names))
        for table in [source for source in sources if not isinstance(source, str)]:
            if on is None or not is_table(table):
                raise TypeError('label takes names of fields, name=expression, or a table with on="column".')
            keys = [on] if isinstance(on, str) else list(on)
            labels = sessions.from_table(corpus.sessions, tidied(table, keys), keys, root_of(self))
            corpus = corpus._with_labels(labels)
        for name, expression in expressions.items():
            corpus._check_free([name])
            corpus = corpus._with_labels(sessions.from_expression(corpus.sessions, name, expression))
        return corpus

    def filter(self, expression: Any) -> "Corpus":
        """Keep the whole threads that have a matching call, and the problems of their files.

        It takes a polars expression, or a pandas or polars mask with a flag for each row of `calls`.
        An expression on labels keeps whole sessions, those without calls too.

        >>> corpus = rk.load(rk.datasets.path("mixed-tools"), rk.datasets.path("parameter-shape"))
        >>> corpus.filter(pl.col("tool") == "Edit").calls.height
        56
        """
        expression = _as_expression(expression, self.calls.height)
        names = set(expression.meta.root_names())
        if names & set(self.labels) and names <= {*self.labels, "session_id", "format", "project"}:
            chosen = self._known().filter(expression)["session_id"]
            return self._kept(pl.col("session_id").is_in(chosen.implode()), chosen)
        matches = _matching(self.calls, expression)["thread_id"]
        corpus = self._kept(pl.col("thread_id").is_in(matches.implode()))
        if "called_at" in names and (outside := corpus.calls.height - len(matches)):
            warnings.warn(
                f"Whole threads are kept, and with them {counted(outside, 'call')} that the filter does not "
                "match. For an exact period, filter the marked calls, and give them to costs as calls=.",
                stacklevel=2,
            )
        return corpus

    def _kept(self, is_kept: pl.Expr, session_ids: pl.Series | None = None) -> "Corpus":
        calls, turns = self.calls.filter(is_kept), self.turns.filter(is_kept)
        files = pl.concat([calls["path"], turns["path"]]).unique()
        session_ids = calls["session_id"] if session_ids is None else session_ids
        logged = self._known().filter(pl.col("session_id").is_in(session_ids.implode()))
        return Corpus(calls, turns, self.problems.filter(pl.col("path").is_in(files.implode())), logged)

    def _known(self) -> pl.DataFrame:
        return sessions.known_sessions(self.calls, self.turns, self.logged)

    def _with_labels(self, labels: pl.DataFrame) -> "Corpus":
        labels = apart_from_analysis(labels)
        self._check_free(labels.columns[1:])
        # Where a label is given again, the sessions that are left out keep theirs.
        if again := [name for name in labels.columns[1:] if name in self.labels]:
            others = self._known().select("session_id", *again).join(labels, on="session_id", how="anti")
            labels = pl.concat([labels, others], how="diagonal_relaxed") if others.height else labels
        labels = labels.cast({name: pl.String for name in labels.columns if name in _FILLABLE})
        calls, turns, logged = (
            table.with_columns(
                table[["session_id"]].join(labels, "session_id", "left", maintain_order="left")
            )
            for table in (self.calls, self.turns, self._known())
        )
        return replace(self, calls=calls, turns=turns, logged=logged)

    def _check_free(self, names: list[str]) -> None:
        for name in names:
            if name not in self.labels and not self._is_free(name):
                raise ValueError(f"The corpus has a column {name!r} of its own: give the label another name.")

    def _is_free(self, name: str) -> bool:
        if name in _FILLABLE:
            return not any(name in table and table[name].count() for table in (self.calls, self.turns))
        if name in _TAKEN:
            return False
        # A column from the user's table may become a label, unless it varies within a session.
        return name not in self.calls or sessions.is_fixed(self.calls, name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of an earlier release gets the columns that were added since, as nulls."""
        for name, columns in {"calls": CALLS, "turns": TURNS}.items():
            missing = [column for column in columns if column not in state[name]]
            state[name] = state[name].with_columns(pl.lit(None, columns[c].dtype).alias(c) for c in missing)
        vars(self).update(state)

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


def _as_expression(condition: Any, calls: int) -> pl.Expr:
    if isinstance(condition, pl.Expr | str):
        return pl.col(condition) if isinstance(condition, str) else condition
    if hasattr(condition, "iloc") and set(condition.index) == set(range(calls)):
        condition = condition.sort_index()  # pandas lines a mask up by its index
    flags = pl.Series(condition)
    if len(flags) != calls or flags.dtype not in (pl.Boolean, pl.Null):
        raise ValueError(f"A mask needs true or false for each of the {calls:,} rows of corpus.calls.")
    return pl.lit(flags.cast(pl.Boolean))


def _matching(calls: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    """polars compares only times of one zone, so the columns go to the zone that its error names."""
    try:
        return calls.filter(expression)
    except (pl.exceptions.SchemaError, pl.exceptions.InvalidOperationError) as error:
        if re.search(r"Datetime\('\w+'\)|date/datetime/time", str(error)):
            raise ValueError(
                "A time needs a zone: write date(2026, 8, 1) or datetime(2026, 8, 1, 12, tzinfo=UTC)."
            ) from None
        if not (zone := re.search(r"Datetime\('\w+', '(?!UTC)([^']+)'\)", str(error))):
            raise
    try:
        return calls.with_columns(pl.col(_TIMES).dt.convert_time_zone(zone[1])).filter(expression)
    except (pl.exceptions.SchemaError, pl.exceptions.InvalidOperationError):
        raise ValueError("Give all the times of one filter in the same zone.") from None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
