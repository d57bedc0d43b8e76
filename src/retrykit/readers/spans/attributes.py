"""One OpenTelemetry span, whichever exporter wrote it and whichever convention names its attributes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from retrykit.readers.api.blocks import Tokens
from retrykit.readers.api.items import Usage
from retrykit.readers.rows import encode
from retrykit.readers.spans import conventions

MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

_SPAN_KEYS = {"startTimeUnixNano", "start_time", "attributes"}  # a plain log's lines can name a span too
_FAILED = ("2", "2.0", "ERROR", "STATUS_CODE_ERROR")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class SpanUsage(Usage, gc=False):
    cache_write_1h_tokens: Tokens = None


@dataclass(eq=False)
class Span:
    line: int
    trace: str
    id: str
    parent: str
    start: str  # empty if unknown
    end: str
    kind: str | None
    facts: dict[str, str]  # with an `error`, which may be empty, if it failed; `unfinished` if none can tell
    usage: SpanUsage

    @property
    def call_id(self) -> str:
        return self.facts.get("call_id", self.id)

    def encloses(self, inner: "Span") -> bool:
        return "" < self.start <= inner.start and inner.end <= self.end


def spans_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        if value.keys() & _SPAN_KEYS and _id(value, "span") and _id(value, "trace"):
            yield value
            return
        value = [value[name] for name in ("resourceSpans", "scopeSpans", "spans") if name in value]
    if isinstance(value, list) and depth < 12:
        for inner in value:
            yield from spans_in(inner, depth + 1)


def span_of(found: dict[str, Any], line: int) -> Span:
    name, attributes = str(found.get("name") or "unnamed"), dict(_attributes(found))
    for event in found.get("events") or []:
        for key, value in _attributes(event).items() if isinstance(event, dict) else ():
            attributes.setdefault(
                key if key.startswith("exception.") else f"{event.get('name')}.{key}", value
            )
    kind = _kind(name, attributes)
    return Span(
        line,
        _id(found, "trace"),
        _id(found, "span"),
        _id(_first(found, "parentSpanId", "parent_span_id", "parent_id", "parent"), "span"),
        _time(_first(found, "startTimeUnixNano", "start_time")),
        _time(_first(found, "endTimeUnixNano", "end_time")),
        kind,
        _facts(name, kind, attributes) | _outcome(name, found.get("status"), attributes),
        _usage(name, attributes) if kind == "model" else SpanUsage(),
    )


def _kind(name: str, attributes: dict[str, Any]) -> str | None:
    tool = attributes.get("gen_ai.tool.name")
    if kind := conventions.KIND_OF_NAME.get(name) or conventions.KIND_OF_NAME.get(str(tool)):
        return kind
    # Older pydantic-ai and MCP servers name a tool, but no operation.
    operation = attributes.get("gen_ai.operation.name", tool and "execute_tool")
    stated = {operation, attributes.get("openinference.span.kind")}
    if kind := next((kind for kind, names in conventions.KINDS.items() if names & stated), None):
        return kind
    listed = "\n".join(f"{key}={str(value)[:20]}" for key, value in (attributes | {"name": name}).items())
    return "unread" if conventions.LOOKS_LIKE_A_TOOL.search(listed) else None


def _facts(name: str, kind: str | None, attributes: dict[str, Any]) -> dict[str, str]:
    own = {"tool": conventions.TOOL_FACTS, "model": conventions.MODEL_FACTS}.get(kind or "", {})
    facts = {fact: _first(attributes, *keys) for fact, keys in (conventions.FACTS | own).items()}
    facts["tool"] = facts.get("tool") or name
    if isinstance(reasons := facts.get("stop_reason"), list):
        facts["stop_reason"] = next(iter(reasons), None)
    if name == "claude_code.tool":
        given = {new: attributes[old] for old, new in conventions.ARGUMENTS.items() if old in attributes}
        facts["input"] = facts["input"] or given or None
    if attributes.get("gcp.vertex.agent.tool_response") == "{}":  # ADK was told to record no content
        facts["input"] = facts["result"] = None
    return {
        fact: value if isinstance(value, str) else encode(value).decode()
        for fact, value in facts.items()
        if value is not None and (value != "" or fact == "result")
    }


def _outcome(name: str, status: Any, attributes: dict[str, Any]) -> dict[str, str]:
    status = status if isinstance(status, dict) else {"code": status}
    message, error_type = _first(status, "message", "description"), attributes.get("error.type")
    failed = str(_first(status, "code", "status_code")).upper() in _FAILED or bool(error_type)
    if name.startswith("claude_code."):
        if attributes.get("decision") == "reject":
            denial = conventions.DENIALS.get(attributes.get("source", ""), "permission-denied")
            return {"error": "", "denial": denial}
        if "success" not in attributes and not failed:
            return {"unfinished": ""}
        failed = failed or str(attributes["success"]).lower() in ("false", "0")
        message = attributes.get("error", message)
    if not failed:
        return {}
    if conventions.PAUSES.match(str(attributes.get("exception.type") or error_type or message)):
        return {"unfinished": ""}
    return {"error": str(attributes.get("exception.message") or message or error_type or "")}


def _usage(name: str, attributes: dict[str, Any]) -> SpanUsage:
    is_bare = name.startswith("claude_code.") and "input_tokens" in attributes
    prefixed = {
        match[1]: value for key, value in attributes.items() if (match := conventions.USAGE.match(key))
    }
    used = attributes if is_bare else prefixed
    counts = {key.replace(".", "_").replace("creation", "write"): value for key, value in used.items()}
    tokens = {kind: _first(counts, *keys) for kind, keys in conventions.TOKENS.items()}
    usage = msgspec.convert(tokens, SpanUsage, strict=False)
    if is_bare and usage.input_tokens is not None:  # unlike the others, Claude Code leaves out the cache
        usage.input_tokens += (usage.cached_input_tokens or 0) + (usage.cache_write_input_tokens or 0)
    return usage


def _first(fields: dict[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _id(span: Any, of: str) -> str:
    """An id in hex, whether it was written as a number, as 0x… or bare."""
    if isinstance(span, dict):
        context = span["context"] if isinstance(span.get("context"), dict) else span
        span = _first(span, f"{of}Id", f"{of}_id") or context.get(f"{of}_id")
    if isinstance(span, int):
        return f"{span:0{32 if of == 'trace' else 16}x}"
    return span.removeprefix("0x") if isinstance(span, str) else ""


def _attributes(owner: dict[str, Any], name: str = "attributes") -> dict[str, Any]:
    found = owner.get(name) or {}
    return found if isinstance(found, dict) else {pair["key"]: _value(pair.get("value")) for pair in found}


def _value(tagged: Any) -> Any:
    match tagged:
        case {"arrayValue": array}:
            return [_value(item) for item in array.get("values", [])]
        case {"intValue": str(digits)}:  # OTLP writes integers as text
            return int(digits)
        case {"kvlistValue": pairs}:
            return _attributes(pairs, "values")
    return next(iter(tagged.values()), None) if isinstance(tagged, dict) else tagged


def _time(written: Any) -> str:
    """As text that sorts by time. A number is of nanoseconds."""
    if not written:
        return ""
    with suppress(ValueError):
        return (_EPOCH + timedelta(microseconds=int(written) // 1000)).isoformat(timespec="microseconds")
    time = datetime.fromisoformat(written)
    return (time.astimezone(UTC) if time.tzinfo else time).isoformat(timespec="microseconds")
