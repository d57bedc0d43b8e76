"""The fields that are read from a rollout's lines."""

from typing import Annotated, Any

import msgspec

from retrykit.readers.api.items import Item, Usage

Ordinal = Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None  # a line's number in its thread


class TokenCount(msgspec.Struct, gc=False):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None
    model_context_window: int | None = None


class HistoryBase(msgspec.Struct, gc=False):
    end_ordinal_exclusive: Ordinal = None


class Line(Item, gc=False):
    """A line, its payload or an event's item. The oldest layout has payloads with no line around them."""

    timestamp: str | None = None
    ordinal: Ordinal = None
    payload: "Line | None" = None
    encrypted_content: msgspec.Raw = msgspec.Raw(b"null")
    # The session
    session_id: Any = None
    forked_from_id: str | None = None
    history_base: HistoryBase | None = None
    source: Any = None
    originator: Any = None
    cli_version: str | None = None
    git: Any = None
    # A task, which is all that follows one prompt
    turn_id: str | None = None
    model: str | None = None
    cwd: str | None = None
    sandbox_policy: Any = None
    thread_settings: dict[str, Any] | None = None
    num_turns: int = 0
    # Tokens
    info: TokenCount | None = None
    usage: Usage | None = None
    # How a call ended
    item: "Line | None" = None
    started_at_ms: int | None = None
    success: bool | None = None
    command: Any = None
    process_id: Any = None
    exit_code: int | None = None
    aggregated_output: str | None = None
    stderr: str | None = None
    invocation: Any = None
    server: Any = None
    tool: Any = None
    kind: Any = None
    agent_thread_id: str | None = None
    event_id: str | None = None
