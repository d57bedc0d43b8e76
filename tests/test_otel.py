"""OpenTelemetry spans: those that `spans/record.py` recorded, and some written here."""

import json
import random
from itertools import chain
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import retrykit as rk

SPANS = Path(__file__).parent / "spans"


def span(id, start, end, operation, name="find", parent=None, status="OK", trace="t", **attributes):
    known = {"gen_ai.operation.name": operation, "gen_ai.tool.name": name, "gen_ai.agent.name": name}
    return {
        **{"name": name, "trace_id": trace, "span_id": id, "parent_span_id": parent},
        **{"start_time": 10**18 + start * 10**9, "end_time": 10**18 + end * 10**9},
        "status": {"code": status},
        "attributes": known | {key.replace("__", "."): value for key, value in attributes.items()},
    }


@pytest.fixture
def load(tmp_path):
    def load(*spans):
        (tmp_path / "spans.json").write_text(json.dumps(spans))
        return rk.load(tmp_path)

    return load


@pytest.mark.parametrize(
    ("name", "tokens", "words"),
    [
        ("pydantic-ai", [56, 63, 64], "City not found: Olso"),
        ("openinference", [60, 160, 260], "An error occ"),
    ],
)
def test_recorded_agents(name, tokens, words):
    corpus, console = rk.load(SPANS / f"{name}.otlp.jsonl"), rk.load(SPANS / f"{name}.console.json")
    calls = rk.mark_retries(corpus.calls)
    assert calls.select("format", "tool", "turn", "input", "is_error", "is_retry").rows() == [
        ("otel", "weather", 0, '{"city":"Olso"}', True, False),
        ("otel", "weather", 1, '{"city":"Oslo"}', False, True),
    ]
    assert calls["error_text"][0].startswith(words)
    assert corpus.turns["input_tokens"].to_list() == tokens
    differ = ("path", "called_at", "returned_at")  # the console rounds its times
    assert_frame_equal(corpus.calls.drop(differ), console.calls.drop(differ))
    assert rk.load(SPANS / f"{name}.*").turns.height == 3


def test_dollars_leave_cached_tokens_out_of_the_input():
    turns = rk.price(rk.load(SPANS / "openinference.otlp.jsonl").turns)
    assert turns["dollars"][0] == pytest.approx((60 * 2 + 40 * 0.5 + 10 * 8) / 1e6)


def test_spans_may_repeat_and_come_in_any_order(tmp_path):
    lines = (SPANS / "openinference.otlp.jsonl").read_bytes().splitlines(keepends=True) * 2
    random.Random(1).shuffle(lines)
    (tmp_path / "spans.jsonl").write_bytes(b"".join(lines))
    assert rk.load(tmp_path).calls.select("turn", "is_error").rows() == [(0, True), (1, False)]


@pytest.mark.parametrize(
    ("fields", "text"),
    [({"status": code}, "") for code in (2, 2.0, "error", "STATUS_CODE_ERROR")]
    + [({"error__type": "Gone"}, "Gone")],
)
def test_what_counts_as_a_failure(load, fields, text):
    calls = load(span("a", 0, 1, "execute_tool", **fields)).calls
    assert calls.select("is_error", "error_text").rows() == [(True, text)]


def test_what_a_span_leaves_out_is_null_and_no_symptom(load):
    corpus = load(*(span(str(n), 2 * n, 2 * n + 1, "execute_tool") for n in range(8)))
    assert corpus.calls.select("input", "result_hash", "answered", "is_error").unique().rows() == [
        (None, None, True, False)
    ]
    assert rk.diagnose(corpus).is_empty()


def test_with_no_model_spans_calls_that_overlap_share_a_turn(load):
    spans = [span(str(start), start, end, "execute_tool") for start, end in [(0, 3), (1, 2), (4, 5)]]
    assert load(*spans).calls["turn"].to_list() == [0, 0, 1]


@pytest.mark.parametrize("link", [{"parent": "outer"}, {"gen_ai__tool__call__id": "call_1"}])
def test_two_spans_of_one_call_are_one_call(load, link):
    outer = span(
        "outer", 0, 3, "execute_tool", "wiki_find", input__value="{}", gen_ai__tool__call__id="call_1"
    )
    calls = load(outer, span("inner", 1, 2, "execute_tool", status="ERROR", **link)).calls
    assert calls.select("call_id", "tool", "input", "is_error").rows() == [
        ("call_1", "wiki_find", "{}", True)
    ]


@pytest.mark.parametrize(("parent", "tokens", "turns"), [("a", 5, 1), (None, 5, 1), (None, 6, 2)])
def test_two_spans_of_one_response_are_one_turn(load, parent, tokens, turns):
    outer = span("a", 0, 3, "chat", gen_ai__usage__input_tokens=5)
    inner = span("b", 1, 2, "chat", parent=parent, gen_ai__usage__input_tokens=tokens)
    assert load(outer, inner).turns.height == turns


@pytest.mark.parametrize("parent", ["ask", None])
def test_an_agent_called_as_a_tool_is_a_subagent(load, parent):
    calls = load(
        span("ask", 0, 9, "execute_tool", "delegate"),
        span("agent", 1, 8, "invoke_agent", "researcher", parent),
        span("find", 2, 3, "execute_tool", parent="agent"),
    ).calls
    assert calls.select("tool", "agent_type", "parent_call_id").rows() == [
        ("delegate", None, None),
        ("find", "researcher", "ask"),
    ]


def test_traces_of_one_conversation_are_its_prompts(load):
    spans = [span("a", n, n, "execute_tool", trace=f"t{n}", session__id=name) for n, name in enumerate("xxy")]
    assert load(*spans).calls.select("session_id", "prompt").rows() == [("x", 1), ("x", 2), ("y", 1)]


def test_a_bad_span_or_a_circle_of_parents_costs_no_other(load):
    with pytest.warns(UserWarning, match="line 1: a span of an unexpected shape"):
        corpus = load(
            span("a", 0, 1, "chat") | {"start_time": "soon"}, span("b", 0, 1, "execute_tool", parent="b")
        )
    assert corpus.calls.height == 1


def test_spans_of_another_convention_are_told_of(load):
    with pytest.warns(UserWarning, match="rk.from_calls"):
        load(span("a", 0, 1, "other") | {"attributes": {"ai.toolCall.name": "find"}})


def test_real_spans(corpus_folder):
    folders = sorted((corpus_folder.parent / "corpus-extra/otel").iterdir())
    outcomes = [rk.load(folder).calls["is_error"] for folder in folders]
    assert [(len(failed), failed.sum()) for failed in outcomes] == [(2, 0), (107, 3), (15, 2)]


def test_an_mcp_clients_span_beside_a_frameworks_is_the_same_call(load):
    mcp = {"mcp__method__name": "tools/call"}
    calls = load(
        span("a", 0, 8, "execute_tool", input__value='{"n": 1}'),
        span("b", 1, 9, "execute_tool", input__value='{"n": 2}'),
        span("c", 2, 5, "execute_tool", status="ERROR", input__value='{"n":2}', **mcp),
        span("d", 3, 6, "execute_tool", input__value='{"n":1}', **mcp),
    ).calls
    assert sorted(calls.select("input", "is_error").rows()) == [('{"n":1}', False), ('{"n":2}', True)]


def test_parallel_calls_may_share_a_gateways_id(load):
    same = {"gen_ai__tool__call__id": "call_0"}
    spans = [span(str(n), n, 9 - n, "execute_tool", input__value=str(n), **same) for n in (1, 2)]
    assert load(*spans).calls["input"].to_list() == ["1", "2"]


def test_one_trace_may_hold_two_conversations(load):
    runs = [span(name, 5 * n, 5 * n + 4, "invoke_agent", session__id=name) for n, name in enumerate("xy")]
    tools = [span(str(n), 5 * n + 1, 5 * n + 2, "execute_tool", parent=name) for n, name in enumerate("xy")]
    assert load(*runs, *tools).calls["session_id"].to_list() == ["x", "y"]


@pytest.mark.parametrize(("total", "fresh"), [(100, 30), (5, 5)])
def test_older_names_for_tokens(load, total, fresh):
    counts = {"prompt_tokens": total, "cache_read_input_tokens": 50, "cache_creation_input_tokens": 20}
    turns = load(span("a", 0, 1, "chat", **{f"gen_ai.usage.{name}": n for name, n in counts.items()})).turns
    assert turns.select("input_tokens", "cache_read_tokens", "cache_write_tokens").row(0) == (fresh, 50, 20)


def test_a_trace_in_two_files_is_told_of(load, tmp_path):
    (tmp_path / "rotated.json").write_text(json.dumps(span("a", 0, 1, "chat")))
    with pytest.warns(UserWarning, match="part of a trace is in another file"):
        assert load(span("b", 2, 3, "execute_tool")).problems.height == 2


def test_an_archive_follows_a_trace_whose_last_span_names_its_session(load, tmp_path, tmp_path_factory):
    archive = tmp_path_factory.mktemp("archive")
    spans = [span(str(n), 2 * n + 1, 2 * n + 2, "execute_tool", parent="run") for n in range(2)]
    load(spans[0])
    rk.archive(archive, tmp_path)
    whole = load(*spans, span("run", 0, 9, "invoke_agent", session__id="chat"))
    assert_frame_equal(rk.archive(archive, tmp_path).calls, whole.calls)


def named(name, id, start, end, parent=None, **attributes):
    """A span with no attributes but these."""
    found = span(id, start, end, None, name, parent, "UNSET")
    return found | {"attributes": {key.replace("__", "."): value for key, value in attributes.items()}}


def claude_call(id, start, tool, *, parent=None, length=1, approval=None, execution=None, **attributes):
    times = start, start + length
    spans = [named("claude_code.tool", id, *times, parent, tool_name=tool, session__id="s", **attributes)]
    spans += [named("claude_code.tool.blocked_on_user", f"{id}-wait", start, start, id, **approval or {})]
    if execution:
        spans += [named("claude_code.tool.execution", f"{id}-run", *times, id, **execution)]
    return spans


def test_claude_codes_tool_spans_take_their_outcome_from_their_children(load):
    read = claude_call("b", 2, "Read", file_path="a.py", execution={"success": True})
    read[0]["events"] = [{"name": "tool.output", "attributes": {"content": "x = 1"}}]
    corpus = load(
        *claude_call(
            "a", 0, "Bash", full_command="make", execution={"success": False, "error": "ShellError"}
        ),
        *read,
        *claude_call("c", 4, "Edit", approval={"decision": "reject", "source": "user_reject"}),
        *claude_call("d", 6, "Edit", approval={"decision": "reject", "source": "config"}),
        *claude_call("e", 8, "Edit", approval={"decision": "unknown"}),
    )
    assert corpus.calls.select("tool", "input", "is_error", "result_preview", "denial").rows() == [
        ("Bash", '{"command":"make"}', True, "ShellError", None),
        ("Read", '{"file_path":"a.py"}', False, "x = 1", None),
        ("Edit", None, True, None, "user-rejected"),
        ("Edit", None, True, None, "permission-denied"),
        ("Edit", None, None, None, None),
    ]
    assert rk.classify_errors(corpus.calls)["error_class"][2:4].to_list() == ["rejected", "blocked"]


def test_edits_of_one_file_whose_text_is_not_recorded_are_no_symptom(load):
    edits = [
        claude_call(str(n), 2 * n, "Edit", file_path="a.py", execution={"success": True}) for n in range(8)
    ]
    assert rk.diagnose(load(*chain(*edits))).is_empty()


def test_claude_codes_requests_and_subagents(load):
    tokens = {"input_tokens": 900, "cache_read_tokens": 100, "cache_creation_tokens": 20, "output_tokens": 5}
    title = named("claude_code.llm_request", "t", 0, 1, llm_request__context="standalone", session__id="s")
    corpus = load(
        title | {"trace_id": "other"},
        named("claude_code.llm_request", "m", 1, 2, model="claude-haiku-4-5", success=True, **tokens),
        *claude_call("a", 3, "Agent", length=9, subagent_type="Explore", execution={"success": "true"}),
        named("claude_code.llm_request", "n", 4, 5, "a-run"),
        *claude_call("b", 6, "Grep", parent="a-run", execution={"success": "false"}),
    )
    assert corpus.calls.select("tool", "prompt", "agent_type", "is_error").rows() == [
        ("Agent", 1, None, False),
        ("Grep", 1, "Explore", True),
    ]
    turn = corpus.turns.drop_nulls("model")
    assert turn.select("input_tokens", "cache_read_tokens", "cache_write_tokens").rows() == [(900, 100, 20)]


@pytest.mark.parametrize(
    "other",
    [
        named("ai.toolCall", "b", 2, 3, ai__toolCall__name="find"),
        named("find.tool", "b", 2, 3, traceloop__span__kind="tool"),
        named("tools/call find", "b", 2, 3),
        named("claude_code.tool.execution", "b", 2, 3, "not exported", success=False),
    ],
)
def test_tool_spans_that_are_not_read_are_told_of_beside_those_that_are(load, other):
    with pytest.warns(UserWarning, match="line 2: tool spans that are not read, 1 in all"):
        assert load(span("a", 0, 1, "execute_tool"), other).calls.height == 1
    assert load(span("a", 0, 4, "execute_tool"), other | {"parent_span_id": "a"}).problems.is_empty()


def test_numbers_in_otlp_stay_numbers(load):
    values = {"id": {"intValue": "7"}, "zip": {"stringValue": "7"}, "at": {"doubleValue": 0.5}}
    values["ids"] = {"arrayValue": {"values": [{"intValue": "-1"}, {"intValue": 2}]}}
    arguments = {"kvlistValue": {"values": [{"key": key, "value": value} for key, value in values.items()]}}
    attributes = {"gen_ai.tool.name": {"stringValue": "find"}, "gen_ai.tool.call.arguments": arguments}
    found = span("a", 0, 1, None) | {"attributes": [{"key": k, "value": v} for k, v in attributes.items()]}
    assert load(found).calls["input"].item() == '{"id":7,"zip":"7","at":0.5,"ids":[-1,2]}'


def test_an_mcp_servers_session_is_its_own_and_a_clients_is_the_agents(load):
    def call(n, session):
        return span("a", 2 * n, 2 * n + 1, "execute_tool", trace=f"t{n}", mcp__session__id=session)

    calls = load(
        call(0, "x"), call(1, "x"), call(2, "y"), call(3, "y"), span("m", 5, 5, "chat", trace="t3")
    ).calls
    assert calls.select("session_id", "turn").rows() == [("t3", 0), ("x", 0), ("x", 1), ("y", 0)]
    assert calls.filter(session_id="x")["prompt"].n_unique() == 1


def test_the_tier_of_the_response_sets_the_price(load):
    used = {"gen_ai__request__model": "gpt-5", "gen_ai__usage__input_tokens": 10**6}
    used |= {"gen_ai__usage__output_tokens": 0, "openai__request__service_tier": "flex"}
    turns = load(
        span("a", 0, 1, "chat", **used),
        span("b", 2, 3, "chat", openai__response__service_tier="default", **used),
    ).turns
    assert rk.price(turns).select("service_tier", "dollars").rows() == [("flex", 0.625), ("default", 1.25)]


def test_other_names_for_cached_tokens(load):
    counts = {"input_tokens": 100, "details.input_tokens": 30, "details.cache_read_tokens": 50}
    counts = {f"gen_ai.usage.{name}": n for name, n in (counts | {"details.cache_write_tokens": 20}).items()}
    counts["anthropic.usage.cache_creation.ephemeral_1h_input_tokens"] = 15
    turns = load(span("a", 0, 1, "chat", **counts)).turns
    assert turns.select("input_tokens", "^cache_.*$").row(0) == (30, 50, 20, 15)


def test_adks_payloads_are_read_and_its_summary_is_no_call(load):
    def adk(id, start, name, arguments, response):
        payloads = {"gcp.vertex.agent.tool_call_args": arguments, "gcp.vertex.agent.tool_response": response}
        return span(id, start, start + 1, "execute_tool", name, **payloads)

    spans = [adk("a", 0, "find", '{"n": 1}', '{"found": 2}'), adk("b", 2, "find", "{}", "{}")]
    corpus = load(*spans, adk("c", 4, "(merged tools)", "N/A", "{}"))
    assert corpus.calls.select("input", "result_preview").rows() == [
        ('{"n":1}', '{"found": 2}'),
        (None, None),
    ]
    assert corpus.problems.is_empty()


@pytest.mark.parametrize(
    ("exception", "failed"),
    [("langgraph.errors.GraphInterrupt", None), ("ApprovalRequired", None), ("InterruptedError", True)],
)
def test_an_exception_that_only_pauses_a_run_is_no_failure(load, exception, failed):
    event = {"name": "exception", "attributes": {"exception.type": exception, "exception.message": "Go on?"}}
    calls = load(
        span("a", 0, 1, "execute_tool", status="ERROR") | {"events": [event]},
        span("b", 2, 3, "execute_tool", error__type=exception),
        span("c", 4, 5, "execute_tool") | {"status": {"code": 2, "message": f"{exception}: Go on?"}},
    ).calls
    assert calls["is_error"].to_list() == [failed] * 3


def test_a_call_that_the_person_did_not_approve_is_rejected(load):
    calls = load(span("a", 0, 1, "execute_tool", output__value="Tool execution was not approved.")).calls
    assert calls.select("is_error", "denial").rows() == [(True, "user-rejected")]
