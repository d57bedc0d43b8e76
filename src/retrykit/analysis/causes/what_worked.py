"""What ended a cause's episodes: a changed argument or program, a call in between, or only trying again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import polars as pl
from rapidfuzz.distance import Indel

from retrykit.analysis.causes.subjects import called, code, flags_of, last_parts
from retrykit.analysis.input_diffs import changed_fields, is_quotable
from retrykit.analysis.masking.hiding import MASK, mask, with_thread_secrets
from retrykit.inputs import file_of
from retrykit.shell import LOOK, Step, action_of, main_step, shell_command, shows_files, step_name, steps_of
from retrykit.wordings import REMEDIES

_REACH = 20  # calls before the retry that are looked at
_RETRY = ["thread_id", "retry_seq"]
_REMARKS = ("description", "justification", "explanation")
_IDLE_TOOLS = ("Read", "Grep", "Glob", "LS", "TodoWrite", "TaskUpdate", "update_plan", "write_stdin", "wait")
_IDLE_WRAPPERS = ("timeout", "time", "env", "do", "then")
_TYPES = {'"': "text", "[": "a list", "{": "an object", "n": "null"}  # by the first character of JSON
_SENTENCES = {
    "corrected": "{name} → {value}",
    "replaced": "{name} → {value}",
    "added": "{name} added",
    "removed": "{name} removed",
    "set": "{name} set to {value}",
    "form": "{name} in the form {value}",
    "longer": "{name} made longer",
    "first": "{name} first",
    "without": "without {name}",
    "read": "a Read of the file first",
    "looked": "a look at the file first",
    "edited": "an edit first",
    "quoting": "other quoting",
    "unchanged": "trying again unchanged",
    "later": "the same call again, after other calls",
    **{kind: f"{{name}} as {kind}" for kind in (*_TYPES.values(), "a number")},
}


class Change(NamedTuple):
    """One difference between a failure and its retry. Only `corrected` replaces what the error rejected."""

    kind: str
    name: str = ""
    value: str = ""


class _Call(NamedTuple):
    turn: int
    is_error: bool | None
    tool: str
    input: str | None


def what_worked(calls: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """For each `group` that has one: what `worked`, in how many episodes, and any `correction` of a word.

    A change must be made in a third of the episodes that ended well, and in two that are not parallel calls.
    """
    numbered = calls.sort("thread_id", "seq").with_row_index("row")
    rows = numbered.select(_Call._fields)
    ran = numbered.filter(~pl.col("is_error") | (pl.col("error_class") == "check_failed"))
    fails_again = failures.select("group", "thread_id", retry_seq="seq")
    ended = (
        with_working_retries(failures, ran)
        .join(fails_again, on=["group", *_RETRY], how="anti")
        .join(numbered.select("thread_id", "seq", start="row"), on=["thread_id", "seq"])
        .join(numbered.select("thread_id", retry_seq="seq", end="row"), on=_RETRY)
        .sort("start")
        .unique(["group", "thread_id", "episode"], keep="last", maintain_order=True)
        .filter(pl.len().over("group") > 1)
    )
    texts = with_thread_secrets(ended.select("thread_id", "input", "error_text", "working_input"), calls)
    ended = ended.with_columns(mask(texts).drop("thread_id"))
    found = []
    for (group,), episodes in ended.group_by("group"):
        made_in: dict[Change, list[tuple[int, object]]] = defaultdict(list)
        for failure in episodes.iter_rows(named=True):
            start = max(failure["start"] + 1, failure["end"] - _REACH)
            between = map(_Call._make, rows.slice(start, failure["end"] - start).iter_rows())
            for change in dict.fromkeys(_changes(failure, [c for c in between if c.turn > failure["turn"]])):
                made_in[change].append((failure["start"], (failure["thread_id"], failure["turn"])))
        most = max(made_in.values(), key=len, default=[])
        if len({turn for _, turn in most}) >= 2 and len(most) >= episodes.height / 3:
            together = [change for change, where in made_in.items() if where == most][:3]
            correction = next((change.value for change in together if change.kind == "corrected"), None)
            found.append((group, ", ".join(map(_in_words, together)), len(most), correction))
    schema = {"group": pl.Int64, "worked": pl.String, "worked_in": pl.Int64, "correction": pl.String}
    return mask(pl.DataFrame(found, schema, orient="row"))


def with_working_retries(failures: pl.DataFrame, worked: pl.DataFrame) -> pl.DataFrame:
    """The failures whose retry is among `worked` and surely got past them, with its `working_input`.

    A retry that prints the error again did not. Nor does a check whose output goes to a pipe or a file.
    """
    kept = pl.concat_str(pl.lit(""), "^(result_preview|suspect_text)$", ignore_nulls=True)
    worked = worked.join(failures.select("thread_id", seq="retry_seq"), on=["thread_id", "seq"], how="semi")
    retries = worked.select("thread_id", retry_seq="seq", working_input="input", retry_text=kept)
    pairs = failures.join(retries, on=_RETRY)
    last_words = pl.col("error_signature").str.extract(r"[^<>:]{12,}$", 0).str.strip_chars()
    says_it_again = pl.col("retry_text").str.contains(last_words, literal=True).fill_null(False)
    diverts = [any(s.after == "|" or s.writes for s in steps_of(input)) for input in pairs["working_input"]]
    is_unseen = (pl.col("error_class") == "check_failed") & pl.Series(diverts, dtype=pl.Boolean)
    return pairs.filter(~says_it_again, ~is_unseen).drop("retry_text")


def _in_words(change: Change) -> str:
    return _SENTENCES[change.kind].format(name=code(change.name), value=code(change.value))


def _changes(failure: dict[str, Any], between: list[_Call]) -> list[Change]:
    """What differs between a failure and the retry that got past it."""
    input, retry, kind = failure["input"], failure["working_input"], REMEDIES[failure["remedy"]].subject_is
    if failure["slip"] in ("edit before a read", "edit of a changed file", "misquoted edit"):
        if reading := _reading(file_of(input) or "", between):
            return [reading]
        if failure["error_class"] == "stale_read":  # no rewording cures that
            return []
    if kind == "path" and (file := file_of(retry)) and file != file_of(input):
        return [Change("replaced", failure["file"], last_parts(file, failure["cwd"] or ""))]
    tool, other_tool = (called(failure["tool"], text)[0] for text in (input, retry))
    if tool != other_tool:
        return [Change("replaced", tool, other_tool)]
    old, new = steps_of(input), steps_of(retry)
    if kind in ("program", "flag") and (correction := _correction(failure["subject"], old, new)):
        return [correction]
    before, after = (_arguments(failure, text) for text in (input, retry))
    if before == after:
        mending = [change for call in between if not call.is_error for change in _mending(call, failure)]
        return mending or [Change("later" if between else "unchanged")]
    changes = _with_renaming(list(_argument_changes(before, after, failure)), failure)
    return changes + list(_command_changes(old, new, failure)) if old and new else changes


def _reading(file: str, between: list[_Call]) -> Change | None:
    name = re.split(r"[/\\]", file)[-1]
    mentions = [call for call in between if name and name in (call.input or "") and not call.is_error]
    if any(call.tool == "Read" for call in mentions):
        return Change("read")
    return (
        Change("looked") if any(shows_files(s) for call in mentions for s in steps_of(call.input)) else None
    )


def _correction(rejected: str, old: list[Step], new: list[Step]) -> Change | None:
    """Another spelling of a rejected word, or a runner before it: `python3`, `uv run pytest`, `./gradlew`.

    It may be recommended, so it has to mean that word, and brings no option or privilege of its own.
    """
    given = {word for step in old for word in (*step.wrappers, step.folder + step.program, *flags_of(step))}
    for step in new:
        if rejected.startswith("-"):
            spellings = [[flag] for flag in sorted(flags_of(step))]
        else:
            starters = [word for word in step.wrappers if word == rejected or word not in given]
            words = [*starters, step.folder + step.program]
            spellings = [words[:end] for end in range(len(words), 0, -1)]
        for *runner, word in spellings:
            is_plain = all(re.fullmatch(r"--|-m|(?!sudo|doas)[a-z.][\w./-]*", before) for before in runner)
            is_like = word not in given and _is_spelling_of(rejected, word)
            if is_plain and (is_like or (word == rejected and runner)):
                return Change("corrected", rejected, " ".join([*runner, word]))
    return None


def _is_spelling_of(rejected: str, word: str) -> bool:
    """Likeness is not enough: `npm` is not `pnpm`, and `--force` is not `--no-force`."""
    if not rejected.startswith("-"):
        name = re.escape(rejected.rstrip("0123456789."))
        return bool(re.fullmatch(rf"{name}[\d.]*|\.?/?(?:\.?\w+/)*(?<=/){name}[\d.]*w?", word))
    parts = [flag.lstrip("-").split("-") for flag in (rejected, word)]
    pairs = zip_longest(*parts, fillvalue="")
    is_each_alike = all(a[:2] == b[:2] and Indel.normalized_similarity(a, b) >= 0.75 for a, b in pairs)
    return is_each_alike or "".join(parts[0]) == "".join(parts[1])


def _arguments(failure: dict[str, Any], input: str | None) -> dict[str, Any]:
    """Without the remarks, which the model words anew each time, unless the error is about one."""
    _, arguments = called(failure["tool"], input)
    if not isinstance(arguments, dict):
        return {"input": arguments}
    return {
        n: v
        for n, v in arguments.items()
        if n not in _REMARKS or n in (failure["argument"], failure["subject"])
    }


def _argument_changes(
    before: dict[str, Any], after: dict[str, Any], failure: dict[str, Any]
) -> Iterator[Change]:
    for name, old, new in changed_fields(before, after):
        if old is None or new is None:
            yield Change("added" if old is None else "removed", name)
        elif new in ("true", "false"):
            yield Change("set", name, new)
        elif _TYPES.get(new[0]) != _TYPES.get(old[0]):
            yield Change(_TYPES.get(new[0], "a number"), name)
        elif name.startswith("old") and old[1:-1] in new:
            yield Change("longer", name)
        # Only a refused value has a right form to learn. Any other is somebody's data.
        elif failure["error_class"] == "invalid_input" and is_quotable(name, "", new, longest=24):
            form = re.sub(r"\d", "N", new)
            if form != re.sub(r"\d", "N", old) and MASK not in new and name == failure["argument"]:
                yield Change("set" if form == new else "form", name, form)


def _with_renaming(changes: list[Change], failure: dict[str, Any]) -> list[Change]:
    """A refused argument that gave way to just one other was a wrong name for it."""
    added = [change.name for change in changes if change.kind == "added"]
    is_refused = REMEDIES[failure["remedy"]].subject_is == "argument"
    if is_refused and Change("removed", failure["subject"]) in changes and len(added) == 1:
        is_like = Indel.normalized_similarity(failure["subject"], added[0]) >= 0.5
        return [Change("corrected" if is_like else "replaced", failure["subject"], added[0])]
    return changes


def _command_changes(old: list[Step], new: list[Step], failure: dict[str, Any]) -> Iterator[Change]:
    was, now = [step_name(step) for step in old], [step_name(step) for step in new]
    goal = step_name(main_step(old))
    if failure["error_class"] == "blocked":  # then any step may have been the trouble
        yield from (Change("without", name) for name in was if name not in now)
    if goal not in now:
        yield Change("replaced", goal, step_name(main_step(new)))
        return
    before, after = (_start(steps[names.index(goal)]) for steps, names in ((old, was), (new, now)))
    if before != after:
        yield Change("replaced", before, after)
    for step in new[: now.index(goal)]:
        if step_name(step) not in was and (step.rank > LOOK or step.program in ("cd", "source", "export")):
            yield Change("first", step_name(step))
    if REMEDIES[failure["remedy"]].subject_is not in ("program", "module"):
        had, has = (_flags(steps, goal) for steps in (old, new))
        yield from (Change("added" if flag in has else "removed", flag) for flag in sorted(had ^ has))
    commands = [shell_command(failure[side]) or "" for side in ("input", "working_input")]
    if commands[0] != commands[1] and len({re.sub("['\"]", "", command) for command in commands}) == 1:
        yield Change("quoting")


def _start(step: Step) -> str:
    """How a program is started, as in `uv run pytest` or `PYTHONPATH=… pytest`, without time limits."""
    words = [word for word in step.wrappers if re.fullmatch(r"-m|[A-Z_]+=.*|[a-z./~][\w./-]*", word)]
    words = [re.sub("=.*", "=…", word) for word in words if word not in _IDLE_WRAPPERS]
    is_named = step_name(step) == action_of(step)  # a script goes by its interpreter, which is a wrapper
    return " ".join([*words, step.folder + action_of(step)] if is_named else words)


def _flags(steps: list[Step], name: str) -> set[str]:
    return {flag for step in steps if step_name(step) == name for flag in flags_of(step)}


def _mending(call: _Call, failure: dict[str, Any]) -> list[Change]:
    """What a call in between did that could have mended things. Looking around mends nothing."""
    if steps := steps_of(call.input):
        return [Change("first", step_name(step)) for step in steps if step.rank > LOOK]
    if call.tool in ("Edit", "MultiEdit", "Write", "apply_patch"):
        return [] if failure["error_class"] == "transient" else [Change("edited")]
    tool, _ = called(call.tool, call.input)
    return [] if tool in _IDLE_TOOLS or tool == failure["culprit"] else [Change("first", tool)]
