"""A thread that is logged a block a line, as both Claude Code and its stream-json output do."""

import json

from retrykit.readers.blocks import (
    Block,
    Message,
    context_size,
    note_response,
    result_text,
    script_of,
    turn_context_size,
)
from retrykit.readers.rows import Thread, Turn, Unreadable

# What the harness writes in the person's place. A command that prompts the model opens `<command-message>`.
_NOT_THE_PERSON = (
    "<command-name>",
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<task-notification>",
    "<bash-notification>",
    "<agent-notification>",
    "[Request interrupted by user",
    "This session is being continued from a previous conversation",
)


class EventThread(Thread):
    format: str

    def __init__(self, format: str, session_id: str, agent_id: str | None) -> None:
        super().__init__(session_id, agent_id, format)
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
            if block.type == "tool_use":
                call_id = block.id
                if call_id is None or not block.name:
                    raise Unreadable("a tool call without an id or a name")
                key = f"{call_id} {message_id}"
                if not (call_id.startswith("toolu_") and message_id and message_id.startswith("msg_")):
                    key = f"{key} {stamp} {[other is block for other in blocks].index(True)}"
                    if not self._latest_calls:  # a gateway's response is known by its first call
                        turn.former_key, turn.key = turn.key, key
                self._latest_calls[call_id] = False
                self.call(
                    key,
                    turn,
                    self.format,
                    line,
                    call_id,
                    block.name,
                    block.input,
                    at,
                    caller=script_of(block),
                )

    def user(
        self,
        line: int,
        content: str | list[Block] | None,
        at: str | None,
        stamp: str,
        *,
        is_meta: bool = False,
        denial: str | None = None,
    ) -> str | None:
        """Add a line of results or of speech, and return the id of the call that it answers."""
        call_id = None
        for index, block in enumerate(content) if isinstance(content, list) else ():
            if block.type == "tool_result":
                if (call_id := block.tool_use_id) is None:
                    raise Unreadable("a tool result without the id of its call")
                text, other = result_text(block.content)
                key = call_id, stamp, index, self._latest and self._latest.key
                self.answer(key, line, call_id, text, bool(block.is_error), at, denial, other)
                if call_id in self._latest_calls:
                    self._latest_calls[call_id] = True
        if call_id is None:
            self.hear(
                at, from_person=not is_meta and not spoken_text(content).lstrip().startswith(_NOT_THE_PERSON)
            )
        return call_id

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


def project_of(cwd: str) -> str:
    """The folder's name, whichever system wrote the path."""
    return cwd.replace("\\", "/").rstrip("/").rpartition("/")[2] or cwd
