import json
import runpy
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from real_errors import COMMANDS, MESSAGES, WRAPPERS, without_example

import retrykit as rk
from retrykit.analysis import unflagged as inference
from retrykit.readers.suspects import suspect_text

FILLER = "compiling one more module\n" * 200
SHOWN = COMMANDS.filter(~pl.col("needs_code"))


def calls_of(results, is_error=False):
    """`results` are (tool, input, text). They are loaded, so that only what a load keeps is judged."""
    rows = [(n, tool, input, text, is_error) for n, (tool, input, text) in enumerate(results)]
    frame = pl.DataFrame(rows, ["session_id", "tool", "input", "result", "is_error"], orient="row")
    return rk.from_calls(frame).calls.sort(pl.col("session_id").cast(pl.Int64))


def wrongly_judged(cases):
    """`cases` are (tool, input, text, whether it shows a failure)."""
    found = inference.hidden_errors(calls_of(case[:3] for case in cases))
    return [case for case, lines in zip(cases, found, strict=True) if case[3] != (lines is not None)]


def shell(command, output, failed, tool="Bash"):
    return tool, json.dumps({"command": command}), output, failed


def test_real_output_whose_exit_code_was_lost():
    cases = SHOWN.select("tool", "input", "text", pl.col("wanted").is_not_null()).rows()
    assert wrongly_judged(cases) == []


def test_real_messages_in_any_wrapper():
    said = MESSAGES.filter("unflagged").select("tool", "text").rows()
    assert (
        wrongly_judged([(tool, "{}", wrap(text), True) for tool, text in said for wrap in (str, *WRAPPERS)])
        == []
    )


def test_every_pattern_has_a_real_example():
    outputs = SHOWN.drop_nulls("wanted")["text"]
    assert without_example(inference.COMPLAINTS + inference.ERRORS + inference.SIGNED, outputs) == []
    assert (
        without_example(inference.BODIES + inference.OPENINGS, pl.concat([MESSAGES["text"], outputs])) == []
    )


def test_a_command_that_only_shows_errors_did_not_fail():
    red, trace = "FAILED a.py::b\n1 failed in 0.2s", "Traceback (most recent call last):\nKeyError: 1"
    cases = [
        shell("pytest > out.log; tail out.log", red, True),
        shell("sleep 30; tail out.log", red, False),
        shell("gh run view 7 --log-failed | grep FAILED", red, False),
        shell("docker logs api | tail", trace, False),
        shell("Get-Content out.txt | Where-Object { $_ }", red, False, tool="PowerShell"),
        shell("git show HEAD:notes.md", f"# Notes\n{trace}", False),
        shell("cat a.ts", '{"isError": true}', False),
        shell("cp a.py a.bak; sed -i 1d a.py; pytest | tail; mv a.bak a.py", red, False),
        shell("./cli --bad; echo $?", "Error: no such flag\n2", False),
        shell("./cli --bad | head", "Error: no such flag", True),
        shell("pytest | tail; ./seed | tail", f"3 passed in 1s\n{trace}", True),
        shell("which jq || true; nope | head", "bash: line 1: nope: command not found", True),
        shell("curl -s https://example.com/v1", '{"error": "no such plan"}', True),
        shell("curl -s localhost:3000/v1", '{"error": "no such plan"}', False),
        shell(["bash", "-lc", "pytest | tail"], red, True, tool="shell"),
        shell("pytest -q", json.dumps({"stdout": red, "stderr": ""}), True, tool="sandbox"),
        shell("jq . a.json | head", "jq: Could not open a.json", True),
        shell("./notes | head", "docs: explain an invalid token", False),
        shell("./sync | tail", "sync: 5 passed, 1 unknown", False),
        shell("perl a.pl | tail", "perl: warning: unable to set the locale", False),
        shell("npm test | tail", "12 passing\nERROR: the window was closed", False),
        shell("npm run e2e | tail", "ERROR: the window was closed", True),
        shell("ls a* b* 2>/dev/null; ls docs", "(eval):1: no matches found: a*", False),
        shell("grep x src/*.go 2>/dev/null | head", "(eval):1: no matches found: src/*.go", True),
        shell('rg "set `workers`" docs', "zsh:1: command not found: workers\ndocs/a.md:1:set", True),
        shell("gh pr view 7", "fatal: repository 'a' not found", False),
        shell("./probe", '{\n  "status": 401,\n  "body": ""\n}', False),
        shell("turbo test | tail", "web:test: Tests: 1 failed, 1 total", True),
    ]
    assert wrongly_judged(cases) == []


def test_a_result_that_only_mentions_errors_did_not_fail():
    fine = [
        "Error handling is in chapter 3.",
        "Fine.\nError: x",
        "Failed: 0, Passed: 12",
        "No issues found",
        "Could not find any flights",
        '{"error": null, "errors": [], "id": 1}',
        '{"id": "job-1", "status": "error", "error": "disk full"}',
        '{"runs": [{"name": "ci", "status": "failed"}]}',
        '{"ok": true, "messages": [{"error": "x"}]}',
    ]
    cases = [("search", "{}", wrap(text), False) for text in fine for wrap in (str, WRAPPERS[0])]
    cases += [
        ("read_file", "{}", "Error: disk full\nError: disk full again", False),
        ("read_file", "{}", "Error: a.txt is gone", True),
        ("Grep", "{}", "Error: a.txt is gone", False),
        ("search", "{}", json.dumps({"content": [{"type": "text", "text": FILLER}], "isError": True}), True),
        ("convert", "{}", '{"output": "", "error": "no such format"}', True),
    ]
    assert wrongly_judged(cases) == []


def test_evidence_in_the_middle_is_kept_and_a_preview_stands_in_for_it():
    command = json.dumps({"command": "go test ./... | cat"})
    failure = "--- FAIL: TestSum (0.00s)"
    calls = calls_of([("Bash", command, f"{FILLER}{failure}\n{FILLER}"), ("Bash", command, FILLER + failure)])
    assert inference.hidden_errors(calls).to_list() == [failure, failure]
    for old in (calls.drop("suspect_text", "is_poll"), calls.with_columns(suspect_text=None)):
        assert inference.hidden_errors(old).to_list() == [None, failure]
    assert inference.hidden_errors(calls.with_columns(is_poll=True)).count() == 0
    assert inference.hidden_errors(calls.clear()).dtype == pl.String


def test_an_error_without_a_colon_after_the_word_is_kept():
    assert wrongly_judged([shell("./embed", f"{FILLER}Error loading a: no input\n{FILLER}", True)]) == []


def test_a_line_that_was_cut_does_not_seem_to_start_there():
    line = "x" * 800 + "FAIL " + "x" * 595
    assert wrongly_judged([shell("./report", line, False), shell("./report", line * 3, False)]) == []


def test_outcomes():
    results = [("book", "{}", text) for text in ("Error: no seats", "Booked", "Sold out", None)]
    calls = calls_of(results, None).with_columns(
        is_error=pl.Series([None, None, True, None]), error_text=pl.Series([None, None, "Sold out", None])
    )
    found = inference.with_inferred_errors(calls.drop("error_source"))
    assert found.select("is_error", "error_text", "error_source").rows() == [
        (True, "Error: no seats", "inferred"),
        (False, None, None),
        (True, "Sold out", "log"),
        (None, None, None),
    ]
    assert inference.with_inferred_errors(found).equals(found)


@settings(max_examples=5)
@given(
    st.lists(
        st.sampled_from(["FAIL", "error: ", "\n", '"text": "', "\\ud83d", "{", '"', "é" * 150]), max_size=40
    )
)
def test_what_is_kept_is_bounded_and_can_be_judged(pieces):
    texts = ["".join(pieces), "".join(pieces) * 2000]
    assert all(len(suspect_text(text) or "") < 16_000 for text in texts)
    calls = calls_of([(tool, None, text) for tool in ("Bash", "search") for text in texts])
    assert rk.classify_errors(inference.with_inferred_errors(calls)).height == 4


@pytest.mark.filterwarnings("ignore:.*could not be read")
def test_agrees_with_the_labels(corpus_folder):
    score = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "inference.py"))["score"]
    scores = {(row["rule"], row["sample"]): row for row in score(corpus_folder.parent).to_dicts()}
    for sample, recall in {"shell tuning": 0.88, "mcp tuning": 0.85, "mcp third tuning": 0.85}.items():
        assert scores["inferred", sample]["precision"] >= 0.93
        assert scores["inferred", sample]["recall"] >= recall
    assert scores["inferred", "shell third tuning"]["precision"] >= 0.90
    assert scores["inferred", "shell third tuning"]["recall"] >= 0.90
    assert scores["error_class", "mcp tuning"]["accuracy"] >= 0.90
    assert scores["error_class", "codex tuning"]["accuracy"] >= 0.88
