"""One OpenTelemetry span, whichever exporter wrote it and whichever convention names its attributes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from retrykit.readers.api.items import Usage
from retrykit.readers.rows import encode

MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

# Each fact, and the attributes that may hold it. The first one present counts.
_FACTS = {
    "session": ("gen_ai.conversation.id", "session.id"),
    "agent": ("gen_ai.agent.name", "agent.name"),
    "model": ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model"),
    "stop_reason": ("gen_ai.response.finish_reasons", "llm.finish_reason"),
}
_TOOL_FACTS = {
    "tool": ("gen_ai.tool.name", "tool.name"),
    "call_id": ("gen_ai.tool.call.id", "tool.id"),
    "input": ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "tool_arguments", "input.value"),
    "mcp": ("mcp.method.name",),
    "result": ("gen_ai.tool.call.result", "gen_ai.output", "tool_response", "output.value"),
}
_USAGE = re.compile(r"(?:gen_ai\.usage|llm\.token_count)\.(.+)")  # the rest is spelled in several ways
_TOKENS = {
    "input_tokens": ("input_tokens", "prompt_tokens", "prompt"),
    "output_tokens": ("output_tokens", "completion_tokens", "completion"),
    "cached_input_tokens": ("cache_read_input_tokens", "prompt_details_cache_read"),
    "cache_write_input_tokens": ("cache_write_input_tokens", "prompt_details_cache_write"),
}
_KINDS = {
    "tool": {"execute_tool", "TOOL"},
    "model": {"chat", "generate_content", "text_completion", "call_llm", "LLM"},
    "agent": {"invoke_agent", "AGENT"},
}
_SPAN_KEYS = {"startTimeUnixNano", "start_time", "attributes"}  # a plain log's lines can name a span too
_FAILED = ("2", "2.0", "ERROR", "STATUS_CODE_ERROR")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(eq=False)
class Span:
    line: int
    trace: str
    id: str
    parent: str
    start: str  # empty if unknown
    end: str
    kind: str | None
    facts: dict[str, str]  # with an `error`, which may be empty, if it failed
    usage: Usage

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
    attributes = _attributes(found)
    # Older pydantic-ai names a tool, but no operation.
    operation = attributes.get("gen_ai.operation.name", "gen_ai.tool.name" in attributes and "execute_tool")
    said = {operation, attributes.get("openinference.span.kind")}
    kind = next((kind for kind, names in _KINDS.items() if names & said), None)
    facts = {"tool": str(found.get("name") or "unnamed")}
    for name, keys in (_FACTS | _TOOL_FACTS if kind == "tool" else _FACTS).items():
        value = _first(attributes, *keys)
        value = value[0] if name == "stop_reason" and isinstance(value, list) and value else value
        if value is not None and (value != "" or name == "result"):
            facts[name] = value if isinstance(value, str) else encode(value).decode()
    used = {match[1]: value for key, value in attributes.items() if (match := _USAGE.match(key))}
    counts = {key.replace(".", "_").replace("creation", "write"): value for key, value in used.items()}
    tokens = {name: _first(counts, *keys) for name, keys in _TOKENS.items() if kind == "model"}
    return Span(
        line,
        _id(found, "trace"),
        _id(found, "span"),
        _id(_first(found, "parentSpanId", "parent_span_id", "parent_id", "parent"), "span"),
        _time(_first(found, "startTimeUnixNano", "start_time")),
        _time(_first(found, "endTimeUnixNano", "end_time")),
        kind,
        facts | _failure(found, attributes.get("error.type")),
        msgspec.convert(tokens, Usage, strict=False),
    )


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


def _failure(span: dict[str, Any], error_type: str | None) -> dict[str, str]:
    status = span["status"] if isinstance(span.get("status"), dict) else {"code": span.get("status")}
    if str(_first(status, "code", "status_code")).upper() not in _FAILED and not error_type:
        return {}
    raised = [_attributes(event).get("exception.message") for event in span.get("events") or []]
    words = filter(None, [*raised, _first(status, "message", "description"), error_type])
    return {"error": str(next(words, ""))}
