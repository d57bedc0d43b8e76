"""How a call ended, from the text that Codex gave its model or from an event. Codex has no error flag."""

import re
from typing import Any, NamedTuple

from retrykit.readers.api.items import output_text, parsed
from retrykit.readers.codex.lines import Line

_HEADER = re.compile(
    r"(?s:Command: .*?\n(?=Chunk ID: ))?"
    r"((?:(?:Chunk ID|Wall time|Exit code|Process |Script |Original token count|Total output lines).*\n)+)"
    r"Output:\n?"
)
_EXIT_CODE = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,10})\b")
_RUNNING = re.compile(r"running with ((?:session|cell) ID \S+)")
# A command's result, where a script has printed it whole.
_PRINTED = re.compile(r'(?:"wall_time_seconds":[\d.e-]+,|^\{)"(exit_code|session_id)":(-?\d{1,10})\b', re.M)

# Codex's own messages, which have no header.
_OWN_SUCCESSES = ("Plan updated", "Success. Updated")
_OWN_ERRORS = re.compile(
    r"(?:apply_patch verification|exec_command|write_stdin|unified exec|collab \w+|resources/[\w/]+) failed"
    r"|failed (?:to parse function arguments|in sandbox)|unsupported (?:custom tool )?call|execution error"
    r"|tool call error|unable to locate image at|[\w ]{0,40}code-mode host"
)
_DENIALS = {
    "user-rejected": re.compile(
        r"(?:exec.command|patch|Rejected)\b.*\brejected by user|user (?:rejected|cancelled) MCP tool call"
        r"|(?:Wall time.*\n)?aborted(?: by user|$)"
    ),
    "no-approver": re.compile(r"MCP tool call requires approval|(?:.*: )?approval required by policy"),
    "hook": re.compile(r"(?:Command|Tool call) blocked by PreToolUse hook"),
    "auto-review": re.compile(r"(?:exec_command failed: )?This action was rejected due to unacceptable risk"),
    "policy": re.compile(
        r"(?:exec command|patch) rejected|approval policy is|(?:exec_command failed: )?(?s:`.*` rejected: )"
        r"|(?:exec_command failed: )?blocked by policy"
    ),
}

# Some errors come as Rust's debug output, with the message quoted once or twice inside.
_QUOTED = r'"((?:[^"\\]|\\.)*+)"'
_NOT_STARTED = re.compile(rf"exec_command failed.*?: CreateProcess \{{ message: {_QUOTED} \}}", re.S)
_REJECTED = re.compile(rf"Rejected\({_QUOTED}\)")
_DENIED = re.compile(
    rf"Denied \{{.*? exit_code: (-?\d{{1,10}}),.* aggregated_output: \w+ \{{ text: {_QUOTED}"
)
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-f]{1,2})\}|(.))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


class Outcome(NamedTuple):
    text: str  # without the header, whose clock and ids differ between equal results
    is_error: bool | None = None
    exit_code: int | None = None
    denial: str | None = None
    running_as: str | None = None  # the handle by which a later call asks after it
    other: bytes = b""


def outcome_of_output(output: Any) -> Outcome:
    text, other = output_text(output)
    if header := _HEADER.match(text):
        head, text = header[1], text[header.end() :]
        if running := _RUNNING.search(head):
            return Outcome(text, running_as=running[1])
        if head.startswith("Script"):
            return _of_script(head, text.removeprefix("\n"))._replace(other=other)
        code = _EXIT_CODE.search(head)
        return _exited(text, int(code[1])) if code else Outcome(text, other=other)
    match parsed(text) if text.startswith("{") and '"metadata"' in text else None:
        case {"output": str(printed), "metadata": {"exit_code": int(exit_code)}}:
            return _exited(printed, exit_code)
    if _OWN_ERRORS.match(text) or _denial(text):
        return _own_error(text)
    return Outcome(text, False if text.startswith(_OWN_SUCCESSES) else None, other=other)


def outcome_of_event(event: Line) -> Outcome:
    """From an event such as `mcp_tool_call_end`, or from the item that replaces it in a paginated rollout."""
    match event.result or event.error:
        case {"Ok": dict(result)} | ({"content": _} as result):
            failed = bool(result.get("isError")) or event.status == "failed"
            return Outcome(output_text(result.get("content") or result.get("structuredContent"))[0], failed)
        case {"Err": error} | {"message": error} | str(error):
            return _own_error(output_text(error)[0])
    text = event.aggregated_output or event.stderr or ""
    if event.exit_code not in (None, -1):
        return _exited(text, event.exit_code or 0)
    if event.exit_code and event.process_id and event.status != "declined":  # Codex ended it, as at shutdown
        return Outcome(text)
    if event.status == "declined" and not text:  # a text would say who refused, or what else went wrong
        return Outcome(text, True, denial="permission-denied")
    if event.status in ("failed", "declined") or event.success is False or event.exit_code:
        return _own_error(text)
    return Outcome(text, False if event.status == "completed" or event.success or event.result else None)


def _exited(text: str, exit_code: int) -> Outcome:
    return Outcome(text, exit_code != 0, exit_code)


def _own_error(text: str) -> Outcome:
    if wrapped := _NOT_STARTED.match(text):
        reason = _unescaped(wrapped[1])
        rejected = _REJECTED.match(reason)  # a refusal, or just as well a shell that could not start
        text = f"exec_command failed: {_unescaped(rejected[1]) if rejected else reason}"
    if denied := _DENIED.search(text):  # the command ran, and Codex suspects the sandbox
        return _exited(_unescaped(denied[2]), int(denied[1]))
    return Outcome(text, True, denial=_denial(text))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda it: chr(int(it[1], 16)) if it[1] else _ESCAPED.get(it[2], it[2]), text)


def _denial(text: str) -> str | None:
    return next((name for name, words in _DENIALS.items() if words.match(text)), None)


def _of_script(head: str, text: str) -> Outcome:
    results = _PRINTED.findall(text)
    text = "\n".join(map(_printed_output, text.split("\n"))) if results else text
    if head.startswith("Script failed"):
        printed, _, error = text.rpartition("Script error:\n")
        outcome = _own_error(error)
        return outcome._replace(text=f"{outcome.text}\n\n{printed}") if printed.strip() else outcome
    if codes := [int(number) for name, number in results if name == "exit_code"]:
        return _exited(text, next(filter(None, codes), 0))
    if results:
        return Outcome(text, running_as=f"session ID {results[0][1]}")
    return Outcome(text, False if head.startswith("Script completed") else None)


def _printed_output(line: str) -> str:
    match parsed(line) if _PRINTED.search(line) else None:
        case {"output": str(printed)}:
            return printed
    return line
