"""What ended a cause's episodes: a changed argument or program, a call in between, or only trying again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from retrykit.analysis.causes.assignment import code
from retrykit.analysis.input_diffs import changed_fields, is_quotable
from retrykit.analysis.masking.hiding import mask
from retrykit.inputs import parse
from retrykit.shell import LOOK, SCAFFOLD, Step, main_step, shell_command, step_name, steps_of

_REACH = 20  # calls before the retry that are looked at
_REMARKS = ("description", "justification", "explanation", "max_output_tokens")
_WAITS = re.compile("time_?out|yield_time", re.IGNORECASE)
_SHAPES = {'"': "text", "[": "a list", "{": "an object", "n": "null"}  # by the first character of JSON
_FLAG = re.compile(r"--[a-z][a-z-]*(?==|$)|-[A-Za-z]{1,2}$")


class _Call(NamedTuple):
    turn: int
    is_error: bool | None
    tool: str
    input: str | None
    error_class: str | None
    error_text: str | None


def lessons(calls: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """A row per `group` of failures that has a lesson: what `worked`, and in how many episodes.

    A lesson must hold in a third of the episodes that ended well, and in two that are not parallel calls.
    """
    ordered = calls.select("thread_id", "seq", *_Call._fields).sort("thread_id", "seq")
    places = ordered.with_row_index("place")
    ran = ~pl.col("is_error") | (pl.col("error_class") == "check_failed")
    retries = places.filter(ran).select("thread_id", retry_seq="seq", end="place")
    ended = (
        failures.select("group", "thread_id", "seq", "retry_seq", "episode", "turn")
        .join(places.select("thread_id", "seq", start="place"), on=["thread_id", "seq"])
        .join(retries, on=["thread_id", "retry_seq"])
        .sort("start")
        .unique(["group", "thread_id", "episode"], keep="last", maintain_order=True)
    )
    rows, found = ordered.select(_Call._fields), []
    for (group,), pairs in ended.filter(pl.len().over("group") > 1).group_by("group"):
        held_in: dict[str, list[tuple[int, object]]] = defaultdict(list)
        for start, end, *turn in pairs.select("start", "end", "thread_id", "turn").iter_rows():
            stretch = map(_Call._make, rows.slice(start, end + 1 - start).iter_rows())
            for lesson in dict.fromkeys(_episode_lessons(*stretch)):
                held_in[lesson].append((start, tuple(turn)))
        most = max(held_in.values(), key=len, default=[])
        if len({turn for _, turn in most}) >= 2 and len(most) >= pairs.height / 3:
            together = [lesson for lesson, episodes in held_in.items() if episodes == most]
            telling = [lesson for lesson in together if not lesson.endswith(" changed")]
            found.append((group, ", ".join((telling or together)[:3]), len(most)))
    schema = {"group": pl.Int64, "worked": pl.String, "worked_in": pl.Int64}
    return mask(pl.DataFrame(found, schema, orient="row"))


def _episode_lessons(failed: _Call, *later: _Call) -> list[str]:
    """What differs between a failure and its retry, which is the last of the later calls."""
    *between, retry = later[-_REACH:]
    between = [call for call in between if call.turn > failed.turn and not call.is_error]
    before, after = _arguments(failed, failed), _arguments(retry, failed)
    ambiguous = re.search(r"\A.*\d+ (?:matches|occurrences)", failed.error_text or "")
    unseen = failed.error_class in ("stale_read", "edit_mismatch") and not ambiguous
    if unseen and (reading := _reading(before, between)):
        return [reading]
    old, new = steps_of(failed.input), steps_of(retry.input)
    changes = list(_field_changes(before, after, failed))
    if old and new and failed.error_class == "blocked" and old != new:  # then any step may be the trouble
        kept = set(map(step_name, new))
        changes += [f"without `{step_name(step)}`" for step in old if step_name(step) not in kept]
    if old and new and _essence(old) != _essence(new):
        return [*changes, *_command_changes(old, new)]
    if old and _quotes(failed) != _quotes(retry):
        changes.append("other quoting")
    if changes or (not old and before != after):
        return [] if failed.error_class == "stale_read" else changes  # no rewording cures a stale read
    doings = [f"{name} first" for call in between for name in _doings(call, failed)]
    return doings or ["trying again unchanged"]


def _reading(edit: dict[str, Any], between: list[_Call]) -> str | None:
    """Whether the file that an edit or a patch failed on was shown in between, and how."""
    patched = re.search(r"\*\*\* Update File: (.+?)(?:\n|\\n|$)", str(edit.get("input")))
    name = re.split(r"[/\\]", patched[1] if patched else str(edit.get("file_path")))[-1]
    mentions = [call for call in between if name in (call.input or "")]
    if any(call.tool == "Read" for call in mentions):
        return "a Read of the file first"
    looks = any(step.rank == LOOK for call in mentions for step in steps_of(call.input))
    return "a look at the file first" if looks else None


def _essence(steps: list[Step]) -> list[str]:
    """A command without its time limits, pauses and filters on the output."""
    lines = (
        " ".join([*s.wrappers, s.program, *s.words]) for s in steps if s.rank > SCAFFOLD or s.program == "cd"
    )
    return [re.sub(r"(?i)(?<!\S)(?:-o )?\S*time_?out\S*(?: \d+\w?)? ?", "", line).strip() for line in lines]


def _quotes(call: _Call) -> list[str]:
    """Up to the first pipe, since a filter on the output may bring its own."""
    return re.findall("['\"]", (shell_command(call.input) or "").partition(" | ")[0])


def _arguments(call: _Call, failed: _Call) -> dict[str, Any]:
    """Without those that cannot have mattered: remarks, and a time limit unless that was the trouble."""
    arguments = parse(call.input)
    if not isinstance(arguments, dict):
        return {"input": arguments}
    ran_out = "command timed out" in (failed.error_text or "").lower()
    return {
        name: value
        for name, value in arguments.items()
        if (ran_out or not _WAITS.search(name))
        and (name not in _REMARKS or f"`{name}`" in (failed.error_text or ""))
    }


def _field_changes(before: dict[str, Any], after: dict[str, Any], failed: _Call) -> Iterator[str]:
    for name, old, new in changed_fields(before, after):
        if name == "input" or (name in ("command", "commands", "cmd", "script") and steps_of(failed.input)):
            continue
        field = code(name)
        if old is None or new is None:
            yield f"{field} {'added' if old is None else 'removed'}"
        elif new in ("true", "false"):
            yield f"{field} set to {new}"
        elif _SHAPES.get(new[0]) != _SHAPES.get(old[0]):
            yield f"{field} as {_SHAPES.get(new[0], 'a number')}"
        elif name.startswith("old") and old[1:-1] in new:
            yield f"{field} made longer"
        else:
            yield f"{field} changed"
            form = re.sub(r"\d", "N", new)
            # Only a refused value has a right form to learn. Any other is somebody's data.
            refused = failed.error_class == "invalid_input" and form != re.sub(r"\d", "N", old)
            if refused and is_quotable(name, "", new, longest=24):
                yield f"{field} {'set to' if form == new else 'in the form'} {code(form)}"


def _command_changes(old: list[Step], new: list[Step]) -> Iterator[str]:
    was, now = _main_starts(old), _main_starts(new)
    gone, come = [start for start in was if start not in now], [start for start in now if start not in was]
    if gone and come:
        a, b = gone[0].split(), come[0].split()
        while len(a) > 1 < len(b) and a[-1] == b[-1]:  # `python -m pytest` and `python3 -m pytest`
            del a[-1], b[-1]
        yield f"`{' '.join(a)}` → `{' '.join(b)}`".replace(" -m`", "`")
    goal = main_step(old)
    same, again = ([step for step in steps if step_name(step) == step_name(goal)] for steps in (old, new))
    if not again:
        return
    earlier = {*map(step_name, old), *(come[:1] if gone else ())}  # a replacement is no extra step
    for step in new[: new.index(again[0])]:
        if step_name(step) not in earlier and (step.rank > LOOK or step.program == "cd"):
            yield f"`{step_name(step)}` first"
    had, has = (_flags(steps) for steps in (same, again))
    for flag in sorted(had ^ has):
        if not _WAITS.search(flag):
            yield f"`{flag}` {'added' if flag in has else 'removed'}"


def _flags(steps: list[Step]) -> set[str]:
    return {flag[0] for step in steps for flag in map(_FLAG.match, step.words) if flag}


def _main_starts(steps: list[Step]) -> list[str]:
    rank = main_step(steps).rank
    return [_start(step) for step in steps if step.rank == rank][-_REACH:]


def _start(step: Step) -> str:
    """How a step is started, as in `uv run pytest`, without variables, options or a script's name."""
    name = step_name(step)
    starters = [word for word in step.wrappers if re.fullmatch(r"-m|[a-z.][\w./-]*", word)]
    starters = [word for word in starters if word not in ("timeout", "time", "do", "then", "env")]
    return " ".join(starters if name in (word.rpartition("/")[2] for word in starters) else [*starters, name])


def _doings(call: _Call, failed: _Call) -> list[str]:
    """What a call in between did that could have mended things. Looking around mends nothing."""
    if steps := steps_of(call.input):
        return [f"`{step_name(step)}`" for step in steps if step.rank > LOOK]
    if call.tool in ("Edit", "MultiEdit", "Write", "apply_patch"):
        return [] if failed.error_class == "transient" else ["an edit"]
    looks = call.tool in ("Read", "Grep", "Glob", "LS", "TodoWrite", "TaskUpdate", "update_plan")
    return [] if looks or call.tool == failed.tool else [code(call.tool)]
