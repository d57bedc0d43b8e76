"""Joins what all the files say into one corpus: each call and response once, in order."""

import re

import polars as pl

from retrykit.facts import ANSWER, Facts
from retrykit.schema import CALLS, PROBLEMS, TURNS
from retrykit.tables import Corpus

_TOKENS = [name for name in TURNS if name.endswith("_tokens")]


def merge(facts: Facts, error_pattern: re.Pattern[str] | None = None) -> Corpus:
    parts = _ranked(facts.parts)
    threads = _threads(parts)
    turns = _turns(facts.turns, parts)
    calls = (
        _calls(facts, parts)
        .join(turns.select("order", "thread_id", "turn", "prompt", "model", turn_key="key"), on="turn_key")
        .sort("order", "rank", "place")
        .join(threads, on="thread_id", how="left", maintain_order="left")
    )
    counts = calls.group_by(key="turn_key").len("calls")
    turns = (
        turns.join(counts, on="key", how="left", maintain_order="left")
        .join(threads, on="thread_id", how="left", maintain_order="left")
        .with_columns(pl.col("calls").fill_null(0).cast(pl.Int64))
    )
    problems = facts.problems.unique().sort(list(PROBLEMS))
    return Corpus(_finished(calls, error_pattern).select(*CALLS), turns.select(*TURNS), problems)


def _ranked(parts: pl.DataFrame) -> pl.DataFrame:
    """Of several copies, the one in the part of lowest `rank` counts.

    That is in the session that ends first; there, in the main thread; there, in the fullest file.
    """
    ended_at = pl.col("ended_at").max()
    order = [
        ended_at.over("session_id"),
        "session_id",
        pl.col("agent_id").is_not_null(),
        ended_at.over("thread_id"),
        "thread_id",
        -pl.col("records"),
        "path",
        "part",
    ]
    return parts.sort(order, nulls_last=True).with_row_index("rank")


def _threads(parts: pl.DataFrame) -> pl.DataFrame:
    known = pl.col("session_id", "agent_id", "agent_type", "parent_call_id", "project")
    parts = parts.with_columns(pl.col("project").first(ignore_nulls=True).over("session_id"))
    return parts.group_by("thread_id").agg(known.first(ignore_nulls=True))


def _turns(copies: pl.DataFrame, parts: pl.DataFrame) -> pl.DataFrame:
    places = parts.select("part", "rank", "path", "thread_id")
    copies = (
        copies.filter(~pl.col("key").is_in(copies["former_key"].drop_nulls().implode()))
        .join(places, on="part", maintain_order="left")
        # Times can run backwards, so they order only the pieces of a thread that lies in several files.
        .with_columns(reached=pl.col("at").cum_max().forward_fill().over("rank"))
        .sort("rank", maintain_order=True)
    )
    fullest = pl.col("output_tokens").fill_null(-1).arg_max()
    completed = (
        copies.filter(pl.col("key").is_duplicated())
        .group_by("key")
        .agg(pl.col(_TOKENS).get(fullest), pl.col("stop_reason").first(ignore_nulls=True))
    )
    return (
        copies.filter(pl.col("key").is_first_distinct())
        .update(completed, on="key")
        .sort("thread_id", "reached", maintain_order=True)
        .with_row_index("order")
        .with_columns(
            turn=pl.int_range(pl.len()).over("thread_id"),
            prompt=pl.col("new_prompts").cum_sum().over("thread_id"),
        )
    )


def _calls(facts: Facts, parts: pl.DataFrame) -> pl.DataFrame:
    """Each call once. One with no result takes that of a copy, or else a stray one."""
    places = parts.select("part", "rank", "path", home="thread_id")
    copies = facts.calls.join(places, on="part").sort("rank", "place")
    calls = copies.filter(pl.col("key").is_first_distinct())
    is_open = pl.col("result_line").is_null()
    open_calls = calls.filter(is_open)
    from_copies = copies.filter(~is_open, pl.col("key").is_in(open_calls["key"].implode()))
    from_strays = _claimed(calls, facts.strays.join(places, on="part").sort("rank", "place"))
    answers = pl.concat([from_copies.select("key", *ANSWER), from_strays]).unique("key", keep="first")
    completed = open_calls.drop(ANSWER).join(answers, on="key", how="left")
    return pl.concat([calls.filter(~is_open), completed.select(calls.columns)])


def _claimed(calls: pl.DataFrame, strays: pl.DataFrame) -> pl.DataFrame:
    """Stray results by the key of their call: the latest before them that has their id."""
    # The API's ids are unique everywhere; a gateway's mean something only in their thread.
    is_unique = pl.col("call_id").str.contains("^(srv|mcp)?toolu_")
    scope = pl.when(is_unique).then(pl.lit("")).otherwise("home")
    returned = pl.when(~is_unique).then("returned_at").dt.epoch().fill_null(2**62)
    candidates = calls.filter(pl.col("call_id").is_in(strays["call_id"].implode())).select(
        "key", "call_id", scope=scope, time=pl.col("called_at").dt.epoch().fill_null(0)
    )
    return (
        strays.with_columns(scope=scope, time=returned)
        .sort("time", maintain_order=True)
        .join_asof(
            candidates.sort("time", maintain_order=True),
            on="time",
            by=["call_id", "scope"],
            check_sortedness=False,
        )
        .drop_nulls("key")
        .select("key", *ANSWER)
    )


def _finished(calls: pl.DataFrame, error_pattern: re.Pattern[str] | None) -> pl.DataFrame:
    text, is_error = pl.col("error_text"), pl.col("is_error")
    if error_pattern is not None:
        unjudged = calls.select(pl.when(is_error.is_null()).then(text)).to_series()
        found = [None if result is None else bool(error_pattern.search(result)) for result in unjudged]
        calls = calls.with_columns(is_error.fill_null(pl.Series(found, dtype=pl.Boolean)))
    asked_for = calls.filter(
        pl.col("call_id").is_in(calls["parent_call_id"].drop_nulls().unique().implode())
    ).select(
        "session_id",
        parent_call_id="call_id",
        asked_for=pl.col("input").str.json_path_match("$.subagent_type"),
    )
    parent = ["session_id", "parent_call_id"]
    return (
        calls.join(asked_for.unique(parent, keep="none"), on=parent, how="left", maintain_order="left")
        .with_columns(
            agent_type=pl.coalesce("agent_type", "asked_for"),
            seq=pl.int_range(pl.len()).over("thread_id"),
            tool_seq=pl.int_range(pl.len()).over("thread_id", "tool"),
            answered=pl.col("result_line").is_not_null(),
            error_text=pl.when(is_error).then(text),
        )
        .with_columns(exit_code=text.str.extract(r"^(?:Error: )?Exit code:? (-?\d{1,10})\b").cast(pl.Int64))
    )
