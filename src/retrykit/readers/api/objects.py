"""Writes an SDK's objects as the JSON that its API or command line would have written."""

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any


def as_json(messages: Any) -> bytes:
    return json.dumps(messages, default=plain).encode()


def plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", warnings=False)
    if type(value).__module__.startswith("agents."):
        return _of_agents_sdk(value)
    if dataclasses.is_dataclass(value):
        return _of_claude_sdk(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return dict(value) if isinstance(value, Mapping) else list(value)
    return str(value)


def _of_agents_sdk(value: Any) -> Any:
    """An item, response or whole run of OpenAI's Agents SDK as what the API would have written."""
    if hasattr(value, "to_input_item"):
        return value.to_input_item()
    if hasattr(value, "to_input_items"):
        return {"object": "response", "id": value.response_id, "output": value.output, "usage": value.usage}
    if not hasattr(value, "to_input_list"):
        return vars(value)
    entries, start = value.to_input_list(), 0
    for response in value.raw_responses:  # only these have the tokens
        output = response.to_input_items()
        for at in range(start, len(entries)):
            if output and entries[at : at + len(output)] == output:
                entries[at : at + len(output)], start = [response], at + 1
                break
    models = {getattr(item.agent.model, "model", item.agent.model) for item in value.new_items}
    return {"items": entries, "model": models.pop() if len(models) == 1 else None}


def _of_claude_sdk(value: Any) -> dict[str, Any]:
    """The class tells the type: `ToolUseBlock`, `AssistantMessage`, `StreamEvent` and so on."""
    name = re.sub(r"\B(?=[A-Z])", "_", type(value).__name__).lower()
    fields = {"type": name.removesuffix("_block").removesuffix("_message"), **vars(value)}
    if not name.endswith("_message"):
        return fields
    if "content" in fields:  # a `SessionMessage` has the API's message already
        fields["message"] = {**fields, "id": fields.get("message_id")}
    return {"parent_tool_use_id": None, **fields.get("data", {}), "message": None, **fields}
