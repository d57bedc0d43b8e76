"""The report, and notebook 04 on data unlike its default. Most run its cells in this process, for speed."""

import ast
import html
import json
import re
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import mistune
import polars as pl
import pytest
from builder import START, Session, load

import retrykit as rk
from retrykit import briefing
from retrykit.display import Html
from retrykit.views import report

ROOT = Path(__file__).parents[1]
NOTEBOOK = "04-your-corpus.ipynb"
KEY = "sk-" + "ant-api03-" + "Zq8xW2mK9pL4vB7n" * 3
SCRIPT = "<script>alert('{0} $x$')</script>"
UNREAD = "File has not been read yet. Read it first before writing to it."

pytestmark = pytest.mark.filterwarnings("ignore:.*corpus.problems")


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub("</(td|div)>", " ", markup))).split())


def run(corpus, everything=False):
    """The text that the page's cells show for a corpus, and the names that they leave."""
    cells = json.loads((ROOT / "notebooks" / NOTEBOOK).read_bytes())["cells"]
    cells = [{**cell, "source": "".join(cell["source"])} for cell in cells] if everything else report._cells()
    report._replace_loading(cells)
    names, shown = {"_given": corpus}, []
    for cell in cells:
        if cell["cell_type"] == "code":
            tree = ast.parse(cell["source"])
            last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
            exec(compile(tree, NOTEBOOK, "exec"), names)
            shown.append(eval(ast.unparse(last), names))
    return words("".join(value.markup for value in shown if isinstance(value, Html))), names


def hostile():
    for number in range(3):
        session = Session(f"s{number}", model=f"{SCRIPT} {KEY}").prompt()
        tool, error = f"{SCRIPT}tool {KEY}", f"Invalid {SCRIPT}error {KEY} ``` [x](javascript:y) @team"
        for _ in range(4):
            session.call(tool, {"query": f"{SCRIPT}input {KEY}", f"`{SCRIPT}": "one"}, error=error)
            session.call(tool, {"query": f"{SCRIPT}input {KEY}", f"`{SCRIPT}": 1})
            session.call("Edit", {"file_path": "/home/ann/a.py"}, error=UNREAD).call("Edit")
        yield session.say()


def test_the_page_is_static_safe_and_on_its_arguments_whatever_the_notebook_says(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    edited = tmp_path / "notebooks" / NOTEBOOK
    setting = 'os.environ.get(\\"RETRYKIT_SOURCE\\") or '
    assert setting in edited.read_text("utf-8")
    edited.write_text(edited.read_text("utf-8").replace(setting, ""), "utf-8")
    monkeypatch.setattr(report, "_NOTEBOOKS", edited.parent)
    monkeypatch.chdir(tmp_path)
    for number, session in enumerate(hostile()):
        session.write(tmp_path / "team logs" / f"{number}.jsonl")

    page = rk.report("out/page.html", "team logs").read_text("utf-8")
    text = words(page)
    assert "48 tool calls in 3 sessions" in text
    assert "read from team logs" in text
    assert f"on {date.today()}" in text
    assert f"{SCRIPT}tool [masked]" in text
    assert f"{SCRIPT}input [masked]" in text
    assert KEY[10:26] not in page
    assert not re.search(rf"<script|https?://|Simulated|import polars|/home/ann|{tmp_path}", page)
    assert "notebook" not in page.lower()
    assert re.search(r'<img alt="Faults, % of [^"]*Edit: 50.0% \(24 calls, 3 sessions\)', page)


@pytest.mark.parametrize(
    "cell",
    [
        'SOURCE = "~/all"\ncorpus = rk.load(SOURCE, error_pattern=ERROR_PATTERN).filter(mine)',
        '%time 1\ncorpus = rk.archive(\n    "~/archive"\n).filter(mine)',
    ],
)
def test_any_way_of_loading_is_replaced(cell):
    cells = [{"cell_type": "code", "source": source} for source in ("# rk.load(a)", cell, "rk.load(b)")]
    report._replace_loading(cells)
    assert cells[1]["source"].endswith("corpus = _given.filter(mine)")
    assert cells[2]["source"] == "rk.load(b)"


@pytest.mark.parametrize(
    ("page", "source", "pattern", "sentence"),
    [
        ("a.html", "nowhere", None, "Nothing at"),
        ("a.html", "", None, "A source is empty"),
        ("a.html", "empty", None, "No transcripts in"),
        ("a.html", "s.jsonl", "(", "regular expression"),
        ("s.jsonl", "s.jsonl", None, "Name the page"),
    ],
)
def test_a_wrong_argument_gets_a_sentence_and_writes_nothing(
    tmp_path, monkeypatch, page, source, pattern, sentence
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    log = Session().call().write(tmp_path / "s.jsonl").read_bytes()
    with pytest.raises((ValueError, FileNotFoundError), match=sentence):
        rk.report(page, source, error_pattern=pattern)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "s.jsonl"]
    assert (tmp_path / "s.jsonl").read_bytes() == log


def test_make_and_the_notebook_give_one_sentence_too(tmp_path):
    make = ["make", "-sf", ROOT / "Makefile", "-o", f"{sys.prefix}/.has-notebooks", f"VENV={sys.prefix}"]
    done = subprocess.run([*make, "report", "SOURCE=no where"], cwd=tmp_path, capture_output=True, text=True)
    sentence, _makes_own = done.stderr.splitlines()
    assert f"Nothing at {tmp_path}/no where" in sentence
    with pytest.raises(ValueError, match="regular") as caught, briefing.short_errors():
        rk.load(tmp_path, error_pattern="(")
    assert caught.value._render_traceback_() == [str(caught.value)]


def test_a_change_comes_with_its_evidence_and_a_runaway_after_it():
    sessions = [Session(f"s{n}", cwd=f"/work/{n % 2}").prompt() for n in range(4)]
    for session in sessions:
        edit = {"file_path": "/work/a.py", "replace_all": False}
        session.call("Edit", edit, error=UNREAD).call("Read", {"file_path": "/work/a.py"}).call("Edit", edit)
    for _ in range(12):
        sessions[0].wait(7).prompt().call(
            "Bash", {"command": "swift build"}, error="This command requires approval"
        )
    text, names = run(load(*sessions))
    assert "16 calls failed: 4 faults" in text.replace(":4", ": 4")
    assert "4 faults in 4 sessions and 2 projects, using Edit." in text
    assert "A Read of the file first (4 times)." in text
    assert "Edit /work/a.py→ File has not been read yet" in text
    assert "16 of the 16" in text
    assert names["runaways"].select("failures", "minutes").rows() == [(12, 2)]
    assert names["recovery"].height > 10 > names["common"].height
    spent = dict(names["spent"].select("spent_on", "dollars").rows())
    costs = rk.costs(names["corpus"])
    assert spent["Faults: with their detours"] == pytest.approx(costs["detour_dollars"].sum())
    assert spent["All turns"] == pytest.approx(rk.price(names["corpus"].turns)["dollars"].sum())


@pytest.mark.parametrize(
    ("faults_after", "verdict"), [({"a": 10, "b": 1}, "unclear"), ({"a": 1, "b": 0}, "better")]
)
def test_a_shift_between_projects_is_no_trend(faults_after, verdict):
    """Project a fails often, and nearly all the later work is in b."""
    sessions = []
    for day, project in enumerate("aaaaaaaaabbb" + "aaabbbbbbbbb"):
        session = Session(f"s{day}", cwd=f"/{project}", start=START + timedelta(days=day))
        faults = (faults_after if day >= 12 else {"a": 10, "b": 1})[project] + day % 2
        for n in range(20):
            session.call("Read", {"file_path": f"/{n}"}, error="File does not exist." if n < faults else None)
        sessions.append(session)
    assert run(load(*sessions))[1]["judged"]["verdict"].to_list() == [verdict]


def test_the_markdown_holds_transcript_text_only_as_code():
    markdown = briefing.as_markdown(rk.causes(load(*hostile())))
    page = mistune.html(markdown)
    assert KEY[10:26] not in markdown
    assert "@team" in page
    assert not re.search("script|@team|<a ", re.sub(r"(?s)<code>.*?</code>", "", page))
    assert re.search(r"<pre><code>.*\bRead\b", page)


@pytest.mark.parametrize(
    ("session", "said"),
    [
        (Session().prompt().call().call("Read").say(), "nothing to fix"),
        (Session().prompt().say(), "No tool calls"),
        (Session(), "No tool calls"),
        (Session().prompt().call(error="The user doesn't want to proceed with this tool use."), "0 faults"),
        (Session().prompt().call(error="Exit code 2", stop_reason=None), "may be too low"),
    ],
)
def test_short_sessions(session, said):
    assert said in run(session.load(), everything=not session.records)[0]


def test_a_cost_says_what_it_leaves_out():
    models = ["claude-sonnet-4-5", "unlisted", "unlisted", "unlisted"]
    sessions = (Session(f"s{n}", model=model).call("Edit", error=UNREAD) for n, model in enumerate(models))
    assert "That leaves out 75.0% of their turns" in run(load(*sessions))[0]


def test_few_output_tokens_of_another_model_are_no_placeholder():
    session = Session(model="gpt-4o").prompt().call(error="Exit code 2", stop_reason=None)
    assert "may be too low" not in run(session.load())[0]


def test_a_runaway_names_its_session_where_a_file_holds_several():
    table = pl.DataFrame({"session_id": ["long"] * 10 + ["short"], "tool": "book", "result": "Error: full"})
    assert run(rk.from_calls(table, infer_errors=True))[1]["runaways"]["session_id"].to_list() == ["long"]


def test_a_table_with_no_times_tokens_paths_or_inputs():
    results = ["Error: no seats left", "booked"] * 2
    corpus = rk.from_calls(
        pl.DataFrame({"session_id": [1, 1, 2, 2], "tool": "book", "result": results}), infer_errors=True
    )
    text, _ = run(corpus, everything=True)
    assert "2 calls failed, 2 of them inferred" in text
    assert "these calls have no times" in text
    assert not re.search(r"\$|None |null", text.replace("None is", "").replace("None of", ""))


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({}, [1, 1, 1, 1]),
        ({"is_fault": "is_error"}, [4, 0, 0, 0]),
        ({"error_class": pl.col("error_class").replace("stale_read", "blocked")}, [0, 2, 1, 1]),
    ],
)
def test_the_sentences_by_tool_follow_a_changed_frame(change, kinds):
    session = Session().prompt().call("Edit", error=UNREAD).call("Glob", error="Interrupted by user")
    session.call("Bash", {"command": "ls"}, error="This command requires approval")
    corpus = session.call("Bash", {"command": "pytest"}, error="Exit code 1\n1 failed, 2 passed in 1s").load()
    calls = rk.classify_errors(rk.mark_retries(corpus.calls)).with_columns(**change)
    rates, costs = rk.retry_rates(calls), rk.costs(corpus, calls=calls)
    assert briefing.failure_kinds(calls)["failures"].to_list() == kinds
    text = words(briefing.findings(corpus, calls, rates, costs).markup)
    assert f"{kinds[0]} fault" in text
    assert ("ranks first" in text) == (kinds[0] > 0)
    assert ("Edit: 1 fault" in words(briefing.shortlist(calls, rates, costs).markup)) == (kinds[0] > 0)


@pytest.mark.parametrize(
    ("folder", "said"),
    [
        ("stream-json", "may be too low"),
        ("openai-chat", "no times recorded"),
        ("../corpus-extra/codex/savekirk__session-bridge", "AGENTS.md"),
    ],
)
def test_real_transcripts(corpus_folder, folder, said):
    assert said in run(rk.load(corpus_folder / folder, infer_errors=True))[0]
