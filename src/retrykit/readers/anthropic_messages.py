"""Messages of the Anthropic Messages API, server tools included."""

from typing import Any

import msgspec

from retrykit.readers.blocks import API_IDS, Block, Message, note_response, result_text, script_of
from retrykit.readers.rows import Conversation, Unreadable, digest, encode

_FORMAT = "anthropic-messages"
_USES = ("tool_use", "server_tool_use", "mcp_tool_use")
_DECODER = msgspec.json.Decoder(Message, strict=False)


def add_message(thread: Conversation, line: int, record: dict[str, Any], model: str | None) -> None:
    message = _DECODER.decode(encode(record))
    blocks = message.content if isinstance(message.content, list) else []
    if record["role"] == "assistant":
        message.model = message.model or model
        _add_response(thread, line, message, blocks)
    elif record["role"] == "user":
        results = [block for block in blocks if block.type == "tool_result"]
        for result in results:
            _add_result(thread, line, result)
        if not results:
            thread.hear(None, from_person=True)
        elif thread.turns:
            thread.turns[-1].result_messages = (thread.turns[-1].result_messages or 0) + 1


def _add_response(thread: Conversation, line: int, message: Message, blocks: list[Block]) -> None:
    first_key = next((_api_key(block, thread) or "" for block in blocks if block.type in _USES), None)
    thread.compacted = any(block.type == "compaction" for block in blocks)
    api_id = message.id if (message.id or "").startswith("msg_") else None
    turn = thread.respond(line, first_key, is_unique=bool(first_key), message_id=api_id)
    turn.model = message.model
    note_response(turn, message)
    for index, block in enumerate(blocks):
        if block.type.endswith("tool_result"):
            _add_result(thread, line, block)
        elif block.type in _USES:
            if block.id is None or not block.name:
                raise Unreadable("a tool call without an id or a name")
            key = _api_key(block, thread) or f"{turn.key} {index}"
            thread.call(
                key,
                turn,
                _FORMAT,
                line,
                block.id,
                block.name,
                block.input,
                None,
                block.server_name,
                caller=script_of(block),
            )


def _api_key(call: Block, thread: Conversation) -> str | None:
    """History has no message ids, so the API's call ids are all that can tell a copy."""
    if not (call.id or "").startswith(API_IDS):
        return None
    key = f"{call.id} {digest(msgspec.json.encode([call.name, call.input], order='sorted'))}"
    return None if key in thread.calls else key


def _add_result(thread: Conversation, line: int, block: Block) -> None:
    if block.tool_use_id is None:
        raise Unreadable("a tool result without the id of its call")
    is_server_error = (
        block.type != "tool_result"
        and isinstance(block.content, dict)
        and str(block.content.get("type")).endswith("_error")
    )
    text, other = result_text(block.content)
    failed = bool(block.is_error) or is_server_error
    thread.answer(len(thread.results), line, block.tool_use_id, text, failed, other=other)
