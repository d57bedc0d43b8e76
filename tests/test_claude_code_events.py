"""The recipe in docs/claude-code-events.md, on events written here after Claude Code's documentation."""

import json
import re
from pathlib import Path

import pytest

import retrykit as rk

PAGE = Path(__file__).parent.parent / "docs/claude-code-events.md"


@pytest.fixture
def load(tmp_path):
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], names)

    def load(*events):
        lines = [{"resourceLogs": [{"scopeLogs": [{"logRecords": [each]}]}]} for each in events]
        path = tmp_path / "events.jsonl"
        path.write_text("\r\n\r\n".join(map(json.dumps, [*lines, {"resourceMetrics": []}])), "utf-8-sig")
        return names["load_events"](path)

    return load


def event(second, name, **attributes):
    attributes |= {"event.name": name, "session.id": "s", "tool_use_id": f"toolu_{second}"}
    attributes["event.timestamp"] = f"2026-09-01T10:00:{second:02}.000Z"
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}
    return {"attributes": [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]}


def test_results_and_refusals_become_calls_in_order(load):
    failed = event(1, "tool_result", tool_name="Read", success=False, tool_input={"file_path": "a/b.py"})
    failed["attributes"].append({"key": "error", "value": {"stringValue": "File does not exist."}})
    mcp = {"mcp_server_name": "wiki", "mcp_tool_name": "find"}
    push = {"full_command": "git push"}
    corpus = load(
        event(2, "tool_decision", tool_name="Read", decision="accept", source="config"),
        event(2, "tool_result", tool_name="Read", success=True, tool_input={"file_path": "src/a/b.py"}),
        failed,
        failed,
        event(3, "api_request", model="claude-haiku-4-5"),
        event(4, "tool_result", tool_name="mcp_tool", success=False, error_type="Error", tool_parameters=mcp),
        event(5, "tool_decision", tool_name="Bash", decision="reject", source="hook", tool_parameters=push),
        event(6, "tool_decision", tool_name="Edit", decision="reject", source="user_reject"),
    )
    calls = rk.classify_errors(rk.mark_retries(corpus.calls))
    assert calls.select("tool", "is_error", "error_text", "is_retry").rows() == [
        ("Read", True, "File does not exist.", False),
        ("Read", False, None, True),
        ("mcp__wiki__find", True, "Error", False),
        ("Bash", True, None, False),
        ("Edit", True, None, False),
    ]
    assert calls["error_class"][3:].to_list() == ["blocked", "rejected"]
    assert calls["input"][3] == '{"command":"git push"}'


def test_events_without_details_load(load):
    calls = load(event(1, "tool_result", tool_name="Read", success=True)).calls
    assert calls.select("tool", "input", "is_error").rows() == [("Read", None, False)]


def test_a_file_with_no_tool_events_says_so(load):
    with pytest.raises(ValueError, match="no tool events"):
        load(event(1, "api_request"))
