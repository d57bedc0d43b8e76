"""Which tool the model picks, and how many at a time."""

import polars as pl

from retrykit.symptoms.history import History, findings, first_of_each, quoted
from retrykit.symptoms.repeats import IS_EMPTY

# Errors that a wrong choice of tool can cause, as a timeout or a missing login cannot.
_WRONG_TOOL = ["invalid_input", "not_found", "other"]


def confused_tools(history: History) -> pl.DataFrame:
    """One tool fails, and in the next turn another of its kind succeeds on the same target."""
    same = ["thread_id", "prompt", "target"]
    worked = history.own_calls.filter(~pl.col("is_error"), ~IS_EMPTY)
    others = worked.select(*same, "is_lookup", turn=pl.col("turn") - 1, other="tool")
    key = [*same, "is_lookup", "turn"]
    rows = (
        history.own_calls.filter(pl.col("error_class").is_in(_WRONG_TOOL), pl.col("command").is_null())
        # If the first tool ever works on that target, it was the right one.
        .join(worked, on=["thread_id", "tool", "target"], how="anti", maintain_order="left")
        .join(others.unique(key, keep="first"), on=key, maintain_order="left")
    )
    return findings(
        first_of_each(rows, "tool", "other"),
        pl.format("{} then worked on {}, after: {}", quoted("other"), quoted("target"), quoted("error_text")),
        "Say in each description when to use the other tool, name it in the error, or merge the two.",
    )


def serial_lookups(history: History) -> pl.DataFrame:
    """One tool looks up one thing a turn, though no answer was needed to ask the next."""
    result, target = pl.col("result_preview"), pl.col("target")
    name = target.str.extract(r"([^/\\]*)$")
    is_plain = (
        pl.col("is_lookup")
        & ~pl.col("is_polling")
        & pl.col("command").is_null()
        & ~pl.col("words").str.contains(r"\b(search|grep|glob|find)\b")  # each search refines the last
        & pl.col("answered")
        & pl.col("is_error").ne_missing(True)
        & ~pl.col("input").str.contains(r'(?i)"\w*(page|cursor|offset)\w*":')
        & ~IS_EMPTY
        & ~pl.struct("thread_id", "turn").is_duplicated()
        & pl.struct("thread_id", "prompt", "tool", "target").is_first_distinct()
        & target.is_not_null()
    )
    # Only the ends of a long result are kept, so its silence about the next target proves nothing.
    is_whole = result.str.len_bytes() == pl.col("result_bytes")
    was_listed = pl.col("listing").str.contains(name, literal=True)
    is_unprompted = is_whole.shift() & ~result.shift().str.contains(name, literal=True)
    rows = (
        history.own_calls.with_columns(is_plain=is_plain, listing=result.shift())
        .with_columns(run=pl.struct("thread_id", "prompt", "tool", "is_plain").rle_id())
        .filter("is_plain")
        .with_columns(pl.col("listing").first().over("run"))
        .with_columns(breaks=(~(was_listed | is_unprompted).fill_null(False)).cum_sum())
        .with_columns(last=target.last().over("run", "breaks"))
    )
    return findings(
        first_of_each(rows, "run", "breaks").filter(pl.col("count") >= history.limits.serial_turns),
        pl.format(
            "{} turns for look-ups that could share one, from {} to {}",
            "count",
            quoted("target"),
            quoted("last"),
        ),
        "Tell the model that independent look-ups can go in one turn, or let the tool take a list.",
    )


def split_results(history: History) -> pl.DataFrame:
    """The results of parallel calls go back in several messages."""
    return findings(
        first_of_each(history.turns.filter(pl.col("result_messages") > 1, pl.col("calls") > 1)),
        pl.format("The results of {} parallel calls went back in {} messages", "calls", "result_messages"),
        "Return all of a turn's results in one user message, or the model learns to call one at a time.",
    )
