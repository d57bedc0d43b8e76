"""stream-json, the Anthropic Messages API and OpenAI Chat Completions."""

import json
import os
from dataclasses import make_dataclass

import pytest
from builder import Session

import retrykit as rk


@pytest.fixture
def load(tmp_path):
    def load(*records, indent=None, **options):
        (tmp_path / "log.json").write_text("".join(json.dumps(r, indent=indent) + "\n" for r in records))
        return rk.load(tmp_path / "log.json", **options)

    return load


@pytest.mark.parametrize(
    ("source", "calls", "errors"),
    [
        ("stream-json/link-assistant__hive-mind", 444, 14),
        ("stream-json/meawoppl__rust-code-agent-sdks", 4, 0),
        ("anthropic-messages/anthropics__anthropic-sdk-python", 12, 1),
        ("anthropic-messages/pydantic__pydantic-ai", 39, 3),
        ("openai-chat/sierra-research__tau-bench", 1164, 73),
    ],
)
def test_real_counts(corpus_folder, source, calls, errors):
    corpus = rk.load(corpus_folder / source, error_pattern="^Error")
    assert (corpus.calls.height, corpus.calls["is_error"].sum(), corpus.problems.height) == (calls, errors, 0)
    assert set(corpus.calls["format"]) == {source.split("/")[0]}


def streamed(session, session_id="run", parent=None):
    place = {"session_id": session_id, "parent_tool_use_id": parent}
    return [{"type": r["type"], "message": r["message"], **place} for r in session.records]


def test_stream_json_runs_and_subagents(load):
    init = {
        "type": "system",
        "subtype": "init",
        "session_id": "run",
        "cwd": "/a/shop",
        "claude_code_version": "2",
    }
    task, done = streamed(Session().use("toolu_t", "Task", {"subagent_type": "Plan"}).answer("toolu_t"))
    corpus = load(
        init,
        task,
        {"type": "stream_event", "session_id": "run", "event": {"content_block": {"type": "tool_use"}}},
        *streamed(Session("sub").call("Read", error="no"), parent="toolu_t"),
        done,
        {"type": "result", "session_id": "run", "is_error": True},
        init,
        *streamed(Session("resumed").call("Edit")),
        *streamed(Session("next").call("Bash"), session_id="second"),
    )
    assert corpus.calls.select("thread_id", "agent_type", "project", "prompt", "tool", "is_error").rows() == [
        ("run", None, "shop", 1, "Task", False),
        ("run", None, "shop", 2, "Edit", False),
        ("run/toolu_t", "Plan", "shop", 0, "Read", True),
        ("second", None, None, 0, "Bash", False),
    ]


def use(call_id, kind="tool_use", **fields):
    return {"type": kind, "id": call_id, "name": "look", "input": {"for": call_id}, **fields}


def result(call_id, content="ok", kind="tool_result", **fields):
    return {"type": kind, "tool_use_id": call_id, "content": content, **fields}


def assistant(*blocks, **fields):
    return {"role": "assistant", "content": list(blocks), **fields}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


TALK = [
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Yes?"},
    {"role": "user", "content": "Look"},
    assistant(use("toolu_1"), use("toolu_2")),
    user(result("toolu_1", "no", is_error=True)),
    user(result("toolu_2")),
    assistant(use("toolu_3")),
    user(result("toolu_3")),
]
SHAPES = {
    "list": [TALK],
    "request": [{"model": "m", "messages": TALK}],
    "a message a line": TALK,
    "a request a line": [{"messages": TALK[:n]} for n in (1, 3, 6, 6, 8)],
    "with responses": [{"request": {"messages": TALK[:n]}, "response": TALK[n]} for n in (1, 3, 6)] + [TALK],
    "saved twice": [TALK, TALK],
}


@pytest.mark.parametrize("records", SHAPES.values(), ids=SHAPES)
def test_messages_in_every_shape(load, records):
    corpus = load(*records)
    rows = corpus.calls.select("turn", "prompt", "is_error").rows()
    assert rows == [(1, 2, True), (1, 2, False), (2, 2, False)]
    assert corpus.turns["result_messages"].to_list() == [None, 2, 1]
    assert corpus.turns["input_tokens"].null_count() == 3


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_document_numbers_its_messages(load, indent):
    assert load(TALK, indent=indent).calls.select("line", "result_line").rows() == [(4, 5), (4, 6), (7, 8)]


def test_a_cut_document_is_a_problem(tmp_path):
    (tmp_path / "log.json").write_text(json.dumps(TALK, indent=2)[:-20])
    with pytest.warns(UserWarning, match="cut short"):
        assert rk.load(tmp_path).calls.is_empty()


def test_server_tools_pair_across_a_pause():
    error = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
    corpus = rk.from_messages(
        [
            assistant(use("srvtoolu_1", "server_tool_use"), stop_reason="pause_turn"),
            assistant(
                result("srvtoolu_1", error, "web_search_tool_result"),
                use("mcptoolu_1", "mcp_tool_use", server_name="wiki"),
                result("mcptoolu_1", kind="mcp_tool_result"),
            ),
        ]
    )
    assert corpus.calls.select("server", "is_error").rows() == [(None, True), ("wiki", False)]
    assert "max_uses_exceeded" in corpus.calls["error_text"][0]
    assert corpus.turns["stop_reason"].to_list() == ["pause_turn", None]


@pytest.mark.slow
def test_the_sdks_own_objects():
    from anthropic.types import Message

    usage = {"input_tokens": 5, "output_tokens": 7}
    response = Message(**assistant(use("toolu_1")), id="msg_1", type="message", model="m", usage=usage)
    answer = user(result("toolu_1"))
    whole = rk.from_messages([response, answer])
    assert whole.turns.select("model", "input_tokens", "output_tokens").rows() == [("m", 5, 7)]
    assert rk.from_messages([assistant(*response.content), answer]).calls["is_error"].to_list() == [False]


def test_the_agent_sdks_dataclasses():
    def make(kind, /, **fields):
        return make_dataclass(kind, fields)(**fields)

    messages = [
        make("SystemMessage", subtype="init", data={"session_id": "run", "cwd": "/a/shop"}),
        make(
            "AssistantMessage", content=[make("ToolUseBlock", id="toolu_1", name="Read", input={})], model="m"
        ),
        make(
            "UserMessage",
            content=[make("ToolResultBlock", tool_use_id="toolu_1", content="no", is_error=True)],
        ),
        make("ResultMessage", subtype="success", is_error=False, session_id="run"),
    ]
    rows = rk.from_messages(messages).calls.select("session_id", "project", "tool", "error_text").rows()
    assert rows == [("run", "shop", "Read", "no")]


def asks(*arguments, call_id="call_1"):
    calls = [{"id": call_id, "function": {"name": "look", "arguments": text}} for text in arguments]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def tool(content):
    return {"role": "tool", "tool_call_id": "call_1", "content": content}


CHAT = [
    {"role": "user", "content": "Hi"},
    asks("{}"),
    asks('{"a": 1'),
    tool("Error: bad"),
    asks('{"a": 1}'),
    tool("fine"),
]


def test_openai_outcomes_are_unknown_without_a_rule(load):
    calls = load({"traj": CHAT}).calls
    assert calls.select("input", "result_preview", "is_error", "error_text").rows() == [
        ("{}", None, None, None),
        (json.dumps('{"a": 1'), "Error: bad", None, None),
        ('{"a":1}', "fine", None, None),
    ]
    assert load(CHAT, error_pattern="^Error").calls["is_error"].to_list() == [None, True, False]


def test_error_pattern_never_overrules_a_flag():
    assert rk.from_messages(TALK, error_pattern="ok").calls["is_error"].to_list() == [True, False, False]
    with pytest.raises(ValueError, match="regular expression"):
        rk.from_messages(CHAT, error_pattern="(")


def test_openai_conversations_are_never_copies_but_requests_repeat_history(load):
    assert load(CHAT, CHAT).calls["session_id"].value_counts()["count"].to_list() == [3, 3]
    assert load(*({"messages": CHAT[:n]} for n in (1, 4, 6))).calls["line"].to_list() == [2, 2, 3]


def test_a_request_sent_again_with_another_end_adds_only_that_end(load):
    aside = [{"role": "user", "content": "Done yet?"}, {"role": "assistant", "content": "No"}]
    corpus = load(CHAT[:1], CHAT[:4], CHAT[:4] + aside, CHAT, CHAT)
    assert (corpus.calls.height, corpus.turns.height, corpus.calls["session_id"].n_unique()) == (3, 4, 1)


def test_one_conversation_that_is_extended_does_not_make_the_others_copies(load):
    other = [{"role": "user", "content": "Other"}, asks("{}")]
    assert load(other[:1], other, CHAT, CHAT).calls.height == 7


@pytest.mark.parametrize(
    "records",
    [
        [{"type": "conversation", "session_id": "s", "messages": TALK}],
        [{"type": "message", "sessionId": "s", **message} for message in TALK],
        [message | {"tool_calls": None} for message in TALK],
    ],
)
def test_fields_of_ones_own_do_not_disguise_the_format(load, records):
    assert load(*records).calls["is_error"].to_list() == [True, False, False]


def test_a_copy_of_a_response_with_no_call_counts_once(load):
    talk = [TALK[0], assistant(id="msg_1", usage={"output_tokens": 7})]
    assert load(talk, talk).turns["output_tokens"].to_list() == [7]


def test_runs_of_one_session_with_no_times_go_by_when_their_files_were_written(tmp_path):
    runs = {"z": Session("1").call("A"), "a": Session("2").call("B").call("C")}
    for second, (name, run) in enumerate(runs.items()):
        path = tmp_path / f"{name}.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in streamed(run)))
        os.utime(path, (second, second))
    assert rk.load(tmp_path).calls["tool"].to_list() == ["A", "B", "C"]


def test_siblings_with_one_id_are_answered_in_order():
    calls = rk.from_messages([asks("1", "2"), tool("1"), tool("2")]).calls
    assert calls["input"].to_list() == calls["result_preview"].to_list() == ["1", "2"]


def test_an_openai_response_has_its_cached_tokens_apart():
    usage = {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 60}}
    response = {"model": "m", "usage": usage, "choices": [{"message": asks("{}"), "finish_reason": "length"}]}
    turns = rk.from_messages([response]).turns
    assert turns.select("stop_reason", "input_tokens", "cache_read_tokens").rows() == [("length", 40, 60)]


def test_from_messages_refuses_what_is_no_conversation():
    assert rk.from_messages([]).calls.is_empty()
    with pytest.raises(ValueError, match=r"rk\.load"):
        rk.from_messages("log.json")
    with pytest.warns(UserWarning, match="line 9: not a message"):
        assert rk.from_messages([*TALK, 5]).calls.height == 3
