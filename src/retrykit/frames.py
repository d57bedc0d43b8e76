"""What every analysis function does with its arguments first."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias, Union

import polars as pl

from retrykit.errors import classify_errors
from retrykit.retries import mark_retries
from retrykit.schema import CALLS, TURNS, dtypes
from retrykit.tables import Corpus

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = Union[pl.DataFrame, "pd.DataFrame"]
By: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr] | None

_DTYPES = {
    **dtypes(CALLS | TURNS),
    **dict.fromkeys(["is_retry", "is_fault"], pl.Boolean()),
    **dict.fromkeys(["retry_rule", "error_class", "error_signature"], pl.String()),
    "retry_seq": pl.Int64(),
}


def as_polars(frame: Frame, needs: Iterable[str] = (), name: str = "calls") -> pl.DataFrame:
    """The frame in polars with its usual types, or an error that names the columns it lacks."""
    if isinstance(frame, Corpus):
        raise TypeError(f"Expected a table but got a whole corpus: pass corpus.{name}.")
    if not isinstance(frame, pl.DataFrame):
        if not hasattr(frame, "iloc"):
            raise TypeError(f"Expected a polars or pandas DataFrame of {name}, not {type(frame).__name__}.")
        frame = pl.from_pandas(frame)
    if missing := [column for column in needs if column not in frame.columns]:
        raise ValueError(f"No column {', '.join(missing)} in {name}; it has {', '.join(frame.columns)}.")
    # pandas turns integers with gaps into floats, and forgets the type of an empty column.
    changed = [
        column
        for column, dtype in frame.schema.items()
        if dtype != _DTYPES.get(column, dtype) and dtype != pl.Datetime
    ]
    return frame.cast({column: _DTYPES[column] for column in changed})


def as_corpus(corpus: Corpus) -> Corpus:
    if not isinstance(corpus, Corpus):
        raise TypeError(f"Expected the whole corpus that rk.load returns, not {type(corpus).__name__}.")
    return corpus


def marked(calls: pl.DataFrame, rule: str | None = None) -> pl.DataFrame:
    """`calls` with retry marks: its own, unless it has none or a rule is named."""
    if rule is not None:
        return mark_retries(calls, rule=rule)
    return calls if {"is_retry", "retry_seq"} <= set(calls.columns) else mark_retries(calls)


def classified(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` with error classes: its own, unless it has none."""
    has_classes = {"error_class", "is_fault", "error_signature"} <= set(calls.columns)
    return calls if has_classes else classify_errors(calls)


def with_groups(frame: pl.DataFrame, by: By) -> tuple[pl.DataFrame, list[str]]:
    """The frame with a column for each name or expression in `by`, and those columns' names."""
    keys = [] if by is None else [by] if isinstance(by, str | pl.Expr) else list(by)
    expressions = [pl.col(key) if isinstance(key, str) else key for key in keys]
    as_polars(frame, needs=[name for key in expressions for name in key.meta.root_names()])
    return frame.with_columns(expressions), [key.meta.output_name() for key in expressions]
