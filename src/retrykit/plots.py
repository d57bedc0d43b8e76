"""Charts of the analysis tables. Each draws on `ax`, or on a new figure, and returns the axes.

A chart draws at most 60 rows, and says so when there are more.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from retrykit.analysis.arguments import as_polars, classified, marked
from retrykit.analysis.masking.shown import shown_text
from retrykit.errors import CLASSES
from retrykit.frames import Frame, as_table
from retrykit.tables import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["before_after", "error_classes", "rates", "recovery", "timeline", "trend"]

# Okabe and Ito's colours. Shape or text always says the same as colour does.
_BLUE, _RED, _GREEN, _ORANGE, _PINK, _SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
_GREY, _FAINT, _PLAIN = "#767676", "#76767630", "#222222"  # plain is for a change that is not judged
_SERIES = list(zip([_BLUE, _RED, _GREEN, _ORANGE, _PINK, _SKY], "osD^vP", strict=True))
_VERDICTS = {"better": _BLUE, "worse": _RED, "higher": _PLAIN, "lower": _PLAIN}
_UNITS = {
    "fault_rate": "Faults, % of calls that ran",
    "error_rate": "Errors, % of calls with a known outcome",
    "retry_rate": "Retries, % of calls",
}
_SHARES = ("_rate", "_share")
_COUNTS = ["sessions", "calls", "unknown", "errors", "faults", "retries"]
_LONGEST_LABEL, _MOST_ATTEMPTS, _MOST_ROWS = 52, 15, 60


def rates(rates: Frame, metric: str = "fault_rate", ax: "Axes | None" = None) -> "Axes":
    """A line per row of `retry_rates`, in the table's order: the rate, its interval and its sample.

    >>> calls = rk.load(rk.datasets.path("mixed-tools")).calls
    >>> rk.plots.rates(rk.retry_rates(calls)).get_xlabel()
    'Faults, % of calls that ran (95% interval)'
    """
    table, keys = _rates_table(rates, metric)
    if table[metric].is_null().all():
        return _message(ax, "No calls with a known outcome")
    table, cut = _capped(table)
    notes = [
        f"{_share(rate)}  ({counted(calls, 'call')}, {counted(sessions, 'session')})"
        for rate, calls, sessions in table.select(metric, "calls", "sessions").rows()
    ]
    ax = _rows(ax, _names(table, keys), notes)
    colours = [_BLUE if rate else _GREY for rate in table[metric]]
    _intervals(ax, table.select(metric, f"{metric}_low", f"{metric}_high"), colours)
    ax.set_xlim(left=-0.015 * ax.get_xlim()[1])
    _percent(ax.xaxis)
    ax.set_xlabel(f"{_UNITS[metric]} (95% interval){cut}")
    return ax


def error_classes(calls: Frame, ax: "Axes | None" = None) -> "Axes":
    """A row per tool that failed, most faults first, with its number of errors in each class.

    >>> ax = rk.plots.error_classes(rk.load(rk.datasets.path("mixed-tools")).calls)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['Edit', 'Bash']
    """
    calls = classified(as_polars(calls, needs=["tool"]))
    cells = calls.drop_nulls("error_class").group_by("tool", "error_class").agg(pl.len(), pl.any("is_fault"))
    if cells.is_empty():
        return _message(ax, "No errors" if calls["is_fault"].count() else "No calls with a known outcome")
    tools = (
        calls.group_by("tool")
        .agg(faults=pl.sum("is_fault"), errors=pl.count("error_class"), calls=pl.len())
        .filter(pl.col("errors") > 0)
        .sort("faults", "errors", "tool", descending=[True, True, False])
    )
    tools, cut = _capped(tools)
    cells = cells.join(tools, on="tool", how="semi", nulls_equal=True)
    is_fault = dict(cells.select("error_class", "is_fault").rows())
    order = [*CLASSES, *sorted(is_fault.keys() - CLASSES)]
    classes = sorted(is_fault, key=lambda name: (not is_fault[name], order.index(name)))
    notes = [
        f"{errors:,} of {counted(total, 'call')}" for errors, total in tools.select("errors", "calls").rows()
    ]
    ax = _rows(ax, _names(tools, ["tool"]), notes, margin=1.7, width=max(4, 0.48 * len(classes)))
    row_of, most = {tool: row for row, tool in enumerate(tools["tool"])}, max(cells["len"])
    for tool, name, count, fault in cells.sort("tool", "error_class").rows():
        x, y, depth = classes.index(name), row_of[tool], 0.12 + 0.88 * math.sqrt(count / most)
        ax.barh(y, 0.92, 0.88, left=x - 0.46, color=_BLUE if fault else _GREY, alpha=depth, linewidth=0)
        ax.text(x, y, f"{count:,}", ha="center", va="center", size=9, color="white" if depth > 0.7 else None)
    ax.tick_params(labeltop=True, labelbottom=False)
    slant: dict[str, Any] = {"rotation": 40, "ha": "left", "rotation_mode": "anchor", "parse_math": False}
    ax.set_xticks(range(len(classes)), map(_label, classes), **slant)
    ax.set(xlim=(-0.5, len(classes) - 0.5), xlabel=f"Failed calls: faults in blue, other errors in grey{cut}")
    ax.grid(False, axis="x")
    ax.grid(axis="y", color=_FAINT, linewidth=0.5)
    return ax


def trend(rates: Frame, metric: str = "fault_rate", ax: "Axes | None" = None) -> "Axes":
    """A point per row of `retry_rates` grouped by a date, and a line per value of any other grouping.

    Of more than six lines it draws those with the most calls. A point's area grows with its calls.

    >>> calls = rk.load(rk.datasets.path("simulated")).calls
    >>> weekly = rk.retry_rates(calls, by=pl.col("called_at").dt.truncate("1w"))
    >>> len(rk.plots.trend(weekly).lines)
    1
    """
    from matplotlib import dates

    table, keys = _rates_table(rates, metric)
    time = next((key for key in keys if table[key].dtype in (pl.Date, pl.Datetime, pl.Null)), None)
    if time is None:
        raise ValueError('Group the rates by time first: by=pl.col("called_at").dt.truncate("1w").')
    table = table.drop_nulls([time, metric]).sort(time)
    if table.is_empty():
        return _message(ax, "No calls with both a time and a known outcome")
    keys.remove(time)
    table = table.with_columns(_day=pl.col(time).dt.epoch("s") / 86400)  # matplotlib's own unit
    lines = table.partition_by(keys) if keys else [table]
    lines.sort(key=lambda line: (-sum(line["calls"]), str(line.select(keys).head(1).rows())))
    ax, most = _axes(ax, 8, 4.2), max(table["calls"])
    drawn, days = lines[: len(_SERIES)], table["_day"].unique().sort()
    nudge = 0.07 * min(days.diff().drop_nulls(), default=1)  # keeps the intervals of one date apart
    marks = []
    for number, (line, (colour, marker)) in enumerate(zip(drawn, _SERIES, strict=False)):
        times = line["_day"].to_numpy() + nudge * (number - (len(drawn) - 1) / 2)
        rate, low, high = (line[metric + end].to_numpy() for end in ("", "_low", "_high"))
        name = f"{_names(line.head(1), keys)[0]} ({counted(sum(line['calls']), 'call')})"
        marks += ax.plot(times, rate, color=colour, marker=marker, markersize=0, label=name)
        ax.vlines(times, low, high, color=colour, linewidth=2.5, alpha=0.25)
        ax.scatter(times, rate, 14 + 70 * line["calls"].to_numpy() / most, colour, marker=marker, zorder=3)
    ax.xaxis_date("UTC")
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    if len(days) == 1:
        ax.set_xlim(days[0] - 3, days[0] + 3)
    points = pl.concat(drawn).select(rate=metric, high=pl.coalesce(f"{metric}_high", metric)).to_numpy()
    # The long bars of a few thin periods run off the top, rather than flatten all the rest.
    usual = sorted(points[:, 1])[len(points) * 2 // 3]
    top = min(points[:, 1].max(), max(1.3 * points[:, 0].max(), usual)) or 1
    ax.set_ylim(-0.02 * top, 1.04 * top)
    _percent(ax.yaxis)
    cut = ", some cut off at the top" if points[:, 1].max() > 1.04 * top else ""
    shown = f"; the {len(drawn)} busiest of {len(lines)} groups" if len(lines) > len(drawn) else ""
    ax.set_xlabel(f"Bars are 95% intervals{cut}; larger points have more calls{shown}", labelpad=16)
    ax.set_ylabel(_UNITS[metric])
    ax.grid(axis="y", color=_FAINT)
    for handle in _legend(ax, marks, columns=2):
        handle.set_markersize(6)
    return ax


def timeline(calls: Frame, ax: "Axes | None" = None) -> "Axes":
    """A mark per call of one thread, on a row per tool, and a link from each failure to its retry.

    >>> rk.plots.timeline(rk.load(rk.datasets.path("mixed-tools")).calls).get_xlabel()
    'Place of the call in its thread (seq)'
    """
    calls = as_polars(calls, needs=["thread_id", "seq", "tool", "is_error"])
    if (threads := calls["thread_id"].n_unique()) > 1:
        raise ValueError(f"A timeline shows one thread, not {threads}: pass calls.filter(thread_id=...).")
    if calls.is_empty():
        return _message(ax, "No calls")
    calls = marked(classified(calls)).sort("seq")
    tools, cut = _capped(calls.group_by("tool", maintain_order=True).len().with_row_index("row"))
    calls = calls.join(tools, on="tool", nulls_equal=True, maintain_order="left")
    ax = _rows(ax, _names(tools, ["tool"]), [counted(n, "call") for n in tools["len"]], height=0.42, width=7)
    failed, fault = pl.col("is_error"), pl.col("is_fault")
    kinds: dict[str, tuple[pl.Expr, dict[str, Any]]] = {
        "worked": (~failed, {"marker": "o", "color": _SKY, "markersize": 4.5}),
        "outcome unknown": (failed.is_null(), {"marker": "o", "color": _GREY, "fillstyle": "none"}),
        "stopped, or a failed check": (failed & ~fault, {"marker": "s", "color": _GREY}),
        "fault": (fault, {"marker": "X", "color": _RED, "markersize": 9, "markeredgewidth": 0}),
    }
    marks = []
    for name, (condition, style) in kinds.items():
        if (some := calls.filter(condition)).height:
            marks += ax.plot(
                some["seq"], some["row"], linestyle="", label=f"{name} ({some.height:,})", **style
            )
    links = calls.select("seq", "retry_seq", "row").drop_nulls()
    for seq, retry, row in links.rows():
        # Bars of a fixed height, since an arc would grow with the distance and cross other rows.
        ax.plot([seq, seq, retry, retry], [row, row - 0.36, row - 0.36, row], color=_BLUE, lw=1, zorder=1)
    if links.height:
        ax.lines[-1].set_label(f"link to its retry ({links.height:,})")
        marks.append(ax.lines[-1])
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set_xlabel(f"Place of the call in its thread (seq){cut}")
    _legend(ax, marks, columns=3 if len(marks) > 4 else 4)
    return ax


def before_after(comparison: Frame, ax: "Axes | None" = None) -> "Axes":
    """A line per row of `compare`: the change with its interval, both means, the sample and the verdict.

    >>> calls = rk.load(rk.datasets.path("simulated")).calls
    >>> early = pl.col("called_at").dt.month() == 7
    >>> rk.plots.before_after(rk.compare(calls.filter(early), calls.filter(~early))).get_xlabel()
    'Change in the rate, percentage points (95% interval)'
    """
    measures = ["before", "after", "difference", "low", "high", "verdict", "calls_before", "calls_after"]
    table = as_table(comparison, measures, "the result of rk.compare")
    if table["before"].is_null().all() and table["after"].is_null().all():
        return _message(ax, "No calls with a known outcome")
    table, cut = _capped(table)
    metrics = {row.get("metric") or "fault_rate" for row in table.iter_rows(named=True)}
    keys = _keys(table, measures) or (["metric"] if "metric" in table else [])
    ax = _rows(ax, _names(table, keys), list(map(_change_note, table.iter_rows(named=True))), width=4)
    colours = [_VERDICTS.get(verdict, _GREY) for verdict in table["verdict"]]
    for note, colour in zip(ax.child_axes[-1].get_yticklabels(), colours, strict=True):
        note.set(color=colour, weight="normal" if colour == _GREY else "bold")
    ax.axvline(0, color=_GREY, linewidth=0.8, zorder=1)
    _intervals(ax, table.select("difference", "low", "high"), colours)
    scale, unit = 1, _label(f"mean {min(metrics)}") if len(metrics) == 1 else "each row's own unit"
    if all(metric.endswith(_SHARES) for metric in metrics):
        scale, unit = 100, "the rate, percentage points"
    ax.xaxis.set_major_formatter(
        lambda change, _: f"{scale * change:+,g}".replace("-", "−") if round(change, 9) else "0"
    )
    levels = table["confidence"].fill_null(0.95).unique().sort() if "confidence" in table else [0.95]
    level = " or ".join(f"{100 * confidence:.4g}%" for confidence in levels)
    ax.set_xlabel(f"Change in {unit} ({level} interval){cut}", parse_math=False)
    return ax


def _change_note(row: dict[str, Any]) -> str:
    shown = _share if (row.get("metric") or "fault_rate").endswith(_SHARES) else _amount
    counts = row["calls_before"], row["calls_after"]
    are_sessions = row.get("metric") and counts == (row.get("sessions_before"), row.get("sessions_after"))
    sample = f"{counts[0]:,} → {counts[1]:,} {'sessions' if are_sessions else 'calls'}"
    return f"{row['verdict']}: {shown(row['before'])} → {shown(row['after'])}  ({sample})"


def recovery(recovery: Frame, ax: "Axes | None" = None) -> "Axes":
    """A line per row of `recovery`: the share of episodes that worked on that attempt, and of how many.

    >>> calls = rk.load(rk.datasets.path("mixed-tools")).calls
    >>> [label.get_text() for label in rk.plots.recovery(rk.recovery(calls)).get_yticklabels()]
    ['attempt 2']
    """
    counts = ["attempt", "recovered", "episodes", "unknown"]
    measures = ["recovery_rate", "recovery_rate_low", "recovery_rate_high"]
    table = as_table(recovery, counts + measures, "the result of rk.recovery")
    if table["recovery_rate"].is_null().all():
        return _message(ax, "No retries with a known outcome")
    rows = table.select(counts).head(_MOST_ATTEMPTS).rows()
    notes = [f"{worked:,} of {counted(tried - unknown, 'episode')}" for _, worked, tried, unknown in rows]
    ax = _rows(ax, [f"attempt {attempt}" for attempt, *_ in rows], notes, height=0.36)
    _intervals(ax, table.select(measures).head(_MOST_ATTEMPTS), [_BLUE] * len(rows))
    _percent(ax.xaxis)
    rest = f"; {table.height - len(rows):,} later attempts not shown" if table.height > len(rows) else ""
    ax.set(xlim=(-0.02, 1.02), xlabel=f"Episodes that recovered on this attempt (95% interval){rest}")
    return ax


def _rates_table(rates: Frame, metric: str) -> tuple[pl.DataFrame, list[str]]:
    if metric not in _UNITS:
        raise ValueError(f"Unknown metric {metric!r}: choose from {', '.join(_UNITS)}.")
    needs = ["sessions", "calls", metric, f"{metric}_low", f"{metric}_high"]
    table = as_table(rates, needs, "the result of rk.retry_rates")
    return table, _keys(table, [*needs, *_COUNTS])


def _capped(table: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The rows to draw, and what the axis label must add about the rest."""
    cut = f"\nThe first {_MOST_ROWS} of {table.height:,} rows are shown" if table.height > _MOST_ROWS else ""
    return table.head(_MOST_ROWS), cut


def _keys(table: pl.DataFrame, measures: Iterable[str]) -> list[str]:
    """The columns that it is grouped by, which come before its measures."""
    return table.columns[: min(table.columns.index(name) for name in measures if name in table.columns)]


def _names(table: pl.DataFrame, keys: list[str]) -> list[str]:
    rows = table.select(keys).rows() if keys else [("all calls",)] * table.height
    return [" · ".join(map(_label, row)) for row in rows]


def _label(value: object) -> str:
    """Masked, on one line, and cut in the middle, since the names of one server's tools start alike."""
    text = " ".join(shown_text("(none)" if value is None else str(value)).split())
    text = text.removesuffix("+00:00").removesuffix(" 00:00:00")
    if len(text) > _LONGEST_LABEL:
        text = text.removeprefix("mcp__")
    return text if len(text) <= _LONGEST_LABEL else f"{text[:21]}…{text[22 - _LONGEST_LABEL :]}"


def _share(rate: float | None) -> str:
    return "–" if rate is None else f"{rate:.1%}"


def _amount(mean: float | None) -> str:
    return "–" if mean is None else f"{mean:.3g}" if abs(mean) < 100 else f"{mean:,.0f}"


def _axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(_GREY)
    ax.tick_params(length=0, pad=5, labelsize=9.5)
    ax.set_axisbelow(True)
    return ax


def _message(ax: "Axes | None", text: str) -> "Axes":
    ax = _axes(ax, 6, 0.8)
    ax.text(0.5, 0.5, text, ha="center", va="center", color=_GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def _rows(
    ax: "Axes | None",
    names: list[str],
    notes: list[str],
    *,
    height: float = 0.27,
    margin: float = 1.0,
    width: float = 5,
) -> "Axes":
    """Axes with a name on the left and a note on the right of each row. A new figure grows to fit."""
    text_width = 0.075 * (max(map(len, names)) + max(map(len, notes)))
    ax = _axes(ax, width + text_width + 0.4, margin + height * len(names))
    places = range(len(names))
    ax.set_yticks(places, names, parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="x", color=_FAINT)
    ax.tick_params(labeltop=len(names) > 25)
    right = ax.secondary_yaxis("right")
    right.set_yticks(places, notes)
    right.tick_params(length=0, pad=8, labelsize=8.5, labelcolor=_GREY)
    right.spines["right"].set_visible(False)
    return ax


def _intervals(ax: "Axes", table: pl.DataFrame, colours: list[str]) -> None:
    value, low, high = (column.cast(pl.Float64).to_numpy() for column in table.iter_columns())
    places = range(table.height)
    ax.hlines(places, low, high, colors=colours, linewidth=3, alpha=0.35)
    ax.scatter(value, places, 30, colours, zorder=3)


def _percent(axis: Any) -> None:
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")


def _legend(ax: "Axes", lines: Sequence[Any], columns: int) -> list[Any]:
    """A legend above the axes, in which no name is taken for mathematics. Returns its marks."""
    # Matplotlib 3.8 drops a name that starts with "_", so the names go in afterwards.
    blanks = [" "] * len(lines)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    legend = ax.legend(lines, blanks, ncols=columns, frameon=False, fontsize=9, handletextpad=0.4, **place)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
    return legend.get_lines()
