"""What each rate counts, and the sums by session that intervals are made from.

A comparison's tally has a row per `group`, `stratum`, `cluster`, `session` and side (`is_after`), with the
sum of its values as `events` and their number as `trials`. A stratum is one value of `match` in one group.
"""

import polars as pl

from retrykit.analysis.arguments import HIDES_ITS_RETRY, WAS_STOPPED
from retrykit.analysis.stats.groups import By, number_groups
from retrykit.frames import as_table
from retrykit.tables import counted

FEW_CALLS, FEW_SESSIONS = 10, 3
EVENTS, TRIALS, AFTER = pl.col("events"), pl.col("trials"), pl.col("is_after")
SIDES = {"before": ~AFTER, "after": AFTER}

_KNOWN = pl.col("is_error").is_not_null()
_RAN = (_KNOWN & ~WAS_STOPPED) | pl.col("is_fault").fill_null(False)
# Retries cannot be found without outcomes and the failures' inputs. The rate is then unknown, not 0.
_SHOWS_RETRIES = (pl.col("is_retry").any() | (_KNOWN.any() & ~HIDES_ITS_RETRY.any())).over("group")

# For each rate: which calls are its events, and which its trials.
METRICS = {
    "error_rate": (pl.col("is_error"), _KNOWN),
    "fault_rate": (pl.col("is_fault"), _RAN),
    "retry_rate": (pl.col("is_retry"), _SHOWS_RETRIES),
}


def check_cluster(rows: pl.DataFrame, cluster: str) -> None:
    if not isinstance(cluster, str):
        raise TypeError(f"cluster takes the name of one column, not a {type(cluster).__name__}.")
    missing = as_table(rows, [cluster], "calls")[cluster].null_count()
    if missing and cluster != "session_id":
        raise ValueError(
            f"The cluster {cluster!r} is null in {counted(missing, 'row')}: drop those, or fill it with "
            f'pl.coalesce("{cluster}", "session_id").'
        )


def refuse_only_failures(calls: pl.DataFrame, slack: int = 1) -> None:
    """Failures without their successes give rates of 100%. A tool that always fails is let through.

    Its calls' numbers show what was left out. They may run to `slack` times the calls that are there.
    """
    if not calls["is_error"].fill_null(False).all():
        return
    is_partial = False
    if {"thread_id", "tool", "tool_seq"} <= set(calls.columns):
        made = calls.group_by("thread_id", "tool").agg(pl.max("tool_seq") + 1)["tool_seq"].sum()
        is_partial = made > slack * calls.height
    is_from_log = "format" in calls and "table" not in calls["format"]
    is_list_of_errors = "tool" in calls and calls["tool"].n_unique() > 1 and calls.height >= FEW_CALLS
    if is_partial or (is_list_of_errors and not is_from_log):
        raise ValueError(
            "These calls hold only failures, so every rate would be 100%: pass the calls that worked too."
        )


def number_units(rows: pl.DataFrame, cluster: str) -> list[pl.Series]:
    """Each row's `cluster` and `session` as numbers, which are far quicker to group and sort than text."""
    session = "session_id" if "session_id" in rows else cluster
    numbers = {name: number_groups(rows, name)[0]["group"] for name in {cluster, session}}
    return [numbers[cluster].alias("cluster"), numbers[session].alias("session")]


def tally_keys(rows: pl.DataFrame, rows_before: int, match: By, cluster: str) -> pl.DataFrame:
    """Each row's `cluster`, `session`, side and `stratum`. The stratum is null where `match` is."""
    numbered, values = number_groups(rows, match)
    unknown = [number for number, key in enumerate(values.rows()) if None in key]
    return numbered.select(
        *number_units(rows, cluster),
        stratum=pl.when(~pl.col("group").is_in(unknown)).then("group"),
        is_after=pl.int_range(pl.len()) >= rows_before,
    )


def tally_sides(rows: pl.DataFrame, keys: pl.DataFrame, metric: str) -> pl.DataFrame:
    """The tally of `metric`. `keys` are those of `tally_keys`, and the `group`."""
    if metric in METRICS:
        event, trial = METRICS[metric]
        grouped = rows.with_columns(keys["group"])
        cut = keys.height - int(keys["is_after"].sum())
        measures = pl.concat(
            side.select(events=event, trials=trial) for side in (grouped[:cut], grouped[cut:])
        )
    else:
        value = pl.col(metric).cast(pl.Float64).fill_nan(None)
        measures = rows.select(events=value, trials=value.is_not_null())
    stratum = pl.col("stratum")
    return (
        keys.hstack(measures)
        .group_by(keys.columns)
        .agg(pl.sum("events").cast(pl.Float64), pl.sum("trials").cast(pl.Int64))
        .filter(pl.col("trials") > 0)
        .with_columns(stratum=pl.col("group") * (stratum.max() + 1) + stratum)
    )
