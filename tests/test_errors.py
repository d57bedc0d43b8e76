import json

import polars as pl
import pytest
from error_wordings import MESSAGES, OUTPUTS
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.errors import CLASSES, RULES

NEW = ["error_class", "is_fault", "error_signature"]


def classify(*texts, tool="search", command=None, rules=(), **columns):
    failures = {
        "error_text": texts,
        "tool": tool,
        "is_error": True,
        "input": json.dumps({"command": command}),
    }
    return rk.classify_errors(pl.DataFrame(failures | columns), rules)


def kind(text, **options):
    return classify(text, **options)["error_class"].item()


def signature(*texts, **options):
    """The one signature that all the texts share."""
    return classify(*texts, **options)["error_signature"].unique().item()


@pytest.mark.parametrize("name", MESSAGES)
def test_messages(name):
    assert (
        classify(*MESSAGES[name]).filter(pl.col("error_class") != name).select("error_text", NEW[0]).rows()
        == []
    )


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize(("version", "start"), [("1.0.17", ""), ("2.1.150", "Exit code 1\n")])
def test_shell_output_with_and_without_an_exit_code(name, version, start):
    found = classify(*(start + text for text in OUTPUTS[name]), tool="Bash", version=version)
    assert found.filter(pl.col("error_class") != name).select("error_text", NEW[0]).rows() == []


def test_every_class_has_a_rule_and_a_case():
    assert {name for name, *_ in RULES} | {"other"} == set(CLASSES) == MESSAGES.keys() | OUTPUTS.keys()


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("cat ci.log; grep -c x ci.log", "FAILED a.py::b\nConnection refused\n0", "command_failed"),
        ("cat ci.log gone.log", "FAILED a.py::b\ncat: gone.log: No such file or directory", "not_found"),
        ("cat > a.py <<'EOF'\nx\nEOF\npytest", "FAILED a.py::b", "check_failed"),
        ("pytest --fast", "pytest: error: unrecognized arguments: --fast", "command_failed"),
        ("cargo test a b", "error: unexpected argument 'b' found", "command_failed"),
        ("make lint", "style: failed", "check_failed"),
        ("cd test && ./deploy", "style: failed", "command_failed"),
        ("npm test", "sh: 1: jest: not found\nTest failed.", "not_found"),
    ],
)
def test_the_command_says_whose_words_the_output_is(command, output, expected):
    assert kind(f"Exit code 1\n{output}", tool="Bash", command=command) == expected


def test_a_silent_curl_speaks_by_its_exit_code():
    assert kind("Exit code 7", tool="Bash", command="sleep 2; curl -s localhost:3000") == "transient"
    assert kind("Exit code 7", tool="Bash", command="curl -s localhost:3000 | ./load") == "command_failed"
    assert kind("Exit code 3", tool="Bash", command="curl -s :::") == "command_failed"


def test_a_command_that_never_ran():
    expected = {
        "Pre-push checks:\n1 failed in 2s": "blocked",
        "Use pnpm in this repository": "blocked",
        "we want that on a branch": "rejected",
        "EIO: i/o error": "harness",
        "boom": "command_failed",
    }
    assert classify(*expected, tool="Bash", version="2.0.37")["error_class"].to_list() == [*expected.values()]
    assert kind("Use pnpm in this repository", tool="Bash", version="2.0.36") == "command_failed"


def test_denial_beats_own_rules_which_beat_the_table():
    denials = ["user-rejected", "permission-rule", "automode-unavailable", "new-kind", None]
    found = classify(*["HTTP 503"] * 5, denial=denials, rules=[("outage", "503")])
    assert found["error_class"].to_list() == ["rejected", "blocked", "blocked", "blocked", "outage"]
    assert found["is_fault"].to_list() == [False, False, False, False, True]


def test_own_rule_can_name_its_tools_and_gives_its_line_as_signature():
    found = classify(*["é\nquota 5 spent"] * 2, tool=["a", "b"], rules=[("auth", "^quota", "^b$")])
    assert found.select(NEW).rows() == [("other", True, "é"), ("auth", True, "quota <n> spent")]


@pytest.mark.parametrize(
    ("rules", "advice"),
    [(("auth", "x"), "list of"), ([("auth", "(")], "pattern"), ([("rejectd", "x")], "nearly 'rejected'")],
)
def test_bad_rules(rules, advice):
    with pytest.raises(ValueError, match=advice):
        classify("x", rules=rules)


def test_only_failures_are_classed():
    found = classify("HTTP 503", "HTTP 503", None, is_error=[False, None, True])
    assert found.select(NEW).rows() == [
        (None, False, None),
        (None, None, None),
        ("other", True, "no message"),
    ]


def test_frames_of_other_kinds():
    calls = rk.load(rk.datasets.path("mixed-tools")).calls
    found = rk.classify_errors(calls)
    assert_frame_equal(found.drop(NEW), calls)
    assert_frame_equal(rk.classify_errors(found.with_columns(error_class=pl.lit("old"))), found)
    assert_frame_equal(rk.classify_errors(calls.to_pandas()).select(NEW), found.select(NEW))
    assert rk.classify_errors(calls.clear()).schema == found.schema
    with pytest.raises(ValueError, match="No column error_text"):
        rk.classify_errors(calls.drop("error_text"))
    with pytest.raises(TypeError, match=r"corpus\.calls"):
        rk.classify_errors(rk.load(rk.datasets.path("mixed-tools")))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["No file /a/b.py. Try c.", "No file C:\\Users\\x\\y.txt", "No file src/z"], "No file <path>"),
        (["Job 3f2a9c1 took 12.5s", "Job task_77 took 3s"], "Job <id> took <n>"),
        (["HTTP 503 at https://a.example/1?x=2", "HTTP 503 at http://b.example"], "HTTP 503 at <url>"),
        (['{\n "error": {"message": "Seat 3 taken", "at": 1}}'], "Seat <n> taken"),
        (["Exit code 1\nworking\nTraceback:\n  File 'a'\nKeyError: 'id'\nbye"], "KeyError: 'id'"),
        (["Exit code 127\n/bin/bash: line 3: jq: command not found"], "jq: command not found"),
        (["Exit code 2\nsrc/a.ts(3,1): error TS2304: Cannot find name"], "error TS2304: Cannot find name"),
        (
            ["Validation failed:\ntitle: too short", "Validation failed: title: too short"],
            "Validation failed: title: too short",
        ),
        (
            ["Invalid request. Field 'title' is empty. See the manual."],
            "Invalid request; Field 'title' is empty",
        ),
        (["Exit code 1\n--- FAIL: TestA (1s)", "Exit code 1\nFAILED a.py::b"], "tests failed"),
    ],
)
def test_like_errors_share_a_signature(texts, expected):
    assert signature(*texts) == expected


def test_a_silent_failure_names_the_last_program():
    assert (
        signature("Exit code 1", command="cd a && grep 'x; y' b 2>&1")
        == "grep: exit code 1, no error message"
    )


@pytest.mark.parametrize(
    "text",
    [
        "InputValidationError: Read failed:\nThe required parameter `limit` is missing",
        'MCP error -32602: [\n{\n"path": [\n"limit"\n],\n"message": "is missing"\n}]',
        'MCP error -32602: [{"message": "is missing", "path": ["limit", 0]}]',
        "1 validation error for search\nlimit\n  is missing [type=missing, input_value={}]",
        "Invalid arguments:\n✖ is missing\n  → at limit",
    ],
)
def test_signature_names_the_field_at_fault(text):
    assert signature(text) == "`limit` is missing"


@settings(max_examples=8)
@given(st.lists(st.text() | st.none(), min_size=20), st.sampled_from(["Bash", "Read", None]))
def test_any_error_gets_a_class_and_a_short_signature(texts, tool):
    found = classify(*texts, tool=tool, input=texts)
    assert set(found["error_class"]) <= set(CLASSES)
    assert all(0 < len(text) <= 162 for text in found["error_signature"])


def test_agrees_with_the_labels(real, corpus_folder):
    labels = pl.read_csv(corpus_folder.parent / "labels" / "failures.tsv", separator="\t")
    both = rk.classify_errors(real.calls).filter("is_error").join(labels, on="call_id")
    assert both.height == 306
    assert (both["error_class"] == both["error_class_right"]).mean() >= 0.93
