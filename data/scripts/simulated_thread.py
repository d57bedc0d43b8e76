"""One simulated conversation, written as Claude Code would write it, with made-up times and tokens."""

import json
import random
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from string import ascii_letters
from typing import Any, NamedTuple

SYSTEM_PROMPT_TOKENS = 16_000
REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."


class Call(NamedTuple):
    tool: str
    input: dict[str, Any]
    result: str | None  # None is never answered
    failed: bool = False
    seconds: float = 0.2  # typical; each call varies around it
    denial: str | None = None


@dataclass
class Thread:
    rng: random.Random
    session: str
    project: str
    now: datetime
    version: str
    model: str
    trouble: float = 1.0  # multiplies every failure rate, since real sessions differ widely
    agent: dict[str, str] = field(default_factory=dict)  # a subagent's .meta.json
    agent_id: str | None = None
    cached: int = 0
    uncached: int = SYSTEM_PROMPT_TOKENS
    records: list[dict[str, Any]] = field(default_factory=list)
    subagents: list["Thread"] = field(default_factory=list)

    @property
    def cwd(self) -> str:
        return f"/{self.project}"

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def fails(self, rate: float) -> bool:
        return self.chance(rate * self.trouble)

    def prompt(self, text: str) -> None:
        self._add("user", 60, message={"role": "user", "content": text})
        self.uncached += self.rng.randint(20, 200)

    def say(self, text: str, stop_reason: str = "end_turn", output_tokens: int | None = None) -> None:
        self._respond([{"type": "text", "text": text}], stop_reason, output_tokens)

    def turn(self, *calls: Call) -> None:
        """One response that makes these calls, and their results."""
        for call_id, call in zip(self._ask(calls), calls, strict=True):
            self._answer(call_id, call)

    def ok(self, tool: str, given: dict[str, Any], result: str, seconds: float = 0.2) -> None:
        self.turn(Call(tool, given, result, seconds=seconds))

    def fail(self, tool: str, given: dict[str, Any], error: str, seconds: float = 0.2) -> None:
        self.turn(Call(tool, given, error, failed=True, seconds=seconds))

    def rejected(self, tool: str, given: dict[str, Any]) -> None:
        self.turn(Call(tool, given, REJECTED, failed=True, seconds=25, denial="user-rejected"))

    def compact(self) -> None:
        self._add("system", 40, subtype="compact_boundary")
        summary = {"role": "user", "content": "A summary of the conversation so far."}
        self._add("user", 0.1, isCompactSummary=True, message=summary)
        self.cached, self.uncached = 0, SYSTEM_PROMPT_TOKENS + 6_000

    def delegate(self, kind: str, *tasks: str) -> list["Thread"]:
        """Start a subagent on each task, all at once. `collect` takes their answers."""
        calls = [Call("Agent", {"subagent_type": kind, "prompt": task}, None) for task in tasks]
        started = []
        for call_id, task in zip(self._ask(calls), tasks, strict=True):
            subagent = replace(self, cached=0, uncached=9_000, records=[], subagents=[])
            subagent.model, subagent.agent_id = "claude-haiku-4-5-20251001", self._id("a", 7).lower()
            subagent.agent = {"agentType": kind, "toolUseId": call_id}
            subagent._add("user", 0.1, message={"role": "user", "content": task})
            started.append(subagent)
        self.subagents += started
        return started

    def collect(self, subagents: list["Thread"]) -> None:
        for subagent in subagents:
            subagent.say(report := f"Report of subagent {subagent.agent_id}.")
            self.now = max(self.now, subagent.now)
            self._answer(subagent.agent["toolUseId"], Call("Agent", {}, report))

    def write(self, folder: Path) -> None:
        path = folder / f"-{self.project}" / f"{self.session}.jsonl"
        if self.agent_id:
            path = path.with_suffix("") / "subagents" / f"agent-{self.agent_id}.jsonl"
            _write_lines(path.with_suffix(".meta.json"), [self.agent])
        _write_lines(path, self.records)
        for subagent in self.subagents:
            subagent.write(folder)

    def _ask(self, calls: list[Call] | tuple[Call, ...]) -> list[str]:
        uses = [
            {"type": "tool_use", "id": self._id("toolu_"), "name": c.tool, "input": c.input} for c in calls
        ]
        self._respond(uses, "tool_use")
        return [use["id"] for use in uses]

    def _answer(self, call_id: str, call: Call) -> None:
        if call.result is None:
            return
        block = {"type": "tool_result", "tool_use_id": call_id, "content": call.result}
        flag = {"is_error": True} if call.failed else {}
        denial = {"toolDenialKind": call.denial} if call.denial else {}
        self._add("user", call.seconds, message={"role": "user", "content": [block | flag]}, **denial)
        # A short result stands in for a longer one, which keeps the files small.
        self.uncached += len(call.result) // 4 + self.rng.randint(40, 200 if call.failed else 1_600)

    def _respond(self, blocks: list[Any], stop_reason: str, output_tokens: int | None = None) -> None:
        output_tokens = output_tokens or self.rng.randint(60, 420) * len(blocks)
        usage = {
            "input_tokens": self.rng.randint(1, 6),
            "cache_creation_input_tokens": self.uncached,
            "cache_read_input_tokens": self.cached,
            "output_tokens": output_tokens,
        }
        self.cached, self.uncached = self.cached + self.uncached, output_tokens
        message = {"id": self._id("msg_"), "role": "assistant", "model": self.model, "usage": usage}
        for block in blocks:
            seconds = (1.5 + output_tokens / 60) / len(blocks)
            self._add(
                "assistant", seconds, message=message | {"content": [block], "stop_reason": stop_reason}
            )

    def _add(self, kind: str, seconds: float, **fields: Any) -> None:
        self.now += timedelta(milliseconds=int(1000 * seconds * self.rng.uniform(0.5, 1.5)))
        record = {
            "type": kind,
            "sessionId": self.session,
            "timestamp": self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "cwd": self.cwd,
            "version": self.version,
        }
        sidechain = {"isSidechain": True, "agentId": self.agent_id} if self.agent_id else {}
        self.records.append(record | sidechain | fields)

    def _id(self, prefix: str, length: int = 8) -> str:
        return prefix + "".join(self.rng.choices(ascii_letters, k=length))


def _write_lines(path: Path, records: list[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(json.dumps(r, separators=(",", ":")) + "\n" for r in records).encode())
