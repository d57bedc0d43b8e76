"""The change in a mean within strata or pairs, and its interval, by regression on a tally."""

import math

import polars as pl

from retrykit.analysis.stats.intervals import clopper_pearson, critical
from retrykit.analysis.stats.tallies import AFTER, EVENTS, SIDES, TRIALS

_ROUNDING = 1e-9


def on_both_sides(*keys: str) -> pl.Expr:
    return (AFTER.any() & ~AFTER.all()).over(keys)


def difference(tally: pl.DataFrame, confidence: float, is_share: bool) -> pl.DataFrame:
    """A row per group: `rate_before`, `rate_after`, and their `difference` with its `low` and `high`.

    The difference is Mantel and Haenszel's, which is also the slope on `is_after` in a regression with an
    intercept for each stratum. Every stratum must be on both sides.
    """
    tally = _fitted(tally)
    weight = pl.col("contrast").abs()
    groups = tally.group_by("group").agg(
        pl.first("difference"),
        **{f"rate_{name}": (weight * EVENTS).filter(side).sum() for name, side in SIDES.items()},
        size=1 / pl.max_horizontal((weight**2 * TRIALS).filter(side).sum() for side in SIDES.values()),
    )
    groups = groups.join(_between_clusters(tally), on="group").join(_pooled_variance(tally), on="group")
    t, z = critical(groups["freedom"], confidence), critical(math.inf, confidence)[0]
    rounding = _ROUNDING * pl.col("rate_before").abs()  # so that rounding errors get no verdict
    margin = pl.max_horizontal(t * pl.col("error"), z * pl.col("pooled").sqrt(), rounding)
    change = pl.col("difference")
    groups = groups.with_columns(
        low=change - margin, high=change + margin, size=pl.col("size") * (z / t) ** 2
    )
    if is_share:
        groups = _widened_for_shares(groups, confidence)
    return groups.select("group", "rate_before", "rate_after", "difference", "low", "high")


def _fitted(tally: pl.DataFrame) -> pl.DataFrame:
    """Adds the `difference`, each row's `contrast` (what one event adds to it) and its `residual`."""
    total = TRIALS.sum().over("stratum")
    side, contrast, change = pl.col("side"), pl.col("contrast"), pl.col("difference")
    return (
        tally.sort("stratum", "cluster", "session", "is_after")  # so that sums of floats never vary
        .with_columns(
            side=AFTER - (AFTER * TRIALS).sum().over("stratum") / total,
            excess=EVENTS - TRIALS * EVENTS.sum().over("stratum") / total,
        )
        .with_columns(contrast=side / (side**2 * TRIALS).sum().over("group"))
        .with_columns(difference=(contrast * pl.col("excess")).sum().over("group"))
        .with_columns(residual=pl.col("excess") - change * side * TRIALS)
    )


def _between_clusters(tally: pl.DataFrame) -> pl.DataFrame:
    """The cluster-robust standard `error`, corrected for leverage, and its degrees of `freedom`."""
    side, contrast, share = pl.col("side"), pl.col("contrast"), pl.col("share")
    imbalance = (side * TRIALS).sum().over("stratum", "cluster") / TRIALS.sum().over("stratum")
    clusters = (
        tally.with_columns(imbalance=imbalance)
        .group_by("group", "cluster", maintain_order=True)
        .agg(
            influence=(contrast * pl.col("residual")).sum(),
            share=(contrast * side * TRIALS).sum(),
            absorbed=(contrast * pl.col("imbalance") * TRIALS).sum(),
            is_pair=AFTER.any() & ~AFTER.all(),
        )
    )
    # The fit absorbs part of each cluster's own noise, so the residuals are scaled back up.
    leverage = share + pl.col("absorbed") / share
    inflation = 1 / (1 - leverage).clip(lower_bound=_ROUNDING)
    freedom = (1 / (share**2 * inflation).sum()).clip(lower_bound=1)
    # Pairs earn more degrees of freedom: with no change, each is as likely to go up as down.
    with_pairs = freedom + (freedom - 1) * share.filter(pl.col("is_pair")).sum() / 2
    return clusters.group_by("group").agg(
        error=(pl.col("influence") ** 2 * inflation).sum().sqrt(),
        freedom=pl.max_horizontal(freedom, pl.min_horizontal(with_pairs, pl.len() - 1)),
        outer_freedom=(freedom + 1) / 2,
    )


def _pooled_variance(tally: pl.DataFrame) -> pl.DataFrame:
    """The variance if sessions vary alike on both sides. It is a floor, since a few may agree by luck.

    A pair with as many sessions on each side needs no floor, and adds nothing.
    """
    pair = pl.when(on_both_sides("stratum", "cluster")).then("cluster").alias("pair")
    residual, total = pl.col("residual"), TRIALS.sum()
    spread = (residual**2 / TRIALS).sum() - residual.sum() ** 2 / total
    weight = (TRIALS * AFTER).sum() * (TRIALS * ~AFTER).sum() / total
    scale = (pl.col("contrast") / pl.col("side")).first()
    blocks = tally.group_by("group", "stratum", pair, maintain_order=True).agg(
        pooled=(scale**2 * weight * spread / (pl.len() - 1)).fill_nan(0).clip(lower_bound=0),
        is_even=AFTER.mean() == 0.5,
    )
    needs_floor = pl.col("pair").is_null() | ~pl.col("is_even")
    return blocks.group_by("group").agg(pl.col("pooled").filter(needs_floor).sum())


def _widened_for_shares(groups: pl.DataFrame, confidence: float) -> pl.DataFrame:
    """Each end reaches at least the exact binomial bound, since a few events understate the variance.

    The outer end, away from zero, reaches further: a sample tends to lack the clusters that changed most.
    """
    change = groups["difference"]
    outer = critical(groups["outer_freedom"], confidence) * groups["error"]

    def margin(part: pl.Series) -> pl.Expr:
        _, exact = clopper_pearson(part, groups["size"], confidence)
        return pl.max_horizontal(exact - part, outer * (part > _ROUNDING))

    return groups.with_columns(
        low=pl.min_horizontal("low", change - margin((-change).clip(0, 1))).clip(lower_bound=-1),
        high=pl.max_horizontal("high", change + margin(change.clip(0, 1))).clip(upper_bound=1),
    )
