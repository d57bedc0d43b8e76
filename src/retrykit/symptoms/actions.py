"""What each call does, as far as its tool's name and its arguments tell."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from retrykit.analysis.inputs import canonical, parse

# Tools whose result is the person's answer.
ASKS_PERSON = pl.col("tool").is_in(["AskUserQuestion", "ExitPlanMode"])
# The API runs these itself, over several requests if need be.
IS_SERVER_TOOL = pl.col("call_id").str.contains("^(srv|mcp)toolu_").fill_null(False)
VIEWERS = "cat|head|tail|less|more|bat|nl|sed|awk|grep|rg|jq"

_LOOKS = r"\b(get|list|ls|read|view|show|search|find|fetch|look ?up|retrieve|describe|grep|glob|cat)\b"
_WRITES = r"\b(edit|editor|write|create|update|set|add|append|insert|replace|patch|delete|remove|move)\b"
_THINKS = r"\b(think|calculate|todo)\b"
_READ_ONLY = rf"{VIEWERS}|cd|ls|find|pwd|wc|which|echo|file|stat|sort|git (status|log|diff|show)"
_FILE_KEYS = ("file_path", "notebook_path", "path", "filename", "file")
_TARGET_KEY = re.compile(r"(?:^|_)(?:id|number|url|uri|name|key|email|sku)$|[a-z]I[dD]$")
_PARSED = {
    **dict.fromkeys(["input_hash", "request_hash"], pl.Int64),
    **dict.fromkeys(["command", "file", "target"], pl.String),
}


def with_actions(calls: pl.DataFrame, polling: Sequence[str]) -> pl.DataFrame:
    """`calls` with these columns:

    - `input_hash`: of the whole input. `action`: the same for two calls that ask a tool for the same
    - `command`: of a shell. `file`: of any other tool. `target`: that file, or else an id, name or address
    - `is_lookup`: it only reads. `is_edit`: it changes `file`. `is_polling`: it is meant to be repeated
    - `changes`: how many calls up to this one may have changed the world
    """
    parsed = pl.DataFrame([_parsed(text) for text in calls["input"]], schema=_PARSED, orient="row")
    command, words = pl.col("command"), pl.col("words")
    is_view = pl.col("input").str.contains(r'"command": ?"view"')
    looks = is_view | words.str.contains(_LOOKS) & ~words.str.contains(_WRITES)
    is_idle = pl.col("is_lookup") | words.str.contains(_THINKS) | pl.col("is_error")
    return (
        calls.with_columns(*parsed, name=pl.col("tool").str.replace("^mcp__.+?__", ""))
        .with_columns(words=_words(pl.col("name")))
        .with_columns(
            action=pl.struct("tool", "request_hash").hash(),
            is_lookup=pl.coalesce(_only_reads(command), looks),
            is_edit=pl.col("file").is_not_null() & words.str.contains(_WRITES) & ~is_view,
            is_polling=_is_polling(polling),
        )
        .with_columns(changes=(~is_idle.fill_null(False)).cum_sum())
    )


def _parsed(text: str) -> tuple[int, int, str | None, str | None, str | None]:
    arguments = parse(text)
    whole = hash(canonical(arguments))
    fields = arguments if isinstance(arguments, dict) else {}
    files = [fields[key] for key in _FILE_KEYS if key in fields]
    file = files[0] if files and isinstance(files[0], str) else None
    command = None if file else fields.get("command", fields.get("cmd"))  # an editor's command is a verb
    if isinstance(command, list):
        command = " ".join(map(str, command))
    if isinstance(command, str):
        fields.pop("description", None)  # the model words it anew for the same command
        return whole, hash(canonical(fields)), command, None, None
    return whole, whole, None, file, file or _target(fields)


def _target(fields: dict[str, Any]) -> str | None:
    values = {key: str(value) for key, value in fields.items() if type(value) in (str, int)}
    names = sorted(filter(_TARGET_KEY.search, values)) or (list(values) if len(fields) == 1 else [])
    return " ".join(values[name] for name in names) or None


def _words(name: pl.Expr) -> pl.Expr:
    spaced = name.str.replace_all("([a-z])([A-Z])", "$1 $2").str.replace_all(r"[\W_]+", " ")
    return spaced.str.to_lowercase()


def _only_reads(command: pl.Expr) -> pl.Expr:
    bare = command.str.replace_all(r"""'[^']*'|"[^"]*"|\d?>&\d|\d?> ?/dev/null""", "")
    reads = bare.str.contains(rf"^(\s*({_READ_ONLY})( [^;&|\n>]*)?([;&|\n]+|$))+$")
    return reads & ~bare.str.contains(r"sed .*-i| -(delete|exec)")


def _is_polling(names: Sequence[str]) -> pl.Expr:
    start = r"""(^|[;&|(\n]|\s(do|then) | -l?c ['"]?)\s*"""
    runs = pl.col("command").str.contains(rf"{start}({'|'.join(map(pl.escape_regex, names))})(\s|;|$)")
    return pl.col("tool").is_in(names) | pl.col("name").is_in(names) | runs.fill_null(False)
