"""Finds the conversations in a log of API messages, in whichever shape it was saved."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, dropwhile
from pathlib import Path
from typing import Any

import msgspec

from retrykit.readers.api import anthropic_messages, openai_chat
from retrykit.readers.api.anthropic_messages import holds_results
from retrykit.readers.api.blocks import API_IDS
from retrykit.readers.api.histories import extended, is_standard, loosely_extended
from retrykit.readers.records import Records
from retrykit.readers.repair import TOO_DEEP
from retrykit.readers.rows import Conversation, Thread, Unreadable, digest

_MOST_LEVELS = 4  # of objects and lists around the object that holds a conversation
_ADVICE = "make a table with a row per call, and give it to rk.from_calls"
# How Bedrock's Converse, Vercel's AI SDK and others mark a call or a result: as a key, or as a type.
_OTHER_DIALECT = re.compile(r"tool(?:Use|Result|Calls?|Invocations|_call|-.+)|function(?:Call|Response)")
_DECODER = msgspec.json.Decoder()


def recognises(record: Any) -> bool:
    return _is_message(record) or bool(_conversations(record))


def read(records: Records) -> list[Thread]:
    threads = Log(records).read()
    # Plain talk looks the same in every dialect, so it goes by the rest of the file.
    usual = next((thread.format for thread in threads if thread.format), "anthropic-messages")
    for thread in threads:
        thread.format = thread.format or usual
        if line := _unpaired_at(thread):
            records.problems.setdefault(line, f"calls and results that could not be paired: {_ADVICE}")
    return list(threads)


def _unpaired_at(thread: Thread) -> int | None:
    """The line of the first call or result, if something came back to the model but no call has a result."""
    first = next(iter(thread.calls.values()), None)
    if first is None:  # only the API's own ids can lead to a call in another file
        return next(
            (r.result_line for r in thread.results.values() if not r.call_id.startswith(API_IDS)), None
        )
    later = list(dropwhile(lambda turn: turn.key != first.turn_key, thread.turns))[1:]
    if not (thread.results or (later and later[0].new_prompts)):
        return None
    answered = {result.call_id for result in thread.results.values()}
    return None if any(call.call_id in answered for call in thread.calls.values()) else first.line


def _is_message(value: Any) -> bool:
    has_role = isinstance(value, dict) and "role" in value
    return is_standard(value) or (has_role and holds_results(value))


def _other_dialect(message: dict[str, Any]) -> str | None:
    if message.get("tool_call_id") and message.get("role") not in ("tool", "function"):
        return "tool_call_id"
    lists = (found for name in ("content", "parts") if isinstance(found := message.get(name), list))
    parts = [message, *(part for parts in lists for part in parts if isinstance(part, dict))]
    marks = (str(value) if key == "type" else key for part in parts for key, value in part.items() if value)
    return next(filter(_OTHER_DIALECT.fullmatch, marks), None)


def _conversations(value: Any) -> list[tuple[list[Any], dict[str, Any]]]:
    """Each list of messages in a value, with the fields beside it."""
    if found := _own_conversation(value):
        return [found]
    if isinstance(value, list) and (listed := list(filter(None, map(_own_conversation, value)))):
        return listed
    # Deeper down, as in an evaluation's results, talk with no tool at all may be no log but a prompt.
    nested = list(_nested(value, {}, _MOST_LEVELS))
    return nested if any(_uses_tools(message) for messages, _ in nested for message in messages) else []


def _own_conversation(value: Any) -> tuple[list[Any], dict[str, Any]] | None:
    if isinstance(value, list):
        return (value, {}) if any(map(_is_message, value)) else None
    if not isinstance(value, dict):
        return None
    request = value["request"] if isinstance(value.get("request"), dict) else value
    messages = request.get("messages", request.get("traj"))
    if not isinstance(messages, list) or not any(map(_is_message, messages)):
        return None
    response = value.get("response")
    return [*messages, response] if _is_message(response) else messages, _fields(value | request)


def _nested(value: Any, outer: dict[str, Any], levels: int) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    if isinstance(value, dict) and (found := _own_conversation(value)):
        yield found[0], outer | found[1]
    elif levels and isinstance(value, list):
        for item in value:
            yield from _nested(item, outer, levels - 1)
    elif levels and isinstance(value, dict) and "type" not in value:  # a typed record is another format's
        fields = outer | _fields(value)
        for item in value.values():
            yield from _nested(item, fields, levels - 1)


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    """Its own scalars, and those of the objects in it under names such as `task.id`."""
    objects = {name: value for name, value in record.items() if isinstance(value, dict)}
    inner = {f"{name}.{key}": field for name, value in objects.items() for key, field in value.items()}
    return {name: field for name, field in (inner | record).items() if not isinstance(field, list | dict)}


def _uses_tools(message: Any) -> bool:
    return _is_message(message) and bool(message.get("tool_calls") or holds_results(message))


class Log:
    """Sorts a file's messages into conversations. The Responses API's reader has the same to do for items."""

    thread_type: type[Conversation] = Conversation
    is_message = staticmethod(_is_message)
    is_response = staticmethod(openai_chat.is_response)
    conversations_in = staticmethod(_conversations)
    extended = staticmethod(loosely_extended)

    def __init__(self, records: Records) -> None:
        self.records = records
        self.threads: list[Conversation] = []
        self.by_history: defaultdict[str, list[Conversation]] = defaultdict(list)
        self.requested: set[Conversation] = set()  # those that are logged request by request
        self.settled: dict[Conversation, str] = {}  # each one's history up to its latest result
        self.by_settled: dict[str, Conversation] = {}
        self.exact: dict[tuple[Conversation, str], str] = {}  # for each of these loose digests

    def read(self) -> list[Conversation]:
        loose = None
        asked: tuple[list[Any], dict[str, Any]] | None = None
        for number, record in self.records.decode(_DECODER):
            request, asked = asked, None
            try:
                if request and self.is_response(record):  # each was logged on a line of its own
                    self.add_conversation(number, [*request[0], record], request[1])
                elif self.is_message(record):
                    loose = self.named_by(record) or loose or self.new_thread()
                    self.add_message(loose, number, record, None)
                elif conversations := self.conversations_in(record):
                    for messages, fields in conversations:
                        self.add_conversation(number, messages, fields)
                    asked = None if self.is_response(messages[-1]) else conversations[-1]
                elif record != []:
                    self.records.problems[number] = "neither a message nor a conversation"
            except RecursionError:
                self.records.problems[number] = TOO_DEEP
        return self.threads

    def named_by(self, fields: dict[str, Any]) -> Conversation | None:
        """The thread that a request goes on with, in an API that keeps the history itself."""
        return None

    def new_thread(self) -> Conversation:
        path = self.records.name
        name = f"{Path(path).name.split('.')[0]}-{digest(path.encode())[:8]}"
        self.threads.append(self.thread_type(f"{name}#{len(self.threads) + 1}"))
        return self.threads[-1]

    def add_conversation(self, line: int, messages: list[Any], fields: dict[str, Any]) -> None:
        """One that extends an earlier one is its next request, and adds only what is new."""
        histories = list(accumulate(messages, self.extended, initial=""))
        thread, known = self.continued(histories)
        thread = thread or self.named_by(fields) or self.new_thread()
        if known:
            self.requested.add(thread)
            thread.history = self.exact.get((thread, histories[known]), "")
        thread.fields |= fields
        model = fields["model"] if isinstance(fields.get("model"), str) else None
        self.by_history[histories[-1]].append(thread)
        for number, message in enumerate(messages[known:], known + 1):
            results = len(thread.results)
            self.add_message(thread, number if self.records.is_document else line, message, model)
            self.exact[thread, histories[number]] = thread.history
            if len(thread.results) > results:
                self.settled[thread], self.by_settled[histories[number]] = histories[number], thread

    def continued(self, histories: list[str]) -> tuple[Conversation | None, int]:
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
        return None, 0

    def add_message(self, thread: Conversation, line: int, message: Any, model: str | None) -> None:
        thread.records += 1
        thread.history = extended(thread.history, message)
        try:
            if not _is_message(message):
                raise Unreadable("not a message: it has no known role")
            is_openai = openai_chat.recognises(message) and not holds_results(message)
            (openai_chat if is_openai else anthropic_messages).add_message(thread, line, message, model)
            if not message.get("tool_calls") and (mark := _other_dialect(message)):
                raise Unreadable(f"a tool's call or result in an unknown dialect (`{mark}`): {_ADVICE}")
        except Unreadable as error:
            self.records.problems[line] = str(error)
        except msgspec.ValidationError as error:
            self.records.problems[line] = f"a message of an unexpected shape: {error}"
