"""The tokens, dollars and seconds that faults cost."""

import polars as pl

from retrykit.analysis.episodes import members
from retrykit.analysis.frames import Frame, as_corpus, as_polars, classified, marked
from retrykit.analysis.groups import By, name_groups, number_groups
from retrykit.analysis.prices import Prices, price
from retrykit.analysis.timing import context_tokens
from retrykit.tables import Corpus

_MEASURES = ("tokens", "dollars", "model_seconds", "tool_seconds")
_CALL, _TURN, _EPISODE = ["thread_id", "seq"], ["thread_id", "turn"], ["thread_id", "episode"]


def costs(
    corpus: Corpus, by: By = "tool", calls: Frame | None = None, prices: Prices | None = None
) -> pl.DataFrame:
    """A row per group that has `faults`, dearest first, with two figures for what they cost.

    - `failed_...`: the failed attempts themselves, a turn being shared evenly among its calls
    - `detour_...`: those and every other turn of the thread, up to the episode's last attempt

    Each comes as `tokens`, `dollars` at list prices or `prices` (see `price`), `model_seconds` and
    `tool_seconds`. The last include waiting for approval, so rank nothing by them. A turn in two detours
    is split, so rows add up. `unpriced_share` of the `detour_turns` are missing from the dollars, and what
    the log does not record is null. `calls` brings your own marks, classes and selection.

    >>> spent = rk.costs(rk.load(rk.datasets.path("mixed-tools"))).filter(tool="Edit")
    >>> spent.select(pl.col("detour_turns", "detour_model_seconds", "detour_tool_seconds").round()).rows()
    [(4.0, 57.0, 359.0)]
    """
    corpus = as_corpus(corpus)
    timed = _timed_calls(corpus.calls)
    turns = _measured_turns(corpus.turns, timed, prices)
    placed = timed.join(turns.select(*_TURN, "place"), on=_TURN).select(*_CALL, "place", "own_seconds")
    chosen, keys = number_groups(classified(marked(corpus.calls if calls is None else as_polars(calls))), by)
    faults = _faults(members(chosen), placed)
    failed = turns[faults["place"]].select(
        (pl.col(_MEASURES[:-1]) / pl.col("calls")).name.prefix("failed_"),
        failed_tool_seconds=faults["own_seconds"],
    )
    each = faults.select("group").hstack(failed).hstack(_detours(faults, turns))
    figures = pl.exclude("group")
    table = each.group_by("group").agg(
        pl.len().cast(pl.Int64).alias("faults"), pl.when(figures.count() > 0).then(figures.sum())
    )
    unpriced = (pl.col("detour_unpriced") / pl.col("detour_turns")).clip(0, 1)
    table = table.with_columns(unpriced_share=unpriced).drop("detour_unpriced")
    order = ["detour_dollars", "detour_tokens", "faults", "group"]
    return name_groups(table.sort(order, descending=[True] * 3 + [False], nulls_last=True), keys)


def _seconds(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    return ((end - start).dt.total_microseconds() / 1e6).clip(lower_bound=0)  # clocks can run backwards


def _timed_calls(calls: pl.DataFrame) -> pl.DataFrame:
    """Each call's stretch of time `since` the calls before it in its turn were done, and `own_seconds`.

    Those stretches never overlap. A turn's calls share their sum in proportion to how long each took.
    """
    start, end = pl.col("called_at"), pl.col("returned_at")
    busy_until = end.cum_max().forward_fill().shift().over(_TURN)
    took = _seconds(start, end)
    scale = _seconds(pl.col("since"), end).sum().over(_TURN) / took.sum().over(_TURN)
    return (
        calls.select(*_CALL, "turn", start, end)
        .sort(*_TURN, start, "seq")
        .with_columns(since=pl.when(start.is_not_null()).then(pl.max_horizontal(start, busy_until)))
        .with_columns(own_seconds=took * scale.fill_nan(0))
    )


def _measured_turns(turns: pl.DataFrame, timed: pl.DataFrame, prices: Prices | None) -> pl.DataFrame:
    """A row per turn with every measure. Its `place` is its row, threads lying end to end."""
    end, own = pl.col("returned_at"), pl.col("own_seconds")
    # A tool may run, or wait for approval, before its turn's last block is written: that is not the model.
    overlap = _seconds(pl.col("since"), pl.min_horizontal(end, "at")).filter(end.is_not_null())
    tools = (
        timed.join(turns.select(*_TURN, "at"), on=_TURN, maintain_order="left")
        .group_by(_TURN)
        .agg(tool_seconds=pl.when(own.count() > 0).then(own.sum()), overlap=overlap.sum())
    )
    waited = _seconds(pl.col("requested_at"), pl.col("at"))
    return (
        price(turns, prices)
        .join(tools, on=_TURN, how="left")
        .sort(_TURN)
        .select(
            *_TURN,
            "calls",
            "dollars",
            "tool_seconds",
            place=pl.int_range(pl.len()),
            tokens=context_tokens() + pl.col("output_tokens"),
            model_seconds=(waited - pl.col("overlap").fill_null(0)).clip(lower_bound=0),
        )
    )


def _faults(attempts: pl.DataFrame, placed: pl.DataFrame) -> pl.DataFrame:
    """A row per fault, with the turns that it answers for: from its `place` to just before `stop`.

    That is until its episode's next fault, or else through the last attempt. `ties` counts the episode's
    faults in the same turn, which answer for the same turns together.
    """
    # The last attempt may lie outside the selection, and then only a link leads to it.
    last = pl.max_horizontal("seq", "retry_seq").max().over(_EPISODE)
    faults = attempts.select(*_EPISODE, "seq", "group", "is_fault", last=last).filter("is_fault")
    ends = placed.select("thread_id", last="seq", stop=pl.col("place") + 1)
    found = faults.join(placed, on=_CALL).join(ends, on=["thread_id", "last"]).sort("place", "seq")
    if found.height != faults.height:
        raise ValueError("Some of these calls are not in this corpus: take calls from corpus.calls.")
    place = pl.col("place")
    following = pl.when(place.shift(-1) > place).then(place.shift(-1)).backward_fill().over(_EPISODE)
    stop = pl.max_horizontal(pl.coalesce(following, "stop"), place + 1)
    return found.with_columns(stop=stop, ties=pl.len().over(*_EPISODE, place))


def _detours(faults: pl.DataFrame, turns: pl.DataFrame) -> pl.DataFrame:
    """Each fault's part of its detour. Running totals keep this linear however many detours overlap."""
    stretches = faults.unique([*_EPISODE, "place"])
    begun, ended = (
        stretches[edge].sort().search_sorted(turns["place"], "right") for edge in ("place", "stop")
    )
    sharers = (begun - ended).clip(lower_bound=1)

    def total(values: pl.Series) -> pl.Series:
        running = pl.concat([pl.Series([0.0]), values.cast(pl.Float64).fill_null(0).cum_sum()])
        return running.gather(faults["stop"]) - running.gather(faults["place"])

    measures = turns.select(
        pl.repeat(1, pl.len()).alias("turns"), *_MEASURES, unpriced=pl.col("dollars").is_null().cast(pl.Int64)
    )
    return faults.select(
        pl.when(total(values.is_not_null()) > 0)
        .then(total(values / sharers) / faults["ties"])
        .alias(f"detour_{values.name}")
        for values in measures
    )
