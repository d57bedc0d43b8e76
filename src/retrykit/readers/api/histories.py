"""Digests of a conversation so far: one to name it by, and one to know it by when it is sent again."""

from typing import Any

import msgspec

from retrykit.readers.api import openai_chat
from retrykit.readers.api.items import parsed
from retrykit.readers.rows import digest

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def is_standard(value: Any) -> bool:
    """Whether it is a message as Anthropic's or OpenAI's API has them."""
    has_content = isinstance(value, dict) and bool(value.keys() & {"content", "tool_calls", "function_call"})
    return (has_content and value.get("role") in _ROLES) or openai_chat.is_response(value)


def extended(history: str, message: Any) -> str:
    """Archives hold keys that are made of this, so the method can never change."""
    if not is_standard(message):
        return digest(history.encode())
    message = openai_chat.unwrapped(message)
    return _digest([history, message.get("role"), message.get("tool_call_id"), *_gists(message)])


def loosely_extended(history: str, message: Any) -> str:
    """Clients space arguments anew, join or trim texts, and drop the text beside a call."""
    if not is_standard(message):
        return digest(history.encode())
    message = openai_chat.unwrapped(message)
    gists = _gists(message)
    calls = [
        [*gist[:2], parsed(gist[2] or {})] for gist in gists if isinstance(gist, list) and len(gist) == 3
    ]
    said = calls or "".join("".join(map(str, gists)).split())
    return _digest([history, message.get("role"), message.get("tool_call_id"), said])


def _gists(message: dict[str, Any]) -> list[Any]:
    """Not cache marks or usage; nor system prompts, which often hold the time; nor results, often trimmed."""
    if message.get("role") not in ("user", "assistant"):
        return []
    fields = (message.get("content"), message.get("tool_calls"))
    parts = (part for field in fields for part in (field if isinstance(field, list) else [field]))
    return list(filter(None, map(_gist, parts)))


def _gist(part: Any) -> Any:
    match part:
        case {"function": {"name": name, "arguments": arguments}} | {"name": name, "input": arguments}:
            return [part.get("id"), name, arguments]
        case dict():
            return part.get("tool_use_id") or part.get("text")
    return part


def _digest(outline: list[Any]) -> str:
    return digest(msgspec.json.encode(outline, order="sorted"))
