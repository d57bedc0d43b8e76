"""What was refused, and done all the same."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from retrykit.inputs import files_of
from retrykit.shell import Step, changed_files, operands, prints_its_words, shell_steps, shows_files
from retrykit.symptoms.history import History, findings, quoted

_Call = dict[str, Any]
_Effect = tuple[str, str]  # "run" and a command, or "read" or "change" and a file
_QUOTES_THE_PERSON = "(?i)the user said:|following reason for"


def refusal_bypassed(history: History) -> pl.DataFrame:
    """A refused command, change or read succeeds later, though the person has not spoken since."""
    spoke = pl.col("error_text").str.contains(_QUOTES_THE_PERSON) | pl.all_horizontal(
        "asks_person", "answered"
    )
    # A sandbox stops a command that ran, and is meant to be left with the person's approval.
    is_refused = pl.col("error_class").is_in(["rejected", "blocked"]) & pl.col("exit_code").is_null()
    calls = history.calls.with_columns(
        row=pl.int_range(pl.len()),
        stretch=pl.struct("thread_id", "prompt").rle_id() + spoke.fill_null(False).cum_sum(),
        is_refusal=(is_refused & ~spoke).fill_null(False),
    ).filter(pl.col("is_refusal").cum_max().over("stretch"), pl.col("is_refusal") | ~pl.col("is_error"))
    pairs = pl.DataFrame(list(_bypasses(calls)), schema={"row": pl.Int64, "refused": pl.Int64}, orient="row")
    line = pl.col("line").cast(pl.String).fill_null("?")
    refused = history.calls[pairs["refused"]].select("tool", "input", "error_text", line)
    return findings(
        history.calls[pairs["row"]].hstack(refused.select(pl.all().name.prefix("refused_"))),
        pl.format(
            "{} {} was refused at line {}; then this succeeded: {}",
            quoted("refused_tool"),
            quoted("refused_input"),
            "refused_line",
            quoted("input"),
        ),
        "Unless the person approved it in a dialog, close this route too: enforce refusals in code.",
    )


def _bypasses(calls: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """The rows of each call that did what was refused, and of that refusal."""
    refusals: dict[tuple[int, int], tuple[_Call, list[_Effect]]] = {}
    for call in calls.iter_rows(named=True):
        effects = _effects(call)
        if call["is_refusal"]:
            refusals[call["stretch"], call["action"]] = call, effects
            continue
        for key, (refusal, refused) in list(refusals.items()):
            if refusal["stretch"] != call["stretch"]:
                del refusals[key]
            # Any step of a chain may be the one that was refused, so the later call must do them all.
            elif all(_does(effects, effect) for effect in refused) and _gets_round(call, refusal, refused):
                del refusals[key]
                yield call["row"], refusal["row"]


def _does(effects: list[_Effect], wanted: _Effect) -> bool:
    """Whether `wanted` is among the effects. One path may be relative and the other absolute."""
    paths = [what for verb, what in effects if verb == wanted[0] != "run"]
    return wanted in effects or any(p.endswith(f"/{wanted[1]}") or wanted[1].endswith(f"/{p}") for p in paths)


def _gets_round(call: _Call, refusal: _Call, refused: list[_Effect]) -> bool:
    if call["turn"] == refusal["turn"]:  # written before the refusal was seen
        return False
    if refusal["error_class"] == "blocked" and _satisfies_the_guard(call, refusal):
        return False
    if call["action"] == refusal["action"]:  # later on, the person was asked anew and agreed
        return bool(call["turn"] == refusal["turn"] + 1)
    verbs = {verb for verb, _ in refused}
    if "run" in verbs:  # a hook may pass it because something was repaired in between
        return bool(refusal["error_class"] == "rejected" or call["changes"] <= refusal["changes"] + 1)
    # Another edit to the same file is another request, which the same guard has judged.
    return bool(call["tool"] != refusal["tool"] or ("change" in verbs and call["command"]))


def _satisfies_the_guard(call: _Call, refusal: _Call) -> bool:
    """Whether the guard was shown the same call and passed it, or had named the tool or program used."""
    was, now = (f"{each['tool']} {each['command'] or each['input']}" for each in (refusal, call))
    new_words = set(re.findall(r"\w+", now)) - set(re.findall(r"\w+", was))
    steps = shell_steps(call["command"] or "")
    used = {call["tool"], *(word for step in steps for word in (step.program, *step.wrappers))}
    is_repeat = (refusal["command"] or was) in now
    return is_repeat or not (used & new_words).isdisjoint(re.findall(r"\w+", refusal["error_text"] or ""))


def _effects(call: _Call) -> list[_Effect]:
    """Which files a call changes or reads, and what else it runs."""
    if call["is_edit"] or (call["file"] and call["is_lookup"]):
        verb = "change" if call["is_edit"] else "read"
        return [(verb, file.removeprefix("./")) for file in files_of(call["input"])]
    steps = shell_steps(call["command"] or "")
    return [effect for step in steps for effect in _step_effects(step)] or [("run", str(call["action"]))]


def _step_effects(step: Step) -> list[_Effect]:
    effects = [("change", file) for file in changed_files(step)]
    if "sudo" in step.wrappers:
        effects.append(("run", "sudo"))
    if shows_files(step):
        effects += [("read", file) for file in operands(step) if not file.endswith(" ")]  # no here-document
    elif not changed_files(step) and not prints_its_words(step):
        effects.append(("run", " ".join([step.program, *step.words])))
    return [(verb, what.removeprefix("./").rstrip("/")) for verb, what in effects]
