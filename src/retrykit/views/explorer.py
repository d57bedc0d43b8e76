"""Browsing failures in a notebook, from cause to message to failed call."""

from typing import Any

import polars as pl

from retrykit.analysis.arguments import as_corpus, as_polars, classified, marked
from retrykit.analysis.causes.preparation import with_causes
from retrykit.analysis.causes.ranking import ranked
from retrykit.analysis.costs.caches import with_cold_dollars
from retrykit.analysis.episodes import episode_attempts
from retrykit.analysis.masking.hiding import with_thread_secrets
from retrykit.analysis.masking.shown import shown
from retrykit.frames import Frame
from retrykit.tables import Corpus, counted
from retrykit.tables.paths import relative, root_of
from retrykit.views.call_text import main_argument, place
from retrykit.views.episode import NEEDS, episode_view
from retrykit.views.markup import cut

_CALL = ["thread_id", "seq"]

Options = list[tuple[str, Any]]


def explore(corpus: Corpus, calls: Frame | None = None) -> Any:
    """A widget that lists the causes as `causes` ranks them, then their messages, then each failed call.

    Errors with no cause, such as a red test, come last, by class. `calls` brings your own marks, classes,
    causes or selection.

    >>> rk.explore(rk.load(rk.datasets.path("parameter-shape")))
    Explorer of 1 failed call and 1 cause. Run the notebook to browse them.
    """
    import ipywidgets as widgets

    corpus = as_corpus(corpus)
    calls = marked(classified(as_polars(corpus.calls if calls is None else calls, needs=NEEDS)))
    root, prepared = root_of(corpus), with_causes(calls)
    causes = ranked(prepared, with_cold_dollars(corpus.turns), corpus.calls)
    failures = _failures(prepared, root)
    summary = f"Explorer of {counted(failures.height, 'failed call')} and {counted(causes.height, 'cause')}."

    class Explorer(widgets.VBox):  # type: ignore[misc]
        def __repr__(self) -> str:
            """What a stored notebook shows; the usual one would hold every label."""
            return f"{summary} Run the notebook to browse them."

    if failures.is_empty():
        return Explorer([widgets.Label("No call is known to have failed, so there is nothing to explore.")])

    lists = [widgets.Select(rows=rows, layout={"width": "auto"}) for rows in (8, 3, 5)]
    page = widgets.HTML()

    def fill(select: Any, options: Options) -> None:
        select.index = None  # so that choosing the first is always a change
        select.options = options
        select.index = 0

    def choose_cause(rows: list[int]) -> None:
        fill(lists[1], _messages(failures[rows]))

    def choose_message(rows: list[int]) -> None:
        fill(lists[2], _calls(failures[rows]))

    def choose_call(key: tuple[str, int]) -> None:
        page.value = episode_view(calls.filter(thread_id=key[0]), key[1], root)._repr_html_()

    for select, choose in zip(lists, (choose_cause, choose_message, choose_call), strict=True):
        select.observe(lambda change, choose=choose: change.new is None or choose(change.new), "value")
    fill(lists[0], _causes(failures, causes))
    titles = map(widgets.Label, ["1. Cause", "2. Message", "3. Failed call"])
    return Explorer([widgets.VBox([widgets.VBox(step) for step in zip(titles, lists, strict=True)]), page])


def _failures(calls: pl.DataFrame, root: str) -> pl.DataFrame:
    """The failed calls, masked with their episodes and numbered by `row`."""
    attempts = episode_attempts(calls).with_columns(relative(root))
    texts = attempts.select(*_CALL, "episode", "tool", "input", "cause", "^error_(text|signature)$")
    texts = shown(with_thread_secrets(texts, calls))
    failures = attempts.with_columns(texts.drop("thread_id")).filter("is_error")
    return failures.sort("path", "line", *_CALL).with_row_index("row")


def _causes(failures: pl.DataFrame, causes: pl.DataFrame) -> Options:
    ranks = causes.select("group", "sessions", "status").with_row_index("rank")
    no_cause = pl.when(pl.col("cause").is_null()).then("error_class")
    groups = failures.group_by("group", "cause", no_cause).agg("row").join(ranks, on="group", how="left")
    groups = groups.sort("rank", "error_class", nulls_last=True)
    labels = [
        f"{cause} ({counted(sessions, 'session')}, {status})" if cause else f"No fault: {kind}"
        for cause, kind, sessions, status in groups.select(
            "cause", "error_class", "sessions", "status"
        ).rows()
    ]
    return _options(labels, groups["row"])


def _messages(failures: pl.DataFrame) -> Options:
    keys = ["tool", "error_signature"]
    groups = failures.group_by(keys).agg("row", pl.len()).sort("len", *keys, descending=[True, False, False])
    return _options([f"{tool}: {text}" for tool, text in groups.select(keys).rows()], groups["row"])


def _options(labels: list[str], rows: pl.Series) -> Options:
    return [(f"{len(own):,} × {label}", own) for label, own in zip(labels, rows.to_list(), strict=True)]


def _calls(failures: pl.DataFrame) -> Options:
    labels = [
        f"{call['tool']} {cut(main_argument(call['input']), 70)} · {place(call)}"
        for call in failures.select("tool", "input", "path", "line").iter_rows(named=True)
    ]
    return list(zip(labels, failures.select(_CALL).rows(), strict=True))
