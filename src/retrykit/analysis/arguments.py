"""Turns the frames that an analysis function is given into polars, with the columns that it needs."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from retrykit.analysis.user_changes import apply_user_changes
from retrykit.errors import IS_FAULT, IS_STOPPED, classify_errors
from retrykit.frames import Frame, as_table
from retrykit.retries import mark_retries
from retrykit.tables import Corpus
from retrykit.tables.schema import CALLS, TURNS, dtypes

# A call that was refused or interrupted, unless the user has marked it as a fault.
WAS_STOPPED = IS_STOPPED & ~pl.col("is_fault").fill_null(False)
# A failure with no input. The `intent` rule compares inputs, so it cannot tell whether this was retried.
HIDES_ITS_RETRY = (
    pl.col("is_error").fill_null(False)
    & pl.any_horizontal(False, pl.col("^input$").is_null())
    & pl.any_horizontal(False, pl.col("^retry_rule$").eq_missing("intent"))
)

_DTYPES = {
    **dtypes(CALLS | TURNS),
    **dict.fromkeys(["is_retry", "is_fault"], pl.Boolean()),
    **dict.fromkeys(["retry_rule", "error_class", "error_signature"], pl.String()),
    "retry_seq": pl.Int64(),
}
_MUST_CONVERT = {"seq", "is_error", "is_fault", "is_retry", "retry_seq"}


def as_polars(frame: Frame, needs: Iterable[str] = (), name: str = "calls") -> pl.DataFrame:
    """Calls or turns in polars, with the types that pandas may have lost and the user's changes applied."""
    table = as_table(frame, needs, name)
    changed = [column for column in table if column.dtype != _DTYPES.get(column.name, column.dtype)]
    table = table.with_columns(map(_restored, changed))
    return apply_user_changes(table) if name == "calls" else table


def _restored(column: pl.Series) -> pl.Series:
    dtype = _DTYPES[column.name]
    if not column.count():
        return pl.Series(column.name, dtype=dtype).clear(len(column))
    try:
        if dtype == pl.Datetime and column.dtype == pl.String:
            return column.str.to_datetime(time_unit="us", time_zone="UTC")
        return column if dtype == pl.Datetime else column.cast(dtype)
    except pl.exceptions.PolarsError:
        if column.name in _MUST_CONVERT:
            found = column.drop_nulls()[0]
            raise ValueError(f"{column.name} must hold {dtype} values, not {found!r}.") from None
        return column  # the user's own, such as the text of a `prompt`


def as_corpus(corpus: Corpus) -> Corpus:
    if not isinstance(corpus, Corpus):
        raise TypeError(f"Expected the whole corpus that rk.load returns, not {type(corpus).__name__}.")
    return replace(corpus, calls=as_polars(corpus.calls), turns=as_polars(corpus.turns, name="turns"))


def marked(calls: pl.DataFrame, rule: str | None = None, needs: str = "retry_seq") -> pl.DataFrame:
    """`calls` with retry marks: its own, unless it has none or a rule is named."""
    if rule is not None:
        return mark_retries(calls, rule=rule)
    if "is_retry" in calls and calls["is_retry"].has_nulls():
        raise ValueError("Only some of these calls are marked: call mark_retries on each part, or on all.")
    if needs in calls:
        return calls
    if "is_retry" in calls or "retry_seq" in calls:
        raise ValueError(f"These calls are marked but have no {needs}: keep it, or call mark_retries again.")
    return mark_retries(calls)


def classified(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` with `error_class`, `is_fault` and `error_signature`, each made only where it is missing."""
    if "error_class" not in calls or ("error_text" in calls and _has_unclassified(calls)):
        calls = _filled(calls, classify_errors(calls).select("error_class", "error_signature"))
    if "is_fault" not in calls or "is_error" in calls:
        calls = _filled(calls, calls.select(is_fault=IS_FAULT))
    return _filled(calls, calls.select(error_signature=pl.repeat(None, pl.len(), dtype=pl.String)))


def _has_unclassified(calls: pl.DataFrame) -> bool:
    """Whether some errors lack a class, as when a classified table is stacked on one that is not."""
    if "error_signature" not in calls:
        return True
    return "is_error" in calls and (calls["is_error"] & calls["error_class"].is_null()).any()


def _filled(calls: pl.DataFrame, fresh: pl.DataFrame) -> pl.DataFrame:
    return calls.with_columns(calls[new.name].fill_null(new) if new.name in calls else new for new in fresh)
