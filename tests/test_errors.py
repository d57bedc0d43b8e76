import json
import re

import error_wordings
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from real_errors import COMMANDS, MESSAGES, WRAPPERS, without_example

import retrykit as rk
from retrykit import errors
from retrykit.errors import CLASSES
from retrykit.signatures import without_names
from retrykit.wordings import WORDINGS, expanded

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


def misclassed(examples, **columns):
    found = rk.classify_errors(examples.with_columns(error_text="text", is_error=True, **columns))
    return found.filter(pl.col("error_class") != pl.col("wanted")).select("text", "error_class").rows()


def written(texts_by_class, tool):
    rows = [(tool, text, name) for name, texts in texts_by_class.items() for text in texts]
    return pl.DataFrame(rows, ["tool", "text", "wanted"], orient="row")


REAL = pl.concat([MESSAGES, COMMANDS.drop_nulls("wanted")], how="diagonal").with_columns(
    version=pl.lit("2.1.9")
)


def test_real_errors():
    assert misclassed(REAL) == []
    assert set(REAL["wanted"]) == set(CLASSES)


def as_failure(wording, example):
    """An example in the setting that its wording asks for. `$ command` on its first line is the command."""
    given = example if isinstance(example, dict) else {"text": example}
    command, text = re.fullmatch(r"(?s)(?:\$ ([^\n]*)\n?)?(.*)", given["text"]).groups()
    place = wording.where.split()[0]
    ran = bool(command) or place in ("output", "words", "kept", "remarks")
    code = next(iter(wording.exit_codes), 1)
    return {
        "tool": "Bash" if ran or place == "unrun" else "Edit" if place == "builtin" else "search",
        "input": json.dumps({"command": command or "./run"}) if ran else "{}",
        "error_text": text,
        "exit_code": code if ran else None,
        "denial": given.get("denial"),
        "sandbox": "workspace-write" if wording.when in ("sandboxed", "offline") else None,
        "version": "2.1.9",
    }


EXAMPLES = pl.DataFrame(
    [
        {"number": number, "wanted": wording.error_class, **as_failure(wording, example)}
        for number, wording in enumerate(WORDINGS)
        for example in wording.examples
    ],
    infer_schema_length=None,
)


def test_every_wording_is_the_first_to_fit_its_own_examples():
    assert set(EXAMPLES["number"]) == set(range(len(WORDINGS)))
    found = EXAMPLES.hstack(errors.match_wordings(EXAMPLES))
    wrong = found.filter(
        pl.col("wording").ne_missing(pl.col("number")) | (pl.col("class") != pl.col("wanted"))
    )
    assert wrong.select("error_text", "wording").rows() == []
    names_a_subject = [n for n, w in enumerate(WORDINGS) if "{subject}" in w.cause and not w.slip]
    assert found.filter(pl.col("number").is_in(names_a_subject), pl.col("subject").is_null()).is_empty()


def test_every_pattern_has_an_example():
    texts = pl.concat([REAL["text"], EXAMPLES["error_text"], EXAMPLES["denial"].drop_nulls()])
    plain = errors.match_wordings(pl.DataFrame({"tool": "search", "error_text": texts}))["text"]
    texts = pl.concat([plain, texts, plain.to_frame().select(without_names(pl.col("text"))).to_series()])
    patterns = [w.pattern for w in WORDINGS if w.where != "last_step"]
    patterns += [expanded(f"{{{piece}}}")[3:-1] for piece in ("red_tests", "broken_build", "other_findings")]
    assert without_example("\n".join(patterns), texts) == []
    assert without_example(r"a\|(?:b|c)|[|]x|d", pl.Series(["d", "a|c"])) == ["[|]x"]


def test_a_search_that_finds_nothing_is_no_fault_under_any_wrapper():
    commands = ["git -C repo grep x", "timeout 5 grep x a", ["grep", "-c", "x", "a"], "ls | xargs rg x"]
    commands += ["/usr/bin/timeout --signal KILL 5 grep x a", "env -C web zgrep x a", "stdbuf -o L grep x a"]
    inputs = [json.dumps({"command": command}) for command in commands]
    assert set(classify(*[""] * 7, tool="Bash", input=inputs, exit_code=1)["error_class"]) == {"check_failed"}


def test_a_check_that_never_started_checked_nothing():
    outputs = ["error: unrecognized subcommand 'npm'", "error: two runs at once\n\nUsage: proxy COMMAND"]
    found = classify(*outputs, tool="Bash", command="proxy npm test", exit_code=2)
    assert set(found["error_class"]) == {"command_failed"}


def test_red_tests_under_a_task_runner_are_no_faults():
    outputs = [
        "web:test: Error: connect ECONNREFUSED\nweb:test: Tests: 1 failed, 4 passed",
        "[test:unit] a_test.go:9: not found\n[test:unit] --- FAIL: TestGet (0.00s)",
        "[test] one case went wrong\n[test] ERROR task failed",
    ]
    found = classify(*outputs, tool="Bash", command="mise run test", exit_code=1)
    assert set(found["error_class"]) == {"check_failed"}


def test_only_a_sandbox_that_held_refuses():
    sandboxes = ["workspace-write", "workspace-write (network access enabled)", None]
    offline = classify(*["Could not resolve host: a.example"] * 3, exit_code=128, sandbox=sandboxes)
    denied = classify(*["open /srv/a/b: operation not permitted"] * 3, exit_code=1, sandbox=sandboxes)
    assert offline["error_class"].to_list() == ["blocked", "transient", "transient"]
    assert denied["error_class"].to_list() == ["blocked", "blocked", "auth"]


def test_words_that_could_mislead():
    assert misclassed(written(error_wordings.MESSAGES, "search")) == []
    outputs = written(error_wordings.OUTPUTS, "Bash")
    assert misclassed(outputs, version=pl.lit("1.0.17")) == []
    assert misclassed(outputs, version=pl.lit("2.1.150"), exit_code=1) == []


def test_no_wrapper_changes_a_class_or_a_signature():
    said = MESSAGES.filter(pl.col("tool").str.starts_with("mcp__"))["text"]
    bare = classify(*said).select(NEW)
    wrapped = classify(*(wrap(text) for wrap in WRAPPERS for text in said)).select(NEW)
    assert_frame_equal(wrapped, pl.concat([bare] * len(WRAPPERS)))


def test_an_sdks_prefix_decides_nothing():
    said = {"The card is blocked": "other", "Not Found": "not_found", "503: upstream down": "transient"}
    prefixes = ["Error executing tool pay: ", "Error calling tool 'pay': ", "MCP error -32603: ", "Error: "]
    found = classify(*(prefix + text for prefix in prefixes for text in said))
    assert found["error_class"].to_list() == [*said.values()] * 4
    assert found["error_signature"].n_unique() == 3


def test_only_the_harness_stops_a_call():
    words = [
        "please provide a date range",
        "no, that one is sold",
        "User declined",
        "Refund requires approval",
    ]
    found = classify(*words * 3, tool=["mcp__shop__pay"] * 4 + ["pay"] * 4 + ["Edit"] * 4)
    assert found["is_fault"].to_list() == [True] * 8 + [False] * 4


def test_a_hook_that_crashed_refused_nothing():
    reasons = [
        "sh: 1: ./guard: not found",
        "Traceback (most recent call last):",
        "a.lock: no such file in git",
    ]
    texts = [f"PreToolUse:Bash hook error: [./guard]: {reason}" for reason in reasons]
    found = classify(*texts * 2, tool="Bash", version="2.1.240", denial=[None] * 3 + ["permission-rule"] * 3)
    assert found["error_class"].to_list() == ["harness", "harness", "blocked"] * 2


def test_a_command_has_one_class_however_it_is_given():
    commands = ["make lint", ["make", "lint"], ["bash", "-lc", "make lint"], ["make lint"]]
    inputs = [json.dumps({key: command}) for key in ("command", "cmd") for command in commands]
    inputs += ['{"commands": "make lint"}', '{"commands": ["cd a", "make lint"]}']
    found = classify(*["style: failed"] * 10, input=inputs, exit_code=2)
    assert set(found["error_class"]) == {"check_failed"}
    odd = ['{"commands": []}', '{"command": [1, 2]}', '{"cmd": 3}', '["command"]', '{"command"']
    assert set(classify(*["style: failed"] * 5, input=odd, exit_code=2)["error_class"]) == {"command_failed"}


def test_failed_background_work_is_a_fault_whatever_its_name():
    texts = ['Agent "Fix the timed out hook" failed', 'Background command "use hook" failed with exit code 3']
    found = classify(*texts, tool=["Agent", "Bash"], exit_code=[None, 3], version="2.1.240")
    assert found.select(NEW).rows() == [
        ("other", True, "Agent failed"),
        ("command_failed", True, "Background command failed with exit code 3"),
    ]


def test_an_inferred_error_is_from_a_command_that_ran():
    text = "error: use --force instead"
    found = classify(text, text, tool="Bash", version="2.1.240", error_source=["log", "inferred"])
    assert found["error_class"].to_list() == ["blocked", "command_failed"]


def test_the_command_says_whose_words_the_output_is():
    cases = [
        ("cat ci.log; ls | wc -x", "FAILED a.py::b\nConnection refused", "command_failed"),
        ("cat ci.log; grep -c x ci.log", "fatal: connection refused\n0", "check_failed"),
        ("./build && grep -q x out", "error: no space left", "command_failed"),
        ("cat ci.log gone.log", "FAILED a.py::b\ncat: gone.log: No such file or directory", "not_found"),
        ("cat > a.py <<'EOF'\nx\nEOF\npytest", "FAILED a.py::b", "check_failed"),
        ("cd test && ./deploy", "style: failed", "command_failed"),
        ("npm test", "sh: 1: jest: not found\nTest failed.", "not_found"),
    ]
    commands, outputs, expected = zip(*cases, strict=True)
    inputs = [json.dumps({"command": command}) for command in commands]
    assert tuple(classify(*outputs, tool="Bash", input=inputs, exit_code=1)["error_class"]) == expected


def test_a_silent_curl_speaks_by_its_exit_code():
    assert kind("Exit code 7", tool="Bash", command="sleep 2; curl -s localhost:3000") == "transient"
    assert kind("Exit code 7", tool="Bash", command="curl -s localhost:3000 | ./load") == "command_failed"
    assert kind("Exit code 3", tool="Bash", command="curl -s :::") == "command_failed"


def test_a_silent_chain_stopped_at_its_search():
    assert kind("Exit code 1", tool="Bash", command="ls | grep x && head a") == "check_failed"
    assert kind("Exit code 1", tool="Bash", command="grep x a && head a; ./sync") == "command_failed"
    assert kind("Exit code 1\nx", tool="Bash", command="grep x a && ./sync") == "command_failed"


def test_a_command_that_never_ran():
    expected = {
        "Pre-push checks:\n1 failed in 2s": "blocked",
        "Use pnpm in this repository": "blocked",
        "we want that on a branch": "rejected",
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
    found = classify(*["é\nbudget 5 spent"] * 2, tool=["a", "b"], rules=[("auth", "^budget", "^b$")])
    assert found.select(NEW).rows() == [("other", True, "é"), ("auth", True, "budget <n> spent")]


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
        (['{"type":"bash_result","return_code":2,"stdout":"","stderr":"No plan 3"}'], "No plan <n>"),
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


def test_only_a_silent_failure_has_no_error_message():
    outputs = ["Exit code 3", "Exit code 3\nqueue 7 is full", "Exit code 3\na\nb\nc"]
    assert classify(*outputs, command="cd a && ./sync 'x; y' b 2>&1")["error_signature"].to_list() == [
        "sync: exit code 3, no error message",
        "queue <n> is full",
        "sync: exit code 3",
    ]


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
    assert (both["error_class"] == both["error_class_right"]).mean() >= 0.99


def test_own_rule_sees_a_wrapper_and_what_it_holds():
    text = WRAPPERS[0]("MCP error -32050: sold out")
    assert kind(text, rules=[("sold_out", "^sold out$")]) == kind(text, rules=[("sold_out", "-32050")])
    assert kind(text, rules=[("sold_out", "-32050")]) == "sold_out"
