"""A thread that is logged a block a line, as both Claude Code and its stream-json output do."""

import json
from typing import Any

from retrykit.readers.api.blocks import (
    API_IDS,
    USES,
    Block,
    Message,
    add_call,
    add_result,
    context_size,
    note_response,
    turn_context_size,
)
from retrykit.readers.claude import notices
from retrykit.readers.rows import OUTCOME, PLACEHOLDER, Result, Thread, Turn

# Claude Code's own tools that flag every failure, and whose other results only show files or confirm.
_TRUSTED = frozenset({"Read", "Grep", "Glob", "Edit", "MultiEdit", "Write", "NotebookEdit", "TodoWrite"})


class EventThread(Thread):
    format: str

    def __init__(self, format: str, session_id: str, agent_id: str | None) -> None:
        super().__init__(session_id, agent_id, format)
        self.tasks: dict[str | None, str] = {}  # the id of background work -> the call that started it
        self._turns_by_id: dict[str | None, Turn] = {}
        self._latest: Turn | None = None
        self._latest_calls: dict[str, bool] = {}  # the latest turn's call ids, and whether answered

    def note_line(self, path: str, line: int, at: str | None, uuid: str | None) -> str:
        """Count a line, and return its stamp: the same in a copy, but not in a line that reuses its ids."""
        self.records += 1
        if at and at > self.ended_at:
            self.ended_at = at
        return at or uuid or f"{path}:{line}"

    def assistant(self, line: int, message: Message, at: str | None, stamp: str) -> None:
        """Add one line of a response."""
        message_id, blocks = message.id, message.content
        if not isinstance(blocks, list):
            blocks = []
        if message.model == "<synthetic>" and all(block.type != "tool_use" for block in blocks):
            return
        turn = self._turns_by_id.get(message_id)
        if turn is None or (turn.key != message_id and not self._goes_on(turn, message, blocks)):
            is_own_key = turn is None and message_id and message_id.startswith("msg_")
            key = message_id if message_id and is_own_key else f"{message_id} {stamp}"
            turn = self._turns_by_id[message_id] = self._latest = self.start_turn(key, line)
            turn.model, self._latest_calls = message.model, {}
        elif turn is not self._latest:  # history written again, and with it its prompts
            self._latest, self.new_prompts, self.compacted = turn, 0, False
        if at:
            turn.at = at
        note_response(turn, message)
        for block in blocks:
            kind = block.type
            if kind == "text" or kind == "thinking":
                continue
            if kind in USES:
                self._add_use(line, turn, block, message, at, stamp)
            elif kind.endswith("tool_result"):
                add_result(self, line, block, at, key=(block.tool_use_id, stamp))

    def _add_use(
        self, line: int, turn: Turn, use: Block, message: Message, at: str | None, stamp: str
    ) -> None:
        call_id, message_id = use.id or "", message.id
        key = f"{call_id} {message_id}"
        if not (message_id and message_id.startswith("msg_") and call_id.startswith(API_IDS)):
            key = f"{key} {stamp} {[block is use for block in message.content or ()].index(True)}"
            if use.type == "tool_use" and use.id is not None and use.name and not self._latest_calls:
                self._rename(turn, key)
            self.trusted.discard(call_id)
        add_call(self, key, turn, self.format, line, use, at)
        if use.type == "tool_use":  # the API runs the others within the response
            self._latest_calls[call_id] = False
        if use.name in _TRUSTED:
            self.trusted.add(call_id)

    def user(
        self,
        line: int,
        content: str | list[Block] | None,
        at: str | None,
        stamp: str,
        is_meta: bool,
        denial: str | None = None,
    ) -> str | None:
        """Add a line of results or of speech, and return the id of the call that it answers."""
        call_id = None
        for index, block in enumerate(content) if isinstance(content, list) else ():
            if block.type == "tool_result":
                call_id = block.tool_use_id
                key = call_id, stamp, index, self._latest and self._latest.key
                result = add_result(self, line, block, at, denial, key)
                if result.error_text and result.error_text.startswith(notices.PLACEHOLDERS):
                    result.standing = PLACEHOLDER
                    if result.error_text.startswith(notices.NOT_RUN):
                        result.denial = denial or "cancelled"
                if call_id in self._latest_calls:
                    self._latest_calls[call_id] = True
        if call_id is None:
            self.speech(line, spoken_text(content), at, is_meta=is_meta)
        return call_id

    def speech(self, line: int, text: str, at: str | None, *, is_meta: bool) -> None:
        text = text.lstrip()
        is_harness = is_meta or text.startswith(notices.NOT_THE_PERSON)
        has_its_task = bool(self.turns or self.new_prompts)  # a teammate gets that from another agent
        is_agent = has_its_task and text.startswith(notices.ANOTHER_AGENT)
        self.hear(at, from_person=not (is_harness or is_agent))
        for call_id, task_id, summary in notices.failed_tasks(text) if is_harness else ():
            self.task_failed(line, call_id or self.tasks.get(task_id), summary, at)

    def task_failed(self, line: int, call_id: str | None, summary: str, at: str | None) -> None:
        """Fail the call that started background work. Foreground work gets notices too, but needs none."""
        if call_id is None or self._latest_calls.get(call_id) is False:
            return
        if (result := self.result_of(call_id)) and result.is_error:
            return
        key, exit_code = (call_id, OUTCOME), notices.exit_code_in(summary)
        if summary:  # it replaces a bare change of status
            self.results.pop(key, None)
        if exit_code not in notices.KILLED:
            text = summary.encode(errors="replace").decode() or "The background task failed."
            self.answer(line, call_id, text, True, at, exit_code=exit_code, standing=OUTCOME, key=key)

    def result_of(self, call_id: str | None) -> Result | None:
        results = (each for each in reversed(self.results.values()) if each.standing != OUTCOME)
        return next((result for result in results if result.call_id == call_id), None)

    def _rename(self, turn: Turn, key: str) -> None:
        """A gateway's response is known by its first call."""
        for call in reversed(self.calls.values()):
            if call.turn_key != turn.key:
                break
            call.turn_key = key
        turn.former_key, turn.key = turn.key, key

    def _goes_on(self, turn: Turn, message: Message, blocks: list[Block]) -> bool:
        """Whether a line continues a response whose id a gateway may give to the next one too."""
        if turn is not self._latest or self.new_prompts:
            return False
        if not any(self._latest_calls.values()):
            return True
        if not blocks or blocks[0].type != "tool_use" or blocks[0].id in self._latest_calls:
            return False
        context = context_size(message.usage) if message.usage else 0
        return not all(self._latest_calls.values()) or 0 < context == turn_context_size(turn)


def spoken_text(content: str | list[Block] | None) -> str:
    if not isinstance(content, list):
        return content or ""
    texts = (bytes(block.text).decode(errors="replace") for block in content)
    return "".join(json.loads(text) for text in texts if text.startswith('"'))


def is_not_human(origin: Any) -> bool:
    return isinstance(origin, dict) and origin.get("kind", "human") != "human"
