from datetime import date

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from builder import Session
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.text import Text

import retrykit as rk

KEY = "ghp_" + "a1B2" * 9
DAY = pl.col("called_at").dt.date()
CHARTS = {
    "rates": lambda calls, **k: rk.plots.rates(rk.retry_rates(calls), **k),
    "error_classes": rk.plots.error_classes,
    "trend": lambda calls, **k: rk.plots.trend(rk.retry_rates(calls, by=[DAY, "tool"]), **k),
    "timeline": rk.plots.timeline,
    "before_after": lambda calls, **k: rk.plots.before_after(rk.compare(calls[::2], calls[1::2]), **k),
    "recovery": lambda calls, **k: rk.plots.recovery(rk.recovery(calls), **k),
}
RATES = pl.DataFrame(
    {
        "tool": ["Edit", "Read", "Ask"],
        "sessions": [3, 1, 1],
        "calls": [1200, 10, 1],
        "fault_rate": [0.2, 0.0, None],
        "fault_rate_low": [0.1, 0.0, None],
        "fault_rate_high": [0.4, 0.7, None],
    }
)


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def calls_of(*tools):
    """Each tool fails once and then works."""
    session = Session()
    for tool in tools:
        session.call(tool, {"id": 1}, error="HTTP 503").call(tool, {"id": 1})
    return session.load().calls


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def notes(ax):
    return names(ax.child_axes[0])


def intervals(lines):
    return [segment.tolist() for segment in lines.get_segments() if len(segment)]


def test_rates():
    ax = rk.plots.rates(RATES)
    bars, dots = ax.collections
    assert names(ax) == ["Edit", "Read", "Ask"]
    assert dots.get_offsets().tolist()[:2] == [[0.2, 0], [0, 1]]
    assert intervals(bars) == [[[0.1, 0], [0.4, 0]], [[0, 1], [0.7, 1]]]
    assert ax.get_xlim()[1] >= 0.7
    assert notes(ax) == [
        "20.0%  (1,200 calls, 3 sessions)",
        "0.0%  (10 calls, 1 session)",
        "–  (1 call, 1 session)",
    ]
    assert names(rk.plots.rates(RATES.to_pandas())) == names(ax)


def test_error_classes_puts_faults_first():
    session = Session().call("Edit", error="HTTP 503").call("Edit", error="HTTP 502").call("Read")
    for _ in range(3):
        session.call("Ask", error="Interrupted by user")
    ax = rk.plots.error_classes(session.load().calls)
    assert names(ax) == ["Edit", "Ask"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["transient", "rejected"]
    assert {text.get_position(): text.get_text() for text in ax.texts} == {(0, 0): "2", (1, 1): "3"}


def test_trend():
    days = [date(2026, 3, 9), date(2026, 3, 2), date(2026, 3, 16)]
    ax = rk.plots.trend(RATES.with_columns(tool=pl.Series(days)).rename({"tool": "day"}))
    early, late = dates.date2num(sorted(days)[:2])
    assert ax.lines[0].get_xydata().tolist() == [[early, 0], [late, 0.2]]
    assert intervals(ax.collections[0]) == [[[early, 0], [early, 0.7]], [[late, 0.1], [late, 0.4]]]
    assert ax.get_ylim()[1] >= 0.7


def test_trend_says_when_it_leaves_groups_out():
    ax = CHARTS["trend"](calls_of(*"abcdefgh"))
    assert len(ax.lines) == 6
    assert "6 busiest of 8" in ax.get_xlabel()


def test_timeline():
    session = Session().call("Read", {"p": "a"}, error="HTTP 503").call("Bash").call("Read", {"p": "a"})
    ax = rk.plots.timeline(session.call("Bash", result=None).load().calls)
    assert names(ax) == ["Read", "Bash"]
    assert {line.get_label(): line.get_xydata()[[0, -1]].tolist() for line in ax.lines} == {
        "worked (2)": [[1, 1], [2, 0]],
        "outcome unknown (1)": [[3, 1], [3, 1]],
        "fault (1)": [[0, 0], [0, 0]],
        "link to its retry (1)": [[0, 0], [2, 0]],
    }


def test_before_after():
    row = {"tool": "Edit", "before": 0.4, "after": 0.1, "difference": -0.3, "low": -0.5, "high": -0.2}
    ax = rk.plots.before_after(
        pl.DataFrame(row | {"verdict": "better", "calls_before": 90, "calls_after": 80})
    )
    assert ax.collections[1].get_offsets().tolist() == [[-0.3, 0]]
    assert intervals(ax.collections[0]) == [[[-0.5, 0], [-0.2, 0]]]
    assert ax.get_xlim()[0] <= -0.5
    assert notes(ax) == ["better: 40.0% → 10.0%  (90 → 80 calls)"]


def test_a_change_that_is_not_judged_stands_out_but_has_no_verdicts_colour():
    row = {"before": 4.0, "after": 5.0, "difference": 1.0, "low": 0.5, "high": 1.5, "metric": "score"}
    verdicts = ["higher", "lower", "better", "worse", "unclear"]
    ax = rk.plots.before_after(pl.DataFrame(row | {"verdict": verdicts, "calls_before": 9, "calls_after": 9}))
    higher, lower, *others = (note.get_color() for note in ax.child_axes[-1].get_yticklabels())
    assert higher == lower
    assert higher not in others


def test_recovery():
    row = {"attempt": 2, "episodes": 5, "unknown": 1, "recovered": 3, "recovery_rate": 0.75}
    ax = rk.plots.recovery(pl.DataFrame(row | {"recovery_rate_low": 0.2, "recovery_rate_high": 0.9}))
    assert ax.collections[1].get_offsets().tolist() == [[0.75, 0]]
    assert intervals(ax.collections[0]) == [[[0.2, 0], [0.9, 0]]]
    assert notes(ax) == ["3 of 4 episodes"]


@pytest.mark.parametrize("chart", [name for name in CHARTS if name != "recovery"])
def test_names_are_masked_and_never_mathematics(chart):
    ax = Figure(figsize=(12, 4)).subplots()
    assert CHARTS[chart](calls_of(r"_pay$\oops$", f"get {KEY}"), ax=ax) is ax
    ax.figure.draw_without_rendering()  # as mathematics, \oops would raise
    shown = " ".join(text.get_text() for text in ax.figure.findobj(Text))
    assert r"_pay$\oops$" in shown
    assert "get [masked]" in shown
    assert KEY[4:12] not in shown


@pytest.mark.parametrize("chart", CHARTS)
def test_nothing_to_draw_gives_a_message(chart):
    calls = calls_of("Read")
    unknown = calls.with_columns(is_error=None, called_at=pl.lit(None, pl.Datetime))
    for frame in [calls.clear()] if chart == "timeline" else [calls.clear(), unknown]:
        assert [text.get_text()[:3] for text in CHARTS[chart](frame).texts] == ["No "]


@pytest.mark.parametrize("chart", ["rates", "error_classes"])
def test_sixty_long_names_fit_and_stay_apart(chart):
    ax = CHARTS[chart](
        calls_of(*(f"mcp__plugin_company_tracker_server__search_all_open_issues_{n}" for n in range(60)))
    )
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(set(names(ax))) == 60
    assert min(box.x0 for box in boxes) >= 0
    assert -np.diff([box.y0 for box in boxes]).max() >= boxes[0].height
    assert ax.get_window_extent().width > 3 * ax.figure.dpi


def test_slips_get_advice():
    calls = calls_of("Read")
    with pytest.raises(ValueError, match="retry_rates"):
        rk.plots.rates(calls)
    with pytest.raises(ValueError, match="choose from fault_rate"):
        rk.plots.rates(RATES, "faults")
    with pytest.raises(ValueError, match="by time"):
        rk.plots.trend(RATES)
    with pytest.raises(ValueError, match="one thread"):
        rk.plots.timeline(calls.with_columns(thread_id=pl.Series(["a", "b"])))


@pytest.mark.parametrize("chart", ["rates", "error_classes", "timeline", "before_after"])
def test_rows_are_capped_and_the_chart_says_so(chart):
    ax = CHARTS[chart](calls_of(*(f"tool{n}" for n in range(70))))
    assert len(names(ax)) == 60
    assert "first 60 of 70 rows" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("metric", "note", "label", "tick"),
    [
        ("turns", "4.73 → 4.13", "mean turns", "−0.5"),
        ("passed", "75.7% → 85.6%", "the rate, percentage points", "−50"),
    ],
)
def test_before_after_has_the_unit_and_confidence_of_its_comparison(metric, note, label, tick):
    runs = pl.read_csv(rk.datasets.path("bashkit-runs"))
    ax = rk.plots.before_after(rk.compare(*runs.partition_by("period"), metric=metric, confidence=0.99))
    assert notes(ax) == [f"unclear: {note}  (111 → 111 sessions)"]
    assert ax.get_xlabel() == f"Change in {label} (99% interval)"
    assert ax.xaxis.get_major_formatter()(-0.5) == tick
