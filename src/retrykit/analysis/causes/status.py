"""Whether a cause goes on, judged only by the calls that could show it."""

from datetime import timedelta

import polars as pl

from retrykit.analysis.causes.exposure import KIND, exposure

# Failures in one session are far from independent, so n of them weigh only √n.
WEIGHT = pl.col("session_id").unique_counts().sqrt().sum()
SILENCE = (timedelta(days=1), timedelta(days=14))  # "lately" is a quarter of the period, within these
SURE = 3  # as a surprise: one chance in 20
_HAD = ["group", "who"]


def statuses(calls: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """A row per `group` of failures with its `status`. Both frames say `who` made each call."""
    at = pl.col("called_at")
    had = failures.group_by(_HAD).agg(
        weight=WEIGHT, first=at.min(), last=at.max(), count=pl.len(), dated=at.is_not_null().all()
    )
    lately = pl.lit(calls.select(at.max() - ((at.max() - at.min()) / 4).clip(*SILENCE)).to_series()).first()
    counts = _calls_around(had, *exposure(calls, failures, kept=["called_at"]))
    people = had.join(counts, on=_HAD, how="left").select(
        "group",
        surprise=pl.when("dated").then(_surprise()).fill_null(0),
        present=pl.max_horizontal("latest", "last") >= lately,
        failing=pl.col("last") >= lately,
        has_lasted=pl.col("latest") - pl.col("last") >= SILENCE[0],  # else the task may merely have changed
    )
    surprise, present = pl.col("surprise"), pl.col("present")
    # Some may have too few calls to tell alone, but none of them may have left while still failing.
    clean = (surprise >= SURE) | (present & (surprise >= 1))
    # Fisher's way to combine tests: by chance, each surprise has a mean and a variance of 1.
    is_no_chance = surprise.sum() >= pl.len() + (SURE - 1) * pl.len().sqrt()
    stopped = clean.all() & is_no_chance & pl.col("has_lasted").any()
    ongoing = (pl.col("failing") | (present & (surprise < SURE))).any()
    status = pl.when(stopped).then(pl.lit("stopped")).when(ongoing).then(pl.lit("ongoing"))
    return people.group_by("group").agg(status=status.otherwise(pl.lit("unknown")))


def _surprise() -> pl.Expr:
    """−ln of the chance that, at a steady rate, all the failures would come before the clean calls."""
    weight, after = pl.col("weight"), pl.col("after")
    before, during = (pl.max_horizontal(name, "count") for name in ("before", "during"))
    # A cause that began late is judged from its first failure, which then is no evidence itself.
    return pl.max_horizontal(weight * (after / before).log1p(), (weight - 1) * (after / during).log1p())


def _calls_around(had: pl.DataFrame, kinds: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """How many calls came `before` the last failure, `during` the failures and `after`; and the `latest`."""
    calls = calls.drop_nulls("called_at").sort("called_at")
    running = calls.with_columns(so_far=pl.col("was_tried").cum_sum().over(KIND))
    totals = running.group_by(KIND).agg(total=pl.max("so_far"), latest=pl.max("called_at"))
    counts = kinds.join(had, on=_HAD).join(totals, on=KIND)
    for edge, is_included in [("first", False), ("last", True)]:
        counts = counts.sort(edge).join_asof(
            running.select(*KIND, pl.col("called_at").alias(edge), pl.col("so_far").alias(f"until_{edge}")),
            on=edge,
            by=KIND,
            allow_exact_matches=is_included,
            check_sortedness=False,
        )
    early, before, total = (
        pl.col(name).filter("can_show").sum() for name in ("until_first", "until_last", "total")
    )
    return counts.group_by(_HAD).agg(
        pl.max("latest"), before=before, during=before - early, after=total - before
    )
