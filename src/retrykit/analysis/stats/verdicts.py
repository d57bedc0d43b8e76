"""The change in each group of a tally, its verdict, and what else could explain it."""

import polars as pl

from retrykit.analysis.stats import intervals, regression
from retrykit.analysis.stats.regression import on_both_sides
from retrykit.analysis.stats.tallies import AFTER, FEW_CALLS, FEW_SESSIONS, SIDES, TRIALS

# By the value of `better`: the verdicts on a fall and on a rise.
WORDS = {"lower": ("better", "worse"), "higher": ("worse", "better"), None: ("lower", "higher")}


def verdict(better: str | None = None) -> pl.Expr:
    fall, rise = WORDS[better]
    return (
        pl.when(~pl.col("has_enough").fill_null(False))
        .then(pl.lit("too little data"))
        .when(pl.col("high") < 0)
        .then(pl.lit(fall))
        .when(pl.col("low") > 0)
        .then(pl.lit(rise))
        .otherwise(pl.lit("unclear"))
    )


def matched(tally: pl.DataFrame, confidence: float, is_share: bool) -> pl.DataFrame:
    """The change within the strata that are on both sides, and the share of the rows that these hold."""
    kept = tally.filter(pl.col("stratum").is_not_null() & on_both_sides("stratum"))
    found = _counts(kept).join(regression.difference(kept, confidence, is_share), on="group")
    calls = pl.sum_horizontal("calls_before", "calls_after")
    in_all = _counts(tally).select("group", total=calls, had_enough="has_enough")
    share = calls / pl.col("total")
    return in_all.join(found, on="group", how="left").with_columns(
        matched_share=share, has_little_overlap=pl.col("had_enough") & (share < 0.5)
    )


def unmatched(tally: pl.DataFrame, confidence: float, is_share: bool, finds_pairs: bool) -> pl.DataFrame:
    """Shares get an interval for each side, and these are combined. Pairs and other means are regressed."""
    paired = on_both_sides("group", "cluster").any().over("group") & finds_pairs
    regressed = paired if is_share else on_both_sides("group")
    parts = [
        regression.difference(tally.filter(regressed).with_columns(stratum="group"), confidence, is_share)
    ]
    rest = (
        tally.filter(~regressed)
        .group_by("group", "is_after", session="cluster")
        .agg(pl.sum("events", "trials"))
    )
    if is_share:
        parts.append(intervals.difference(rest.filter(~AFTER), rest.filter(AFTER), confidence))
    else:  # these groups are on one side only
        means = {
            f"rate_{name}": pl.col("events").filter(side).sum() / TRIALS.filter(side).sum()
            for name, side in SIDES.items()
        }
        parts.append(rest.group_by("group").agg(**means).fill_nan(None))
    return _counts(tally).join(pl.concat(parts, how="diagonal"), on="group")


def explained_by_mix(
    found: pl.DataFrame, tally: pl.DataFrame, confidence: float, is_share: bool
) -> pl.DataFrame:
    """The groups whose verdict fails within projects, where the mix explains a quarter of the change."""
    changed = _with_clear_change(found)
    tally = tally.join(changed, on="group", how="semi")
    project_rate = (pl.sum("events") / TRIALS.sum()).over("group", "stratum")
    weight = pl.when(AFTER).then(TRIALS).otherwise(-TRIALS) / TRIALS.sum().over("group", "is_after")
    mixes = (
        tally.with_columns(shift=weight * project_rate)
        .group_by("group")
        .agg(
            pl.sum("shift"),
            # Where each cluster has a project of its own, the interval has already allowed for projects.
            are_shared=pl.struct("stratum", "cluster").n_unique() > pl.n_unique("stratum"),
        )
    )
    suspects = changed.join(mixes, on="group").filter(
        "are_shared", pl.col("shift") / pl.col("difference") > 0.25
    )
    within = matched(tally.join(suspects, on="group", how="semi"), confidence, is_share)
    return within.join(suspects.select("group", "first_verdict"), on="group").filter(
        verdict() != pl.col("first_verdict")
    )


def explained_by_unpaired(
    found: pl.DataFrame, tally: pl.DataFrame, confidence: float, is_share: bool
) -> pl.DataFrame:
    """The groups whose verdict fails among their pairs, which show under 3/4 of the change."""
    changed = _with_clear_change(found)
    pairs = tally.join(changed, on="group", how="semi").filter(on_both_sides("group", "cluster"))
    within = unmatched(pairs, confidence, is_share, finds_pairs=True).join(changed, on="group", suffix="_all")
    is_smaller = pl.col("difference") / pl.col("difference_all") < 0.75
    return within.filter("has_enough", is_smaller, verdict() != pl.col("first_verdict"))


def _counts(tally: pl.DataFrame) -> pl.DataFrame:
    """A row per group: the calls and sessions on each side, and whether it `has_enough` for a verdict."""
    counts, enough = {}, []
    for name, side in SIDES.items():
        counts[f"calls_{name}"] = TRIALS.filter(side).sum()
        counts[f"sessions_{name}"] = pl.col("session").filter(side).n_unique().cast(pl.Int64)
        enough += [
            counts[f"calls_{name}"] >= FEW_CALLS,
            pl.col("cluster").filter(side).n_unique() >= FEW_SESSIONS,
        ]
    return tally.group_by("group").agg(**counts, has_enough=pl.all_horizontal(enough))


def _with_clear_change(found: pl.DataFrame) -> pl.DataFrame:
    return found.filter(verdict().is_in(WORDS[None])).select("group", "difference", first_verdict=verdict())
