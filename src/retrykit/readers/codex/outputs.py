"""What the text that Codex gave back to its model says of a call, and what a script's text says it ran."""

import re
from typing import Any, NamedTuple

from retrykit.readers.api.items import output_text, parsed

_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Process |Script |Original token count|Total output lines).*\n)+"
    r"Output:\n?"
)
_EXIT_CODE = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,10})\b")
_RUNNING = re.compile(r"running with ((?:session|cell) ID \S+)")
_NEVER_RAN = re.compile(
    r"(?:apply_patch verification|exec_command|write_stdin|unified exec) failed|tool call error"
    r"|failed (?:to parse function arguments|in sandbox)|unsupported (?:custom tool )?call|execution error"
    r"|unable to locate image at"
)
_REFUSALS = {
    "user-rejected": re.compile(
        r"(?:exec.command|patch|Rejected)\b.*\brejected by user|(?:Wall time.*\n)?aborted(?: by user|$)"
    ),
    "policy": re.compile(
        r"(?:exec command|patch) rejected|(?:exec_command .*)?Rejected\(|approval policy is"
    ),
}
# A command's result, where a script has printed it whole.
_PRINTED = re.compile(r'(?:"wall_time_seconds":[\d.e-]+,|^\{)"(exit_code|session_id)":(-?\d{1,10})\b', re.M)
_SCRIPT_TOOL = re.compile(r"\btools\.(\w+)\(")
_SCRIPT_COMMAND = re.compile(r"""\bcmd"?: *("(?:[^"\\\n]|\\.)*+"|'[^'\\\n]*+'|`(?:[^`\\$]|\$(?!\{))*+`)""")
_SCRIPT_SESSION = re.compile(r"""\bsession_id"?: *(\d+)""")
_SCRIPT_TYPES = re.compile(r"""\bchars"?: *(?!""|''| )""")


class Outcome(NamedTuple):
    text: str  # without the header, whose clock and ids differ between equal results
    is_error: bool | None = None
    exit_code: int | None = None
    denial: str | None = None
    running_as: str | None = None  # the name by which a later call asks after it
    other: bytes = b""


def outcome_of(output: Any) -> Outcome:
    text, other = output_text(output)
    if header := _HEADER.match(text):
        head, text = header[0], text[header.end() :]
        if running := _RUNNING.search(head):
            return Outcome(text, running_as=running[1])
        if head.startswith("Script"):
            return _of_script(head, text.removeprefix("\n"))._replace(other=other)
        code = _EXIT_CODE.search(head)
        return exited(text, int(code[1])) if code else Outcome(text, other=other)
    match parsed(text) if text.startswith("{") and '"metadata"' in text else None:
        case {"output": str(printed), "metadata": {"exit_code": int(exit_code)}}:
            return exited(printed, exit_code)
    if (denial := _denial(text)) or _NEVER_RAN.match(text):
        return Outcome(text, True, denial=denial)
    is_done = text.startswith(("Plan updated", "Success. Updated"))
    return Outcome(text, False if is_done else None, other=other)


def exited(text: str, exit_code: int) -> Outcome:
    return Outcome(text, exit_code != 0, exit_code)


def _of_script(head: str, text: str) -> Outcome:
    printed = _PRINTED.findall(text)
    text = "\n".join(map(_unwrapped, text.split("\n"))) if printed else text
    if head.startswith("Script failed"):
        text = text.removeprefix("Script error:\n")
        return Outcome(text, True, denial=_denial(text))
    if codes := [int(number) for name, number in printed if name == "exit_code"]:
        return exited(text, next(filter(None, codes), 0))
    if printed:
        return Outcome(text, running_as=f"session ID {printed[0][1]}")
    return Outcome(text, False if head.startswith("Script completed") else None)


def _unwrapped(line: str) -> str:
    match parsed(line) if _PRINTED.search(line) else None:
        case {"output": str(printed)}:
            return printed
    return line


def _denial(text: str) -> str | None:
    return next((name for name, words in _REFUSALS.items() if words.match(text)), None)


def commands_in(script: str) -> str:
    """The shell commands that a script spells out, one a line."""
    literals = _SCRIPT_COMMAND.findall(script) if "tools.exec_command(" in script else []
    return "\n".join(parsed(text) if text[0] == '"' else text[1:-1] for text in literals)


def asked_after(tool: str, input: str) -> tuple[str | None, bool]:
    """The running work that a call is addressed to, if any, and whether it does no more than ask."""
    match tool, parsed(input):
        case "write_stdin", {"session_id": session, **rest}:
            return f"session ID {session}", not rest.get("chars")
        case "wait", {"cell_id": cell, **rest}:
            return f"cell ID {cell}", not rest.get("terminate")
        case "exec", str(script) if set(_SCRIPT_TOOL.findall(script)) == {"write_stdin"}:
            sessions = set(_SCRIPT_SESSION.findall(script))
            handle = f"session ID {sessions.pop()}" if len(sessions) == 1 else None
            return handle, not _SCRIPT_TYPES.search(script)
    return None, tool.endswith("wait_agent")
