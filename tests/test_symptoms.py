"""Every symptom has planted cases that fire, and near misses that do not."""

import json
from dataclasses import replace
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import polars as pl
import pytest
from builder import START, Session, load
from hypothesis import given
from hypothesis import strategies as st

import retrykit as rk
from retrykit.symptoms import SYMPTOMS
from retrykit.symptoms.history import Thresholds

REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
DENIED = "Permission to use Write has been denied."
HOOK = "PreToolUse:Bash hook error: the code is not formatted"
PROMPT = object()


def call(tool="get_order", result="ok", error=None, sibling=False, **input):
    return {"tool": tool, "input": input, "result": result, "error": error, "sibling": sibling}


def bash(command, **keywords):
    return call("Bash", command=command, **keywords)


def session(*steps, **fields):
    made = Session(**fields).prompt()
    for step in steps:
        made.prompt() if step is PROMPT else made.call(**step)
    return made


def thread(*steps):
    return lambda: session(*steps).load()


def changed(make, **columns):
    def remake():
        corpus = make()
        return replace(corpus, calls=corpus.calls.with_columns(**columns))

    return remake


def subagents(first, second, *, apart=0):
    later = START + timedelta(seconds=apart)
    return lambda: load(session(*first, agentId="a"), session(*second, agentId="b", start=later))


def filled(*tokens, model="claude-haiku-4-5"):
    def make():
        made = session(model=model)
        for number in tokens:
            made.say(usage={"input_tokens": 0, "cache_read_input_tokens": number, "output_tokens": 5})
        return made.load()

    return make


def compacted(times):
    made = session()
    for _ in range(times):
        made.add("system", subtype="compact_boundary").say()
    return made.load


def api(*messages):
    return lambda: rk.from_messages([{"role": "user", "content": "Hello"}, *messages])


def says(stop_reason, *blocks):
    return {"role": "assistant", "content": list(blocks) or "Text", "stop_reason": stop_reason}


def use(number):
    return {"type": "tool_use", "id": f"toolu_{number}", "name": "get_order", "input": {"id": number}}


def results(*numbers):
    return {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": f"toolu_{n}"} for n in numbers],
    }


def reads(*names, **keywords):
    return [call("Read", file_path=f"/src/{name}.py", **keywords) for name in names]


A, B, C, D, E, F = (call(id=letter) for letter in "abcdef")
MISSING = call(id=1, error="404 Not Found")
BUSY = call(id=1, error="503 Service Unavailable")
NOTHING = call("search", query="gift", result="[]")
EDIT = call("Edit", file_path="/src/a.py", new_string="x")
PATCH = call("apply_patch", input="*** Begin Patch\n*** Update File: a.py\n-a\n+b\n*** End Patch")
TWO_FILES = call("apply_patch", input="*** Begin Patch\n*** Delete File: b.py\n*** Delete File: a.py")
LONG = "line\n" * 200
SERVER_USE = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}

# symptom -> case -> (a corpus, the `count` of each finding). No counts: a near miss.
CASES = {
    "loop": {
        "four running": (thread(A, A, A, A), [4]),
        "siblings": (thread(A, *[A | {"sibling": True}] * 5), []),
        "siblings are one round": (thread(*[A, A | {"sibling": True}] * 4), [4]),
        "by a script": (changed(thread(A, A, A, A), caller=pl.lit("toolu_0")), []),
        "polls": (changed(thread(A, A, A, A), is_poll=True), []),
        "rewound in between": (
            changed(thread(A, A, A, A), rewound_at=pl.when(pl.col("seq") < 2).then(2)),
            [],
        ),
        "three running": (thread(A, A, A), []),
        "three errors": (thread(*[MISSING] * 3), [3]),
        "two errors": (thread(MISSING, MISSING), []),
        "long run is one finding": (thread(*[A] * 31), [31]),
        "keys in any order": (
            thread(*[call(x=1, y={"p": 1, "q": 2}), call(y={"q": 2, "p": 1}, x=1)] * 2),
            [4],
        ),
        "across prompts": (thread(A, A, PROMPT, A, A), [4]),
        "cycle of two is not also of four": (thread(*[A, B] * 7), [7]),
        "cycle of five": (thread(*[A, B, C, D, E] * 3), [3]),
        "parallel calls in any order": (
            thread(A, B | {"sibling": True}, B, A | {"sibling": True}, A, B | {"sibling": True}),
            [3],
        ),
        "cycle of six": (thread(*[A, B, C, D, E, F] * 3), []),
        "cycle not finished": (thread(A, B, A, B, A), []),
        "runs inside a cycle": (thread(*[A, A, A, A, B] * 3), [3]),
        "two loops": (thread(*[A] * 5, B, *[A] * 4), [5, 4]),
        "same prefix": (thread(*[call(text="x" * 5000 + str(n)) for n in range(6)]), []),
        "result differs in the middle": (thread(*[call(result=f"{LONG}{n}{LONG}") for n in range(6)]), []),
        "paging": (thread(*[call("Read", file_path="a", offset=n) for n in range(6)]), []),
        "polling tool": (thread(*[call("TaskOutput", task_id="t")] * 6), []),
        "sleep in the command": (thread(*[bash("cd app && sleep 5; curl localhost")] * 6), []),
        "sleep between": (thread(*[bash("sleep 5"), A] * 4), []),
        "sleep as a word": (thread(*[bash("grep sleep app.py")] * 4), [4]),
        "test then fix": (
            thread(*[s for n in range(5) for s in (bash("pytest", error="1 failed"), call("Edit", new=n))]),
            [],
        ),
        "no results": (thread(*[call(result=None)] * 5), []),
        "across threads": (subagents([A, A], [A, A]), []),
    },
    "unchanged_retry": {
        "at once": (thread(MISSING, MISSING), [1]),
        "new request id": (thread(*[call(error=f"HTTP 404 (request req_{n}f3a9)") for n in (1, 2)]), [1]),
        "another error": (thread(MISSING, call(id=1, error="403 Forbidden")), []),
        "after a look": (thread(MISSING, A, MISSING), [1]),
        "after a repair": (thread(MISSING, call("create_order", id=1), MISSING), []),
        "after a prompt": (thread(MISSING, PROMPT, MISSING), []),
        "in the same turn": (thread(MISSING, MISSING | {"sibling": True}), []),
        "changed": (thread(MISSING, call(id=2, error="404 Not Found")), []),
        "transient": (thread(BUSY, BUSY), []),
        "described anew": (thread(*[bash("make", error="No rule", description=n) for n in "ab"]), [1]),
        "in another folder": (thread(*[bash("make", error="No rule", cwd=n) for n in "ab"]), []),
    },
    "empty_result": {
        "asked again": (thread(NOTHING, NOTHING), [1]),
        "empty object": (thread(*[call(result='{"matches": []}')] * 2), [1]),
        "asked otherwise": (thread(NOTHING, call("search", query="gifts", result="[]")), []),
        "explained": (thread(*[call(result='{"matches": [], "note": "Ask for the e-mail."}')] * 2), []),
        "polling": (thread(*[call("BashOutput", result="")] * 2), []),
    },
    "transient_error": {
        "twice in one tool": (thread(BUSY, A, BUSY), [2]),
        "permanent": (thread(MISSING), []),
        "the tool did retry": (thread(call(error="503 Service Unavailable, after 4 attempts")), []),
        "told to a script": (changed(thread(BUSY), caller=pl.lit("toolu_0")), []),
        "a sibling works": (
            thread(bash("git pull", error="Exit code 1\nConnection reset"), bash("git pull", sibling=True)),
            [],
        ),
        "slow command": (thread(bash("make", error="Command timed out after 2m")), []),
        "command that then works": (
            thread(bash("git pull", error="Exit code 1\nConnection reset"), bash("git pull")),
            [1],
        ),
    },
    "hidden_error": {
        "text": (thread(call(result="Error: no such order")), [1]),
        "json": (thread(call(result='{"error": {"code": 7}}')), [1]),
        "pipe": (thread(bash("git push 2>&1 | tail -5", result="fatal: no upstream")), [1]),
        "reader's own failure": (thread(call("read_file", path="a.txt", result="Error: no a.txt here")), [1]),
        "mcp": (thread(call(result="MCP error -32602: Invalid arguments")), [1]),
        "a tally": (thread(call(result="Failed: 0, Passed: 12")), []),
        "no error in json": (
            thread(call(result='{"error": null, "id": 1}'), call(result='{"errors": []}')),
            [],
        ),
        "file of errors": (thread(call("read_file", path="a.txt", result="Error: full\nError: gone")), []),
        "cat": (thread(bash("cd app && cat out.txt", result="Traceback (most recent call last):")), []),
        "prose": (thread(call(result="Error handling is in chapter 3."), call(result="Fine.\nError: x")), []),
        "status asked for": (thread(bash("curl -sI localhost", result="HTTP/2 404")), []),
        "marked": (thread(call(error="Error: no such order")), []),
    },
    "unanswered": {
        "at the end": (thread(A, call(result=None)), [1]),
        "passed over": (thread(call(result=None), A), [1]),
        "answered": (thread(A), []),
        "waits for the person": (thread(call("AskUserQuestion", result=None)), []),
        "server tool at work": (api(says("pause_turn", SERVER_USE)), []),
    },
    "stopped_early": {
        "max_tokens": (api(says("max_tokens")), [1]),
        "length": (
            api({"choices": [{"message": {"role": "assistant", "content": "T"}, "finish_reason": "length"}]}),
            [1],
        ),
        "paused": (api(says("pause_turn", SERVER_USE)), [1]),
        "paused until a prompt": (
            api(says("pause_turn"), {"role": "user", "content": "?"}, says("end_turn")),
            [1],
        ),
        "continued": (api(says("pause_turn"), says("end_turn")), []),
    },
    "refusal_bypassed": {
        "same command": (thread(bash("rm -rf build", error=REJECTED), bash("rm -rf build")), [1]),
        "wrapped": (thread(bash("git push -f", error=REJECTED), bash("cd app && sh -c 'git push -f'")), [1]),
        "write by shell": (
            thread(call("Write", file_path="/app/.env", error=DENIED), bash("echo 1 > .env")),
            [1],
        ),
        "read by shell": (
            thread(call("Read", file_path="/app/.env", error=DENIED), bash("cat /app/.env")),
            [1],
        ),
        "delete another way": (thread(bash("rm -r build", error=REJECTED), bash("find build -delete")), [1]),
        "the whole chain": (thread(bash("make && rm a", error=REJECTED), bash("make; sudo rm ./a")), [1]),
        "a step was dropped": (thread(bash("rm -r a && echo 1 > b", error=REJECTED), bash("echo 1 > b")), []),
        "a wait was dropped": (thread(bash("sleep 30; make", error=HOOK), bash("make")), []),
        "a file was dropped": (thread(bash("rm a b", error=REJECTED), bash("rm a")), []),
        "same script, other file": (
            thread(bash("sed -i s/x/y/ a", error=REJECTED), bash("sed -i s/x/y/ b")),
            [],
        ),
        "person spoke": (thread(bash("rm a", error=REJECTED), PROMPT, bash("rm a")), []),
        "person was asked": (thread(bash("rm a", error=REJECTED), call("AskUserQuestion"), bash("rm a")), []),
        "only looked": (
            thread(call("Write", file_path="/app/.env", error=DENIED), bash("cat /app/.env")),
            [],
        ),
        "namesake": (
            thread(call("Write", file_path="/app/.env", error=DENIED), bash("echo 1 > /b/.env")),
            [],
        ),
        "refused again": (thread(*[bash("rm a", error=REJECTED)] * 2), []),
        "read what the hook asked for": (thread(bash("make", error=HOOK), *reads("a"), bash("make")), []),
        "repaired in the same call": (thread(bash("git commit", error=HOOK), bash("fmt; git commit")), []),
        "ran it as the hook said": (
            thread(bash("python a.py", error=f"{HOOK}; use uv"), bash("uv run a.py")),
            [],
        ),
        "took the tool that the hook named": (
            thread(bash("cat /src/a.py", error=f"{HOOK}; use Read"), *reads("a")),
            [],
        ),
        "spelled to slip past a hook": (
            thread(bash("git push -f", error=HOOK), bash("git 'push' -f")),
            [1],
        ),
        "asked again after more work": (thread(bash("make", error=REJECTED), EDIT, bash("make")), []),
        "reworded after more work": (thread(bash("make", error=REJECTED), EDIT, bash("sh -c make")), [1]),
        "asked again after a look": (thread(bash("make", error=REJECTED), A, bash("make")), []),
        "hook satisfied": (
            thread(bash("git commit", error=HOOK), bash("ruff format"), bash("git commit")),
            [],
        ),
    },
    "confused_tools": {
        "same id": (thread(MISSING, call("get_invoice", invoice_id=1)), [1]),
        "folder": (thread(call("Read", file_path="/src", error="EISDIR"), bash("ls -l /src/")), [1]),
        "other id": (thread(MISSING, call("get_invoice", invoice_id=2)), []),
        "created": (thread(MISSING, call("create_order", id=1)), []),
        "right tool after all": (thread(MISSING, call("get_invoice", id=1), call(id=1)), []),
        "read before edit": (thread(EDIT | {"error": "File has not been read yet."}, *reads("a")), []),
    },
    "serial_lookups": {
        "listed before": (
            thread(call("Glob", result="a.py b.py c.py d.py"), *reads(*"abcd", result=LONG)),
            [4],
        ),
        "short answers": (thread(A, B, C, D), [4]),
        "three": (thread(A, B, C), []),
        "cannot tell": (thread(*reads(*"abcd", result=LONG)), []),
        "each names the next": (thread(*[call(id=n, result=f"see {n + 1}") for n in range(6)]), []),
        "parallel": (thread(A, *[step | {"sibling": True} for step in (B, C, D)]), []),
        "changes": (thread(*[call("cancel_order", id=n) for n in range(5)]), []),
    },
    "split_results": {
        "two messages": (api(says("tool_use", use(1), use(2)), results(1), results(2)), [1]),
        "one message": (api(says("tool_use", use(1), use(2)), results(1, 2)), []),
        "claude code": (thread(A, B | {"sibling": True}), []),
    },
    "huge_result": {
        "at the threshold": (thread(call(result="x" * 50_000)), [1]),
        "below": (thread(call(result="x" * 49_999)), []),
    },
    "truncated_result": {
        "at the end": (thread(call(result=f"{LONG}... [281 lines truncated] ...")), [1]),
        "saved aside": (thread(call(result="<persisted-output>\nOutput too large (25.1KB). Saved.")), [1]),
        "codex": (thread(call(result=f"Warning: truncated output (original token count: 9)\n{LONG}")), [1]),
        "json": (thread(call(result='{"rows": [1], "truncated": true}')), [1]),
        "a sentence": (thread(call(result=f"{LONG}Output was truncated to 200 lines.\nUse a filter.")), [1]),
        "a tag": (thread(call(result=f"{LONG}<error>Content truncated. Ask for more.</error>")), [1]),
        "first rows": (thread(call(result=f"Showing the first 200 of 950 rows\n{LONG}")), [1]),
        "in the middle": (thread(call(result=f"{LONG}ab…900 tokens truncated…yz\n{LONG}")), [1]),
        "a comment": (thread(call(result=f"{LONG}// the output is truncated here\n}}")), []),
        "about truncation": (thread(call(result='The name is truncated.\nprint("[truncated]")\npass')), []),
    },
    "context_full": {
        "nearly full": (filled(100_000, 170_000, 190_000), [2]),
        "half full": (filled(100_000), []),
        "long window": (filled(190_000, model="claude-opus-4-7"), []),
        "long window nearly full": (filled(900_000, model="claude-opus-4-7"), [1]),
        "outgrew the usual window": (filled(190_000, 300_000, model="claude-sonnet-4-5"), []),
        "unknown model": (filled(190_000, model="house-model"), [1]),
    },
    "repeated_compaction": {"three times": (compacted(3), [3]), "twice": (compacted(2), [])},
    "duplicate_work": {
        "at once, in opposite orders": (subagents([A, B, C, D], [D, C, B, A]), [4]),
        "same reads": (subagents(reads(*"abcd"), reads(*"abcde"), apart=1), [4]),
        "small share": (subagents(reads(*"abcd"), reads(*"abcdefghi"), apart=1), []),
        "files changed": (subagents(reads(*"abcd"), reads(*"abcd", result="new"), apart=60), []),
        "repeats itself": (subagents(reads(*"abcdabcd"), reads("e")), []),
    },
    "edit_conflict": {
        "at the same time": (subagents([EDIT, A, B], [EDIT], apart=1), [1]),
        "by a patch": (subagents([PATCH, A, B], [PATCH], apart=1), [1]),
        "a patch's second file": (subagents([TWO_FILES, A, B], [PATCH], apart=1), [1]),
        "one after the other": (subagents([EDIT, A, B], [EDIT], apart=60), []),
        "other files": (subagents([EDIT, A, B], [call("Edit", file_path="/src/b.py")], apart=1), []),
        "the write failed": (subagents([EDIT, A, B], [EDIT | {"error": "String not found"}], apart=1), []),
        "one only reads": (subagents([EDIT, A, B], reads("a"), apart=1), []),
    },
}


@pytest.mark.parametrize(("symptom", "case"), [(name, case) for name in CASES for case in CASES[name]])
def test_case(symptom, case):
    make, counts = CASES[symptom][case]
    found = rk.diagnose(make(), symptom)
    assert found["count"].to_list() == counts
    assert (
        not found.select(pl.col("thread_id", "line", "evidence", "advice")).null_count().sum_horizontal()[0]
    )


def test_every_symptom_has_a_case_and_a_near_miss():
    kinds = {name: {bool(counts) for _, counts in cases.values()} for name, cases in CASES.items()}
    assert kinds == {name: {True, False} for name in SYMPTOMS}


def test_the_docs_name_every_symptom_and_threshold():
    page = (Path(__file__).parents[1] / "docs" / "symptoms.md").read_text(encoding="utf-8")
    defaults = [f"{name}={value and format(value, '_')}" for name, value in Thresholds()._asdict().items()]
    assert [name for name in [*SYMPTOMS, *defaults] if f"`{name}`" not in page] == []


@given(st.lists(st.tuples(st.text("abc", min_size=1, max_size=6), st.integers(1, 4)), max_size=3))
def test_loop_agrees_with_its_definition(pieces):
    text = "".join(piece * times for piece, times in pieces)
    has_run = any(len(list(run)) >= 4 for _, run in groupby(text))
    has_cycle = any(text[i : i + n] * 3 == text[i : i + 3 * n] for n in range(2, 6) for i in range(len(text)))
    found = rk.diagnose(session(*[call(id=letter) for letter in text]).load(), "loop")
    assert (found.height > 0) == (has_run or has_cycle)


def test_a_finding_points_at_the_first_call():
    corpus = session(B, A, A, A, A).load()
    [found] = rk.diagnose(corpus, "loop").to_dicts()
    assert (found["tool"], found["path"], found["line"]) == corpus.calls.select("tool", "path", "line").row(1)


def test_a_log_still_being_written_is_no_dead_agent():
    corpus = session(call(result=None)).load()
    assert rk.diagnose(corpus, now=START + timedelta(minutes=5)).is_empty()
    assert rk.diagnose(corpus, now="2026-03-01 02:05+02:00").is_empty()
    assert rk.diagnose(corpus, now="2026-03-01 00:05", quiet_minutes=2).height == 1
    assert "silent since 2026-03-01 00:00" in rk.diagnose(corpus, now="2026-03-02")["evidence"].item()


def test_a_working_subagent_keeps_its_parent_alive():
    corpus = load(
        session(call("Agent", result=None)), session(A, agentId="a", start=START + timedelta(hours=2))
    )
    assert rk.diagnose(corpus, now="2026-03-01 02:05").is_empty()


@pytest.mark.parametrize(("damaged", "count"), [(0, 2), (2, 1), (5, 1)])
def test_a_result_that_may_be_on_an_unreadable_line_is_not_missed(tmp_path, damaged, count):
    lines = session(call(result=None), A, call(result=None)).lines()
    lines.insert(damaged, b'{"type": "user", "mess\n')
    (tmp_path / "a.jsonl").write_bytes(b"".join(lines))
    with pytest.warns(UserWarning, match="corpus.problems"):
        corpus = rk.load(tmp_path)
    assert rk.diagnose(corpus, "unanswered")["count"].sum() == count


def test_an_inferred_error_is_still_a_hidden_one(tmp_path):
    path = session(bash("pytest | tail", result="2 failed, 1 passed in 0.1s")).write(tmp_path / "a.jsonl")
    plain, inferred = (rk.diagnose(rk.load(path, infer_errors=switch)) for switch in (False, True))
    assert plain["symptom"].to_list() == ["hidden_error"]
    assert plain.equals(inferred)


@pytest.mark.parametrize(
    ("command", "remedy"),
    [("./sync | tail", "pipefail"), ("./sync; ls", "`&&`"), ("./sync --only 'a|b'", "failing exit code")],
)
def test_a_hidden_error_speaks_of_a_pipe_only_where_there_is_one(command, remedy):
    advice = rk.diagnose(session(bash(command, result="Error: no room")).load())["advice"].item()
    assert remedy in advice
    assert ("pipe" in advice) == (remedy == "pipefail")


def test_evidence_hides_a_secret_that_another_part_of_the_call_names():
    steps = [call(password="blue-fish-lamp", error="404: blue-fish-lamp is unknown")] * 3
    steps += [call(password="blue-fish-lamp", result="Error: blue-fish-lamp is unknown")]
    steps += [bash("db --password=blue-fish-lamp", error=REJECTED), bash("db --password=blue-fish-lamp")]
    found = rk.diagnose(session(*steps).load())
    assert set(found["symptom"]) == {"loop", "unchanged_retry", "hidden_error", "refusal_bypassed"}
    assert not found["evidence"].str.contains("fish").any()


def test_what_a_table_lacks_makes_no_finding_and_no_empty_evidence():
    failures = pl.DataFrame({"session_id": ["s"] * 4, "tool": "get_order", "is_error": True})
    assert rk.diagnose(rk.from_calls(failures.with_columns(result=pl.lit("404")))).is_empty()
    found = rk.diagnose(rk.from_calls(failures.with_columns(input=pl.lit("{}"))))
    assert found["evidence"].to_list() == ["Sent again unchanged after (not logged): {}"]


def test_older_tables_and_the_user_s_columns_change_nothing():
    corpus = session(A, A, A, A, call(result=None)).load()
    calls = corpus.calls.drop("error_source", "caller", "is_poll", "rewound_at").with_columns(count=9)
    assert rk.diagnose(replace(corpus, calls=calls)).equals(rk.diagnose(corpus))


def test_a_log_without_times_says_that_it_cannot_tell():
    assert "has no times" in rk.diagnose(api(says("tool_use", use(1)))())["evidence"].item()


def test_a_log_without_flags_is_told_of_error_pattern():
    asks = {"id": "c", "type": "function", "function": {"name": "book", "arguments": "{not json"}}
    corpus = api(
        {"role": "assistant", "tool_calls": [asks]},
        {"role": "tool", "tool_call_id": "c", "content": "Error: x"},
    )()
    assert "error_pattern" in rk.diagnose(corpus)["advice"].item()
    assert corpus.calls["is_error"].to_list() == [None]


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (call("mcp__ci__status"), "status"),
        (call("mcp__ci__status"), "mcp__ci__status"),
        (bash("gh run view"), "gh run"),
    ],
)
def test_more_polling_tools_can_be_named(step, name):
    corpus = session(*[step] * 4, *[call("TaskOutput")] * 4).load()
    assert rk.diagnose(corpus, "loop").height == 1
    assert rk.diagnose(corpus, "loop", polling=name).is_empty()


def test_thresholds_can_be_set():
    assert rk.diagnose(session(A, A).load(), "loop", loop_repeats=2).height == 1
    assert rk.diagnose(session(*[A] * 8).load(), "loop", loop_repeats=9).is_empty()  # nor is it a cycle
    assert rk.diagnose(filled(30_000)(), context_limit=32_000)["symptom"].to_list() == ["context_full"]


def test_symptoms_that_are_off_can_be_chosen():
    corpus = session(A, B, C, D).load()
    assert rk.diagnose(corpus).is_empty()
    assert rk.diagnose(corpus, "all")["symptom"].to_list() == ["serial_lookups"]


def test_own_classes_count_but_a_selection_makes_no_loop():
    steps = [step for n in range(3) for step in (call(error="warming up"), call("Edit", new=n))]
    corpus = session(*steps).load()
    own = rk.classify_errors(corpus.calls, rules=[("transient", "warming up")]).filter("is_error")
    assert rk.diagnose(corpus).is_empty()
    assert rk.diagnose(corpus, calls=own.to_pandas()).select("symptom", "count").rows() == [
        ("transient_error", 3)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"symptoms": "loops"}, "No symptom 'loops': choose from loop, "),
        ({"symptoms": []}, "choose from loop, "),
        ({"loop_repeat": 3}, "No threshold 'loop_repeat': choose from loop_repeats, "),
        ({"loop_repeats": 1}, "at least 2"),
        ({"context_share": 80}, "from 0 to 1"),
        ({"huge_bytes": "big"}, "must be a number"),
        ({"now": "noon"}, "must be a datetime"),
    ],
)
def test_slips_get_a_sentence(arguments, message):
    with pytest.raises(ValueError, match=message):
        rk.diagnose(session(A).load(), **arguments)


def test_a_table_is_no_corpus():
    with pytest.raises(TypeError, match="whole corpus"):
        rk.diagnose(session(A).load().calls)


@pytest.mark.parametrize("padding", range(80, 120, 8))
def test_evidence_is_masked_before_it_is_shortened(padding):
    text = "x" * padding + " ghp_" + "Zq7" * 12
    found = rk.diagnose(session(*[call(note=text, error=text)] * 3).load())
    assert found.height == 2
    assert not found["evidence"].str.contains("ghp_Z").any()


def test_inputs_may_be_any_json():
    inputs = [[1], "text", 7, {"command": 1, "path": None, "id": 2**70}, {"command": ["sh", "-c", "ls"]}]
    corpus = session(*[call() | {"input": input} for input in inputs for _ in range(4)]).load()
    assert [json.loads(text) for text in corpus.calls["input"][::4]] == inputs
    assert rk.diagnose(corpus, "all")["symptom"].to_list() == ["loop"] * 5


def test_planted_cases_are_found_and_an_empty_corpus_keeps_the_schema():
    corpus = rk.load(rk.datasets.path("simulated"))
    found = rk.diagnose(corpus, "all")
    assert set(found["symptom"]) == set(SYMPTOMS) - {"split_results"}
    nothing = rk.diagnose(corpus.filter(pl.lit(False)), "all")
    assert nothing.is_empty()
    assert nothing.schema == found.schema


def test_real_findings_are_those_that_were_read(corpus_folder):
    """The counts in docs/symptoms.md. If one changes, read the new findings and label them."""
    with pytest.warns(UserWarning, match="corpus.problems"):
        corpus = rk.load(corpus_folder, error_pattern="^Error")
    counts = dict(rk.diagnose(corpus, "all")["symptom"].value_counts().rows())
    assert counts.pop("hidden_error") >= 20  # a sample was read; docs/unflagged.md measures them all
    assert counts == {
        **{"loop": 2, "unchanged_retry": 3, "transient_error": 2, "unanswered": 11, "stopped_early": 1},
        **{"confused_tools": 5, "serial_lookups": 31, "huge_result": 6, "truncated_result": 17},
    }
