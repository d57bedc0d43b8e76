"""Failures that the log does not flag, inferred from the text of the result."""

import polars as pl

_FAILURE = (
    r"(?m)\A\s*(?i:error|fatal)(?::| while | executing )|^Traceback \(most recent call last\)"
    r"|^(?:--- )?FAIL\b|: command not found$|\b[1-9][0-9]* failed\b|isError\W{1,4}[Tt]rue"
)


def hidden_errors(calls: pl.DataFrame) -> pl.Series:
    """For each call, the lines that show a failure which the log does not flag, or null."""
    kept = [name for name in ("suspect_text", "result_preview") if name in calls]
    text = pl.coalesce(pl.col(kept).cast(pl.String))
    shows_failure = pl.col("is_error").ne_missing(True) & text.str.contains(_FAILURE)
    return calls.select(hidden_error=pl.when(shows_failure).then(text)).to_series()


def with_inferred_errors(calls: pl.DataFrame, *, keep: pl.Series | pl.Expr | None = None) -> pl.DataFrame:
    """`calls` with hidden errors counted as errors, and other answered calls as successes.

    The rows of `keep`, which an `error_pattern` has judged, stay as they are.
    """
    is_open = pl.lit(True) if keep is None else ~keep.fill_null(False)
    lines = pl.lit(hidden_errors(calls))
    is_inferred = lines.is_not_null() & is_open
    outcome = pl.col("is_error").fill_null(pl.when(pl.col("answered") & is_open).then(False))
    source = pl.col("error_source") if "error_source" in calls else pl.when("is_error").then(pl.lit("log"))
    return calls.with_columns(
        is_error=pl.when(is_inferred).then(True).otherwise(outcome),
        error_text=pl.when(is_inferred).then(lines).otherwise("error_text"),
        error_source=pl.when(is_inferred).then(pl.lit("inferred")).otherwise(source),
    )
