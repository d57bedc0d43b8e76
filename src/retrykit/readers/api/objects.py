"""Writes an SDK's objects as the JSON that its API or command line would have written."""

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from retrykit.readers.api.openai_responses import of_agents_sdk


def as_json(messages: Any) -> bytes:
    return json.dumps(messages, default=plain).encode()


def plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", warnings=False)
    if type(value).__module__.startswith("agents."):
        return of_agents_sdk(value)
    if dataclasses.is_dataclass(value):
        return _of_claude_sdk(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return dict(value) if isinstance(value, Mapping) else list(value)
    return str(value)


def _of_claude_sdk(value: Any) -> dict[str, Any]:
    """The class tells the type: `ToolUseBlock`, `AssistantMessage`, `StreamEvent` and so on."""
    name = re.sub(r"\B(?=[A-Z])", "_", type(value).__name__).lower()
    fields = {"type": name.removesuffix("_block").removesuffix("_message"), **vars(value)}
    if not name.endswith("_message"):
        return fields
    if "content" in fields:  # a `SessionMessage` has the API's message already
        fields["message"] = {**fields, "id": fields.get("message_id")}
    return {"parent_tool_use_id": None, **fields.get("data", {}), "message": None, **fields}
