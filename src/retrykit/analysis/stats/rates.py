"""How often calls fail and are retried, with intervals that allow for sessions."""

import polars as pl

from retrykit.analysis.arguments import as_polars, classified, marked
from retrykit.analysis.stats import intervals
from retrykit.analysis.stats.groups import By, name_groups, number_groups, splits_by_outcome
from retrykit.analysis.stats.tallies import (
    FEW_CALLS,
    METRICS,
    check_cluster,
    number_units,
    refuse_only_failures,
)
from retrykit.frames import Frame

_PARTS = ("events", "trials")
# The highest fault rate among the baseline's Claude Code histories, rounded up. See notebook 09.
PUBLIC_HIGHEST = {"Edit": 0.046, "Read": 0.022, "Write": 0.045}


def retry_rates(
    calls: Frame, by: By = "tool", rule: str | None = None, *, cluster: str = "session_id"
) -> pl.DataFrame:
    """A row per group, most `faults` first: its counts, three rates, and a `note` on how to read them.

    - `error_rate`: errors / calls with a known outcome
    - `fault_rate`: faults / calls with a known outcome that nobody stopped
    - `retry_rate`: retries / all calls

    Each has a 95% interval, `_low` to `_high`, and is null with nothing to go on. The interval takes only
    the values of `cluster` to be independent: sessions, or the tasks of repeated runs. `by` takes columns
    and expressions, or None for one row in all; groups of dates come in the order of time. Retries are
    marked before grouping: by `rule`, or as they already are.

    >>> rates = rk.retry_rates(rk.load(rk.datasets.path("mixed-tools")).calls)
    >>> rates.select("tool", "calls", "errors", "faults", pl.col("fault_rate").round(3)).rows()[:3]
    [('Edit', 19, 2, 1, 0.056), ('Bash', 20, 1, 1, 0.05), ('Read', 13, 0, 0, 0.0)]
    """
    calls = marked(classified(as_polars(calls, needs=["session_id", "tool", "is_error"])), rule, "is_retry")
    check_cluster(calls, cluster)
    units = number_units(calls, cluster)
    calls, keys = number_groups(calls, by)
    only_counts = splits_by_outcome(calls, by)
    if not only_counts:
        refuse_only_failures(calls)
    flags = {
        f"{name}_{part}": flag for name in METRICS for part, flag in zip(_PARTS, METRICS[name], strict=True)
    }
    tally = calls.select("group", *units, calls=True, **flags).group_by("group", "cluster", "session").sum()
    tally = tally.cast(pl.Int64)
    counts = {
        "sessions": pl.n_unique("session").cast(pl.Int64),
        "calls": pl.sum("calls"),
        "unknown": pl.sum("calls") - pl.sum("error_rate_trials"),
        "errors": pl.sum("error_rate_events"),
        "faults": pl.sum("fault_rate_events"),
        "retries": pl.sum("retry_rate_events"),
    }
    table = tally.group_by("group").agg(
        **counts,
        ran=pl.sum("fault_rate_trials"),
        ran_sessions=pl.col("session").filter(pl.col("fault_rate_trials") > 0).n_unique(),
        fault_sessions=pl.col("session").filter(pl.col("fault_rate_events") > 0).n_unique(),
    )
    tools = calls.select("group", only_tool="tool").unique().unique("group", keep="none")
    table = table.join(tools, on="group", how="left")
    for metric in METRICS:
        names = {metric: "rate", f"{metric}_low": "low", f"{metric}_high": "high"}
        sums = {part: pl.sum(f"{metric}_{part}") for part in _PARTS}
        found = intervals.estimate(tally.group_by("group", session="cluster").agg(**sums)).select(
            "group", **names
        )
        table = table.join(found, on="group", how="left")
    table = table.sort(
        "faults", "fault_rate", "calls", "group", descending=[True] * 3 + [False], nulls_last=True
    )
    table = table.select("group", *counts, "^.*_rate.*$", note=_note())
    if only_counts:
        note = "Grouped by the outcome itself, so only the counts mean anything."
        table = table.with_columns(pl.when(False).then(pl.col("^.*_rate.*$")), note=pl.lit(note))
    table = name_groups(table, keys)
    times = [key.name for key in keys if key.dtype.is_temporal()]
    return table.sort(times, nulls_last=True, maintain_order=True) if times else table


def _note() -> pl.Expr:
    """The first that applies."""
    tool, rate, low, faults = (
        pl.col(name) for name in ("only_tool", "fault_rate", "fault_rate_low", "faults")
    )
    few = pl.col("ran") < FEW_CALLS
    highest = tool.cast(pl.String).replace_strict(PUBLIC_HIGHEST, default=None)
    notes = {
        "No outcome is known.": pl.col("unknown") == pl.col("calls"),
        "No call is known to have run: stopped calls do not count.": rate.is_null(),
        "A rate near 1 on so few calls supports no claim.": few & (rate >= 0.75),
        "One session alone supports no claim.": pl.col("ran_sessions") == 1,
        "So few calls support no claim.": few,
        "Above its rate in each of seven public histories: look at its causes.": low > highest,
        "Above its rate in each of seven public histories, though that may be chance.": rate > highest,
        "Some failure is normal in a shell: look for errors that recur.": (tool == "Bash") & (faults > 0),
        "All its faults are in one session.": (faults > 1) & (pl.col("fault_sessions") == 1),
    }
    return pl.coalesce(pl.when(applies).then(pl.lit(note)) for note, applies in notes.items())
