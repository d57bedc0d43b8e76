"""Tells a log's format by its content, line by line where logs have been joined."""

import codecs
import re
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import msgspec

from retrykit.readers.api import messages, openai_responses
from retrykit.readers.claude import stream_json
from retrykit.readers.claude import transcripts as claude_code
from retrykit.readers.codex import rollouts as codex
from retrykit.readers.files import json_ending
from retrykit.readers.records import Line
from retrykit.readers.rows import encode
from retrykit.readers.spans import traces as otel

READERS = (openai_responses, messages, claude_code, stream_json, codex, otel)

_SNAPSHOT = b'{"type":"file-history-snapshot"'  # Claude Code's commonest line with no session
# Bytes that show a line to be of the format in hand, which spares decoding it twice.
_MARKERS = {
    claude_code: b'"sessionId"',
    stream_json: b'"parent_tool_use_id"',
    codex: b'"payload"',
    otel: b'"resourceSpans"',
}
_CHAT_TOOLS = re.compile(
    rb'"(?:tool_calls": ?\[\s*\{|function_call": ?\{|tool_(?:call|use)_id": ?"|type": ?"(?:\w+_)?tool_use")'
)
_ANY_TOOLS = re.compile(
    rb"""(?ix) "(?: tool_?(?:calls|uses|invocations)" \s*:\s* \[\s*\{
                  | (?:tool_?(?:call|use|result)|function_?(?:call|response))" \s*:\s* \{\s*"(?!type|\$|descr)
                  | tool_?call_?id" \s*:\s* " | claude_code\.tool_result"
                  | type" \s*:\s* "(?:tool[-_]?(?:call|use|result|invocation))"
                  | type" \s*:\s* "(?:function_call|custom_tool_call|mcp_call|command_execution)"
                  | from" \s*:\s* "(?:function_call|observation)" | method" \s*:\s* "tools/call"
                  | tool(?:_?name)?" \s*:\s* "[^"]*" \s*,\s* "(?:tool_?)?(?:input|args|arguments)" )"""
)
_JSON_LINES = ("jsonl", "ndjson")
_OPENS_A_LOG = re.compile(rb'"(?:role|call_id|resourceSpans|spans|span_id|trace_id|responses_create_params)"')
# JSON, or a logger's time or level before it.
_LOGGED_LINE = re.compile(rb'\{"|\W{0,2}(?:\d\d[-:/\d]|INFO|DEBUG)')
_QUOTED_JSON = re.compile(rb'"\[?\{\\"')
_SPAN_ID = re.compile(rb'"span(?:_id|Id)"')
_OPENS_JSON = re.compile(rb"[\s\0]*(?:\[\s*)*(?:\{|\]|$)")


def may_hold_json(name: str, start: bytes) -> bool:
    """Whether a file that starts so is JSON, or mostly lines of it. Prose that quotes some is not."""
    start = start.removeprefix(codecs.BOM_UTF8)
    if _OPENS_JSON.match(start) or json_ending(name) in _JSON_LINES:
        return True
    lines = (line.rstrip() for line in start.splitlines() if b'{"' in line)
    return 2 * sum(len(line) for line in lines if line.startswith(b"{") or line.endswith(b"}")) > len(start)


def has_text_before_a_log(name: str, start: bytes) -> bool:
    """For a file that `may_hold_json` refused: whether what is meant as JSON tells of tool calls."""
    if json_ending(name) == "json":
        return bool(_ANY_TOOLS.search(start) or _SPAN_ID.search(start))
    return any(_ANY_TOOLS.search(line) for line in start.splitlines() if _LOGGED_LINE.match(line))


def may_be_cut_short(name: str, start: bytes) -> bool:
    """A file with no whole record may yet be a transcript, cut inside its first one."""
    return json_ending(name) in _JSON_LINES or bool(_OPENS_A_LOG.search(start))


def tells_of_tool_calls(lines: Iterable[Line]) -> bool:
    """Whether JSON in no known format looks like an agent's log all the same, or holds one as a string."""
    texts = (text.replace(b'\\"', b'"') if _QUOTED_JSON.search(text) else text for _, text in lines)
    return any(map(_ANY_TOOLS.search, texts))


def first_reader(records: Iterable[Any]) -> ModuleType | None:
    """Messages without tools look the same in every API, so what follows them decides."""
    provisional = None
    for record in records:
        if reader := _reader_of(record):
            if not _is_chat_without_tools(reader, record):
                return reader if reader is openai_responses else provisional or reader
            provisional = reader
    return provisional


class Router:
    """Follows the format through a file in which logs may have been joined."""

    def __init__(self, reader: ModuleType) -> None:
        self.reader = reader
        self.first_line: Line | None = None  # of the log that `reader` is for, once the format has changed

    def starts_another_log(self, number: int, text: bytes) -> bool:
        marker = _MARKERS.get(self.reader)
        is_own = (self.reader is claude_code and text.startswith(_SNAPSHOT)) or (marker and marker in text)
        if is_own or (self.first_line and self.first_line[0] == number):
            return False
        if (reader := _next_reader(self.reader, text)) is self.reader:
            return False
        self.reader, self.first_line = reader, (number, text)
        return True


def _next_reader(current: ModuleType, text: bytes) -> ModuleType:
    try:
        record = msgspec.json.decode(text.removeprefix(codecs.BOM_UTF8))
        if current in _MARKERS and current.recognises(record):
            return current
        other = _reader_of(record) or current
        if other is current or (other is claude_code and _MARKERS[other] not in text):
            return current
        is_item = other is openai_responses or _is_chat_without_tools(other, record)
    except (ValueError, RecursionError):
        return current
    # Codex's oldest rollouts hold bare items.
    takes_items = current is openai_responses or (current is codex and "type" in record)
    return current if is_item and takes_items else other


def _reader_of(record: Any) -> ModuleType | None:
    reader = next((reader for reader in READERS if reader.recognises(record)), None)
    if reader is openai_responses and messages.recognises(record) and _CHAT_TOOLS.search(encode(record)):
        return messages
    return reader


def _is_chat_without_tools(reader: ModuleType, record: Any) -> bool:
    return reader is messages and not _CHAT_TOOLS.search(encode(record))
