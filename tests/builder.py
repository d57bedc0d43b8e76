"""Writes small Claude Code transcripts for tests."""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from polars.testing import assert_frame_equal

import retrykit as rk

START = datetime(2026, 3, 1, tzinfo=UTC)
USAGE = {"input_tokens": 10, "output_tokens": 20, "cache_read_input_tokens": 100}


class Session:
    """One thread, a second a line. Keywords go on every line, as in `Session(agentId="a1")`."""

    def __init__(self, name="s1", *, start=START, model="claude-sonnet-4-5", **fields):
        self.name, self.now, self.model = name + fields.get("agentId", ""), start, model
        self.fields = {"sessionId": name, "cwd": "/work/shop", "version": "2.1.150", **fields}
        self.records = []

    def add(self, type, **fields):
        self.wait(1)
        stamp = self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"type": type, "uuid": self._new_id("line"), "timestamp": stamp}
        self.records.append(self.fields | line | fields)
        return self

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self

    def prompt(self, text="Go on.", **fields):
        return self.add("user", message={"role": "user", "content": text}, **fields)

    def respond(self, *blocks, **message):
        defaults = {"id": self._new_id("msg"), "role": "assistant", "model": self.model, "usage": USAGE}
        return self.add("assistant", message=defaults | {"content": list(blocks)} | message)

    def say(self, text="Done.", **message):
        return self.respond({"type": "text", "text": text}, **{"stop_reason": "end_turn"} | message)

    def use(self, call_id, tool="Bash", input=None, **message):
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": input or {}}
        return self.respond(block, **{"stop_reason": "tool_use"} | message)

    def answer(self, call_id, content="ok", is_error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}
        return self.add("user", message={"role": "user", "content": [block]}, **fields)

    def call(self, tool="Bash", input=None, *, result="ok", error=None, sibling=False, **message):
        """A call and its result, in a turn of its own unless `sibling`; `result=None` leaves it open."""
        if sibling:
            message["id"] = next(r for r in reversed(self.records) if r["type"] == "assistant")["message"][
                "id"
            ]
        call_id = self._new_id("toolu")
        self.use(call_id, tool, input, **message)
        if error is not None:
            return self.answer(call_id, error, is_error=True)
        return self if result is None else self.answer(call_id, result)

    def lines(self):
        return [json.dumps(record).encode() + b"\n" for record in self.records]

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.lines()))
        return path

    def load(self):
        return load(self)

    def _new_id(self, prefix):
        return f"{prefix}_{self.name}_{len(self.records)}"


def assert_same(one, other, ignoring=()):
    for table in ("calls", "turns", "problems"):
        assert_frame_equal(getattr(one, table).drop(ignoring), getattr(other, table).drop(ignoring))


def load(*sessions):
    with tempfile.TemporaryDirectory() as folder:
        return rk.load(*(s.write(Path(folder, f"{n}.jsonl")) for n, s in enumerate(sessions)))
