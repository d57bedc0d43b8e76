"""Errors that a tool handed over in the wrong way."""

import re

import polars as pl

from retrykit.analysis.unflagged import hidden_errors
from retrykit.shell import PRINTS_ONLY_OUTPUT, shell_steps
from retrykit.symptoms.history import History, findings, first_of_each, quoted

_WAS_RETRIED = r"(?i)\bafter ([2-9]|\d\d+) (attempts|tries|retries)|\bretried \d+ times"


def transient_error(history: History) -> pl.DataFrame:
    """A temporary failure reaches the model, which spends a turn on a retry that the tool could make."""
    # A shell cannot know what is safe to run twice, so a command counts only if its repeat worked.
    worked = pl.struct("thread_id", "action", turn=pl.col("turn") - 1).filter(~pl.col("is_error"))
    repeat_worked = pl.struct("thread_id", "action", "turn").is_in(worked.implode())
    rows = history.own_calls.filter(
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


def hidden_error(history: History) -> pl.DataFrame:
    """A result shows a failure, but the log does not mark it as one."""
    calls = history.calls
    shown = calls.select(pl.when(error_source="inferred").then("error_text")).to_series()
    rows = calls.with_columns(shown=shown if shown.count() else hidden_errors(calls)).drop_nulls("shown")
    remedies = map(_how_to_flag, rows["is_error"], rows["input"], rows["command"], rows["tool"])
    return findings(
        first_of_each(rows.with_columns(remedy=pl.Series(remedies, dtype=pl.String)), "tool", "remedy"),
        pl.format("Not marked as an error: {}", quoted("shown")),
        pl.col("remedy"),
    )


def _how_to_flag(is_error: bool | None, input: str | None, command: str | None, tool: str) -> str:
    if is_error is None:
        return "The log gives this call no outcome: load it with infer_errors=True or error_pattern=."
    if re.search(PRINTS_ONLY_OUTPUT, input or ""):
        return "The script printed only a command's output: have it print the exit code too."
    if command is None:
        return "Return failures with is_error set, or the model and your rates take them for success."
    joins = {step.after for step in shell_steps(command)[1:]}
    if "|" in joins and "pipefail" not in command and tool != "PowerShell":
        return "A pipe has the exit code of its last program, unless `set -o pipefail` comes before it."
    if joins & {"", "||"}:
        return "The last step sets the exit code: join with `&&` the steps that must all work."
    return "Have the program end with a failing exit code when it prints this, and the tool report it."
