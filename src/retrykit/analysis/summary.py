"""The totals that a report opens with: how the calls failed, and where the dollars went."""

import polars as pl

from retrykit.analysis.frames import WAS_STOPPED, Frame, as_polars, classified

KINDS = ("fault", "refusal", "failed check", "interruption")
_PLACEHOLDER = 30  # output tokens; a response that calls a tool or ends a task takes more


def failure_kinds(calls: Frame) -> pl.DataFrame:
    """A row for each of the four `KINDS`: its `failures`, and how many of those are `inferred`."""
    calls = classified(as_polars(calls, needs=["is_error"]))
    refused = WAS_STOPPED & (pl.col("error_class") == "blocked")
    kind = pl.when("is_fault").then(0).when(refused).then(1).when(~WAS_STOPPED).then(2).otherwise(3)
    inferred = pl.col("error_source") == "inferred" if "error_source" in calls else pl.lit(False)
    failed = calls.filter("is_error").with_columns(kind=kind, inferred=inferred)
    parts = [failed.filter(kind=number) for number in range(len(KINDS))]
    return pl.DataFrame(
        {
            "kind": KINDS,
            "failures": [part.height for part in parts],
            "inferred": [part["inferred"].sum() for part in parts],
        }
    )


def spending(priced: pl.DataFrame, causes: pl.DataFrame) -> pl.DataFrame:
    """A row per thing that dollars were `spent_on`, from `with_cold_dollars` and `causes`. The rows overlap.

    What has no price has no row.
    """
    refused = causes["error_class"] == "blocked"
    faults, refusals = causes.filter(~refused), causes.filter(refused)
    parts = {
        "Faults: the failed calls": faults["failed_dollars"],
        "Faults: with their detours": faults["detour_dollars"],
        "Refusals: with their detours": refusals["detour_dollars"],
        "Cold caches": priced["cold_dollars"],
        "All turns": priced["dollars"],
    }
    sums = [(name, part.sum()) for name, part in parts.items() if part.count()]
    table = pl.DataFrame(sums, {"spent_on": pl.String, "dollars": pl.Float64}, orient="row")
    total = pl.col("dollars").last()
    return table.with_columns(spending_share=pl.col("dollars") / total).filter(total > 0)


def price_gaps(priced: pl.DataFrame) -> pl.DataFrame:
    """One row: the shares of turns that have no price, and whose output tokens look like a placeholder."""
    placeholder = pl.col("stop_reason").is_null() & (pl.col("output_tokens") < _PLACEHOLDER)
    return priced.select(
        unpriced_share=pl.col("dollars").is_null().mean(),
        placeholder_share=placeholder.fill_null(False).mean(),
    ).fill_null(0)


def messages(calls: Frame) -> pl.DataFrame:
    """A row per tool and error signature among the faults, the commonest first."""
    keys = ["tool", "error_class", "error_signature"]
    counts = (
        classified(as_polars(calls))
        .filter("is_fault")
        .group_by(keys)
        .agg(faults=pl.len(), sessions=pl.n_unique("session_id"), last_seen=pl.max("called_at").dt.date())
    )
    return counts.sort("faults", "sessions", *keys, descending=[True, True, False, False, False])
