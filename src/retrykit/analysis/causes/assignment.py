"""Gives each failure its cause. That depends only on the call and on what came before it in its thread."""

import re
from typing import Any, NamedTuple

import polars as pl

from retrykit.analysis.arguments import WAS_STOPPED, as_polars, classified
from retrykit.analysis.causes import subjects
from retrykit.analysis.causes.programs import programs
from retrykit.analysis.causes.reasons import facts_of_call, past_of_files
from retrykit.analysis.causes.subjects import plain
from retrykit.analysis.masking.hiding import MASK, mask, with_thread_secrets
from retrykit.errors import BUILTIN, match_wordings
from retrykit.frames import Frame
from retrykit.inputs import file_of
from retrykit.shell import action_of, shell_command, shell_steps, steps_of
from retrykit.wordings import REMEDIES, UNNAMED, WORDINGS, Wording, filled

# These always have a cause. A failed check has one only if its wording gives it one, as a formatter's does.
HAS_CAUSE = (pl.col("is_fault") | (WAS_STOPPED & (pl.col("error_class") == "blocked"))).fill_null(False)

_QUOTED = ["tool", "input", "error_text", "suspect_text"]
_TEXTS = [*_QUOTED, "server", "format", "denial", "version", "sandbox", "cwd"]
_OUTCOME = ["is_error", "exit_code", "error_source", "error_class", "is_fault", "result_preview"]
_USED = [*_TEXTS, "thread_id", "seq", *_OUTCOME]
_HOOK_PREFIX = re.compile(r"""(?i)\A.{0,50}?\bpretooluse\S* hook[\w ]*:(?: [\["].*?:)?\s+""")
_STOCK_PHRASE = re.compile(r"(?i)\b[45]\d\d\b|time[d ]*out|internal|unknown error|unexpected error")
_RUNS_ELSEWHERE = r"(?:ssh|wsl|(?:docker|podman|kubectl)(?:[ -]compose)? (?:exec|run))$"
_VERBS = {"blocked": "refused", "command_failed": "failed"}


class Cause(NamedTuple):
    cause: str
    slip: str | None
    subject: str  # the thing to fix, such as a path or a flag, if the error names one
    of_a_program: bool  # whether only calls of the same program can meet it
    is_named: bool  # whether its wording has a name for it
    culprit: str  # the program or tool that failed
    message: str  # the gist of the error
    advice: str  # all that a refusal says
    argument: str  # of a tool, the one that the error is about
    file: str  # the file that the call or the error is about
    remedy: int  # the position of its wording in REMEDIES


_SCHEMA = dict.fromkeys(Cause._fields, pl.String) | {
    "of_a_program": pl.Boolean,
    "is_named": pl.Boolean,
    "remedy": pl.Int64,
}


def mark_causes(calls: Frame) -> pl.DataFrame:
    """`calls`, a row per call, plus its classes, `program`, `cause` and `slip`.

    `program` is what a shell call is for, and null for other tools. A `cause` is a group of failures that one
    change would remove: faults and `blocked` calls have one, and so do checks that only want formatting.
    `slip` is the everyday mistake that it is a case of, if any. Mark whole threads, and filter afterwards.

    >>> calls = rk.mark_causes(rk.load(rk.datasets.path("mixed-tools")).calls)
    >>> calls.drop_nulls("cause").select("tool", "cause", "slip").row(0)
    ('Edit', 'Text to replace is not in the file', 'misquoted edit')
    """
    calls = classified(as_polars(calls, needs=["tool", "is_error"]))
    return calls.with_columns(programs(calls), *assign_causes(calls).select("cause", "slip"))


def cause_names(calls: pl.DataFrame) -> pl.Series:
    return assign_causes(calls)["cause"]


def assign_causes(calls: pl.DataFrame) -> pl.DataFrame:
    """The fields of `Cause` for each call, masked; null where it has none."""
    calls = classified(calls)
    calls = calls.with_columns(pl.lit(None, pl.String).alias(name) for name in _USED if name not in calls)
    calls = calls.select(_USED).with_columns(pl.col(_TEXTS).cast(pl.String), row=pl.int_range(pl.len()))
    root = pl.col("cwd").sort_by("seq").first(ignore_nulls=True).over("thread_id")
    failures = calls.with_columns(root=root).filter(HAS_CAUSE | (pl.col("error_class") == "check_failed"))
    # Masked first, since no part of a secret is recognised once it has been cut out of its text.
    quoted = mask(with_thread_secrets(failures.select("thread_id", *_QUOTED), calls))
    failures = failures.with_columns(quoted.select(_QUOTED)).drop("result_preview")
    failures = failures.hstack(match_wordings(failures)).with_columns(
        pl.col(*_TEXTS, "root", "subject").fill_null(""), needs_cause=HAS_CAUSE
    )
    pasts = past_of_files(calls, failures.filter(error_class="stale_read")["row"])
    past = pl.Series("past", [" ".join(sorted(pasts.get(row, ()))) for row in failures["row"]], pl.String)
    distinct = failures.with_columns(past).group_by(pl.exclude("row", "thread_id", "seq")).agg("row")
    found = [
        (failure["row"], *cause) for failure in distinct.iter_rows(named=True) if (cause := _cause(failure))
    ]
    table = pl.DataFrame(found, {"row": pl.List(pl.Int64)} | _SCHEMA, orient="row").explode("row")
    return calls.select("row").join(table, on="row", how="left", maintain_order="left").drop("row")


def _cause(failure: dict[str, Any]) -> Cause | None:
    wording = _known_wording(failure)
    if not (failure["needs_cause"] or wording.cause):
        return None
    caught, kind, text = failure["subject"], failure["error_class"], failure["text"]
    tool, arguments = subjects.called(failure["tool"], failure["input"])
    steps = shell_steps(caught) if caught and wording.subject_is == "command" else steps_of(failure["input"])
    path = (caught if wording.subject_is == "path" else "") or file_of(failure["input"]) or ""
    if wording.reasons:
        facts = {*failure["past"].split(), *facts_of_call(failure, caught or path)}
        wording = next((reason for reason in wording.reasons if reason.when in facts), wording)
    subject = plain(_subject(wording.subject_is, caught, path, failure["root"]))
    flag = subject if wording.subject_is == "flag" else ""
    culprit = plain(subjects.failed_program(steps, text, flag) if steps else _with_site(tool, failure))
    if wording.subject_is == "command":
        culprit = plain(subjects.refused_steps(steps)) or culprit
    message = subjects.gist(_reason_given(failure["signature"]), subjects.given_values(arguments), not steps)
    if wording.cause:
        name = filled(wording.cause, {"program": culprit, "subject": subject, "message": message})
    else:
        wording = wording if wording.action else _unnamed(failure)
        name = _name(_owner(failure, culprit, message), message, kind)
    return Cause(
        cause=plain(name, 2 * subjects.LONGEST).rstrip(": "),
        slip=wording.slip,
        subject=subject,
        of_a_program=wording.of_a_program or not wording.cause,
        is_named=bool(wording.cause),
        culprit=culprit,
        message=message,
        advice=plain(_reason_given(text), 300) if kind == "blocked" else "",
        argument="" if steps else plain(subjects.blamed_argument(arguments, text)),
        file=plain(subjects.last_parts(path, failure["root"])),
        remedy=REMEDIES.index(wording),
    )


def _known_wording(failure: dict[str, Any]) -> Wording:
    """The wording that the failure matched, or an empty one if its cause and remedy would not be true."""
    if failure["wording"] is None or failure["class"] != failure["error_class"] or MASK in failure["subject"]:
        return Wording()
    # What is missing in a container or on another host is not mended on this machine.
    is_elsewhere = any(re.match(_RUNS_ELSEWHERE, action_of(step)) for step in steps_of(failure["input"]))
    is_about_a_machine = failure["error_class"] in ("not_found", "command_failed")
    wording = WORDINGS[failure["wording"]]
    return Wording() if is_elsewhere and is_about_a_machine and "docker" not in wording.cause else wording


def _subject(kind: str, caught: str, path: str, root: str) -> str:
    match kind:
        case "path":
            return subjects.last_parts(path, root)
        case "series":
            return subjects.series(path, root)
        case "folder":
            return subjects.outer_folder(caught)
        case "script":
            return subjects.script_of(caught)
        case "flag":
            return caught if caught.startswith("-") else f"-{caught}"
    return caught


def _with_site(tool: str, failure: dict[str, Any]) -> str:
    """Each site has its own rules, so a refusal by one is a cause of its own."""
    site = re.search(r'"url": ?"https?://(?:[^/"?#]*@)?([\w.-]+)', failure["input"])
    is_refused = tool == "WebFetch" and failure["error_class"] in ("blocked", "auth")
    return f"{tool} of {site[1].lower()}" if site and is_refused else tool


def _reason_given(refusal: str) -> str:
    """A hook's own words, without what the harness puts before them."""
    return _HOOK_PREFIX.sub("", refusal).replace("\\n", " ")


def _unnamed(failure: dict[str, Any]) -> Wording:
    """The remedy for an error that no wording names."""
    kind, is_command = failure["error_class"], shell_command(failure["input"]) is not None
    if MASK in failure["subject"]:
        return UNNAMED["secret"]
    if is_command and not failure["has_message"]:
        return UNNAMED["silent"]
    if kind in ("blocked", "auth", "harness", "transient"):
        return UNNAMED[kind]
    if is_command or kind == "command_failed" or failure["tool"] == "WebFetch":
        return UNNAMED["address" if re.search(r"\b404\b", failure["signature"]) else "command"]
    if _is_built_in(failure):
        return UNNAMED["builtin"]
    return UNNAMED.get(f"tool_{kind}", UNNAMED["tool"])


def _is_built_in(failure: dict[str, Any]) -> bool:
    """Whether the tool is one of the harness's own, other than a shell."""
    has_a_harness = failure["format"] in ("claude-code", "stream-json", "codex") and not failure["server"]
    return (
        bool(has_a_harness or re.search(BUILTIN, failure["tool"])) and shell_command(failure["input"]) is None
    )


def _owner(failure: dict[str, Any], culprit: str, message: str) -> str:
    """Whose cause it is. A telling message is one cause in any command or tool, but not across servers."""
    kind, server = failure["error_class"], failure["server"]
    is_telling = subjects.count_words(message) >= (3 if server else 4) and not _STOCK_PHRASE.search(message)
    is_telling &= failure["has_message"] and kind not in ("invalid_input", "too_large", "blocked")
    if server and (is_telling or kind in ("auth", "harness")):
        return f"mcp__{server}"
    return "" if is_telling and not _is_built_in(failure) else culprit


def _name(owner: str, message: str, kind: str) -> str:
    """It says its class unless the words imply it, so that a class of the user's own makes its own cause."""
    message = re.sub(rf"^(?:{re.escape(owner.partition(' ')[0])}: |[^:]+: (?=exit code))", "", message)
    if kind in _VERBS:
        return f"{owner or 'Command'} {_VERBS[kind]}: {message}"
    implied = "not_found" if re.search("(?i)not found|does not exist|no such", message) else "other"
    name = f"{owner}: {message}" if owner else message
    return name if kind == implied else f"{name} ({kind.replace('_', ' ')})"
