"""Logs of messages with a role, as Anthropic's Messages API and OpenAI's Chat Completions have them."""

import re
from itertools import dropwhile
from typing import Any

import msgspec

from retrykit.readers.api import anthropic_messages, openai_chat
from retrykit.readers.api.anthropic_messages import holds_results
from retrykit.readers.api.blocks import API_IDS
from retrykit.readers.api.conversations import ConversationReader, Dialect
from retrykit.readers.api.items import is_unique, parsed
from retrykit.readers.records import Records
from retrykit.readers.rows import Conversation, Thread, Unreadable, digest

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ADVICE = "make a table with a row per call, and give it to rk.from_calls"
# How Bedrock's Converse, Vercel's AI SDK and others mark a call or a result: as a key, or as a type.
_OTHER_DIALECT = re.compile(r"tool(?:Use|Result|Calls?|Invocations|_call|-.+)|function(?:Call|Response)")


def recognises(record: Any) -> bool:
    return _is_message(record) or any(found.messages for found in DIALECT.conversations(record))


def read(records: Records, default_format: str = "anthropic-messages") -> list[Thread]:
    threads = _Reader(records).read()
    # Messages without tools look the same in every API, so the rest of the file decides their format.
    usual = next((thread.format for thread in threads if thread.format), default_format)
    for thread in threads:
        thread.format = thread.format or usual
        if line := _unpaired_at(thread):
            records.problems.setdefault(line, f"calls and results that could not be paired: {_ADVICE}")
    return list(threads)


def _is_standard(value: Any) -> bool:
    has_content = isinstance(value, dict) and bool(value.keys() & {"content", "tool_calls", "function_call"})
    return (has_content and value.get("role") in _ROLES) or openai_chat.is_response(value)


def _is_message(value: Any) -> bool:
    return _is_standard(value) or (isinstance(value, dict) and "role" in value and holds_results(value))


def _uses_tools(message: Any) -> bool:
    return _is_message(message) and bool(message.get("tool_calls") or holds_results(message))


def _first_unique_id(message: Any) -> str | None:
    match message:
        case {"tool_calls": [{"id": str(call_id)}, *_]} if is_unique(call_id):
            return call_id
    return None


def _extended(history: str, message: Any, *, exactly: bool = False) -> str:
    """A digest of a history and its next message.

    By default it allows for clients that space arguments anew, trim texts, or drop the text beside a call.
    Keys are made with `exactly`. Archives hold them, so that digest can never change.
    """
    if not _is_standard(message):
        return digest(history.encode())
    message = openai_chat.unwrapped(message)
    said = _gists(message)
    if not exactly:
        calls = [gist for gist in said if isinstance(gist, list) and len(gist) == 3]
        text = "".join("".join(map(str, said)).split())
        said = [[call_id, name, parsed(arguments or {})] for call_id, name, arguments in calls] or [text]
    outline = [history, message.get("role"), message.get("tool_call_id"), *said]
    return digest(msgspec.json.encode(outline, order="sorted"))


def _gists(message: dict[str, Any]) -> list[Any]:
    """What stays the same when a message is sent again. System prompts and results often do not."""
    if message.get("role") not in ("user", "assistant"):
        return []
    fields = (message.get("content"), message.get("tool_calls"))
    parts = (part for field in fields for part in (field if isinstance(field, list) else [field]))
    return list(filter(None, map(_gist, parts)))


def _gist(part: Any) -> Any:
    match part:
        case {"function": {"name": name, "arguments": arguments}} | {"name": name, "input": arguments}:
            return [part.get("id"), name, arguments]
        case dict():
            return part.get("tool_use_id") or part.get("text")
    return part


DIALECT = Dialect(
    lists=("messages", "traj"),
    is_message=_is_message,
    is_response=openai_chat.is_response,
    is_reply=_is_message,
    uses_tools=_uses_tools,
    extended=_extended,
    first_unique_id=_first_unique_id,
)


class _Reader(ConversationReader):
    dialect = DIALECT

    def add_message(self, thread: Conversation, line: int, message: Any, history: str) -> None:
        thread.records += 1
        thread.history = _extended(thread.history, message, exactly=True)
        if not _is_message(message):
            raise Unreadable("not a message: it has no known role")
        turns = len(thread.turns)
        is_openai = openai_chat.recognises(message) and not holds_results(message)
        (openai_chat if is_openai else anthropic_messages).add_message(thread, line, message)
        for turn in thread.turns[turns:]:
            turn.history = history
        if not message.get("tool_calls") and (mark := _other_dialect(message)):
            raise Unreadable(f"a tool's call or result in an unknown dialect (`{mark}`): {_ADVICE}")


def _other_dialect(message: dict[str, Any]) -> str | None:
    if message.get("tool_call_id") and message.get("role") not in ("tool", "function"):
        return "tool_call_id"
    lists = (found for name in ("content", "parts") if isinstance(found := message.get(name), list))
    parts = [message, *(part for parts in lists for part in parts if isinstance(part, dict))]
    marks = (str(value) if key == "type" else key for part in parts for key, value in part.items() if value)
    return next(filter(_OTHER_DIALECT.fullmatch, marks), None)


def _unpaired_at(thread: Thread) -> int | None:
    """The line of the first call or result, if something came back to the model but no call has a result."""
    first = next(iter(thread.calls.values()), None)
    if first is None:  # only the API's own ids can lead to a call in another file
        lost = (result for result in thread.results.values() if not result.call_id.startswith(API_IDS))
        return next((result.result_line for result in lost), None)
    later = list(dropwhile(lambda turn: turn.key != first.turn_key, thread.turns))[1:]
    if not (thread.results or (later and later[0].new_prompts)):
        return None
    answered = {result.call_id for result in thread.results.values()}
    return None if any(call.call_id in answered for call in thread.calls.values()) else first.line
