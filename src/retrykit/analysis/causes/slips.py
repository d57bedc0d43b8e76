"""How often this history makes each everyday slip, beside the range of the public histories."""

import polars as pl

from retrykit.analysis.stats.intervals import estimate
from retrykit.wordings import SLIPS

_PUBLIC = pl.DataFrame(
    [(slip, low / 1000, high / 1000) for slip, (low, high) in SLIPS.items()],
    ["slip", "public_low", "public_high"],
    orient="row",
)
_FEWEST = 10  # failures, below which no rate is called high


def slip_rates(calls: pl.DataFrame) -> pl.DataFrame:
    """A row per `slip` among these marked calls, with its `failures` and their `rate` in all the calls.

    It `is_high` if the whole of its 95% interval, from `low` to `high`, lies above the public range.
    """
    sizes = calls.group_by(session="session_id").agg(trials=pl.len())
    events = calls.drop_nulls("slip").group_by(group="slip", session="session_id").agg(events=pl.len())
    tally = events.select("group").unique().join(sizes, how="cross")
    tally = tally.join(events, on=["group", "session"], how="left", nulls_equal=True).fill_null(0)
    rates = estimate(tally.with_columns(pl.col("events", "trials").cast(pl.Int64))).rename({"group": "slip"})
    failures = (pl.col("rate") * pl.col("trials")).round().cast(pl.Int64)
    return (
        rates.select("slip", failures.alias("failures"), "rate", "low", "high")
        .join(_PUBLIC, on="slip")
        .with_columns(is_high=(pl.col("low") > pl.col("public_high")) & (pl.col("failures") >= _FEWEST))
        .sort("failures", "slip", descending=[True, False])
    )
