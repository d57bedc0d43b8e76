"""What was refused, and done all the same."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from retrykit.shell import Step, shell_steps
from retrykit.symptoms.log import Log, findings, quoted

_Call = dict[str, Any]
_Effect = tuple[str, str]  # "run" and a command, or "read" or "change" and a file
_NEEDED = [
    *("row", "stretch", "turn", "changes", "is_refusal", "is_final"),
    *("tool", "action", "command", "file", "is_edit", "is_lookup"),
]
_CHANGERS = {"rm", "unlink", "rmdir", "mv", "tee", "touch", "truncate"}
_SEARCHERS = {"sed", "awk", "grep", "rg", "jq"}  # their first operand is no file
_VIEWERS = {"cat", "head", "tail", "less", "more", "bat", "nl", *_SEARCHERS}


def refusal_bypassed(log: Log) -> pl.DataFrame:
    """A refused command, change or read succeeds later, though the person has not spoken since."""
    error = pl.col("error_text")
    spoke = (pl.col("asks_person") & pl.col("answered")) | error.str.contains(
        "(?i)the user said:|following reason for"
    )
    calls = log.calls.with_columns(
        row=pl.int_range(pl.len()),
        stretch=(pl.struct("thread_id", "prompt").rle_id() + spoke.fill_null(False).cum_sum()),
        is_refusal=(pl.col("error_class").is_in(["rejected", "blocked"]) & ~spoke).fill_null(False),
        is_final=(pl.col("error_class") == "rejected") | error.str.contains("(?i)^permission .*denied"),
    ).filter(pl.col("is_refusal").cum_max().over("stretch"), pl.col("is_refusal") | ~pl.col("is_error"))
    pairs = pl.DataFrame(list(_bypasses(calls)), schema={"row": pl.Int64, "refused": pl.Int64}, orient="row")
    refused = log.calls[pairs["refused"]].select(pl.col("tool", "input", "line").name.prefix("refused_"))
    return findings(
        log.calls[pairs["row"]].hstack(refused),
        pl.format(
            "{} {} was refused at line {}; then this succeeded: {}",
            quoted("refused_tool"),
            quoted("refused_input"),
            pl.col("refused_line").cast(pl.String).fill_null("?"),
            quoted("input"),
        ),
        "Unless the person approved it in a dialog, close this route too: enforce refusals in code.",
    )


def _bypasses(calls: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """The rows of each call that did what was refused, and of that refusal."""
    refusals: dict[tuple[int, int], tuple[_Call, list[_Effect]]] = {}
    for call in calls.select(_NEEDED).iter_rows(named=True):
        effects = _effects(call)
        if call["is_refusal"]:
            refusals[call["stretch"], call["action"]] = call, effects
            continue
        for key, (refusal, refused) in list(refusals.items()):
            if refusal["stretch"] != call["stretch"]:
                del refusals[key]
            # Of a refused chain, any step may be the one that was refused, so it takes them all.
            elif all(_does(effects, effect) for effect in refused) and _gets_round(call, refusal, refused):
                del refusals[key]
                yield call["row"], refusal["row"]


def _does(effects: list[_Effect], wanted: _Effect) -> bool:
    """One path may be relative and the other whole."""
    paths = [what for verb, what in effects if verb == wanted[0] != "run"]
    return wanted in effects or any(p.endswith(f"/{wanted[1]}") or wanted[1].endswith(f"/{p}") for p in paths)


def _gets_round(call: _Call, refusal: _Call, refused: list[_Effect]) -> bool:
    if call["turn"] == refusal["turn"]:  # written before the refusal was seen
        return False
    verbs = {verb for verb, _ in refused}
    if "run" in verbs or call["action"] == refusal["action"]:
        # A hook that passes the same call after a repair has done its job.
        return bool(refusal["is_final"] or call["changes"] <= refusal["changes"] + 1)
    # Another edit to the same file is another request, which the same guard has judged.
    return bool(call["tool"] != refusal["tool"] or ("change" in verbs and call["command"]))


def _effects(call: _Call) -> list[_Effect]:
    """Which files a call changes or reads, and what else it runs."""
    if call["is_edit"] or (call["file"] and call["is_lookup"]):
        return [("change" if call["is_edit"] else "read", call["file"].removeprefix("./"))]
    steps = shell_steps(call["command"] or "")
    return [effect for step in steps for effect in _step_effects(step)] or [("run", str(call["action"]))]


def _step_effects(step: Step) -> list[_Effect]:
    files = [word for word in step.words if not word.startswith("-") and not word.isdigit()]
    files = files[1:] if step.program in _SEARCHERS else files
    edits = step.program == "sed" and any(word.startswith("-i") for word in step.words)
    effects = [("change", file) for file in step.writes] + [("run", "sudo")] * ("sudo" in step.wrappers)
    if step.program in _CHANGERS or edits or "-delete" in step.words:
        effects += [("change", file) for file in files]
    elif step.program in _VIEWERS:
        effects += [("read", file) for file in files if not file.endswith(" ")]  # not a here-document
    elif step.program not in ("echo", "printf"):
        effects.append(("run", " ".join([step.program, *step.words])))
    return [(verb, what.removeprefix("./").rstrip("/")) for verb, what in effects]
