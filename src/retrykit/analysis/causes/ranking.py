"""What to change first: a row per cause, with its reach, its cost, whether it goes on, and a remedy."""

import polars as pl

from retrykit.analysis.arguments import as_corpus, as_polars, classified, marked
from retrykit.analysis.causes.contrasts import contrasts
from retrykit.analysis.causes.preparation import with_causes
from retrykit.analysis.causes.remedies import remedies
from retrykit.analysis.causes.slips import slip_rates
from retrykit.analysis.causes.status import WEIGHT, statuses
from retrykit.analysis.causes.what_worked import what_worked
from retrykit.analysis.costs.caches import with_cold_dollars
from retrykit.analysis.costs.detours import group_costs, lined_up
from retrykit.analysis.episodes import episode_attempts
from retrykit.frames import Frame
from retrykit.tables import Corpus
from retrykit.wordings import REMEDIES, TRIGGERED

COLUMNS = (
    *("cause", "error_class", "tools", "failures", "sessions", "spread", "first_seen", "last_seen", "status"),
    *("failed_dollars", "detour_dollars", "worked", "worked_in", "remedy", "path", "line", "unpriced_share"),
    *("slip", "trigger", "worth_making"),
)
_CALL = ["thread_id", "seq"]
_RECURS = ((pl.col("failures") >= 3) & (pl.col("sessions") >= 2)) | (pl.col("failures") >= 10)
_WORTH_OF_A_REASON, _WORTH_OF_A_TRIGGER = 0.5, 0.8
_LEAST_SCORE = 2  # which three failures in two sessions reach, if their wording is known
# Where an instruction may name what is missing, silence can mean only that nobody has followed it of late.
_NAMED_BY_INSTRUCTIONS = [number for number, wording in enumerate(REMEDIES) if wording.may_lie_dormant]
_MAY_BE_DORMANT = pl.col("remedy").is_in(_NAMED_BY_INSTRUCTIONS) & (pl.col("sessions") >= 5)


def causes(corpus: Corpus, calls: Frame | None = None, across: str = "project") -> pl.DataFrame:
    """A row per cause (see `mark_causes`), the one to take up first on top.

    - `failures`, `sessions`, `spread`: how often, in how many sessions and values of the column `across`
    - `status`: `stopped` when those who had it have since made enough calls of that kind for it to show;
      else `ongoing`, or `unknown` when they have made none of late
    - `failed_dollars`, `detour_dollars`, and the `unpriced_share` that they leave out: as in `costs`
    - `worked`: what most often ended it, if that recurs; `worked_in`: in how many episodes
    - `remedy`: a line that says what to change and where, and perhaps more lines to paste there
    - `path`, `line`: a typical case
    - `slip`: the everyday slip that it is a case of; `trigger`: the strongest of its `triggers`
    - `worth_making`: it recurs, has not stopped, and is more than an everyday slip

    `calls` brings your own marks, classes, causes and selection.

    >>> found = rk.causes(rk.load(rk.datasets.path("simulated")))
    >>> found.select("tools", "worked").row(0)
    ('mcp__tracker__search_issues', '`created_after` in the form `"NNNN-NN-NN"`')
    """
    corpus = as_corpus(corpus)
    calls = as_polars(corpus.calls if calls is None else calls, needs=[*_CALL, "is_error"])
    prepared = with_causes(marked(classified(calls)), across)
    return ranked(prepared, with_cold_dollars(corpus.turns), corpus.calls).select(COLUMNS)


def ranked(calls: pl.DataFrame, priced: pl.DataFrame, all_calls: pl.DataFrame) -> pl.DataFrame:
    """`causes` and the columns behind it, from `with_causes`, `with_cold_dollars` and the corpus's calls."""
    attempts = episode_attempts(calls)
    failures = attempts.filter("is_error").drop_nulls("cause")
    at = pl.col("called_at")
    counts = failures.group_by("group").agg(
        tools=pl.col("tool").unique().sort().str.join(", "),
        failures=pl.len().cast(pl.Int64),
        sessions=pl.col("session_id").n_unique().cast(pl.Int64),
        spread=pl.col("who").n_unique().cast(pl.Int64),
        first_seen=at.min(),
        last_seen=at.max(),
        inferred=(pl.col("error_source") == "inferred").sum(),
        weight=WEIGHT,
    )
    table = _typical_first(failures).unique("group", keep="first")
    table = table.select("group", "cause", "error_class", "path", "line", "slip", "remedy")
    dollars = _dollars(attempts, *lined_up(priced, all_calls))
    for part in (counts, statuses(calls, failures), dollars, what_worked(calls, failures)):
        table = table.join(part, on="group", how="left")
    strongest = contrasts(calls).unique("cause", keep="first")
    strongest = strongest.select("cause", "trigger", pl.exclude("cause", "trigger").name.prefix("trigger_"))
    high = slip_rates(calls).select("slip", "is_high")
    table = table.join(strongest, on="cause", how="left").join(high, on="slip", how="left")
    table = table.with_columns(worth=_worth(), may_be_dormant=_MAY_BE_DORMANT)
    return _in_order(table.with_columns(remedies(table, failures)))


def _worth() -> pl.Expr:
    """How likely a change is to help, from 0 to 1. A plain slip needs a high rate, or one file to blame."""
    of_wording = pl.lit(pl.Series([wording.worth for wording in REMEDIES], dtype=pl.Float64)).gather("remedy")
    is_slip, trigger = pl.col("slip").is_not_null(), pl.col("trigger_kind")
    return pl.max_horizontal(
        of_wording,
        pl.when(is_slip, pl.col("is_high") | (trigger == "file")).then(_WORTH_OF_A_REASON),
        pl.when(~is_slip, trigger.is_in(list(TRIGGERED))).then(_WORTH_OF_A_TRIGGER),
    )


def _in_order(table: pl.DataFrame) -> pl.DataFrame:
    """By reach and worth. What is not worth a change comes after what is, and what has stopped comes last."""
    reach = pl.col("weight") + pl.col("spread") - 1
    goes_on = (pl.col("status") != "stopped") | pl.col("may_be_dormant")
    is_worth_it = _RECURS & (reach * pl.col("worth") >= _LEAST_SCORE) & goes_on
    reach = pl.when(status="ongoing").then(reach).otherwise(reach / 2)
    order = [
        is_worth_it,
        goes_on,
        pl.col("failures") > 1,
        (reach * pl.col("worth")).round(6),
        reach.round(6),
        "last_seen",
        -pl.col("group"),
    ]
    return table.sort(order, descending=True, nulls_last=True).with_columns(worth_making=is_worth_it)


def _typical_first(failures: pl.DataFrame) -> pl.DataFrame:
    """By their cause's commonest remedy and signature; then the retried, the flagged and the late."""
    order = [
        pl.len().over("cause", "remedy"),
        pl.len().over("cause", "error_signature"),
        pl.col("retry_seq").is_not_null(),
        pl.col("error_source") != "inferred",
        "called_at",
        *_CALL,
    ]
    return failures.sort(order, descending=True, nulls_last=True)


def _dollars(attempts: pl.DataFrame, turns: pl.DataFrame, placed: pl.DataFrame) -> pl.DataFrame:
    """Faults cost what they do in `costs`. Refusals and checks, which that leaves out, are priced alike."""
    others = attempts.with_columns(is_fault=pl.col("cause").is_not_null() & ~pl.col("is_fault"))
    spent = pl.concat([group_costs(chosen, turns, placed) for chosen in (attempts, others)])
    dollars = pl.col("failed_dollars", "detour_dollars")
    unpriced = pl.col("unpriced_share").dot("detour_turns") / pl.sum("detour_turns")
    return spent.group_by("group").agg(pl.when(dollars.count() > 0).then(dollars.sum()), unpriced)
