"""Finds the conversations in a log of API messages, in whichever shape it was saved."""

from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec

from retrykit.readers import anthropic_messages, openai_chat
from retrykit.readers.records import Records
from retrykit.readers.repair import TOO_DEEP
from retrykit.readers.rows import Conversation, Thread, Unreadable, digest

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_DECODER = msgspec.json.Decoder()


def recognises(record: Any) -> bool:
    return _is_message(record) or bool(_conversations(record))


def read(records: Records) -> list[Thread]:
    log = _Log(records)
    loose = None
    for number, record in records.decode(_DECODER):
        try:
            if _is_message(record):
                loose = loose or log.new_thread()
                log.add_message(loose, number, record, None)
            elif conversations := _conversations(record):
                for messages, fields in conversations:
                    log.add_conversation(number, messages, fields)
            elif record != []:
                records.problems[number] = "neither a message nor a conversation"
        except RecursionError:
            records.problems[number] = TOO_DEEP
    # Plain talk looks the same in every dialect, so it goes by the rest of the file.
    usual = next((thread.format for thread in log.threads if thread.format), "anthropic-messages")
    for thread in log.threads:
        thread.format = thread.format or usual
    return list(log.threads)


class _Log:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.threads: list[Conversation] = []
        self.by_history: defaultdict[str, list[Conversation]] = defaultdict(list)
        self.requested: set[Conversation] = set()  # those that are logged request by request
        self.settled: dict[Conversation, str] = {}  # each one's history up to its latest result
        self.by_settled: dict[str, Conversation] = {}

    def new_thread(self) -> Conversation:
        path = self.records.name
        name = f"{Path(path).name.split('.')[0]}-{digest(path.encode())[:8]}"
        self.threads.append(Conversation(f"{name}#{len(self.threads) + 1}"))
        return self.threads[-1]

    def add_conversation(self, line: int, messages: list[Any], fields: dict[str, Any]) -> None:
        """One that extends an earlier one is its next request, and adds only what is new."""
        histories = list(accumulate(messages, _extended, initial=""))
        thread, known = self.continued(histories)
        if known:
            self.requested.add(thread)
        thread.history = histories[known]
        thread.fields |= fields
        model = fields["model"] if isinstance(fields.get("model"), str) else None
        self.by_history[histories[-1]].append(thread)
        for number, message in enumerate(messages[known:], known + 1):
            results = len(thread.results)
            self.add_message(thread, number if self.records.is_document else line, message, model)
            if len(thread.results) > results:
                self.settled[thread], self.by_settled[thread.history] = thread.history, thread

    def continued(self, histories: list[str]) -> tuple[Conversation, int]:
        """The thread that these messages go on with, and how many of them it has."""
        whole = len(histories) - 1
        for known in range(whole - 1, 0, -1):
            if self.by_history.get(histories[known]):
                return self.by_history[histories[known]].pop(), known
        # Two equal conversations are two, but a request may be sent again, as it was or with another end.
        if (equal := self.by_history.get(histories[whole])) and equal[-1] in self.requested:
            return equal.pop(), whole
        for known in range(whole, 0, -1):
            thread = self.by_settled.get(histories[known])
            if thread and thread in self.requested and self.settled[thread] == histories[known]:
                return thread, known
        return self.new_thread(), 0

    def add_message(self, thread: Conversation, line: int, message: Any, model: str | None) -> None:
        thread.records += 1
        thread.history = _extended(thread.history, message)
        try:
            if not _is_message(message):
                raise Unreadable("not a message: it has no known role")
            reader = openai_chat if openai_chat.recognises(message) else anthropic_messages
            reader.add_message(thread, line, message, model)
        except Unreadable as error:
            self.records.problems[line] = str(error)
        except msgspec.ValidationError as error:
            self.records.problems[line] = f"a message of an unexpected shape: {error}"


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    has_content = bool(value.keys() & {"content", "tool_calls", "function_call"})
    return (value.get("role") in _ROLES and has_content) or openai_chat.is_response(value)


def _conversations(value: Any, *, inner: bool = False) -> list[tuple[list[Any], dict[str, Any]]]:
    """Each list of messages in a value, with the fields beside it."""
    if isinstance(value, list):
        if any(map(_is_message, value)):
            return [(value, {})]
        return [] if inner else [found for item in value for found in _conversations(item, inner=True)]
    if not isinstance(value, dict):
        return []
    request = value["request"] if isinstance(value.get("request"), dict) else value
    messages = request.get("messages", request.get("traj"))
    if not isinstance(messages, list) or not any(map(_is_message, messages)):
        return []
    response = value.get("response")
    fields = {name: field for name, field in (value | request).items() if not isinstance(field, list | dict)}
    return [([*messages, response] if _is_message(response) else messages, fields)]


def _extended(history: str, message: Any) -> str:
    """A digest of what stays the same when a message is sent again: not cache marks, not usage."""
    if not _is_message(message):
        return digest(history.encode())
    message = openai_chat.unwrapped(message)
    outline = [history, message.get("role"), message.get("tool_call_id")]
    # A system prompt often holds the time of day, and old results are often trimmed.
    if message.get("role") in ("user", "assistant"):
        for field in (message.get("content"), message.get("tool_calls")):
            outline += filter(None, map(_gist, field if isinstance(field, list) else [field]))
    return digest(msgspec.json.encode(outline, order="sorted"))


def _gist(part: Any) -> Any:
    match part:
        case {"function": {"name": name, "arguments": arguments}} | {"name": name, "input": arguments}:
            return [part.get("id"), name, arguments]
        case dict():
            return part.get("tool_use_id") or part.get("text")
    return part
