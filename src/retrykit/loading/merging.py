"""Joins what all the files say into one corpus: each call and response once, in order."""

import re

import polars as pl

from retrykit.loading.facts import ANSWER, FILE_NAME, Facts
from retrykit.loading.outcomes import with_outcomes
from retrykit.loading.overlaps import split_traces, with_shared_keys
from retrykit.loading.projects import with_projects
from retrykit.readers.expressions import (
    AGENT_ASKED_FOR,
    FLAGS,
    HAS_ANTHROPIC_ID,
    IN_SPANS,
    SAVED_AS_LISTS,
    SERVER,
)
from retrykit.readers.rows import EMPTY_LIST, ORDINARY, OUTCOME
from retrykit.tables import Corpus
from retrykit.tables.schema import CALLS, LOGGED, PROBLEMS, TURNS

_TOKENS = [name for name in TURNS if name.endswith("_tokens")]
_USAGE = [*_TOKENS, "speed", "service_tier", "iterations", "inference_geo"]


def merge(facts: Facts, error_pattern: re.Pattern[str] | None = None) -> Corpus:
    facts = with_shared_keys(facts)
    parts = _ranked(with_projects(_with_empty_runs(facts)))
    threads = _threads(parts, facts.calls)
    turns = _turns(facts, parts)
    turns = turns.hstack(_looked_up(turns["thread_id"], threads))
    # Only row numbers are joined and sorted: the wide tables are gathered once, at the end.
    chosen = (
        _chosen_calls(facts, parts)
        .join(turns.select(turn_key="key").with_row_index("turn_row"), on="turn_key")
        .sort("turn_row", "rank", "position")
    )
    answers = pl.concat([facts.calls.select(ANSWER), facts.strays.select(ANSWER)])
    calls = pl.DataFrame(
        [
            *_gathered(
                facts.calls.drop(*ANSWER, "part", "turn_key", "position", "rewound_by"), chosen["row"]
            ),
            *_gathered(answers.drop("returned_at"), chosen["answer_row"]),
            answers["returned_at"][chosen["return_row"]],
            *turns.select(*threads.columns, "turn", "prompt", "model")[chosen["turn_row"]],
            parts["path"][chosen["rank"]],
        ]
    )
    counts = chosen["turn_row"].value_counts()
    turns = turns.with_columns(
        calls=pl.row_index().replace_strict(
            counts["turn_row"], counts["count"], default=0, return_dtype=pl.Int64
        )
    )
    problems = pl.concat([facts.problems, split_traces(facts)]).unique().sort(list(PROBLEMS))
    calls = _with_rewinds(_with_derived_columns(with_outcomes(calls, error_pattern)), facts.calls)
    return Corpus(calls.select(*CALLS), turns.select(*TURNS), problems, _logged(facts, parts, turns))


def _gathered(table: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    """`table[rows]`. Gathering from many chunks would copy all the text."""
    return table.rechunk()[rows]


def _looked_up(keys: pl.Series, table: pl.DataFrame) -> pl.DataFrame:
    """For each key, the other columns of its row in `table`."""
    return keys.to_frame().join(table, on=keys.name, how="left", maintain_order="left").drop(keys.name)


def _with_empty_runs(facts: Facts) -> pl.DataFrame:
    """The parts, where a file that holds only `[]` takes the format of the logs around it, or is dropped.

    It is a run if a log has the same name (`7/log.json`), or if a log lies beside it and its name is unique.
    """
    format, name, folder = pl.col("format"), FILE_NAME, pl.col("path").str.strip_suffix(FILE_NAME)
    only_once = facts.files.select(name.filter(name.is_unique())).to_series()
    usual = format.filter(SAVED_AS_LISTS).min()
    around = pl.coalesce(usual.over(name), pl.when(name.is_in(only_once.implode())).then(usual.over(folder)))
    parts = facts.parts.with_columns(format=pl.when(format == EMPTY_LIST).then(around).otherwise(format))
    return parts.filter(format.is_not_null() | facts.parts["format"].is_null())


def _ranked(parts: pl.DataFrame) -> pl.DataFrame:
    """Of several copies, the one in the part of lowest `rank` counts.

    That is in the session that ends first; there, in the main thread; there, in the fullest file.
    Spans record the least, so they come last.
    """
    ended_at = pl.col("ended_at").max()
    order = [
        IN_SPANS.fill_null(False),
        ended_at.over("session_id"),
        "session_id",
        pl.col("agent_id").is_not_null(),
        ended_at.over("thread_id"),
        "thread_id",
        -pl.col("records"),
        "path",
        -pl.col("modified"),
        "part",
    ]
    return parts.sort(order, nulls_last=True).with_row_index("rank")


def _threads(parts: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """A row per thread. A subagent of no stated type has the one that its parent's call asked for."""
    is_parent = pl.col("call_id").is_in(parts["parent_call_id"].drop_nulls().implode())
    parents = calls.select("call_id", "input").filter(is_parent)
    asked_for = (
        parents.select(parent_call_id="call_id", asked_for=AGENT_ASKED_FOR)
        .unique()
        .unique("parent_call_id", keep="none")  # a reused id with several meanings tells nothing
    )
    known = pl.col("session_id", "agent_id", "agent_type", "parent_call_id", "project")
    return (
        parts.with_columns(pl.col("project").first(ignore_nulls=True).over("session_id"))
        .group_by("thread_id")
        .agg(known.first(ignore_nulls=True))
        .join(asked_for, on="parent_call_id", how="left")
        .with_columns(agent_type=pl.coalesce("agent_type", "asked_for"))
        .drop("asked_for")
    )


def _logged(facts: Facts, parts: pl.DataFrame, turns: pl.DataFrame) -> pl.DataFrame:
    """A row per session, but for those whose every response is a copy of another session's."""
    formats = facts.calls.select("part", called="format").unique("part", keep="first")  # for version 1
    has_turns = pl.col("part").is_in(facts.turns["part"].unique().implode())
    owns_turns = pl.col("session_id").is_in(turns["session_id"].unique().implode())
    return (
        parts.filter(owns_turns | ~has_turns.any().over("session_id"))
        .join(formats, on="part", how="left", maintain_order="left")
        .with_columns(format=pl.coalesce("format", "called"))
        .group_by("session_id")
        .agg(pl.col("format", "path", "project", "fields").first(ignore_nulls=True))
        .select(*LOGGED)
        .sort("session_id")
    )


def _turns(facts: Facts, parts: pl.DataFrame) -> pl.DataFrame:
    """Each turn once, in order, with the tokens of the copy that has the most output."""
    copies = facts.turns
    # A copy that ends before a conversation's first call has its turns under their former keys: drop it.
    outgrown = (
        copies.select("former_key")
        .drop_nulls()
        .join(facts.calls.select(former_key="turn_key"), on="former_key", how="anti")
    )
    # Times can run backwards, so they order only the pieces of a thread that lies in several files.
    # A piece with no times goes by when its file was written, and then by its name.
    reached = (pl.col("at").dt.epoch() * 1000).cum_max().forward_fill().backward_fill().over("rank")
    chosen = (
        copies.select("key", "at", "output_tokens", "stop_reason")
        .hstack(_looked_up(copies["part"], parts.select("part", "rank", "thread_id", "path", "modified")))
        .with_row_index("row")
        .filter(~pl.col("key").is_in(outgrown["former_key"].implode()))
        .with_columns(
            reached=pl.coalesce(reached, "modified"), untimed=pl.when(reached.is_null()).then("path")
        )
        .sort("rank", "row")
        .group_by("key", maintain_order=True)
        .agg(
            pl.col("row", "thread_id", "path", "reached", "untimed").first(),
            pl.col("stop_reason").first(ignore_nulls=True),
            fullest_row=pl.col("row").get(pl.col("output_tokens").fill_null(-1).arg_max()),
        )
        .sort("thread_id", "reached", "untimed", maintain_order=True)
    )
    return (
        _gathered(copies.drop(*_USAGE, "part", "former_key", "history", "stop_reason"), chosen["row"])
        .with_columns(
            *_gathered(copies.select(_USAGE), chosen["fullest_row"]),
            *chosen.select("thread_id", "path", "stop_reason"),
        )
        .with_columns(
            turn=pl.int_range(pl.len()).over("thread_id"),
            prompt=pl.col("new_prompts").cum_sum().over("thread_id"),
        )
    )


def _chosen_calls(facts: Facts, parts: pl.DataFrame) -> pl.DataFrame:
    """The `row` of each call, and the `answer_row` of its own result, a copy's, or a stray one.

    Its `return_row` is that of the result that the agent waited for, which a later outcome is not.
    """
    of_parts = parts.select("part", "rank", "thread_id")

    def in_order(table: pl.DataFrame, *columns: str, first_row: int = 0) -> pl.DataFrame:
        standing = pl.col("standing").fill_null(ORDINARY)
        table = table.select("position", "call_id", standing, *columns).hstack(
            _looked_up(table["part"], of_parts)
        )
        return table.with_row_index("row", first_row).sort("rank", "position")

    copies = in_order(facts.calls, "key", "turn_key", "called_at", "result_line")
    calls = copies.filter(pl.col("key").is_first_distinct())
    strays = _strays_by_call(copies, in_order(facts.strays, "returned_at", first_row=copies.height))
    is_answered = pl.col("result_line").is_not_null()
    is_settled = is_answered & (pl.col("standing") == ORDINARY)
    in_doubt = pl.concat([calls.filter(~is_settled)["key"], strays["key"]])
    results = copies.filter(is_answered, pl.col("key").is_in(in_doubt.implode())).select(strays.columns)
    best = (
        pl.concat([results, strays])
        .sort("standing", descending=True, maintain_order=True)
        .group_by("key")
        .agg(
            answer_row=pl.first("row"), return_row=pl.col("row").filter(pl.col("standing") != OUTCOME).first()
        )
    )
    return calls.hstack(_looked_up(calls["key"], best)).select(
        "row", "turn_key", "rank", "position", pl.col("answer_row", "return_row").fill_null(pl.col("row"))
    )


def _strays_by_call(calls: pl.DataFrame, strays: pl.DataFrame) -> pl.DataFrame:
    """Stray results by the key of their call: the latest before them that has their id."""
    scope = pl.when(HAS_ANTHROPIC_ID).then(pl.lit("")).otherwise("thread_id")
    returned = pl.when(~HAS_ANTHROPIC_ID).then("returned_at").dt.epoch().fill_null(2**62)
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
        .select("key", "row", "standing")
    )


def _with_rewinds(calls: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
    """A rewind counts only in its own thread: a fork's rewind hides nothing from the original."""
    reverts = calls.select("thread_id", "reverts_to", rewound_by="key", at="seq").drop_nulls()
    reverted = (
        calls.select("thread_id", "key", "seq", "ordinal")
        .join(reverts, on="thread_id")
        .filter(pl.col("seq") < pl.col("at"), pl.col("ordinal") >= pl.col("reverts_to"))
    )
    rewinds = pl.concat(table.select("key", "rewound_by").drop_nulls() for table in (copies, reverted))
    positions = calls.select("key", "thread_id", "seq")
    first = (
        rewinds.join(positions.drop("seq"), on="key")
        .join(positions.rename({"key": "rewound_by"}), on=["rewound_by", "thread_id"])
        .group_by("key")
        .agg(rewound_at=pl.min("seq"))
    )
    return calls.hstack(_looked_up(calls["key"], first))


def _with_derived_columns(calls: pl.DataFrame) -> pl.DataFrame:
    return calls.with_columns(
        *FLAGS,
        SERVER,
        seq=pl.int_range(pl.len()).over("thread_id"),
        tool_seq=pl.int_range(pl.len()).over("thread_id", "tool"),
        answered=pl.col("result_line").is_not_null(),
    )
