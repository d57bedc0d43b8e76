"""How often calls fail and are retried, with intervals that allow for sessions."""

import polars as pl

from retrykit.analysis import intervals
from retrykit.analysis.frames import Frame, as_polars, classified, marked
from retrykit.analysis.groups import By, name_groups, number_groups, splits_by_outcome
from retrykit.errors import IS_STOPPED

_KNOWN = pl.col("is_error").is_not_null()
_RAN = _KNOWN & ~IS_STOPPED
# Where no outcome is known, no retry of an error could have been seen: that is no rate of 0.
_VISIBLE = (_KNOWN | pl.col("is_retry")).any().over("group")

# For each rate: which calls are its events, and which its trials.
METRICS = {
    "error_rate": (pl.col("is_error"), _KNOWN),
    "fault_rate": (pl.col("is_fault") & _RAN, _RAN),
    "retry_rate": (pl.col("is_retry"), _VISIBLE),
}
FEW_CALLS = 10


def retry_rates(calls: Frame, by: By = "tool", rule: str | None = None) -> pl.DataFrame:
    """A row per group, most `faults` first: its counts, three rates, and a `note` on how to read them.

    - `error_rate`: errors / calls with a known outcome
    - `fault_rate`: faults / calls with a known outcome that nobody stopped
    - `retry_rate`: retries / all calls

    Each has a 95% interval, `_low` to `_high`, that allows for errors clustering by session, and is null
    with nothing to go on. `by` takes columns and expressions, or None for one row in all; groups of dates
    come in the order of time. Retries are marked before grouping: by `rule`, or as they already are.

    >>> rates = rk.retry_rates(rk.load(rk.datasets.path("mixed-tools")).calls)
    >>> rates.select("tool", "calls", "errors", "faults", pl.col("fault_rate").round(3)).rows()[:3]
    [('Edit', 19, 2, 1, 0.056), ('Bash', 20, 1, 1, 0.05), ('Read', 13, 0, 0, 0.0)]
    """
    calls = classified(marked(as_polars(calls, needs=["session_id", "tool", "is_error"]), rule, "is_retry"))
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
    for metric in METRICS:
        names = {metric: "rate", f"{metric}_low": "low", f"{metric}_high": "high"}
        found = intervals.estimate(tally(calls, metric)).select("group", **names)
        table = table.join(found, on="group", how="left")
    table = table.sort(
        "faults", "fault_rate", "calls", "group", descending=[True] * 3 + [False], nulls_last=True
    )
    table = table.select("group", *counts, "^.*_rate.*$", note=_note())
    if splits_by_outcome(calls, by):
        note = "Grouped by the outcome itself, so only the counts mean anything."
        table = table.with_columns(pl.when(False).then(pl.col("^(error|fault)_rate.*$")), note=pl.lit(note))
    table = name_groups(table, keys)
    times = [key.name for key in keys if key.dtype.is_temporal()]
    return table.sort(times, nulls_last=True, maintain_order=True) if times else table


def tally(calls: pl.DataFrame, metric: str) -> pl.DataFrame:
    """A row per `group` and `session`, with the `events` and `trials` of that metric."""
    event, trial = METRICS[metric]
    counted = calls.select("group", session="session_id", events=event, trials=trial)
    return counted.group_by("group", "session").agg(pl.all().sum().cast(pl.Int64))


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
