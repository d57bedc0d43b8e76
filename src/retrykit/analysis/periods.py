"""One history cut in two, or two histories, made ready for `compare`. Notebook 05 starts from these."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import polars as pl

from retrykit.analysis.causes.assignment import mark_causes
from retrykit.analysis.costs.prices import price
from retrykit.analysis.masking.hiding import mask
from retrykit.analysis.stats.sides import is_after
from retrykit.retries import mark_retries
from retrykit.tables import Corpus

_USUAL_FIELDS = {"task": "task_id", "outcome": "reward"}


@dataclass(frozen=True, repr=False, eq=False)
class Periods:
    calls: list[pl.DataFrame]  # before and after, with retry marks and causes
    sessions: list[pl.DataFrame]  # before and after, with `dollars`; each is on the side where it began
    split: date | str | None  # None for two histories
    unplaced: int  # calls with no time or version to split by
    design: dict[str, str]  # the `match` and `cluster` that the labels allow


def periods(corpora: Sequence[Corpus], split: date | str | None = None, **labels: str | None) -> Periods:
    """Two corpora as they are, or one cut at `split`: a date, a version, or else its middle call.

    Each of `labels`, such as `person`, is a field of the log, or a pattern whose brackets find it in a path.
    """
    if split and len(corpora) > 1:
        raise ValueError("Set SPLIT or AFTER, not both.")
    tables = [_tables(_labelled(corpus, labels)) for corpus in corpora]
    total = sum(calls.height for calls, _ in tables)
    if len(tables) == 1:
        calls, sessions = tables[0]
        if split:
            _require_both_sides(calls, split)
        split = split or calls.select(pl.col("called_at").dt.truncate("1s").quantile(0.5, "lower")).item()
        late = is_after(split or date.min)  # a log with no times has neither side
        tables = [(calls.filter(side), sessions.filter(side)) for side in (~late, late)]
    all_calls, all_sessions = map(list, zip(*tables, strict=True))
    unplaced = total - sum(map(len, all_calls))
    return Periods(all_calls, all_sessions, split, unplaced, _design(*all_sessions))


def named(calls: pl.DataFrame, column: str, words: str | None = None) -> str | None:
    """The value of `column` that is these words, or alone has them. With none, that with most failures."""
    counts = calls.drop_nulls(column).group_by(column).agg(pl.sum("is_error"))
    names: list[str] = counts.sort("is_error", column, descending=[True, False])[column].to_list()
    if not (words and names):
        return next(iter(names), None)
    words = words.strip().lower()
    alike = [name for name in names if words == name.lower()]
    alike = alike or [name for name in names if words in name.lower()]
    if len(alike) != 1:
        choices = mask(pl.DataFrame({"name": (alike or names)[:12]}))["name"]
        raise ValueError("\n".join([f"No one name fits {words!r}. Choose from:", *choices]))
    return alike[0]


def _labelled(corpus: Corpus, labels: dict[str, str | None]) -> Corpus:
    for name, field in _USUAL_FIELDS.items():
        with suppress(ValueError):  # most logs have no such field
            corpus = corpus if name in corpus.labels else _with_label(corpus, name, field)
    for name, setting in labels.items():
        corpus = _with_label(corpus, name, setting) if setting else corpus
    return corpus


def _with_label(corpus: Corpus, name: str, setting: str) -> Corpus:
    if "(" not in setting:
        return corpus.label(setting).label(on=None, **{name: pl.col(setting)})
    with suppress(pl.exceptions.ComputeError):  # the pattern is not valid
        corpus = corpus.label(on=None, **{name: pl.col("path").str.extract(setting)})
        if corpus.sessions[name].count():
            return corpus
    raise ValueError(f"{name.upper()} finds nothing in any path, such as {corpus.sessions['path'].min()!s}.")


def _tables(corpus: Corpus) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Calls are marked before they are split, since causes and retries depend on what came earlier."""
    calls = mark_retries(mark_causes(corpus.calls))
    dollars = pl.when(~pl.col("dollars").has_nulls()).then(pl.sum("dollars"))
    costs = price(corpus.turns).group_by("session_id").agg(dollars)
    versions = calls.group_by("session_id").agg(pl.col("version").sort_by("called_at").first())
    sessions = corpus.sessions.join(costs, "session_id", "left").join(versions, "session_id", "left")
    return calls.with_columns(pl.coalesce("called_at", "returned_at")), sessions


def _require_both_sides(calls: pl.DataFrame, split: date | str) -> None:
    if calls.height and calls.select(is_after(split).drop_nulls().n_unique()).item() < 2:
        days = calls["called_at"].dt.strftime("%F").drop_nulls().sort()
        versions = calls["version"].drop_nulls().unique().sort()
        raise ValueError(
            f"SPLIT {split} leaves no calls on one side. For two sources, set AFTER. Days in the log: "
            f"{' to '.join([*days[:1], *days[-1:]]) or 'none'}. Versions: {', '.join(versions) or 'none'}."
        )


def _design(before: pl.DataFrame, after: pl.DataFrame) -> dict[str, str]:
    """Each person is compared with themselves, and each task with itself; with neither, each project."""

    def on_both_sides(name: str) -> bool:
        return name in before and name in after and not set(before[name].drop_nulls()).isdisjoint(after[name])

    design = {"match": "person"} if "person" in before else {}
    if on_both_sides("task") and not (before["task"].has_nulls() or after["task"].has_nulls()):
        return design | {"cluster": "task"}
    return design or ({"match": "project"} if on_both_sides("project") else {})
