"""One episode as HTML: a failure beside the attempt that worked, and the attempts among the calls around."""

from typing import Any

import polars as pl

from retrykit.analysis.arguments import as_polars, classified, marked
from retrykit.analysis.episodes import episode_attempts, episodes
from retrykit.analysis.masking.hiding import with_thread_secrets
from retrykit.analysis.masking.shown import shown
from retrykit.frames import Frame
from retrykit.tables import counted
from retrykit.tables.paths import relative, root_of
from retrykit.views.call_text import differences, fields, main_argument, place
from retrykit.views.markup import Html, draw

NEEDS = ["thread_id", "seq", "turn", "tool", "is_error", "input"]
_MAY_BE_ABSENT = dict.fromkeys(["line", "error_text", "error_source", "result_preview"])
_CONTEXT = 2  # calls shown on each side of an attempt
_ATTEMPTS = 3  # attempts shown at each end of a long episode

Call = dict[str, Any]


def show_episode(calls: Frame, thread_id: str, seq: int) -> Html:
    """This call, and its episode among the calls around it, masked and ready to display.

    A failure stands beside the attempt that worked or, if none did, beside the next one.

    >>> calls = rk.load(rk.datasets.path("parameter-shape")).calls
    >>> first = rk.episodes(calls).row(0, named=True)
    >>> rk.show_episode(calls, first["thread_id"], first["seq"])
    Read: recovered, 2 attempts (parameter-shape.jsonl, line 45)
    """
    calls = as_polars(calls, needs=NEEDS)
    return episode_view(calls.filter(thread_id=thread_id), seq, root_of(calls))


def episode_view(thread: pl.DataFrame, seq: int, root: str) -> Html:
    thread = marked(classified(thread.with_columns([relative(root)] if "path" in thread else [])))
    attempts = episode_attempts(thread)
    start = attempts.filter(seq=seq)["episode"]
    if start.is_empty():
        raise ValueError(
            f"Call {seq} of that thread is in no episode: take thread_id and seq from rk.episodes."
        )
    ending = episodes(thread).filter(seq=start.item())["outcome"].item().replace("_", " ")
    order = attempts.filter(episode=start.item())["seq"].to_list()
    outcome = f"{ending}, {counted(len(order), 'attempt')}"
    pair = _pair(order, seq, ending == "recovered")
    in_full = {*order[:_ATTEMPTS], *order[-_ATTEMPTS:], *pair}
    near = {middle + step for middle in in_full for step in range(-_CONTEXT, _CONTEXT + 1)}

    wanted = thread.filter(pl.col("seq").is_in({*near, *order}))
    rows = shown(with_thread_secrets(wanted, thread)).sort("seq").to_dicts()
    calls = {row["seq"]: _described(row, order, in_full) for row in rows if row["seq"] in near}
    gaps = {after: after - before - 1 for before, after in zip(calls, list(calls)[1:], strict=False)}
    compared = [calls[attempt] for attempt in pair]
    sides = differences(compared[0]["input"], compared[-1]["input"], most=8) if len(pair) == 2 else []
    picked = calls[seq]
    view = draw("episode", picked, outcome, list(zip(compared, sides, strict=False)), calls.values(), gaps)
    return Html(view.markup, f"{picked['tool']}: {outcome} ({picked['place']})")


def _pair(order: list[int], picked: int, has_recovered: bool) -> list[int]:
    """The attempts to set side by side. The last one has no next, so it goes with the one before."""
    if picked == order[-1]:
        return order[-2:]
    return [picked, order[-1] if has_recovered else order[order.index(picked) + 1]]


def _described(call: Call, order: list[int], in_full: set[int]) -> Call:
    return (_MAY_BE_ABSENT | call) | {
        "attempt": order.index(call["seq"]) + 1 if call["seq"] in in_full else None,
        "place": place(call),
        "fields": fields(call["input"]),
        "gist": main_argument(call["input"]),
    }
