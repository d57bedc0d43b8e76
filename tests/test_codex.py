"""Codex's rollouts, written here in the shapes of versions 0.58 to 0.153."""

import json
from datetime import datetime

import polars as pl
import pytest
from rollout import CHILD, FORK, PARENT, Rollout, exited, running, script

import retrykit as rk

OUTCOME = ("tool", "is_error", "exit_code", "error_text")


@pytest.fixture
def load(tmp_path):
    def load(*rollouts):
        for number, rollout in enumerate(rollouts):
            (tmp_path / f"{number}.jsonl").write_bytes(rollout.text())
        return rk.load(tmp_path)

    return load


@pytest.mark.parametrize(
    ("output", "is_error", "exit_code", "denial", "preview"),
    [
        (exited(0, "fine"), False, None, None, "fine"),
        (exited(2, "no file"), True, 2, None, "no file"),
        (exited(0, "Exit code: 1\nOutput:\n"), False, None, None, "Exit code: 1\nOutput:\n"),
        (
            "Exit code: 1\nWall time: 1 seconds\nTotal output lines: 9\nOutput:\nx",
            True,
            1,
            None,
            "x",
        ),
        (json.dumps({"output": "x", "metadata": {"exit_code": 127}}), True, 127, None, "x"),
        (json.dumps({"output": "x", "metadata": {"exit_code": 0}}), False, None, None, "x"),
        (running(7, "so far"), None, None, None, "so far"),
        ("apply_patch verification failed: no", True, None, None, "apply_patch verification failed: no"),
        ("aborted by user after 2.0s", True, None, "user-rejected", "aborted by user after 2.0s"),
        ("exec command rejected by user", True, None, "user-rejected", "exec command rejected by user"),
        ("patch rejected: outside the project", True, None, "policy", "patch rejected: outside the project"),
        ("a goal was rejected by user 7", None, None, None, "a goal was rejected by user 7"),
    ],
)
def test_the_header_tells_the_outcome(load, output, is_error, exit_code, denial, preview):
    calls = load(Rollout().prompt().call(output=output)).calls
    found = calls.select("format", "project", "is_error", "exit_code", "denial", "result_preview").rows()
    assert found == [("codex", "shop", is_error, exit_code, denial, preview)]


def test_equal_results_have_equal_hashes_though_their_headers_differ(load):
    rollout = Rollout().call(output=exited(0, "a")).call(output=exited(0, "a").replace("0.1", "0.7"))
    assert load(rollout).calls["result_hash"].n_unique() == 1


def test_a_long_commands_exit_goes_to_the_call_that_started_it(load):
    rollout = Rollout().prompt().call(output=running(7, "a "))
    for _ in range(6):
        rollout.poll(7, running(7))
    corpus = load(rollout.poll(7, exited(1, "b")).call())
    calls = rk.mark_retries(corpus.calls)
    assert calls.filter("is_error").select(OUTCOME).rows() == [("exec_command", True, 1, "a b")]
    assert calls["is_poll"].to_list() == [False, *[True] * 7, False]
    assert calls["is_retry"].to_list() == [*[False] * 8, True]


def test_a_command_stopped_with_ctrl_c_did_not_fail(load):
    calls = load(Rollout().call(output=running(7)).poll(7, exited(130), chars="\x03")).calls
    assert calls.select("is_error", "is_poll").rows() == [(None, False), (False, False)]


def test_a_poll_keeps_its_own_failure_and_that_of_an_unknown_command(load):
    rollout = Rollout().call(output=running(7)).poll(7, "write_stdin failed: closed").poll(8, exited(3))
    assert load(rollout).calls["is_error"].to_list() == [None, True, True]


def test_an_event_ends_a_command_that_is_never_polled(load):
    rollout = Rollout().call(output=running(7))
    rollout.event("exec_command_end", call_id=rollout.call_id, exit_code=4, aggregated_output="bad")
    assert load(rollout).calls.select(OUTCOME).rows() == [("exec_command", True, 4, "bad")]


@pytest.mark.parametrize(
    ("result", "failed"), [({"Ok": {"isError": True}}, True), ({"Ok": {}}, False), ({"Err": "gone"}, True)]
)
def test_only_an_event_tells_that_an_mcp_call_failed(load, result, failed):
    rollout = Rollout().ask("search", {}, namespace="mcp__wiki")
    rollout.event("mcp_tool_call_end", call_id=rollout.call_id, result=result)
    calls = load(rollout.reply("Wall time: 1.0 seconds\nOutput:\nwords")).calls
    assert calls.select("tool", "server", "is_error").rows() == [("mcp__wiki__search", "wiki", failed)]


def test_code_mode(load):
    def printed(**result):
        return script("completed", json.dumps({"wall_time_seconds": 1.5, **result}, separators=(",", ":")))

    run = 'text(await tools.exec_command({cmd:"make \\"all\\""}))'
    poll = 'text(await tools.write_stdin({session_id:7,chars:""}))'
    rollout = (
        Rollout()
        .call("exec", run, printed(session_id=7, output="a "))
        .call("exec", poll, "Script running with cell ID 3\nWall time 9.0 seconds\nOutput:\n")
        .call("wait", {"cell_id": "3"}, printed(exit_code=2, output="b"))
        .call("exec", run, script("completed", 'a file that says "exit_code":1'))
        .call("exec", "oops(", script("failed", "Script error:\nSyntaxError"))
        .ask("exec", "await tools.mcp__wiki__search({})")
    )
    invocation = {"server": "wiki", "tool": "search", "arguments": {"q": 1}}
    rollout.event("mcp_tool_call_end", call_id="exec-1", invocation=invocation, result={"Err": "gone"})
    calls = load(rollout.reply(script("completed", ""))).calls
    assert calls.select(*OUTCOME[:3], "is_poll", "caller").rows() == [
        ("exec", True, 2, False, None),
        ("exec", False, None, True, None),
        ("wait", False, None, True, None),
        ("exec", False, None, False, None),
        ("exec", True, None, False, None),
        ("exec", False, None, False, None),
        ("mcp__wiki__search", True, None, False, rollout.call_id),
    ]
    assert calls["error_text"].drop_nulls().to_list() == ["a b", "SyntaxError", "gone"]
    assert json.loads(calls["input"][0]) == {"cmd": 'make "all"', "script": run}


@pytest.mark.parametrize("order", ["TCo", "CTo", "CoT", "CoTt", "tTCo"])
def test_tokens_go_to_their_response_wherever_the_version_writes_them(load, order):
    rollout = Rollout().prompt()
    for number in (1, 2, 3):
        for step in order:
            {
                "T": lambda: rollout.tokens(1000 * number),  # noqa: B023
                "t": lambda: rollout.tokens(None),
                "C": lambda: rollout.ask("shell", {}),
                "o": lambda: rollout.reply(exited(0)),
            }[step]()
    turns = rk.price(load(rollout).turns)
    assert turns.select("calls", "input_tokens", "cache_read_tokens").rows() == [
        (1, 1000 * number - 400, 400) for number in (1, 2, 3)
    ]
    assert turns["dollars"][0] == pytest.approx((600 * 1.25 + 400 * 0.125 + 10 * 10) / 1e6)


def test_only_the_person_prompts(load):
    rollout = Rollout().prompt("<environment_context>\n</environment_context>").prompt().call()
    rollout.prompt("<turn_aborted>x</turn_aborted>").add("compacted", {}).call().prompt("<b> is wrong").call()
    assert load(rollout).turns.select("prompt", "after_compaction").rows() == [
        (1, False),
        (1, True),
        (2, False),
    ]


@pytest.mark.parametrize("plain_ids", [False, True])
@pytest.mark.parametrize("joined", [False, True])
def test_a_forks_copied_history_stays_its_parents(load, plain_ids, joined):
    parent = Rollout(plain_ids=plain_ids).prompt().call().call()
    fork = parent.fork().prompt("another way").call()
    parent.prompt("go on").call()
    parent.add("session_meta", parent.lines[0]["payload"], hour=23)  # resumed, so it ends after the fork
    if joined:
        fork.lines += parent.lines
    corpus = load(fork) if joined else load(fork, parent)
    assert corpus.calls["session_id"].to_list() == [PARENT] * 3 + [FORK]
    assert corpus.calls["called_at"].dt.hour().to_list() == [9, 9, 9, 11]
    assert corpus.turns["output_tokens"].to_list() == [10] * 4


def test_separate_sessions_may_reuse_a_gateways_ids(load):
    runs = [Rollout(name, plain_ids=True).prompt().call() for name in (PARENT, FORK)]
    assert load(*runs).calls.height == 2


def test_a_subagent_is_a_thread_of_its_parents_session(load):
    parent = Rollout().call("spawn_agent", {"message": "look"}, json.dumps({"agent_id": CHILD}))
    spawn = {"parent_thread_id": PARENT, "agent_role": "explorer"}
    child = Rollout(CHILD, source={"subagent": {"thread_spawn": spawn}}).prompt().call()
    assert load(parent, child).calls.select(
        "session_id", "agent_id", "agent_type", "parent_call_id"
    ).rows() == [
        (PARENT, None, None, None),
        (PARENT, CHILD, "explorer", parent.call_id),
    ]


def test_a_rollback_hides_calls_from_what_follows(load):
    rollout = Rollout().prompt().call().prompt().call(output=exited(1))
    rollout.event("thread_rolled_back", num_turns=1).prompt().call()
    assert load(rollout).calls["rewound_at"].to_list() == [None, 2, None]


def test_the_oldest_layout_has_no_envelope(load):
    rollout = Rollout().prompt().call(output=exited(1))
    items = [line["payload"] for line in rollout.lines if line["type"] == "response_item"]
    head = {"id": PARENT, "timestamp": "2025-08-01T09:00:00Z", "instructions": None}
    rollout.lines = [head, {"record_type": "state"}, *items]
    assert load(rollout).calls.select("format", "session_id", "prompt", "is_error").rows() == [
        ("codex", PARENT, 1, True)
    ]


def test_real_rollouts(corpus_folder):
    corpus = rk.load(corpus_folder.parent / "corpus-extra/codex")
    calls = corpus.calls.filter(
        pl.col("caller").is_null(), ~pl.col("tool").is_in(["web_search", "tool_search"])
    )
    source = pl.col("path").str.extract(r"codex.\w+?__([\w-]+)")
    assert sorted(calls.group_by(source).agg(pl.len(), pl.sum("is_error")).rows()) == [
        ("agentv", 1692, 114),
        ("codex-session-view", 39, 3),
        ("mise", 2590, 187),
        ("session-bridge", 812, 57),
    ]
    # ccusage leaves out the history that a fork copied, which has no times here.
    timed = corpus.turns.drop_nulls("at").select("input_tokens", "cache_read_tokens", "output_tokens")
    assert timed.sum().row(0) == (18_553_979, 331_280_384, 1_322_294)
    assert corpus.problems.is_empty()


def test_an_outcome_stays_with_its_call_where_ids_repeat(load):
    rollout = Rollout(plain_ids=True).prompt().ask("exec_command", {"cmd": "make"})
    rollout.event("exec_command_end", call_id="call_0", exit_code=1).reply(exited(1)).call()
    rollout.call(output=running(5)).poll(5, running(5)).poll(5, exited(2))
    assert load(rollout).calls["is_error"].to_list() == [True, False, True, False, False]


@pytest.mark.parametrize(
    "output", ["unable to locate image at `a.png`: gone", '{"metadata": {"exit_code": 1}, "output": ""}']
)
def test_other_failures(load, output):
    assert load(Rollout().prompt().call(output=output)).calls["is_error"].to_list() == [True]


def test_a_script_may_quote_its_commands_in_any_way(load):
    code = "".join(f"tools.exec_command({{cmd: {text}}});" for text in ("'ls -l'", "`pwd`", "`cat ${name}`"))
    calls = load(Rollout().prompt().call("exec", code, script("completed", ""))).calls
    assert json.loads(calls["input"].item())["cmd"] == "ls -l\npwd"


def test_the_oldest_header_may_lack_instructions(tmp_path):
    items = [line["payload"] for line in Rollout().call(output=exited(1)).lines[1:3]]
    records = [{"id": PARENT, "timestamp": "2025-06-01T10:00:00Z"}, *items]
    (tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert rk.load(tmp_path).calls.select("format", "is_error").rows() == [("codex", True)]


def test_the_context_is_full_at_the_limit_that_the_log_states(load):
    rollout = Rollout().prompt().call()
    assert rk.diagnose(load(rollout), "context_full").is_empty()
    found = rk.diagnose(
        load(rollout.event("token_count", info={"model_context_window": 1100})), "context_full"
    )
    assert found["evidence"].to_list() == ["Turn 0 read 1000 tokens, of a limit taken to be 1100"]


def test_a_script_that_drops_an_exit_code_is_told_to_print_it(load):
    code = 'const r = await tools.exec_command({cmd: "pytest"}); text(r.output)'
    corpus = load(Rollout().prompt().call("exec", code, script("completed", "2 failed, 1 passed in 0.1s")))
    assert "print the exit code" in rk.diagnose(corpus, "hidden_error")["advice"].item()


def test_a_header_may_open_with_the_command(load):
    opening = "Command: bash -lc 'cat <<E\nOutput:\nE'\n"
    rollout = Rollout().call(output=opening + exited(2, "bad")).call(output=opening + running(7, "a "))
    calls = load(rollout.poll(7, opening + exited(1, "b"))).calls
    assert calls.select("is_error", "exit_code").rows() == [(True, 2), (True, 1), (False, None)]
    assert calls["error_text"][1] == "a b"


def not_started(reason):
    return f'exec_command failed for `sh -c "ls"`: CreateProcess {{ message: {json.dumps(reason)} }}'


@pytest.mark.parametrize("in_script", [False, True])
@pytest.mark.parametrize(
    ("reason", "denial"),
    [
        ('Failed to create unified exec process: no "sh"', None),
        ("rejected by user", "user-rejected"),
        ("`rm -rf a\nls` rejected: blocked by policy", "policy"),
        ("approval required by policy, but AskForApproval is set to Never", "no-approver"),
        ("This action was rejected due to unacceptable risk.\nReason: it deploys", "auto-review"),
    ],
)
def test_rejected_is_a_refusal_only_where_its_reason_is_one(load, reason, denial, in_script):
    output = not_started(f"Rejected({json.dumps(reason)})")
    output = script("failed", f"printed before\nScript error:\n{output}") if in_script else output
    call = load(Rollout().call(output=output)).calls.row(0, named=True)
    assert (call["is_error"], call["denial"]) == (True, denial)
    assert call["error_text"].startswith(f"exec_command failed: {reason}")


def test_a_sandboxs_denial_is_unwrapped_to_the_commands_own_output(load):
    stream = r'StreamOutput { text: "\u{1b}[1m\"a\": not permitted\n", truncated_after_lines: None }'
    output = f"ExecToolCallOutput {{ exit_code: 128, stderr: {stream}, aggregated_output: {stream} }}"
    rollout = Rollout().call(output=not_started(f"Codex(Sandbox(Denied {{ output: {output} }}))"))
    rollout.call(output=f'exec_command failed for `ls`: SandboxDenied {{ message: "", output: {output} }}')
    for call in load(rollout).calls.rows(named=True):
        assert call["exit_code"] == 128
        assert call["error_text"] == '\x1b[1m"a": not permitted\n'


@pytest.mark.parametrize(
    ("output", "denial"),
    [
        ("Tool call blocked by PreToolUse hook: ask first", "hook"),
        ("Command blocked by PreToolUse hook: no", "hook"),
        ("timed out negotiating with the code-mode host", None),
        ("collab spawn failed: agent thread limit reached", None),
    ],
)
def test_codexs_own_messages_are_failures(load, output, denial):
    assert load(Rollout().call(output=output)).calls.select("is_error", "denial").rows() == [(True, denial)]


@pytest.mark.parametrize(("source", "denial"), [("exec", "no-approver"), ("cli", "user-rejected")])
def test_nobody_declines_a_call_in_an_unattended_run(load, source, denial):
    words, rollout = "user cancelled MCP tool call", Rollout(source=source).ask("a", {}, namespace="mcp__b")
    rollout.event("mcp_tool_call_end", call_id=rollout.call_id, result={"Err": words}).reply("[]")
    rollout.ask("a", {}, namespace="mcp__b")
    rollout.item("McpToolCall", rollout.call_id, status="failed", error={"message": words}).reply("[]")
    calls = load(rollout.call(output="aborted by user after 1s")).calls
    assert calls["denial"].to_list() == [denial, denial, "user-rejected"]


def test_the_sandbox_holds_commands_and_patches_that_do_not_leave_it(load):
    leave = {"cmd": "git push", "sandbox_permissions": "require_escalated"}
    rollout = Rollout().prompt(sandbox_policy={"type": "workspace-write", "network_access": False})
    rollout.call().call("apply_patch", "*** Begin Patch").call("exec", "tools.exec_command({cmd})")
    rollout.call(input=leave).call("exec", f"tools.exec_command({json.dumps(leave)})").call("update_plan")
    rollout.prompt(sandbox_policy={"type": "danger-full-access"}).call()
    rollout.prompt(sandbox_policy={"mode": "workspace-write", "network_access": True}).call()
    assert load(rollout).calls["sandbox"].to_list() == [
        *["workspace-write"] * 3,
        *[None] * 4,
        "workspace-write (network access enabled)",
    ]


@pytest.mark.parametrize(
    ("cwd", "input", "folder"),
    [
        ("/a", {"cmd": "ls"}, "/a"),
        ("/a", {"workdir": "/b"}, "/b"),
        ("/a/b", {"workdir": "../c"}, "/a/c"),
        ("C:\\a", {"workdir": "b"}, "C:\\a\\b"),
        ("/a", 'tools.exec_command({cmd: "ls", workdir: "/b"})', "/b"),
        ("/a", 'tools.exec_command({cmd: "ls", workdir})', None),
        ("/a", 'tools.exec_command({workdir: "/b"}); tools.exec_command({workdir: "/c"})', None),
    ],
)
def test_the_folder_that_a_call_starts_in(load, cwd, input, folder):
    tool = "exec" if isinstance(input, str) else "exec_command"
    assert load(Rollout().prompt(cwd=cwd).call(tool, input)).calls["cwd"].item() == folder


def run(command):
    return f"text((await tools.exec_command({{cmd: {json.dumps(command)}}})).output)"


DONE = script("completed", "")


def test_a_script_fails_with_its_first_failed_command_that_printed_something(load):
    rollout = Rollout().ask("exec", run("a") + run("b") + run("c"))
    rollout.ran("a", 1).ran("b", 3, "bad").ran("c", 4, "too").reply(script("completed", "bad too"))
    calls = load(rollout.ask("exec", run("b")).ran("b", 0).reply(DONE)).calls
    assert calls.select("is_error", "exit_code").rows() == [(True, 3), (False, None)]
    assert calls["error_text"][0] == "bad"


@pytest.mark.parametrize("spelled_out", [True, False])
def test_a_late_item_goes_to_the_script_that_began_it(load, spelled_out):
    rollout = Rollout().ask("exec", run("slow") if spelled_out else "tools.exec_command({cmd})")
    began = datetime.fromisoformat(rollout.lines[-1]["timestamp"]).timestamp() * 1000 + 1
    rollout.reply(DONE).ask("exec", run("ls"))
    rollout.ran("slow", 2, started_at_ms=None if spelled_out else round(began)).reply(DONE)
    assert load(rollout).calls["exit_code"].to_list() == [2, None]


def test_an_item_and_a_poll_of_one_command_are_one_failure(load):
    rollout = (
        Rollout().call("exec", run("slow"), DONE).ask("exec", "text(tools.write_stdin({session_id: 7}))")
    )
    rollout.ran("slow", 2).reply(script("completed", '{"exit_code":2,"output":""}'))
    assert load(rollout).calls["is_error"].to_list() == [True, False]


def test_a_command_that_was_stopped_or_ended_at_shutdown_did_not_fail(load):
    rollout = Rollout().call("exec", run("serve"), DONE)
    rollout.ask("exec", r'tools.write_stdin({session_id: 7, chars: "\u0003"})').ran("serve", 130).reply(DONE)
    rollout.call(output=running(8)).ran("make all", -1, id=rollout.call_id, process_id="8")
    assert load(rollout).calls["is_error"].to_list() == [False, False, None]


def test_items_tell_of_mcp_calls_and_patches_in_scripts(load):
    rollout = Rollout().ask("exec", "tools.mcp__wiki__find({})")
    for number, status in enumerate(["failed", "completed"]):
        result = {"content": [{"type": "text", "text": status}]}
        rollout.item(
            "McpToolCall", f"exec-{number}", server="wiki", tool="find", status=status, result=result
        )
    rollout.reply(DONE).ask("exec", "tools.apply_patch(patch)")
    rollout.item("FileChange", status="declined", stderr="patch rejected by user").reply(DONE)
    assert load(rollout).calls.select("tool", "is_error", "denial").rows() == [
        ("exec", False, None),
        ("mcp__wiki__find", True, None),
        ("mcp__wiki__find", False, None),
        ("exec", True, "user-rejected"),
    ]


def test_an_item_of_an_unexpected_shape_is_a_problem(load):
    rollout = Rollout().call("exec", run("a"), DONE).ran("a", "one").item("Reasoning", exit_code="one")
    with pytest.warns(UserWarning, match="^1 of the lines.*line 5.*exit_code"):
        load(rollout)


def test_tokens_count_once_with_records_or_without_and_a_compactions_too(load):
    rollout = Rollout().prompt().ask("shell", {}).record(1000).reply(exited(0)).tokens(1000)
    rollout.record(5000).add("compacted", {}).tokens(None)
    rollout.prompt().call()  # resumed by a version that writes no records
    assert load(rollout).turns.select("calls", "input_tokens", "after_compaction").rows() == [
        (1, 600, False),
        (0, 4600, False),
        (1, 600, True),
    ]


def test_a_revert_goes_on_in_a_new_file_of_the_same_thread(load):
    first = Rollout().prompt().call().prompt().call(output=exited(1))
    second = Rollout(hour=10, history_base={"thread_id": PARENT, "end_ordinal_exclusive": 7})
    second.tokens(1000).prompt("Try another way").call()
    for rollout, start in [(first, 0), (second, 7)]:
        rollout.lines = [line | {"ordinal": n} for n, line in enumerate(rollout.lines, start)]
    corpus = load(second, first)
    assert corpus.calls["rewound_at"].to_list() == [None, 2, None]
    assert corpus.calls.select("thread_id", "is_error").rows() == [
        (PARENT, each) for each in (False, True, False)
    ]
    assert corpus.turns["output_tokens"].sum() == 30


def test_a_paginated_subagent_has_its_parents_call_and_adds_no_turns_to_it(load):
    answer = {"type": "message", "role": "assistant", "content": "Done"}
    parent = (
        Rollout().prompt().call().add("response_item", answer).tokens(1000).prompt().ask("spawn_agent", {})
    )
    parent.item("SubAgentActivity", parent.call_id, kind="started", agent_thread_id=CHILD).reply("{}")
    child = Rollout(CHILD, hour=10, session_id=PARENT, forked_from_id=PARENT)
    for line in [*parent.lines[:4], parent.lines[7]]:
        child.add(line["type"], line["payload"])
    child.event("task_started", turn_id=CHILD[:-1] + "1")
    child.add("response_item", {"type": "agent_message", "content": "Message Type: NEW_TASK"}).call()
    child.item("SubAgentActivity", child.call_id, kind="interacted", agent_thread_id=PARENT)
    corpus = load(parent, child)
    assert corpus.calls.filter(agent_id=CHILD).select("parent_call_id", "prompt").rows() == [
        (parent.call_id, 1)
    ]
    assert corpus.turns.filter(thread_id=PARENT).height == 3


def test_an_item_may_come_after_the_output_of_a_direct_call(load):
    rollout = Rollout().prompt().ask("get", {"id": 1}, namespace="mcp__shop").reply("No such order")
    result = {"content": [{"type": "text", "text": "No such order"}], "isError": True}
    rollout.item("McpToolCall", rollout.call_id, status="failed", result=result)
    assert load(rollout).calls.select(OUTCOME).rows() == [("mcp__shop__get", True, None, "No such order")]


@pytest.mark.parametrize("kind", ["CommandExecution", "FileChange"])
def test_what_was_declined_with_no_word_is_no_fault(load, kind):
    rollout = Rollout().prompt().ask("exec", "await work()").item(kind, status="declined")
    calls = rk.classify_errors(load(rollout.reply(script("completed", ""))).calls)
    assert calls.select("error_class", "is_fault").rows() == [("blocked", False)]
