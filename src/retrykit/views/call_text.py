"""A masked call in a few words: where it is, what it is about, and how its input differs from another."""

import json
import re
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any

from retrykit.analysis.causes.subjects import called
from retrykit.analysis.masking.personal import remove_invisible
from retrykit.inputs import file_of
from retrykit.shell import shell_command
from retrykit.views.markup import cut

Pieces = list[tuple[str, bool]]  # of a text, each with whether the other side lacks it

_MAIN = ("command", "cmd", "pattern", "query", "url")
_BESIDE_A_COMMAND = ("description", "justification", "script", "yield_time_ms", "max_output_tokens")
_MOST_WORDS = 2000  # that are compared; the time that takes grows with their square


def place(call: dict[str, Any], with_session: bool = False) -> str:
    session = f"session {call['session_id']}" if with_session and call["session_id"] else None
    line = f"line {call['line']}" if call.get("line") else None
    return ", ".join(filter(None, [call.get("path"), session, line])) or "place unknown"


def fields(input: str | None) -> dict[str, str]:
    """An input's arguments as text. Those of a router are the ones that it passes on."""
    _, arguments = called("", input)
    named = arguments if isinstance(arguments, dict) else {"input": arguments}
    return {remove_invisible(name): remove_invisible(_as_text(value)) for name, value in named.items()}


def _as_text(value: object) -> str:
    """A string keeps its quotes only where it could pass for another type, often the fault itself."""
    if not isinstance(value, str) or re.fullmatch(r"(?s)\s*-?[\d.]*\s*|true|false|null|\[.*\]|\{.*\}", value):
        return json.dumps(value, ensure_ascii=False)
    return value


def main_argument(input: str | None) -> str:
    """What a call is about, on one line: its command, pattern or file, or else any text that it has."""
    values = fields(input)
    texts = [text for text in values.values() if text not in ("true", "false", "null")]
    likely = [shell_command(input), *map(values.get, _MAIN), file_of(input), *texts]
    return " ".join(remove_invisible(next(filter(None, likely), "")).split())


def differences(failed: str | None, retry: str | None, most: int) -> list[dict[str, Pieces | None]]:
    """For each of two inputs, the arguments that differ and what the call is about. None is "not given".

    Where none differs, it gives the first of the others too.
    """
    old, new = fields(failed), fields(retry)
    names = [name for name in old | new if name not in _BESIDE_A_COMMAND or not shell_command(failed)]
    main = [name for name in names if name in _MAIN or old.get(name, "") == file_of(failed)]
    changed = [name for name in names if old.get(name) != new.get(name)]
    telling = list(dict.fromkeys([*main[:1], *(changed or names)]))[:most]
    pairs = {name: _marked(old.get(name, ""), new.get(name, "")) for name in telling}
    return [
        {name: pair[side] if name in given else None for name, pair in pairs.items()}
        for side, given in enumerate([old, new])
    ]


def _marked(old: str, new: str) -> tuple[Pieces, Pieces]:
    was, now = (re.findall(r"(?s)[\w-]+|.", text) for text in (old, new))
    head = len(commonprefix([was, now]))  # noqa: RUF071 (of words)
    tail = len(commonprefix([was[head:][::-1], now[head:][::-1]]))  # noqa: RUF071
    was, now = (_grouped(words, head, len(words) - tail) for words in (was, now))
    matcher = SequenceMatcher(None, was, now)
    if len(matcher.get_opcodes()) > 9:  # so many marks would hide more than they show
        return [(cut(old, 300), False)], [(cut(new, 300), False)]
    left, right = [], []
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        left.append((cut("".join(was[start:end]), 200), change != "equal"))
        right.append((cut("".join(now[new_start:new_end]), 200), change != "equal"))
    return left, right


def _grouped(words: list[str], start: int, end: int) -> list[str]:
    """The words of the stretch that differs, with all before and after it in one piece each."""
    stop = min(end, start + _MOST_WORDS)
    return ["".join(words[:start]), *words[start:stop], "".join(words[stop:end]), "".join(words[end:])]
