"""Each cause's failures after a change, against the number expected at the old rate.

Most causes are rare, so these are intervals for counts. benchmarks/README.md has the method.
"""

import math
from typing import Any

import polars as pl

from retrykit.analysis.arguments import classified
from retrykit.analysis.causes.assignment import assign_causes
from retrykit.analysis.causes.exposure import KIND, exposure
from retrykit.analysis.causes.programs import programs
from retrykit.analysis.stats.groups import By, keys_of
from retrykit.analysis.stats.intervals import count_margins, critical
from retrykit.analysis.stats.successors import successors
from retrykit.analysis.stats.tallies import AFTER, EVENTS, FEW_SESSIONS, SIDES, TRIALS, tally_keys
from retrykit.tables import counted

COLUMNS = ["failures_before", "failures_after", "expected", "successor", "calls_needed", "summary"]
_LEFT_BY_A_FIX = 1 / 4  # a cause with at most this share of its expected failures may have been fixed
_GROWTH = pl.col("growth")
_SESSION = ["is_after", "cluster", "session"]


def changes(
    sides: list[pl.DataFrame], match: By, cluster: str, confidence: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The change in each `group`, and the cause that each group's number stands for."""
    calls = _with_causes(sides, match, cluster)
    tally = _tally(calls)
    table = _with_interval(_totals(tally).join(_estimates(tally, confidence), on="group"), confidence)
    fall = pl.col("expected") - pl.col("count_after")
    has_fallen = (fall >= (1 - _LEFT_BY_A_FIX) * pl.col("expected")) | (pl.col("high") < 0)
    fallen = table.filter(has_fallen).select("group", fall=fall)
    falls = tally.filter(_GROWTH > 0).select("group", "who", "growth").unique().join(fallen, on="group")
    table = table.join(successors(calls, falls.filter(pl.col("fall") > 1)), on="group", how="left")
    table = table.with_columns(pl.when(pl.col("successor").is_null()).then("calls_needed"))
    units = "sessions" if cluster == "session_id" else f"values of {cluster}"
    strata = " and ".join(calls.head(0).select(keys_of(calls, match)).columns) or "project"
    held = f" for the same {strata}" if calls["who"].n_unique() > 1 else ""
    summaries = pl.Series(
        [_summary(row, units, held) for row in table.iter_rows(named=True)], dtype=pl.String
    )
    return table.with_columns(summary=summaries), calls.select(pl.col("cause").drop_nulls().unique().sort())


def _with_causes(sides: list[pl.DataFrame], match: By, cluster: str) -> pl.DataFrame:
    """Both sides' calls with the keys of a tally. `group` numbers the causes, and `who` the strata."""
    calls = pl.concat(map(classified, sides), how="diagonal_relaxed")
    is_matched = bool(keys_of(calls, match))
    keys = tally_keys(calls, sides[0].height, match if is_matched else _projects(calls, cluster), cluster)
    # A null in `match` matches nothing, but logs that name no project are still compared.
    keys = keys.with_columns(who=pl.col("stratum").fill_null(-1 - (AFTER & is_matched).cast(pl.Int64)))
    absent = {name: pl.lit(None, pl.String) for name in ("input", "cause") if name not in calls}
    calls = calls.with_columns(*keys, **absent)
    if not all("program" in side for side in sides):
        calls = calls.with_columns(programs(calls))
    is_assigned = all("cause" in side and "of_a_program" in side for side in sides)  # as in a report
    assigned = calls if is_assigned else assign_causes(calls)
    is_given = pl.when(AFTER).then("cause" in sides[1]).otherwise("cause" in sides[0])
    return calls.with_columns(
        assigned["slip"],
        *assigned.select("of_a_program", "is_named").fill_null(False),
        cause=pl.when(is_given).then(pl.col("cause").cast(pl.String)).otherwise(assigned["cause"]),
    ).with_columns(group=pl.col("cause").rank("dense").cast(pl.Int64) - 1)


def _projects(calls: pl.DataFrame, cluster: str) -> By:
    """Projects are held fixed, unless the runs are of tasks or each session has a folder of its own."""
    if cluster != "session_id" or "project" not in calls:
        return None
    return "project" if calls["project"].n_unique() < calls.n_unique(["project", "session_id"]) else None


def _tally(calls: pl.DataFrame) -> pl.DataFrame:
    """A row per cause, session and side, with its stratum's `growth`: the calls after, per call before.

    A stratum that is on one side only has a growth of 0.
    """
    failures = calls.drop_nulls("group")
    kinds, exposed = exposure(calls, failures, kept=_SESSION)
    tried = exposed.filter("was_tried").group_by(*KIND, *_SESSION).agg(trials=pl.len())
    trials = kinds.filter("can_show").join(tried, on=KIND)
    events = failures.group_by("group", "who", *_SESSION).agg(events=pl.len())

    def growth(size: pl.Expr) -> pl.Expr:
        old, new = ((size * side).sum().over("group", "who") for side in SIDES.values())
        return pl.when(old > 0).then(new / old).otherwise(0)

    return (
        pl.concat([trials, events], how="diagonal")
        .group_by("group", "who", *_SESSION)
        .agg(pl.col("events", "trials").cast(pl.Int64).sum())
        .with_columns(trials=pl.max_horizontal(TRIALS, EVENTS))
        .with_columns(growth=growth(TRIALS), session_growth=growth(pl.lit(1)))
        .sort("group", "who", *_SESSION)  # so that sums of floats never vary
    )


def _totals(tally: pl.DataFrame) -> pl.DataFrame:
    """A row per cause. A `burst` is its failures in one cluster, on average; `growth` is averaged over them.

    `session_ratio` says how much faster its sessions grew than its calls.
    """
    is_matched, has_failed = _GROWTH > 0, EVENTS > 0
    return tally.group_by("group").agg(
        **{f"failures_{name}": EVENTS.filter(side).sum() for name, side in SIDES.items()},
        expected=EVENTS.dot(_GROWTH * ~AFTER),
        unmatched=EVENTS.filter(AFTER & ~is_matched).sum(),
        matched_share=TRIALS.filter(is_matched).sum() / TRIALS.sum(),
        recurs=pl.col("cluster").filter(has_failed).n_unique() >= FEW_SESSIONS,
        burst=EVENTS.sum() / pl.struct("cluster", "is_after").filter(has_failed).n_unique(),
        growth=(EVENTS.dot(_GROWTH) / EVENTS.filter(is_matched).sum()).fill_nan(1),
        session_ratio=(EVENTS.dot("session_growth") / EVENTS.dot(_GROWTH)).fill_nan(1),
    )


def _estimates(tally: pl.DataFrame, confidence: float) -> pl.DataFrame:
    """Each side's `count`, with its `variance` between clusters. Earlier calls are weighted by `growth`."""
    is_matched = _GROWTH > 0
    weight = pl.when(is_matched & ~AFTER).then(_GROWTH).otherwise(1)
    kept = tally.filter(is_matched | ~is_matched.any().over("group"))
    clusters = kept.group_by("group", "is_after", "cluster", maintain_order=True).agg(
        events=weight.dot(EVENTS), trials=weight.dot(TRIALS), poisson=(weight**2).dot(EVENTS)
    )
    rate = EVENTS.sum() / TRIALS.sum()
    sides = clusters.group_by("group", "is_after").agg(
        pl.sum("poisson"),
        count=EVENTS.sum(),
        rate=rate,
        clusters=pl.len().cast(pl.Int64),
        variance=((EVENTS - rate * TRIALS) / (1 - TRIALS / TRIALS.sum())).pow(2).sum(),
        in_bursts=EVENTS.pow(2).sum(),
    )
    # At best each failure is independent of the others. At worst a cluster's failures are one event.
    penalty = (critical(sides["clusters"] - 1, confidence) / critical(math.inf, confidence)) ** 2
    variance = (pl.col("variance") * penalty).fill_nan(math.inf).clip("poisson", "in_bursts")
    sizes = kept.group_by("group", "is_after").agg(
        calls=TRIALS.sum(), sessions=pl.n_unique("session").cast(pl.Int64)
    )
    sides = sides.select("group", "is_after", "count", "rate", "clusters", variance=variance)
    sides = sides.join(sizes, on=["group", "is_after"])
    old, new = (
        sides.filter(side).select("group", pl.exclude("group", "is_after").name.suffix(f"_{name}"))
        for name, side in SIDES.items()
    )
    both = old.join(new, on="group", how="full", coalesce=True)
    return both.with_columns(pl.exclude("^rate_.*$").fill_null(0))


def _with_interval(table: pl.DataFrame, confidence: float) -> pl.DataFrame:
    """Adds the `difference` with its `low` and `high`, by MOVER, and the `calls_needed` for `better`."""
    burst = table["burst"]
    old_down, old_up = count_margins(
        table["count_before"], table["variance_before"], burst * table["growth"], confidence
    )
    new_down, new_up = count_margins(table["count_after"], table["variance_after"], burst, confidence)
    expected, seen, calls = pl.col("expected"), pl.col("count_after"), pl.col("calls_after")
    # A cause may come once in so many sessions, however long they are. A verdict must hold either way.
    fewer = pl.when(seen <= expected).then(pl.col("session_ratio").clip(upper_bound=1)).otherwise(1)
    more = pl.when(seen > expected).then(pl.col("session_ratio").clip(lower_bound=1)).otherwise(1)
    low = seen - more * expected - ((more * old_up) ** 2 + new_down**2).sqrt()
    high = seen - fewer * expected + ((fewer * old_down) ** 2 + new_up**2).sqrt()
    if_matched = pl.when(pl.col("matched_share") > 0)

    # The expected count at which `high` reaches 0, if the cause does not come again.
    certain = 1 - (old_down / pl.col("count_before")) ** 2
    enough = (seen + (seen**2 - certain * (seen**2 - new_up**2)).sqrt()) / certain
    usual_calls = pl.col("calls_before") / pl.col("clusters_before")
    needed = pl.max_horizontal(
        (enough - fewer * expected) / pl.col("rate_before"),
        (FEW_SESSIONS - pl.col("clusters_after")) * usual_calls,
    )
    may_be_fixed = (pl.col("count_before") > 0) & (pl.col("failures_after") <= _LEFT_BY_A_FIX * expected)
    has_clusters = pl.min_horizontal("^clusters_.*$") >= FEW_SESSIONS
    return table.with_columns(
        difference=if_matched.then((seen - expected) / calls),
        low=if_matched.then(low / calls).clip(lower_bound=-1),
        high=if_matched.then(high / calls).clip(upper_bound=1),
        has_enough=if_matched.then(pl.col("recurs") & has_clusters),
        lacks_clusters=(pl.col("clusters_after") < FEW_SESSIONS) | (expected >= enough),
        calls_needed=pl.when("recurs", may_be_fixed, pl.col("clusters_before") >= FEW_SESSIONS, needed > 0)
        .then(needed.ceil().round_sig_figs(2).round())
        .cast(pl.Int64),
    )


def _summary(row: dict[str, Any], units: str, held: str) -> str:
    """A cause's change in words, such as "12 before, none since, about 10 expected", and what limits it."""
    before, after = (f"{count:,}" if count else "none" for count in (row[name] for name in COLUMNS[:2]))
    if row["calls_after"] or row["failures_after"]:
        counts = f"{before} before, {after} since"
    else:
        counts = f"{before} before, and no call since that could show it{held}"
    if expected := row["expected"]:
        counts += f", about {expected:,.0f} expected" if expected >= 1 else ", under 1 expected"
    clauses = [counts]
    if row["unmatched"] and not row["matched_share"]:
        clauses.append("no earlier calls are like the later ones")
    elif row["unmatched"]:
        clauses.append(f"{row['unmatched']:,} of these are not judged, for lack of earlier calls like them")
    if row["calls_needed"]:
        where = f", in further {units}" if row["lacks_clusters"] and row["calls_after"] else ""
        needed = counted(row["calls_needed"], "more such call")
        clauses.append(f"too early: it takes about {needed} without it{where}")
    elif not row["recurs"]:
        clauses.append(f"in too few {units} to judge")
    elif row["matched_share"] and not row["has_enough"]:
        clauses.append(f"one side has too few {units} to judge")
    if row["successor"] is not None:
        clauses.append(f"but such calls go on failing with another error: {row['successor']}")
    return "; ".join(clauses)
