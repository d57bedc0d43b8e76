"""Writes small Codex rollouts for the tests."""

import json
import uuid

PARENT, FORK, CHILD = (f"0190000{n}-0000-7000-8000-000000000000" for n in (1, 3, 5))


def exited(code, text=""):
    return f"Chunk ID: a1\nWall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n{text}"


def running(session, text=""):
    return f"Chunk ID: a1\nWall time: 9.0 seconds\nProcess running with session ID {session}\nOutput:\n{text}"


def script(ending, text):
    parts = [f"Script {ending}\nWall time 0.1 seconds\nOutput:\n", text]
    return [{"type": "input_text", "text": part} for part in parts]


class Rollout:
    def __init__(self, name=PARENT, *, plain_ids=False, hour=9, **meta):
        self.name, self.plain_ids, self.hour = name, plain_ids, hour
        self.lines, self.total, self.call_id = [], 0, None
        self.add("session_meta", {"id": name, "cwd": "/work/shop", "cli_version": "0.142.0", **meta})

    def add(self, kind, payload, hour=None):
        at = f"2026-07-01T{hour or self.hour:02}:00:00.{len(self.lines):03}Z"
        self.lines.append({"timestamp": at, "type": kind, "payload": payload})
        return self

    def event(self, kind, **fields):
        return self.add("event_msg", {"type": kind, **fields})

    def prompt(self, text="Mend it", **context):
        self.event("task_started", turn_id=f"{self.name[:9]}{len(self.lines):04}{self.name[13:]}")
        self.add("turn_context", {"model": "gpt-5", **context})
        content = [{"type": "input_text", "text": text}]
        return self.add("response_item", {"type": "message", "role": "user", "content": content})

    def ask(self, tool, input, **fields):
        random = uuid.uuid5(uuid.UUID(self.name), str(len(self.lines))).hex
        self.call_id = "call_0" if self.plain_ids else f"call_{random}"
        if isinstance(input, str):
            fields |= {"type": "custom_tool_call", "input": input}
        else:
            fields |= {"type": "function_call", "arguments": json.dumps(input)}
        return self.add("response_item", {"name": tool, "call_id": self.call_id, **fields})

    def reply(self, output):
        item = {"type": "function_call_output", "call_id": self.call_id, "output": output}
        return self.add("response_item", item)

    def tokens(self, count):
        """With no count, the running total is repeated."""
        self.total += count or 0
        last = {"input_tokens": count or 1, "cached_input_tokens": 400, "output_tokens": 10}
        info = {"total_token_usage": {"input_tokens": self.total}, "last_token_usage": last}
        return self.event("token_count", info=info if self.total else None)

    def record(self, count):
        usage = {"input_tokens": count, "cached_input_tokens": 400, "output_tokens": 10}
        return self.add("token_usage_record", {"usage": usage})

    def item(self, type, id="exec-1", *, started_at_ms=None, **fields):
        item = {"type": type, "id": id, **fields}
        return self.event("item_completed", item=item, started_at_ms=started_at_ms)

    def ran(self, command, code, text="", **fields):
        """The item that a paginated rollout has for a command."""
        fields = {"status": "failed" if code else "completed", "process_id": "7", **fields}
        command = ["bash", "-lc", command]
        return self.item(
            "CommandExecution", command=command, exit_code=code, aggregated_output=text, **fields
        )

    def call(self, tool="exec_command", input=None, output=None):
        return self.ask(tool, input or {"cmd": "make all"}).reply(output or exited(0, "done")).tokens(1000)

    def poll(self, session, output, chars=""):
        return self.call("write_stdin", {"session_id": session, "chars": chars}, output)

    def fork(self):
        fork = Rollout(FORK, plain_ids=self.plain_ids, hour=11, forked_from_id=self.name)
        for line in self.lines:
            fork.add(line["type"], line["payload"])
        fork.total = self.total
        return fork

    def text(self):
        return "".join(json.dumps(line) + "\n" for line in self.lines).encode()
