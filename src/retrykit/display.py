"""Tables and sentences for the notebooks. Every value is masked, then escaped."""

import html
from dataclasses import dataclass
from typing import Any

import polars as pl

from retrykit.analysis.masking import mask, mask_text

_RULE = "1px solid rgba(128,128,128,.25)"
_SHARES = ("_rate", "_share", "before", "after")
_LONGEST = 200


@dataclass(frozen=True, repr=False)
class Html:
    markup: str

    def __repr__(self) -> str:
        return "(shown as HTML)"

    def _repr_html_(self) -> str:
        """The classes stop JupyterLab from taking the text between two prices for a formula."""
        return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:66em">{self.markup}</div>'


def say(sentence: str, *values: object) -> Html:
    """A paragraph. The sentence is trusted HTML; the values, which fill its `{}`, are not."""
    texts = [html.escape(mask_text(value)) if isinstance(value, str) else value for value in values]
    return Html(f"<p>{sentence.format(*texts)}</p>")


def join(*parts: Html) -> Html:
    return Html("".join(part.markup for part in parts))


def table(frame: pl.DataFrame, if_empty: str = "Nothing to show.") -> Html:
    """The whole frame, rounded. Names decide units, and `x_low` and `x_high` go in brackets after `x`."""
    if frame.is_empty():
        return say("<i>{}</i>", if_empty)
    frame = frame.rename({"low": "difference_low", "high": "difference_high"}, strict=False)
    names = [name for name in frame.columns if not name.endswith(("_low", "_high"))]
    styles = {name: _style(frame[name]) for name in names}
    head = "".join(
        f'<th style="{_cell_style(frame[name].dtype)};vertical-align:bottom;overflow-wrap:normal">'
        f"{html.escape(name.replace('_', ' '))}</th>"
        for name in names
    )
    body = "\n".join(
        "<tr>" + "".join(f'<td style="{styles[name]}">{_cell(row, name)}</td>' for name in names) + "</tr>"
        for row in mask(frame).iter_rows(named=True)
    )
    return Html(
        '<table style="border-collapse:collapse;table-layout:auto;margin:8px 0;font-size:13px">'
        f"<thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"
    )


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def dollars(amount: float) -> str:
    return "under $0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def _cell_style(dtype: pl.DataType) -> str:
    side = "right" if dtype.is_numeric() else "left"
    return f"padding:3px 9px;border-bottom:{_RULE};vertical-align:top;max-width:none;text-align:{side}"


def _style(column: pl.Series) -> str:
    """Only long text may wrap, so that no figure or short name is broken in two."""
    long = column.dtype == pl.String and (column.str.len_chars() > 32).any()
    wrap = "overflow-wrap:anywhere;min-width:14em" if long else "white-space:nowrap"
    font = ";font-family:monospace;font-size:12px" if column.name in ("tool", "error_signature") else ""
    return f"{_cell_style(column.dtype)};{wrap}{font}"


def _cell(row: dict[str, Any], name: str) -> str:
    value, low, high = row[name], row.get(f"{name}_low"), row.get(f"{name}_high")
    if value is None:
        return "" if name == "note" else "–"
    text = html.escape(_text(name, value))
    if low is None or high is None:
        return text
    bounds = (
        f"{100 * low:+.1f} to {100 * high:+.1f}"
        if name == "difference"
        else f"{100 * low:.1f}–{100 * high:.1f}"
    )
    return f'{text} <span style="opacity:.65">({bounds})</span>'


def _text(name: str, value: object) -> str:
    if isinstance(value, float):
        if name == "difference":
            return f"{100 * value:+.1f} points"
        if name.endswith(_SHARES):
            return percent(value)
        if name.endswith("dollars"):
            return dollars(value)
        return f"{value:,.2f}" if abs(value) < 10 else f"{value:,.0f}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:,}" if isinstance(value, int) else str(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
