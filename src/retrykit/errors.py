"""Why a call failed: its class, whether that is a fault, and a signature. wordings.toml has the patterns."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import polars as pl

from retrykit import shell
from retrykit.frames import Frame, as_table
from retrykit.signatures import signatures, without_names
from retrykit.wordings import WORDINGS, Wording, any_of, expanded

STOPPED = ("cancelled", "rejected", "blocked")
CLASSES = (
    *STOPPED,
    *("stale_read", "edit_mismatch", "too_large", "invalid_input", "harness", "transient", "auth"),
    *("check_failed", "not_found", "command_failed", "other"),
)
IS_STOPPED = pl.col("error_class").is_in(list(STOPPED)).fill_null(False)
IS_FAULT = pl.col("is_error").cast(bool) & ~IS_STOPPED & pl.col("error_class").ne_missing("check_failed")


_RUNNERS = r"python|repl|evaluate|(?:run|exec|execute|evaluate|shell)_(?:\w+_)?(?:command|cmd|code|script)"
SHELLS = rf"(?i)(?:^|[_.-])(?:bash|shell|powershell|terminal|exec|javascript(?:_tool)?|{_RUNNERS})$"
_WORK_TOOLS = r"Bash|PowerShell|Read|Write|(?:Multi|Notebook)?Edit|Glob|Grep|LS|Web(?:Fetch|Search)"
BUILTIN = rf"^(?:{_WORK_TOOLS}|Task|Agent|Skill|AskUserQuestion|(?:Enter|Exit)(?:PlanMode|Worktree))$"
# Colour codes, Claude Code's tags, the names that task runners put before each line, and start-up noise.
_TASK_NAME = r"^(?:\[[a-z]+:[\w:-]+\]|[\w@/.-]+[: ](?:test|lint|build|typecheck):) "
MARKUP = (
    rf"(?m)\x1b\[[0-9;?]*[A-Za-z]|</?tool_use_error>|\r|STDERR: |{_TASK_NAME}|{expanded('{startup_noise}')}"
)
# From 2.0.37, Claude Code states the exit code of every command that it ran.
_STATES_EXIT_CODES = r"^(?:2\.0\.(?:3[7-9]|[4-9][0-9])|2\.[1-9]|[3-9]\.)"
# A wrapper is known by its opening, in which these are the only words. It may be cut, so it is not parsed.
_WRAPPER = re.compile(
    r"""(?:\W|null|None|[Ff]alse|[Tt]rue|_?meta|is_?[Ee]rror|type|content|result|Ok|input_text|text
        |CallToolResult|TextContent|\b[a-z_]*_(?:result|code)\b|\d){1,120}?
        \b(?:text|output|stdout|stderr) ["']?[:=][ ]?["']""",
    re.VERBOSE,
)
_PART = re.compile(r"""(?s)\b(?:text|output|stdout|stderr|error)["']?[:=] ?(["'])((?:(?!\1)[^\\]|\\.)*+)""")
_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\[nrt"\\/]""")
_OPENS_CODE = r"\t| {4}|[-+<>][ \t]| *\d+[:\t|→-][^0-9\n]|\S+\.\w+[:-]\d+[:-]| *(?://|#|\* )"
_QUOTED_CODE = rf"^(?:{_OPENS_CODE}).*|^.*(?:\) \{{|;)$"
_USED = (
    "tool",
    "error_text",
    "denial",
    "input",
    "version",
    "exit_code",
    "error_source",
    "sandbox",
    "suspect_text",
)
_COMMAND = {"last_step": pl.String} | dict.fromkeys(
    ["is_check", "ends_in_probe", "only_shows", "runs_git_hooks"], pl.Boolean
)


def classify_errors(calls: Frame, rules: Iterable[Sequence[str]] = ()) -> pl.DataFrame:
    """`calls`, a row per call, plus `error_class`, `is_fault` and `error_signature`.

    Class and signature are null unless the call failed. `is_fault` is false for a success, a stopped
    call or a failed check, and null where the outcome is unknown. Needs `tool`, `is_error` and
    `error_text`; uses `denial`, `input`, `exit_code`,
    `error_source`, `version` and `sandbox` if it has them.

    Each of `rules` is `(class, pattern)` or `(class, pattern, tool_pattern)`. They are searched for
    in the whole error, after `denial` and before the built-in rules. A class of your own is a fault.

    >>> errors = ["HTTP 503 from https://example.com/v1", "Seat 14 is taken"]
    >>> calls = pl.DataFrame({"tool": "book", "is_error": True, "error_text": errors})
    >>> found = rk.classify_errors(calls, rules=[("sold_out", "is taken", "^book$")])
    >>> found.select("error_class", "is_fault", "error_signature").rows()
    [('transient', True, 'HTTP 503 from <url>'), ('sold_out', True, 'Seat <n> is taken')]
    """
    calls = as_table(calls, ["tool", "is_error", "error_text"], "calls")
    rows = calls["is_error"].cast(pl.Boolean).arg_true()
    found = match_wordings(calls[rows], rules)
    blank = pl.repeat(None, calls.height, dtype=pl.String, eager=True)
    return calls.with_columns(error_class=blank.clone().scatter(rows, found["class"])).with_columns(
        is_fault=IS_FAULT, error_signature=blank.scatter(rows, found["signature"])
    )


def match_wordings(failures: pl.DataFrame, rules: Iterable[Sequence[str]] = ()) -> pl.DataFrame:
    """For each failure: its `class`, `signature` and plain `text`, and the `subject` that its wording caught.

    `wording` is the position in WORDINGS of the first that fits, or null.
    """
    searches: list[tuple[int | None, Wording, pl.Expr, str]] = []
    for rule in rules:
        searches += [(None, *search) for search in _own_rule(rule)]
    for number, wording in enumerate(WORDINGS):
        searches.append((number, wording, _searched_text(wording), any_of(wording.pattern)))
    given = (pl.col(name) if name in failures else pl.lit(None) for name in _USED)
    distinct = (
        failures.with_columns(
            column.cast(pl.String).alias(name) for column, name in zip(given, _USED, strict=True)
        )
        .select(_USED)
        .with_columns(pl.when(pl.col("input").str.contains('"(?:commands?|cmd)"')).then("input"))
        .with_columns(pl.when(error_source="inferred").then("suspect_text"))
        .with_row_index("row")
        .group_by(pl.exclude("row"))
        .agg("row")
    )
    found = _with_denials(_first_matches(_with_context(distinct.rechunk()), searches))
    found = found.select("row", "class", "wording", "subject", "text").hstack(signatures(found))
    return found.explode("row").sort("row").drop("row")


def _own_rule(rule: Sequence[str]) -> list[tuple[Wording, pl.Expr, str]]:
    if isinstance(rule, str) or len(rule) not in (2, 3) or not all(isinstance(part, str) for part in rule):
        raise ValueError(f"Give rules as a list of (class, pattern) or (class, pattern, tool), not {rule!r}.")
    name, pattern, tool = (*rule, "")[:3]
    if name not in CLASSES and (meant := difflib.get_close_matches(name.lower(), CLASSES, cutoff=0.85)):
        raise ValueError(f"The class {name!r} is nearly {meant[0]!r}: write that, or a name less like it.")
    try:
        pl.select(pl.lit("").str.contains(pattern), tool=pl.lit("").str.contains(tool))
    except pl.exceptions.ComputeError as error:
        raise ValueError(f"The rule {rule!r} has a pattern that polars refuses: {error}") from None
    applies = pl.when(pl.col("tool").fill_null("").str.contains(tool))
    return [(Wording(name), applies.then(place), f"(?m){pattern}") for place in ("text", "whole")]


def unwrapped(text: str) -> str:
    """What a tool said, out of any MCP result, Python repr or JSON string that holds it."""
    for _ in range(4):
        if _WRAPPER.match(text):
            text = "\n".join(part for _, part in _PART.findall(text))
        elif string := re.fullmatch(r'(?s)(?:\{\s*"result": ?)?"((?:[^"\\]|\\.)*+)"\s*\}?', text):
            text = string[1]
        else:
            break
        text = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text.replace("\\'", "'")).strip()
    return text.encode(errors="replace").decode()  # an escape may be half of a character


def _with_context(errors: pl.DataFrame) -> pl.DataFrame:
    """The error's plain `text` and `first` line, its exit `code`, whether a `shell` ran, and what it ran."""
    stated = pl.col("error_text").fill_null("").str.replace_all(MARKUP, "").str.strip_chars()
    exit_line = expanded("{exit_line}")
    errors = errors.with_columns(
        whole=stated.str.replace(exit_line, "").str.strip_chars(),
        code=pl.coalesce("exit_code", stated.str.extract(exit_line))
        .cast(pl.Float64, strict=False)
        .cast(pl.Int64, strict=False),
    )
    commands = errors.select("input", is_silent=pl.col("whole") == "").iter_rows()
    errors = errors.hstack(pl.DataFrame([_command_facts(*row) for row in commands], _COMMAND))
    plain = pl.Series(map(unwrapped, errors["whole"]), dtype=pl.String).str.replace_all(MARKUP, "")
    # The name that a model gave its background work is no part of the error.
    said = pl.lit(plain.str.replace(r'\A(Agent|Background command) ".*" ', "$1 "))
    first = said.str.head(600).str.extract(r"\A(?:Error: )?(.*)")
    runs_commands = pl.col("tool").str.contains(SHELLS).fill_null(False)
    ran = pl.col("code").is_not_null() | (runs_commands & ~first.str.contains(any_of("{refused_arguments}")))
    without_prefix = said.str.replace(expanded(r"\A(?:{sdk_prefix}\s+)+"), "")
    return errors.with_columns(shell=ran, text=pl.when(ran).then(said).otherwise(without_prefix), first=first)


def _command_facts(input: str | None, is_silent: bool) -> dict[str, str | bool]:
    """The columns of _COMMAND."""
    steps = shell.shell_steps(shell.shell_command(input) or "")
    if not steps:
        return {}
    last = steps[-1]
    for step, following in reversed(list(pairwise(steps))):
        if not is_silent or following.after not in ("&&", "|"):
            break
        if following.after == "&&" and shell.answers_by_exit_code(step):
            last = step  # a chain that fails without a word has most likely stopped at its search
    only_looks = all(step.rank <= shell.LOOK and not shell.relays(step) for step in steps)
    checks = any(map(shell.is_check, steps))
    return {
        "last_step": shell.action_of(last),
        "is_check": checks,
        "ends_in_probe": shell.answers_by_exit_code(last),
        "only_shows": only_looks and any(map(shell.shows_files, steps)),
        "runs_git_hooks": not checks
        and shell.action_of(shell.main_step(steps)) in ("git commit", "git push"),
    }


def _places() -> dict[str, pl.Expr]:
    """Each place where a wording can look, and each fact that it can ask for. docs/errors.md lists them.

    A place is null for an error that has no such place.
    """
    text, ran, tool, sandbox = map(pl.col, ["text", "shell", "tool", "sandbox"])
    by_harness = pl.col("error_text").str.starts_with("<tool_use_error>")
    may_be_unrun = pl.col("code").is_null() & pl.col("error_source").ne_missing("inferred")
    # Among the contents of files, only a line that names its speaker is about the command itself.
    own_lines = text.str.extract_all(any_of(r"(?:{shell_or_harness}|{signed_line}).*")).list.join("\n")
    output = pl.when(ran).then(pl.when("only_shows").then(own_lines).otherwise(text))
    words = output.str.replace_all(any_of(_QUOTED_CODE), "")
    message = text.str.head(1500).str.replace(r"(?s)(\nString: |(expected lines|exact match)).*", "$2")
    message = pl.when(~ran | by_harness).then(message)
    first = text.str.head(600).str.extract(".*", 0)
    is_reply = ~ran & first.str.contains(any_of(r"{reply}[45]\d\d{after_status}"))
    return {
        "opening": pl.when(may_be_unrun | ~ran).then("first"),
        "builtin": pl.when(may_be_unrun, ~is_reply, by_harness | tool.str.contains(BUILTIN)).then("first"),
        "unrun": pl.when(
            tool == "Bash", may_be_unrun, pl.col("version").str.contains(_STATES_EXIT_CODES)
        ).then(text),
        "message": without_names(message),
        "reply": pl.when(is_reply).then(first),
        "output": output,
        "kept": pl.concat_str(
            output, pl.col("suspect_text").fill_null("").str.replace_all(MARKUP, ""), separator="\n"
        ),
        "words": words,
        "remarks": without_names(words),
        "named": pl.coalesce(message, words),
        "is_probe": pl.col("ends_in_probe") & ~words.str.contains(any_of("{complaint}")),
        "sandboxed": sandbox.is_not_null(),
        "offline": ~sandbox.str.contains("network access enabled"),
    }


def _searched_text(wording: Wording) -> pl.Expr:
    """What a wording searches in each error; null where its other conditions do not hold."""
    text = pl.coalesce(wording.where.split())
    conditions = [pl.col(wording.when)] if wording.when else []
    if wording.exit_codes:
        conditions.append(pl.col("code").is_in(wording.exit_codes))
    return pl.when(*conditions).then(text) if conditions else text


def _first_matches(
    errors: pl.DataFrame, searches: list[tuple[int | None, Wording, pl.Expr, str]]
) -> pl.DataFrame:
    """Each error with the `class`, `wording` and `subject` of its first match, and the `line` of that."""
    errors, decided = errors.with_columns(**_places()), []
    for number, wording, searched, pattern in searches:
        if errors.is_empty():
            break
        texts = errors.select(searched).to_series()
        if not texts.count() or not (hits := texts.str.contains(pattern).fill_null(False)).any():
            continue
        if wording.unless:
            hits = hits.scatter(hits.arg_true(), ~_holds(errors.filter(hits), wording.unless))
        matched, texts, errors = errors.filter(hits), texts.filter(hits), errors.filter(~hits)
        kind = pl.lit(wording.error_class)
        if wording.in_checks:
            kind = pl.when(_holds(matched, "{reports}")).then(pl.lit("check_failed")).otherwise(kind)
        lines = map(_line_at, texts, texts.str.find(pattern))
        decided.append(
            matched.with_columns(
                kind.alias("class"),
                wording=pl.lit(number, pl.Int64),
                subject=_first_group(texts, pattern),
                line=pl.lit(None, pl.String) if wording.exit_codes else pl.Series(lines, dtype=pl.String),
            )
        )
    rest = pl.when("shell").then(pl.lit("command_failed")).otherwise(pl.lit("other")).alias("class")
    nothing = pl.lit(None, pl.String)
    unmatched = errors.with_columns(rest, wording=pl.lit(None, pl.Int64), subject=nothing, line=nothing)
    return pl.concat([*decided, unmatched], rechunk=True)


def _holds(errors: pl.DataFrame, patterns: str) -> pl.Series:
    return errors["kept"].str.contains(any_of(patterns)).fill_null(False)


def _first_group(texts: pl.Series, pattern: str) -> pl.Expr:
    groups = texts.str.extract_groups(pattern).struct.unnest()
    return pl.coalesce(*groups, pl.lit(None, pl.String))


def _line_at(text: str, start: int) -> str:
    return text[text.rfind("\n", 0, start) + 1 :].lstrip().partition("\n")[0]


def _with_denials(errors: pl.DataFrame) -> pl.DataFrame:
    """The log's own word for a refusal decides the class, unless the harness broke and so refused nothing."""
    denial = pl.col("denial")
    broke = [
        n for n, entry in enumerate(WORDINGS) if (entry.error_class, entry.where) == ("harness", "opening")
    ]
    kind = (
        pl.when(denial.str.contains("user|interrupt"))
        .then(pl.lit("rejected"))
        .when(denial.str.contains("cancel"))
        .then(pl.lit("cancelled"))
        .when(denial != "", ~pl.col("wording").is_in(broke).fill_null(False))
        .then(pl.lit("blocked"))
        .otherwise("class")
    )
    return errors.with_columns(kind.alias("class"), pl.when(kind == pl.col("class")).then("wording"))
