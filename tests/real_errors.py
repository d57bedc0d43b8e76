"""The examples of real_errors.toml as tables, and the parts of a pattern that each need one."""

import json
import re
import tomllib
from pathlib import Path

import polars as pl

from retrykit.errors import CLASSES
from retrykit.wordings import any_of

_FILE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
MESSAGES = pl.DataFrame(
    {"tool": group["tool"], "text": text, "wanted": name, "unflagged": group.get("unflagged", False)}
    for group in _FILE["messages"]
    for name in CLASSES
    for text in group.get(name, [])
)
COMMANDS = pl.DataFrame(
    {
        "tool": "Bash",
        "text": run["output"],
        "wanted": run.get("class"),
        "input": json.dumps({"command": run["command"]}),
        "needs_code": run.get("needs_code", False),
        "exit_code": run.get("exit_code"),
    }
    for run in _FILE["commands"]
)


def _parts(text):
    return [{"type": "text", "text": text}]


WRAPPERS = [
    lambda text: json.dumps({"content": _parts(text), "isError": False}),
    lambda text: json.dumps(_parts(text), indent=2),
    lambda text: repr(_parts(text)),
    lambda text: f"meta=None content=[TextContent(type='text', text={WRAPPERS[0](text)!r})] isError=False",
    lambda text: json.dumps({"result": text}),
    json.dumps,
]


def alternatives(patterns):
    """Each line, split at every `|` that is in no bracket."""
    for line in filter(None, map(str.strip, patterns.splitlines())):
        depth, part = 0, ""
        for token in re.findall(r"\\.|\[(?:\\.|[^\]])+\]|.", line + "|"):
            depth += (token == "(") - (token == ")")
            if token == "|" and not depth:
                yield part
                part = ""
            else:
                part += token


def without_example(patterns, texts):
    return [part for part in alternatives(patterns) if not texts.str.contains(any_of(part)).any()]
