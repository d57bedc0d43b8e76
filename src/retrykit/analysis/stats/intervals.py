"""Intervals for rates whose events cluster by session. benchmarks/README.md has the formulas.

A tally has a row per `group` and `session`, with its `events` in `trials`.
"""

import math

import numpy as np
import polars as pl

# Assumed between two calls of a session only where the data cannot show how much sessions differ.
ASSUMED_CORRELATION = 0.05


def estimate(tally: pl.DataFrame, confidence: float = 0.95) -> pl.DataFrame:
    """A row per group that has trials: its `rate`, `low` and `high`, and the `size` they rest on.

    This is Korn and Graubard's interval: Clopper and Pearson's at an effective sample size. The size
    comes from the jackknife over sessions, with Bell and McCaffrey's degrees of freedom.
    """
    weight, rate, trials = pl.col("weight"), pl.col("rate"), pl.col("trials")
    leverage = weight**2 / (1 - weight)
    groups = (
        _influences(tally)
        .group_by("group")
        .agg(
            rate.first(),
            trials.sum(),
            sessions=pl.len().cast(pl.Int64),
            concentration=(weight**2).sum(),
            variance=(pl.col("influence") ** 2).sum() * (1 - 1 / pl.len()),
            freedom=1 / ((weight**2).sum() + leverage.sum() ** 2 - (leverage**2).sum()),
        )
    )
    ratio = critical(math.inf, confidence) / critical(groups["freedom"], confidence)
    penalty = pl.lit(ratio**2).fill_nan(0)  # for few sessions; one has no freedom at all
    mates = trials * pl.col("concentration") - 1  # how many others share the average call's session
    size = (
        pl.when((pl.col("sessions") > 1) & rate.is_between(0, 1, closed="none"))
        .then(penalty * rate * (1 - rate) / pl.col("variance"))
        .otherwise(pl.max_horizontal(penalty * trials, trials / (1 + mates * ASSUMED_CORRELATION)))
        .clip(upper_bound=trials)
        .clip(lower_bound=trials / (1 + mates))  # at worst, a session is one observation
    )
    groups = groups.select("group", "sessions", "trials", "rate", size=size)
    low, high = clopper_pearson(groups["rate"], groups["size"], confidence)
    return groups.with_columns(low=low, high=high)


def critical(freedom: pl.Series | float, confidence: float) -> pl.Series:
    """How many standard errors an interval reaches each way, by Student's t."""
    from scipy.special import stdtrit

    return -pl.Series(stdtrit(np.atleast_1d(freedom), _tail(confidence)))


def clopper_pearson(rate: pl.Series, size: pl.Series, confidence: float) -> tuple[pl.Series, pl.Series]:
    """The exact bounds of a rate over `size` independent trials, which need not be a whole number."""
    from scipy.special import betaincinv

    hits, misses, tail = (size * rate).to_numpy(), (size * (1 - rate)).to_numpy(), _tail(confidence)
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1.0)
    return pl.Series(low), pl.Series(high)


def count_margins(
    count: pl.Series, variance: pl.Series, burst: pl.Series, confidence: float
) -> tuple[pl.Series, pl.Series]:
    """How far below and above a count its mean may lie, when events come in bursts of about that size.

    These are gamma bounds, the upper one with one more burst. With no events only the upper bound can be
    wrong, so it takes the whole risk: at 95% it is three bursts.
    """
    from scipy.special import gammaincinv

    def quantile(mean: pl.Series, spread: pl.Series, share: np.ndarray | float) -> pl.Series:
        return pl.Series(gammaincinv((mean**2 / spread).to_numpy(), share)) * spread / mean

    tail = _tail(confidence)
    low = quantile(count, variance, tail).fill_nan(0)
    high = quantile(count + burst, variance + burst**2, np.where(count > 0, 1 - tail, confidence))
    return count - low, high - count


def difference(before: pl.DataFrame, after: pl.DataFrame, confidence: float) -> pl.DataFrame:
    """A row per group: each side's `estimate`, suffixed, and the `difference` with its `low` and `high`.

    The two intervals are combined by Zou and Donner's MOVER, with the correlation that sessions on both
    sides bring.
    """
    old = estimate(before, confidence).select("group", pl.exclude("group").name.suffix("_before"))
    new = estimate(after, confidence).select("group", pl.exclude("group").name.suffix("_after"))
    both = old.join(new, on="group", how="full", coalesce=True).join(_correlations(before, after), on="group")
    # The sides can share what sets a session apart, but never the luck of single calls.
    shared = [1 - pl.col(f"size_{side}") / pl.col(f"trials_{side}") for side in ("before", "after")]
    correlation = pl.col("correlation").clip(upper_bound=(shared[0] * shared[1]).abs().sqrt())

    def margin(bound_before: str, bound_after: str) -> pl.Expr:
        a = (pl.col(bound_before) - pl.col("rate_before")).abs()
        b = (pl.col(bound_after) - pl.col("rate_after")).abs()
        return (a**2 + b**2 - 2 * correlation * a * b).sqrt()

    change = pl.col("rate_after") - pl.col("rate_before")
    return both.with_columns(
        difference=change,
        low=(change - margin("high_before", "low_after")).clip(lower_bound=-1),
        high=(change + margin("low_before", "high_after")).clip(upper_bound=1),
    )


def _tail(confidence: float) -> float:
    return round((1 - confidence) / 2, 15)  # 1 - 0.95 is not quite 0.05


def _influences(tally: pl.DataFrame) -> pl.DataFrame:
    """Each session's share of its group's trials, and how far the rate falls when it is left out."""
    events, trials = pl.col("events"), pl.col("trials")
    total = trials.sum().over("group")
    return (
        tally.filter(trials > 0)
        .sort("group", "session")  # so that sums of floats come out the same every time
        .with_columns(rate=events.sum().over("group") / total, weight=trials / total)
        .with_columns(influence=(events - pl.col("rate") * trials) / (total - trials))
    )


def _correlations(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    key = ["group", "session"]
    old, new = (_influences(side).select(*key, "influence") for side in (before, after))
    pairs = old.join(new, on=key, how="full", coalesce=True, nulls_equal=True).sort(key)
    a, b = pl.col("influence"), pl.col("influence_right")
    correlation = (a * b).sum() / ((a**2).sum() * (b**2).sum()).sqrt()
    return pairs.group_by("group").agg(correlation=correlation.fill_nan(0))
