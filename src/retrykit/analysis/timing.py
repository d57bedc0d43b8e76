"""The turn log: what an agent's loop did, a line a turn."""

from hashlib import sha256

import polars as pl

from retrykit.analysis.frames import as_corpus
from retrykit.analysis.inputs import canonical, parse
from retrykit.tables import Corpus


def context_tokens() -> pl.Expr:
    """All the input of a turn, cached or not; null where the log has no usage."""
    cached = pl.sum_horizontal("cache_read_tokens", "cache_write_tokens")
    return pl.col("input_tokens") + cached


def turn_log(corpus: Corpus) -> pl.DataFrame:
    """A row per model response, in the order of its thread.

    `tools` and `input_hashes` list its calls; equal inputs have equal hashes, whatever the order of their
    keys. `errors` counts those that failed, and is null if none did but an outcome is `unknown`.
    `model_seconds` is the wait for the response; `tool_seconds` runs from its first call to its last
    result, waits for approval included. `context_tokens` is all its input, cached or not, and
    `running_tokens` adds up input and output in the thread, over the turns that logged them.

    >>> log = rk.turn_log(rk.load(rk.datasets.path("parameter-shape")))
    >>> log.filter(pl.col("errors") > 0).select("stop_reason", "tools", "errors").rows()
    [('tool_use', 'Read', 1)]
    """
    corpus = as_corpus(corpus)
    hashes = [sha256(canonical(parse(text))).hexdigest()[:8] for text in corpus.calls["input"]]
    failed = pl.col("is_error")
    calls = (
        corpus.calls.with_columns(hash=pl.Series(hashes, dtype=pl.String))
        .group_by("thread_id", "turn")
        .agg(
            tools=pl.col("tool").str.join(", "),
            input_hashes=pl.col("hash").str.join(", "),
            errors=failed.sum(),
            unknown=failed.null_count(),
            last_result=pl.when(pl.col("answered").all()).then(pl.col("returned_at").max()),
            first_call=pl.col("called_at").min(),
        )
    )
    errors, unknown = (pl.col(name).fill_null(0).cast(pl.Int64) for name in ("errors", "unknown"))
    tokens = context_tokens() + pl.col("output_tokens")
    return corpus.turns.join(calls, on=["thread_id", "turn"], how="left", maintain_order="left").select(
        "thread_id",
        "turn",
        "stop_reason",
        "tools",
        "input_hashes",
        errors=pl.when((errors > 0) | (unknown == 0)).then(errors),
        unknown=unknown,
        model_seconds=_seconds("requested_at", "at"),
        tool_seconds=_seconds("first_call", "last_result"),
        context_tokens=context_tokens(),
        output_tokens="output_tokens",
        running_tokens=tokens.cum_sum().forward_fill().over("thread_id"),
        path="path",
        line="line",
    )


def _seconds(start: str, end: str) -> pl.Expr:
    """Null where the clock ran backwards."""
    seconds = (pl.col(end) - pl.col(start)).dt.total_seconds(fractional=True)
    return pl.when(seconds >= 0).then(seconds)
