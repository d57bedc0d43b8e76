"""Reads OpenTelemetry spans, as OTLP JSON or plain, and puts them together into threads."""

from collections import defaultdict
from itertools import count
from operator import attrgetter
from typing import Any

from retrykit.readers.api.items import is_unique, note_usage, output_text, parsed
from retrykit.readers.records import ANY_JSON, Records
from retrykit.readers.rows import Thread, Turn, Unreadable
from retrykit.readers.spans.attributes import MISSHAPEN, Span, SpanUsage, span_of, spans_in

_READ_KINDS = ("tool", "model", "agent")


def recognises(record: Any) -> bool:
    return next(spans_in(record), None) is not None


def read(records: Records) -> list[Thread]:
    traces = _traces(records)
    threads: dict[tuple[str, str | None], _Thread] = {}
    unread = []
    for spans in traces:
        ordered = sorted(spans.values(), key=attrgetter("start", "end", "id"))
        _merge_phases(ordered, spans)
        unread += _unread_tool_spans(ordered, spans)
        session = next((s.facts["session"] for s in ordered if "session" in s.facts), None)
        # An MCP server's own spans show neither the agent nor its prompts.
        is_server = not session and all("mcp_session" in s.facts for s in ordered if s.kind in _READ_KINDS)
        for span, starter, agent in _steps(ordered, spans):
            # One trace may hold the runs of several agents, each with a conversation of its own.
            outermost = _nearest("agent", _ancestors(span, spans)[::-1])
            own = outermost.facts.get("session") if outermost else None
            name = span.facts["mcp_session"] if is_server else own or session or span.trace
            key = name, starter.id if starter else None
            thread = threads.setdefault(key, _Thread(*key, "otel"))
            if starter:
                thread.parent_call_id, thread.agent_type = starter.call_id, agent
            if not (is_server or span.facts.get("context") == "standalone"):
                thread.enter_trace(span)
            try:
                thread.add(span)
            except Unreadable as error:
                records.problems[span.line] = str(error)
    if unread:
        line = min(span.line for span in unread)
        records.problems[line] = f"tool spans that are not read, {len(unread)} in all: see rk.from_calls"
    elif traces and not threads:
        records.problems[None] = "spans with no GenAI or OpenInference attributes: see rk.from_calls"
    return list(threads.values())


def _traces(records: Records) -> list[dict[str, Span]]:
    """Each trace's spans by their id, the earliest trace first."""
    traces: defaultdict[str, dict[str, Span]] = defaultdict(dict)
    span_numbers = count(1)
    for number, record in records.decode(ANY_JSON):
        for found in spans_in(record):
            line = next(span_numbers) if records.is_document else number
            try:
                span = span_of(found, line)
                traces[span.trace].setdefault(span.id, span)
            except MISSHAPEN as error:
                records.problems[line] = f"a span of an unexpected shape: {error}"
    return sorted(traces.values(), key=lambda spans: min(span.start for span in spans.values()))


def _merge_phases(ordered: list[Span], spans: dict[str, Span]) -> None:
    """Claude Code has a call's outcome in child spans: one for its approval, one for its execution."""
    for phase in ordered:
        if phase.kind == "phase" and "unfinished" not in phase.facts and (call := spans.get(phase.parent)):
            call.facts = phase.facts | call.facts
            call.facts.pop("unfinished", None)


def _unread_tool_spans(ordered: list[Span], spans: dict[str, Span]) -> list[Span]:
    """Spans that look like tool calls, but for those that lie in a span that is read, or just around one."""
    around = {span.parent for span in ordered if span.kind == "tool"}
    return [
        span
        for span in ordered
        if span.kind in ("unread", "phase")
        and span.id not in around
        and not _nearest("tool", _ancestors(span, spans)[:1])
    ]


def _steps(ordered: list[Span], spans: dict[str, Span]) -> list[tuple[Span, Span | None, str | None]]:
    """A trace's calls and responses, each with the call that started its subagent, and that agent's name."""
    tools = [span for span in ordered if span.kind == "tool"]
    for agent in (span for span in ordered if span.kind == "agent"):
        # Some instrumentors do not put an agent that is called as a tool under that tool's span.
        around = [tool for tool in tools if tool.encloses(agent) and agent not in _ancestors(tool, spans)]
        if around and not _nearest("tool", _ancestors(agent, spans)):
            agent.parent = min(around, key=attrgetter("end")).id
    above = {span: _ancestors(span, spans) for span in ordered if span.kind in _READ_KINDS}
    starters = {_nearest("tool", chain) for span, chain in above.items() if span.kind != "tool"}
    duplicates = _duplicates(above)
    steps = []
    for span, chain in above.items():
        if span.kind != "agent" and span not in duplicates:
            starter = _nearest("tool", [outer for outer in chain if outer in starters])
            inner = _nearest("agent", chain[: chain.index(starter)]) if starter else None
            steps.append((span, starter, inner.facts.get("agent") if inner else None))
    return steps


def _ancestors(span: Span, spans: dict[str, Span]) -> list[Span]:
    """The tool, model and agent spans around this one, the nearest first."""
    chain: dict[Span, None] = {}
    while (parent := spans.get(span.parent)) and parent not in chain:
        chain[span := parent] = None
    return [outer for outer in chain if outer.kind in _READ_KINDS]


def _nearest(kind: str, chain: list[Span]) -> Span | None:
    return next((span for span in chain if span.kind == kind), None)


def _duplicates(above: dict[Span, list[Span]]) -> set[Span]:
    """Two instrumentors can record one call or response. These are the spans to drop.

    The inner span is kept, and takes the attributes that it lacks from the outer. It is exported first, so
    a file that is still growing has it too.
    """
    duplicates = set()
    running: list[Span] = []
    for span, chain in above.items():
        running = [other for other in running if other.end >= span.start and other not in duplicates]
        parent = _nearest(span.kind or "", chain[:1])
        alike = [parent] if parent else [other for other in running if other.kind == span.kind]
        outer = next(
            (other for other in alike if _is_duplicate(other, span, is_parent=other is parent)), None
        )
        running += [span] if span.end else []
        if outer and outer is not span:
            duplicates.add(outer)
            span.facts = span.facts | outer.facts if span.kind == "tool" else outer.facts | span.facts
            if span.usage == SpanUsage():
                span.usage, outer.usage = outer.usage, SpanUsage()
    return duplicates


def _is_duplicate(outer: Span, inner: Span, *, is_parent: bool) -> bool:
    if inner.kind == "tool":
        inputs = [parsed(span.facts["input"]) for span in (outer, inner) if "input" in span.facts]
        agree = inputs[:1] == inputs[-1:]
        if outer.call_id == inner.call_id:
            agree = agree or is_unique(inner.call_id)
        else:  # an MCP client does not know the model's id for the call
            agree = agree and "mcp" in inner.facts and "mcp" not in outer.facts
        is_same_call = is_parent or (agree and outer.encloses(inner))
        return is_same_call and outer.facts["tool"].endswith(inner.facts["tool"])
    agree = SpanUsage() in (outer.usage, inner.usage) or outer.usage == inner.usage
    is_same_model = inner.facts.get("model", "").startswith(outer.facts.get("model", ""))
    return inner.kind == "model" and (is_parent or (agree and is_same_model and outer.encloses(inner)))


class _Thread(Thread):
    trace = ""
    turn: Turn | None = None
    has_model = False
    busy_until = ""

    def enter_trace(self, span: Span) -> None:
        """Each trace counts as one prompt."""
        if span.trace != self.trace:
            self.trace, self.turn, self.has_model = span.trace, None, False
            self.hear(span.start or None, from_person=True)

    def add(self, span: Span) -> None:
        key, start, end = f"{span.trace} {span.id}", span.start or None, span.end or None
        facts, error = span.facts, span.facts.get("error")
        self.records += 1
        self.ended_at = max(self.ended_at, span.end)
        if span.kind == "model":
            if error is None or span.usage.output_tokens:  # a request that failed is no response
                self.hear(start, from_person=False)
                turn = self.turn = self.start_turn(key, span.line)
                turn.at, turn.model, turn.stop_reason = end, facts.get("model"), facts.get("stop_reason")
                turn.speed, turn.service_tier = facts.get("speed"), facts.get("service_tier")
                note_usage(turn, span.usage)
                turn.cache_write_1h_tokens = span.usage.cache_write_1h_tokens or turn.cache_write_1h_tokens
                self.has_model = True
            return
        # With no model spans to go by, calls share a turn if they ran at the same time.
        if self.turn is None or not (self.has_model or span.start < self.busy_until):
            self.turn = self.start_turn(key, span.line)
            self.turn.at, self.turn.requested_at = start, None
        self.busy_until = max(self.busy_until, span.end)
        input = parsed(parsed(facts.get("input")))  # some frameworks encode it twice
        call = self.call(key, self.turn, "otel", span.line, span.call_id, facts["tool"], input, start)
        if input is None:  # it was not recorded
            call.input = None
        text = output_text(facts.get("result"))[0]
        if error and error not in text:
            text = f"{text}\n{error}" if text else error
        failed = None if error is None and "unfinished" in facts else error is not None
        result = self.answer(span.line, span.call_id, text, failed, end, facts.get("denial"))
        if "result" not in facts and not error:
            result.mark_unrecorded()
