"""One episode as HTML. Transcript text reaches the page only through `_code`."""

import html
import json
import posixpath
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import polars as pl

from retrykit.analysis.frames import Frame, as_polars, classified, marked
from retrykit.analysis.masking import mask_text
from retrykit.tables import counted

_CONTEXT = 2  # calls shown on each side of an attempt
_ATTEMPTS = 4  # attempts shown at each end of a long episode

# Text takes the theme's colour and tints are translucent, so light and dark themes both work. The
# styles are inline because JupyterLab drops a style sheet from a notebook that is not yet trusted.
RED, GREEN, _GREY = "213,94,0", "0,158,115", "128,128,128"
_CODE = (
    "font-family:var(--jp-code-font-family,monospace);line-height:1.45;color:inherit;"
    "background:none;padding:0;white-space:pre-wrap;overflow-wrap:anywhere"
)
_SCROLL = "max-height:15em;overflow:auto"
_BLOCK = f"margin:5px 0;padding:0 10px;border-left:3px solid rgba({_GREY},.3)"
_RESULT = f"border-top:1px solid rgba({_GREY},.3);margin-top:5px;padding-top:5px;{_SCROLL}"
_PAGE = "color:var(--jp-content-font-color1,inherit);font-size:13px;line-height:1.5;max-width:70em"


@dataclass(frozen=True, repr=False)
class EpisodeView:
    summary: str
    html: str

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return self.html


def prepare(calls: Frame, thread_id: str | None = None) -> pl.DataFrame:
    """The calls, or one thread's, marked and classified, with a `file` that is fit to show."""
    calls = as_polars(calls, needs=["thread_id", "seq", "turn", "tool", "is_error", "input"])
    if "file" not in calls.columns:
        calls = calls.with_columns(file=_short_paths(calls))
    if thread_id is not None:
        calls = calls.filter(thread_id=thread_id)
    return classified(marked(calls))


def _short_paths(calls: pl.DataFrame) -> pl.Expr:
    """Paths from below the folder that all share, so that a stored notebook names no home folder."""
    paths = calls["path"].drop_nulls().unique().to_list() if "path" in calls.columns else []
    if not paths:
        return pl.lit(None, pl.String)
    parts = [path.replace("\\", "/").split("/") for path in paths]
    shared = len(posixpath.commonprefix([names[:-1] for names in parts]))
    short = ["/".join(names[max(shared, _first_shown(names)) :]) for names in parts]
    uses = Counter(short)  # where that could be either of two files, it takes the rest of the path
    short = [end if uses[end] == 1 else "/".join(parts[n][shared:]) for n, end in enumerate(short)]
    return pl.col("path").replace_strict(paths, short, default=None)


def _first_shown(names: list[str]) -> int:
    if "subagents" in names:
        return names.index("subagents") - 1  # its session's folder
    # Claude Code names a project's folder after its whole path, and the file's name is unique anyway.
    spells_a_path = len(names) > 1 and re.match("-|[A-Za-z]--", names[-2])
    return len(names) - (1 if spells_a_path else 2)


def plain(file: str | None, line: int | None) -> str:
    """A call's place as masked text, not yet escaped."""
    parts = [mask_text(file) if file else "", f"line {line}" if line else ""]
    return ", ".join(filter(None, parts)) or "place unknown"


def draw(thread: pl.DataFrame, episode: dict[str, Any], attempts: list[int]) -> EpisodeView:
    numbers = {seq: number for number, seq in enumerate(attempts, 1)}
    shown = attempts[:_ATTEMPTS] + attempts[-_ATTEMPTS:]
    near = [seq + step for seq in shown for step in range(-_CONTEXT, _CONTEXT + 1)]
    rows, previous = [], None
    for call in thread.filter(pl.col("seq").is_in(near)).sort("seq").iter_rows(named=True):
        if previous is not None and (left_out := call["seq"] - previous - 1):
            rows.append(_block(_faint(f"… {counted(left_out, 'call')} not shown")))
        previous = call["seq"]
        rows.append(_attempt(call, numbers[previous]) if previous in numbers else _neighbour(call))
    place = plain(thread.filter(seq=episode["seq"])["file"].item(), episode["line"])
    outcome = f"{episode['outcome'].replace('_', ' ')}, {counted(episode['attempts'], 'attempt')}"
    facts = {"Where": place, "Error": episode["error_signature"], "Changed": episode["changes"]}
    tool = as_code(episode["tool"], size=15)
    head = f"<div style='font-size:15px;margin-top:8px'><b>{tool}</b>: {outcome}</div>"
    head += "".join(_labelled(name, as_code(text)) for name, text in facts.items() if text)
    page = f'<div class="tex2jax_ignore mathjax_ignore" style="{_PAGE}">{head}{"".join(rows)}</div>'
    return EpisodeView(f"{mask_text(str(episode['tool']))}: {outcome} ({place})", page)


def _attempt(call: dict[str, Any], number: int) -> str:
    colour = {True: RED, False: GREEN, None: _GREY}[call["is_error"]]
    result = call.get("error_text") if call["is_error"] else call.get("result_preview")
    body = f"<div><b>Attempt {number}</b> {_status(call)}</div>"
    body += "".join(
        _labelled(as_code(name), as_code(text, 700)) for name, text in shown_fields(call["input"])
    )
    if result:
        body += f'<div style="{_RESULT}">{as_code(result, 1200)}</div>'
    return _block(body, f"border-left-color:rgb({colour});background:rgba({colour},.09);padding:6px 10px")


def _neighbour(call: dict[str, Any]) -> str:
    gist = next((" ".join(text.split()) for _, text in shown_fields(call["input"])), "")
    return _block(f"<b>{as_code(call['tool'])}</b> {as_code(gist, 90)} {_status(call)}")


def _status(call: dict[str, Any]) -> str:
    status = {True: as_code(call["error_class"]), False: "worked", None: "outcome unknown"}[call["is_error"]]
    return _faint(f"· {status}" + (f" · line {call['line']}" if call.get("line") else ""))


def shown_fields(input: str | None) -> list[tuple[str, str]]:
    """The input's fields as text, masked while each value still stands beside its name."""
    text = mask_text(input or "")
    try:
        fields = json.loads(text).items()
    except (ValueError, AttributeError, RecursionError):
        return [("", text)]
    return [(name, _as_text(value)) for name, value in fields]


def _as_text(value: object) -> str:
    """A string keeps its quotes only where it could pass for another type, often the fault itself."""
    if isinstance(value, str) and not re.fullmatch(r"(?s)[-\d.\s]*|true|false|null|\[.*\]|\{.*\}", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def as_code(text: str | None, limit: int = 400, size: int = 12) -> str:
    """Masked before it is cut, since a part of a credential cannot be known. MathJax skips `code`."""
    text = mask_text((text or "").encode(errors="replace").decode()).strip("\n")
    if len(text) > limit:
        text = f"{text[: limit // 2]} … {text[-limit // 2 :]}"
    return f'<code style="{_CODE};font-size:{size}px">{html.escape(text)}</code>'


def _labelled(label: str, markup: str) -> str:
    label = f'<div style="min-width:7em;max-width:30%;padding-right:1em">{_faint(label)}</div>'
    return f'<div style="display:flex">{label}<div style="flex:1;min-width:0;{_SCROLL}">{markup}</div></div>'


def _faint(markup: str) -> str:
    return f'<span style="opacity:.7">{markup}</span>'


def _block(markup: str, style: str = "") -> str:
    return f'<div style="{_BLOCK};{style}">{markup}</div>'
