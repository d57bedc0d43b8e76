"""Codex's rollouts: items of the Responses API, among events that tell what the items leave out."""

import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from retrykit.readers.api import items
from retrykit.readers.api.items import Item, Usage, output_text
from retrykit.readers.claude.events import project_of
from retrykit.readers.codex.outputs import Outcome, asked_after, commands_in, exited, outcome_of
from retrykit.readers.records import Records
from retrykit.readers.rows import ORDINARY, OUTCOME, Call, Thread, Turn, Unreadable, digest, encode

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_NOT_THE_PERSON = re.compile(r"\s*(?:<(?!image)([a-z_]+)[ >].*</\1>\s*$|# AGENTS\.md instructions)", re.S)
_SPAWNED = re.compile(r'\{"agent_id": ?"([^"]+)"')
_CTRL_C = "\\u0003"


class _Tokens(msgspec.Struct, gc=False):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None
    model_context_window: int | None = None


class _Line(Item, gc=False):
    """A line or its payload: the oldest layout has no envelope."""

    timestamp: str | None = None
    payload: "_Line | None" = None
    session_id: Any = None
    forked_from_id: str | None = None
    source: Any = None
    cwd: str | None = None
    cli_version: str | None = None
    turn_id: str | None = None
    model: str | None = None
    info: _Tokens | None = None
    invocation: Any = None
    thread_settings: dict[str, Any] | None = None
    num_turns: int = 0
    success: bool | None = None
    exit_code: int | None = None
    aggregated_output: str | None = None
    encrypted_content: msgspec.Raw = msgspec.Raw(b"null")


_DECODER = msgspec.json.Decoder(_Line, strict=False)


def recognises(record: Any) -> bool:
    match record:
        case {"type": kind, "payload": dict()}:
            return kind in _KINDS
        case {"id": str(name), "timestamp": str(), **rest} if "output" not in rest:
            return "instructions" in rest or (name.count("-") == 4 and rest.keys() <= {"git"})
    return False


def read(records: Records) -> list[Thread]:
    rollout = _Rollout(records.name)
    for number, line in records.decode(_DECODER, _is_needed):
        try:
            rollout.add(number, line)
        except Unreadable as error:
            records.problems[number] = str(error)
    return [*rollout.threads, *(child for thread in rollout.threads for child in thread.children)]


def _is_needed(record: Any) -> bool:
    match record:
        case {"type": "event_msg", "payload": {"type": kind}}:
            return bool(kind == "token_count")
    return not isinstance(record, dict) or record.get("type") in _KINDS or "payload" not in record


class _Rollout:
    """Tells whose each line is: a fork opens with a copy of its ancestors' lines, under new times."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.threads: list[_Thread] = []
        self.lineage: dict[str, _Thread] = {}  # the rollout's own thread, and then its ancestors
        self.forked_from: str | None = None
        self.started_at = ""
        self.thread: _Thread | None = None

    def add(self, number: int, line: _Line) -> None:
        payload = line.payload or line
        if line.type == "session_meta" or (line is payload and line.timestamp and line.id and not line.role):
            self.add_meta(payload, line.timestamp or "")
            return
        thread = self.thread = self.thread or self.new_thread(_Line(id=self.path))
        if payload.type == "task_started" and _tells_time(payload.turn_id):
            # Such ids sort by time, and a task is that of the newest thread that is older than it.
            older = (name for name in self.lineage if _tells_time(name) and name < (payload.turn_id or ""))
            owner = self.lineage.get(max(older, default=""), thread)
            if owner is not thread:
                owner.go_on_from(thread)
            thread = self.thread = owner
        at = None if thread.is_copy else line.timestamp
        thread.records += not thread.is_copy
        thread.ended_at = max(thread.ended_at, at or "")
        if line.type == "turn_context":
            thread.model = payload.model
        elif line.type == "compacted":
            thread.compacted, thread.turn = True, None
        elif line.type == "event_msg":
            thread.add_event(number, payload, at)
        elif line.type == "response_item" or line is payload:
            thread.add_item(number, payload, at)

    def add_meta(self, meta: _Line, at: str) -> None:
        name = meta.id or self.path
        is_copy = at >= self.started_at  # as against the ancestor's own file, joined to this one
        if name in self.lineage and (is_copy or not self.lineage[name].is_copy):
            return
        thread = self.new_thread(meta)
        if name == self.forked_from and is_copy:
            thread.is_copy = True
        else:
            self.thread, self.lineage, self.started_at = thread, {}, at
        self.lineage[name], self.forked_from = thread, meta.forked_from_id
        for relative in self.lineage.values():
            relative.history = meta.forked_from_id or name

    def new_thread(self, meta: _Line) -> "_Thread":
        name, parent, role = meta.id or self.path, None, None
        match meta.source:
            case {"subagent": {"thread_spawn": dict(spawn)}}:
                parent, role = spawn.get("parent_thread_id"), spawn.get("agent_role")
            case {"subagent": {"other": kind} | kind}:
                role = kind
        session = next(known for known in (meta.session_id, parent, name) if isinstance(known, str))
        thread = _Thread(session, None if session == name else name)
        thread.agent_type = role if isinstance(role, str) else None
        thread.project, thread.version = meta.cwd and project_of(meta.cwd), meta.cli_version
        self.threads.append(thread)
        return thread


def _tells_time(uuid: str | None) -> bool:
    return uuid is not None and uuid[13:15] == "-7"


@dataclass
class _Work:
    """A command or script that went on after its call had returned."""

    call_id: str
    called_at: str | None
    printed: list[str] = field(default_factory=list)
    is_process: bool = False
    was_stopped: bool = False  # on purpose, so it did not fail


class _Thread(Thread):
    def __init__(self, session_id: str, agent_id: str | None) -> None:
        super().__init__(session_id, agent_id, "codex")
        self.is_copy = False
        self.children: list[Thread] = []
        self.history = session_id  # a digest of what was said since the last call with a unique id
        self.model: str | None = None
        self.service_tier: str | None = None
        self.total: Usage | None = None
        self.turn: Turn | None = None
        self.is_responding = False
        self.open: dict[str, Call] = {}  # the calls that await their output
        self.script: Call | None = None
        self.failed: dict[str, bool] = {}  # what events have said of open calls
        self.running: dict[str, _Work] = {}
        self.tasks: list[list[Call]] = []  # the calls since each prompt
        self.rolled_back: list[Call] = []

    def go_on_from(self, other: "_Thread") -> None:
        self.history, self.model, self.total = other.history, other.model, other.total
        self.turn = None

    def extend(self, *said: Any) -> str:
        self.history = digest(encode([self.history, said]))
        return self.history

    def respond(self, line: int, at: str | None) -> Turn:
        self.turn, self.is_responding = self.start_turn(self.history, line), True
        self.turn.model, self.turn.service_tier, self.turn.at = self.model, self.service_tier, at
        return self.turn

    def add_item(self, line: int, item: _Line, at: str | None) -> None:
        if item.is_output:
            self.is_responding = False
            self.add_output(line, item, at)
        elif item.role == "user":
            first = item.content[:1] if isinstance(item.content, list) else item.content
            from_person = not _NOT_THE_PERSON.match(output_text(first)[0])
            self.hear(at, from_person=from_person)
            self.tasks += [[]] if from_person else []
            self.extend(item.content)
            self.turn = None
        elif item.is_from_model:
            self.extend(item.id, item.call_id, item.content, digest(bytes(item.encrypted_content)))
            turn = self.turn if self.turn and self.is_responding else self.respond(line, at)
            turn.at = at
            if item.is_call:
                self.add_call(line, turn, item, at)

    def add_call(self, line: int, turn: Turn, item: _Line, at: str | None) -> None:
        if item.name == "exec" and isinstance(item.input, str) and (commands := commands_in(item.input)):
            item.input = {"cmd": commands, "script": item.input}
        self.history = items.unique_key(item) or self.extend(
            item.name, item.arguments, item.input, item.action
        )
        call = items.add_call(self, self.history, turn, line, item, at)
        while self.rolled_back:
            self.rolled_back.pop().rewound_by = call.key
        if self.tasks:
            self.tasks[-1].append(call)
        handle, call.is_poll = asked_after(call.tool, call.input)
        if handle in self.running and not call.is_poll and (call.tool == "wait" or _CTRL_C in call.input):
            self.running[handle].was_stopped = True
        if item.is_hosted:
            items.add_hosted_result(self, line, call.call_id, item, at)
        else:
            self.open[call.call_id] = call
            self.script = call if call.tool == "exec" else self.script

    def add_output(self, line: int, item: _Line, at: str | None) -> None:
        call_id = item.call_id or ""
        call = self.open.pop(call_id, None)
        outcome = (
            outcome_of(item.output) if item.tools is None else Outcome(encode(item.tools).decode(), False)
        )
        if (failed := self.failed.pop(call_id, None)) is not None and not outcome.is_error:
            outcome = outcome._replace(is_error=failed)
        if call and call.tool.endswith("spawn_agent") and (spawned := _SPAWNED.match(outcome.text)):
            self.children.append(Thread(self.session_id, spawned[1], "codex"))
            self.children[-1].parent_call_id = call_id
        work = self.running.get(asked_after(call.tool, call.input)[0] or "") if call else None
        if call and work and (outcome.exit_code is not None or not (outcome.is_error and work.is_process)):
            self.add_result(line, call_id, Outcome(outcome.text, False), at)
            self.follow(line, work, outcome, at)
        else:
            self.add_result(line, call_id, outcome, at)
            if outcome.running_as:
                self.follow(line, _Work(call_id, call.called_at if call else at), outcome, at)

    def follow(self, line: int, work: _Work, outcome: Outcome, at: str | None) -> None:
        """Once work has ended, all that it printed is the result of the call that started it."""
        work.printed.append(outcome.text)
        if outcome.running_as:
            self.running[outcome.running_as] = work
            work.is_process |= outcome.running_as.startswith("session")
        elif outcome.exit_code is not None or not work.is_process:
            self.end(line, work, outcome._replace(text="".join(work.printed)), at)
            self.running = {name: other for name, other in self.running.items() if other is not work}

    def end(self, line: int, work: _Work, outcome: Outcome, at: str | None) -> None:
        if not work.was_stopped:
            # Under the call's own time, or it would go to a later call that reuses its id.
            self.add_result(line, work.call_id, outcome, work.called_at, OUTCOME)
            self.heard_at = at

    def add_result(
        self, line: int, call_id: str, outcome: Outcome, at: str | None, standing: int = ORDINARY
    ) -> None:
        text, is_error, code, denial, _, other = outcome
        text = f"Exit code {code}\n{text}" if code else text
        key = len(self.results)
        self.answer(key, line, call_id, text, is_error, at, denial, other, exit_code=code, standing=standing)

    def add_event(self, line: int, event: _Line, at: str | None) -> None:
        call_id = event.call_id or ""
        if event.type == "token_count" and event.info:
            self.add_tokens(line, event.info, at)
        elif event.thread_settings:
            self.service_tier = str(event.thread_settings.get("service_tier") or "default")
        elif event.type == "thread_rolled_back":
            for _ in range(min(event.num_turns, len(self.tasks))):
                self.rolled_back += self.tasks.pop()
        elif event.type == "mcp_tool_call_end":
            self.add_mcp_end(line, event, at)
        elif event.type in ("patch_apply_end", "exec_command_end"):
            failed = event.success is False or bool(event.exit_code)
            work = next((work for work in self.running.values() if work.call_id == call_id), None)
            if work and event.exit_code is not None:
                self.end(line, work, exited(event.aggregated_output or "", event.exit_code), at)
            elif call_id in self.open:
                self.failed[call_id] = failed
            elif failed and self.script and call_id.startswith("exec-"):
                self.failed[self.script.call_id] = True

    def add_mcp_end(self, line: int, event: _Line, at: str | None) -> None:
        match event.result:
            case {"Ok": dict(result)}:
                outcome = Outcome(output_text(result.get("content"))[0], bool(result.get("isError")))
            case {"Err": error} | error:
                outcome = Outcome(output_text(error)[0], True)
        call_id, script = event.call_id or "", self.script
        match event.invocation:
            case {"server": server, "tool": tool, **rest} if call_id.startswith("exec-") and script:
                name = f"mcp__{server}__{tool}".replace(".", "_")
                item = Item("function_call", call_id=call_id, name=name, arguments=rest.get("arguments"))
                turn = next(turn for turn in reversed(self.turns) if turn.key == script.turn_key)
                items.add_call(self, f"{script.key} {call_id}", turn, line, item).caller = script.call_id
                self.add_result(line, call_id, outcome, at)
            case _:
                self.failed[call_id] = bool(outcome.is_error)

    def add_tokens(self, line: int, tokens: _Tokens, at: str | None) -> None:
        """By version, a response's count comes before its items, after them, or after their outputs."""
        if window := tokens.model_context_window:
            self.fields["model_context_window"] = max(window, self.fields.get("model_context_window", 0))
        usage, total = tokens.last_token_usage, tokens.total_token_usage
        if not usage or not (usage.input_tokens or usage.output_tokens) or (total and total == self.total):
            return
        self.total = total
        if self.turn is None or self.turn.output_tokens is not None:
            self.extend(usage, total)
            items.note_usage(self.respond(line, at), usage)
        else:
            items.note_usage(self.turn, usage)
            self.is_responding = False
