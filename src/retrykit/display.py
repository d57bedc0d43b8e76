"""Tables and sentences for the notebooks. Every value is masked, then escaped."""

import html
from dataclasses import dataclass
from typing import Any

import polars as pl

from retrykit.analysis.masking.hiding import mask, mask_text
from retrykit.tables import Corpus
from retrykit.tables.paths import relative, root_of

_RULE = "1px solid rgba(128,128,128,.25)"
_COMPARED = ("before", "after", "difference")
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


def table(frame: pl.DataFrame, if_empty: str = "Nothing to show.", *, corpus: Corpus | None = None) -> Html:
    """The whole frame, rounded, with `x_low` and `x_high` in brackets after `x`.

    A column named `..._rate` or `..._share` is shown in percent and `...dollars` in dollars; a comparison
    has the unit of its `metric`. All else is a plain number. Paths are relative to what `corpus` loaded.
    """
    if frame.is_empty():
        return say("<i>{}</i>", if_empty)
    if "difference" in frame:
        frame = frame.rename({"low": "difference_low", "high": "difference_high"}, strict=False)
    if frame.schema.get("path") == pl.String:
        frame = frame.with_columns(relative("" if corpus is None else root_of(corpus)))
    bounds = {f"{name}_{end}" for name in frame.columns for end in ("low", "high")}
    names = [name for name in frame.columns if name not in bounds]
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
    unit = _unit(row, name)
    text = html.escape(
        _number(value, unit, name == "difference") if isinstance(value, float) else _text(value)
    )
    if low is None or high is None:
        return text
    if unit == "share":
        bounds = [f"{100 * end:{'+' if name == 'difference' else ''}.1f}" for end in (low, high)]
    else:
        bounds = [_number(end, unit, name == "difference") for end in (low, high)]
    between = " to " if name == "difference" or low < 0 else "–"
    return f'{text} <span style="opacity:.65">({between.join(bounds)})</span>'


def _unit(row: dict[str, Any], name: str) -> str | None:
    if name in _COMPARED and "verdict" in row:
        name = row.get("metric") or "fault_rate"
    if name.endswith(("_rate", "_share")):
        return "share"
    return "dollars" if name.endswith("dollars") else None


def _number(value: float, unit: str | None, is_signed: bool) -> str:
    if unit == "share":
        return f"{100 * value:+.1f} points" if is_signed else percent(value)
    size = abs(value)
    if unit != "dollars":
        digits = f"{size:,.2f}" if size < 10 else f"{size:,.0f}"
    else:
        digits = f"${size:.3f}" if (is_signed or value < 0) and size < 0.1 else dollars(size)
    return f"{'-' if value < 0 else '+' if is_signed else ''}{digits}"


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:,}" if isinstance(value, int) else str(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
