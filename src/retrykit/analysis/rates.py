"""How often calls fail and are retried, with intervals that allow for sessions."""

import polars as pl

from retrykit.analysis import intervals
from retrykit.analysis.frames import WAS_STOPPED, Frame, as_polars, as_table, classified, marked
from retrykit.analysis.groups import By, name_groups, number_groups, splits_by_outcome
from retrykit.tables import counted

_KNOWN = pl.col("is_error").is_not_null()
_RAN = (_KNOWN & ~WAS_STOPPED) | pl.col("is_fault").fill_null(False)
# Where no outcome is known, no retry of an error could have been seen: that is no rate of 0.
_VISIBLE = (_KNOWN | pl.col("is_retry")).any().over("group")

# For each rate: which calls are its events, and which its trials.
METRICS = {
    "error_rate": (pl.col("is_error"), _KNOWN),
    "fault_rate": (pl.col("is_fault"), _RAN),
    "retry_rate": (pl.col("is_retry"), _VISIBLE),
}
FEW_CALLS = 10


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
    calls = classified(marked(as_polars(calls, needs=["session_id", "tool", "is_error"]), rule, "is_retry"))
    check_cluster(calls, cluster)
    calls, keys = number_groups(calls, by)
    counts = {
        "sessions": pl.col("session_id").n_unique(),
        "calls": pl.len(),
        "unknown": (~_KNOWN).sum(),
        "errors": METRICS["error_rate"][0].sum(),
        "faults": METRICS["fault_rate"][0].sum(),
        "retries": METRICS["retry_rate"][0].sum(),
    }
    table = calls.group_by("group").agg(
        **{name: count.cast(pl.Int64) for name, count in counts.items()},
        only_tool=pl.when(pl.col("tool").n_unique() == 1).then(pl.col("tool").first()),
        ran=_RAN.sum(),
        ran_sessions=pl.col("session_id").filter(_RAN).n_unique(),
        fault_sessions=pl.col("session_id").filter(METRICS["fault_rate"][0]).n_unique(),
    )
    for metric, (event, trial) in METRICS.items():
        names = {metric: "rate", f"{metric}_low": "low", f"{metric}_high": "high"}
        tally = calls.select("group", session=cluster, events=event, trials=trial)
        tally = tally.group_by("group", "session").agg(pl.all().sum().cast(pl.Int64))
        found = intervals.estimate(tally).select("group", **names)
        table = table.join(found, on="group", how="left")
    table = table.sort(
        "faults", "fault_rate", "calls", "group", descending=[True] * 3 + [False], nulls_last=True
    )
    table = table.select("group", *counts, "^.*_rate.*$", note=_note())
    if splits_by_outcome(calls, by):
        note = "Grouped by the outcome itself, so only the counts mean anything."
        table = table.with_columns(pl.when(False).then(pl.col("^.*_rate.*$")), note=pl.lit(note))
    table = name_groups(table, keys)
    times = [key.name for key in keys if key.dtype.is_temporal()]
    return table.sort(times, nulls_last=True, maintain_order=True) if times else table


def check_cluster(rows: pl.DataFrame, cluster: str) -> None:
    if not isinstance(cluster, str):
        raise TypeError(f"cluster takes the name of one column, not a {type(cluster).__name__}.")
    missing = as_table(rows, [cluster], "calls")[cluster].null_count()
    if missing and cluster != "session_id":
        raise ValueError(
            f"The cluster {cluster!r} is null in {counted(missing, 'row')}: drop those, or fill it with "
            f'pl.coalesce("{cluster}", "session_id").'
        )


def _note() -> pl.Expr:
    """The first that applies. The thresholds for Edit and Read are the article's rules of thumb."""
    tool, rate, low, faults = (
        pl.col(name) for name in ("only_tool", "fault_rate", "fault_rate_low", "faults")
    )
    few, edits = pl.col("ran") < FEW_CALLS, tool.is_in(["Edit", "MultiEdit"])
    notes = {
        "No outcome is known.": pl.col("unknown") == pl.col("calls"),
        "No call is known to have run: stopped calls do not count.": rate.is_null(),
        "A rate near 1 on so few calls supports no claim.": few & (rate >= 0.75),
        "One session alone supports no claim.": pl.col("ran_sessions") == 1,
        "So few calls support no claim.": few,
        "Above 20%, which points to stale context.": edits & (low > 0.2),
        "Above 20%, which points to stale context, though it may be chance.": edits & (rate > 0.2),
        "Above 3%, which deserves a look: guessed paths or misshapen arguments?": (tool == "Read")
        & (rate > 0.03),
        "Some failure is normal in a shell: look for errors that recur.": (tool == "Bash") & (faults > 0),
        "All its faults are in one session.": (faults > 1) & (pl.col("fault_sessions") == 1),
    }
    return pl.coalesce(pl.when(applies).then(pl.lit(note)) for note, applies in notes.items())
