"""Notebook 05 on data and settings unlike its default. Cells run in this process, which is far quicker."""

import html
import json

import pytest
from builder import Session
from cells import cells_of
from cells import run as run_cell

import retrykit as rk

CELLS = [cell["source"] for cell in cells_of("05")]
SETTINGS = next(number for number, source in enumerate(CELLS) if "SOURCE =" in source)
KEY = "sk-" + "ant-api03-" + "Zq8xW2mK9pL4vB7n" * 3
SCRIPT = "<script>alert('{0} $x$')</script>"
REFUSED = "Permission to use Bash with command terraform plan has been denied."
HALFWAY = "2026-03-13"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*corpus.problems", "ignore:Little overlaps"),
]


@pytest.fixture
def run(monkeypatch):
    """Run the part on the reader's own logs with these settings, and return the HTML that it shows.

    The names outlive a run, as in a kernel. With `errors`, a cell's error goes there and the rest still run.
    """
    names = {}

    def run(source, errors=None, **settings):
        shown = []
        with monkeypatch.context() as patch:
            for setting, value in {"source": source, **settings}.items():
                patch.setenv(f"RETRYKIT_{setting.upper()}", str(value))
            for code in [CELLS[0], *CELLS[SETTINGS:]]:
                try:
                    shown.append(run_cell(code, names))
                except Exception as error:
                    if errors is None:
                        raise
                    errors.append(error)
        return "".join(value._repr_html_() for value in shown if hasattr(value, "_repr_html_"))

    return run


def test_the_planted_fix_is_found_by_version_and_a_loosely_written_tool(run):
    page = run(rk.datasets.path("simulated"), split="2.1.220", tool="Search_Issues")
    assert "Simulated data" in page
    assert "matched by project" in page
    assert "is not a valid date (invalid input)</code><br><b>better</b>: 114 before, 5 since" in page


def weeks(folder, call_after):
    """Twelve sessions in which a permission refuses a command, and twelve later ones."""
    for number in range(24):
        session = Session(f"s{number}").wait(86_400 * number).prompt()
        for _ in range(2):
            session.call("Read", {"file_path": "a.py"}, error="File does not exist.")
        if number < 12:
            session.call("Bash", {"command": "terraform plan"}, error=REFUSED)
        else:
            call_after(session)
        session.say().write(folder / f"{number}.jsonl")
    return folder


@pytest.mark.parametrize(
    ("error", "verdict"),
    [(None, "<b>better</b>: 12 before, none since"), (REFUSED, "<b>unclear</b>: 12 before, 12")],
)
def test_a_refusal_is_followed_by_a_part_of_its_name(run, tmp_path, error, verdict):
    weeks(tmp_path, lambda session: session.call("Bash", {"command": "terraform plan"}, error=error))
    page = run(tmp_path, cause=" Terraform", split=HALFWAY)
    assert f"denied by the permission settings</code><br>{verdict}" in page
    assert "a.py" not in page


@pytest.mark.parametrize(
    "wrong", [{"source": "no/such/folder"}, {"split": "monday"}, {"cause": "nothing like it"}]
)
def test_after_a_wrong_setting_no_cell_fails_or_shows_the_earlier_answer(run, tmp_path, wrong):
    weeks(tmp_path, lambda session: session.call("Bash", {"command": "terraform plan"}))
    settings, errors = {"source": tmp_path, "cause": "terraform", "split": HALFWAY}, []
    assert "12 before" in run(**settings)
    page = run(**settings | wrong, errors=errors)
    assert [error._render_traceback_() for error in errors] == [[str(errors[0])]]
    assert "12 before" not in page
    assert "cause" in wrong or "Bash" not in page


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"split": "01.02.2026"}, "year first"),
        ({"split": "1.2.26"}, "no calls on one side.*2026-05-29.*2.1.150"),
        ({"split": "2026-05-30", "after": rk.datasets.path("parameter-shape")}, "not both"),
        ({"tool": "shell"}, "Choose from:\nEdit\nBash"),
        ({"cause": "timeout"}, "(?s)No one name fits.*Text to replace"),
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
    ("session", "words"),
    [
        (Session(), "no fault or refusal"),
        (Session().prompt().say(), "no fault or refusal"),
        (Session().prompt().call("Read", error="File does not exist."), "<b>too little data"),
    ],
)
def test_short_sessions(run, tmp_path, session, words):
    assert words in run(session.write(tmp_path / "short.jsonl"))


@pytest.mark.parametrize(
    ("folder", "words"), [("claude-code", " since"), ("stream-json", "444 are left out")]
)
def test_real_transcripts(run, corpus_folder, folder, words):
    assert words in run(corpus_folder / folder)
