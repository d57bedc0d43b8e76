"""Finds the copies that one file cannot show, and gives them the keys of their originals."""

import polars as pl

from retrykit.loading.facts import Facts
from retrykit.readers import expressions


def with_shared_keys(facts: Facts) -> Facts:
    for copied_turns in (_repeated_requests, _responses_saved_apart):
        facts = _renamed(facts, copied_turns(facts))
    return _with_transcripts_keys(facts)


def _first_chat_calls(facts: Facts) -> pl.LazyFrame:
    """Each turn's first call in the chat logs, with the columns of its part."""
    calls = facts.calls.lazy().filter(expressions.IN_CHAT_LOG)
    first = calls.unique(["part", "turn_key"], keep="first", maintain_order=True)
    return first.join(facts.parts.lazy(), on="part", maintain_order="left")


def _repeated_requests(facts: Facts) -> pl.LazyFrame:
    """Chat logs in several files are one conversation if they agree up to a first call with a random id.

    The id alone is not enough: in real evaluations, separate conversations share such ids.
    """
    turns = facts.turns.lazy().select("part", "history", turn_key="key").drop_nulls()
    same_start = "history", "occurrence"  # equal conversations in one file stay separate
    return (
        _first_chat_calls(facts)
        .filter(pl.col("part").is_first_distinct(), expressions.HAS_RANDOM_ID)
        .join(turns, on=["part", "turn_key"])
        .sort("path", "part")
        .with_columns(occurrence=pl.int_range(pl.len()).over("path", "modified", "history"))
        .filter(pl.col("path").n_unique().over(same_start) > 1)
        .select("part", pl.col("session_id").first().over(same_start))
        .join(turns, on="part")
        .select("part", "turn_key", "session_id", new_key=pl.col("session_id") + " " + pl.col("history"))
    )


def _responses_saved_apart(facts: Facts) -> pl.LazyFrame:
    """A response that is alone in its file is the turn that a later request repeats."""
    calls, is_alone = _first_chat_calls(facts).filter(expressions.HAS_RANDOM_ID), pl.col("records") == 1
    repeated = calls.filter(~is_alone).select("call_id", "tool", "input", "session_id", new_key="turn_key")
    alone = calls.filter(is_alone).select("call_id", "tool", "input", "part", "turn_key")
    return alone.join(repeated, on=["call_id", "tool", "input"]).drop("call_id", "tool", "input")


def _renamed(facts: Facts, copies: pl.LazyFrame) -> Facts:
    """`copies` has a `new_key` and a `session_id` for a `turn_key` in a `part`."""
    names = copies.sort("new_key").unique(["part", "turn_key"], keep="first").collect()
    if names.is_empty():
        return facts
    sessions = dict(names.select("part", "session_id").iter_rows())
    session = pl.col("part").replace_strict(sessions, default=None)
    key, new_key, keys = pl.col("key"), pl.col("new_key"), names.drop("session_id")
    turns = facts.turns.join(keys.rename({"turn_key": "key"}), ["part", "key"], "left", maintain_order="left")
    calls = facts.calls.join(keys, ["part", "turn_key"], "left", maintain_order="left")
    turns = turns.with_columns(key=pl.coalesce(new_key, key))
    calls = calls.with_columns(
        key=pl.coalesce(new_key + key.str.strip_prefix(pl.col("turn_key")), key),
        turn_key=pl.coalesce(new_key, "turn_key"),
    )
    ids = (pl.coalesce(session, name).alias(name) for name in ("session_id", "thread_id"))
    return facts._replace(
        parts=facts.parts.with_columns(ids),
        turns=turns.with_columns(_from_any_copy("at"), _from_any_copy("model")).drop("new_key"),
        calls=calls.with_columns(_from_any_copy("called_at")).drop("new_key"),
    )


def _from_any_copy(name: str) -> pl.Expr:
    """Only the file that has the whole response knows its time and its model."""
    return pl.col(name).fill_null(pl.col(name).first(ignore_nulls=True).over("key"))


def _with_transcripts_keys(facts: Facts) -> Facts:
    """A call that an API log or spans repeat is the transcript's, and so is the talk around it."""
    logged = facts.calls.lazy().filter(
        expressions.IN_API_LOG | expressions.IN_SPANS, expressions.HAS_ANTHROPIC_ID
    )
    written = facts.calls.lazy().filter(expressions.IN_TRANSCRIPT)
    same = (
        logged.join(written, on=["call_id", "tool"], suffix="_new")
        .filter(expressions.HAS_RANDOM_ID | (pl.col("input") == pl.col("input_new")))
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


def split_traces(facts: Facts) -> pl.DataFrame:
    """A problem for each file that has only some of a trace: turns are worked out file by file."""
    parts = facts.parts.lazy().filter(expressions.IN_SPANS)
    steps = pl.concat(table.lazy().select("part", "key") for table in (facts.turns, facts.calls))
    count, trace = pl.col("key").n_unique(), expressions.TRACE
    partial = steps.join(parts, on="part").filter(count.over(trace, "path") < count.over(trace))
    reason = "part of a trace is in another file, so its turns and session may be wrong: join the files"
    return partial.select("path", line=pl.lit(None, pl.Int64), reason=pl.lit(reason)).unique().collect()
