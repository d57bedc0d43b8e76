"""Calls that are repeated to no purpose."""

import polars as pl

from retrykit.symptoms.history import History, findings, first_of_each, quoted

LONGEST_CYCLE = 5
IS_EMPTY = pl.col("result_preview").str.contains(
    r'(?i)^\s*(|""|null|none|\[\s*\]|\{\s*\}|\{\s*"\w+":\s*(\[\s*\]|null)(,\s*"\w+":\s*0)?\s*\}'
    r"|no (\w+ found|results|matches)\.?|\(.*no (output|content)\))\s*$"
)


def loop(history: History) -> pl.DataFrame:
    """The same whole input gets the same result time after time, alone or in a cycle of calls."""
    step = pl.struct("thread_id", "tool", "input_hash", "result_hash", "is_error", "rewound_at").hash()
    calls = history.own_calls.filter(
        pl.struct("turn", step=step).is_first_distinct()
    )  # siblings are no repeats
    # Parallel calls have no order, so each turn's are put in the order in which they were first made.
    calls = calls.sort(pl.col("thread_id").rle_id(), "turn", pl.col("seq").min().over(step), "seq")
    steps = calls.select(
        "is_error",
        "prompt",
        step=pl.when(pl.col("result_hash").is_not_null(), ~pl.col("is_polling")).then(step),
    ).with_row_index("row")
    limits, period = history.limits, pl.col("period")
    alone = pl.when("is_error").then(limits.loop_error_repeats).otherwise(limits.loop_repeats)
    loops = (
        pl.concat(_periodic(steps, length) for length in range(1, LONGEST_CYCLE + 1))
        .filter(pl.col("count") >= pl.when(period == 1).then(alone).otherwise(limits.cycle_repeats))
        .sort("start", "end", descending=[False, True])
        .filter(pl.col("end") > pl.col("end").cum_max().shift(fill_value=0))  # not inside a longer loop
    )
    tools = calls["tool"].to_list()
    cycles = [
        " → ".join(tools[start : start + n]) for start, n in loops.select("start", "period").iter_rows()
    ]
    rows = calls[loops["start"]].with_columns(
        *loops.select("period", "count", "last_prompt"), cycle=pl.Series(cycles, dtype=pl.String)
    )
    what = (
        pl.when(period == 1)
        .then(pl.format("The same call and result {} times running", "count"))
        .otherwise(pl.format("{} with the same results {} times over", quoted("cycle"), "count"))
    )
    spoke = (
        pl.when(pl.col("last_prompt") > pl.col("prompt"))
        .then(pl.lit(", across prompts"))
        .otherwise(pl.lit(""))
    )
    return findings(
        rows,
        pl.format("{}{}: {} gave {}", what, spoke, quoted("input"), quoted("result_preview")),
        "Make the result say what to do next, say in the task what done looks like, and cap the turns.",
    )


def _periodic(steps: pl.DataFrame, period: int) -> pl.DataFrame:
    """Each stretch of calls that repeats every `period` rows, and is no shorter cycle as well."""

    def repeats(lag: int) -> pl.Expr:
        return (pl.col("step") == pl.col("step").shift(lag)).fill_null(False)

    shorter = {f"lag {lag}": repeats(lag) for lag in range(1, period) if period % lag == 0}
    return (
        steps.with_columns(**shorter, stretch=(~repeats(period)).cum_sum())
        .filter(repeats(period))
        .group_by("stretch")
        .agg(
            pl.col("is_error").first(),
            start=pl.col("row").first() - period,
            end=pl.col("row").last(),
            count=pl.len() // period + 1,
            last_prompt=pl.col("prompt").last(),
            is_shorter=pl.any_horizontal(False, *(pl.col(lag).all() for lag in shorter)),
        )
        .filter(~pl.col("is_shorter"))
        .with_columns(period=period)
    )


def unchanged_retry(history: History) -> pl.DataFrame:
    """An error that waiting cannot cure is tried again as it was, and comes back."""
    is_permanent = pl.col("is_fault") & ~pl.col("error_class").is_in(["transient", "harness"])
    comes_back = pl.col("error_signature") == pl.col("next_error_signature")  # perhaps with a new request id
    rows = _repeated(history.own_calls).filter(is_permanent, comes_back)
    return findings(
        first_of_each(rows, "action"),
        pl.format("Sent again unchanged after {}: {}", quoted("error_text"), quoted("input")),
        "Say in the error that the same call will fail again, and what to change.",
    )


def empty_result(history: History) -> pl.DataFrame:
    """A result says nothing, and the next turn asks the same again."""
    rows = _repeated(history.own_calls).filter(
        IS_EMPTY,
        pl.col("is_error").ne_missing(True),
        pl.col("next_turn") == pl.col("turn") + 1,
    )
    return findings(
        first_of_each(rows, "action"),
        pl.format("Asked again after the result '{}': {}", quoted("result_preview"), quoted("input")),
        "Return a sentence in place of nothing: what was searched, that it worked, and what to try next.",
    )


def _repeated(calls: pl.DataFrame) -> pl.DataFrame:
    """Calls that a later turn makes again, before the person speaks or anything else is changed."""
    calls = calls.with_columns(earlier_changes=pl.col("changes").shift(fill_value=0))
    same = ["thread_id", "prompt", "action"]
    following = pl.col("turn", "error_signature", "earlier_changes").shift(-1).over(same).name.prefix("next_")
    return (
        calls.filter(pl.struct(same).is_duplicated(), ~pl.col("is_polling"))
        .with_columns(following)
        .filter(pl.col("next_turn") > pl.col("turn"), pl.col("next_earlier_changes") == pl.col("changes"))
    )
