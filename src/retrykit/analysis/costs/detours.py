"""The tokens, dollars and seconds that faults cost."""

import polars as pl

from retrykit.analysis.arguments import as_corpus, as_polars, classified, marked
from retrykit.analysis.costs.caches import with_cold_dollars
from retrykit.analysis.costs.prices import Prices
from retrykit.analysis.costs.timing import SPENT_TOKENS, timed_calls, timed_turns
from retrykit.analysis.episodes import episode_attempts
from retrykit.analysis.stats.groups import By, name_groups, number_groups
from retrykit.frames import Frame
from retrykit.tables import Corpus

_MEASURES = ("tokens", "dollars", "model_seconds", "tool_seconds")
_CALL, _TURN, _EPISODE = ["thread_id", "seq"], ["thread_id", "turn"], ["thread_id", "episode"]


def costs(
    corpus: Corpus, by: By = "tool", calls: Frame | None = None, prices: Prices | None = None
) -> pl.DataFrame:
    """A row per group that has `faults`, dearest first, with two figures for what they cost.

    - `failed_...`: the failed attempts themselves, a turn being shared evenly among its calls
    - `detour_...`: those and every other turn of the thread, up to the episode's last attempt or
      until the person speaks

    Each comes as `tokens`, `dollars` at list prices or `prices` (see `price`), `model_seconds` and
    `tool_seconds`. The last include waiting for approval, so rank nothing by them. A turn in two detours
    is split, so rows add up. `unpriced_share` of the `detour_turns` are missing from the dollars, and what
    the log does not record is null. Dollars are those of a warm cache: what the failed attempts paid
    on top to rebuild a cold one is in `cold_dollars`. `calls` brings your own marks, classes and selection.

    >>> spent = rk.costs(rk.load(rk.datasets.path("mixed-tools"))).filter(tool="Edit")
    >>> spent.select(pl.col("detour_turns", "detour_model_seconds", "detour_tool_seconds").round()).rows()
    [(4.0, 57.0, 359.0)]
    """
    corpus = as_corpus(corpus)
    calls = corpus.calls if calls is None else as_polars(calls, needs=[*_CALL, "is_error"])
    calls, keys = number_groups(marked(classified(calls)), by)
    table = group_costs(episode_attempts(calls), *with_costs(corpus, prices))
    order = ["detour_dollars", "detour_tokens", "faults", "group"]
    return name_groups(table.sort(order, descending=[True] * 3 + [False], nulls_last=True), keys)


def with_costs(corpus: Corpus, prices: Prices | None = None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The turns and calls that `group_costs` takes, with seconds."""
    timed = timed_calls(corpus.calls)
    return lined_up(with_cold_dollars(timed_turns(corpus.turns, timed).sort(_TURN), prices), timed)


def lined_up(priced: pl.DataFrame, calls: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The turns and calls that `group_costs` takes, from `with_cold_dollars`. Seconds are null if not given.

    Threads lie end to end, so that a detour is a range of rows. It never reaches the row `next_prompt`.
    """
    turns = priced.select(
        *_TURN,
        "calls",
        "cold_dollars",
        *map(_or_null, ["model_seconds", "tool_seconds"]),
        dollars=pl.col("dollars") - pl.col("cold_dollars"),
        tokens=SPENT_TOKENS,
        row=pl.int_range(pl.len()),
        prompt=pl.struct("thread_id", "prompt").rle_id(),
    ).with_columns(next_prompt=pl.col("row").max().over("prompt") + 1)
    calls = calls.select(*_TURN, "seq", _or_null("own_seconds"))
    return turns, calls.join(turns.select(*_TURN, "row", "next_prompt"), on=_TURN)


def _or_null(name: str) -> pl.Expr:
    return pl.coalesce(f"^{name}$", pl.lit(None, pl.Float64)).alias(name)


def group_costs(attempts: pl.DataFrame, turns: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """A row per `group` of the faults among `episode_attempts`."""
    faults = _faults(attempts, calls)
    failed = turns[faults["row"]].select(
        (pl.col(_MEASURES[:-1]) / pl.col("calls")).name.prefix("failed_"),
        failed_tool_seconds=faults["own_seconds"],
        cold_dollars=pl.col("cold_dollars") / pl.col("calls"),
    )
    each = faults.select("group", "row", "stop").hstack(failed).hstack(_detours(faults, turns))
    each = each.with_columns(map(_covering_the_failure, _MEASURES)).drop("row", "stop")
    figures = pl.exclude("group")
    table = each.group_by("group").agg(
        pl.len().cast(pl.Int64).alias("faults"), pl.when(figures.count() > 0).then(figures.sum())
    )
    unpriced = (pl.col("detour_unpriced") / pl.col("detour_turns")).clip(0, 1)
    return table.select(
        pl.exclude("detour_unpriced", "cold_dollars"), unpriced.alias("unpriced_share"), "cold_dollars"
    )


def _faults(attempts: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """Each fault with the turns that are charged to it: from its `row` to just before `stop`.

    That is until its episode's next fault, or else through the last attempt, but never past a prompt.
    `ties` counts the episode's faults in the same turn, which share those turns.
    """
    # The last attempt may lie outside the selection, and then only a link leads to it.
    last = pl.max_horizontal("seq", "retry_seq").max().over(_EPISODE)
    faults = attempts.select(*_EPISODE, "seq", "group", "is_fault", last=last).filter("is_fault")
    ends = calls.select("thread_id", last="seq", stop=pl.col("row") + 1)
    found = faults.join(calls, on=_CALL).join(ends, on=["thread_id", "last"]).sort("row", "seq")
    if found.height != faults.height:
        raise ValueError("Some of these calls are not in this corpus: take calls from corpus.calls.")
    row = pl.col("row")
    following = pl.when(row.shift(-1) > row).then(row.shift(-1)).backward_fill().over(_EPISODE)
    stop = pl.coalesce(following, "stop").clip(row + 1, "next_prompt")
    return found.with_columns(stop=stop, ties=pl.len().over(*_EPISODE, row))


def _detours(faults: pl.DataFrame, turns: pl.DataFrame) -> pl.DataFrame:
    """Each fault's part of its detour. Running totals keep this linear however many detours overlap."""
    stretches = faults.unique([*_EPISODE, "row"])
    begun, ended = (stretches[edge].sort().search_sorted(turns["row"], "right") for edge in ("row", "stop"))
    sharers = (begun - ended).clip(lower_bound=1)

    def totals(values: pl.DataFrame) -> pl.DataFrame:
        running = values.clear(1).vstack(values).select(pl.all().cast(pl.Float64).fill_null(0).cum_sum())
        return running[faults["stop"]] - running[faults["row"]]

    measures = turns.select(
        pl.repeat(1, pl.len()).alias("turns"), *_MEASURES, unpriced=pl.col("dollars").is_null().cast(pl.Int64)
    )
    sums, known = totals(measures.select(pl.all() / sharers)), totals(measures.select(pl.all().is_not_null()))
    return sums.select(
        pl.when(known[name] > 0).then(pl.col(name) / faults["ties"]).alias(f"detour_{name}")
        for name in sums.columns
    )


def _covering_the_failure(measure: str) -> pl.Expr:
    """A detour costs at least its own failed attempt. What that adds is taken from those that overlap it."""
    failed, detour = pl.col(f"failed_{measure}").fill_null(0), pl.col(f"detour_{measure}")
    overlapping = (pl.col("row") >= pl.col("stop").cum_max().shift(fill_value=0)).cum_sum()
    spare = (detour - failed).clip(lower_bound=0)
    kept = ((detour - failed).sum() / spare.sum()).over(overlapping).fill_nan(0).clip(0, 1)
    return (failed + spare * kept).alias(f"detour_{measure}")
