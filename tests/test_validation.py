import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import polars as pl
import pytest
from builder import Session

import retrykit as rk

LEG = {"type": "object", "properties": {"date": {"type": "string", "format": "date"}}, "required": ["date"]}
SCHEMA = {
    "type": "object",
    "properties": {
        "cabin": {"enum": ["economy", "business"]},
        "password": {"type": "integer"},
        "legs": {"type": "array", "items": {"$ref": "#/$defs/leg"}},
        "back": {"anyOf": [{"$ref": "#/$defs/leg"}, {"type": "null"}]},
    },
    "required": ["cabin", "legs"],
    "additionalProperties": False,
    "$defs": {"leg": LEG},
}
TOOLS = [{"name": "book", "input_schema": SCHEMA}]
GOOD = {"cabin": "economy", "legs": []}


def calls(*inputs, tool="book"):
    return pl.DataFrame({"tool": tool, "input": [json.dumps(input) for input in inputs]})


def problems(*inputs, tools=TOOLS, **keywords):
    return rk.check_inputs(calls(*inputs, **keywords), tools).select("field", "problem", "calls").rows()


@pytest.mark.parametrize(
    "tools",
    [
        TOOLS,
        [{"type": "function", "function": {"name": "book", "parameters": SCHEMA}}],
        [{"type": "function", "name": "book", "parameters": SCHEMA}],
        {"tools": [{"name": "book", "inputSchema": SCHEMA}]},
    ],
)
@pytest.mark.parametrize("tool", ["book", "mcp__airline__book"])
def test_each_form_of_definition(tools, tool):
    assert problems(GOOD, GOOD | {"cabin": "first"}, tools=tools, tool=tool) == [("cabin", "enum", 1)]


def test_failures_are_grouped_by_field_and_count_calls():
    legs = {"legs": [{"date": "1 May"}, {"date": "2 May"}]}
    assert problems(GOOD | legs, legs, {"seat": 1}, GOOD | {"back": {"date": 3}}) == [
        ("cabin", "required", 2),
        ("legs[].date", "format", 2),
        ("back.date", "type", 1),
        ("legs", "required", 1),
        ("seat", "additionalProperties", 1),
    ]


def test_unknown_tools_and_tools_without_a_schema():
    assert problems({}, tool="bock") == [(None, "unknown tool", 1)]
    assert (
        problems({}, tool="web_search", tools=[{"type": "web_search_20250305", "name": "web_search"}]) == []
    )


def test_arguments_that_did_not_parse():
    call = {"id": "c", "type": "function", "function": {"name": "book", "arguments": '{"cabin": "eco'}}
    corpus = rk.from_messages([{"role": "assistant", "tool_calls": [call]}])
    found = rk.check_inputs(corpus.calls, TOOLS)
    assert found.select("problem", "example", "line").rows() == [("not JSON", '{"cabin": "eco', 1)]


def test_an_example_is_masked():
    found = rk.check_inputs(calls(GOOD | {"password": "hunter" + "2hunter2"}).to_pandas(), TOOLS)
    assert found["example"].item() == '{"password":"[masked]"} breaks type: "integer"'


def test_nothing_keeps_the_schema():
    some = Session().call("book", {"cabin": 1}).load().calls
    assert rk.check_inputs(some.clear(), TOOLS).schema == rk.check_inputs(some, TOOLS).schema


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([{"name": "book", "input_schema": {"type": "text"}}], r"schema of 'book' is invalid at \$.type"),
        ([{"name": "book", "input_schema": "object"}], "schema of 'book' is invalid"),
        ([{"name": "book", "input_schema": {"pattern": r"\p{L}"}}], r"cannot run the pattern at \$.pattern"),
        ([{"name": "book", "input_schema": {"$ref": "#"}}], "refers to itself"),
        ([{"name": "book", "input_schema": {"$ref": "#/$defs/gone"}}], "which is not in it"),
        (["book"], r"tools\[0\] is no tool definition"),
        ([SCHEMA], r"tools\[0\] is no tool definition"),
        (TOOLS * 2, "Two tools are named 'book'"),
        (TOOLS[0], "a list of tool definitions"),
    ],
)
def test_bad_definitions_get_a_sentence(tools, message):
    with pytest.raises((ValueError, TypeError), match=message):
        problems(GOOD, tools=tools)


def test_a_remote_reference_is_never_fetched():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        schema = {"$ref": f"http://127.0.0.1:{server.server_port}/leg.json"}
        try:
            with pytest.raises(ValueError, match="nothing is fetched"):
                problems(GOOD, tools=[{"name": "book", "input_schema": schema}])
        finally:
            server.shutdown()
    assert asked == []


def test_hosted_tools_and_namespaces():
    hosted = [{"type": kind} for kind in ("web_search_preview", "computer_use_preview", "mcp", "mcp")]
    tools = [*hosted, {"type": "namespace", "name": "air", "tools": TOOLS}]
    table = pl.DataFrame({"tool": ["web_search", "computer", "mcp__wiki__ask", "air.book"], "input": "{}"})
    found = rk.check_inputs(table.with_columns(is_hosted=pl.col("tool").str.contains("wiki")), tools)
    assert found.select("tool", "field").rows() == [("air.book", "cabin"), ("air.book", "legs")]


@pytest.mark.slow  # the frameworks take seconds to import
def test_the_tool_objects_of_frameworks():
    import agents
    import langchain_core.tools
    import pydantic_ai

    def book(seats: int) -> str:
        """Books seats."""

    hosted = [agents.WebSearchTool(), agents.handoff(agents.Agent("desk"))]
    for make in (agents.function_tool, langchain_core.tools.tool, pydantic_ai.Tool):
        assert problems({"seats": 2}, {"seats": "two"}, tools=[make(book), *hosted]) == [("seats", "type", 1)]
