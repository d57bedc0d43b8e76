"""The sections of the report other than its cards. Notebook 04 shows the same ones."""

from pathlib import PurePath

import polars as pl

from retrykit.analysis.masking.shown import shown, shown_text
from retrykit.analysis.summary import Summary
from retrykit.tables import Corpus
from retrykit.tables.paths import root_of
from retrykit.views.markup import Html, draw
from retrykit.views.tables import table, with_bars

_MOST_ROWS = 8


def what_was_read(corpus: Corpus, warnings: list[str]) -> Html:
    calls, files = corpus.calls, corpus.turns["path"].drop_nulls().unique()
    days = corpus.turns["at"].fill_null(corpus.turns["requested_at"]).dt.date()
    facts = {
        "calls": calls.height,
        "sessions": calls["session_id"].n_unique(),
        "first_day": days.min(),
        "last_day": days.max(),
        "source": PurePath(shown_text(files[0] if len(files) == 1 else root_of(corpus))).name.strip("*"),
        "unknown": calls.filter(pl.col("answered").fill_null(True))["is_error"].null_count(),
        "problems": corpus.problems.height,
        "reason": shown_text(min(corpus.problems["reason"].mode(), default="")),
    }
    return draw("what_was_read", facts, warnings)


def failures(kinds: pl.DataFrame) -> Html:
    """`failure_kinds` in words, each kind with its meaning."""
    return draw("failures", kinds.to_dicts())


def verdicts(summary: Summary) -> Html:
    """What became of the changes that would have been named at `since`."""
    return draw("verdicts", shown(summary.verdicts).to_dicts(), summary.since, summary.calls_before)


def slips(summary: Summary) -> Html:
    """Each everyday slip per 1,000 calls, beside its range in the public histories."""
    measures = ["rate", "low", "high", "public_low", "public_high"]
    rates = summary.slips.with_columns(pl.col(measures) * 1000)
    rate, low, high, least, most = (
        pl.when(n < 1).then(n.round(2)).otherwise(n.round(1)) for n in map(pl.col, measures)
    )
    rows = rates.select(
        "slip",
        "failures",
        per_1000_calls=pl.format("{} ({}–{})", rate, low, high),
        public_range=pl.format("{}–{}", least, most),
        note=pl.when("is_high").then(pl.lit("high")),
    )
    bars = rates.select("low", "high", value="rate", usual_low="public_low", usual_high="public_high")
    rows = rows if rates["is_high"].any() else rows.drop("note")
    return with_bars(rows, bars.to_dicts()) if rows.height else draw("nothing", "There are none.")


def other_causes(summary: Summary) -> Html:
    """Those that rank next, then some that have stopped. A log with no times has no status."""
    has_stopped = (pl.col("status") == "stopped") & ~pl.col("worth_making")
    rows = pl.concat(
        [summary.others.filter(~has_stopped).head(_MOST_ROWS), summary.others.filter(has_stopped)[:4]]
    )
    dated = [pl.col("status"), pl.col("last_seen").dt.date()] if rows["last_seen"].count() else []
    return table(rows.select("cause", "failures", "sessions", *dated), "There are none.")


def fault_rates(summary: Summary) -> Html:
    """A table for the tools, one for the programs that a shell ran, and one for each label."""
    tables = []
    for by, rates in summary.rates.items():
        rows = rates.head(_MOST_ROWS) if by in ("tool", "program") else rates
        rows = rows.rename({"calls": "calls_that_ran"})
        bars = rows.select(value="fault_rate", low="fault_rate_low", high="fault_rate_high")
        tables.append(
            with_bars(
                rows.select(pl.col(by).cast(pl.String), "calls_that_ran", "faults", "^fault_rate.*$"),
                bars.to_dicts(),
            ).markup
        )
    return Html("".join(tables)) if tables else draw("nothing", "No rate is known well enough to show.")


def spending(summary: Summary) -> Html:
    """What the failures cost beside all turns, and what cold caches cost."""
    cold, after_pauses = (
        part["cold_dollars"].sum() for part in (summary.turns, summary.turns.filter(cold_after="pause"))
    )
    rows = table(summary.spending, "The cost is unknown: the log lacks tokens, or its models have no price.")
    return draw("spending", rows, cold, after_pauses)


def cost_caveats(gaps: pl.DataFrame) -> Html:
    """`price_gaps` in words, where they matter."""
    unpriced, placeholders = gaps.select("unpriced_share", "placeholder_share").row(0)
    if unpriced == 1:  # no dollars are shown
        return Html("")
    return draw("cost_caveats", unpriced, placeholders if placeholders >= 0.05 else 0)
