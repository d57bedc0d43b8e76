"""OpenTelemetry spans, as OTLP JSON or plain, with GenAI or OpenInference attributes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec

from retrykit.readers.items import Usage, forget_result, note_usage, output_text, parsed
from retrykit.readers.records import Records
from retrykit.readers.rows import Thread, Turn, Unreadable

# Each fact, and the attributes that may hold it. The first one present counts.
_ATTRIBUTES = {
    "operation": ("gen_ai.operation.name", "openinference.span.kind"),
    "session": ("gen_ai.conversation.id", "session.id"),
    "agent": ("gen_ai.agent.name", "agent.name"),
    "tool": ("gen_ai.tool.name", "tool.name"),
    "call_id": ("gen_ai.tool.call.id", "tool.id", "tool_call.id"),
    "model": ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model"),
    "stop_reason": ("gen_ai.response.finish_reasons", "llm.finish_reason"),
}
_INPUT = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "tool_arguments", "input.value")
_RESULT = ("gen_ai.tool.call.result", "gen_ai.output", "tool_response", "output.value")
_TOKENS = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cached_input_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_input_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
}
_KINDS = {
    **dict.fromkeys(["execute_tool", "TOOL"], "tool"),
    **dict.fromkeys(["chat", "generate_content", "text_completion", "call_llm", "LLM"], "model"),
    **dict.fromkeys(["invoke_agent", "AGENT"], "agent"),
}
_FAILED = ("2", "2.0", "ERROR", "STATUS_CODE_ERROR")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DECODER = msgspec.json.Decoder()


@dataclass(eq=False)
class _Span:
    line: int
    trace: str
    id: str
    parent: str
    start: str  # empty if unknown
    end: str
    kind: str | None
    facts: dict[str, str]
    input: Any = None
    result: Any = None
    error: str | None = None  # empty for a failure with no message
    usage: Usage | None = None


def recognises(record: Any) -> bool:
    return next(_spans_in(record), None) is not None


def read(records: Records) -> list[Thread]:
    traces: defaultdict[str, dict[str, _Span]] = defaultdict(dict)
    places = count(1)
    for number, record in records.decode(_DECODER):
        for found in _spans_in(record):
            line = next(places) if records.is_document else number
            try:
                span = _span(found, line)
                traces[span.trace].setdefault(span.id, span)
            except (
                ValueError,
                TypeError,
                LookupError,
                AttributeError,
                OverflowError,
                RecursionError,
            ) as error:
                records.problems[line] = f"a span of an unexpected shape: {error}"
    threads: dict[tuple[str, str | None], _Thread] = {}
    for spans in sorted(traces.values(), key=lambda spans: min(span.start for span in spans.values())):
        _add_trace(threads, spans, records)
    if traces and not threads:
        records.problems[None] = (
            "none of its spans is a tool's or a model's by the GenAI or OpenInference attributes: "
            "make a table with a row per call and give it to rk.from_calls"
        )
    return list(threads.values())


def _spans_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        if "name" in value and _id(value, "span") and _id(value, "trace"):
            yield value
            return
        value = [value.get(name) for name in ("resourceSpans", "batches", "scopeSpans", "spans")]
    if isinstance(value, list) and depth < 12:
        for inner in value:
            yield from _spans_in(inner, depth + 1)


def _id(span: Any, of: str) -> str:
    """An id in hex, whether it was written as a number, as 0x… or bare."""
    if not isinstance(span, dict):
        return "" if span is None else str(span).removeprefix("0x")
    known = span.get(f"{of}Id") or span.get(f"{of}_id")
    if isinstance(known, int):
        return f"{known:0{32 if of == 'trace' else 16}x}"
    return _id(known or (span["context"] if isinstance(span.get("context"), dict) else None), of)


def _span(found: dict[str, Any], line: int) -> _Span:
    attributes = _attributes(found)
    facts = {
        name: str(value[0] if isinstance(value, list) else value)
        for name, keys in _ATTRIBUTES.items()
        if (value := _first(attributes, *keys))
    }
    kinds = (_KINDS.get(str(attributes.get(key))) for key in _ATTRIBUTES["operation"])
    is_bare_tool = "gen_ai.tool.name" in attributes and "operation" not in facts
    span = _Span(
        line,
        _id(found, "trace"),
        _id(found, "span"),
        _id(_first(found, "parentSpanId", "parent_span_id", "parent_id", "parent"), "span"),
        _time(_first(found, "startTimeUnixNano", "start_time")),
        _time(_first(found, "endTimeUnixNano", "end_time")),
        next(filter(None, kinds), "tool" if is_bare_tool else None),
        {"tool": str(found["name"])} | facts,
        error=_error(found, attributes),
    )
    if span.kind == "tool":
        span.input, span.result = parsed(parsed(_first(attributes, *_INPUT))), _first(attributes, *_RESULT)
    elif span.kind == "model":
        tokens = {name: _first(attributes, *keys) for name, keys in _TOKENS.items()}
        span.usage = msgspec.convert(tokens, Usage, strict=False)
    return span


def _first(fields: dict[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _attributes(owner: dict[str, Any], name: str = "attributes") -> dict[str, Any]:
    found = owner.get(name) or {}
    return found if isinstance(found, dict) else {pair["key"]: _value(pair.get("value")) for pair in found}


def _value(tagged: Any) -> Any:
    match tagged:
        case {"arrayValue": array}:
            return [_value(item) for item in array.get("values", [])]
        case {"kvlistValue": pairs}:
            return _attributes(pairs, "values")
        case {"intValue": number}:
            return int(number)
    return next(iter(tagged.values()), None) if isinstance(tagged, dict) else tagged


def _time(written: Any) -> str:
    """As text that sorts by time. A number is of nanoseconds."""
    if not written:
        return ""
    with suppress(ValueError):
        return (_EPOCH + timedelta(microseconds=int(written) // 1000)).isoformat(timespec="microseconds")
    time = datetime.fromisoformat(written)
    return (time.astimezone(UTC) if time.tzinfo else time).isoformat(timespec="microseconds")


def _error(span: dict[str, Any], attributes: dict[str, Any]) -> str | None:
    status = span["status"] if isinstance(span.get("status"), dict) else {"code": span.get("status")}
    if str(_first(status, "code", "status_code")).upper() not in _FAILED and not attributes.get("error.type"):
        return None
    raised = (
        _attributes(event).get("exception.message") for event in _first(span, "events", "span_events") or []
    )
    words = [*raised, _first(status, "message", "description"), attributes.get("error.type")]
    return str(next(filter(None, words), ""))


def _add_trace(
    threads: dict[tuple[str, str | None], "_Thread"], spans: dict[str, _Span], records: Records
) -> None:
    ordered = sorted(spans.values(), key=attrgetter("start", "end", "id"))
    session = next((span.facts["session"] for span in ordered if "session" in span.facts), ordered[0].trace)
    _adopt_agents(spans)
    above = {span: _ancestors(span, spans) for span in ordered if span.kind in ("tool", "model")}
    for span in _doubles(above):
        del above[span]
    # A tool under which a model or an agent runs has started a subagent.
    starters = {_tool_in(chain) for span, chain in above.items() if span.kind == "model"}
    starters |= {_tool_in(_ancestors(span, spans)) for span in ordered if span.kind == "agent"}
    for span, chain in above.items():
        starter = _tool_in([outer for outer in chain if outer in starters])
        key = session, starter.id if starter else None
        if key not in threads:
            threads[key] = _Thread(*key, "otel")
            if starter:
                inner = chain[: chain.index(starter)]
                threads[key].agent_type = next((s.facts["agent"] for s in inner if "agent" in s.facts), None)
                threads[key].parent_call_id = starter.facts.get("call_id", starter.id)
        script = _tool_in([outer for outer in chain if outer in above or outer is starter])
        try:
            threads[key].add(
                span, script.facts.get("call_id", script.id) if script and script is not starter else None
            )
        except Unreadable as error:
            records.problems[span.line] = str(error)


def _adopt_agents(spans: dict[str, _Span]) -> None:
    """Some instrumentors do not put an agent that is called as a tool under that tool's span."""
    tools = [span for span in spans.values() if span.kind == "tool"]
    for agent in spans.values():
        if agent.kind == "agent" and not _tool_in(_ancestors(agent, spans)):
            around = [
                tool for tool in tools if _encloses(tool, agent) and agent not in _ancestors(tool, spans)
            ]
            agent.parent = min(around, key=attrgetter("end")).id if around else agent.parent


def _encloses(outer: _Span, inner: _Span) -> bool:
    return "" < outer.start <= inner.start and inner.end <= outer.end


def _ancestors(span: _Span, spans: dict[str, _Span]) -> list[_Span]:
    """The tool, model and agent spans around this one, the nearest first."""
    chain: dict[_Span, None] = {}
    while (parent := spans.get(span.parent)) and parent not in chain:
        chain[span := parent] = None
    return [outer for outer in chain if outer.kind]


def _tool_in(chain: list[_Span]) -> _Span | None:
    return next((span for span in chain if span.kind == "tool"), None)


def _doubles(above: dict[_Span, list[_Span]]) -> set[_Span]:
    """Spans that tell again of another's call or response. That one is given what only they know.

    The inner one stays: it is exported first, so a file that is still growing has it too.
    """
    doubles = set()
    latest: dict[str | None, _Span] = {}
    for span, chain in above.items():
        parent = chain[0] if chain and chain[0].kind == span.kind else None
        before, latest[span.kind] = latest.get(span.kind), span
        outer = parent or before
        if outer and outer is not span and _is_double(outer, span, is_parent=outer is parent):
            doubles.add(outer)
            span.facts = span.facts | outer.facts if span.kind == "tool" else outer.facts | span.facts
            for name in ("input", "result", "error"):
                if getattr(span, name) is None:
                    setattr(span, name, getattr(outer, name))
            if span.usage == Usage():
                span.usage, outer.usage = outer.usage, Usage()
    return doubles


def _is_double(outer: _Span, inner: _Span, *, is_parent: bool) -> bool:
    if inner.kind == "model":
        agree = Usage() in (outer.usage, inner.usage) or outer.usage == inner.usage
        is_same_model = inner.facts.get("model", "").startswith(outer.facts.get("model", ""))
        return is_parent or (agree and is_same_model and _encloses(outer, inner))
    has_same_id = outer.facts.get("call_id", outer.id) == inner.facts.get("call_id")
    is_same_tool = outer.facts["tool"].endswith(inner.facts["tool"])
    return is_same_tool and (is_parent or (has_same_id and _encloses(outer, inner)))


class _Thread(Thread):
    trace = ""
    turn: Turn | None = None
    has_model = False
    busy_until = ""

    def add(self, span: _Span, caller: str | None) -> None:
        key, start, end = f"{span.trace} {span.id}", span.start or None, span.end or None
        if span.trace != self.trace:
            self.trace, self.turn, self.has_model = span.trace, None, False
            self.hear(start, from_person=True)
        self.records += 1
        self.ended_at = max(self.ended_at, span.end)
        if span.kind == "model":
            if span.error is not None and not (span.usage and span.usage.output_tokens):
                return  # a request that failed is no response
            self.hear(start, from_person=False)
            self.turn, self.has_model = self.start_turn(key, span.line), True
            self.turn.at, self.turn.model = end, span.facts.get("model")
            self.turn.stop_reason = span.facts.get("stop_reason")
            note_usage(self.turn, span.usage or Usage())
            return
        # With no model spans to go by, calls share a turn if they ran at the same time.
        if self.turn is None or not (self.has_model or caller or span.start < self.busy_until):
            self.turn = self.start_turn(key, span.line)
            self.turn.at, self.turn.requested_at = start, None
        self.busy_until = max(self.busy_until, span.end)
        call_id = span.facts.get("call_id", span.id)
        self.call(
            key, self.turn, "otel", span.line, call_id, span.facts["tool"], span.input, start, caller=caller
        )
        if span.input is None:
            self.calls[key] = msgspec.structs.replace(self.calls[key], input=None)
        text, other = output_text(span.result)
        if span.error and span.error not in text:
            text = f"{text}\n{span.error}" if text else span.error
        self.answer(key, span.line, call_id, text, span.error is not None, end, other=other)
        if span.result is None and not span.error:
            forget_result(self)
