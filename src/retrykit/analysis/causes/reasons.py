"""The facts that tell the reasons for a slip apart, from its call and what came before it in the thread."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import polars as pl
from rapidfuzz.distance import Indel

from retrykit.analysis.causes.subjects import last_parts
from retrykit.inputs import file_of, parse
from retrykit.shell import LOOK, operands, shell_command, shows_files, steps_of

_ABSOLUTE = re.compile(r"[/~$]|[A-Za-z]:")
_GIT_BASH_PATH = r"(?i)[a-z]:[/\\]+(?:tmp|[a-z]|program files[/\\]git)[/\\]"
_SETS_PATH = r"\b(?:for|read(?: -r)?(?: \w+)*) path\b|(?:^|[;\n]|do |&& )\s*path="
_OF_A_CALL = ["row", "tool", "input", "is_error"]
_TOUCHING = ("Read", "Write", "Edit", "MultiEdit", "NotebookEdit")


def past_of_files(calls: pl.DataFrame, rows: Iterable[int]) -> dict[int, set[str]]:
    """For each of these refused edits, what its thread had done with the file. `calls` has their `row`."""
    rows = set(rows)
    last_needed = pl.col("seq").filter(pl.col("row").is_in(rows)).max().over("thread_id")
    earlier = calls.select("thread_id", "seq", *_OF_A_CALL).filter(pl.col("seq") <= last_needed)
    facts = {}
    for thread in earlier.sort("thread_id", "seq").partition_by("thread_id"):
        touched: set[str] = set()
        just_edited: set[str] = set()
        shown: set[str] = set()
        for row, tool, input, failed in thread.select(_OF_A_CALL).iter_rows():
            if row in rows:
                file = file_of(input) or ""
                past = {"was_read": file in touched, "just_edited": file in just_edited}
                past["seen_in_shell"] = _name(file) in shown
                facts[row] = {fact for fact, holds in past.items() if holds}
            elif tool in _TOUCHING and failed is False:
                touched.add(file := file_of(input) or "")
                just_edited = just_edited - {file} if tool == "Read" else just_edited | {file}
            else:
                names, acts = _of_command(input)
                shown |= names
                just_edited = set() if acts else just_edited
    return facts


@lru_cache(4096)
def _of_command(input: str | None) -> tuple[frozenset[str], bool]:
    """The names of the files that a call's command shows, and whether it does more than look."""
    steps = steps_of(input)
    names = (_name(word) for step in filter(shows_files, steps) for word in operands(step))
    return frozenset(names), any(step.rank > LOOK for step in steps)


def _name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def facts_of_call(failure: dict[str, Any], missed: str) -> set[str]:
    """What a failed call shows by itself about the path, program or argument that it `missed`."""
    input, root = failure["input"], failure["root"]
    command, arguments = shell_command(input) or "", parse(input)
    arguments = arguments if isinstance(arguments, dict) else {}
    words = {word for step in steps_of(input) for word in (step.program, *step.wrappers, *step.words)}
    keeps_its_folder = bool(command) and failure["format"] == "claude-code"  # Codex names one in each call
    facts = {
        "has_tabs": re.search(r"(?m)^\t", str(arguments.get("old_string"))),
        "had_a_limit": "limit" in arguments,
        "had_a_timeout": "timeout" in arguments,
        "sets_zsh_path": re.search(_SETS_PATH, command) and f"not found: {missed}" in failure["text"],
        "was_not_given": missed not in input,
        "lost_backslashes": missed not in command and missed in command.replace("\\", ""),
        "in_backticks": missed and f"`{missed}" in command and missed not in words,
        "is_run_by_a_script": command and missed not in command,
        "is_of_a_server": failure["server"],
        "is_of_the_harness": re.search(r"\.claude[/\\]projects[/\\]", missed),
        "is_git_bash_path": re.match(r"[A-Za-z]:", root) and re.match(_GIT_BASH_PATH, missed),
        "is_one_word": re.fullmatch(r"[a-z]+", last_parts(missed, root)),
        "in_node_modules": re.search(r"node_modules[/\\]\.?[@\w]", missed),
        "folder_was_left": keeps_its_folder and _folder_was_left(input, missed, root, failure["cwd"]),
        "other_root": _mistypes(missed, root),
    }
    return {fact for fact, holds in facts.items() if holds}


def _folder_was_left(input: str, path: str, root: str, cwd: str) -> bool:
    """Whether a relative path was looked for in a subfolder that an earlier command went into."""
    subfolder = cwd.removeprefix(root) if root and cwd.startswith(root) else ""
    targets = [word for step in steps_of(input) if step.program == "cd" for word in step.words[:1]]
    is_relative = not any(map(_ABSOLUTE.match, [path, *targets]))
    return is_relative and subfolder[:1] in ("/", "\\") and "worktrees" not in subfolder


def _mistypes(path: str, root: str) -> bool:
    """Whether a path goes through a folder with the root's name, in a place that is nearly the root's."""
    path, root = (text.replace("\\", "/").lower() for text in (path, root))
    before, name, _ = path.partition(f"/{_name(root)}/")
    is_outside = bool(root and name) and not path.startswith(root)
    return is_outside and Indel.normalized_similarity(before + name, root + "/") >= 0.85
