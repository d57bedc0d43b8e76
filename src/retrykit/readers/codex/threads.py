"""Makes turns, calls and results from the lines of one thread."""

import re
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from retrykit.readers.api import items
from retrykit.readers.api.items import Item, Usage, output_text, parsed
from retrykit.readers.codex.arguments import addressed_work, commands_in, runs_in_sandbox, starting_folder
from retrykit.readers.codex.lines import Line, TokenCount
from retrykit.readers.codex.outcomes import Outcome, outcome_of_event, outcome_of_output
from retrykit.readers.rows import ORDINARY, OUTCOME, Call, Thread, Turn, digest, encode

# The events that say how a call ended, and the items that replace them in a paginated rollout.
ENDINGS = (
    *("exec_command_end", "patch_apply_end", "mcp_tool_call_end", "dynamic_tool_call_response"),
    *("CommandExecution", "FileChange", "McpToolCall", "DynamicToolCall"),
)
_NOT_THE_PERSON = re.compile(r"\s*(?:<(?!image)([a-z_]+)[ >].*</\1>\s*$|# AGENTS\.md instructions)", re.S)
_SPAWNED = re.compile(r'\{"agent_id": ?"([^"]+)"')
_CTRL_C = "\\u0003"


@dataclass
class _Work:
    """What a call started. A command or script can go on after its call has returned."""

    call: Call
    turn: Turn
    addressed: str | None  # the handle of the earlier work that the call is about
    printed: list[str] = field(default_factory=list)
    event: Outcome | None = None  # how it ended, if an event said so before the call's output
    is_process: bool = False
    is_settled: bool = False  # it failed or was stopped on purpose, and nothing later changes that


class CodexThread(Thread):
    def __init__(self, session_id: str, agent_id: str | None) -> None:
        super().__init__(session_id, agent_id, "codex")
        self.is_copy = False  # an ancestor's lines, as a fork's file repeats them
        self.is_unattended = False  # nobody is there to approve a call
        self.children: list[Thread] = []
        self.history = session_id  # a digest of what was said since the last call with a unique id
        self.model: str | None = None
        self.service_tier: str | None = None
        self.total: Usage | None = None  # the running count of tokens, which events often repeat
        self.turn: Turn | None = None
        self.is_responding = False
        self.is_counted = False  # whether a record has already given the latest response's tokens
        self.open: dict[str, _Work] = {}  # by call id, until the output comes
        self.undecided: dict[str, _Work] = {}  # by call id, where the output did not tell the outcome
        self.running: dict[str, _Work] = {}  # by handle, such as "session ID 7"
        self.stopped: set[str] = set()  # the handles of what the agent stopped
        self.scripts: list[_Work] = []
        self.script_of: dict[str, _Work] = {}  # by command, until that ends
        self.tasks: list[list[Call]] = []  # the calls since each prompt
        self.rolled_back: list[Call] = []
        self.reverts_to: int | None = None

    def go_on_from(self, other: "CodexThread") -> None:
        self.history, self.model, self.total = other.history, other.model, other.total
        self.turn = None

    def extend_history(self, *said: Any) -> str:
        self.history = digest(encode([self.history, said]))
        return self.history

    def add(self, number: int, line: Line) -> None:
        payload, at = line.payload or line, None if self.is_copy else line.timestamp
        self.records += not self.is_copy
        self.ended_at = max(self.ended_at, at or "")
        if line.type == "event_msg":
            self.add_event(number, payload, at)
        elif line.type == "turn_context":
            self.model, self.cwd = payload.model, payload.cwd or self.cwd
            self.sandbox = _sandbox_name(payload.sandbox_policy)
        elif line.type == "compacted":
            self.compacted, self.turn = True, None
        elif line.type == "token_usage_record" and payload.usage:
            self.add_usage(number, payload.usage, None, at)
            self.is_counted = True
        elif line.type == "response_item" or line is payload:
            payload.ordinal = line.ordinal
            self.add_item(number, payload, at)

    def add_item(self, line: int, item: Line, at: str | None) -> None:
        if item.is_output:
            self.is_responding = False
            self.add_output(line, item, at)
        elif item.role == "user" or item.type == "agent_message":
            opening = output_text(item.content[:1] if isinstance(item.content, list) else item.content)[0]
            is_prompt = not _NOT_THE_PERSON.match(opening) if item.role else "Type: NEW_TASK" in opening
            self.hear(at, from_person=is_prompt)
            if is_prompt:
                self.tasks.append([])
            if item.role:
                self.extend_history(item.content)
                self.turn = None
        elif item.is_from_model:
            self.extend_history(item.id, item.call_id, item.content, digest(bytes(item.encrypted_content)))
            turn = self.turn if self.turn and self.is_responding else self.respond(line, at)
            turn.at = at
            if item.is_call:
                self.add_call(line, turn, item, at)

    def respond(self, line: int, at: str | None) -> Turn:
        self.turn, self.is_responding, self.is_counted = self.start_turn(self.history, line), True, False
        self.turn.model, self.turn.service_tier, self.turn.at = self.model, self.service_tier, at
        return self.turn

    def add_call(self, line: int, turn: Turn, item: Line, at: str | None) -> None:
        arguments = parsed(item.arguments) or item.input or item.action
        commands = commands_in(arguments) if item.name == "exec" and isinstance(arguments, str) else []
        if commands:
            item.input = {"cmd": "\n".join(commands), "script": arguments}
        said = item.name, item.arguments, item.input, item.action
        self.history = items.unique_key(item) or self.extend_history(*said)
        call = items.add_call(self, self.history, turn, line, item, at)
        call.cwd = starting_folder(arguments, self.cwd)
        call.sandbox = self.sandbox if runs_in_sandbox(call.tool, arguments) else None
        handle, call.is_poll = addressed_work(call.tool, arguments)
        call.ordinal, call.reverts_to, self.reverts_to = item.ordinal, self.reverts_to, None
        while self.rolled_back:
            self.rolled_back.pop().rewound_by = call.key
        if self.tasks:
            self.tasks[-1].append(call)
        if handle and not call.is_poll and (call.tool == "wait" or _CTRL_C in (call.input or "")):
            self.stopped.add(handle)
            if handle in self.running:
                self.running[handle].is_settled = True
        if item.is_hosted:
            items.add_hosted_result(self, line, call.call_id, item, at)
            return
        self.undecided.pop(call.call_id, None)  # a gateway reuses ids
        work = self.open[call.call_id] = _Work(call, turn, handle)
        if call.tool == "exec" and not (handle or call.is_poll):
            self.scripts.append(work)
            self.script_of |= dict.fromkeys(commands, work)

    def add_output(self, line: int, item: Line, at: str | None) -> None:
        call_id, outcome = item.call_id or "", outcome_of_output(item.output)
        if item.tools is not None:
            outcome = Outcome(encode(item.tools).decode(), False)
        if (work := self.open.pop(call_id, None)) is None:
            self.add_result(line, call_id, outcome, at)
            return
        if work.event and not outcome.is_error:
            outcome = work.event if work.event.is_error else outcome._replace(is_error=work.event.is_error)
        if work.call.tool.endswith("spawn_agent") and (spawned := _SPAWNED.match(outcome.text)):
            self.add_child(spawned[1], call_id)
        polled = self.running.get(work.addressed or "")
        if polled and not (polled.is_process and outcome.is_error and outcome.exit_code is None):
            self.add_result(line, call_id, Outcome(outcome.text, False), at)  # the poll itself worked
            self.follow(line, polled, outcome)
        else:
            self.add_result(line, call_id, outcome, at)
            if outcome.is_error is None:
                self.undecided[call_id] = work
            if outcome.running_as:
                self.follow(line, work, outcome)

    def follow(self, line: int, work: _Work, outcome: Outcome) -> None:
        """Once work has ended, all that it printed is the result of the call that started it."""
        work.printed.append(outcome.text)
        if outcome.running_as:
            self.running[outcome.running_as] = work
            work.is_process |= outcome.running_as.startswith("session")
        elif outcome.exit_code is not None or not work.is_process:
            self.end(line, work, outcome._replace(text="".join(work.printed)))
            self.running = {name: other for name, other in self.running.items() if other is not work}
            work.printed.clear()

    def end(self, line: int, work: _Work, outcome: Outcome) -> None:
        """Gives a call the outcome of its work. In a script, the first failure that printed something counts.

        One that printed nothing may be only a search with no match.
        """
        if work.is_settled:
            return
        work.is_settled, heard_at = bool(outcome.is_error and outcome.text), self.heard_at
        if outcome.is_error:
            self.results.pop(work.call.key, None)
        # Under the call's own time, or it would go to a later call that reuses its id.
        self.add_result(line, work.call.call_id, outcome, work.call.called_at, work.call.key)
        self.heard_at = heard_at

    def add_result(
        self, line: int, call_id: str, outcome: Outcome, at: str | None, ended_call: str | None = None
    ) -> None:
        text, is_error, code, denial, _, other = outcome
        if self.is_unattended and denial == "user-rejected" and "aborted" not in text:
            denial = "no-approver"
        if code:
            other += b"%d" % code  # for the hash: no output is another result with code 1 than with 0
        standing = OUTCOME if ended_call else ORDINARY
        self.answer(line, call_id, text, is_error, at, denial, other, code, standing, key=ended_call)

    def add_child(self, agent_id: str, call_id: str | None) -> None:
        self.children.append(Thread(self.session_id, agent_id, "codex"))
        self.children[-1].parent_call_id = call_id

    def add_event(self, line: int, event: Line, at: str | None) -> None:
        item = event.item or event
        if event.type == "token_count" and event.info:
            self.add_token_count(line, event.info, at)
        elif item.type in ENDINGS:
            self.add_ending(line, item, items.time_of(event.started_at_ms), at)
        elif item.kind == "started" and item.agent_thread_id:
            self.add_child(item.agent_thread_id, item.id or item.event_id)
        elif event.thread_settings:
            self.service_tier = str(event.thread_settings.get("service_tier") or "default")
        elif event.type == "thread_rolled_back":
            for _ in range(min(event.num_turns, len(self.tasks))):
                self.rolled_back += self.tasks.pop()

    def add_ending(self, line: int, event: Line, started_at: str | None, at: str | None) -> None:
        call_id, outcome = event.call_id or event.id or "", outcome_of_event(event)
        handle = f"session ID {event.process_id}"
        if outcome.is_error is None or handle in self.stopped:
            self.stopped.discard(handle)
            return
        if call_id in self.open:
            self.open[call_id].event = outcome
        elif work := self.undecided.pop(call_id, None):
            self.end(line, work, outcome)
        elif call_id.startswith("exec-") and (script := self.script_behind(event, started_at)):
            if event.invocation or event.server:
                self.add_scripted_mcp_call(line, script, call_id, event)
                self.add_result(line, call_id, outcome, at)
            elif outcome.is_error or self.running.get(handle) is script:
                self.end(line, script, outcome)
                if event.process_id:  # so that a poll which brings the same exit code does not fail too
                    self.running[handle], script.is_process = script, True

    def script_behind(self, event: Line, started_at: str | None) -> _Work | None:
        """The script that spelled out the event's command, or else the last one before the event began."""
        command = event.command[-1] if isinstance(event.command, list) and event.command else None
        named = self.script_of.pop(str(command), None)
        for script in chain([named] if named else [], reversed(self.scripts)):
            if not started_at or (script.call.called_at or "").rstrip("Z") <= started_at:
                return script
        return None

    def add_scripted_mcp_call(self, line: int, script: _Work, call_id: str, event: Line) -> None:
        match event.invocation:
            case {"server": server, "tool": tool, **rest}:
                event.server, event.tool, event.arguments = server, tool, rest.get("arguments")
        name = f"mcp__{event.server}__{event.tool}".replace(".", "_")
        item = Item("function_call", call_id=call_id, name=name, arguments=event.arguments)
        call = items.add_call(self, f"{script.call.key} {call_id}", script.turn, line, item)
        call.caller, call.sandbox, call.ordinal = script.call.call_id, None, script.call.ordinal

    def add_token_count(self, line: int, count: TokenCount, at: str | None) -> None:
        if window := count.model_context_window:
            self.fields["model_context_window"] = max(window, self.fields.get("model_context_window", 0))
        usage, total = count.last_token_usage, count.total_token_usage
        if usage and (usage.input_tokens or usage.output_tokens) and not (total and total == self.total):
            self.total = total
            if not self.is_counted:
                self.add_usage(line, usage, total, at)

    def add_usage(self, line: int, usage: Usage, total: Usage | None, at: str | None) -> None:
        """By version, a response's tokens come before its items, after them, or after their outputs."""
        if self.turn is None or self.turn.output_tokens is not None:
            self.extend_history(usage, total)
            items.note_usage(self.respond(line, at), usage)
        else:
            items.note_usage(self.turn, usage)
            self.is_responding = False


def _sandbox_name(policy: Any) -> str | None:
    """As Codex shows it when it starts."""
    match policy:
        case {"type": str(name)} | {"mode": str(name)} if name != "danger-full-access":
            has_network = policy.get("network_access") in (True, "enabled")
            return f"{name} (network access enabled)" if has_network else name
    return None
