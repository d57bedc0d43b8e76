"""What Claude Code itself writes where a person's words or a tool's result would stand."""

import re
from collections.abc import Iterator

# A command that prompts the model opens `<command-message>`.
NOT_THE_PERSON = (
    "<command-name>",
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<task-notification>",
    "<bash-notification>",
    "<agent-notification>",
    "[SYSTEM NOTIFICATION",
    "[Request interrupted by user",
    "This session is being continued from a previous conversation",
)
ANOTHER_AGENT = (
    "<teammate-message",
    "<cross-session-message",
    "Another Claude session sent a message",
    "A peer session sent a message",
    "The coordinator sent a message",
)
NOT_RUN = ("[Tool call skipped", "[Tool call not ")
PLACEHOLDERS = ("[Tool call ", "[Tool result missing")
KILLED = (130, 143)  # the exit codes of SIGINT and SIGTERM, which somebody sent on purpose

_NOTICE = re.compile(r"<(?:task|bash|agent)-notification>")
_FIELD = re.compile(r"<([a-z-]+)>([^<]*)</\1>")
_EXIT_CODE = re.compile(r"exit code (-?[0-9]{1,10})\)?$")


def failed_tasks(text: str) -> Iterator[tuple[str | None, str | None, str]]:
    """The call id, the task id and the summary of each notice that background work has failed."""
    for notice in _NOTICE.split(text)[1:]:
        head, _, rest = notice.partition("<summary>")  # what follows is the task's own text
        fields = dict(_FIELD.findall(head))
        if fields.get("status") == "failed":
            task_id = fields.get("task-id") or fields.get("shell-id") or fields.get("agent-id")
            yield fields.get("tool-use-id"), task_id, rest.partition("</summary>")[0]


def exit_code_in(summary: str) -> int | None:
    stated = _EXIT_CODE.search(summary)
    return int(stated[1]) if stated else None
