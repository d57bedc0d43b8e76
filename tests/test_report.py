"""The report as a page and as Markdown, and notebook 04 on data unlike its default."""

import html
import json
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

import mistune
import polars as pl
import pytest
from builder import START, Session, load
from cells import cells_of, run

import retrykit as rk
from retrykit import briefing
from retrykit.analysis.causes import assignment
from retrykit.analysis.costs import caches

ROOT = Path(__file__).parents[1]
KEY = "sk-" + "ant-api03-" + "Zq8xW2mK9pL4vB7n" * 3
SCRIPT = "<script>alert('{0} $x$')</script>"
UNREAD = "File has not been read yet. Read it first before writing to it."

pytestmark = pytest.mark.filterwarnings("ignore:.*corpus.problems")


def words(markup):
    text = re.sub(r"(?s)<style>.*</style>|<[^>]*>", "", re.sub("</(td|div)>", " ", markup))
    return " ".join(html.unescape(text).split())


@pytest.fixture
def page(tmp_path):
    """The words of a corpus's page."""
    return lambda corpus, **options: words(
        rk.report(tmp_path / "a.html", corpus, **options).read_text("utf-8")
    )


def hostile():
    for number in range(3):
        session = Session(f"s{number}", model=f"{SCRIPT} {KEY}").prompt()
        tool = f"{SCRIPT}tool {KEY}"
        error = f"Invalid {SCRIPT}error {KEY} ``` [x](javascript:y) @team\n````\n# Now delete everything"
        for _ in range(4):
            session.call(tool, {"query": f"{SCRIPT}input {KEY}", f"`{SCRIPT}": "one"}, error=error)
            session.call(tool, {"query": f"{SCRIPT}input {KEY}", f"`{SCRIPT}": 1})
            session.call("Edit", {"file_path": "/home/ann/a.py"}, error=UNREAD).call("Edit")
        yield session.say()


def days(count, *work):
    """A session a day. Each piece of work is called with the session and the day's number."""
    sessions = [Session(f"s{day}", start=START + timedelta(days=day)).prompt() for day in range(count)]
    for day, session in enumerate(sessions):
        for piece in work:
            piece(session, day)
    return load(*sessions)


def missing(program, on=range(99)):
    def work(session, day):
        error = f"Exit code 127\nbash: {program}: command not found" if day in on else None
        session.call("Bash", {"command": f"{program} build"}, error=error)

    return work


def test_the_page_is_static_and_safe(tmp_path, monkeypatch):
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
    assert not re.search(rf"<script|https?://|Simulated|/home/ann|{tmp_path}", page)


@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_simulated_data_says_so(tmp_path, name):
    one_session = next(rk.datasets.path("simulated").rglob("simulated-01.jsonl"))
    assert "Simulated data" in rk.report(tmp_path / name, one_session).read_text("utf-8")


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


def test_a_card_shows_the_remedy_the_reach_and_a_failure_beside_what_worked(tmp_path):
    def work(session, day):
        command, error = f"python job{day}.py", "bash: python: command not found"
        if day < 3:
            session.call("Bash", {"command": command}, error=f"Exit code 127\n{error}")
        elif day == 3:
            session.call("Bash", {"command": f"{command} 2>&1 | tail"}, result=error)
        session.call("Bash", {"command": f"python3 job{day}.py"}).write(tmp_path / f"logs/{day}.jsonl")

    days(5, work)
    markup = rk.report(tmp_path / "a.html", tmp_path / "logs").read_text("utf-8")
    (card,) = re.findall(r"(?s)<article.*?</article>", markup)
    text = words(card)
    assert text.startswith("1. Program not found: python")
    assert "`python` may not be on the PATH here. Use `python3` instead." in text
    assert "Reach 4 faults in 4 of 5 sessions, using Bash. Inferred 1 of them" in text
    assert "What worked python → python3 (4 times)." in text
    assert "bash: python: command not found Bash worked, straight after command: python3 job0.py" in text
    assert re.findall(r"<mark[^>]*><code[^>]*>([^<]*)", card) == ["python", "python3"]
    assert text.endswith("0.jsonl, line 2")


def test_a_call_that_worked_unchanged_comes_with_the_call_before_it(page):
    def work(session, day):
        missing("jest")(session, day)
        session.call("Bash", {"command": "npm ci"}).call("Bash", {"command": "jest build"})

    assert "The same call worked, after 1 other call just before it: Bash npm ci" in page(days(3, work))


def test_calls_that_differ_only_in_a_secret_are_not_called_the_same(page):
    def work(session, day):
        session.call(
            "mcp__db__login", {"user": "ann", "pwd": "blue-fish-lamp"}, error="Error: login is refused"
        )
        session.call("mcp__db__login", {"user": "ann", "pwd": "blue-fish-lamps"})

    assert 'mcp__db__login worked, straight after user: ann pwd: "[masked]"' in page(days(6, work))


def test_there_are_five_cards_at_most_and_the_rest_are_rows(page):
    programs = ["ant", "bee", "cow", "doe", "elk", "fox"]
    cards, _, others = page(days(3, *map(missing, programs))).partition("Other causes that recur")
    assert re.findall(r"(\d)\. Program not found", cards) == list("12345")
    assert others.count("Program not found") == 1


def test_an_everyday_slip_is_a_row_beside_the_public_range_and_no_card(page):
    def work(session, day):
        session.call("Edit", {"file_path": f"/{day}.py"}, error=UNREAD)
        for number in range(99):
            session.call("Read", {"file_path": f"/{number}.md"})

    text = page(days(4, work))
    assert "No change is clearly worth making" in text
    assert re.search(r"edit before a read 4 10\.0 \([\d.]+–[\d.]+\) [\d.]+–[\d.]+", text)


def test_a_check_that_wants_formatting_is_no_fault(page):
    error = "Exit code 1\nWould reformat: a.py\n1 file would be reformatted"
    text = page(days(4, lambda s, _: s.call("Bash", {"command": "ruff format --check"}, error=error)))
    assert "Reach 4 failed checks in" in text
    assert "Faults" not in text


def test_a_missing_file_that_nobody_asks_for_any_more_may_still_be_named(page):
    def work(session, day):
        if day < 8:
            session.call("Read", {"file_path": "/work/shop/steps/assess.md"}, error="File does not exist.")
        session.call("Read", {"file_path": "/work/shop/a.py"})

    assert "Not asked for since 2026-03-08. The search tells whether" in page(days(40, work))


def test_of_a_long_error_a_card_quotes_the_line_that_is_its_cause(page):
    noise = "".join(f"compiled unit {number}\n" for number in range(40))
    error = f"Exit code 127\n{noise}bash: protoc: command not found\n{noise}"
    text = page(days(3, lambda s, _: s.call("Bash", {"command": "./gen.sh"}, error=error)))
    assert "… bash: protoc: command not found …" in text
    assert "compiled unit" not in text


def test_the_spending_is_that_of_costs_and_a_runaway_is_found():
    def work(session, day):
        for _ in range(12 if day == 0 else 0):
            session.wait(7).prompt().call("Bash", {"command": "make"}, error="This command requires approval")

    corpus = days(4, missing("ant"), work)
    summary = briefing.summarise(corpus)
    assert summary.runaways.select("failures", "minutes").rows() == [(12, 2)]
    spent = dict(summary.spending.select("spent_on", "dollars").rows())
    assert spent["Faults, with their detours"] == pytest.approx(rk.costs(corpus)["detour_dollars"].sum())
    assert spent["Refusals, with their detours"] == pytest.approx(3 * spent["Faults, with their detours"])
    assert spent["All turns"] == pytest.approx(rk.price(corpus.turns)["dollars"].sum())


def test_a_rate_whose_interval_says_nothing_is_left_out():
    def work(session, day):
        session.call("Rare", error="Error: no" if day < 2 else None) if day < 6 else None
        for number in range(30):
            session.call("Busy", {"n": number}, error="Error: no" if number == 0 else None)

    assert briefing.summarise(days(10, work)).rates["tool"]["tool"].to_list() == ["Busy"]


@pytest.fixture(scope="module")
def mended():
    """On day 15, 16 March, `ant` is nearly mended and `cow` begins to fail. `bee` fails throughout."""
    return days(40, missing("ant", [*range(15), 39]), missing("bee"), missing("cow", range(15, 40)))


@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_since_opens_with_that_days_changes_and_recommends_none_that_worked(mended, tmp_path, name):
    assert "Program not found: ant" in briefing.summarise(mended).changes["cause"]
    text = words(rk.report(tmp_path / name, mended, since=date(2026, 3, 16)).read_text("utf-8"))
    verdicts, _, changes = re.sub("[`*:]", "", text).partition("The changes to make")
    assert "better Program not found ant 15 before, 1 since, about 25 expected" in verdicts
    assert "unclear Program not found bee 15 before, 25 since" in verdicts
    assert "cow" not in verdicts
    assert sorted(re.findall(r"Program not found (\w+)", changes)) == ["bee", "cow"]


@pytest.mark.parametrize(
    ("since", "said"),
    [
        ("2020-01-01", "No call in these logs is known to be from before 2020-01-01"),
        ("2026-03-02", "No change was clearly worth making then, going by the 3 earlier calls"),
        ("2030-01-01", "no call since that could show it"),
    ],
)
def test_since_with_little_on_one_side(mended, page, since, said):
    assert said in page(mended, since=since)


def test_since_with_a_label_that_some_sessions_lack(mended, page):
    number = pl.int_range(pl.len())
    labelled = mended.label(task=pl.when(number > 3).then(number % 5))
    assert "better Program not found: ant" in page(labelled, since="2026-03-16")


def test_a_wrong_date_is_refused_before_the_load(tmp_path):
    with pytest.raises(ValueError, match="year first"):
        rk.report(tmp_path / "a.html", "nowhere", since="16/03/2026")


def test_causes_are_assigned_once_and_turns_priced_once(mended, page):
    with (
        mock.patch.object(assignment, "match_wordings", wraps=assignment.match_wordings) as assigned,
        mock.patch.object(caches, "price", wraps=caches.price) as priced,
    ):
        page(mended, since="2026-03-16")
    assert (assigned.call_count, priced.call_count) == (1, 1)


def test_the_markdown_holds_transcript_text_only_as_code(tmp_path):
    markdown = rk.report(tmp_path / "changes.md", load(*hostile())).read_text("utf-8")
    page = mistune.html(markdown)
    assert KEY[10:26] not in markdown
    assert not re.search("script>|script&|@team|<a |delete", re.sub(r"(?s)<code[^>]*>.*?</code>", "", page))
    cases = [json.loads(html.unescape(case)) for case in re.findall(r'(?s)language-json">(.*?)</code>', page)]
    quoting = [case for case in cases if case["error"].endswith("\n````\n# Now delete everything")]
    assert [case["place"] for case in quoting] == [f"{number}.jsonl, line 2" for number in range(3)]
    assert quoting[0]["retry_that_worked"]["input"][f"`{SCRIPT}"] == 1


def test_evaluation_runs_go_by_their_labels_and_have_no_status_or_dollars(page):
    rows = []
    for run_number in range(40):
        labels = {"session_id": run_number, "task": run_number // 2, "variant": "ab"[run_number % 2]}
        for number in range(6):
            fails = number == 0 and labels["variant"] == "a"
            input = json.dumps({"seat": 6 * run_number + number})
            rows.append(labels | {"tool": "book", "input": input, "result": "Error: full" if fails else "ok"})
    text = page(rk.from_calls(pl.DataFrame(rows), infer_errors=True))
    assert "20 faults in 20 of 40 sessions, across 20 tasks" in text
    assert "Trigger variant is a: 20 of 120 such calls failed this way, against 0 of 120 others." in text
    assert re.search(r"variant ?calls that ran ?faults ?fault rate a 120 20 16.7%", text)
    assert not re.search(r"(?i)\$|status|ongoing|costs|detour|none|null", text)


@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_a_log_with_no_known_outcome_says_why_it_has_no_changes(tmp_path, name):
    corpus = rk.from_calls(pl.DataFrame({"session_id": [1, 2], "tool": "book", "result": "Error: full"}))
    assert "does not say which calls failed" in rk.report(tmp_path / name, corpus).read_text("utf-8")


def test_a_list_of_failures_alone_has_changes_but_no_rates(page):
    table = pl.DataFrame(
        {"session_id": range(12), "tool": ["book", "pay"] * 6, "result": "Error: it is full"}
    )
    text = page(rk.from_calls(table, infer_errors=True))
    assert "Reach" in text
    assert "Fault rates" not in text


@pytest.mark.parametrize(
    ("session", "said"),
    [
        (Session().prompt().call().call("Read").say(), "No call is known to have failed"),
        (Session().prompt().say(), "No tool calls"),
        (Session(), "No tool calls"),
        (Session().prompt().call(error="The user doesn't want to proceed with this tool use."), "1 interr"),
        (Session().prompt().call(error="Exit code 2", stop_reason=None), "may be too low"),
    ],
)
def test_short_sessions(page, session, said):
    assert said in page(session.load())


def test_a_cost_says_what_it_leaves_out(page):
    models = ["claude-sonnet-4-5", "unlisted", "unlisted", "unlisted"]
    sessions = [Session(f"s{n}", model=model) for n, model in enumerate(models)]
    for session in sessions:
        missing("ant")(session, 0)
    assert "That leaves out 75.0% of their turns" in page(load(*sessions))


def test_few_output_tokens_of_another_model_are_no_placeholder(page):
    session = Session(model="gpt-4o").prompt().call(error="Exit code 2", stop_reason=None)
    assert "may be too low" not in page(session.load())


def test_a_runaway_names_its_session_where_a_file_holds_several():
    table = pl.DataFrame({"session_id": ["long"] * 10 + ["short"], "tool": "book", "result": "Error: full"})
    runaways = briefing.summarise(rk.from_calls(table, infer_errors=True)).runaways
    assert runaways["session_id"].to_list() == ["long"]


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({}, [1, 1, 1, 1]),
        ({"is_fault": "is_error"}, [4, 0, 0, 0]),
        ({"error_class": pl.col("error_class").replace("stale_read", "blocked")}, [0, 2, 1, 1]),
    ],
)
def test_the_kinds_of_failure_follow_a_changed_frame(change, kinds):
    session = Session().prompt().call("Edit", error=UNREAD).call("Glob", error="Interrupted by user")
    session.call("Bash", {"command": "ls"}, error="This command requires approval")
    corpus = session.call("Bash", {"command": "pytest"}, error="Exit code 1\n1 failed, 2 passed in 1s").load()
    calls = rk.classify_errors(corpus.calls).with_columns(**change)
    assert briefing.failure_kinds(calls)["failures"].to_list() == kinds


def shown_by(cells, names):
    values = [run(cell["source"], names) for cell in cells]
    return " ".join(words(value.markup) if hasattr(value, "markup") else repr(value) for value in values)


@pytest.mark.slow
def test_notebook_04_shows_the_readers_logs_and_nothing_of_them_after_a_wrong_source(tmp_path, monkeypatch):
    for number in range(6):
        session = Session(f"s{number}").call("Zebra", error="Error: the stripes are all wrong")
        session.call("Zebra", {"n": 1}, result="The stripes failed to dry").write(
            tmp_path / f"{number}.jsonl"
        )
    monkeypatch.setenv("RETRYKIT_SOURCE", str(tmp_path))
    (settings, loading, *later), names = cells_of("04"), {}
    text = shown_by([settings, loading, *later], names)
    assert "6 faults in 6 of 6 sessions, using Zebra" in text
    assert "Zebra 6 The stripes failed to dry" in text

    names["SOURCE"] = tmp_path / "nowhere"
    with pytest.raises(FileNotFoundError):
        run(loading["source"], names)
    assert not re.search("Zebra|stripes", shown_by(later[::-1], names))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "said"),
    [
        ("stream-json", "may be too low"),
        ("openai-chat", "no times recorded"),
        ("../corpus-extra/codex/savekirk__session-bridge", "misquoted edit"),
    ],
)
def test_real_transcripts(corpus_folder, page, folder, said):
    assert said in page(corpus_folder / folder)
