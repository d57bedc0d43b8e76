"""Logs of OpenAI's Responses API: lists of items, whole responses, and requests with their responses."""

from typing import Any

import msgspec

from retrykit.readers.api import items
from retrykit.readers.api.conversations import ConversationReader, Dialect
from retrykit.readers.api.items import Item, Usage, output_text, parsed
from retrykit.readers.records import Records
from retrykit.readers.rows import Conversation, Thread, Turn, Unreadable, digest, encode

_LISTS = ("input", "items", "messages")
_BY_THE_CLIENT = ("function_call_output", "custom_tool_call_output")


class _Response(msgspec.Struct):
    output: list[Item]
    id: str | None = None
    model: str | None = None
    status: str | None = None
    service_tier: str | None = None
    incomplete_details: dict[str, str | None] | None = None
    usage: Usage | None = None
    created_at: float | None = None
    completed_at: float | None = None


def recognises(record: Any) -> bool:
    """Only by what no other API writes: a plain message looks the same in all of them."""
    lists = [[record]] if _is_entry(record) else [found.messages for found in _DIALECT.conversations(record)]
    return any(_is_response(entry) or _is_item(entry) for entries in lists for entry in entries)


def read(records: Records) -> list[Thread]:
    threads: list[Any] = _Reader(records).read()
    for thread in threads:
        thread.end_response()
        records.problems |= thread.problems
    return threads


def _is_item(value: Any) -> bool:
    match value:
        case {"role": _, "content": [{"type": "input_text" | "output_text"}, *_]}:
            return True
        case {"type": "reasoning", "summary": _} | {"type": str(), "server_label": _}:
            return True
        case {"type": str(kind)} if kind != "tool_call" and value.keys() & {"call_id", "status"}:
            return kind.endswith(("_call", "_call_output"))
    return False


def _is_response(value: Any) -> bool:
    match value:
        case {"output": list(output)} if not value.keys() & {"call_id", "input", "type"}:
            return value.get("object") == "response" or any(map(_is_item, output))
    return False


def _is_entry(value: Any) -> bool:
    """Whether this is an item, a plain message or a whole response."""
    if not isinstance(value, dict):
        return False
    is_typed = "type" in value and not value.keys() & {"response", *_LISTS}
    return is_typed or "role" in value or _is_item(value) or _is_response(value)


def _has_ended(value: Any) -> bool:
    return _is_response(value) and value.get("status") not in ("queued", "in_progress")


def _uses_tools(entry: Any) -> bool:
    return _is_response(entry) or (_is_item(entry) and "role" not in entry)


def _extended(history: str, message: Any) -> str:
    """A digest of what stays the same when an entry is sent again. Reasoning and prompts may not."""
    for item in message["output"] if _is_response(message) else [message]:
        match item:
            case {"role": "user" | "assistant" as role, "content": content}:
                history = digest(encode([history, role, output_text(content)[0]]))
            case {"call_id": str(call_id)}:
                history = digest(encode([history, call_id, item.get("name"), parsed(item.get("arguments"))]))
    return history


_DIALECT = Dialect(
    lists=_LISTS,
    is_message=_is_entry,
    is_response=_is_response,
    is_reply=_has_ended,
    uses_tools=_uses_tools,
    extended=_extended,
)


class _Thread(Conversation):
    def __init__(self, session_id: str) -> None:
        super().__init__(session_id, None, "openai-responses")
        self.problems: dict[int | None, str] = {}
        self.waiting: list[tuple[int, Item]] = []  # the items of a response that may not have ended
        self.approvals: set[str | None] = set()

    def add(self, line: int, entry: Any) -> None:
        self.records += 1
        if _is_response(entry):
            self.end_response()
            response = msgspec.convert(entry, _Response, strict=False)
            response.output = response.output or ([Item("reasoning")] if response.usage else [])
            for item in response.output:
                # Some frameworks save a whole run as one response, whose usage then goes to its last turn.
                self.add_item(line, item, response, is_inside=item.type not in _BY_THE_CLIENT)
            self.end_response(response)
            if self.turns and response.output:
                items.note_usage(self.turns[-1], response.usage or Usage())
                details = response.incomplete_details or {}
                self.turns[-1].stop_reason = details.get("reason") or response.status
        else:
            self.add_item(line, msgspec.convert(entry, Item, strict=False))

    def add_item(
        self, line: int, item: Item, response: _Response | None = None, *, is_inside: bool = False
    ) -> None:
        if is_inside or item.is_from_model:
            self.waiting.append((line, item))
            return
        self.end_response(response)
        self.history = _extended(self.history, {"role": item.role, "content": item.content})
        if item.role == "user":
            self.hear(None, from_person=True)
        self.compacted |= item.type == "compaction"
        self.add_result(line, item)

    def end_response(self, response: _Response | None = None) -> None:
        said, self.waiting = self.waiting, []
        if not said:
            return
        self.history = digest(encode([self.history, [(item.call_id, item.arguments) for _, item in said]]))
        first = next((items.unique_key(item) or "" for _, item in said if item.is_call), None)
        is_unique = bool(first) and first not in self.calls
        api_id = response.id if response and items.is_unique(response.id or "") else None
        turn = self.respond(said[0][0], first, is_unique=is_unique, message_id=api_id)
        if response:
            turn.model, turn.service_tier = response.model or turn.model, response.service_tier
            turn.at = items.time_of(response.completed_at or response.created_at)
        for index, (line, item) in enumerate(said):
            try:
                self.add_response_item(line, item, turn, f"{turn.key} {index}")
            except Unreadable as error:
                self.problems[line] = str(error)

    def add_response_item(self, line: int, item: Item, turn: Turn, fallback_key: str) -> None:
        call_id = item.approval_request_id
        if item.is_call and call_id not in self.approvals:
            key = items.unique_key(item)
            key = key if key and key not in self.calls else fallback_key
            call_id = items.add_call(self, key, turn, line, item, turn.at).call_id
            if item.type == "mcp_approval_request":
                self.approvals.add(call_id)
        if item.is_hosted and call_id:
            items.add_hosted_result(self, line, call_id, item)
        else:
            self.add_result(line, item)

    def add_result(self, line: int, item: Item) -> None:
        if item.approve is False and (request := item.approval_request_id):
            self.answer(line, request, "Not approved", True, denial="user-rejected")
        call_id = item.call_id or item.id  # a local shell's output has only the latter
        if not (item.is_output and call_id):
            return
        if not self.calls and self.fields.get("previous_response_id"):
            self.problems[line] = "a result whose call is in another file: join the run's files, in order"
        failed, code = _outcome(item)
        text, other = output_text(item.output or item.result or item.tools)
        self.answer(line, call_id, text, failed, other=other, exit_code=code)


class _Reader(ConversationReader):
    dialect = _DIALECT
    thread_type = _Thread

    def __init__(self, records: Records) -> None:
        super().__init__(records)
        self.by_id: dict[str, Conversation] = {}  # of a response, or of a conversation that OpenAI keeps

    def named_by(self, fields: dict[str, Any]) -> Conversation | None:
        return self.by_id.get(str(fields.get("previous_response_id"))) or self.by_id.get(_kept_as(fields))

    def add_message(self, thread: _Thread, line: int, message: Any, history: str) -> None:
        response_id = str(message.get("id") or "") if _has_ended(message) else ""
        if self.by_id.get(response_id) is thread and items.is_unique(response_id):
            return  # it was logged twice
        self.by_id |= dict.fromkeys(filter(None, [response_id, _kept_as(thread.fields)]), thread)
        thread.add(line, message)


def _kept_as(fields: dict[str, Any]) -> str:
    return str(fields.get("conversation.id") or fields.get("conversation") or "")


def _outcome(item: Item) -> tuple[bool | None, int | None]:
    """Whether a call failed, and its exit code. For most tools, `completed` does not mean success."""
    if item.type == "shell_call_output" and isinstance(item.output, list):
        for command in item.output:
            match command:
                case {"outcome": {"type": "timeout"}}:
                    return True, None
                case {"outcome": {"exit_code": int(code)}} if code:
                    return True, code
        return False, None
    if item.status == "failed":
        return True, None
    return False if item.type == "apply_patch_call_output" else None, None
