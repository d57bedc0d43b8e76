"""What to change first: a row per cause, with its reach, its cost, whether it goes on, and a remedy."""

from dataclasses import replace

import polars as pl

from retrykit.analysis.arguments import as_corpus, as_polars, classified, marked
from retrykit.analysis.causes.assignment import HAS_CAUSE, Cause, named
from retrykit.analysis.causes.programs import programs
from retrykit.analysis.causes.remedies import remedies
from retrykit.analysis.causes.status import WEIGHT, statuses
from retrykit.analysis.causes.what_worked import lessons
from retrykit.analysis.costs.detours import group_costs, with_costs
from retrykit.analysis.episodes import episode_attempts
from retrykit.frames import Frame, as_table
from retrykit.tables import Corpus
from retrykit.tables.schema import CALLS

COLUMNS = (
    *("cause", "error_class", "tools", "failures", "sessions", "spread", "first_seen", "last_seen", "status"),
    *("failed_dollars", "detour_dollars", "worked", "worked_in", "remedy", "path", "line", "unpriced_share"),
)
_CALL = ["thread_id", "seq"]
# A program's unfamiliar error mostly belongs to the work in hand, so that one failure foretells nothing.
_IS_PASSING = (
    pl.col("template").is_null() & pl.col("program").is_not_null() & (pl.col("error_class") != "blocked")
)
_REACH = pl.col("weight") + pl.col("spread") - 1 - _IS_PASSING
_SCORE = pl.when(status="unknown").then(_REACH / 2).otherwise(_REACH)


def causes(corpus: Corpus, calls: Frame | None = None, across: str = "project") -> pl.DataFrame:
    """A row per cause of faults and refusals (see `mark_causes`), the one to take up first on top.

    - `failures`, `sessions`, `spread`: how often, in how many sessions and values of the column `across`
    - `status`: `stopped` when those who had it have since made enough calls of that kind for it to show;
      else `ongoing`, or `unknown` when they have made none of late
    - `failed_dollars`, `detour_dollars`, and the `unpriced_share` that they leave out: as in `costs`
    - `worked`: what most often ended it, if that recurs; `worked_in`: in how many episodes
    - `remedy`: a line that says what to change and where, and perhaps a second to paste there
    - `path`, `line`: a typical case

    Causes are ranked by spread and failures, n in one session counting as √n. Single failures come after
    those that recur, and stopped causes last. `calls` brings your own marks, classes, causes and selection.

    >>> found = rk.causes(rk.load(rk.datasets.path("simulated")))
    >>> found.select("tools", "worked").row(0)
    ('mcp__tracker__search_issues', '`created_after` in the form `"NNNN-NN-NN"`')
    """
    corpus = as_corpus(corpus)
    calls = _prepared(corpus.calls if calls is None else calls, across)
    attempts = episode_attempts(calls)
    failures = _grouped(attempts.filter(HAS_CAUSE))
    at = pl.col("called_at")
    counts = failures.group_by("group").agg(
        tools=pl.col("tool").unique().sort().str.join(", "),
        failures=pl.len().cast(pl.Int64),
        sessions=pl.col("session_id").n_unique().cast(pl.Int64),
        spread=pl.col("who").n_unique().cast(pl.Int64),
        first_seen=at.min(),
        last_seen=at.max(),
        weight=WEIGHT,
    )
    table = _typical(failures).select("group", "error_class", "path", "line", "program", *Cause._fields)
    dollars = _dollars(corpus, attempts, failures)
    for part in (counts, statuses(calls, failures), dollars, lessons(calls, failures)):
        table = table.join(part, on="group", how="left")
    table = table.with_columns(remedies(table, failures, calls))
    order = [pl.col("status") != "stopped", pl.col("failures") > 1, _SCORE.round(6), pl.col("last_seen")]
    return table.sort(*order, -pl.col("group"), descending=True, nulls_last=True).select(COLUMNS)


def _prepared(frame: Frame, across: str) -> pl.DataFrame:
    """Marked and classified calls with `who`, and no column of the user's that could clash with ours."""
    if not isinstance(across, str):
        raise TypeError(f"across is the name of a column, such as a label, not a {type(across).__name__}.")
    calls = as_polars(frame, needs=[*_CALL, "session_id", "tool", "is_error"])
    absent = [pl.lit(None, column.dtype).alias(name) for name, column in CALLS.items() if name not in calls]
    calls = as_table(classified(marked(calls)).with_columns(absent), [across], "calls")
    marks = pl.col("^(is_retry|retry_seq|error_class|is_fault|error_signature|program|cause)$")
    calls = calls.select(*CALLS, marks, who=pl.col(across).rank("dense").fill_null(0))
    return calls.with_columns(pl.coalesce("called_at", "returned_at"))  # stream-json times only results


def _grouped(failures: pl.DataFrame) -> pl.DataFrame:
    """With the fields of `Cause`, and a `group` number. A cause that is given is kept."""
    fresh = named(failures)
    if "cause" in failures:
        fresh = fresh.with_columns(failures["cause"].cast(pl.String).fill_null(fresh["cause"]))
    group = pl.struct("cause", "error_class").rank("dense").cast(pl.Int64)
    return failures.with_columns(*fresh, programs(failures)).with_columns(group=group)


def _typical(failures: pl.DataFrame) -> pl.DataFrame:
    """Of each group, the latest failure with its commonest signature; one that was retried, if any was."""
    common = pl.len().over("group", "error_signature")
    order = [common, pl.col("retry_seq").is_not_null(), "called_at", *_CALL]
    return failures.sort(order).unique("group", keep="last")


def _dollars(corpus: Corpus, attempts: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """Faults cost what they do in `costs`. Refusals, which that leaves out, are priced in the same way."""
    attempts = attempts.join(failures.select(*_CALL, "group"), on=_CALL, how="left")
    # Timing every call is slow, and dollars need only those that start or end a detour.
    edges = attempts.select("thread_id", seq=pl.concat_list("seq", "retry_seq")).explode("seq")
    turns, placed = with_costs(replace(corpus, calls=corpus.calls.join(edges, on=_CALL, how="semi")))
    refusals = attempts.with_columns(is_fault=HAS_CAUSE & ~pl.col("is_fault"))
    spent = pl.concat([group_costs(chosen, turns, placed) for chosen in (attempts, refusals)])
    dollars = pl.col("failed_dollars", "detour_dollars")
    unpriced = pl.col("unpriced_share").dot("detour_turns") / pl.sum("detour_turns")
    return spent.group_by("group").agg(pl.when(dollars.count() > 0).then(dollars.sum()), unpriced)
