"""What a turn paid for context that the turn before had cached, and that was not read from the cache."""

import polars as pl

from retrykit.analysis.costs.prices import Prices, price

SMALLEST_MISS = 1024  # tokens; providers cache nothing shorter, and round to blocks


def with_cold_dollars(turns: pl.DataFrame, prices: Prices | None = None) -> pl.DataFrame:
    """`turns`, which are in order, plus `dollars` and the `cold_dollars` that a warm cache saves."""
    written, unwritten = pl.col("cache_write_tokens").fill_null(0), pl.col("input_tokens")
    missed = pl.col("missed")
    rewritten = pl.min_horizontal(missed, written)
    no_warm_price = [model for model, rates in (prices or {}).items() if "cache_read" not in rates]
    cold = (
        turns.with_columns(missed=_missed_tokens(), turn_row=pl.int_range(pl.len()))
        .filter(missed >= SMALLEST_MISS, ~pl.col("model").is_in(no_warm_price))
        .with_columns(
            cache_read_tokens=pl.col("cache_read_tokens").fill_null(0) + missed,
            cache_write_tokens=written - rewritten,
            cache_write_1h_tokens=pl.col("cache_write_1h_tokens") * (written - rewritten) // written,
            input_tokens=unwritten - (missed - rewritten),
        )
    )
    both = price(pl.concat([turns, cold.select(turns.columns)]), prices)["dollars"]
    dollars = both.head(turns.height)
    warm = dollars.clone().scatter(cold["turn_row"], both.slice(turns.height))
    return turns.with_columns(dollars=dollars, cold_dollars=(dollars - warm).clip(lower_bound=0))


def cold_after() -> pl.Expr:
    """What came just before a turn that has `cold_dollars`. A log never says why a cache was missed.

    A `pause` is longer than the cache is sure to last: an hour after a one-hour write, else five minutes.
    """
    is_kept_an_hour = pl.when(pl.col("cache_write_tokens") > 0).then(pl.col("cache_write_1h_tokens") > 0)
    lifetime = pl.when(is_kept_an_hour.forward_fill().shift()).then(3600).otherwise(300)
    idle = (pl.col("requested_at") - pl.col("at").shift()).dt.total_seconds()
    before = (
        pl.when("after_compaction")
        .then(pl.lit("compaction"))
        .when(pl.col("model") != pl.col("model").shift())
        .then(pl.lit("change of model"))
        .when(idle > lifetime)
        .then(pl.lit("pause"))
        .otherwise(pl.lit("nothing known"))
    )
    return pl.when(pl.col("cold_dollars") > 0).then(before.over("thread_id")).alias("cold_after")


def _missed_tokens() -> pl.Expr:
    """How much of what the turn before left in the cache was not read from it."""
    read, written = (pl.col(f"cache_{kind}_tokens").fill_null(0) for kind in ("read", "write"))
    unwritten = pl.col("input_tokens")
    # Some providers cache all input without being asked, and log no writes.
    caches_all = ((written.sum() == 0) & (read > unwritten).any()).over("thread_id")
    cached = read + written + pl.when(caches_all).then(unwritten).otherwise(0)
    # The tokens of a turn that took several requests are sums, and say nothing of its context.
    cached = pl.when(pl.coalesce("^last_input_tokens$", None).is_null()).then(cached).otherwise(0)
    before = pl.when(cached > 0).then(cached).forward_fill().shift().over("thread_id")
    return pl.min_horizontal(before.fill_null(0), cached) - read
