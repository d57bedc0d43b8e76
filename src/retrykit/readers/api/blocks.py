"""The Anthropic message and its blocks, which three of the formats are made of."""

from typing import Annotated, Any

import msgspec

from retrykit.readers.rows import Result, Thread, Turn, Unreadable, encode

API_IDS = ("toolu_", "srvtoolu_", "mcptoolu_")
USES = ("tool_use", "server_tool_use", "mcp_tool_use")

Tokens = Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None


class Caller(msgspec.Struct, gc=False):
    tool_id: str | None = None  # the call whose code made this one


class Block(msgspec.Struct, gc=False):
    type: str = ""
    text: msgspec.Raw = msgspec.Raw(b'""')  # decoded only where it is needed
    id: str | None = None
    name: str | None = None
    server_name: str | None = None
    toolset_name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None
    caller: Caller | str | None = None


class CacheCreation(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens = None


class Usage(msgspec.Struct, gc=False):
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None
    cache_creation: CacheCreation | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    iterations: list[msgspec.Raw] | None = None  # nearly always one, which repeats the totals
    speed: str | None = None


class Iteration(Usage):
    type: str = "message"
    model: str | None = None


class Message(msgspec.Struct, gc=False):
    model: str | None = None
    id: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


_ITERATION = msgspec.json.Decoder(Iteration, strict=False)


def note_response(turn: Turn, message: Message) -> None:
    """Each line of a response repeats its usage, some in part: the most output tokens win."""
    if message.stop_reason:
        turn.stop_reason = message.stop_reason
    usage, most = message.usage, turn.output_tokens
    if usage is None:
        return
    output = usage.output_tokens or 0
    if most is None or output > most or (output == most and not turn.input_tokens):
        turn.output_tokens = usage.output_tokens
        if usage.input_tokens is not None or context_size(usage):
            cache = usage.cache_creation
            turn.input_tokens = usage.input_tokens
            turn.cache_read_tokens = usage.cache_read_input_tokens or turn.cache_read_tokens or 0
            turn.cache_write_tokens = usage.cache_creation_input_tokens or turn.cache_write_tokens or 0
            turn.cache_write_1h_tokens = (
                cache.ephemeral_1h_input_tokens if cache else turn.cache_write_1h_tokens
            ) or 0
    turn.speed = usage.speed or turn.speed
    turn.service_tier = usage.service_tier or turn.service_tier
    if usage.inference_geo and usage.inference_geo != "not_available":
        turn.inference_geo = usage.inference_geo
    if usage.iterations and (len(usage.iterations) > 1 or not output):
        _note_iterations(turn, usage.iterations)


def _note_iterations(turn: Turn, texts: list[msgspec.Raw]) -> None:
    """The totals leave out an advisor and a compaction, and add up contexts that were never one."""
    try:
        iterations = [_ITERATION.decode(text) for text in texts]
    except msgspec.ValidationError as error:
        raise Unreadable(f"usage of an unexpected shape: {error}") from None
    own = [each for each in iterations if each.type in ("message", "fallback_message")]
    if len(iterations) == 1 and own:
        return
    turn.last_input_tokens = context_size(own[-1]) if own else None
    rows = [
        {
            "model": None if each.model == turn.model else each.model,
            "input_tokens": each.input_tokens,
            "output_tokens": each.output_tokens,
            "cache_read_tokens": each.cache_read_input_tokens,
            "cache_write_tokens": each.cache_creation_input_tokens,
            "cache_write_1h_tokens": each.cache_creation and each.cache_creation.ephemeral_1h_input_tokens,
        }
        for each in iterations
    ]
    turn.iterations = encode(rows).decode()


def add_call(
    thread: Thread, key: str, turn: Turn, format: str, line: int, call: Block, at: str | None = None
) -> None:
    if call.id is None or not call.name:
        raise Unreadable("a tool call without an id or a name")
    server = call.server_name or call.toolset_name
    caller = call.caller.tool_id if isinstance(call.caller, Caller) else None
    thread.call(key, turn, format, line, call.id, call.name, call.input, at, server, caller)


def add_result(
    thread: Thread,
    line: int,
    block: Block,
    at: str | None = None,
    denial: str | None = None,
    key: object = None,
) -> Result:
    if block.tool_use_id is None:
        raise Unreadable("a tool result without the id of its call")
    content, failed, exit_code = block.content, bool(block.is_error), None
    if isinstance(content, str):
        return thread.answer(line, block.tool_use_id, content, failed, at, denial, key=key)
    if block.type != "tool_result" and isinstance(content, dict):  # a server tool has no flag
        exit_code = content["return_code"] if isinstance(content.get("return_code"), int) else None
        failed = failed or bool(exit_code) or str(content.get("type")).endswith("_error")
    text, other = result_text(content)
    return thread.answer(line, block.tool_use_id, text, failed, at, denial, other, exit_code, key=key)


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
