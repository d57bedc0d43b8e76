"""Which calls are retries, by five rules. Needs only polars and rapidfuzz, so it can be copied alone."""

import re
from typing import TYPE_CHECKING, TypeAlias, Union

import polars as pl
from rapidfuzz.distance import Indel

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = Union[pl.DataFrame, "pd.DataFrame"]

RULES = ("intent", "next_call", "literal", "repeat", "similar")
WINDOW = 20  # `intent` looks this many calls ahead


def mark_retries(calls: Frame, rule: str = "intent", within: int | None = None) -> pl.DataFrame:
    """`calls`, a row per call, plus `is_retry`, `retry_rule` and `retry_seq`.

    On a failed call, `retry_seq` is the `seq` of the first call that retried it. `retry_rule` names the
    rule on every row. `within` limits how many turns later a retry may come. A call is a retry when:

    - `intent`: it tries again to do what a failed call of that tool was meant to do
    - `next_call`: it is the first call of that tool in a turn after a failure
    - `literal`: any call of that tool failed in an earlier turn
    - `repeat`: the call before it used the same tool, failed or not
    - `similar`: as `repeat`, and the two inputs are at least 0.8 alike

    >>> calls = rk.mark_retries(rk.load(rk.datasets.path("mixed-tools")).calls)
    >>> calls.filter("is_retry").select("tool", "line").rows()
    [('Edit', 77), ('Bash', 228)]
    """
    if rule not in RULES:
        raise ValueError(f"Unknown rule {rule!r}; the rules are {', '.join(RULES)}.")
    calls = _as_polars(calls)
    marks = _marks(_in_runs(calls, inputs=rule in ("intent", "similar")), rule, within).sort("row")
    return calls.with_columns(marks["is_retry"], retry_rule=pl.lit(rule), retry_seq=marks["retry_seq"])


def compare_rules(calls: Frame, within: int | None = None) -> pl.DataFrame:
    """A row per rule: how many `retries` it finds, and how many of those come `after_no_error`.

    Only `repeat` and `similar` can fire after a call that did not fail. Where no outcome is known, the
    counts that depend on one are null.

    >>> rk.compare_rules(rk.load(rk.datasets.path("mixed-tools")).calls).rows()[:4]
    [('intent', 2, 0), ('next_call', 3, 0), ('literal', 17, 0), ('repeat', 28, 27)]
    """
    runs = _in_runs(_as_polars(calls), inputs=True)
    blind = 0 < runs.height == runs["failed"].null_count()
    rows = []
    for rule in RULES:
        fired = _marks(runs, rule, within)["is_retry"]
        if rule in ("repeat", "similar"):
            after_no_error = (fired & ~runs["failed"].shift().fill_null(False)).sum()
            rows.append((rule, fired.sum(), None if blind else after_no_error))
        else:
            rows.append((rule, None, None) if blind else (rule, fired.sum(), 0))
    schema = {"rule": pl.String, "retries": pl.Int64, "after_no_error": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")


def _as_polars(calls: Frame) -> pl.DataFrame:
    if isinstance(calls, pl.DataFrame):
        return calls
    if hasattr(calls, "iloc"):
        return pl.from_pandas(calls)
    hint = ": pass corpus.calls" if hasattr(calls, "calls") else ""
    raise TypeError(f"Expected a polars or pandas DataFrame of calls, not {type(calls).__name__}{hint}.")


def _in_runs(calls: pl.DataFrame, inputs: bool) -> pl.DataFrame:
    """The calls in order, in one `run` per thread and tool, each with the `row` that it came from."""
    place = ["thread_id", "tool", "seq", "turn"]
    needs = [*place, "is_error", *["input"] * inputs]
    if missing := [name for name in needs if name not in calls.columns]:
        raise ValueError(f"No column {', '.join(missing)} in calls; it has {', '.join(calls.columns)}.")
    if gaps := [name for name in place if calls[name].has_nulls()]:
        raise ValueError(f"Every call needs a value in {', '.join(gaps)}.")
    runs = calls.select(
        pl.col("thread_id", "tool").cast(pl.String),
        pl.col("^(seq|turn|tool_seq)$").cast(pl.Int64),
        *[pl.col("input").cast(pl.String).fill_null("")] * inputs,
        failed=pl.col("is_error").cast(pl.Boolean),
        row=pl.int_range(pl.len()),
    ).sort("thread_id", "tool", "seq")
    starts = _starts("thread_id") | _starts("tool")
    runs = runs.with_columns(run=starts.cum_sum(), at=pl.int_range(pl.len()))
    if runs.select((~_starts("run") & ~_starts("seq")).any()).item():
        raise ValueError("Two calls share a thread_id and seq: load all sources in one call of rk.load.")
    place_in_run = pl.col("at") - pl.when(_starts("run")).then("at").forward_fill()
    if "tool_seq" in runs and runs.select((pl.col("tool_seq") != place_in_run).any()).item():
        raise ValueError("Some calls are missing (tool_seq has gaps): mark first, then filter.")
    return runs


def _starts(column: str) -> pl.Expr:
    return pl.col(column).ne_missing(pl.col(column).shift())


def _marks(runs: pl.DataFrame, rule: str, within: int | None) -> pl.DataFrame:
    if within is not None and (isinstance(within, bool) or not hasattr(within, "__index__") or within < 0):
        raise ValueError(f"within is a whole number of turns, or None for no limit; got {within!r}.")
    at, seq, turn, run, failed = (pl.col(name) for name in ("at", "seq", "turn", "run", "failed"))
    reach = float("inf") if within is None else within
    new_turn = _starts("run") | _starts("turn")
    following = pl.when(new_turn).then(at).shift(-1).backward_fill()
    link = pl.when(failed & (run.gather(following) == run) & (turn.gather(following) - turn <= reach))
    link = link.then(following)
    if rule == "intent":
        link = pl.lit(_intent_links(runs.with_columns(following=link), reach))
    fires = at.is_in(link.drop_nulls().implode())
    if rule == "literal":
        latest = pl.when(failed).then(at).forward_fill().shift()
        latest = latest.gather(pl.when(new_turn).then(at).forward_fill())
        fires = (run.gather(latest) == run) & (turn - turn.gather(latest) <= reach)
    elif rule in ("repeat", "similar"):
        fires = ~_starts("run") & (seq.diff() == 1) & (turn.diff() <= reach)
        if rule == "similar":
            texts = runs["input"].to_list()
            flags = runs.select(fires).to_series()
            alike = [bool(flag) and _similar(texts[n - 1], texts[n]) for n, flag in enumerate(flags)]
            fires = pl.lit(pl.Series(alike, dtype=pl.Boolean))
        link = pl.when(failed & fires.shift(-1)).then(at + 1)
    return runs.select("row", is_retry=fires.fill_null(False), retry_seq=seq.gather(link))


def _similar(a: str, b: str) -> bool:
    return Indel.normalized_similarity(a, b, score_cutoff=0.8) > 0


def _intent_links(runs: pl.DataFrame, reach: float) -> pl.Series:
    run, seq, turn, text = (runs[name].to_list() for name in ("run", "seq", "turn", "input"))
    links: list[int | None] = [None] * runs.height
    for at, following in runs.select("at", "following").drop_nulls().iter_rows():
        words = set(re.findall(r"\w+", text[at]))
        for n in range(following, min(at + WINDOW + 1, len(run))):
            if run[n] != run[at] or seq[n] - seq[at] > WINDOW or turn[n] - turn[at] > reach:
                break
            other = set(re.findall(r"\w+", text[n]))
            if len(words & other) >= 0.5 * len(words | other):
                links[at] = n
                break
    return pl.Series(links, dtype=pl.Int64)
