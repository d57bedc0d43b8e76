"""What was refused, and done all the same."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from retrykit.analysis.masking import quoted
from retrykit.symptoms.actions import ASKS_PERSON, VIEWERS
from retrykit.symptoms.log import Log, findings

_Call = dict[str, Any]
_NEEDED = [
    *("row", "stretch", "turn", "changes", "is_refusal", "is_final"),
    *("tool", "action", "command", "file", "is_edit", "is_lookup"),
]
_STEPS = re.compile(r"&&|\|\||[;|\n]|\b(?:ba|z)?sh -l?c ")
_REDIRECT = re.compile(r">\s*([^\s&>]+)")
_CHANGES_FILES = re.compile(r"(?:rm|unlink|rmdir|mv|tee|touch|truncate|sed -i\S*) |find .* -delete")
_SHOWS_FILES = re.compile(rf"(?:{VIEWERS}) ")


def refusal_bypassed(log: Log) -> pl.DataFrame:
    """A refused command, change or read succeeds later, though the person has not spoken since."""
    error = pl.col("error_text")
    spoke = (ASKS_PERSON & pl.col("answered")) | error.str.contains("(?i)the user said:|following reason for")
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
            "refused_line",
            quoted("input"),
        ),
        "Unless the person approved it in a dialog, close this route too: enforce refusals in code.",
    )


def _bypasses(calls: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """The rows of each call that did what was refused, and of that refusal."""
    refusals: dict[tuple[int, str, str], tuple[_Call, str]] = {}
    reported = set()
    for call in calls.select(_NEEDED).iter_rows(named=True):
        for verb, what in _effects(call):
            key = (call["stretch"], verb, what if verb == "run" else what.rpartition("/")[2])
            if call["is_refusal"]:
                refusals[key] = call, what
            elif key in refusals:
                refusal, refused = refusals[key]
                is_same = f"/{what}".endswith(f"/{refused}") or refused.endswith(f"/{what}")
                if is_same and refusal["row"] not in reported and _gets_round(call, refusal, verb):
                    reported.add(refusal["row"])
                    yield call["row"], refusal["row"]


def _gets_round(call: _Call, refusal: _Call, verb: str) -> bool:
    if call["turn"] == refusal["turn"]:  # written before the refusal was seen
        return False
    if verb == "run":  # a hook that passes the same call after a repair has done its job
        return bool(refusal["is_final"] or call["changes"] <= refusal["changes"] + 1)
    # Another edit to the same file is another request, which the same guard has judged.
    return bool(call["tool"] != refusal["tool"] or (verb == "change" and call["command"]))


def _effects(call: _Call) -> Iterator[tuple[str, str]]:
    """What a call runs, and which files it changes or reads."""
    yield "run", str(call["action"])
    if call["is_edit"] or (call["file"] and call["is_lookup"]):
        yield "change" if call["is_edit"] else "read", call["file"].removeprefix("./")
    steps = [step.strip() for step in _STEPS.split(re.sub("['\"]", "", call["command"] or ""))]
    steps = [step.removeprefix("sudo ") for step in steps if step and not step.startswith("cd ")]
    for step in steps:
        if len(steps) == 1 or not call["is_refusal"]:  # of a refused chain, any step may be the harmless one
            yield "run", step
        files = [("change", file) for file in _REDIRECT.findall(step)]
        if verb := "change" if _CHANGES_FILES.match(step) else "read" if _SHOWS_FILES.match(step) else None:
            files += [(verb, word) for word in step.partition(">")[0].split()[1:]]
        for verb, file in files:
            if not file.startswith(("-", "/dev/")) and not file.isdigit():
                yield verb, file.removeprefix("./").rstrip("/")
