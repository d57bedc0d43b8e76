"""The Anthropic message and its blocks, which three of the formats are made of."""

from typing import Annotated, Any

import msgspec

from retrykit.readers.rows import Turn, encode

API_IDS = ("toolu_", "srvtoolu_", "mcptoolu_")

Tokens = Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None


class Block(msgspec.Struct, gc=False):
    type: str = ""
    text: msgspec.Raw = msgspec.Raw(b'""')  # decoded only where it is needed
    id: str | None = None
    name: str | None = None
    server_name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None
    caller: Any = None


class CacheCreation(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens = None


class Usage(msgspec.Struct, gc=False):
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None
    cache_creation: CacheCreation | None = None


class Message(msgspec.Struct, gc=False):
    model: str | None = None
    id: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


def note_response(turn: Turn, message: Message) -> None:
    """Each line of a response repeats its usage, some in part: the most output tokens win."""
    if message.stop_reason:
        turn.stop_reason = message.stop_reason
    usage, most = message.usage, turn.output_tokens
    if usage is None or (usage.input_tokens is None and usage.output_tokens is None):
        return
    output = usage.output_tokens or 0
    if most is None or output > most or (output == most and not turn.input_tokens):
        cache = usage.cache_creation
        turn.output_tokens = output
        turn.input_tokens = usage.input_tokens or 0
        turn.cache_read_tokens = usage.cache_read_input_tokens or 0
        turn.cache_write_tokens = usage.cache_creation_input_tokens or 0
        turn.cache_write_1h_tokens = (cache.ephemeral_1h_input_tokens or 0) if cache else 0


def script_of(call: Block) -> str | None:
    """The id of the call whose code made this one."""
    script = call.caller.get("tool_id") if isinstance(call.caller, dict) else None
    return script if isinstance(script, str) else None


def context_size(usage: Usage) -> int:
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    return (usage.input_tokens or 0) + cached


def turn_context_size(turn: Turn) -> int:
    return (turn.input_tokens or 0) + (turn.cache_read_tokens or 0) + (turn.cache_write_tokens or 0)


def result_text(content: Any) -> tuple[str, bytes]:
    """A result's text, and its images and documents, which have none."""
    if isinstance(content, str):
        return content, b""
    texts, other = [], b""
    for part in content if isinstance(content, list) else [] if content is None else [content]:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str):
            texts.append(part["text"])
        elif isinstance(part, dict) and part.get("type") in ("image", "document"):
            texts.append(f"[{part['type']}]")
            other += msgspec.json.encode(part, order="sorted")
        else:
            texts.append(encode(part).decode())
    return "\n".join(texts), other
