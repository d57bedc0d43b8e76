"""The items of OpenAI's Responses API, which Codex's rollouts are made of too."""

import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from retrykit.readers.api.blocks import API_IDS, Tokens, result_text
from retrykit.readers.rows import Call, Thread, Turn, Unreadable, digest, encode

RANDOM_ID = re.compile(r"[A-Za-z0-9-]{20}")  # as against a made-up one, such as `call_1`
_IMAGES = ("input_image", "input_file", "image", "computer_screenshot")


class Item(msgspec.Struct, gc=False):
    type: str = "message"
    id: str | None = None
    call_id: str | None = None
    role: str | None = None
    content: Any = None
    status: Any = None
    name: str | None = None
    namespace: str | None = None
    server_label: str | None = None
    caller: Any = None
    approval_request_id: str | None = None
    approve: bool | None = None
    # Each kind of tool has its own name for its input, and for its result.
    arguments: Any = None
    input: Any = None
    action: Any = None
    actions: Any = None
    operation: Any = None
    code: Any = None
    queries: Any = None
    output: Any = None
    outputs: Any = None
    result: Any = None
    results: Any = None
    tools: Any = None
    error: Any = None

    @property
    def is_call(self) -> bool:
        return self.type.endswith("_call") or self.type in ("program", "mcp_approval_request")

    @property
    def is_output(self) -> bool:
        return self.type.endswith("_output")

    @property
    def is_hosted(self) -> bool:
        """Whether OpenAI ran the call, and this one item holds its outcome too."""
        return self.call_id is None and self.type.endswith("_call") and self.type != "function_call"

    @property
    def is_from_model(self) -> bool:
        return self.is_call or self.type == "reasoning" or self.role == "assistant"


class _InputDetails(msgspec.Struct, gc=False):
    cached_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    cache_creation_tokens: Tokens = None  # LiteLLM's name for them


class Usage(msgspec.Struct, gc=False):
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    input_tokens_details: _InputDetails | None = None
    cached_input_tokens: Tokens = None  # Codex keeps the details beside the totals
    cache_write_input_tokens: Tokens = None
    prompt_tokens: Tokens = None  # Chat Completions has names of its own
    completion_tokens: Tokens = None
    prompt_tokens_details: _InputDetails | None = None


def note_usage(turn: Turn, usage: Usage) -> None:
    """OpenAI counts cached tokens as input too. A gateway whose total is below the cached count does not."""
    beside = _InputDetails(usage.cached_input_tokens, usage.cache_write_input_tokens)
    details = usage.prompt_tokens_details or usage.input_tokens_details or beside
    turn.output_tokens = usage.output_tokens if usage.completion_tokens is None else usage.completion_tokens
    if (total := usage.input_tokens if usage.prompt_tokens is None else usage.prompt_tokens) is not None:
        read = details.cached_tokens or 0
        written = details.cache_write_tokens or details.cache_creation_tokens or 0
        turn.input_tokens = total - read - written if total >= read + written else total
        turn.cache_read_tokens, turn.cache_write_tokens, turn.cache_write_1h_tokens = read, written, 0


def time_of(created: Any) -> str | None:
    """A response's time is in seconds, unless the number is so large that it must be of milliseconds."""
    if not isinstance(created, int | float) or not 0 < created < 2**42:
        return None
    return datetime.fromtimestamp(created if created < 2**32 else created / 1000, UTC).isoformat()


def is_unique(api_id: str) -> bool:
    return api_id.startswith(API_IDS) or bool(RANDOM_ID.search(api_id))


def unique_key(call: Item) -> str | None:
    """A key for a call whose id no other call can have."""
    call_id = call.call_id or call.id or ""
    return f"{call_id} {digest(encode(call.name))}" if is_unique(call_id) else None


def add_call(thread: Thread, key: str, turn: Turn, line: int, item: Item, at: str | None = None) -> Call:
    if item.type in ("function_call", "custom_tool_call") and not (item.name and item.call_id):
        raise Unreadable("a tool call without an id or a name")
    call_id = item.call_id or item.id or key
    script = item.caller.get("caller_id") if isinstance(item.caller, dict) else None
    tool, caller = _tool(item), script if isinstance(script, str) else None
    format, server = thread.format or "", item.server_label
    return thread.call(key, turn, format, line, call_id, tool, _input(item), at, server, caller)


def add_hosted_result(thread: Thread, line: int, call_id: str, item: Item, at: str | None = None) -> None:
    failed = bool(item.error) or item.status == "failed"
    if failed or item.status in ("completed", None):
        result = item.output or item.outputs or item.results or (item.result and "[image]")
        error = item.error
        if isinstance(error, dict) and "content" in error:  # an MCP tool's own words
            error = error["content"]
        text, other = output_text(error or result)
        answer = thread.answer(line, call_id, text, failed, at, other=other)
        if not text:
            answer.mark_unrecorded()


def output_text(output: Any) -> tuple[str, bytes]:
    """An output's text, and its images and files, which have none."""
    return result_text([_as_block(part) for part in (output if isinstance(output, list) else [output])])


def _as_block(part: Any) -> Any:
    match part:
        case None:
            return ""
        case {"text": str(text), "type": _} | {"logs": str(text)}:
            return text
        case {"stdout": str(printed), "stderr": str(errors), "outcome": {"type": ending}}:
            return printed + errors + ("Command timed out" if ending == "timeout" else "")
        case {"type": kind} if kind in _IMAGES:
            return part | {"type": "document" if kind == "input_file" else "image"}
    return part


def _tool(call: Item) -> str:
    name, space = call.name or call.type.removesuffix("_call"), call.namespace
    if not space:
        return name
    if not space.startswith("mcp__"):
        return f"{space}.{name}"
    return space + name if name.startswith("_") or space.endswith("__") else f"{space}__{name}"


def _input(call: Item) -> Any:
    named = {name: value for name in ("code", "queries", "actions") if (value := getattr(call, name))}
    return parsed(call.arguments) or call.input or named or call.action or call.operation or {}


def parsed(value: Any) -> Any:
    """What a JSON text holds. Text that does not parse stays as it is, and so does any other value."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value
