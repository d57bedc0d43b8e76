"""Settles which calls failed: by the log's flag, by the flag in an MCP result, or by the user's pattern."""

import re
import warnings

import polars as pl

from retrykit.errors import SHELLS, unwrapped

_MANY_RESULTS = 50  # so many with no error at all suggest a mistyped pattern
_RESULT = pl.coalesce("error_text", "suspect_text", "result_preview")  # as much of it as was kept
# An MCP result that was logged whole, as JSON or as a Python repr. It may be cut, so it is not parsed.
_AROUND = r"(?:[^[:alnum:]]|\\n|meta|null|None|annotations|result|Ok|CallToolResult|is_?[Ee]rror|[Ff]alse)"
_CONTENT = r"""(?:structured_?C|structured_c|c)ontent\\*["']?[:=]"""
_MCP_RESULT = rf"\A(?:{_AROUND}|[Tt]rue)+{_CONTENT}|\A{_CONTENT} ?\["
# The flag is a field of the result: its content, its end or another field follows. A router's result holds
# another, and either flag counts.
_FLAG = rf"""\bis_?[Ee]rror(?:\\*["']: ?|=)(?:{{}}){_AROUND}*(?:\z|{_CONTENT}|data=)"""


def with_outcomes(calls: pl.DataFrame, error_pattern: re.Pattern[str] | None) -> pl.DataFrame:
    """The readers keep a result of unknown outcome in `error_text`. After this step, only errors have one."""
    is_error, stated = pl.col("is_error"), pl.lit(_stated_by_results(calls))
    source = pl.col("error_source") if "error_source" in calls else pl.lit(None)
    calls = calls.with_columns(
        is_error=pl.when(stated).then(True).otherwise(is_error),
        error_text=pl.when(stated).then(_RESULT).otherwise("error_text"),
        error_source=pl.when(is_error | stated).then(source.fill_null("log")),
    )
    if error_pattern is not None:
        calls = calls.with_columns(is_error.fill_null(_found(calls, error_pattern)))
    return calls.with_columns(
        is_error.fill_null(stated),
        pl.when(is_error).then(pl.col("error_text", "exit_code")),
        error_source=pl.when(is_error).then(pl.col("error_source").fill_null("pattern")),
    )


def _stated_by_results(calls: pl.DataFrame) -> pl.Series:
    """For each call that the log does not flag, the `isError` of its MCP result, or null."""
    is_error = pl.col("is_error")
    results = (
        calls.select("tool", "is_error", "error_text", "suspect_text", "result_preview")
        .with_row_index("row")
        .filter(pl.col("result_preview").str.contains(_MCP_RESULT), is_error.ne_missing(True))
        .filter(is_error.is_null() | ~pl.col("tool").str.contains(SHELLS))  # `cat` may print such a result
    )
    failed, worked = (_RESULT.str.contains(_FLAG.format(value)) for value in ("true|True", "false|False"))
    flags = results.select(pl.when(failed | worked).then(failed)).to_series()
    return pl.repeat(None, calls.height, dtype=pl.Boolean, eager=True).scatter(results["row"], flags)


def _found(calls: pl.DataFrame, error_pattern: re.Pattern[str]) -> pl.Series:
    """For each result of unknown outcome, whether the pattern is in it, as it is or without its wrappers."""
    unjudged = calls.select(pl.when(pl.col("is_error").is_null()).then("error_text")).to_series()
    found = [
        None if text is None else bool(error_pattern.search(text) or error_pattern.search(unwrapped(text)))
        for text in unjudged
    ]
    flagged = calls.filter("is_error")["error_text"].drop_nulls()
    if unjudged.count() >= _MANY_RESULTS and not any(found) and not any(map(error_pattern.search, flagged)):
        warnings.warn(
            f"error_pattern is in none of {unjudged.count():,} results, so all count as successes: "
            "check it against calls['result_preview'].",
            stacklevel=6,
        )
    return pl.Series(found, dtype=pl.Boolean)
