"""What each call does, as far as its tool's name and its arguments tell."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from retrykit.inputs import canonical, file_of, parse
from retrykit.shell import LOOK, shell_command, shell_steps

_LOOKS = r"\b(get|list|ls|read|view|show|search|find|fetch|look ?up|retrieve|describe|grep|glob|cat)\b"
_WRITES = r"\b(edit|editor|write|create|update|set|add|append|insert|replace|patch|delete|remove|move)\b"
_THINKS = r"\b(think|calculate|todo)\b"
_TARGET_KEY = re.compile(r"(?:^|_)(?:id|number|url|uri|name|key|email|sku)$|[a-z]I[dD]$")
_PARSED = {
    **dict.fromkeys(["input_hash", "request_hash"], pl.Int64),
    **dict.fromkeys(["command", "file", "target"], pl.String),
    **dict.fromkeys(["only_reads", "waits"], pl.Boolean),
}


def with_actions(calls: pl.DataFrame, polling: Sequence[str]) -> pl.DataFrame:
    """`calls` with these columns:

    - `input_hash`: a hash of the whole input; `action`: of the tool and input, less a command's description
    - `command` and `file`: the shell command that the call runs, or else the file that it is about
    - `target`: that file, or an id, name or address; the last word of a command that only reads
    - `is_lookup`, `is_edit`, `is_polling`: whether it only reads, changes `file`, or is meant to be repeated
    - `changes`: how many calls up to this one may have changed the world
    """
    waiting = [(name.partition(" ")[0], tuple(name.split()[1:])) for name in polling]
    # An input that was not logged is like no other.
    rows = [_parsed(text or str(row), waiting) for row, text in enumerate(calls["input"])]
    parsed = pl.DataFrame(rows, schema=_PARSED, orient="row")
    words = pl.col("words")
    is_view = pl.col("input").str.contains(r'"command": ?"view"')
    looks = is_view | words.str.contains(_LOOKS) & ~words.str.contains(_WRITES)
    is_idle = pl.col("is_lookup") | words.str.contains(_THINKS) | pl.col("is_error")
    is_named = pl.col("tool").is_in(polling) | pl.col("name").is_in(polling)
    return (
        calls.with_columns(
            *parsed,
            pl.col("is_hosted", "asks_person").fill_null(False),
            name=pl.col("tool").str.replace("^mcp__.+?__", ""),
        )
        .with_columns(words=_words(pl.col("name")))
        .with_columns(
            action=pl.struct("tool", "request_hash").hash(),
            is_lookup=pl.coalesce("only_reads", looks),
            is_edit=pl.col("file").is_not_null() & words.str.contains(_WRITES) & ~is_view,
            is_polling=pl.any_horizontal("is_poll", "waits", is_named).fill_null(False),
        )
        .with_columns(changes=(~is_idle.fill_null(False)).cum_sum())
    )


def _parsed(text: str, waiting: list[tuple[str, tuple[str, ...]]]) -> tuple[Any, ...]:
    """A row of `_PARSED`. `waiting` has the program and first words of each command that polls."""
    arguments = parse(text)
    whole = hash(canonical(arguments))
    fields = arguments if isinstance(arguments, dict) else {}
    if (command := shell_command(text)) is None:
        file = file_of(text)
        return whole, whole, None, file, file or _target(fields), None, False
    fields.pop("description", None)  # the model words it anew for the same command
    steps = shell_steps(command)
    waits = any(
        step.program == program and step.words[: len(words)] == words
        for step in steps
        for program, words in waiting
    )
    only_reads = not waits and all(step.rank <= LOOK for step in steps)
    looks = [step.words for step in steps if step.rank == LOOK]
    target = looks[0][-1].rstrip("/") if only_reads and len(looks) == 1 and looks[0] else None
    return whole, hash(canonical(fields)), command, None, target, only_reads, waits


def _target(fields: dict[str, Any]) -> str | None:
    values = {key: str(value) for key, value in fields.items() if type(value) in (str, int)}
    names = sorted(filter(_TARGET_KEY.search, values)) or (list(values) if len(fields) == 1 else [])
    return " ".join(values[name] for name in names) or None


def _words(name: pl.Expr) -> pl.Expr:
    spaced = name.str.replace_all("([a-z])([A-Z])", "$1 $2").str.replace_all(r"[\W_]+", " ")
    return spaced.str.to_lowercase()
