"""Subagents in each other's way."""

import polars as pl

from retrykit.inputs import files_of
from retrykit.symptoms.history import History, findings, first_of_each, quoted


def duplicate_work(history: History) -> pl.DataFrame:
    """Much of what a subagent does, one that began before it does too, with the same result."""
    same = ["session_id", "action", "result_hash"]
    rows = (
        _by_the_clock(history.own_calls.filter("answered", ~pl.col("is_polling")))
        .sort(pl.col("clock").min().over("thread_id"), "thread_id", maintain_order=True)
        .unique(["thread_id", *same], keep="first", maintain_order=True)
        .with_columns(calls=pl.len().over("thread_id"), other=pl.col("agent_id").first().over(same))
        .filter(pl.col("other") != pl.col("agent_id"))
    )
    count, limits = pl.col("count"), history.limits
    return findings(
        first_of_each(rows).filter(
            count >= limits.duplicate_calls, count >= limits.duplicate_share * pl.col("calls")
        ),
        pl.format(
            "Other subagents also made {} of its {} distinct calls, such as {} in {}",
            count,
            "calls",
            quoted("input"),
            quoted("other"),
        ),
        "Give each subagent its own part of the task, and hand over what is known already.",
    )


def edit_conflict(history: History) -> pl.DataFrame:
    """Two subagents that are at work at the same time edit one file."""
    clock, task = pl.col("clock"), ["thread_id", "prompt"]
    rows = (
        _by_the_clock(history.calls)
        .with_columns(began=clock.min().over(task), ended=clock.max().over(task))
        .filter("is_edit", "answered", pl.col("is_error").ne_missing(True))
        .with_columns(file=pl.col("input").map_elements(files_of, pl.List(pl.String)))  # a patch has several
        .explode("file")
        .with_columns(pl.col("agent_id", "ended").shift().over("session_id", "file").name.prefix("other_"))
        .filter(pl.col("other_agent_id") != pl.col("agent_id"), pl.col("other_ended") >= pl.col("began"))
        .with_columns(count=pl.len().over("session_id", "file"))
        .unique(["session_id", "file"], keep="first")
    )
    return findings(
        rows,
        pl.format(
            "Edited {} after {} had, while both were at work", quoted("file"), quoted("other_agent_id")
        ),
        "Give each file one owner, or each subagent a worktree of its own.",
    )


def _by_the_clock(calls: pl.DataFrame) -> pl.DataFrame:
    """Subagents' calls in order of time. A log without times interleaves them, so its lines serve."""
    has_times = pl.col("called_at").is_not_null().all().over("session_id")
    is_one_file = pl.col("path").n_unique().over("session_id") == 1
    clock = pl.when(has_times).then(pl.col("called_at").dt.epoch()).when(is_one_file).then("line")
    return calls.drop_nulls("agent_id").with_columns(clock=clock).sort("clock", maintain_order=True)
