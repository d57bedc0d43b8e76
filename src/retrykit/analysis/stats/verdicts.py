"""The change in each group of a tally, its verdict, and what else could explain it.

The tally is the one that `matching` describes.
"""

import polars as pl

from retrykit.analysis.stats import intervals, like_with_like
from retrykit.analysis.stats.like_with_like import on_both_sides
from retrykit.analysis.stats.rates import FEW_CALLS

FEW_SESSIONS = 3
_AFTER, _TRIALS = pl.col("is_after"), pl.col("trials")
SIDES = {"before": ~_AFTER, "after": _AFTER}


def verdict(better: str = "lower") -> pl.Expr:
    fall, rise = ("better", "worse") if better == "lower" else ("worse", "better")
    return (
        pl.when(~pl.col("suffice").fill_null(False))
        .then(pl.lit("too little data"))
        .when(pl.col("high") < 0)
        .then(pl.lit(fall))
        .when(pl.col("low") > 0)
        .then(pl.lit(rise))
        .otherwise(pl.lit("unclear"))
    )


def matched(tally: pl.DataFrame, confidence: float, is_share: bool) -> pl.DataFrame:
    kept = tally.filter(pl.col("stratum").is_not_null() & on_both_sides("stratum"))
    found = _counts(kept).join(like_with_like.difference(kept, confidence, is_share), on="group")
    calls = pl.sum_horizontal("calls_before", "calls_after")
    in_all = _counts(tally).select("group", total=calls, could_suffice="suffice")
    share = calls / pl.col("total")
    return in_all.join(found, on="group", how="left").with_columns(
        matched_share=share, is_thin=pl.col("could_suffice") & (share < 0.5)
    )


def unmatched(tally: pl.DataFrame, confidence: float, is_share: bool, finds_pairs: bool) -> pl.DataFrame:
    """Shares get an interval for each side, and these are combined. Pairs and other means are regressed."""
    paired = on_both_sides("group", "cluster").any().over("group") & finds_pairs
    regressed = paired if is_share else on_both_sides("group")
    parts = [
        like_with_like.difference(tally.filter(regressed).with_columns(stratum="group"), confidence, is_share)
    ]
    rest = (
        tally.filter(~regressed)
        .group_by("group", "is_after", session="cluster")
        .agg(pl.sum("events", "trials"))
    )
    if is_share:
        parts.append(intervals.difference(rest.filter(~_AFTER), rest.filter(_AFTER), confidence))
    else:  # these groups are on one side only
        means = {
            f"rate_{name}": pl.col("events").filter(side).sum() / _TRIALS.filter(side).sum()
            for name, side in SIDES.items()
        }
        parts.append(rest.group_by("group").agg(**means).fill_nan(None))
    return _counts(tally).join(pl.concat(parts, how="diagonal"), on="group")


def explained_by_mix(
    found: pl.DataFrame, tally: pl.DataFrame, confidence: float, is_share: bool
) -> pl.DataFrame:
    """The groups whose verdict does not hold within projects, and owes at least a quarter to their mix."""
    moved = _moved(found)
    tally = tally.join(moved, on="group", how="semi")
    usual = (pl.sum("events") / _TRIALS.sum()).over("group", "stratum")
    weight = pl.when(_AFTER).then(_TRIALS).otherwise(-_TRIALS) / _TRIALS.sum().over("group", "is_after")
    mixes = (
        tally.with_columns(shift=weight * usual)
        .group_by("group")
        .agg(
            pl.sum("shift"),
            # Where each cluster has a project of its own, the interval has already allowed for projects.
            are_shared=pl.struct("stratum", "cluster").n_unique() > pl.n_unique("stratum"),
        )
    )
    suspects = moved.join(mixes, on="group").filter(
        "are_shared", pl.col("shift") / pl.col("difference") > 0.25
    )
    within = matched(tally.join(suspects, on="group", how="semi"), confidence, is_share)
    return within.join(suspects.select("group", "was"), on="group").filter(verdict() != pl.col("was"))


def explained_by_unpaired(
    found: pl.DataFrame, tally: pl.DataFrame, confidence: float, is_share: bool
) -> pl.DataFrame:
    """The groups whose verdict does not hold among their pairs, and owes at least a quarter to the rest."""
    moved = _moved(found)
    pairs = tally.join(moved, on="group", how="semi").filter(on_both_sides("group", "cluster"))
    within = unmatched(pairs, confidence, is_share, finds_pairs=True).join(moved, on="group", suffix="_all")
    is_smaller = pl.col("difference") / pl.col("difference_all") < 0.75
    return within.filter("suffice", is_smaller, verdict() != pl.col("was"))


def _counts(tally: pl.DataFrame) -> pl.DataFrame:
    """A row per group: the calls and sessions on each side, and whether they `suffice` for a verdict."""
    counts, enough = {}, []
    for name, side in SIDES.items():
        counts[f"calls_{name}"] = _TRIALS.filter(side).sum()
        counts[f"sessions_{name}"] = pl.col("session").filter(side).n_unique().cast(pl.Int64)
        enough += [
            counts[f"calls_{name}"] >= FEW_CALLS,
            pl.col("cluster").filter(side).n_unique() >= FEW_SESSIONS,
        ]
    return tally.group_by("group").agg(**counts, suffice=pl.all_horizontal(enough))


def _moved(found: pl.DataFrame) -> pl.DataFrame:
    return found.filter(verdict().is_in(["better", "worse"])).select("group", "difference", was=verdict())
