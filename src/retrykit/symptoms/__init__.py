"""Signs that an agent is stuck. To add one, list here a function from a `History` to its `findings`."""

from collections.abc import Iterable
from datetime import UTC, datetime

import polars as pl

from retrykit.analysis.arguments import as_corpus, as_polars, classified
from retrykit.errors import classify_errors
from retrykit.frames import Frame, is_table
from retrykit.symptoms import choices, context, endings, failures, refusals, repeats, subagents
from retrykit.symptoms.actions import with_actions
from retrykit.symptoms.history import History, Thresholds
from retrykit.tables import Corpus
from retrykit.tables.schema import CALLS, TURNS, Column, with_all_columns

SYMPTOMS = {
    symptom.__name__: symptom
    for symptom in (
        repeats.loop,
        repeats.unchanged_retry,
        repeats.empty_result,
        failures.transient_error,
        failures.hidden_error,
        endings.unanswered,
        endings.stopped_early,
        refusals.refusal_bypassed,
        choices.confused_tools,
        choices.serial_lookups,
        choices.split_results,
        context.huge_result,
        context.truncated_result,
        context.context_full,
        context.repeated_compaction,
        subagents.duplicate_work,
        subagents.edit_conflict,
    )
}
OFF_BY_DEFAULT = ("serial_lookups",)  # right less than 4 times in 5 on real transcripts
POLLING = ("TaskOutput", "BashOutput", "sleep")  # the tools are named for tables that lack `is_poll`
_CLASSIFICATION = ("error_class", "is_fault", "error_signature")


def diagnose(
    corpus: Corpus,
    symptoms: str | Iterable[str] | None = None,
    *,
    calls: Frame | None = None,
    polling: str | Iterable[str] = (),
    now: datetime | str | None = None,
    **thresholds: float,
) -> pl.DataFrame:
    """Look for signs of a stuck agent. A row is one finding: its place, masked evidence, and advice.

    `symptoms` is a name, several, or "all", which adds those that are off by default. `calls` brings your
    own error classes. `polling` names more tools, or the first words of shell commands, that are meant to
    be repeated. `now` (UTC unless it says otherwise) decides whether a log is still being written. Other
    keywords set thresholds, such as `loop_repeats=6`. docs/symptoms.md lists symptoms and thresholds.

    >>> found = rk.diagnose(rk.load(rk.datasets.path("enumeration")), ["loop", "serial_lookups"])
    >>> found.select("symptom", "count").rows()
    [('serial_lookups', 5)]
    """
    corpus, names, limits = as_corpus(corpus), _chosen(symptoms), Thresholds.given(thresholds)
    everything = _declared(_classified(corpus.calls, calls), CALLS, *_CLASSIFICATION)
    described = with_actions(everything, [*POLLING, *_listed(polling)])
    turns = context.with_stated_window(_declared(corpus.turns, TURNS), corpus.logged)
    history = History(described, turns, corpus.problems, limits, _moment(now))
    return pl.concat(
        SYMPTOMS[name](history)
        .select(pl.lit(name).alias("symptom"), pl.all())
        .sort(-pl.col("count"), "thread_id", "line", "tool", "evidence")
        for name in names
    )


def _chosen(symptoms: str | Iterable[str] | None) -> list[str]:
    if symptoms is None:
        return [name for name in SYMPTOMS if name not in OFF_BY_DEFAULT]
    names = _listed(symptoms)
    if (unknown := [name for name in names if name not in (*SYMPTOMS, "all")]) or not names:
        asked = repr(unknown[0]) if unknown else "was named"
        raise ValueError(f"No symptom {asked}: choose from {', '.join(SYMPTOMS)}, or all.")
    return [name for name in SYMPTOMS if name in names or "all" in names]


def _listed(names: str | Iterable[str]) -> list[str]:
    if is_table(names):
        raise TypeError("Expected names but got a table: pass it as calls=.")
    return [names] if isinstance(names, str) else list(names)


def _classified(everything: pl.DataFrame, own: Frame | None) -> pl.DataFrame:
    """All calls, with the classes of the user's `own`. Those may be a selection, which would fake loops."""
    if own is None:
        return classified(everything)
    key = ["thread_id", "seq"]
    classes = classified(as_polars(own, needs=key)).select(*key, "error_class", "is_fault")
    return classify_errors(everything).update(classes.unique(key), on=key)


def _declared(table: pl.DataFrame, columns: dict[str, Column], *more: str) -> pl.DataFrame:
    """The documented columns only, null where missing: a user's column could clash with one made here."""
    return with_all_columns(table, columns).select(*columns, *more)


def _moment(now: datetime | str | None) -> datetime:
    try:
        moment = datetime.now(UTC) if now is None else datetime.fromisoformat(str(now))
    except ValueError:
        raise ValueError(f"now must be a datetime or text such as '2026-03-01 12:00', not {now!r}.") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
