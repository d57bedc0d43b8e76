"""Notebook 05 on data and settings unlike its default. Cells run in this process, which is far quicker."""

import ast
import html
import json
import runpy
from datetime import date
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from builder import Session

import retrykit as rk

ROOT = Path(__file__).parents[1]
NOTEBOOK = json.loads((ROOT / "notebooks/05-did-the-fix-work.ipynb").read_bytes())
CELLS = ["".join(cell["source"]) for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]
KEY = "sk-" + "ant-api03-" + "Zq8xW2mK9pL4vB7n" * 3
SCRIPT = "<script>alert('{0} $x$')</script>"

pytestmark = pytest.mark.filterwarnings("ignore:.*corpus.problems", "ignore:Little overlaps")


def cell(words):
    return next(source for source in CELLS if words in source)


@pytest.fixture
def run(monkeypatch):
    """Run the part on the reader's own logs with these settings, and return the HTML that it shows."""
    monkeypatch.setattr(plt, "show", plt.close)

    def run(source, **settings):
        for setting, value in {"source": source, **settings}.items():
            monkeypatch.setenv(f"RETRYKIT_{setting.upper()}", str(value))
        names, shown = {}, []
        for code in [CELLS[0], *CELLS[CELLS.index(cell("SOURCE =")) :]]:
            tree = ast.parse(code)
            last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
            exec(compile(tree, "05", "exec"), names)
            shown.append(eval(ast.unparse(last), names))
        return "".join(value._repr_html_() for value in shown if hasattr(value, "_repr_html_"))

    return run


@pytest.fixture(scope="module")
def functions():
    names = {}
    for code in (CELLS[0], cell("def is_after"), cell("def sessions_needed")):
        exec(code, names)
    return names


def test_the_planted_fix_is_found_by_version_and_a_loosely_written_tool(run):
    page = run(rk.datasets.path("simulated"), split="2.1.220", tool="Search_Issues")
    assert "Simulated data" in page
    assert "matched by project" in page
    assert "mcp__tracker__search_issues</code>: <b>better</b>" in page


@pytest.mark.parametrize(
    "split",
    [
        "2026-02-01",
        "2026/02/01",
        "2026.2.1",
        " 2026-02-01 02:00+02:00",
        date(2026, 2, 1),
        "2.1.100",
        "v2.1.100",
    ],
)
def test_ways_to_write_a_split(functions, split):
    times = pl.Series(["2026-01-31 23:59", "2026-02-01 00:00"]).str.to_datetime(time_zone="UTC")
    calls = pl.DataFrame({"called_at": times, "version": ["2.1.99", "2.1.100"]})
    assert calls.select(functions["is_after"](split)).to_series().to_list() == [False, True]


@pytest.mark.parametrize(
    "split", ["01.02.2026", "1.2.2026", "01.02.26", "02/01/2026", "2026-13-01", "monday"]
)
def test_a_split_that_could_mean_two_things_or_none_is_refused(functions, split):
    with pytest.raises(ValueError, match="year first"):
        functions["is_after"](split)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"split": "01.02.2026"}, "year first"),
        ({"split": "1.2.26"}, "no calls on one side.*2026-05-29.*2.1.150"),
        ({"split": "2026-05-30", "after": "x"}, "not both"),
        ({"tool": "shell"}, "choose from Edit, Bash"),
        ({"person": "team/(.+)/"}, "PERSON finds nothing"),
        ({"person": "team/(.+"}, "PERSON finds nothing"),
        ({"outcome": "score"}, "No log has a field 'score'"),
    ],
)
def test_a_wrong_setting_gets_one_sentence(run, settings, words):
    with pytest.raises(ValueError, match=words) as caught:
        run(rk.datasets.path("mixed-tools"), **settings)
    assert caught.value._render_traceback_() == [str(caught.value)]


def evaluation(path, quits):
    """Twelve tasks in a log with no times or error flags. An agent that quits makes no call that fails."""

    def step(number, result):
        call = {
            "id": f"{path.stem}{number}",
            "type": "function",
            "function": {"name": "book", "arguments": "{}"},
        }
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]

    results = ["ok"] if quits else ["ok", "Error: no seats", "ok"]
    runs = [
        {
            "task_id": task,
            "reward": float(not quits),
            "messages": [line for n, result in enumerate(results) for line in step(f"{task}-{n}", result)],
        }
        for task in range(12)
    ]
    path.write_text(json.dumps(runs))
    return path


def test_two_sources_show_the_outcome_beside_the_errors(run, tmp_path):
    old, new = evaluation(tmp_path / "old.json", quits=False), evaluation(tmp_path / "new.json", quits=True)
    assert "no time or version" in run(old)
    page = run(old, after=new, error_pattern="^Error")
    assert "paired by task" in page
    assert ">worse<" in page.partition(">outcome<")[2].partition("</tr>")[0]


def test_people_are_matched_and_transcript_text_is_masked_text(run, tmp_path):
    for number in range(4):
        session = Session(f"s{number}", model=f"{SCRIPT} {KEY}").wait(60 * number).prompt()
        session.call(f"{SCRIPT}tool {KEY}", error=f"Invalid {SCRIPT}error {KEY}").say()
        session.write(tmp_path / "team" / "ab"[number % 2] / f"{number}.jsonl")
    page = run(tmp_path, person=r"team.(\w)")
    assert "matched by person" in page
    assert "<script" not in page
    assert KEY[10:26] not in page
    assert f"{SCRIPT}tool [masked]" in html.unescape(page)
    assert "Invalid &lt;script&gt;" in page


@pytest.mark.parametrize(
    "session", [Session(), Session().prompt().say(), Session().prompt().call(error="No.")]
)
def test_short_sessions(run, tmp_path, session):
    assert "<b>too little data" in run(session.write(tmp_path / "short.jsonl"))


@pytest.mark.parametrize("folder", ["claude-code", "stream-json"])
def test_real_transcripts(run, corpus_folder, folder):
    assert "Tools judged here" in run(corpus_folder / folder)


def test_the_sessions_asked_for_find_the_fix_about_four_times_in_five(functions):
    benchmark = runpy.run_path(ROOT / "benchmarks/coverage.py")
    random = np.random.default_rng(0)

    def calls(repeats, sessions, rate, first_id=0):
        cells = 2 * np.repeat(np.arange(repeats), sessions)
        sizes = 1 + random.poisson(7, len(cells))
        events = random.binomial(sizes, benchmark["scattered"](random, np.full(len(cells), rate), 0.1))
        found = benchmark["sides"](cells, 1, events, sizes)[0]
        return found.with_columns(
            pl.col("session_id") + first_id, tool=None, error_class=None, is_retry=False
        )

    known = rk.retry_rates(calls(1, 300, 0.2)).row(0, named=True)
    needed = functions["sessions_needed"](known, 0.5)
    found = rk.compare(calls(200, needed, 0.2), calls(200, needed, 0.1, first_id=10**6), by="repeat")
    assert 0.75 < (found["verdict"] == "better").mean() < 0.95
