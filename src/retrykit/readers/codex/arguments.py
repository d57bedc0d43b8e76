"""What a call's arguments say of it. In code mode they are JavaScript, of which only literals are read."""

import ntpath
import posixpath
import re
from typing import Any

from retrykit.readers.api.items import parsed

_SANDBOXED_TOOLS = {"exec_command", "shell_command", "shell", "local_shell", "apply_patch"}
_STRING = r"""("(?:[^"\\\n]|\\.)*+"|'[^'\\\n]*+'|`(?:[^`\\$]|\$(?!\{))*+`)"""
_SCRIPT_TOOL = re.compile(r"\btools\.(\w+)\(")
_SCRIPT_COMMAND = re.compile(rf'\bcmd"?: *{_STRING}')
_SCRIPT_FOLDER = re.compile(rf'\bworkdir\b"?(?:: *{_STRING})?')
_SCRIPT_SESSION = re.compile(r'\bsession_id"?: *(\d+)')
_SCRIPT_TYPES = re.compile(r"""\bchars"?: *(?!""|''| )""")
_SCRIPT_ESCALATES = re.compile(r"""\bsandbox_permissions"?: *["']require_escalated""")


def commands_in(script: str) -> list[str]:
    """The shell commands that a script spells out."""
    return _literals(_SCRIPT_COMMAND, script) if "tools.exec_command(" in script else []


def _literals(pattern: re.Pattern[str], script: str) -> list[str]:
    return [parsed(text) if text.startswith('"') else text[1:-1] for text in pattern.findall(script)]


def starting_folder(arguments: Any, cwd: str | None) -> str | None:
    """The call's `workdir`, or else `cwd`. Unknown if a script names several, or computes one."""
    match arguments:
        case {"workdir": str(folder)} if folder:
            pass
        case str(script) if "tools." in script and (folders := set(_literals(_SCRIPT_FOLDER, script))):
            if len(folders) > 1 or not (folder := folders.pop()):
                return None
        case _:
            return cwd
    paths = posixpath if (cwd or "/").startswith("/") else ntpath
    return str(paths.normpath(paths.join(cwd or "", folder)))


def runs_in_sandbox(tool: str, arguments: Any) -> bool:
    """Whether the task's sandbox applies: it holds commands and patches, unless they ask to leave it."""
    match tool, arguments:
        case _, {"sandbox_permissions": "require_escalated"} | {"with_escalated_permissions": True}:
            return False
        case "exec", str(script) if not _SCRIPT_ESCALATES.search(script):
            return not _SANDBOXED_TOOLS.isdisjoint(_SCRIPT_TOOL.findall(script))
    return tool in _SANDBOXED_TOOLS


def addressed_work(tool: str, arguments: Any) -> tuple[str | None, bool]:
    """The handle of the running work that a call is about, if any, and whether the call is only a poll."""
    match tool, arguments:
        case "write_stdin", {"session_id": session, **rest}:
            return f"session ID {session}", not rest.get("chars")
        case "wait", {"cell_id": cell, **rest}:
            return f"cell ID {cell}", not rest.get("terminate")
        case "exec", str(script) if set(_SCRIPT_TOOL.findall(script)) == {"write_stdin"}:
            sessions = set(_SCRIPT_SESSION.findall(script))
            handle = f"session ID {sessions.pop()}" if len(sessions) == 1 else None
            return handle, not _SCRIPT_TYPES.search(script)
    return None, tool.endswith("wait_agent")
