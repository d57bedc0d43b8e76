"""The output of `claude -p --output-format stream-json` and of the Agent SDK."""

from collections import defaultdict
from operator import attrgetter
from typing import Any

import msgspec

from retrykit.readers.api.blocks import Message, Usage, note_response
from retrykit.readers.claude.events import EventThread, is_not_human
from retrykit.readers.records import Records
from retrykit.readers.rows import Thread, Unreadable


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: Message | None = None
    usage: Usage | None = None


class _Meta(msgspec.Struct, gc=False):
    id: str | None = None
    non_execution_kind: str | None = None


class _Denial(msgspec.Struct, gc=False):
    tool_use_id: str | None = None


class _Patch(msgspec.Struct, gc=False):
    status: str | None = None
    error: str | None = None


class _Line(msgspec.Struct, gc=False):
    type: str = ""
    subtype: str | None = None
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    uuid: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    claude_code_version: str | None = None
    message: Message | None = None
    is_synthetic: bool | None = msgspec.field(default=None, name="isSynthetic")
    origin: Any = None
    event: _Event | None = None
    tool_result_meta: list[_Meta] | None = None
    permission_denials: list[_Denial] | None = None
    task_id: str | None = None
    tool_use_id: str | None = None
    status: Any = None
    summary: str | None = None
    patch: _Patch | None = None


_DECODER = msgspec.json.Decoder(_Line, strict=False)


def recognises(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and record.get("type") in ("system", "user", "assistant", "stream_event", "result")
        and bool(record.keys() & {"session_id", "parent_tool_use_id"})
    )


def read(records: Records) -> list[Thread]:
    sessions: defaultdict[str, dict[str | None, _Stream]] = defaultdict(dict)
    session_id, version, run_is_new = records.name, None, False
    for number, line in records.decode(_DECODER, _holds_a_message, fits=attrgetter("session_id")):
        if not (line.session_id or line.message or line.subtype):
            continue
        session_id = line.session_id or session_id
        threads, agent_id = sessions[session_id], line.parent_tool_use_id
        if (thread := threads.get(agent_id)) is None:
            thread = threads[agent_id] = _Stream(session_id, agent_id)
        if line.subtype == "init":
            version, run_is_new = line.claude_code_version, True
        elif run_is_new and line.type == "assistant" and agent_id is None:
            thread.new_prompts = thread.new_prompts or 1  # a run's prompt is seldom logged
            run_is_new = False
        thread.version = version
        try:
            thread.add(number, line, records.name)
        except Unreadable as error:
            records.problems[number] = str(error)
        for denial in line.permission_denials or ():  # those of the whole run
            for each in threads.values():
                each.deny(denial.tool_use_id, "permission-denied")
    return [thread for threads in sessions.values() for thread in threads.values()]


def _holds_a_message(record: Any) -> bool:
    return not isinstance(record, dict) or record.get("type") in ("user", "assistant")


class _Stream(EventThread):
    def __init__(self, session_id: str, agent_id: str | None) -> None:
        super().__init__("stream-json", session_id, agent_id)
        self.parent_call_id = agent_id
        self.turns_before = 0  # how many there were when the response now streaming began
        self.ending: Message | None = None  # its true usage, which may come before or after its blocks

    def add(self, number: int, line: _Line, path: str) -> None:
        if line.message and line.type in ("user", "assistant"):
            self.add_message(number, line, line.message, path)
        elif line.event and line.event.type == "message_start":
            self.turns_before, self.ending = len(self.turns), None
        elif line.event and line.event.type == "message_delta":
            self.ending = msgspec.structs.replace(line.event.delta or Message(), usage=line.event.usage)
        elif line.subtype == "init" and line.cwd:
            self.first_cwd = self.first_cwd or line.cwd
        elif line.subtype == "compact_boundary":
            self.compacted = True
        elif line.task_id:
            self.add_task_news(number, line)
        if self.ending and len(self.turns) > self.turns_before:
            note_response(self.turns[-1], self.ending)
            self.ending = None

    def add_message(self, number: int, line: _Line, message: Message, path: str) -> None:
        at = line.timestamp
        stamp = self.note_line(path, number, at, line.uuid)
        if line.type == "assistant":
            self.assistant(number, message, at, stamp)
            return
        is_meta = bool(line.is_synthetic) or is_not_human(line.origin)
        self.user(number, message.content, at, stamp, is_meta)
        for meta in line.tool_result_meta or ():
            self.deny(meta.id, meta.non_execution_kind)

    def add_task_news(self, number: int, line: _Line) -> None:
        if line.tool_use_id:
            self.tasks[line.task_id] = line.tool_use_id
        news = line.patch or _Patch(line.status, line.summary)
        if news.status == "failed":
            self.task_failed(number, self.tasks.get(line.task_id), news.error or "", line.timestamp)

    def deny(self, call_id: str | None, kind: str | None) -> None:
        result = self.result_of(call_id)
        if result and result.is_error:
            result.denial = result.denial or kind
