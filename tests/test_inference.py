import json
import runpy
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from real_errors import COMMANDS, MESSAGES, WRAPPERS, without_example

import retrykit as rk
from retrykit.analysis import command_output
from retrykit.analysis import unflagged as inference
from retrykit.readers.suspects import suspect_text

FILLER = "compiling one more module\n" * 200
SHOWN = COMMANDS.filter(~pl.col("needs_code"))
LAST_WORDS = [
    'error: script "lint" exited with code 1',
    "husky - pre-push script failed (code 1)",
    " 3 errors",
    "error: failed to push some refs",
    "     Errors  1 error",
    "    2 Error(s)",
    "bin/rails aborted!",
    "Oops! Something went wrong! :(",
    "No tests found, exiting with code 1",
]
COMPLAINTS = [
    "ssh: connect to host db port 22: Connection refused",
    "sudo: a password is required",
    "go: updates to go.mod needed; to update it:",
    "E: Unable to locate package jqq",
    "Cannot connect to the Docker daemon at unix:///var/run/docker.sock.",
    "The operation couldn’t be completed. Unable to locate a Java Runtime.",
    "Could not find pg-1.5.4 in locally installed gems",
    "pattern ./...: directory prefix . does not contain main module or its selected dependencies",
]
REFUSED = [
    "The server returned HTTP 404 Not Found.",
    "Only SELECT statements are allowed",
    "A room with that name already exists.",
    "Sheet 'Q3' does not exist.\nSheets:\n- Q1\n- Q2\n- Q4",
    "The booking could not be created",
    "You are not logged in.",
    "Slide 9 is out of range (0 to 4)",
    "No deck is currently loaded.",
    "No booking found with id 7",
    "Please provide a date.",
    "Daily limit reached. It resets at noon.",
    "a.txt: Error - it is a folder",
    "'dict' object has no attribute 'rooms'",
    "An unexpected error occurred while booking",
    "Security violation: '..' in a path",
    "The search timed out.",
    "[ERROR] The key is empty",
    "房间不存在",
    '{"status": "failed", "why": "no room"}',
    '{"detail": "Not Found"}',
    "success: false\nwhy: no room",
    "Status: 404\nBody: no room",
    "503 Service Unavailable",
    "Oops, something went wrong.",
    "[Errno 13] Permission denied: 'rooms.db'",
    "connect ECONNREFUSED 10.0.0.2:5432",
    "'NoneType' object is not subscriptable",
    "The request to the hotel failed with HTTP 500",
    "Authentication required",
    "Timeout after 3000ms",
    "error_code: 17",
    "Connection refused",
    "There was a problem with the booking",
    "Validation failed for night",
    "float division by zero",
    "### Result\nTimeoutError: the button never showed",
    '```json\n{"error": "no room"}\n```',
    '{"id": "3", "jsonrpc": "2.0", "error": {"code": -32601}}',
    '{"detail": [{"loc": ["body", "night"], "msg": "Field required"}]}',
    '{"tool": "book", "status": "failed", "message": "no room"}',
    '{"isSuccess": false}',
    '{"error_type": "NoRoom"}',
]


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


def test_every_pattern_has_an_example():
    lines = pl.concat([SHOWN.drop_nulls("wanted")["text"], pl.Series(LAST_WORDS + COMPLAINTS + REFUSED)])
    signs = (
        command_output.VERDICTS + command_output.COMPLAINTS + command_output.ERRORS + command_output.SIGNED
    )
    assert without_example(signs, lines) == []
    messages = pl.concat([MESSAGES["text"], lines])
    assert without_example(inference.BODIES + inference.OPENINGS + inference.REFUSALS, messages) == []


def test_complaints_behind_a_pipe():
    assert wrongly_judged([shell("./setup 2>&1 | tail", line, True) for line in COMPLAINTS]) == []


def test_what_a_shell_prints_as_it_starts_is_no_failure():
    noises = [
        "/opt/homebrew/Library/Homebrew/cmd/shellenv.sh: line 18: /bin/ps: Operation not permitted",
        "/Users/ann/.zshenv:.:1: no such file or directory: /Users/ann/.cargo/env",
        "git: error: couldn't create cache file '/tmp/xcrun_db-1' (errno=Operation not permitted)",
    ]
    cases = [shell("git status; npm run lint", f"{noise}\nDone", False) for noise in noises]
    cases.append(shell("cat ~/.zshrc | head", "cat: /Users/ann/.zshrc: No such file or directory", True))
    assert wrongly_judged(cases) == []


def test_errors_in_a_log_that_is_shown_are_someone_elses():
    commands = [
        "ssh web 'tail -5 app.log'",
        "docker exec api cat app.log",
        "journalctl -u api",
        "adb logcat -d",
    ]
    cases = [shell(command, "Error: connect ECONNREFUSED", False) for command in commands]
    cases += [
        shell("ssh web 'make deploy | tail'", "Error: connect ECONNREFUSED", True),
        ("mcp__web__console_messages", "{}", "### Result\nTypeError: rooms is not iterable", False),
        ("mcp__db__query", '{"sql": "SELECT * FROM hits"}', '[{"path": "/a", "status": 404}]', False),
        ("mcp__jobs__list", "{}", '[{"id": 4, "error_message": "timeout"}]', False),
    ]
    assert wrongly_judged(cases) == []


def test_words_of_refusal_in_a_path_or_in_the_answer_of_a_built_in_tool():
    answers = {
        "Edit": "The file /srv/app/unauthorized/page.tsx has been updated successfully.",
        "mcp__files__touch": "/srv/app/unauthorized/page.tsx is there now",
        "Skill": "Launching skill: fix-invalid-links",
        "Task": "The function does not exist any more.",
    }
    assert wrongly_judged([(tool, "{}", text, False) for tool, text in answers.items()]) == []


def test_closing_lines_of_other_runners_outweigh_noise():
    cases = {
        "pip install a": "ERROR: pip's dependency resolver does not see all\nSuccessfully installed a-2",
        "dotnet test": "Error: logged\nPassed!  - Failed:     0, Passed:    42",
        "swift test": "Error: logged\nExecuted 12 tests, with 0 failures",
        "ctest": "Error: logged\n100% tests passed, 0 tests failed out of 3",
        "rubocop -a": "3 files inspected, 1 offense detected, 1 offense corrected",
    }
    assert wrongly_judged([shell(f"{name} 2>&1 | tail", text, False) for name, text in cases.items()]) == []


def test_a_runner_s_last_word_is_never_outweighed():
    cases = [shell("make ci 2>&1 | tail", f"12 passed\n{line}", True) for line in LAST_WORDS]
    assert wrongly_judged(cases) == []


def test_a_command_is_judged_by_how_it_ended():
    noise, red = "error: the queue is closed\nfatal: not a git repository", "FAILED a.py::b\n1 failed in 2s"
    commit, push = "[topic 9f8e7d6] Add a cart", "To host:shop.git\n   9f8e7d6..0a1b2c3  topic -> topic"
    trace = 'Traceback (most recent call last):\n  File "<stdin>", line 2\nAssertionError: no match'
    cases = [
        shell("bun test 2>&1 | tail -40", f"{noise}\n 30 pass\n 0 fail", False),
        shell("bun test 2>&1 | tail -40", f"{noise}\n 30 pass\n 0 fail\n 2 errors", True),
        shell("bun test 2>&1 | tail -40", f"{noise}\n 30 pass\n 1 fail", True),
        shell("go test ./... 2>&1 | head", "--- FAIL: TestA (0.1s)\nok  \tshop/b\t0.1s", True),
        shell("npm run build 2>&1 | tail", "Error: no cache yet\n✓ built in 2.1s", False),
        shell("./check.sh", "All 9 tests passed\nsh: 1: xdg-open: not found", False),
        shell("pytest --cov 2>&1", f"{FILLER}{trace}\n9 passed in 1s\n{FILLER}", False),
        shell("git add -A && git commit -m x 2>&1 | tail", f"{noise}\n{commit}", False),
        shell("git commit -m x", f"{commit}\n{red}", False),
        shell("git commit -m x 2>&1 | tail", noise, True),
        shell("git commit -qm x && git push 2>&1 | tail", f"{noise}\n{push}", False),
        shell("git push -u origin a 2>&1", f"{noise}\n * [new branch]      a -> a", False),
        shell("git push && gh pr create --fill", f"{noise}\nhttps://example.com/a/b/pull/7", False),
        shell("git push --tags 2>&1", f"{push}\nerror: failed to push some refs", True),
        shell("git switch b 2>&1 | tail; git push", f"{noise}\nSwitched to branch 'b'\n{push}", False),
        # The ending is another step's.
        shell("git commit -m x; git push 2>&1 | tail", f"{commit}\nerror: failed to push some refs", True),
        shell("git commit -m x; git push", f"{noise}\n{push}", True),
        shell("pytest | tail && git commit -m x", f"{red}\n{commit}", True),
        shell("python3 edit.py; pytest 2>&1 | tail", f"{trace}\n9 passed in 1s", True),
        shell("git switch b; git fetch", "fatal: invalid reference: b\n   9f8e7d6..0a1b2c3  a -> up/a", True),
        shell("cp a b; git commit -m x", f"cp: a: No such file or directory\n{commit}", True),
        shell('git commit -m "Use `carts`"', f"zsh:1: command not found: carts\n{commit}", True),
        shell("ruff check; pytest", "bash: line 1: ruff: command not found\n9 passed in 1s", True),
    ]
    assert wrongly_judged(cases) == []


def test_an_expected_probe_is_no_failure():
    gone = "ls: cannot access 'dist': No such file or directory"
    cases = [
        shell("ls dist 2>&1 | head", gone, False),
        shell("ls dist | head", gone, True),
        shell("ls -Q dist 2>&1 | head", "ls: invalid option -- Q", True),
        shell("git -C /tmp status 2>&1 | head", "fatal: not a git repository", False),
        shell("cargo info shop | head || true", "error: could not find `shop`", False),
        shell("cargo tree | grep shop || true", "error: could not find `Cargo.toml`", True),
        shell("gh api a/b; echo $?", "gh: Not Found (HTTP 404)\n1", False),
        shell("./cli; echo $?", "bash: line 1: ./cli: No such file or directory\n127", True),
        shell("if ./cli check; then echo odd; fi", "Error: no config", False),
        shell("./cli --bogus 2>&1 | head", "Error: unknown flag: --bogus\nexit status 1", False),
        shell("curl -sS localhost:80 2>&1; ps", "curl: (7) Failed to connect to localhost", False),
        shell("./cli | head || echo 'cli is not installed'", "cli is not installed", False),
        shell("npm view not-a-real-shop | head", "npm error 404 not-a-real-shop is unknown", False),
        shell("echo 'This should fail:'; ./cli x | head", "This should fail:\nError: no config", False),
        shell("echo 'This should fail:'; cli x | head", "bash: cli: command not found", True),
        shell("echo 'it should fail' >> a.py; pytest | tail", "1 failed in 2s", True),
        shell("find /var -name a | head", "find: '/var/private': Permission denied\n/var/a", False),
        shell("find /var/private -name a | head", "find: '/var/private': Permission denied", True),
    ]
    assert wrongly_judged(cases) == []


@pytest.mark.parametrize("tool", ["mcp__lab__work", "get_file_contents", "python_execute", "run_python"])
def test_the_shape_of_a_result_counts_before_the_name_of_its_tool(tool):
    shapes = [
        "Error: the store is closed",
        "Error executing tool work: 1 validation error\nname\n  Field required",
        "Sheet 'Q3' not found in book.xlsx",
        '{"step": 2, "tags": ["a"], "reply": {"code": 7, "error": "no room"}}',
        '{"success": true, "data": {"error": "no room"}}',
        json.dumps({"command": "x", "exitCode": 2, "stdout": "", "stderr": "no room"}),
    ]
    assert wrongly_judged([(tool, "{}", text, True) for text in shapes]) == []


def test_a_refusal_in_a_server_s_own_words():
    rule = "Guests must be over 18."
    answers = [
        "Created issue 7: Guests cannot log in",
        "Heading 'Access denied' added to notes.docx",
        "Task 'Fix the invalid date' is now open",
        "No rooms found for these dates.",
        "Subject: Your payment failed",
        "Issue #12: Guests cannot log in",
        "9f8e7d6 Reject invalid dates",
        "forbidden-city.jpg",
        "The folder already exists, so there is nothing to do",
        '{"error_code": 0, "error_msg": "success", "data": []}',
        '### Result\n{"status": 401}',
        "Warning: the value must be checked by hand",
        "The page cannot be simplified, but here is its source:\n<p>Hello</p>",
        "Guests must be over 18.\n" + FILLER,
    ]
    cases = [
        ("act", "{}", wrap(text), text in REFUSED) for text in REFUSED + answers for wrap in (str, json.dumps)
    ]
    assert (
        wrongly_judged([*cases, ("read_file", "{}", rule, False), ("note", json.dumps([rule]), rule, False)])
        == []
    )


def test_the_error_is_the_lines_that_tell_why():
    footer = "--- info ---\nReturn code: 3\nTime limit: 60 seconds"
    results = [
        ("work", "{}", f"--- stderr ---\nTraceback (most recent call last):\n  f()\nKeyError: 'a'\n{footer}"),
        ("work", "{}", "the lock is taken\nExit code: 3"),
        shell("cargo test | tail", "thread 'a' panicked at a.rs:1:1:\nno rooms\nnote: run with more", True)[
            :3
        ],
        ("work", "{}", "7 rows\nReturn code: 0"),
    ]
    calls = calls_of(results)
    found = inference.with_inferred_errors(calls)
    assert found.select("error_text", "exit_code").rows() == [
        ("Traceback (most recent call last):\nKeyError: 'a'\nReturn code: 3", 3),
        ("the lock is taken\nExit code: 3", 3),
        ("thread 'a' panicked at a.rs:1:1:\nno rooms", None),
        (None, None),
    ]
    assert found["result_preview"].equals(calls["result_preview"])


def outcomes(texts, tool="search", is_error=None, **options):
    table = pl.DataFrame({"session_id": "s", "tool": tool, "result": texts}).with_columns(is_error=is_error)
    return rk.from_calls(table, **options).calls.select("is_error", "error_source").rows()


def mcp(text, failed, **more):
    return json.dumps({"content": [{"type": "text", "text": text}], "isError": failed, **more})


def test_the_flag_in_an_mcp_result_is_the_log_s_own():
    failed = [
        mcp("Sold out", True),
        mcp(FILLER, True, structuredContent={"seats": 0}),
        '{"isError": true, "content": [{"type": "text", "text": "Sold out"}]}',
        "content=[TextContent(type='text', text='Sold out')] structuredContent=None isError=True",
        f"meta=None content=[TextContent(type='text', text={mcp('Sold out', True)!r})] isError=False",
    ]
    assert outcomes(failed) == outcomes(failed, is_error=False) == [(True, "log")] * len(failed)
    source = mcp('return {"isError": true, "why": e}', False)
    assert outcomes([source, '{"rows": [{"isError": true}]}']) == [(False, None), (None, None)]
    assert outcomes(failed[:1], tool="Bash", is_error=False) == [(False, None)]


def test_a_pattern_sees_through_wrappers_and_takes_nothing_from_inference():
    texts = [mcp("Sold out", False), mcp("Booked", False), "Error: no seats", "Tool call timed out."]
    assert outcomes(texts[:2], error_pattern="^Sold") == [(True, "pattern"), (False, None)]
    for tool in ("search", "bash"):
        found = outcomes(texts, tool, error_pattern="^Sold", infer_errors=True)
        assert found == [(True, "pattern"), (False, None), (True, "inferred"), (True, "inferred")]


def test_doubtful_results_are_counted_by_kind_and_masked():
    results = [("pay", '{"password": "blue-fish-lamp"}', f"Error: blue-fish-lamp, try {n}") for n in range(3)]
    results += [("book", "{}", f"Booking {n} has the state failure") for n in range(2)]
    results += [("book", "{}", "Booked"), ("read_file", "{}", "On errors and their uses")]
    found = inference.doubtful_results(inference.with_inferred_errors(calls_of(results)))
    assert found.drop("text").rows() == [("success", "book", 2), ("inferred error", "pay", 3)]
    assert "fish" not in found["text"][1]
    assert inference.doubtful_results(calls_of(results).clear()).schema == found.schema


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
        shell("cat ../a", "Refused: the path ../a is not allowed here", True, tool="mcp__box__run"),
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
    found = inference.with_inferred_errors(calls.drop("error_source").with_columns(answered=True))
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


def test_what_it_infers_in_long_histories_is_mostly_right(corpus_folder):
    script = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "inference.py"))
    for row in script["score_histories"](corpus_folder.parent).to_dicts():
        assert row["precision"] >= 0.88
        assert row["kept"] >= 0.9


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


def test_a_script_does_not_fail_again_with_the_failure_of_its_own_call():
    rows = [("a", None, "exec", False), ("b", "a", "mcp__desk__get", True), ("c", None, "exec", False)]
    table = pl.DataFrame(rows, ["call_id", "caller", "tool", "is_error"], orient="row")
    table = table.with_columns(session_id=1, result=pl.lit("Error: no such ticket"))
    assert rk.from_calls(table, infer_errors=True).calls["error_source"].to_list() == [
        None,
        "log",
        "inferred",
    ]
