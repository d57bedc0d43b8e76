"""Any frame of calls in the one shape that the ranking and the triggers work on."""

import polars as pl

from retrykit.analysis.arguments import as_polars, classified
from retrykit.analysis.causes.assignment import assign_causes
from retrykit.analysis.causes.programs import programs
from retrykit.frames import Frame, as_table
from retrykit.tables.schema import CALLS
from retrykit.wordings import REMEDIES, UNNAMED, WORDINGS

_MARKS = "^(is_retry|retry_seq|retry_rule|error_class|is_fault|error_signature|program|cause|slip)$"
# A given cause keeps the remedy of its reason, even if the earlier calls that show it were filtered out.
_OF_REASONS = {reason.cause: REMEDIES.index(reason) for wording in WORDINGS for reason in wording.reasons}
_REMEDY = pl.coalesce(
    pl.col("cause").replace_strict(_OF_REASONS, default=None), "remedy", REMEDIES.index(UNNAMED["command"])
).alias("remedy")


def with_causes(frame: Frame, across: str = "project") -> pl.DataFrame:
    """Classified calls with every field of their `Cause`, its `group` number, and `who` made them.

    A cause that the frame has is kept. Labels get the prefix `label:`, so that none clashes with these names.
    """
    if not isinstance(across, str):
        raise TypeError(f"across is the name of a column, such as a label, not a {type(across).__name__}.")
    calls = classified(as_polars(frame, needs=["session_id", "tool", "is_error"]))
    absent = [pl.lit(None, column.dtype).alias(name) for name, column in CALLS.items() if name not in calls]
    calls = as_table(calls.with_columns(absent), [across], "calls")
    labels = pl.col(_labels(calls)).name.prefix("label:")
    calls = calls.select(*CALLS, _MARKS, labels, who=pl.col(across).rank("dense").fill_null(0))
    assigned = assign_causes(calls)
    if "cause" in calls:  # from `mark_causes`, or the user's own
        assigned = assigned.with_columns(calls["cause"].cast(pl.String).fill_null(assigned["cause"]))
    return calls.with_columns(
        *assigned, calls["program"] if "program" in calls else programs(calls)
    ).with_columns(
        _REMEDY,
        pl.coalesce("called_at", "returned_at"),  # stream-json times only results
        group=pl.col("cause").rank("dense").cast(pl.Int64),
    )


def _labels(calls: pl.DataFrame) -> list[str]:
    """The user's own columns that have one value in each session."""
    own = calls.select(pl.exclude(*CALLS, _MARKS))
    names = [column.name for column in own if not (column.dtype.is_nested() or column.dtype.is_object())]
    return [
        name
        for name in names
        if calls.select("session_id", name).n_unique() == calls["session_id"].n_unique()
    ]
