"""Whether a rate changed between two sets of calls."""

import polars as pl

from retrykit.analysis import intervals
from retrykit.analysis.frames import Frame, as_polars, classified, marked
from retrykit.analysis.groups import By, keys_of, name_groups, number_groups, splits_by_outcome
from retrykit.analysis.rates import FEW_CALLS, METRICS, tally

FEW_SESSIONS = 3
_SIDES = ("before", "after")
_VERDICTS = pl.Enum(["worse", "better", "unclear", "too little data"])


def compare(before: Frame, after: Frame, by: By = "tool", metric: str = "fault_rate") -> pl.DataFrame:
    """A row per group on either side: the rate `before` and `after`, their `difference`, and a `verdict`.

    `low` to `high` is the difference's 95% interval, which allows for sessions, also those on both sides.
    The verdict is `worse` or `better` when it excludes 0, else `unclear`; with under 3 sessions or 10 calls
    on a side it is `too little data`. Rows come in that order, and each is judged alone. `calls_before`,
    `sessions_before` and their like count what the rate rests on.

    For "retry_rate", mark retries before splitting the calls. The other metrics need no marks.

    >>> calls = rk.load(rk.datasets.path("mixed-tools")).calls
    >>> rk.compare(calls.head(28), calls.tail(28), by=None).select("calls_before", "verdict").rows()
    [(28, 'too little data')]
    """
    if metric not in METRICS:
        raise ValueError(f"Unknown metric {metric!r}; the metrics are {', '.join(METRICS)}.")
    sides = [_prepared(side, metric, by) for side in (before, after)]
    calls = pl.concat(sides, how="diagonal_relaxed")
    if metric == "retry_rate" and "retry_rule" in calls and calls["retry_rule"].drop_nulls().n_unique() > 1:
        raise ValueError("The calls were marked by different rules: mark them all by one, then split.")
    calls, keys = number_groups(calls, by)
    if metric != "retry_rate" and splits_by_outcome(calls, by):
        raise ValueError(
            "A group made from the error itself holds only failures: to follow one error, count it alone, "
            'with calls.with_columns(is_fault=pl.col("error_signature") == "...").'
        )
    cut = sides[0].height
    found = intervals.difference(tally(calls[:cut], metric), tally(calls[cut:], metric))
    table = calls.select("group").unique().join(found, on="group", how="left")
    table = table.with_columns(pl.col("^(trials|sessions)_.*$").fill_null(0)).select(
        "group",
        *(pl.col(f"rate_{side}").alias(side) for side in _SIDES),
        "difference",
        "low",
        "high",
        _verdict().alias("verdict"),
        *(pl.col(f"trials_{side}").alias(f"calls_{side}") for side in _SIDES),
        *(f"sessions_{side}" for side in _SIDES),
    )
    volume = pl.col("calls_before") + pl.col("calls_after")
    return name_groups(table.sort(pl.col("verdict").cast(_VERDICTS), -volume, "group"), keys)


def _prepared(calls: Frame, metric: str, by: By) -> pl.DataFrame:
    calls = as_polars(calls, needs=["session_id", "is_error"])
    if metric != "error_rate":
        calls = marked(calls, needs="is_retry") if metric == "retry_rate" else classified(calls)
    keys_of(calls, by)  # a key that one side lacks is an error, not a group of nulls
    return calls


def _verdict() -> pl.Expr:
    sessions = pl.min_horizontal("sessions_before", "sessions_after")
    trials = pl.min_horizontal("trials_before", "trials_after")
    return (
        pl.when((sessions < FEW_SESSIONS) | (trials < FEW_CALLS))
        .then(pl.lit("too little data"))
        .when(pl.col("high") < 0)
        .then(pl.lit("better"))
        .when(pl.col("low") > 0)
        .then(pl.lit("worse"))
        .otherwise(pl.lit("unclear"))
    )
