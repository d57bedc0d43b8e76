"""Reads a rollout: items of the Responses API, among events that tell what the items leave out."""

from typing import Any

import msgspec

from retrykit.readers.codex.lines import Line
from retrykit.readers.codex.threads import ENDINGS, CodexThread
from retrykit.readers.records import Records
from retrykit.readers.rows import Thread, Unreadable

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "token_usage_record")
_DECODER = msgspec.json.Decoder(Line, strict=False)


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
    for thread in rollout.threads:
        if thread.is_copy and not thread.calls and thread.total is None:
            thread.turns.clear()  # a subagent is given only its parent's messages, which are no new responses
    return [*rollout.threads, *(child for thread in rollout.threads for child in thread.children)]


def _is_needed(record: Any) -> bool:
    match record:
        case {"type": "event_msg", "payload": {"item": {"type": kind}} | {"type": kind}}:
            return kind in (*ENDINGS, "token_count")
    return not isinstance(record, dict) or record.get("type") in _KINDS or "payload" not in record


class _Rollout:
    """Gives each line to its thread. A fork's file opens with its ancestors' lines, under new times."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.threads: list[CodexThread] = []
        self.lineage: dict[str, CodexThread] = {}  # the rollout's own thread, and then its ancestors
        self.forked_from: str | None = None
        self.started_at = ""
        self.thread: CodexThread | None = None

    def add(self, number: int, line: Line) -> None:
        payload = line.payload or line
        if line.type == "session_meta" or (line is payload and line.timestamp and line.id and not line.role):
            self.add_meta(payload, line.timestamp or "")
            return
        thread = self.thread = self.thread or self.new_thread(Line(id=self.path))
        if payload.type == "task_started" and _sorts_by_time(payload.turn_id):
            # A task belongs to the newest thread that is older than it.
            older = (name for name in self.lineage if _sorts_by_time(name) and name < (payload.turn_id or ""))
            owner = self.lineage.get(max(older, default=""), thread)
            if owner is not thread:
                owner.go_on_from(thread)
            thread = self.thread = owner
        thread.add(number, line)

    def add_meta(self, meta: Line, at: str) -> None:
        name = meta.id or self.path
        is_copy = at >= self.started_at  # if not, it is the ancestor's own file, joined to this one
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

    def new_thread(self, meta: Line) -> CodexThread:
        name, parent, role = meta.id or self.path, None, None
        match meta.source:
            case {"subagent": {"thread_spawn": dict(spawn)}}:
                parent, role = spawn.get("parent_thread_id"), spawn.get("agent_role")
            case {"subagent": {"other": kind} | kind}:
                role = kind
        session = next(known for known in (meta.session_id, parent, name) if isinstance(known, str))
        thread = CodexThread(session, None if session == name else name)
        thread.agent_type = role if isinstance(role, str) else None
        thread.first_cwd = thread.cwd = meta.cwd
        thread.version = meta.cli_version
        thread.is_unattended = meta.source == "exec" or meta.originator == "codex_exec"
        if meta.history_base:  # it goes on from another file, whose last count of tokens it may repeat
            thread.reverts_to, thread.is_counted = meta.history_base.end_ordinal_exclusive, True
        match meta.git:
            case {"repository_url": str(url)}:
                thread.remote = url
        self.threads.append(thread)
        return thread


def _sorts_by_time(uuid: str | None) -> bool:
    """Whether it is a UUID of version 7."""
    return uuid is not None and uuid[13:15] == "-7"
