"""The totals that a report opens with: how the calls failed, and what their prices leave out."""

import polars as pl

from retrykit.analysis.arguments import WAS_STOPPED, as_polars, classified
from retrykit.analysis.masking.hiding import mask
from retrykit.frames import Frame

# Claude Code may log a response's count of output tokens from its start. A whole one takes more than this.
_PLACEHOLDER = 30


def failure_kinds(calls: Frame) -> pl.DataFrame:
    """A row per `kind` of failure: its `failures`, and how many of those are `inferred`."""
    calls = classified(as_polars(calls, needs=["is_error"]))
    refused = pl.col("error_class").eq_missing("blocked")
    kinds = {
        "fault": pl.col("is_fault"),
        "refusal": WAS_STOPPED & refused,
        "failed check": pl.col("is_error") & ~pl.col("is_fault") & ~WAS_STOPPED,
        "interruption": WAS_STOPPED & ~refused,
    }
    inferred = pl.col("error_source") == "inferred" if "error_source" in calls else pl.lit(False)
    return pl.concat(
        calls.select(kind=pl.lit(name), failures=chosen.sum(), inferred=(chosen & inferred).sum())
        for name, chosen in kinds.items()
    )


def price_gaps(priced: pl.DataFrame) -> pl.DataFrame:
    """One row: the shares of turns that have no price, and whose output tokens look like a placeholder."""
    is_cut_short = pl.col("stop_reason").is_null() & pl.col("model").str.contains("claude")
    placeholder = is_cut_short & (pl.col("output_tokens") < _PLACEHOLDER)
    return priced.select(
        unpriced_share=pl.col("dollars").is_null().mean(),
        placeholder_share=placeholder.fill_null(False).mean(),
    ).fill_null(0)


def messages(calls: Frame) -> pl.DataFrame:
    """A row per tool and error signature among the faults, the commonest first."""
    keys = ["tool", "error_class", "error_signature"]
    counts = (
        mask(classified(as_polars(calls)).filter("is_fault"))
        .group_by(keys)
        .agg(faults=pl.len(), sessions=pl.n_unique("session_id"), last_seen=pl.max("called_at").dt.date())
    )
    return counts.sort("faults", "sessions", *keys, descending=[True, True, False, False, False])
