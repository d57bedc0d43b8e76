"""When a user changes a column such as `is_error`, brings the columns that follow from it in line."""

import polars as pl

from retrykit.errors import IS_FAULT, classify_errors
from retrykit.retries import OVERLAP

_CALL = ["thread_id", "seq"]
_FAILED = pl.col("is_error").fill_null(False)
_ERROR_COLUMNS = ["error_class", "error_signature", "error_source", "cause", "slip", "retry_seq"]


def apply_user_changes(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` with the user's changes followed through, or an error where they have no one meaning."""
    _refuse_overlap(calls)
    if "is_error" not in calls:
        return calls
    calls = _without_cleared_errors(_without_cleared_links(calls))
    return _with_new_classes(calls) if "is_fault" in calls and "error_class" in calls else calls


def _refuse_overlap(calls: pl.DataFrame) -> None:
    """A call may appear twice only under another session, as in a bootstrap, or another retry rule."""
    if not set(_CALL) <= set(calls.columns):
        return
    keys = calls.select(*_CALL, "^(session_id|retry_rule)$").drop_nulls(_CALL)
    if keys.hash_rows().n_unique() < keys.height:
        raise ValueError(OVERLAP)


def _without_cleared_links(calls: pl.DataFrame) -> pl.DataFrame:
    """A call that is no longer an error has no retry."""
    if not {*_CALL, "is_retry", "retry_seq"} <= set(calls.columns):
        return calls
    links = calls.select("thread_id", seq="retry_seq", failed=_FAILED).drop_nulls("seq")
    if links["failed"].all():
        return calls
    orphans = links.group_by(_CALL).agg(pl.col("failed").any()).filter(~pl.col("failed"))
    is_orphan = pl.struct(_CALL).is_in(orphans.select(pl.struct(_CALL)).to_series().implode())
    if "retry_rule" in calls:  # these two rules fire whether or not anything failed
        is_orphan &= ~pl.col("retry_rule").is_in(["repeat", "similar"])
    return calls.with_columns(pl.col("is_retry") & ~is_orphan)


def _without_cleared_errors(calls: pl.DataFrame) -> pl.DataFrame:
    """Only an error has a class, or is a fault."""
    stale = [pl.when(_FAILED).then(name) for name in _ERROR_COLUMNS if name in calls]
    if "is_fault" not in calls:
        return calls.with_columns(stale)
    traces = [pl.col(name).is_not_null() for name in ("error_class", "error_text") if name in calls]
    if calls.select((pl.col("is_fault") & ~pl.any_horizontal(_FAILED, *traces)).any()).item():
        raise ValueError(
            "Some calls are faults but not errors: set is_error too, or give compare your column as metric=."
        )
    return calls.with_columns(*stale, is_fault=pl.when(_FAILED).then("is_fault").otherwise("is_error"))


def _with_new_classes(calls: pl.DataFrame) -> pl.DataFrame:
    """Where class and `is_fault` disagree, the one that the user changed wins; `is_fault`, if both."""
    disagree = pl.col("error_class").is_not_null() & (pl.col("is_fault") != IS_FAULT)
    rows = calls.select(pl.arg_where(disagree)).to_series()
    if rows.is_empty() or not {"tool", "error_text"} <= set(calls.columns):
        return calls
    given = calls["is_fault"].gather(rows)
    is_untouched = given == classify_errors(calls[rows])["is_fault"]
    return calls.with_columns(calls["is_fault"].clone().scatter(rows, given ^ is_untouched))
