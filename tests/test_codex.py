"""Codex's rollouts, written here in the shapes of versions 0.58 to 0.144."""

import json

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
        (exited(2, "no file"), True, 2, None, "Exit code 2\nno file"),
        (exited(0, "Exit code: 1\nOutput:\n"), False, None, None, "Exit code: 1\nOutput:\n"),
        (
            "Exit code: 1\nWall time: 1 seconds\nTotal output lines: 9\nOutput:\nx",
            True,
            1,
            None,
            "Exit code 1\nx",
        ),
        (json.dumps({"output": "x", "metadata": {"exit_code": 127}}), True, 127, None, "Exit code 127\nx"),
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
    assert calls.filter("is_error").select(OUTCOME).rows() == [("exec_command", True, 1, "Exit code 1\na b")]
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
    assert load(rollout).calls.select(OUTCOME).rows() == [("exec_command", True, 4, "Exit code 4\nbad")]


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
    assert calls["error_text"].drop_nulls().to_list() == ["Exit code 2\na b", "SyntaxError", "gone"]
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
