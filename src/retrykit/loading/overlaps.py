"""Counts once what both a transcript and a log of API requests hold, though each has keys of its own."""

import polars as pl

from retrykit.loading.facts import Facts
from retrykit.readers import conventions


def aligned(facts: Facts) -> Facts:
    """The API log's copies take the transcript's keys, and the talk around them is left to the transcript."""
    if (spans := facts.parts.filter(conventions.IN_SPANS)).height:
        facts = facts._replace(problems=pl.concat([facts.problems, _split_traces(facts, spans)]))
    logged = facts.calls.lazy().filter(conventions.IN_API_LOG, conventions.HAS_UNIQUE_ID)
    written = facts.calls.lazy().filter(conventions.IN_TRANSCRIPT)
    same = (
        logged.join(written, on=["call_id", "tool"], suffix="_new")
        .filter(conventions.HAS_RANDOM_ID | (pl.col("input") == pl.col("input_new")))
        .select("key", "key_new", "turn_key", "turn_key_new")
        .sort("key_new")
        .collect()
    )
    if same.is_empty():
        return facts

    def renamed(column: str, old: str) -> pl.Expr:
        names = same.unique(old, keep="first")
        return pl.col(column).replace(names[old], names[f"{old}_new"])

    has_calls = pl.col("key").is_in(facts.calls["turn_key"].implode())
    is_copy = pl.when(has_calls).then(pl.col("key").is_in(same["turn_key"].implode()))
    follows_copy = is_copy.forward_fill().backward_fill().over("part").fill_null(False)
    return facts._replace(
        calls=facts.calls.with_columns(renamed("key", "key"), renamed("turn_key", "turn_key")),
        turns=facts.turns.filter(has_calls | ~follows_copy).with_columns(renamed("key", "turn_key")),
    )


def _split_traces(facts: Facts, parts: pl.DataFrame) -> pl.DataFrame:
    """A problem for each file that has only some of a trace: turns are worked out file by file."""
    steps = pl.concat(table.select("part", "key") for table in (facts.turns, facts.calls))
    count, trace = pl.col("key").n_unique(), conventions.TRACE
    partial = steps.join(parts, on="part").filter(count.over(trace, "path") < count.over(trace))
    reason = "part of a trace is in another file, so its turns and session may be wrong: join the files"
    return partial.select("path", line=pl.lit(None, pl.Int64), reason=pl.lit(reason)).unique()
