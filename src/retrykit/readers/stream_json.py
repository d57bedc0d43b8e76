"""The output of `claude -p --output-format stream-json` and of the Agent SDK."""

from typing import Any

import msgspec

from retrykit.readers.blocks import Message
from retrykit.readers.events import EventThread, project_of
from retrykit.readers.records import Records
from retrykit.readers.rows import Thread, Unreadable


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


_DECODER = msgspec.json.Decoder(_Line, strict=False)


def recognises(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and record.get("type") in ("system", "user", "assistant", "stream_event", "result")
        and bool(record.keys() & {"session_id", "parent_tool_use_id"})
    )


def read(records: Records) -> list[Thread]:
    threads: dict[tuple[str, str | None], EventThread] = {}
    session_id, version, run_is_new = records.name, None, False
    for number, line in records.decode(_DECODER, _holds_a_message):
        if not (line.session_id or line.message or line.subtype):
            continue
        session_id = line.session_id or session_id
        agent_id = line.parent_tool_use_id
        if (thread := threads.get((session_id, agent_id))) is None:
            thread = threads[session_id, agent_id] = EventThread("stream-json", session_id, agent_id)
            thread.parent_call_id = agent_id
        if line.subtype == "init":
            version, run_is_new = line.claude_code_version, True
            thread.project = thread.project or (project_of(line.cwd) if line.cwd else None)
        elif line.subtype == "compact_boundary":
            thread.compacted = True
        elif line.message and line.type in ("user", "assistant"):
            if run_is_new and line.type == "assistant" and agent_id is None:
                thread.new_prompts = thread.new_prompts or 1  # a run's prompt is seldom logged
                run_is_new = False
            thread.version = version
            try:
                _add_message(thread, number, line, line.message, records.name)
            except Unreadable as error:
                records.problems[number] = str(error)
    return list(threads.values())


def _holds_a_message(record: Any) -> bool:
    return not isinstance(record, dict) or record.get("type") in ("user", "assistant")


def _add_message(thread: EventThread, number: int, line: _Line, message: Message, path: str) -> None:
    at = line.timestamp
    stamp = thread.note_line(path, number, at, line.uuid)
    if line.type == "assistant":
        thread.assistant(number, message, at, stamp)
    else:
        thread.user(number, message.content, at, stamp, is_meta=bool(line.is_synthetic))
