"""Small pieces of HTML that the views share. Transcript text reaches a page only masked and escaped."""

import html
import json
import re
from difflib import SequenceMatcher
from os.path import commonprefix

from retrykit.analysis.masking.hiding import mask_text
from retrykit.inputs import parse
from retrykit.shell import shell_command

# Text takes the theme's colour and tints are translucent, so light and dark themes both work. The
# styles are inline because JupyterLab drops a style sheet from a notebook that is not yet trusted.
RED, GREEN, BLUE, ORANGE, GREY = "213,94,0", "0,158,115", "0,114,178", "230,159,0", "128,128,128"
_CODE = (
    "font-family:var(--jp-code-font-family,monospace);font-size:.9em;color:inherit;"
    "background:none;padding:0;white-space:pre-wrap;overflow-wrap:anywhere"
)
_MAIN = ("pattern", "query", "url", "path$|file$")  # by how well they tell calls apart
_MOST_WORDS = 2000  # that are compared; the time that takes grows with their square


def box(markup: str, colour: str = GREY, tint: float = 0.09) -> str:
    style = f"border-left:3px solid rgba({colour},.8);background:rgba({colour},{tint});padding:5px 12px"
    return f'<div style="{style};margin:6px 0;min-width:0;overflow-wrap:anywhere">{markup}</div>'


def faint(markup: str) -> str:
    return f'<span style="opacity:.72">{markup}</span>'


def labelled(label: str, markup: str) -> str:
    """A label and its value, which moves to a line of its own on a narrow screen."""
    label = f'<div style="flex:0 0 7.5em;min-width:0">{faint(label)}</div>'
    value = f'<div style="flex:1 1 20em;min-width:0;max-height:15em;overflow:auto">{markup}</div>'
    return f'<div style="display:flex;flex-wrap:wrap;gap:0 .8em;margin:3px 0">{label}{value}</div>'


def as_code(text: str | None, limit: int = 400) -> str:
    """Masked before it is cut, since a part of a credential cannot be known. MathJax skips `code`."""
    return _code(cut(mask_text((text or "").encode(errors="replace").decode()).strip("\n"), limit))


def _code(masked: str, style: str = "") -> str:
    return f'<code style="{_CODE};{style}">{html.escape(masked)}</code>'


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def place(file: str | None, line: int | None) -> str:
    """As text, not yet masked or escaped."""
    return ", ".join(filter(None, [file, f"line {line}" if line else None])) or "place unknown"


def fields(masked_input: str | None) -> dict[str, str]:
    """An input's fields as text. Mask it whole, while each value still stands beside its name."""
    value = parse(masked_input)
    named = value if isinstance(value, dict) else {"input": value}
    return {name: _as_text(value) for name, value in named.items()}


def _as_text(value: object) -> str:
    """A string keeps its quotes only where it could pass for another type, often the fault itself."""
    if not isinstance(value, str) or re.fullmatch(r"(?s)[-\d.\s]*|true|false|null|\[.*\]|\{.*\}", value):
        return json.dumps(value, ensure_ascii=False)
    return value


def main_argument(masked_input: str | None, or_any: bool = True) -> str:
    """What a call is about, on one line: its command, pattern or file, `or_any` other text."""
    values = fields(masked_input)
    named = [text for key in _MAIN for name, text in values.items() if re.search(key, name, re.IGNORECASE)]
    texts = [text for text in values.values() if or_any and text not in ("true", "false", "null")]
    main = shell_command(masked_input) or next(iter(named + texts), "")
    return " ".join(main.split())


def side_by_side(before: str | None, after: str | None, titles: tuple[str, str], colour: str) -> str:
    """The fields that differ between two inputs, with the words tinted that the other side lacks."""
    old, new = (fields(mask_text(text or "")) for text in (before, after))
    left, right = (f"<b>{title}</b>" for title in titles)
    for name in (name for name in old | new if old.get(name) != new.get(name)):
        heading = f"<div>{faint(as_code(name))}</div>"
        was, now = _marked(old.get(name, ""), new.get(name, ""), colour)
        left += heading + (was if name in old else faint("not given"))
        right += heading + (now if name in new else faint("not given"))
    if old == new:
        return box(f"<b>{titles[1]}</b> had the same input, credentials aside.", colour, 0)
    grid = "display:grid;grid-template-columns:1fr 1fr;gap:8px"
    return f'<div style="{grid}">{box(left, RED, 0)}{box(right, colour, 0)}</div>'


def _marked(old: str, new: str, colour: str) -> tuple[str, str]:
    was, now = (re.findall(r"(?s)[\w-]+|.", text) for text in (old, new))
    head = len(commonprefix([was, now]))  # noqa: RUF071 (of words)
    tail = len(commonprefix([was[head:][::-1], now[head:][::-1]]))  # noqa: RUF071
    was, now = (_grouped(words, head, len(words) - tail) for words in (was, now))
    left = right = ""
    for change, start, end, new_start, new_end in SequenceMatcher(None, was, now).get_opcodes():
        left += _piece(was[start:end], None if change == "equal" else RED)
        right += _piece(now[new_start:new_end], None if change == "equal" else colour)
    return left, right


def _grouped(words: list[str], start: int, end: int) -> list[str]:
    """The words of the stretch that differs, with all before and after it in one piece each."""
    stop = min(end, start + _MOST_WORDS)
    return ["".join(words[:start]), *words[start:stop], "".join(words[stop:end]), "".join(words[end:])]


def _piece(words: list[str], colour: str | None) -> str:
    text = "".join(words)
    if not text or colour is None:
        return _code(cut(text, 160))
    return f'<mark style="background:rgba({colour},.3);color:inherit">{_code(cut(text, 400))}</mark>'
