"""Notebooks 04 and 05 on data unlike their default. Cells run in this process, which is far quicker."""

import ast
import html
import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from builder import Session

import retrykit as rk

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
REPORT, FIX = "04-your-corpus", "05-did-the-fix-work"
KEY = "sk-" + "ant-api03-" + "Zq8xW2mK9pL4vB7n" * 3
SCRIPT = "<script>alert('{0} $x$')</script>"

pytestmark = pytest.mark.filterwarnings("ignore:.*corpus.problems")


@pytest.fixture
def run(monkeypatch):
    """Run a notebook's cells with these settings, and return the HTML that they show."""
    monkeypatch.setattr(plt, "show", plt.close)

    def run(name, source, **settings):
        for setting, value in {"source": source, **settings}.items():
            monkeypatch.setenv(f"RETRYKIT_{setting.upper()}", str(value))
        names, shown = {}, []
        for cell in json.loads((NOTEBOOKS / f"{name}.ipynb").read_text("utf-8"))["cells"]:
            if cell["cell_type"] == "code":
                tree = ast.parse("".join(cell["source"]))
                last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
                exec(compile(tree, name, "exec"), names)
                shown.append(eval(ast.unparse(last), names))
        return "".join(value._repr_html_() for value in shown if hasattr(value, "_repr_html_"))

    return run


def hostile(folder):
    for number in range(3):
        session = Session(f"s{number}", model=f"{SCRIPT} {KEY}").prompt()
        tool, error = f"{SCRIPT}tool {KEY}", f"Invalid {SCRIPT}error {KEY}"
        session.call(tool, {"query": f"{SCRIPT}input {KEY}", "page": "one"}, error=error)
        session.call(tool, {"query": f"{SCRIPT}input {KEY}", "page": 1}).say().write(
            folder / f"{number}.jsonl"
        )
    return folder


def assert_harmless(page, *places):
    assert "<script" not in page
    assert KEY[10:26] not in page
    for place in places:
        assert f"{SCRIPT}{place} [masked]" in html.unescape(page)


def test_the_report_is_static_and_shows_transcript_text_masked_and_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("RETRYKIT_SOURCE", str(hostile(tmp_path / "logs")))
    command = [sys.executable, "-m", "nbconvert", "--execute", "--to", "html", "--output-dir", tmp_path]
    template = ["--template-file", NOTEBOOKS / "report.html.j2"]
    subprocess.run([*command, *template, NOTEBOOKS / f"{REPORT}.ipynb"], check=True, capture_output=True)
    page = (tmp_path / f"{REPORT}.html").read_text("utf-8")
    assert_harmless(page, "tool", "input", "error")
    assert not re.search(r"https?://|Explorer|Simulated|import polars", page)
    assert "data:image/png" in page


def test_the_comparison_shows_transcript_text_masked_and_as_text(run, tmp_path):
    page = run(FIX, hostile(tmp_path))
    assert_harmless(page, "tool")
    assert "Invalid &lt;script&gt;" in page


@pytest.mark.parametrize(
    ("session", "words"),
    [
        (Session().prompt().call().call("Read").say(), "nothing to fix"),
        (Session().prompt().say(), "No tool calls"),
        (Session(), "No tool calls"),
        (Session().prompt().call(error="The user doesn't want to proceed with this tool use."), "0 faults"),
        (Session().prompt().call(error="Exit code 2", stop_reason=None), "may be too low"),
    ],
)
def test_short_sessions(run, tmp_path, session, words):
    source = session.write(tmp_path / "short.jsonl")
    assert words in run(REPORT, source)
    assert "<b>better" not in run(FIX, source)


@pytest.mark.parametrize(("calls_since", "is_said"), [(30, True), (3, False)])
def test_an_error_is_said_to_be_gone_only_after_enough_calls(run, tmp_path, calls_since, is_said):
    session = Session().prompt()
    for name in ("git-sync", "gitsinc"):
        session.call("Read", {"file_path": f"/{name}/a.py"}, error="File does not exist.")
    session.call("Read", {"file_path": "/gitsync/a.py"}).wait(40 * 86400)
    for _ in range(calls_since):
        session.call("Read")
    page = run(REPORT, session.write(tmp_path / "s.jsonl"))
    assert ("may be gone already" in page) == is_said
    assert re.findall(r'<span style="background[^>]*><code[^>]*>([^<]*)', page) == ["git-sync", "gitsync"]


def test_a_log_with_no_outcomes_times_or_tokens(run, tmp_path):
    call = {"id": "a", "type": "function", "function": {"name": "book", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Error: no seats"},
    ]
    source = tmp_path / "chat.json"
    source.write_text(json.dumps(messages))
    page = run(REPORT, source)
    assert "ERROR_PATTERN" in page
    assert "0.0%" not in page
    assert "no time or version" in run(FIX, source)
    page = run(REPORT, source, error_pattern="^Error")
    assert "<code>book</code> ranks first" in page
    assert "$0" not in page


@pytest.mark.parametrize("split", ["2026-08-03", "2026-08-03 02:00+02:00", "2.1.220"])
def test_the_planted_fix_is_found_by_date_or_version(run, split):
    page = run(FIX, rk.datasets.path("simulated"), split=split)
    assert "Simulated data" in page
    assert "search_issues</code>: <b>better</b>" in page


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        ("claude-code", "6,910 tool calls"),
        ("stream-json", "may be too low"),
        ("anthropic-messages", "no times recorded"),
        ("openai-chat", "no tool can be ranked"),
    ],
)
def test_real_transcripts(run, corpus_folder, folder, words):
    assert words in run(REPORT, corpus_folder / folder)
    assert "Tools judged here" in run(FIX, corpus_folder / folder)
