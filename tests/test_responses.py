"""Logs of the Responses API, made of the OpenAI SDK's own objects."""

import asyncio
import json

import agents
import pytest
from httpx2 import AsyncClient, MockTransport
from httpx2 import Response as Reply
from openai import AsyncOpenAI
from openai.types.responses import Response, ResponseFunctionToolCall

import retrykit as rk

ASK = {"role": "user", "content": "Weather in Olso?"}
SAID = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "content": [{"type": "output_text", "text": "Snow", "annotations": []}],
}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}
UNIQUE = "call_4fQ9xk27LmZp83TbWc61Yd"


def call(call_id, city="Oslo"):
    arguments = json.dumps({"city": city})
    return {
        "type": "function_call",
        "id": "__fake_id__",
        "call_id": call_id,
        "name": "weather",
        "arguments": arguments,
    }


def output(call_id, text="Snow"):
    return {"type": "function_call_output", "call_id": call_id, "output": text, "status": "completed"}


def response(*items, **fields):
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 400, "cache_write_tokens": 0},
        "output_tokens": 10,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 1010,
    }
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "completed"}
    whole = {"id": "resp_1", "object": "response", "created_at": 1780000000, "model": "gpt-4.1", **settings}
    return Response.model_validate(whole | {"output": list(items), "usage": usage} | fields)


def shapes(prefix):
    """One run, in each of the ways that people save it."""
    a, b = f"{prefix}0", f"{prefix}1"
    failed, worked = output(a, "Error: no such city"), output(b)
    items = [ASK, THOUGHT, SAID, call(a, "Olso"), failed, call(b), worked, SAID]
    first, second, last = (
        response(*part, id=f"resp_{n}", previous_response_id=f"resp_{n - 1}" if n else None).to_dict()
        for n, part in enumerate([items[1:4], items[5:6], items[7:]])
    )
    return {
        "a list of items": [items],
        "an item a line": items,
        "under input": [{"input": items, "model": "gpt-4.1"}],
        "one response for the whole run": [{"input": [ASK], "response": last | {"output": items[1:]}}],
        "responses in a list": [[ASK, first, failed, second, worked, last]],
        "responses a line": [ASK, first, failed, second, worked, last],
        "responses with whole histories": [
            {"request": {"input": items[:size]}, "response": whole | {"previous_response_id": None}}
            for size, whole in [(1, first), (5, second), (7, last)]
        ],
        "responses by previous id": [
            {"request": {"input": asked}, "response": whole}
            for asked, whole in [(ASK["content"], first), ([failed], second), ([worked], last)]
        ],
    }


@pytest.mark.parametrize("prefix", ["call_", UNIQUE])
@pytest.mark.parametrize("shape", shapes(""))
def test_every_shape_gives_the_same_calls(tmp_path, shape, prefix):
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, shapes(prefix)[shape])))
    corpus = rk.load(tmp_path, error_pattern="^Error")
    calls = rk.mark_retries(corpus.calls)
    assert calls.select("format", "turn", "prompt", "input", "is_error", "is_retry").rows() == [
        ("openai-responses", 0, 1, '{"city":"Olso"}', True, False),
        ("openai-responses", 1, 1, '{"city":"Oslo"}', False, True),
    ]
    assert (corpus.sessions.height, corpus.turns.height, corpus.problems.height) == (1, 3, 0)
    counted = 3 if shape.startswith("responses") else 1 if "response" in shape else 0
    assert corpus.turns["input_tokens"].drop_nulls().to_list() == [600] * counted


def test_the_sdks_objects_with_dollars_and_an_unknown_outcome():
    cut = response(
        call("a"), call("b"), status="incomplete", incomplete_details={"reason": "max_output_tokens"}
    )
    parts = [{"type": "input_text", "text": "See"}, {"type": "input_image", "image_url": "data:,"}]
    last = ResponseFunctionToolCall(**call("c") | {"arguments": '{"city'})
    corpus = rk.from_messages([ASK, cut, output("b", parts), output("a"), last])
    assert corpus.calls.select("turn", "input", "is_error", "result_preview").rows() == [
        (0, '{"city":"Oslo"}', None, "Snow"),
        (0, '{"city":"Oslo"}', None, "See\n[image]"),
        (1, '"{\\"city"', None, None),
    ]
    assert corpus.turns["stop_reason"].to_list() == ["max_output_tokens", None]
    assert rk.price(corpus.turns)["dollars"][0] == pytest.approx((600 * 2 + 400 * 0.5 + 10 * 8) / 1e6)


def test_a_run_of_the_agents_sdk():
    @agents.function_tool
    def weather(city: str) -> str:
        return "Snow" if city == "Oslo" else "Error: no such city"

    replies = iter([response(call("a", "Olso")), response(call("b")), response(SAID)])
    transport = MockTransport(lambda _: Reply(200, json=next(replies).to_dict()))
    client = AsyncOpenAI(api_key="unused", http_client=AsyncClient(transport=transport))
    agent = agents.Agent("forecaster", model=agents.OpenAIResponsesModel("gpt-4.1", client), tools=[weather])
    run = asyncio.run(
        agents.Runner.run(agent, "Weather?", run_config=agents.RunConfig(tracing_disabled=True))
    )
    for saved in (run, run.to_input_list(), run.new_items):
        calls = rk.from_messages(saved, error_pattern="^Error").calls
        assert calls.select("turn", "tool", "is_error").rows() == [
            (0, "weather", True),
            (1, "weather", False),
        ]
    assert rk.price(rk.from_messages(run).turns)["dollars"].to_list() == pytest.approx([0.00148] * 3)
    assert rk.from_messages(run.raw_responses).turns["input_tokens"].to_list() == [600] * 3


def test_no_depth_of_nesting_raises(tmp_path):
    line = json.dumps([ASK, call("a") | {"arguments": "HOLE"}, output("a", "HOLE")])
    nested = (line.replace('"HOLE"', "[" * depth + "]" * depth) for depth in range(800, 1600, 3))
    (tmp_path / "log.jsonl").write_text("\n".join([line, *nested]))
    with pytest.warns(UserWarning, match="levels deep"):
        assert rk.load(tmp_path).calls.height == 1


def test_hosted_and_mcp_tools():
    def mcp(id, kind="mcp_call", **fields):
        return {"type": kind, "id": id, "name": "find", "server_label": "wiki", "arguments": "{}", **fields}

    refusal = {"type": "mcp_tool_execution_error", "content": [{"type": "text", "text": "No page"}]}
    search = {"type": "web_search_call", "action": {"type": "search", "query": "snow"}}
    ran = {"stdout": "", "stderr": "no file", "outcome": {"type": "exit", "exit_code": 2}}
    patch = {"type": "delete_file", "path": "a"}
    first = response(
        {"type": "mcp_list_tools", "id": "l", "server_label": "wiki", "tools": []},
        mcp("m1", output="A page"),
        mcp("m2", error=refusal, status="failed"),
        search | {"id": "w1", "status": "completed"},
        search | {"id": "w2", "status": "searching"},
        {
            "type": "shell_call",
            "id": "s",
            "call_id": "s",
            "status": "completed",
            "action": {"commands": ["ls"]},
        },
        {"type": "shell_call_output", "id": "o", "call_id": "s", "status": "completed", "output": [ran]},
        {"type": "apply_patch_call", "id": "p", "call_id": "p", "status": "completed", "operation": patch},
        mcp("r1", "mcp_approval_request"),
        mcp("r2", "mcp_approval_request"),
    )
    replies = [
        {"type": "apply_patch_call_output", "call_id": "p", "status": "failed", "output": "No a"},
        {"type": "mcp_approval_response", "approval_request_id": "r1", "approve": False},
        {"type": "mcp_approval_response", "approval_request_id": "r2", "approve": True},
    ]
    calls = rk.from_messages(
        [first, *replies, response(mcp("m3", approval_request_id="r2", output="Yes"))]
    ).calls
    assert calls.select("tool", "server", "is_error", "exit_code", "denial", "result_preview").rows() == [
        ("find", "wiki", False, None, None, "A page"),
        ("find", "wiki", True, None, None, "No page"),
        ("web_search", None, False, None, None, None),
        ("web_search", None, None, None, None, None),
        ("shell", None, True, 2, None, "no file"),
        ("apply_patch", None, True, None, None, "No a"),
        ("find", "wiki", True, None, "user-rejected", "Not approved"),
        ("find", "wiki", False, None, None, "Yes"),
    ]
    assert calls["turn"].unique().to_list() == [0]


@pytest.mark.parametrize("created_at", [1780000000, 1780000000000])
def test_a_responses_time(created_at):
    assert (
        rk.from_messages([response(SAID, created_at=created_at)]).turns["at"].dt.epoch("s")[0] == 1780000000
    )


def test_runs_that_reuse_ids_are_separate():
    runs = [[ASK, call("call_0"), output("call_0", text)] for text in ("Snow", "Snow", "Rain")]
    assert rk.from_messages(runs).calls["session_id"].n_unique() == 3


def test_a_bad_item_costs_only_itself():
    items = [ASK, {"type": "function_call", "call_id": "x"}, call("a"), {"type": 3}, output("a")]
    with pytest.warns(UserWarning, match="could not be read"):
        corpus = rk.from_messages(items)
    assert corpus.calls.select("call_id", "answered").rows() == [("a", True)]
    assert corpus.problems["line"].to_list() == [2, 4]


def test_real_rollouts_keep_their_reward(corpus_folder):
    corpus = rk.load(corpus_folder.parent / "corpus-extra/openai-responses").label("reward")
    assert (corpus.calls["answered"].sum(), corpus.sessions["reward"].count()) == (68, 15)


def logged(tmp_path, *records):
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return rk.load(tmp_path)


FIRST, SECOND = (response(call(f"call_{n}"), id=f"resp_{n}{'a' * 20}").to_dict() for n in (0, 1))
HISTORY = [ASK, call("call_0"), output("call_0")]


@pytest.mark.parametrize(
    "records",
    [
        [{"input": [ASK]}, FIRST, {"input": HISTORY}, SECOND],
        [{"input": [ASK]}, {"input": HISTORY}, {"input": HISTORY}, {"input": [*HISTORY, call("call_1")]}],
        [ASK, FIRST, FIRST, output("call_0"), SECOND],
        [
            {"conversation": "conv_1", "input": [ASK], "response": FIRST},
            {"conversation": {"id": "conv_1"}, "input": [output("call_0")], "response": SECOND},
        ],
    ],
    ids=["a line each", "a request sent again", "a response logged twice", "kept by OpenAI"],
)
def test_requests_and_responses_count_once(tmp_path, records):
    calls = logged(tmp_path, *records).calls
    assert calls.select("turn", "call_id", "answered").rows() == [(0, "call_0", True), (1, "call_1", False)]


def test_a_chat_completion_on_its_own_line_answers_the_request_before(tmp_path):
    said = {"role": "assistant", "tool_calls": [{"id": "call_0", "function": {"name": "weather"}}]}
    history = [ASK, said, {"role": "tool", "tool_call_id": "call_0", "content": "Snow"}]
    corpus = logged(tmp_path, {"messages": [ASK]}, {"choices": [{"message": said}]}, {"messages": history})
    assert corpus.calls["answered"].to_list() == [True]


def test_a_request_whose_earlier_response_is_elsewhere_is_told_of(tmp_path):
    with pytest.warns(UserWarning, match="whose call is in another file"):
        logged(tmp_path, {"previous_response_id": "resp_0", "input": [output("call_0")], "response": SECOND})


def test_a_response_with_no_output_keeps_its_tokens():
    assert rk.from_messages([ASK, response(status="incomplete")]).turns["output_tokens"].to_list() == [10]


def test_a_local_shells_output_names_its_call_as_id():
    ran = {"type": "local_shell_call", "id": "ls_1", "call_id": "call_0", "action": {"command": ["ls"]}}
    items = [ran, {"type": "local_shell_call_output", "id": "call_0", "output": "a.txt"}]
    assert rk.from_messages(items).calls["result_preview"].to_list() == ["a.txt"]


def test_a_computer_call_keeps_its_actions_and_its_failure():
    actions = [{"type": "click", "button": "left", "x": 1, "y": 2}, {"type": "wait"}]
    shot = {"type": "computer_screenshot", "image_url": "data:,"}
    items = []
    for status, asked in {"failed": {"actions": actions}, "completed": {"action": actions[1]}}.items():
        items.append({"type": "computer_call", "id": "cu", "call_id": status, "status": "completed", **asked})
        items.append({"type": "computer_call_output", "call_id": status, "status": status, "output": shot})
    calls = rk.from_messages(items).calls
    assert list(map(json.loads, calls["input"])) == [{"actions": actions}, actions[1]]
    assert calls["is_error"].to_list() == [True, None]


def test_a_call_that_the_person_did_not_approve_is_rejected():
    refusal = agents.tool.DEFAULT_APPROVAL_REJECTION_MESSAGE
    printed = {"stdout": "", "stderr": refusal, "outcome": {"type": "exit", "exit_code": 1}}
    shell = [
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "a", "output": [printed]},
    ]
    chat = [
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "weather"}}]},
        {"role": "tool", "tool_call_id": "a", "content": refusal},
    ]
    outputs = (refusal, json.dumps({"error": refusal}))
    for run in (shell, chat, *([call("a"), output("a", text)] for text in outputs)):
        calls = rk.from_messages(run).calls
        assert calls.select("is_error", "denial", "exit_code").rows() == [(True, "user-rejected", None)]
    quoted = [call("a"), output("a", f"The ticket says: {refusal}")]
    assert rk.from_messages(quoted).calls["is_error"].item() is None


def test_items_deep_in_a_document_keep_the_fields_around_them():
    document = {"results": [{"task": {"id": 7}, "run": {"items": HISTORY}}]}
    assert rk.from_messages(document).label("task.id").calls["task.id"].to_list() == [7]
