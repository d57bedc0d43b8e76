"""Counts once what both a transcript and a log of API requests hold, though each has keys of its own."""

import polars as pl

from retrykit.loading.facts import Facts
from retrykit.readers.conventions import HAS_RANDOM_ID, HAS_UNIQUE_ID, IN_API_LOG, IN_TRANSCRIPT


def aligned(facts: Facts) -> Facts:
    """The API log's copies take the transcript's keys, and the talk around them is left to the transcript."""
    logged = facts.calls.lazy().filter(IN_API_LOG, HAS_UNIQUE_ID)
    written = facts.calls.lazy().filter(IN_TRANSCRIPT)
    same = (
        logged.join(written, on=["call_id", "tool"], suffix="_new")
        .filter(HAS_RANDOM_ID | (pl.col("input") == pl.col("input_new")))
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
