"""What stream-json and the Agent SDK say beside their messages."""

from dataclasses import dataclass

import pytest

import retrykit as rk


def line(type, **fields):
    return {"type": type, "session_id": "s1", "parent_tool_use_id": None, **fields}


def use(number=1, **fields):
    block = {"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {}}
    usage = {"input_tokens": 5, "cache_read_input_tokens": 70, "output_tokens": 1}
    message = {"id": f"msg_{number}", "role": "assistant", "content": [block], "usage": usage}
    return line("assistant", message=message, **fields)


def result(text="ok", is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": "toolu_1", "content": text, "is_error": is_error}
    return line("user", message={"role": "user", "content": [block]}, **fields)


STARTED = line("system", subtype="task_started", task_id="t1", tool_use_id="toolu_1")
UPDATED = line("system", subtype="task_updated", task_id="t1", patch={"status": "failed"})


def told(summary, status="failed"):
    return STARTED | {"subtype": "task_notification", "status": status, "summary": summary}


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ([result(), UPDATED], "The background task failed."),
        ([result(), UPDATED, told("It broke")], "It broke"),
        ([result(), told("It broke"), UPDATED], "It broke"),
        ([result(), told("By request", "stopped")], None),
        ([result(), UPDATED, told("It failed with exit code 143")], None),
        ([told("It broke"), result("No matches")], None),
        ([result("The whole trace", is_error=True), told("It broke")], "The whole trace"),
    ],
)
def test_tasks(lines, error):
    assert rk.from_messages([use(), STARTED, *lines]).calls["error_text"].to_list() == [error]


def test_refusals_in_a_hosts_own_words():
    meta = [{"id": "toolu_1", "non_execution_kind": "permission-rule"}]
    end = line("result", subtype="success", permission_denials=[{"tool_use_id": "toolu_1"}])
    subagent = {"parent_tool_use_id": "toolu_0"}
    for lines, denial in [
        ([use(), result("Not here.", True, tool_result_meta=meta), end], "permission-rule"),
        ([use(**subagent), result("Not here.", True, **subagent), end], "permission-denied"),
    ]:
        calls = rk.classify_errors(rk.from_messages(lines).calls)
        assert calls.select("denial", "error_class").rows() == [(denial, "blocked")]


@pytest.mark.parametrize("place", [1, 2])
def test_the_true_usage_is_in_the_last_event(place):
    delta = {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 900}}
    lines = [line("stream_event", event={"type": "message_start"}), use(2)]
    lines.insert(place, line("stream_event", event=delta))
    turns = rk.from_messages([use(), result(), *lines]).turns
    assert turns.select("input_tokens", "cache_read_tokens", "output_tokens", "stop_reason").rows() == [
        (5, 70, 1, None),
        (5, 70, 900, "max_tokens"),
    ]


def test_a_peers_message_is_no_prompt():
    said = line("user", message={"role": "user", "content": "Hello."})
    lines = [said, use(), said | {"origin": {"kind": "peer"}}, use(2)]
    assert rk.from_messages(lines).turns["prompt"].to_list() == [1, 1]


def test_a_run_that_never_responded_is_a_session():
    corpus = rk.from_messages([line("system", subtype="init", cwd="/work/shop")])
    assert corpus.sessions.select("session_id", "format", "project", "turns").rows() == [
        ("s1", "stream-json", "shop", 0)
    ]


def test_the_agent_sdks_stored_session():
    @dataclass
    class SessionMessage:
        type: str
        session_id: str
        message: dict
        parent_tool_use_id: str | None

    messages = [SessionMessage(**each) for each in (use(), result("No", is_error=True))]
    assert rk.from_messages(messages).calls.select("session_id", "error_text").rows() == [("s1", "No")]
