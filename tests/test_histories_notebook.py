"""Notebook 09: its sentences against the baseline, and the reader's own dot."""

import polars as pl
import pytest
from builder import Session
from cells import cells_of, run, run_notebook

CELLS = [cell["source"] for cell in cells_of("09")]
OWN_PART = CELLS[next(number for number, source in enumerate(CELLS) if "SOURCE =" in source) :]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def names():
    return run_notebook("09")


def test_unfolding_keeps_the_counts(names):
    known = pl.sum("calls") - pl.sum("unknown")
    expected = names["counts"].group_by("tool").agg(known, pl.sum("errors"), pl.sum("faults")).sort("tool")
    assert names["overall"]["tool", "calls", "errors"].rows() == expected.drop("faults").rows()
    assert names["faults"]["faults"].to_list() == expected["faults"].to_list()


def test_the_sentences_on_rates_hold(names):
    _, bash, edit, read, _ = names["wide"]
    assert ((bash > edit).sum(), ((read < bash) & (read < edit)).sum()) == (5, 6)
    extremes = [edit.min(), edit.max(), read.min(), read.max()]
    assert [f"{rate:.1%}" for rate in extremes] == ["1.5%", "6.3%", "0.9%", "2.3%"]
    assert names["faults"]["fault_rate"][2] == pytest.approx(names["faults"]["fault_rate"][3], abs=0.001)
    assert names["failing"]["calls"].max() < 10


def test_the_sentences_on_kinds_of_error_hold(names):
    sums = names["counts"].drop("source", "format").group_by("tool").sum().sort("tool")
    bash, edit, read, write = sums.to_dicts()
    assert 1 - bash["faults"] / bash["errors"] == pytest.approx(2 / 5, abs=0.05)
    assert 0.75 < bash["inferred"] / bash["errors"] < 1
    assert edit["inferred"] == read["inferred"] == write["inferred"] == 0
    assert edit["slip: edit before a read"] > edit["faults"] / 2
    assert edit["slip: edit of a changed file"] + edit["slip: misquoted edit"] <= edit["faults"] / 3
    assert (read["wrong_type"], read["faults"]) == (8, 231)


def test_the_readers_dot_is_drawn_in_view_and_gone_after_a_wrong_source(names, tmp_path, monkeypatch):
    session = Session().call("Read").call("Read", error="File does not exist.").call("Grep")
    monkeypatch.setenv("RETRYKIT_SOURCE", str(session.write(tmp_path / "s1.jsonl")))
    kernel = dict(names)
    for source in OWN_PART:
        run(source, kernel)
    dot = kernel["ax"].lines[-1]
    assert (dot.get_label(), list(dot.get_xdata()), round(dot.get_ydata()[0])) == ("your history", [0.5], 2)
    assert kernel["ax"].get_xlim()[1] > 0.5

    monkeypatch.setenv("RETRYKIT_SOURCE", str(tmp_path / "nowhere"))
    setting, load, draw = OWN_PART
    run(setting, kernel)
    with pytest.raises(FileNotFoundError):
        run(load, kernel)
    assert "No call of Bash" in run(draw, kernel).markup
