"""Messages of OpenAI Chat Completions, which have no error flag."""

from typing import Any

import msgspec

from retrykit.readers.api.blocks import result_text
from retrykit.readers.api.items import Usage, note_usage, parsed, time_of
from retrykit.readers.rows import Conversation, Unreadable

_FORMAT = "openai-chat"


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None
    input: str | None = None  # a custom tool takes free text


class _ToolCall(msgspec.Struct):
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Message(msgspec.Struct):
    role: str = "assistant"
    content: Any = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | None = None
    model: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    service_tier: str | None = None
    created: Any = None


def recognises(message: dict[str, Any]) -> bool:
    has_calls = bool(message.get("tool_calls") or message.get("function_call"))
    return has_calls or message.get("role") in ("tool", "function") or is_response(message)


def is_response(value: Any) -> bool:
    match value:
        case {"choices": [{"message": dict()}, *_]}:
            return True
    return False


def unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """A saved response as one message, with its model, usage and finish reason."""
    if not is_response(message):
        return message
    return {**message, **message["choices"][0], **message["choices"][0]["message"]}


def add_message(thread: Conversation, line: int, record: dict[str, Any]) -> None:
    message = msgspec.convert(unwrapped(record), _Message, strict=False)
    thread.format = thread.format or _FORMAT
    if message.role == "assistant":
        _add_response(thread, line, message)
    elif message.role == "user":
        thread.hear(None, from_person=True)
    elif message.role in ("tool", "function"):
        call_id = (message.name if message.role == "function" else message.tool_call_id) or ""
        text, other = result_text(message.content)
        thread.answer(line, call_id, text, is_error=None, other=other)


def _add_response(thread: Conversation, line: int, message: _Message) -> None:
    calls = message.tool_calls or []
    if message.function_call:
        calls = [_ToolCall(message.function_call.name, message.function_call)]
    turn = thread.respond(line, calls[0].id or "" if calls else None)
    turn.model, turn.stop_reason = message.model or turn.model, message.finish_reason
    turn.service_tier = message.service_tier
    turn.at = time_of(message.created)
    note_usage(turn, message.usage or Usage())
    for index, call in enumerate(calls):
        if (function := call.function or call.custom) is None or not function.name:
            raise Unreadable("a tool call without a function's name")
        key, input = f"{turn.key} {index}", function.input or parsed(function.arguments or {})
        thread.call(key, turn, _FORMAT, line, call.id or "", function.name, input, turn.at)
