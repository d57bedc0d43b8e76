"""What each rate counts, and the sums by session that intervals are made from."""

import polars as pl

from retrykit.analysis.arguments import HIDES_ITS_RETRY, WAS_STOPPED
from retrykit.analysis.stats.groups import By, number_groups
from retrykit.frames import as_table
from retrykit.tables import counted

_KNOWN = pl.col("is_error").is_not_null()
_RAN = (_KNOWN & ~WAS_STOPPED) | pl.col("is_fault").fill_null(False)
# Without outcomes, or the failures' inputs, no retry could have been seen: that is no rate of 0.
_VISIBLE = (pl.col("is_retry").any() | (_KNOWN.any() & ~HIDES_ITS_RETRY.any())).over("group")

# For each rate: which calls are its events, and which its trials.
METRICS = {
    "error_rate": (pl.col("is_error"), _KNOWN),
    "fault_rate": (pl.col("is_fault"), _RAN),
    "retry_rate": (pl.col("is_retry"), _VISIBLE),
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


def number_units(rows: pl.DataFrame, cluster: str) -> list[pl.Series]:
    """Each row's `cluster` and `session` as numbers, which are far quicker to group and sort than text."""
    session = "session_id" if "session_id" in rows else cluster
    numbers = {name: number_groups(rows, name)[0]["group"] for name in {cluster, session}}
    return [numbers[cluster].alias("cluster"), numbers[session].alias("session")]


def tally_sides(
    rows: pl.DataFrame, cut: int, groups: pl.Series, metric: str, mix: By, cluster: str
) -> pl.DataFrame:
    """The tally that `matching` describes, of rows that are "after" from `cut` on."""
    numbered, values = number_groups(rows, mix)
    keys = rows.select(
        groups,
        *number_units(rows, cluster),
        stratum=numbered["group"],
        is_after=pl.int_range(pl.len()) >= cut,
    )
    if metric in METRICS:
        event, trial = METRICS[metric]
        grouped = rows.with_columns(groups)
        measures = pl.concat(
            side.select(events=event, trials=trial) for side in (grouped[:cut], grouped[cut:])
        )
    else:
        value = pl.col(metric).cast(pl.Float64).fill_nan(None)
        measures = rows.select(events=value, trials=value.is_not_null())
    tally = (
        keys.hstack(measures)
        .group_by(keys.columns)
        .agg(pl.sum("events").cast(pl.Float64), pl.sum("trials").cast(pl.Int64))
    )
    # Two rows whose person is unknown are not known to share one.
    unknown = [number for number, key in enumerate(values.rows()) if None in key]
    stratum = pl.when(~pl.col("stratum").is_in(unknown)).then(
        pl.col("group") * (values.height + 1) + pl.col("stratum")
    )
    return tally.filter(pl.col("trials") > 0).with_columns(stratum=stratum)
