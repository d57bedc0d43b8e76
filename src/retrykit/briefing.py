"""The sentences of the notebooks on a user's own corpus. Every figure comes from a frame passed in.

What else notebook 04 needs is passed on here, so that a copy of it imports no inner module.
"""

from pathlib import Path

import polars as pl

from retrykit import datasets
from retrykit.analysis.costs.caches import with_cold_dollars as with_cold_dollars
from retrykit.analysis.costs.prices import price
from retrykit.analysis.summary import failure_kinds, messages, price_gaps
from retrykit.display import Html, dollars, join, percent, say, table
from retrykit.tables import Corpus, counted
from retrykit.tables.paths import root_of
from retrykit.views.cards import as_markdown as as_markdown
from retrykit.views.cards import changes as changes
from retrykit.views.notebook import chart as chart
from retrykit.views.notebook import short_errors as short_errors
from retrykit.views.pieces import BLUE, ORANGE, box

_MADE_UP = {
    "simulated": "<b>Simulated data.</b> Its faults were planted: it says nothing about any real agent.",
    **dict.fromkeys(
        ["parameter-shape", "mixed-tools", "enumeration"],
        "<b>Reconstructed data.</b> Its text is invented: it is no evidence about real agents.",
    ),
}
_MEANINGS = {
    "fault": "errors that a change to a tool, the instructions or the machine could prevent",
    "refusal": "calls that a permission, a hook or a sandbox did not let run",
    "failed check": "tests and checks that ran and said no, which is their job",
    "interruption": "calls that a person declined or stopped, or that were cancelled",
}


def overview(corpus: Corpus) -> Html:
    """What was read, whether it is real, and what it cannot tell."""
    calls, files = corpus.calls, corpus.turns["path"].drop_nulls().unique()
    labels = {
        label for name, label in _MADE_UP.items() if files.str.starts_with(str(datasets.path(name))).any()
    }
    days = corpus.turns["at"].fill_null(corpus.turns["requested_at"]).drop_nulls().dt.date().cast(pl.String)
    period = f", from {days.min()!s} to {days.max()!s}" if len(days) else ", with no times recorded"
    sessions = counted(calls["session_id"].n_unique(), "session")
    read = f"<b>{counted(calls.height, 'tool call')}</b> in {sessions}{period}."
    source = Path(files[0] if len(files) == 1 else root_of(corpus)).name
    if source:
        read += " They were read from <code>{0}</code>."
    if calls.is_empty():
        read = "<b>No tool calls</b> were found, so there is nothing to measure."
    elif unknown := calls.filter(pl.col("answered").fill_null(True))["is_error"].null_count():
        read += (
            f" <b>The log does not say whether {unknown:,} of them failed.</b> Where a result's text shows"
            " it, set ERROR_PATTERN to match an error, such as ^Error."
        )
    if problems := corpus.problems.height:
        read += f" Lines or files that could not be read: {problems:,}, most often for this reason: “{{1}}”."
    reasons = corpus.problems["reason"].mode().sort()
    warnings = [Html(box(label, ORANGE)) for label in sorted(labels)]
    return join(*warnings, say(read, source, reasons.first() or ""))


def failures(kinds: pl.DataFrame) -> Html:
    """`failure_kinds` in words, each kind with its meaning."""
    failed, inferred = int(kinds["failures"].sum()), int(kinds["inferred"].sum())
    if failed == 0:
        return say("No call is known to have failed.")
    items = "".join(
        f"<li><b>{counted(count, kind)}</b>: {_MEANINGS[kind]}</li>"
        for kind, count in kinds.select("kind", "failures").rows()
        if count or kind in ("fault", "refusal")  # the page goes on to use these two words
    )
    known = f", {inferred:,} of them inferred from the result's text and not flagged in the log"
    return join(
        say(f"<b>{counted(failed, 'call')} failed</b>{known if inferred else ''}:"), Html(f"<ul>{items}</ul>")
    )


def cost_caveats(gaps: pl.DataFrame) -> Html:
    """`price_gaps` in words, where they matter."""
    unpriced, placeholders = gaps.select("unpriced_share", "placeholder_share").row(0)
    parts = []
    if 0 < unpriced < 1:
        parts.append(say(f"Turns with no known price are left out: {percent(unpriced)} of all."))
    if placeholders >= 0.05 and unpriced < 1:
        reason = "have a count of output tokens that looks like a placeholder"
        parts.append(say(f"<b>The dollars may be too low</b>: {placeholders:.0%} of turns {reason}."))
    return join(*parts)


def findings(corpus: Corpus, calls: pl.DataFrame, rates: pl.DataFrame, costs: pl.DataFrame) -> Html:
    """The answer by tool in a few sentences, from classified calls and their rates and costs by tool."""
    if calls["is_error"].count() == 0:
        return say("No call has a known outcome, so no tool can be ranked.")
    if not calls["is_error"].any():
        return say("No call is known to have failed, so there is nothing to fix.")
    parts = [failures(failure_kinds(calls))]
    for tool, faults in _leaders(rates).select("tool", "faults").head(1).rows():
        lead = "<b><code>{}</code> ranks first</b>, with {}. For what to change, see <code>rk.causes</code>."
        parts.append(say(lead, tool, counted(faults, "fault")))
    if costs["detour_dollars"].count():
        lost = dollars(float(costs["detour_dollars"].sum()))
        parts.append(say(f"The faults' detours cost <b>{lost}</b> at list prices."))
        parts.append(cost_caveats(price_gaps(price(corpus.turns))))
    elif costs.height:
        parts.append(say("Their cost is unknown: the log lacks tokens, or its models have no list price."))
    return join(*parts)


def shortlist(calls: pl.DataFrame, rates: pl.DataFrame, costs: pl.DataFrame) -> Html:
    """A card for each of the five tools with most faults: its rate, its cost and its commonest errors."""
    errors, cards = messages(calls), []
    leaders = _leaders(rates).head(5).join(costs, on="tool", how="left", maintain_order="left")
    for rank, row in enumerate(leaders.to_dicts(), 1):
        rate, low, high = (percent(row[f"fault_rate{end}"]) for end in ("", "_low", "_high"))
        facts = f"{counted(row['faults'], 'fault')}, or {rate} of its calls that ran"
        facts += f" (95% interval: {low} to {high})."
        if row["detour_dollars"] is not None:
            facts += f" Their detours cost {dollars(row['detour_dollars'])}."
        heading = say("<b>{}. <code>{}</code></b>: {} {}", rank, row["tool"], facts, row["note"] or "")
        commonest = errors.filter(pl.col("tool").eq_missing(row["tool"])).drop("tool").head(4)
        cards.append(Html(box(join(heading, say("Its commonest errors:"), table(commonest)).markup, BLUE, 0)))
    return join(*cards) if cards else say("<i>No tool is known to have a fault.</i>")


def _leaders(rates: pl.DataFrame) -> pl.DataFrame:
    return rates.filter(pl.col("faults") > 0).sort("faults", descending=True, maintain_order=True)
