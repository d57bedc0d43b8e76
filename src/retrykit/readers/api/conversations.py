"""Finds the conversations in a log of API messages or items, in whichever shape it was saved."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, takewhile
from operator import attrgetter, eq
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from retrykit.readers.records import ANY_JSON, Records
from retrykit.readers.repair import TOO_DEEP
from retrykit.readers.rows import Conversation, Unreadable, digest

_REQUESTS = ("request", "responses_create_params")
_INSTRUCTIONS = ("system", "developer")
_MOST_LEVELS = 4  # of objects and lists around the object that holds a conversation
_MOST_AT_ONCE = 32  # conversations whose requests may take turns in one log


class Saved(NamedTuple):
    """A conversation as its log has it."""

    messages: list[Any]
    fields: dict[str, Any]  # what the log keeps beside them


class Dialect(NamedTuple):
    """How one API's conversations look."""

    lists: tuple[str, ...]  # the names that a list of messages is kept under
    is_message: Callable[[Any], bool]
    is_response: Callable[[Any], bool]  # a whole response, which may have a line of its own
    is_reply: Callable[[Any], bool]  # what may be kept under `response`
    uses_tools: Callable[[Any], bool]
    extended: Callable[[str, Any], str]  # a digest of a history and its next message
    first_unique_id: Callable[[Any], str | None] = lambda _: None  # of a message's calls

    def conversations(self, value: Any) -> list[Saved]:
        if found := self._conversation(value):
            return [found]
        listed = list(filter(None, map(self._conversation, value))) if isinstance(value, list) else []
        if any(found.messages for found in listed):
            return listed
        # Deeper down, as in an evaluation's results, talk with no tool at all may be no log but a prompt.
        nested = list(self._nested(value, {}, _MOST_LEVELS))
        return nested if any(self.uses_tools(each) for found in nested for each in found.messages) else []

    def _conversation(self, value: Any) -> Saved | None:
        """A list of messages, or a record that holds one and perhaps the response to it."""
        if isinstance(value, list):
            return Saved(value, {}) if not value or any(map(self.is_message, value)) else None
        if not isinstance(value, dict):
            return None
        request = next((value[name] for name in _REQUESTS if isinstance(value.get(name), dict)), value)
        name = next((name for name in self.lists if name in request), None)
        asked = request.get(name)
        if name == "input" and not isinstance(asked, list):
            asked = [{"role": "user", "content": asked}]
        messages = list(asked) if isinstance(asked, list) else []
        response: Any = value.get("response")
        if response is None and "output" in value:
            response = {name: field for name, field in value.items() if name != "input"}
        if self.is_reply(response):
            messages.append(response)
            if previous := response.get("previous_response_id"):
                request = {"previous_response_id": previous} | request
        is_conversation = asked == [] or any(map(self.is_message, messages))
        return Saved(messages, _fields(value | request)) if is_conversation else None

    def _nested(self, value: Any, outer: dict[str, Any], levels: int) -> Iterator[Saved]:
        if isinstance(value, dict) and (found := self._conversation(value)):
            yield Saved(found.messages, outer | found.fields)
        elif levels and isinstance(value, list):
            for item in value:
                yield from self._nested(item, outer, levels - 1)
        elif levels and isinstance(value, dict) and "type" not in value:  # a typed record is another format's
            fields = outer | _fields(value)
            for item in value.values():
                yield from self._nested(item, fields, levels - 1)


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    """Its own scalars, and those of the objects in it under names such as `task.id`."""
    objects = {name: value for name, value in record.items() if isinstance(value, dict)}
    inner = {f"{name}.{key}": field for name, value in objects.items() for key, field in value.items()}
    return {name: field for name, field in (inner | record).items() if not isinstance(field, list | dict)}


class ConversationReader(ABC):
    """Sorts a file's messages into conversations. Each API has a subclass that reads a message."""

    dialect: Dialect
    thread_type: type[Conversation] = Conversation

    def __init__(self, records: Records) -> None:
        self.records = records
        self.threads: list[Conversation] = []
        # For logs with a request a line, by digests of history:
        self.by_history: defaultdict[str, list[Conversation]] = defaultdict(list)
        self.by_answered: dict[str, Conversation] = {}  # by the history up to a result
        self.last_answered: dict[Conversation, str] = {}
        self.exact: dict[tuple[Conversation, str], str] = {}  # the thread's own digest at each point
        self.continued_threads: set[Conversation] = set()
        self.recent: dict[Conversation, list[Any]] = {}  # the last request of each of the latest threads
        self.reuses_ids = False  # whether one id has stood for different calls
        # For logs with a message a line:
        self.current: Conversation | None = None
        self.current_history = ""
        self.opening: dict[str, Any] = {}
        self.held: list[tuple[int, Any]] = []  # instructions wait until the next line shows whose they are

    @abstractmethod
    def add_message(self, thread: Any, line: int, message: Any, history: str) -> None:
        """`history` is the dialect's digest of the conversation up to and with this message."""

    def named_by(self, fields: dict[str, Any]) -> Conversation | None:
        """The thread that a request goes on with, in an API that keeps the history itself."""
        return None

    def read(self) -> list[Conversation]:
        dialect, unanswered = self.dialect, None
        for number, record in self.records.decode(ANY_JSON):
            request, unanswered = unanswered, None
            try:
                if request and dialect.is_response(record):  # each was logged on a line of its own
                    self._add_conversation(number, [*request.messages, record], request.fields)
                elif dialect.is_message(record):
                    self.held.append((number, record))
                    if record.get("role") not in _INSTRUCTIONS:
                        self._add_held_lines()
                elif conversations := dialect.conversations(record):
                    for found in conversations:
                        self._add_conversation(number, *found)
                    if found.messages and not dialect.is_response(found.messages[-1]):
                        unanswered = found
                else:
                    self.records.problems[number] = "neither a message nor a conversation"
            except RecursionError:
                self.records.problems[number] = TOO_DEEP
        if self.held:
            self._add_held_lines()
        return self.threads

    def _new_thread(self) -> Conversation:
        path = self.records.name
        name = f"{Path(path).name.split('.')[0]}-{digest(path.encode())[:8]}"
        self.threads.append(self.thread_type(f"{name}#{len(self.threads) + 1}"))
        return self.threads[-1]

    def _add(self, thread: Conversation, line: int, message: Any, history: str) -> None:
        try:
            self.add_message(thread, line, message, history)
        except Unreadable as error:
            self.records.problems[line] = str(error)
        except msgspec.ValidationError as error:
            self.records.problems[line] = f"a message of an unexpected shape: {error}"

    def _add_held_lines(self) -> None:
        """Add a message that has a line of its own, with the instructions that came before it."""
        lines, self.held = self.held, []
        first, last = lines[0][1], lines[-1][1]
        thread = self.named_by(_fields(last)) or (None if self._opens(first, last) else self.current)
        if thread is None:
            thread, self.current_history, self.opening = self._new_thread(), "", first
        self.current = thread
        for line, message in lines:
            self.current_history = self.dialect.extended(self.current_history, message)
            self._add(thread, line, message, self.current_history)

    def _opens(self, first: dict[str, Any], then: dict[str, Any]) -> bool:
        """A system prompt opens a conversation, but a reminder in the middle of the agent's work does not."""
        is_prompt = first is not then and first["role"] in ("system", self.opening.get("role"))
        return is_prompt and (then.get("role") == "user" or first == self.opening)

    def _add_conversation(self, line: int, messages: list[Any], fields: dict[str, Any]) -> None:
        """One that extends an earlier one is its next request, and adds only what is new."""
        histories = list(accumulate(messages, self.dialect.extended, initial=""))
        thread, known = self._continued(histories)
        if thread:
            thread.history = self.exact.get((thread, histories[known]), thread.history)
        else:
            thread, known = self._overlapped(messages)
        thread = thread or self.named_by(fields) or self._new_thread()
        if known:
            self.continued_threads.add(thread)
        self.recent.pop(thread, None)
        self.recent[thread] = messages
        if len(self.recent) > _MOST_AT_ONCE:
            del self.recent[next(iter(self.recent))]
        thread.fields |= fields
        self.by_history[histories[-1]].append(thread)
        for number, message in enumerate(messages[known:], known + 1):
            results, history = len(thread.results), histories[number]
            self._add(thread, number if self.records.is_document else line, message, history)
            self.exact[thread, history] = thread.history
            if len(thread.results) > results:
                self.last_answered[thread], self.by_answered[history] = history, thread

    def _continued(self, histories: list[str]) -> tuple[Conversation | None, int]:
        """The thread that these messages go on with, and how many of them it has."""
        whole = len(histories) - 1
        for known in range(whole - 1, 0, -1):
            if self.by_history.get(histories[known]):
                return self.by_history[histories[known]].pop(), known
        # Two equal conversations are two, but a request may be sent again, as it was or with another end.
        if (equal := self.by_history.get(histories[whole])) and equal[-1] in self.continued_threads:
            return equal.pop(), whole
        for known in range(whole, 0, -1):
            thread = self.by_answered.get(histories[known])
            if thread in self.continued_threads and self.last_answered[thread] == histories[known]:
                return thread, known
        return None, 0

    def _overlapped(self, messages: list[Any]) -> tuple[Conversation | None, int]:
        """As `_continued`, for a client that drops old messages or ends each request with a new note.

        The first call must be in a recent request. In real evaluations, separate conversations share
        ids: once that has been seen, nothing new may come before the call, not even a summary.
        """
        id_of, uses_tools = self.dialect.first_unique_id, self.dialect.uses_tools
        start = next((number for number, message in enumerate(messages) if id_of(message)), None)
        if start is None:
            return None, 0
        call_id, gist = id_of(messages[start]), partial(self.dialect.extended, "")
        for thread, sent in reversed(self.recent.items()):
            if call_id not in map(attrgetter("call_id"), thread.calls.values()):
                continue
            at = next((number for number, message in enumerate(sent) if id_of(message) == call_id), None)
            if at is None:
                continue
            if gist(sent[at]) != gist(messages[start]):
                self.reuses_ids = True
                continue
            old, new = list(map(gist, sent)), list(map(gist, messages))
            if self.reuses_ids and not set(new[:start]) <= set(old):
                continue
            shared = len(list(takewhile(bool, map(eq, old[at:], new[start:]))))
            goes_on = thread in self.continued_threads or any(map(uses_tools, messages[start + shared :]))
            if goes_on and not any(map(uses_tools, sent[at + shared :])):
                return thread, start + shared
        return None, 0
