"""Messages of the Anthropic Messages API, server tools included."""

from typing import Any

import msgspec

from retrykit.readers.api.blocks import API_IDS, USES, Block, Message, add_call, add_result, note_response
from retrykit.readers.rows import Conversation, digest, encode

_FORMAT = "anthropic-messages"
_DECODER = msgspec.json.Decoder(Message, strict=False)


def holds_results(message: dict[str, Any]) -> bool:
    """By its blocks, since some logs give a message of results a role other than `user`."""
    blocks = message.get("content")
    return isinstance(blocks, list) and any(
        isinstance(block, dict) and "tool_use_id" in block for block in blocks
    )


def add_message(thread: Conversation, line: int, record: dict[str, Any]) -> None:
    message = _DECODER.decode(encode(record))
    blocks = message.content if isinstance(message.content, list) else []
    if record["role"] == "assistant":
        _add_response(thread, line, message, blocks)
    elif results := [block for block in blocks if block.type == "tool_result"]:
        for result in results:
            add_result(thread, line, result)
        if thread.turns:
            thread.turns[-1].result_messages = (thread.turns[-1].result_messages or 0) + 1
    elif record["role"] == "user":
        thread.hear(None, from_person=True)


def _add_response(thread: Conversation, line: int, message: Message, blocks: list[Block]) -> None:
    first_key = next((_api_key(block, thread) or "" for block in blocks if block.type in USES), None)
    thread.compacted = any(block.type == "compaction" for block in blocks)
    api_id = message.id if (message.id or "").startswith("msg_") else None
    turn = thread.respond(line, first_key, is_unique=bool(first_key), message_id=api_id)
    turn.model = message.model or turn.model
    note_response(turn, message)
    for index, block in enumerate(blocks):
        if block.type.endswith("tool_result"):
            add_result(thread, line, block)
        elif block.type in USES:
            add_call(thread, _api_key(block, thread) or f"{turn.key} {index}", turn, _FORMAT, line, block)


def _api_key(call: Block, thread: Conversation) -> str | None:
    """History has no message ids, so the API's call ids are all that can tell a copy."""
    if not (call.id or "").startswith(API_IDS):
        return None
    key = f"{call.id} {digest(msgspec.json.encode([call.name, call.input], order='sorted'))}"
    return None if key in thread.calls else key
