"""The facts that tell the reasons for a slip apart, from its call and what came before it in the thread."""

import re
from collections.abc import Iterable

import polars as pl
from rapidfuzz.distance import Indel

from retrykit.analysis.causes.subjects import last_parts
from retrykit.inputs import file_of, parse, patch_of
from retrykit.shell import LOOK, operands, shell_command, shows_files, steps_of

_ABSOLUTE = re.compile(r"[/~$]|[A-Za-z]:")
_GIT_BASH_PATH = r"(?i)[a-z]:[/\\]+(?:tmp|[a-z]|program files[/\\]git)[/\\]"
_TOUCHING = ("Read", "Write", "Edit", "MultiEdit", "NotebookEdit")


def past_of_files(calls: pl.DataFrame, rows: Iterable[int]) -> dict[int, set[str]]:
    """For each of these refused edits, what its thread had done with the file. `calls` has their `row`."""
    rows = set(rows)
    last_needed = pl.col("seq").filter(pl.col("row").is_in(rows)).max().over("thread_id")
    earlier = calls.filter(pl.col("seq") <= last_needed).sort("thread_id", "seq")
    facts = {}
    for thread in earlier.partition_by("thread_id"):
        touched: set[str] = set()
        just_edited: set[str] = set()
        shown: set[str] = set()
        for row, tool, input, failed in thread.select("row", "tool", "input", "is_error").iter_rows():
            if row in rows:
                file = file_of(input) or ""
                past = {"was_read": file in touched, "just_edited": file in just_edited}
                past["seen_in_shell"] = _name(file) in shown
                facts[row] = {fact for fact, holds in past.items() if holds}
            elif tool in _TOUCHING and failed is False:
                touched.add(file := file_of(input) or "")
                just_edited = just_edited - {file} if tool == "Read" else just_edited | {file}
            elif steps := steps_of(input):
                shown.update(_name(word) for step in filter(shows_files, steps) for word in operands(step))
                if any(step.rank > LOOK for step in steps):
                    just_edited = set()
    return facts


def _name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def facts_of_call(input: str, path: str, root: str, cwd: str) -> set[str]:
    """What a call shows about the `path` or program that it missed. Its thread began in `root`."""
    command, arguments = shell_command(input) or "", parse(input)
    old_text = str(arguments.get("old_string", "")) if isinstance(arguments, dict) else ""
    facts = {
        "has_tabs": bool(re.search(r"(?m)^\t", old_text)) and not patch_of(arguments),
        "lost_backslashes": bool(path) and path not in command and path in command.replace("\\", ""),
        "in_backticks": bool(path)
        and f"`{path}" in command
        and all(path not in (s.program, *s.wrappers, *s.words) for s in steps_of(input)),
        "is_git_bash_path": bool(re.match(r"[A-Za-z]:", root) and re.match(_GIT_BASH_PATH, path)),
        "is_one_word": bool(re.fullmatch(r"[a-z]+", last_parts(path, root))),
        "is_run_by_a_script": bool(command) and path not in command,
        "in_node_modules": bool(re.search(r"node_modules[/\\]\.?[@\w]", path)),
        "folder_was_left": bool(command) and _folder_was_left(input, path, root, cwd),
        "other_root": _mistypes(path, root),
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
