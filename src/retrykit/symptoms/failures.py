"""Errors that a tool handed over in the wrong way."""

import polars as pl

from retrykit.analysis.masking import quoted
from retrykit.symptoms.actions import VIEWERS
from retrykit.symptoms.log import Log, findings, first_of_each, in_thread

_WAS_RETRIED = r"(?i)\bafter ([2-9]|\d\d+) (attempts|tries|retries)|\bretried \d+ times"
# Only at the start of a result: further down, it is as likely to be text about errors.
_OPENS_AS_ERROR = (
    r"^\s*(?:(?i:error|fatal|exception|failed)(?::|\s+(?:[45]\d\d\b|while |to |[a-z]+ing [^\n.]*:))"
    r"|[\w.]*[a-z](?:Error|Exception):|(?:API|HTTP) ?Error\b|An error occurred|<tool_use_error>|MCP error -\d"
    r"|Traceback \(most recent call last\)|(?:HTTP(?:/[\d.]+)? [45]\d\d\b|[45]\d\d (?:Client|Server) Error)"
    r"""|\{\s*["'](?:errors?["']:\s*(?:["'][^"']|\{\s*["']|\[\s*["'{]|[tT]rue)"""
    r"""|(?:ok|success)["']:\s*[fF]alse|status["']:\s*["']error["']))"""
)


def transient_error(log: Log) -> pl.DataFrame:
    """A passing failure reaches the model, which then spends a turn on what the tool could have done."""
    # A shell cannot know what is safe to run twice, so there it takes a repeat that worked.
    repeat_worked = (in_thread("action", -1) == pl.col("action")) & ~in_thread("is_error", -1)
    rows = log.calls.filter(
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
    """A result opens as an error does, but is not marked as one."""
    result, command = pl.col("result_preview"), pl.col("command")
    shows_text = pl.coalesce(
        command.str.contains(
            rf"(^|[;&(\n]|\|\|)\s*({VIEWERS}|echo \W*\w+:|git (show|log))\s+[^>\s]|\blogs?\b|\$\?"
        ),
        pl.col("is_lookup")
        & (pl.col("file").is_not_null() | pl.col("words").str.contains(r"\b(logs?|grep)\b")),
    )
    # A reader's own failure is one line about the file; anything else is what the file says.
    is_about_file = result.str.contains(pl.col("file"), literal=True) & ~result.str.contains(r"\n\S")
    is_probe = command.is_not_null() & result.str.starts_with("HTTP/")  # the status is what curl -i asks for
    rows = log.calls.filter(pl.col("is_error").ne_missing(True), result.str.contains(_OPENS_AS_ERROR))
    is_tally = result.str.contains(r"^\s*\w+: *0(,|\s*$|\s+\w+:)")  # "Failed: 0, Passed: 12"
    rows = rows.filter(~shows_text | is_about_file, ~is_probe, ~is_tally, ~pl.col("is_polling"))
    advice = (
        pl.when(pl.col("is_error").is_null())
        .then(pl.lit("This log has no error flag: load it with error_pattern=, so that such calls count."))
        .when(command.is_not_null())
        .then(pl.lit("A pipe or a later command hid the exit code: use `set -o pipefail` and `&&`."))
        .otherwise(
            pl.lit("Return failures with is_error set, or the model and your rates take them for success.")
        )
    )
    return findings(
        first_of_each(rows, "tool"), pl.format("Not marked as an error: {}", quoted("result_preview")), advice
    )
