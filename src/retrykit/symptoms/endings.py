"""Work that broke off."""

from datetime import timedelta

import polars as pl

from retrykit.symptoms.history import History, findings, first_of_each, in_thread, quoted

_CUT_OFF = ["max_tokens", "length", "model_context_window_exceeded"]
_NO_TIMES = "the log ends there and has no times, so it may still be being written"


def unanswered(history: History) -> pl.DataFrame:
    """A call has no result, and none is on its way."""
    turns = _with_endings(history).select("thread_id", "turn", "is_last", "is_live", "ending")
    rows = (
        history.own_calls.filter(~pl.col("answered"))
        .join(_damaged(history), on=["thread_id", "turn"], how="anti", maintain_order="left")
        .join(turns, on=["thread_id", "turn"], maintain_order="left")
        .with_columns(went_on=~pl.col("is_last"))
        .filter(~pl.col("is_hosted"), pl.col("went_on") | ~(pl.col("is_live") | pl.col("asks_person")))
    )
    fate = (
        pl.when("went_on")
        .then(pl.lit("the thread went on, so it was never sent or never logged"))
        .otherwise("ending")
    )
    advice = (
        pl.when("went_on")
        .then(pl.lit("Append one result for every call before the next request, and log it."))
        .otherwise(
            pl.lit("If the agent died here, catch what the tool raises and return it with is_error set.")
        )
    )
    return findings(
        first_of_each(rows, "went_on"), pl.format("No result; {}: {}", fate, quoted("input")), advice
    )


def stopped_early(history: History) -> pl.DataFrame:
    """A response runs into its token limit, or is paused and never continued."""
    reason = pl.col("stop_reason")
    is_paused, went_on = reason == "pause_turn", pl.col("went_on")
    rows = (
        _with_endings(history)
        .with_columns(went_on=in_thread("prompt", -1).eq_missing(pl.col("prompt")))
        .filter(reason.is_in(_CUT_OFF) | is_paused & ~went_on & ~(pl.col("is_last") & pl.col("is_live")))
    )
    fate = (
        pl.when(went_on)
        .then(pl.lit("the agent went on"))
        .when(~pl.col("is_last"))
        .then(pl.lit("nothing followed until the person spoke"))
        .when(is_paused)
        .then("ending")
        .otherwise(pl.lit("it is the last of its thread"))
    )
    advice = (
        pl.when(is_paused)
        .then(pl.lit("On pause_turn, append the response as it is and send the request again."))
        .otherwise(
            pl.lit("Check stop_reason on every turn; allow more tokens, or ask for the work in parts.")
        )
    )
    return findings(
        first_of_each(rows, "stop_reason"),
        pl.format("Turn {} ended with {}; {}", "turn", reason, fate),
        advice,
    )


def _damaged(history: History) -> pl.DataFrame:
    """The turns whose results may be on a line that could not be read: one before the thread's next turn."""
    lost = pl.col("lost").fill_null(pl.col("line"))  # a problem with no line is of the whole file
    next_line = pl.when(in_thread("path", -1) == pl.col("path")).then(in_thread("line", -1))
    return (
        history.turns.with_columns(next_line=next_line)
        .join(history.calls.filter(~pl.col("answered")), on=["thread_id", "turn"], how="semi")
        .join(history.problems.select("path", lost="line"), on="path")
        .filter(lost.is_between(pl.col("line"), pl.col("next_line").fill_null(lost)))
    )


def _with_endings(history: History) -> pl.DataFrame:
    """The turns, with whether each `is_last`, whether its session `is_live`, and that `ending` in words."""
    times = [history.turns.select("session_id", "at"), history.calls.select("session_id", at="returned_at")]
    # By session, since a parent is silent for as long as its subagent works.
    latest = pl.concat(times).group_by("session_id").agg(latest=pl.col("at").max())
    silence = pl.format(
        "the log is silent since {} UTC, so the agent stopped or this is a copy made mid-run",
        pl.col("latest").dt.strftime("%Y-%m-%d %H:%M"),
    )
    quiet = (pl.lit(history.now) - pl.col("latest")) / timedelta(minutes=1)
    return history.turns.join(latest, on="session_id", how="left", maintain_order="left").with_columns(
        is_last=in_thread("turn", -1).is_null(),
        is_live=(quiet < history.limits.quiet_minutes).fill_null(False),
        ending=silence.fill_null(_NO_TIMES),
    )
