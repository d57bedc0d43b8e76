"""The frames behind the report and notebook 04. Causes are assigned once, and turns are priced once."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import polars as pl

from retrykit.analysis.arguments import WAS_STOPPED, as_corpus, as_polars, classified, marked
from retrykit.analysis.causes.preparation import with_causes
from retrykit.analysis.causes.ranking import ranked
from retrykit.analysis.causes.slips import slip_rates
from retrykit.analysis.costs.caches import cold_after, with_cold_dollars
from retrykit.analysis.costs.detours import group_costs, lined_up
from retrykit.analysis.episodes import episode_attempts
from retrykit.analysis.evidence import IS_INFERRED, KIND, with_evidence
from retrykit.analysis.stats.comparison import compare
from retrykit.analysis.stats.rates import retry_rates
from retrykit.analysis.stats.sides import is_after
from retrykit.frames import Frame
from retrykit.tables import Corpus

MOST_CHANGES = 5
_WHO = ("person", "task", "task_id")  # the labels that take the place of `project`
# Claude Code may log a response's count of output tokens from its start. A whole one takes more than this.
_PLACEHOLDER = 30


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    calls: pl.DataFrame  # with retry marks, classes and causes
    turns: pl.DataFrame  # with `dollars`, `cold_dollars` and `cold_after`
    across: str  # the column that says whom a cause reaches
    since: date | str | None
    calls_before: int  # that came before `since`
    verdicts: pl.DataFrame  # on the changes that would have been named at `since`
    causes: pl.DataFrame  # all of them, ranked
    changes: pl.DataFrame  # the first that are worth making, with their evidence
    others: pl.DataFrame  # the rest that recur, but for everyday slips
    slips: pl.DataFrame
    runaways: pl.DataFrame
    spending: pl.DataFrame
    rates: dict[str, pl.DataFrame]  # by tool, by program, and by each label that has a few values


def summarise(corpus: Corpus, *, since: date | str | None = None) -> Summary:
    """All that the report says, as frames. `since` is the date or version at which changes were made."""
    corpus = as_corpus(corpus)
    calls = marked(classified(corpus.calls))
    across = next((name for name in _WHO if name in calls), "project")
    prepared = with_causes(calls, across)
    calls = calls.with_columns(prepared.select("program", "cause", "slip"))
    turns = with_cold_dollars(corpus.turns).with_columns(cold_after())
    causes = ranked(prepared, turns, corpus.calls)
    verdicts = pl.DataFrame(schema=dict.fromkeys(["cause", "verdict", "summary"], pl.String))
    if since is not None:
        verdicts = _verdicts(calls, prepared, turns, across, since)
    open_causes = causes.join(
        verdicts.filter(verdict="better"), on="cause", how="anti", maintain_order="left"
    )
    changes = open_causes.filter("worth_making").head(MOST_CHANGES)
    others = open_causes.join(changes, on="cause", how="anti", maintain_order="left")
    labels = [name.removeprefix("label:") for name in prepared.columns if name.startswith("label:")]
    return Summary(
        calls=calls,
        turns=turns,
        across=across,
        since=since,
        calls_before=0 if since is None else calls.filter(~is_after(since)).height,
        verdicts=verdicts,
        causes=causes,
        changes=with_evidence(corpus, calls, changes),
        others=others.filter(pl.col("failures") > 1, pl.col("slip").is_null() | pl.col("worth_making")),
        slips=slip_rates(prepared),
        runaways=_runaways(calls),
        spending=_spending(calls, turns),
        rates=_rates(calls, labels, _independent(calls, across)),
    )


def failure_kinds(calls: Frame) -> pl.DataFrame:
    """A row per `kind` of failure: its `failures`, and how many of those are `inferred`."""
    calls = classified(as_polars(calls, needs=["is_error"])).select(KIND, is_inferred=IS_INFERRED)
    return pl.concat(
        calls.filter(kind=kind).select(kind=pl.lit(kind), failures=pl.len(), inferred=pl.sum("is_inferred"))
        for kind in ("fault", "refusal", "failed check", "interruption")
    )


def price_gaps(priced: pl.DataFrame) -> pl.DataFrame:
    """One row: the shares of turns that have no price, and whose output tokens look like a placeholder."""
    is_cut_short = pl.col("stop_reason").is_null() & pl.col("model").str.contains("claude")
    placeholder = is_cut_short & (pl.col("output_tokens") < _PLACEHOLDER)
    return priced.select(
        unpriced_share=pl.col("dollars").is_null().mean(),
        placeholder_share=placeholder.fill_null(False).mean(),
    ).fill_null(0)


def _verdicts(
    calls: pl.DataFrame, prepared: pl.DataFrame, turns: pl.DataFrame, across: str, since: date | str
) -> pl.DataFrame:
    """The changes are ranked from the earlier calls alone, as they would have been on the day."""
    late = is_after(since)
    named = ranked(prepared.filter(~late), turns, calls).filter("worth_making").head(MOST_CHANGES)
    match = None if across == "project" else across
    calls = calls.with_columns(prepared["of_a_program", "is_named"])  # so `compare` need not assign causes
    compared = compare(
        calls.filter(~late), calls.filter(late), by="cause", match=match, cluster=_independent(calls, across)
    )
    return named.select("cause").join(compared, on="cause", how="left", maintain_order="left")


def _independent(calls: pl.DataFrame, across: str) -> str:
    """The column whose values count as independent. Runs of one task do not."""
    is_of_tasks = across not in ("project", "person") and not calls[across].has_nulls()
    return across if is_of_tasks else "session_id"


def _runaways(calls: pl.DataFrame) -> pl.DataFrame:
    """Ten or more failures of one cause in a thread, with no prompt and five quiet minutes between two."""
    at, prompt = pl.col("called_at"), pl.col("prompt")
    is_fresh_start = (prompt != prompt.shift()) & (at.diff() > pl.duration(minutes=5))
    stretch = is_fresh_start.fill_null(False).cum_sum().over("thread_id", "cause")
    failures = calls.drop_nulls("cause").with_columns(stretch=stretch)
    has_shared_files = calls.n_unique(["path", "session_id"]) > calls["path"].n_unique()
    runs = failures.group_by("thread_id", "cause", "stretch", maintain_order=True).agg(
        pl.len().alias("failures"),
        ((at.max() - at.min()).dt.total_seconds() / 60).round().cast(pl.Int64).alias("minutes"),
        pl.first(*(["path", "session_id", "line"] if has_shared_files else ["path", "line"])),
    )
    runs = runs.filter(pl.col("failures") >= 10).drop("thread_id", "stretch")
    return runs.sort("failures", descending=True, maintain_order=True)


def _spending(calls: pl.DataFrame, turns: pl.DataFrame) -> pl.DataFrame:
    """A row for each part of the spending that is known. The parts overlap."""
    attempts, lined = episode_attempts(calls).with_columns(KIND, group=0), lined_up(turns, calls)
    faults, refusals = (
        group_costs(attempts.with_columns(is_fault=pl.col("kind") == kind), *lined)
        for kind in ("fault", "refusal")
    )
    parts = {
        "Faults: the failed calls alone": faults["failed_dollars"],
        "Faults, with their detours": faults["detour_dollars"],
        "Refusals, with their detours": refusals["detour_dollars"],
        "All turns": turns["dollars"],
    }
    sums = [(name, part.sum()) for name, part in parts.items() if part.count()]
    spent = pl.DataFrame(sums, {"spent_on": pl.String, "dollars": pl.Float64}, orient="row")
    return spent.with_columns(spending_share=(pl.col("dollars") / turns["dollars"].sum()).fill_nan(None))


def _rates(calls: pl.DataFrame, labels: list[str], cluster: str) -> dict[str, pl.DataFrame]:
    """Of the calls that ran, fault rates whose interval is narrow, or of fair width and well above zero."""
    low, high = pl.col("fault_rate_low"), pl.col("fault_rate_high")
    is_telling = high - low <= pl.when(low >= 0.05).then(0.6).otherwise(0.2)
    calls, rates = calls.filter(pl.col("is_error").is_not_null(), ~WAS_STOPPED), {}
    for by in ("tool", "program", *(name for name in labels if 1 < calls[name].n_unique() <= 12)):
        with suppress(ValueError):  # a list of failures alone has no rates
            if by in labels:
                rates[by] = retry_rates(calls, by, cluster=cluster).filter(is_telling).sort(by)
            else:
                with_faults = calls.filter(pl.col(by).is_not_null(), pl.sum("is_fault").over(by) > 1)
                rates[by] = retry_rates(with_faults, by, cluster=cluster).filter(is_telling)
    return {by: table for by, table in rates.items() if table.height}
