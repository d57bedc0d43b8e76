"""Chains of a failure and its retries, and how they ended."""

import polars as pl

from retrykit.analysis.arguments import HIDES_ITS_RETRY, as_polars, classified, marked
from retrykit.analysis.input_diffs import describe_changes
from retrykit.frames import Frame
from retrykit.retries import OVERLAP, last_attempts
from retrykit.tables.schema import CALLS

_CALL = ["thread_id", "seq"]
_KEY = ["thread_id", "episode"]
_PLACE = ["path", "line", "project", "session_id"]
_CAUSE = ["tool", "error_class", "is_fault", "error_signature", "error_text"]
_MARKS = ["is_retry", "retry_rule", "retry_seq"]


def episodes(calls: Frame, rule: str | None = None) -> pl.DataFrame:
    """A row per chain of a failure and its retries, placed and classed by its first failure.

    Failures that lead to the same retry share an episode, so every failed call is in exactly one.
    `attempts` counts its calls, and `turns` is how many turns after the first its last one came.
    `outcome` is `recovered` if the last attempt worked; `failed` or `not_retried` if it failed and the
    thread went on to other things; `unknown` if the calls end first, or the log lacks that attempt's
    outcome or the input that `intent` needs.
    A recovered episode has a `working_input`, and its `changes` from the `failed_input`.
    Labels and other columns of your own come last, with the values of the first failure. One whose name is
    taken, such as `outcome`, becomes `own_outcome`.

    >>> found = rk.episodes(rk.load(rk.datasets.path("parameter-shape")).calls)
    >>> found.select("line", "attempts", "outcome", "changes").rows()
    [(45, 2, 'recovered', 'offset: [447, 525] → 447, limit added')]
    """
    calls = as_polars(calls, needs=["thread_id", "seq", "turn", "tool", "is_error", "input"])
    attempts = episode_attempts(_marked_with_successes(calls, rule))
    absent = [name for name in (*_PLACE, "error_text") if name not in attempts]
    attempts = attempts.with_columns(pl.lit(None, CALLS[name].dtype).alias(name) for name in absent)
    ends = calls.group_by("thread_id").agg(last_turn=pl.col("turn").max())
    last = (
        attempts.unique(_KEY, keep="last")
        .join(ends, on="thread_id")
        .select(*_KEY, "input", "turn", attempts="attempt", outcome=_outcome(), last_seq="seq")
    )
    first = attempts.filter(attempt=1).select(*_PLACE, *_KEY, "seq", *_CAUSE, "turn", "input")
    found = first.join(last, on=_KEY, suffix="_last", maintain_order="left").select(
        *_PLACE,
        "thread_id",
        "seq",
        *_CAUSE,
        "attempts",
        (pl.col("turn_last") - pl.col("turn")).alias("turns"),
        "outcome",
        "last_seq",
        failed_input="input",
        working_input=pl.when(outcome="recovered").then("input_last"),
    )
    pairs = found.select("failed_input", "working_input").iter_rows()
    changes = [None if None in pair else describe_changes(*pair) for pair in pairs]
    found = found.with_columns(pl.Series("changes", changes, pl.String))
    own = [name for name in calls.columns if name not in {*CALLS, *_MARKS, *_CAUSE}]
    labels = calls.select(*_CALL, *own).rename({name: f"own_{name}" for name in own if name in found})
    return found.join(labels, on=_CALL, how="left", maintain_order="left")


def recovery(calls: Frame, rule: str | None = None) -> pl.DataFrame:
    """A row per attempt number, from 2, the first retry: is one more try still worth making?

    So many `episodes` made that attempt; it `recovered` some, and for some its outcome is `unknown`.
    `recovery_rate` is the share that recovered of the rest, with a 95% interval that allows for sessions.
    Failures that share a retry count as one attempt.

    >>> by_attempt = rk.recovery(rk.load(rk.datasets.path("mixed-tools")).calls)
    >>> by_attempt.select("attempt", "episodes", "recovered", "recovery_rate").rows()
    [(2, 2, 2, 1.0)]
    """
    from retrykit.analysis.stats.intervals import estimate  # numpy is slow to import, and `causes` needs none

    calls = _marked_with_successes(as_polars(calls, needs=["thread_id", "seq", "is_error"]), rule)
    chained = _chained(calls)
    session = "session_id" if "session_id" in calls else "thread_id"
    worked = pl.col("worked")
    retries = (
        chained.select(*_KEY, seq="retry_seq", session=session)
        .drop_nulls("seq")
        .unique()
        .join(chained.select(*_CALL, worked=~pl.col("is_error")), on=_CALL, how="left")
        .with_columns(group=pl.col("seq").rank("ordinal").over(_KEY).cast(pl.Int64) + 1)
    )
    tally = retries.group_by("group", "session").agg(
        pl.len(), trials=worked.count().cast(pl.Int64), events=worked.sum().cast(pl.Int64)
    )
    counts = tally.group_by("group").agg(pl.col("len", "trials", "events").cast(pl.Int64).sum())
    return (
        counts.join(estimate(tally), on="group", how="left")
        .select(
            attempt="group",
            episodes="len",
            unknown=pl.col("len") - pl.col("trials"),
            recovered="events",
            recovery_rate="rate",
            recovery_rate_low="low",
            recovery_rate_high="high",
        )
        .sort("attempt")
    )


def episode_attempts(calls: pl.DataFrame) -> pl.DataFrame:
    """Those of these marked calls that are in an episode, classified and ordered by thread and `seq`.

    `episode` is the `seq` of its first failure, and `attempt` counts from 1.
    """
    return classified(_chained(calls))


def _marked_with_successes(calls: pl.DataFrame, rule: str | None) -> pl.DataFrame:
    calls = marked(calls, rule)
    if calls["is_error"].all(ignore_nulls=False):
        retries = calls.select("thread_id", seq="retry_seq").drop_nulls()
        if retries.join(calls, on=_CALL, how="anti").height:
            raise ValueError("These are only the failed calls, so none could recover: pass the others too.")
    return calls


def _chained(calls: pl.DataFrame) -> pl.DataFrame:
    retries = calls.select("thread_id", seq="retry_seq").drop_nulls()
    failures = calls.filter("is_error").select(_CALL)
    chained = calls.join(pl.concat([failures, retries]), on=_CALL, how="semi").sort(_CALL)
    if chained.n_unique(_CALL) < chained.height:
        raise ValueError(OVERLAP)
    return chained.with_columns(episode=last_attempts(chained).cast(pl.Int64)).with_columns(
        episode=pl.col("seq").min().over(_KEY), attempt=pl.int_range(1, pl.len() + 1).over(_KEY)
    )


def _outcome() -> pl.Expr:
    """How an episode ended, from its last attempt. That has a `retry_seq` only if a filter cut the chain."""
    unseen = pl.col("is_error").is_null() | pl.col("retry_seq").is_not_null() | HIDES_ITS_RETRY
    return (
        pl.when(~pl.col("is_error"))
        .then(pl.lit("recovered"))
        .when(unseen | (pl.col("turn") == pl.col("last_turn")))
        .then(pl.lit("unknown"))
        .when(pl.col("attempt") > 1)
        .then(pl.lit("failed"))
        .otherwise(pl.lit("not_retried"))
    )
