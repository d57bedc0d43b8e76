"""Settles which calls failed, by the log's flag or else by the user's pattern."""

import re
import warnings

import polars as pl

_MANY_RESULTS = 50  # so many with no error at all suggest a mistyped pattern


def with_outcomes(calls: pl.DataFrame, error_pattern: re.Pattern[str] | None) -> pl.DataFrame:
    """Until now, a call of unknown outcome has had its result as `error_text`. From here, only errors do."""
    text, is_error = pl.col("error_text"), pl.col("is_error")
    source = pl.col("error_source") if "error_source" in calls else pl.lit(None)
    calls = calls.with_columns(error_source=pl.when(is_error).then(source.fill_null("log")))
    if error_pattern is not None:
        unjudged = calls.select(pl.when(is_error.is_null()).then(text)).to_series()
        found = [None if result is None else bool(error_pattern.search(result)) for result in unjudged]
        if unjudged.count() >= _MANY_RESULTS and not any(found):
            warnings.warn(
                f"error_pattern is in none of {unjudged.count():,} results, so all count as successes: "
                "check it against calls['result_preview'].",
                stacklevel=5,
            )
        calls = calls.with_columns(is_error.fill_null(pl.Series(found, dtype=pl.Boolean)))
    return calls.with_columns(
        pl.when(is_error).then(pl.col("error_text", "exit_code")),
        error_source=pl.when(is_error).then(pl.col("error_source").fill_null("pattern")),
    )
