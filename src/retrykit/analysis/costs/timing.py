"""A turn's seconds, and the turn log: what an agent's loop did, a line a turn."""

from hashlib import sha256

import polars as pl

from retrykit.analysis.arguments import as_corpus
from retrykit.analysis.costs.caches import cold_after, with_cold_dollars
from retrykit.inputs import canonical, parse
from retrykit.tables import Corpus
from retrykit.tables.schema import TIME, TURNS

# A response that took longer than these allow met a broken clock or a sleeping machine.
LONGEST_WAIT = 1800  # seconds
SLOWEST_WRITING = 10  # tokens a second
_TURN = ["thread_id", "turn"]
_INPUT = pl.col("input_tokens") + pl.sum_horizontal("cache_read_tokens", "cache_write_tokens")
SPENT_TOKENS = _INPUT + pl.col("output_tokens")


def context_tokens() -> pl.Expr:
    """All the input of a turn's last request, cached or not; null where the log has no usage."""
    return pl.coalesce("^last_input_tokens$", _INPUT).alias("context_tokens")


def turn_log(corpus: Corpus) -> pl.DataFrame:
    """A row per model response, in the order of its thread.

    `tools` and `input_hashes` list its calls; equal inputs have equal hashes, whatever the order of their
    keys. `errors` counts those that failed, and is null if none did but an outcome is `unknown`.
    `tool_seconds` are those in which a call was running or awaiting approval, and `model_seconds` the rest
    of the wait for the response, as in `costs`. `context_tokens` is all its input, cached or not, and
    `running_tokens` adds up input and output in the thread, over the turns that logged them. Of its
    `dollars` at list prices, `cold_dollars` went on context that was not read from the cache. `cold_after`
    says what came just before: a `compaction`, a `change of model`, a `pause` or `nothing known`.

    >>> log = rk.turn_log(rk.load(rk.datasets.path("parameter-shape")))
    >>> log.filter(pl.col("errors") > 0).select("stop_reason", "tools", "errors").rows()
    [('tool_use', 'Read', 1)]
    """
    corpus = as_corpus(corpus)
    hashes = [sha256(canonical(parse(text))).hexdigest()[:8] for text in corpus.calls["input"]]
    failed = pl.col("is_error")
    calls = (
        corpus.calls.with_columns(hash=pl.Series(hashes, dtype=pl.String))
        .group_by(_TURN)
        .agg(
            tools=pl.col("tool").str.join(", "),
            input_hashes=pl.col("hash").str.join(", "),
            errors=failed.sum(),
            unknown=failed.null_count(),
        )
    )
    errors, unknown = (pl.col(name).fill_null(0).cast(pl.Int64) for name in ("errors", "unknown"))
    turns = with_cold_dollars(timed_turns(corpus.turns, timed_calls(corpus.calls)))
    return turns.join(calls, on=_TURN, how="left", maintain_order="left").select(
        "thread_id",
        "turn",
        "stop_reason",
        "tools",
        "input_hashes",
        errors=pl.when((errors > 0) | (unknown == 0)).then(errors),
        unknown=unknown,
        model_seconds="model_seconds",
        tool_seconds="tool_seconds",
        context_tokens=context_tokens(),
        output_tokens="output_tokens",
        running_tokens=SPENT_TOKENS.cum_sum().forward_fill().over("thread_id"),
        path="path",
        line="line",
        dollars="dollars",
        cold_dollars="cold_dollars",
        cold_after=cold_after(),
    )


def timed_calls(calls: pl.DataFrame) -> pl.DataFrame:
    """Each call's `own_seconds`: the time in which its turn's calls ran, shared by how long each took.

    `since` is when it began or, if later, when the calls before it in its turn had all returned.
    """
    start, end = pl.col("called_at"), pl.col("returned_at")
    follows_sibling = pl.all_horizontal(pl.col(_TURN) == pl.col(_TURN).shift())
    latest_end = end.dt.epoch().fill_null(0).cum_max().over(_TURN).cast(TIME)  # quicker on integers
    busy_until = pl.when(follows_sibling).then(latest_end.shift())
    took = pl.when(end >= start).then(_seconds(start, end))  # clocks can run backwards
    scale = _seconds(pl.col("since"), end).sum().over(_TURN) / took.sum().over(_TURN)
    return (
        calls.select(*_TURN, "seq", start, end)
        .sort(*_TURN, start, "seq")
        .with_columns(since=pl.when(start.is_not_null()).then(pl.max_horizontal(start, busy_until)))
        .with_columns(own_seconds=took * scale.fill_nan(0))
    )


def timed_turns(turns: pl.DataFrame, timed: pl.DataFrame) -> pl.DataFrame:
    """`turns`, without labels, plus `model_seconds` and `tool_seconds`. No second is in both."""
    end, own = pl.col("returned_at"), pl.col("own_seconds")
    # A tool may run, or wait for approval, before its turn's last block is written: that is not the model.
    overlap = pl.when(end.is_not_null()).then(_seconds(pl.col("since"), pl.min_horizontal(end, "at")))
    tools = (
        timed.join(turns.select(*_TURN, "at"), on=_TURN, maintain_order="left")
        .with_columns(overlap=overlap)
        .group_by(_TURN)
        .agg(pl.col("overlap").sum(), tool_seconds=pl.when(own.count() > 0).then(own.sum()))
    )
    asked, answered = pl.col("requested_at"), pl.col("at")
    model = (_seconds(asked, answered) - pl.col("overlap").fill_null(0)).clip(lower_bound=0)
    longest = LONGEST_WAIT + pl.col("output_tokens").fill_null(0) / SLOWEST_WRITING
    return (
        turns.select(name for name in TURNS if name in turns)
        .join(tools, on=_TURN, how="left", maintain_order="left")
        .with_columns(model_seconds=pl.when(answered >= asked, model <= longest).then(model))
    )


def _seconds(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    return ((end - start).dt.total_microseconds() / 1e6).clip(lower_bound=0)
