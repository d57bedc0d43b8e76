"""Browsing failures in a notebook, from cause to message to failed call."""

from typing import Any

import polars as pl

from retrykit.analysis.arguments import as_corpus, as_polars, classified, marked
from retrykit.analysis.causes.assignment import cause_names
from retrykit.analysis.causes.ranking import causes
from retrykit.analysis.masking.hiding import mask
from retrykit.frames import Frame
from retrykit.tables import Corpus, counted
from retrykit.tables.paths import relative, root_of
from retrykit.views.episode import NEEDS, draw
from retrykit.views.pieces import cut, main_argument, place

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
    calls = classified(marked(as_polars(corpus.calls if calls is None else calls, needs=NEEDS)))
    root, ranked = root_of(corpus), causes(corpus, calls)
    failures = _failures(calls, corpus)
    summary = f"Explorer of {counted(failures.height, 'failed call')} and {counted(ranked.height, 'cause')}."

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
        page.value = draw(calls.filter(thread_id=key[0]), key[1], root).html

    for select, choose in zip(lists, (choose_cause, choose_message, choose_call), strict=True):
        select.observe(lambda change, choose=choose: change.new is None or choose(change.new), "value")
    fill(lists[0], _causes(failures, ranked))
    titles = map(widgets.Label, ["1. Cause", "2. Message", "3. Failed call"])
    return Explorer([widgets.VBox([widgets.VBox(step) for step in zip(titles, lists, strict=True)]), page])


def _failures(calls: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    """The failed calls, numbered by `row`, with what their labels need."""
    failed = calls.filter("is_error")
    names = cause_names(failed)
    given = failed["cause"].cast(pl.String).fill_null(names) if "cause" in failed else names
    places = corpus.calls.select(*_CALL, relative(root_of(corpus)), "line")
    return (
        failed.select(*_CALL, "tool", "input", "^error_(class|text|signature)$", cause=given)
        .join(places, on=_CALL)
        .sort("path", "line", *_CALL)
        .with_row_index("row")
    )


def _causes(failures: pl.DataFrame, ranked: pl.DataFrame) -> Options:
    keys = ["cause", "error_class"]
    ranks = ranked.select(*keys, "sessions", "status").with_row_index("rank")
    groups = failures.group_by(keys).agg("row").join(ranks, on=keys, how="left")
    groups = groups.sort("rank", "error_class", nulls_last=True)
    shown = mask(groups.select(*keys, "sessions", "status"))
    labels = [
        f"{cause} ({counted(sessions, 'session')}, {status})" if sessions else f"No fault: {kind}"
        for cause, kind, sessions, status in shown.rows()
    ]
    return _options(labels, groups["row"])


def _messages(failures: pl.DataFrame) -> Options:
    keys = ["tool", "error_signature"]
    groups = mask(failures).group_by(keys).agg("row", pl.len())
    groups = groups.sort("len", *keys, descending=[True, False, False])
    return _options([f"{tool}: {text}" for tool, text in groups.select(keys).rows()], groups["row"])


def _options(labels: list[str], rows: pl.Series) -> Options:
    return [(f"{len(own):,} × {label}", own) for label, own in zip(labels, rows.to_list(), strict=True)]


def _calls(failures: pl.DataFrame) -> Options:
    labels = [
        f"{tool} {cut(main_argument(input), 70)} · {place(path, line)}"
        for tool, input, path, line in mask(failures.select("tool", "input", "path", "line")).rows()
    ]
    return list(zip(labels, failures.select(_CALL).rows(), strict=True))
