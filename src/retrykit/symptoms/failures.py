"""Errors that a tool handed over in the wrong way."""

import polars as pl

from retrykit.analysis.unflagged import hidden_errors
from retrykit.inputs import PRINTS_ONLY_OUTPUT
from retrykit.symptoms.log import Log, findings, first_of_each, quoted

_WAS_RETRIED = r"(?i)\bafter ([2-9]|\d\d+) (attempts|tries|retries)|\bretried \d+ times"


def transient_error(log: Log) -> pl.DataFrame:
    """A passing failure reaches the model, which then spends a turn on what the tool could have done."""
    # A shell cannot know what is safe to run twice, so there it takes a repeat that worked.
    worked = pl.struct("thread_id", "action", turn=pl.col("turn") - 1).filter(~pl.col("is_error"))
    repeat_worked = pl.struct("thread_id", "action", "turn").is_in(worked.implode())
    rows = log.own_calls.filter(
        pl.col("error_class") == "transient",
        pl.col("command").is_null() | repeat_worked,
        ~pl.col("is_polling"),
        ~pl.col("error_text").str.contains(_WAS_RETRIED),
    )
    return findings(
        first_of_each(rows, "tool"),
        pl.format("The model was told: {}", quoted("error_text")),
        "If the call is safe to repeat, retry inside the tool, with backoff and jitter.",
    )


def hidden_error(log: Log) -> pl.DataFrame:
    """A result shows a failure, but the log does not mark it as one."""
    inferred = pl.when(pl.col("error_source") == "inferred").then("error_text")
    rows = log.calls.with_columns(shown=pl.coalesce(inferred, hidden_errors(log.calls))).drop_nulls("shown")
    advice = (
        pl.when(pl.col("is_error").is_null())
        .then(pl.lit("This log has no error flag: load it with infer_errors=True or error_pattern=."))
        .when(pl.col("input").str.contains(PRINTS_ONLY_OUTPUT))
        .then(pl.lit("The script printed only a command's output: have it print the exit code too."))
        .when(pl.col("command").is_not_null())
        .then(pl.lit("A pipe or a later command hid the exit code: use `set -o pipefail` and `&&`."))
        .otherwise(
            pl.lit("Return failures with is_error set, or the model and your rates take them for success.")
        )
    )
    return findings(
        first_of_each(rows, "tool"), pl.format("Not marked as an error: {}", quoted("shown")), advice
    )
