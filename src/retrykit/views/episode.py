"""One episode as HTML: what changed between two attempts, and the attempts among the calls around them."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from retrykit.analysis.arguments import as_polars, classified, marked
from retrykit.analysis.episodes import episode_attempts, episodes
from retrykit.analysis.masking.hiding import mask, mask_text
from retrykit.frames import Frame
from retrykit.tables import counted
from retrykit.tables.paths import relative, root_of
from retrykit.views import pieces
from retrykit.views.pieces import as_code, box, faint, labelled

NEEDS = ["thread_id", "seq", "turn", "tool", "is_error", "input"]
_CONTEXT = 2  # calls shown on each side of an attempt
_ATTEMPTS = 3  # attempts shown at each end of a long episode
_COLOURS = {True: pieces.RED, False: pieces.GREEN, None: pieces.GREY}
_RESULT = "border-top:1px solid #8885;margin-top:5px;padding-top:5px;max-height:15em;overflow:auto"
_PAGE = "color:var(--jp-content-font-color1,inherit);font-size:13px;line-height:1.5;max-width:70em"

Call = dict[str, Any]


@dataclass(frozen=True, repr=False)
class EpisodeView:
    summary: str
    html: str

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return self.html


def show_episode(calls: Frame, thread_id: str, seq: int) -> EpisodeView:
    """The episode that holds this call, among the calls around it, masked and ready to display.

    It opens with what changed from this attempt to the next; for the last attempt, from the one before.

    >>> calls = rk.load(rk.datasets.path("parameter-shape")).calls
    >>> first = rk.episodes(calls).row(0, named=True)
    >>> rk.show_episode(calls, first["thread_id"], first["seq"])
    Read: recovered, 2 attempts (parameter-shape.jsonl, line 45)
    """
    calls = as_polars(calls, needs=NEEDS)
    return draw(calls.filter(thread_id=thread_id), seq, root_of(calls))


def draw(thread: pl.DataFrame, seq: int, root: str) -> EpisodeView:
    thread = classified(marked(thread.with_columns([relative(root)] if "path" in thread else [])))
    attempts = episode_attempts(thread)
    start = attempts.filter(seq=seq)["episode"]
    if start.is_empty():
        raise ValueError(
            f"Call {seq} of that thread is in no episode: take thread_id and seq from rk.episodes."
        )
    episode = episodes(thread).filter(seq=start.item()).row(0, named=True)
    attempts = attempts.filter(episode=start.item())
    chosen = min(attempts["seq"].to_list().index(seq), max(attempts.height - 2, 0))
    pair = mask(attempts.slice(chosen, 2)).to_dicts()
    place = pieces.place(pair[0].get("path"), pair[0].get("line"))
    outcome = f"{episode['outcome'].replace('_', ' ')}, {counted(episode['attempts'], 'attempt')}"
    parts = [
        f'<div style="font-size:16px;margin-top:8px"><b>{as_code(episode["tool"])}</b>: {outcome}</div>',
        labelled("Where", as_code(place)),
        labelled("Error", as_code(pair[0]["error_signature"])),
        _change(*pair) if len(pair) == 2 else "",
        *_rows(thread, attempts, pair),
    ]
    page = f'<div class="tex2jax_ignore mathjax_ignore" style="{_PAGE}">{"".join(parts)}</div>'
    return EpisodeView(mask_text(f"{episode['tool']}: {outcome} ({place})"), page)


def _change(failed: Call, retry: Call) -> str:
    titles = f"Attempt {failed['attempt']}", f"Attempt {retry['attempt']}"
    change = pieces.side_by_side(failed["input"], retry["input"], titles, _COLOURS[retry["is_error"]])
    return f"<p><b>What changed</b></p>{change}<p><b>The calls in order</b></p>"


def _rows(thread: pl.DataFrame, attempts: pl.DataFrame, pair: list[Call]) -> list[str]:
    numbers = dict(attempts.select("seq", "attempt").rows())
    order = list(numbers)
    shown = {*order[:_ATTEMPTS], *order[-_ATTEMPTS:], *(call["seq"] for call in pair)}
    near = [seq + step for seq in shown for step in range(-_CONTEXT, _CONTEXT + 1)]
    rows, previous = [], None
    for call in mask(thread.filter(pl.col("seq").is_in(near))).sort("seq").iter_rows(named=True):
        if previous is not None and (left_out := call["seq"] - previous - 1):
            rows.append(box(faint(f"… {counted(left_out, 'call')} not shown"), tint=0))
        previous = call["seq"]
        rows.append(_attempt(call, numbers[previous]) if previous in shown else _neighbour(call))
    return rows


def _attempt(call: Call, number: int) -> str:
    body = f"<div><b>Attempt {number}</b> {_status(call)}</div>"
    for name, text in pieces.fields(call["input"] or "").items():
        body += labelled(as_code(name), as_code(text, 700))
    if result := call.get("error_text" if call["is_error"] else "result_preview"):
        body += f'<div style="{_RESULT}">{as_code(result, 1200)}</div>'
    return box(body, _COLOURS[call["is_error"]])


def _neighbour(call: Call) -> str:
    gist = pieces.main_argument(call["input"] or "")
    return box(f"<b>{as_code(call['tool'])}</b> {as_code(gist, 90)} {_status(call)}", tint=0)


def _status(call: Call) -> str:
    status = {True: as_code(call["error_class"]), False: "worked", None: "outcome unknown"}[call["is_error"]]
    inferred = ", inferred from its text" if call.get("error_source") == "inferred" else ""
    return faint(f"· {status}{inferred}" + (f" · line {call['line']}" if call.get("line") else ""))
