"""Claude Code's own transcripts, with their four ways of logging a subagent."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec

from retrykit.readers.api.blocks import Block, Message
from retrykit.readers.claude.events import EventThread, is_not_human, spoken_text
from retrykit.readers.records import Records
from retrykit.readers.rows import Thread, Unreadable, encode

_MOST_AT_ONCE = 50  # calls that may lie between a subagent's start and its first line
_AGENT_FILE = re.compile(r"(.*[/\\]agent-([^/\\]+))\.jsonl(?:\.gz)?")


class _ToolUseResult(msgspec.Struct, rename="camel", gc=False):
    agent_id: Any = None
    agent_type: Any = None
    background_task_id: Any = None


class _Attachment(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    prompt: str | list[Block] | None = None
    command_mode: str | None = None
    origin: Any = None
    is_meta: bool | None = None


class _Progress(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    agent_id: str | None = None
    message: "_Line | str | None" = None


class _Line(msgspec.Struct, rename="camel", gc=False):
    # In the order of a typical line, which is the order in which the decoder looks for them.
    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    message: Message | None = None
    attachment: _Attachment | None = None
    type: str = ""
    subtype: str | None = None
    data: _Progress | None = None
    parent_call_id: str | None = msgspec.field(default=None, name="parentToolUseID")
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    uuid: str | None = None
    timestamp: str | None = None
    tool_use_result: _ToolUseResult | str | list[msgspec.Raw] | float | bool | None = None
    tool_denial_kind: str | None = None
    origin: Any = None
    cwd: str | None = None
    session_id: str | None = None
    version: str | None = None


class _Meta(msgspec.Struct, rename="camel"):
    agent_type: str | None = None
    tool_use_id: str | None = None


_DECODER = msgspec.json.Decoder(_Line, strict=False)
_META = msgspec.json.Decoder(_Meta)


def recognises(record: Any) -> bool:
    if not isinstance(record, dict) or "type" not in record:
        return False
    if record.keys() & {"sessionId", "leafUuid", "snapshot"}:
        return True
    is_message = record["type"] in ("user", "assistant") and isinstance(record.get("message"), dict)
    return is_message and not record.keys() & {"session_id", "parent_tool_use_id"}


def read(records: Records) -> list[Thread]:
    transcript = _Transcript(records.name)
    for number, line in records.decode(_DECODER, _holds_a_message, fits=attrgetter("session_id")):
        try:
            kind = line.type
            if kind == "assistant" or kind == "user":
                transcript.add_message(number, line, transcript.thread_of(line))
            elif kind == "progress":
                if line.data and line.data.type == "agent_progress":
                    transcript.add_progress(number, line, line.data)
            elif line.attachment or line.subtype or line.is_sidechain:
                transcript.add_other(number, line)
        except Unreadable as error:
            records.problems[number] = str(error)
    transcript.add_meta()
    for thread in transcript.threads.values():
        thread.mark_rewinds()
    return list(transcript.threads.values())


def _holds_a_message(record: Any) -> bool:
    match record:
        case {"type": "user" | "assistant"} | {"data": {"type": "agent_progress"}}:
            return True
    return not isinstance(record, dict)


class _Thread(EventThread):
    """Also finds rewinds: a prompt that replaces an earlier one has the same parent line."""

    def __init__(self, session_id: str, agent_id: str | None) -> None:
        super().__init__("claude-code", session_id, agent_id)
        self.calls_before: defaultdict[str | None, dict[str, int]] = defaultdict(dict)  # by parent and stamp
        self.hidden: list[range] = []  # the calls that each rewind took out of the model's view
        self.last_line: str | None = None
        self.rewound_from: str | None = None  # the last line before a rewind, until a response follows

    def note_prompt(self, parent: str | None, stamp: str, previous: str | None) -> None:
        siblings, made = self.calls_before[parent], len(self.calls)
        if siblings and previous and stamp not in siblings:  # else it is history written again
            self.hidden.append(range(next(reversed(siblings.values())), made))
            self.rewound_from = previous
        siblings.setdefault(stamp, made)

    def confirm_rewind(self, parent: str | None) -> None:
        """A response that goes on from the old branch, or from none, shows that nothing was rewound."""
        if parent in (None, self.rewound_from):
            self.hidden.pop()
        self.rewound_from = None

    def mark_rewinds(self) -> None:
        calls = list(self.calls.values())
        for span in self.hidden:
            for number in span if span.stop < len(calls) else ():
                calls[number].rewound_by = calls[number].rewound_by or calls[span.stop].key


class _Transcript:
    def __init__(self, path: str) -> None:
        self.path = path
        self.threads: dict[tuple[str, str | None], _Thread] = {}
        self.session_id = path  # until a line names one
        name = _AGENT_FILE.fullmatch(path)
        self.own_agent = name[2] if name else None
        self.meta_path = f"{name[1]}.meta.json" if name else None
        self.sidechains: dict[str | None, str] = {}  # a line's uuid -> its unnamed subagent
        self.claimed: set[str] = set()
        self.latest: _Thread | None = None

    def thread(self, line: _Line, agent_id: str | None) -> _Thread:
        self.session_id = line.session_id or self.session_id
        thread = self.threads.get((self.session_id, agent_id))
        if thread is None:
            thread = self.threads[self.session_id, agent_id] = _Thread(self.session_id, agent_id)
        if line.cwd:
            thread.cwd, thread.first_cwd = line.cwd, thread.first_cwd or line.cwd
        thread.version = line.version or thread.version
        self.latest = thread
        return thread

    def thread_of(self, line: _Line) -> _Thread:
        if line.agent_id or not line.is_sidechain:
            thread = self.latest
            if (
                thread
                and line.session_id == thread.session_id
                and line.agent_id == thread.agent_id
                and line.version == thread.version
                and line.cwd == thread.cwd
            ):
                return thread
            return self.thread(line, line.agent_id)
        if self.own_agent:
            return self.thread(line, self.own_agent)
        # Old versions name no agent: it is the first line of the chain of parents.
        agent_id = self.sidechains.get(line.parent_uuid) or line.parent_uuid or line.uuid or "sidechain"
        if line.uuid:
            self.sidechains[line.uuid] = agent_id
        thread = self.thread(line, agent_id)
        if not thread.records and line.message:
            thread.parent_call_id = self.call_that_gave(spoken_text(line.message.content))
        return thread

    def call_that_gave(self, task: str) -> str | None:
        """The main thread's recent call with this prompt that no other subagent has claimed."""
        main = self.threads.get((self.session_id, None))
        quoted = encode({"prompt": task}).decode()[1:-1]
        for call in reversed(list(islice(reversed(main.calls.values()), _MOST_AT_ONCE)) if main else []):
            if quoted in (call.input or "") and call.key not in self.claimed:
                self.claimed.add(call.key)
                return call.call_id
        return None

    def add_message(self, number: int, line: _Line, thread: _Thread) -> None:
        at, message = line.timestamp, line.message
        if message is None:
            raise Unreadable(f"a line of type {line.type} without a message")
        stamp = thread.note_line(self.path, number, at, line.uuid)
        previous, thread.last_line = thread.last_line, line.uuid
        if line.type == "assistant":
            if thread.rewound_from:
                thread.confirm_rewind(line.parent_uuid)
            if not line.is_api_error_message:
                thread.assistant(number, message, at, stamp)
            return
        if line.is_compact_summary:
            thread.compacted = True
        is_meta = bool(line.is_meta or line.is_compact_summary or (line.origin and is_not_human(line.origin)))
        call_id = thread.user(number, message.content, at, stamp, is_meta, line.tool_denial_kind)
        started = line.tool_use_result
        if call_id is None and thread.agent_id is None:
            thread.note_prompt(line.parent_uuid, stamp, previous)
        elif (
            call_id
            and isinstance(started, _ToolUseResult)
            and (started.agent_id or started.background_task_id)
        ):
            self.add_start(line, thread, call_id, started)

    def add_start(self, line: _Line, thread: _Thread, call_id: str, started: _ToolUseResult) -> None:
        """Link a call to the shell command or the subagent that it started."""
        if isinstance(started.background_task_id, str):
            thread.tasks[started.background_task_id] = call_id
        if isinstance(started.agent_id, str):
            thread.tasks[started.agent_id] = call_id
            subagent = self.thread(line, started.agent_id)
            subagent.parent_call_id = subagent.parent_call_id or call_id
            if isinstance(started.agent_type, str):
                subagent.agent_type = started.agent_type

    def add_progress(self, number: int, line: _Line, data: _Progress) -> None:
        if isinstance(data.message, _Line) and data.message.type in ("assistant", "user"):
            thread = self.thread(line, data.agent_id or line.parent_call_id or "sidechain")
            thread.parent_call_id = thread.parent_call_id or line.parent_call_id
            data.message.timestamp = data.message.timestamp or line.timestamp
            self.add_message(number, data.message, thread)

    def add_other(self, number: int, line: _Line) -> None:
        note = line.attachment
        if note and note.type == "queued_command":
            is_meta = note.command_mode != "prompt" or bool(note.is_meta) or is_not_human(note.origin)
            thread = self.thread_of(line)
            latest = max(thread.heard_at or "", line.timestamp or "")  # it bears the time when it was queued
            thread.speech(number, spoken_text(note.prompt), line.timestamp, is_meta=is_meta)
            thread.heard_at = latest or None
        elif line.subtype == "compact_boundary":
            self.thread_of(line).compacted = True
        elif line.is_sidechain:
            self.thread_of(line)  # keeps the chain of parents whole

    def add_meta(self) -> None:
        """The file's first thread is the subagent that the notes beside it describe."""
        thread = next((t for t in self.threads.values() if t.agent_id), None)
        if self.meta_path and thread:
            with suppress(OSError), open(self.meta_path, "rb", buffering=0) as file:
                for _, meta in Records(self.meta_path, [(1, file.read())]).decode(_META):
                    thread.agent_type = meta.agent_type or thread.agent_type
                    thread.parent_call_id = meta.tool_use_id or thread.parent_call_id
