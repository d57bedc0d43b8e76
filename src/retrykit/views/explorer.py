"""Browsing failures in a notebook, from tool to error signature to episode."""

from typing import Any

import polars as pl

from retrykit.analysis.episodes import episodes, members
from retrykit.analysis.frames import Frame, as_corpus
from retrykit.analysis.masking import mask
from retrykit.tables import Corpus, counted
from retrykit.views.episode import EpisodeView, draw, plain, prepare


def show_episode(calls: Frame, thread_id: str, seq: int) -> EpisodeView:
    """The episode that holds this call, among the calls around it, masked and ready to display.

    >>> calls = rk.load(rk.datasets.path("parameter-shape")).calls
    >>> first = rk.episodes(calls).row(0, named=True)
    >>> rk.show_episode(calls, first["thread_id"], first["seq"])
    Read: recovered, 2 attempts (parameter-shape.jsonl, line 45)
    """
    thread = prepare(calls, thread_id)
    attempts = members(thread)
    start = attempts.filter(seq=seq)["episode"]
    if start.is_empty():
        raise ValueError(
            f"Call {seq} of that thread is in no episode: take thread_id and seq from rk.episodes."
        )
    episode = episodes(thread).filter(seq=start.item()).row(0, named=True)
    return draw(thread, episode, attempts.filter(episode=start.item())["seq"].to_list())


def explore(corpus: Corpus, calls: Frame | None = None) -> Any:
    """A widget with a list of tools, most faults first, then their signatures, then their episodes.

    An episode is listed under its first failure. `calls` brings your own marks, classes or selection.

    >>> rk.explore(rk.load(rk.datasets.path("mixed-tools")))
    Explorer of 3 failed calls in 2 tools. Run the notebook to browse them.
    """
    import ipywidgets as widgets

    corpus = as_corpus(corpus)
    calls = prepare(corpus.calls if calls is None else calls)
    tools = _tools(calls)
    summary = (
        f"Explorer of {counted(sum(tools['errors']), 'failed call')} in {counted(tools.height, 'tool')}."
    )

    class Explorer(widgets.VBox):  # type: ignore[misc]
        def __repr__(self) -> str:
            """What a stored notebook shows; the usual one would hold every label."""
            return f"{summary} Run the notebook to browse them."

    if tools.is_empty():
        return Explorer([widgets.Label("No call is known to have failed, so there is nothing to explore.")])

    found = episodes(calls).join(calls.select("thread_id", "seq", "file"), on=["thread_id", "seq"])
    found = found.sort("file", "line", "thread_id", "seq")
    lists = [widgets.Select(rows=rows, layout={"width": "auto"}) for rows in (8, 8, 4)]
    tool_list, signature_list, episode_list = lists
    page = widgets.HTML()

    def fill(select: Any, labels: list[str], values: list[Any]) -> None:
        select.index = None  # so that choosing the first is always a change
        select.options = list(zip(labels, values, strict=True))
        select.index = 0 if labels else None

    def choose_tool(tool: tuple[str | None]) -> None:
        fill(signature_list, *_signatures(found.filter(pl.col("tool").eq_missing(tool[0]))))

    def choose_signature(chosen: list[dict[str, Any]]) -> None:
        labels = [f"{row['outcome'].replace('_', ' ')} · {plain(row['file'], row['line'])}" for row in chosen]
        fill(episode_list, labels, [(row["thread_id"], row["seq"]) for row in chosen])

    def choose_episode(key: tuple[str, int]) -> None:
        page.value = show_episode(calls, *key).html

    for select, choose in zip(lists, (choose_tool, choose_signature, choose_episode), strict=True):
        select.observe(lambda change, choose=choose: change.new is None or choose(change.new), "value")
    labels = [
        f"{tool}: {counted(faults, 'fault')}, {counted(errors, 'error')}"
        for tool, faults, errors in mask(tools).rows()
    ]
    fill(tool_list, labels, tools.select("tool").rows())

    def titled(title: str, select: Any, width: str) -> Any:
        return widgets.VBox([widgets.Label(title), select], layout={"width": width})

    choices = [
        titled("1. Tool", tool_list, "38%"),
        titled("2. Signature, with its number of episodes", signature_list, "61%"),
        titled("3. Episode", episode_list, "99%"),
    ]
    return Explorer([widgets.HBox(choices, layout={"flex_flow": "row wrap"}), page])


def _tools(calls: pl.DataFrame) -> pl.DataFrame:
    counts = calls.filter("is_error").group_by("tool").agg(faults=pl.sum("is_fault"), errors=pl.len())
    return counts.sort("faults", "errors", "tool", descending=[True, True, False])


def _signatures(found: pl.DataFrame) -> tuple[list[str], list[list[dict[str, Any]]]]:
    """A label for each signature, faults first and then the commonest, and its episodes."""
    keys = ["is_fault", "error_class", "error_signature"]
    groups = (
        found.group_by(keys)
        .agg(pl.len(), rows=pl.struct("thread_id", "seq", "outcome", "file", "line"))
        .sort("is_fault", "len", *keys[1:], descending=[True, True, False, False])
    )
    labels = [
        f"{count:,} × {kind}{'' if fault else ' (no fault)'}: {signature}"
        for fault, kind, signature, count in mask(groups.drop("rows")).rows()
    ]
    return labels, groups["rows"].to_list()
