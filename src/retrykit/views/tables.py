"""A frame as an HTML table, with units and intervals."""

from typing import Any

import polars as pl

from retrykit.analysis.masking.shown import shown
from retrykit.tables import Corpus
from retrykit.tables.paths import relative, root_of
from retrykit.views.markup import Html, dollars, draw, percent

_COMPARED = ("before", "after", "difference")
_LONGEST = 200


def table(frame: pl.DataFrame, if_empty: str = "Nothing to show.", *, corpus: Corpus | None = None) -> Html:
    """The whole frame, masked and rounded, with `x_low` and `x_high` in brackets after `x`.

    A column named `..._rate` or `..._share` is shown in percent and `...dollars` in dollars; a comparison
    has the unit of its `metric`. All else is a plain number. Paths are relative to what `corpus` loaded.
    """
    if frame.schema.get("path") == pl.String:
        frame = frame.with_columns(relative("" if corpus is None else root_of(corpus)))
    return with_bars(frame, []) if frame.height else draw("nothing", if_empty)


def with_bars(frame: pl.DataFrame, bars: list[dict[str, float]]) -> Html:
    """The table, with each row's `value`, its `low` and `high`, and any `usual` range drawn beside it."""
    if "difference" in frame:
        frame = frame.rename({"low": "difference_low", "high": "difference_high"}, strict=False)
    bounds = {f"{name}_{end}" for name in frame.columns for end in ("low", "high")}
    columns = {column.name: _style(column) for column in frame if column.name not in bounds}
    rows = [{name: _cell(row, name) for name in columns} for row in shown(frame).iter_rows(named=True)]
    top = max((edge for bar in bars for edge in bar.values()), default=0) or 1
    scaled = [{name: round(100 * edge / top, 1) for name, edge in bar.items()} for bar in bars]
    return draw("table", columns, rows, scaled)


def _style(column: pl.Series) -> str:
    """Only long text may wrap, so that no figure or short name is broken in two."""
    if column.dtype.is_numeric():
        return "number"
    return "long" if column.dtype == pl.String and (column.str.len_chars() > 32).any() else "short"


def _cell(row: dict[str, Any], name: str) -> tuple[str, str]:
    """A value and its interval."""
    value, low, high = row[name], row.get(f"{name}_low"), row.get(f"{name}_high")
    if value is None:
        return "" if name == "note" else "–", ""
    unit, is_signed = _unit(row, name), name == "difference"
    text = _number(value, unit, is_signed) if isinstance(value, float) else _text(value)
    if low is None or high is None:
        return text, ""
    if unit == "share":
        bounds = [f"{100 * end:{'+' if is_signed else ''}.1f}" for end in (low, high)]
    else:
        bounds = [_number(end, unit, is_signed) for end in (low, high)]
    return text, (" to " if is_signed or low < 0 else "–").join(bounds)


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
