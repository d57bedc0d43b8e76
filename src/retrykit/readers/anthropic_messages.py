"""Messages of the Anthropic Messages API, server tools included."""

from typing import Any

import msgspec

from retrykit.readers.blocks import Block, Message, note_response, result_text
from retrykit.readers.rows import Thread, Unreadable, digest, encode

_USES = ("tool_use", "server_tool_use", "mcp_tool_use")
_API_IDS = ("toolu_", "srvtoolu_", "mcptoolu_")
_DECODER = msgspec.json.Decoder(Message, strict=False)


def add_message(thread: Thread, line: int, record: dict[str, Any], model: str | None) -> None:
    message = _DECODER.decode(encode(record))
    blocks = message.content if isinstance(message.content, list) else []
    if message.role == "assistant":
        _add_response(thread, line, message, blocks, model)
    elif message.role == "user":
        results = [block for block in blocks if block.type == "tool_result"]
        for result in results:
            _add_result(thread, line, result)
        if not results:
            thread.hear(None, from_person=True)
        elif thread.turns:
            thread.turns[-1].result_messages = (thread.turns[-1].result_messages or 0) + 1


def _add_response(
    thread: Thread, line: int, message: Message, blocks: list[Block], model: str | None
) -> None:
    thread.compacted = any(block.type == "compaction" for block in blocks)
    turn = thread.start_turn(f"{thread.LOCAL}{thread.records}", line)
    turn.model = model
    note_response(turn, message)
    is_first_call = True
    for index, block in enumerate(blocks):
        if block.type.endswith("tool_result"):
            _add_result(thread, line, block)
        elif block.type in _USES:
            if block.id is None or not block.name:
                raise Unreadable("a tool call without an id or a name")
            input = {} if block.input is None else block.input
            # History has no message ids, so the API's call ids are all that tells a copy.
            key = f"{block.id} {digest(msgspec.json.encode([block.name, input], order='sorted'))}"
            if not block.id.startswith(_API_IDS) or key in thread.calls:
                key = f"{thread.LOCAL}{thread.records} {index}"
            elif is_first_call:
                turn.key = key
                if not thread.calls:
                    thread.session_id = f"conversation-{digest(key.encode())}"
            is_first_call = False
            thread.call(
                key, turn, "anthropic-messages", line, block.id, block.name, input, None, block.server_name
            )


def _add_result(thread: Thread, line: int, block: Block) -> None:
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
