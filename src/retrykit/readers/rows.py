"""The rows that every reader produces, gathered thread by thread."""

import re
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from retrykit.readers.repair import MAX_DEPTH, TOO_DEEP, is_too_deep
from retrykit.readers.suspects import suspect_text

PREVIEW_CHARACTERS = 200
ERROR_CHARACTERS = 2000
FIELD_CHARACTERS = 1000
EXIT_CODE = re.compile(r"^(?:Error: )?Exit code:? (-?[0-9]{1,10})\b")
EMPTY_LIST = "empty-list"  # the format of a file that holds only `[]`, until other files tell more
# The Agents SDK writes a person's refusal as the tool's result, in whichever format it is logged.
_NOT_APPROVED = "Tool execution was not approved."
_REFUSALS = (_NOT_APPROVED, f'{{"error": "{_NOT_APPROVED}"}}', f'{{"error":"{_NOT_APPROVED}"}}')

# A call can have several results, in one file or in its copies. The one of highest `standing` counts.
PLACEHOLDER = -1  # written for a call that has not run
ORDINARY = 0
OUTCOME = 1  # tells how work ended that went on after the call had returned


class Turn(msgspec.Struct, gc=False):
    key: str  # equal in all copies of the response
    line: int
    new_prompts: int
    prompted_at: str | None
    requested_at: str | None
    after_compaction: bool
    former_key: str | None = None  # its key in a copy that ends before the conversation's first call
    history: str | None = None  # in a log of messages, a digest of all that was said up to here
    at: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    result_messages: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    speed: str | None = None
    service_tier: str | None = None
    iterations: str | None = None
    last_input_tokens: int | None = None
    inference_geo: str | None = None


class Call(msgspec.Struct, gc=False):
    key: str  # equal in all copies of the call
    turn_key: str
    format: str
    line: int
    position: int  # among the calls and results of its thread in this file
    call_id: str
    tool: str
    server: str | None
    input: str | None
    called_at: str | None
    version: str | None
    cwd: str | None
    sandbox: str | None
    caller: str | None = None
    is_poll: bool | None = None  # None leaves it to the tool's name
    rewound_by: str | None = None  # the key of the first call after a rewind that hid this one
    # Codex rewinds by starting a new file, whose first call hides the thread's calls from `reverts_to` on.
    ordinal: int | None = None
    reverts_to: int | None = None


class Result(msgspec.Struct, gc=False):
    call_id: str
    position: int
    result_line: int
    returned_at: str | None
    is_error: bool | None
    error_text: str | None  # kept for an unknown outcome too, for `error_pattern` to judge
    denial: str | None
    result_preview: str | None
    result_bytes: int | None
    result_hash: str | None
    suspect_text: str | None
    exit_code: int | None
    standing: int

    def mark_unrecorded(self) -> None:
        """The log left out its text, which is not to say that it was empty."""
        self.result_preview = self.result_bytes = self.result_hash = None


class Unreadable(ValueError):
    """A record that decodes, but that cannot be made into rows."""


class Thread:
    """What one file holds of one thread. Readers tell it what happened, in the file's order."""

    def __init__(self, session_id: str, agent_id: str | None = None, format: str | None = None) -> None:
        self.session_id, self.agent_id = session_id, agent_id
        self.format = format  # or else that of its first call
        self.fields: dict[str, Any] = {}
        self.first_cwd: str | None = None  # with `remote`, this decides the project
        self.remote: str | None = None  # the URL of the git repository
        self.agent_type: str | None = None
        self.parent_call_id: str | None = None
        # Each call takes these three as they stand when it is made.
        self.version: str | None = None
        self.cwd: str | None = None
        self.sandbox: str | None = None
        self.ended_at = ""
        self.records = 0
        self.turns: list[Turn] = []
        self.calls: dict[str, Call] = {}
        self.results: dict[object, Result] = {}
        self.trusted: set[str] = set()  # the ids of calls whose results never hide a failure
        self.new_prompts = 0
        self.compacted = False
        self._prompted_at: str | None = None
        self.heard_at: str | None = None

    @property
    def thread_id(self) -> str:
        return self.session_id if self.agent_id is None else f"{self.session_id}/{self.agent_id}"

    @property
    def content(self) -> str | None:
        """Only a conversation with no id has this digest, by which an archive follows it when it moves."""
        return None

    @property
    def plain_fields(self) -> str | None:
        """The numbers, flags and short texts among `fields`, as a JSON object."""
        plain = {
            name: value
            for name, value in self.fields.items()
            if isinstance(value, int | float) or (isinstance(value, str) and len(value) <= FIELD_CHARACTERS)
        }
        return encode(plain).decode() if plain else None

    def hear(self, at: str | None, *, from_person: bool) -> None:
        """Note a message to the model: a prompt if it is `from_person`, or else a notice."""
        self.heard_at = at
        if from_person:
            self.new_prompts += 1
            self._prompted_at = at

    def start_turn(self, key: str, line: int) -> Turn:
        turn = Turn(key, line, self.new_prompts, self._prompted_at, self.heard_at, self.compacted)
        self.turns.append(turn)
        self.new_prompts, self.compacted = 0, False
        return turn

    def call(
        self,
        key: str,
        turn: Turn,
        format: str,
        line: int,
        call_id: str,
        tool: str,
        input: Any,
        at: str | None = None,
        server: str | None = None,
        caller: str | None = None,
    ) -> Call:
        if key in self.calls:
            return self.calls[key]
        text = encode({} if input is None else input)
        if len(text) > 2 * MAX_DEPTH and is_too_deep(input, text):
            raise Unreadable(f"an input {TOO_DEEP}")
        position = len(self.calls) + len(self.results)
        self.format = self.format or format
        call = self.calls[key] = Call(
            key,
            turn.key,
            format,
            line,
            position,
            call_id,
            tool,
            server,
            text.decode(),
            at,
            self.version,
            self.cwd,
            self.sandbox,
            caller,
        )
        return call

    def answer(
        self,
        line: int,
        call_id: str,
        text: str,
        is_error: bool | None,
        at: str | None = None,
        denial: str | None = None,
        other: bytes = b"",
        exit_code: int | None = None,
        standing: int = ORDINARY,
        key: object = None,
    ) -> Result:
        """`other` is what the result holds besides text, such as an image; only the hash sees it.

        Where a log may repeat a result, its copies have one `key`, and the first counts.
        """
        self.heard_at = at
        if key is None:
            key = len(self.results)
        elif key in self.results:
            return self.results[key]
        if text in _REFUSALS:
            is_error, denial, exit_code = True, "user-rejected", None
        if exit_code is None and is_error is not False and (stated := EXIT_CODE.match(text)):
            exit_code = int(stated[1])
        encoded, is_short = text.encode(), len(text) <= 2 * PREVIEW_CHARACTERS
        result = self.results[key] = Result(
            call_id,
            len(self.calls) + len(self.results),
            line,
            at,
            is_error,
            None if is_error is False else _head_and_tail(text, ERROR_CHARACTERS),
            denial,
            text if is_short else _head_and_tail(text, PREVIEW_CHARACTERS),
            len(encoded),
            digest(encoded + other),
            None if is_short or is_error or call_id in self.trusted else suspect_text(text),
            exit_code if exit_code is None or abs(exit_code) < 2**63 else None,
            standing,
        )
        return result


class Conversation(Thread):
    """A thread of API messages. It has no id of its own, so it is known by what was said in it."""

    history = ""  # a digest of the messages so far
    has_own_id = False

    @property
    def content(self) -> str | None:
        hashes = "".join(result.result_hash or "" for result in self.results.values())
        return None if self.has_own_id else digest((self.history + hashes).encode())

    def respond(
        self, line: int, first_call: str | None, *, is_unique: bool = False, message_id: str | None = None
    ) -> Turn:
        """The session is named after its first call: by the API's id, or else by its file and history."""
        if first_call is not None and not self.calls:
            mark = digest((first_call if is_unique else self.history).encode())
            self.session_id = f"conversation-{mark}" if is_unique else f"{self.session_id}-{mark[:8]}"
            self.has_own_id = is_unique
            for turn in self.turns:
                turn.former_key, turn.key = turn.key, f"{self.session_id} {turn.key.rpartition(' ')[2]}"
        # Before any call, only the API's id for the response can tell a copy.
        scope = message_id if message_id and first_call is None and not self.calls else self.session_id
        turn = self.start_turn(first_call if first_call and is_unique else f"{scope} {self.history}", line)
        if isinstance(asked_for := self.fields.get("model"), str):
            turn.model = asked_for
        return turn


encode = msgspec.json.Encoder().encode
digest = xxh3_64_hexdigest  # archives hold these, so the method can never change


def _head_and_tail(text: str, each: int) -> str:
    return text if len(text) <= 2 * each + 3 else f"{text[:each]}\n…\n{text[-each:]}"
