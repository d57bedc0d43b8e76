"""The narrowest Claude Code permission rules that would have let some calls run, where that is safe.

Only what is listed here gets a rule, so an unknown program or an unknown action gets none.
"""

import re
from collections import defaultdict

from retrykit.analysis.masking import mask_text
from retrykit.analysis.naming import host_of, refused_steps
from retrykit.analysis.programs import step_name
from retrykit.retries import LOOK, Step, shell_command, shell_steps

MOST_EXACT = 3  # with more forms of a command than this, the next would differ too

_TASK = "(?:build|test|lint|check|typecheck|type-check|fmt|format|vet|clippy|compile|analyze)"
# These take further tasks as arguments, so a wildcard would allow every task.
_TASK_RUNNER = "(?:make|just|task|rake|mvnw?|gradlew?|mise[ ]run)"
_SAFE = re.compile(
    rf"""(?: swift|cargo|go|dotnet|mix|flutter|ruff|playwright|{_TASK_RUNNER}|(?:npm|pnpm|yarn)(?:[ ]run)? )
            [ ]{_TASK} (?::(?:unit|e2e|ci|all|integration|{_TASK}))?
        | (?: git|gh[ ](?:pr|issue|run|repo|release)|docker(?:[ ]compose)?|terraform )
            [ ](?:status|diff|log|logs|show|list|view|checks|ps|plan|validate|version)
        | git[ ](?:add|commit|blame|rev-parse|ls-files)
        | pytest|mypy|pyright|tsc|eslint|vitest|jest|rspec|shellcheck|swiftlint|golangci-lint|xcodebuild
        | ls|tree|wc""",
    re.VERBOSE,
)
_SAFE_WRAPPERS = ("", "uv run", "poetry run", "bundle exec")  # the rule names the program after them
_RISKY = re.compile(
    r"force|delete|destroy|clean|prune|purge|reset|deploy|publish|install|exec|amend|no-verify|basetemp"
    r"|^--output|^-f$|^[A-Z_]+="
)
_PLAIN = re.compile(r"[\w@%+=:,./ -]{1,120}", re.ASCII)  # nothing that a shell or a rule would interpret
_READING_TOOL = re.compile(r"WebSearch|mcp__[\w-]+__(?:[a-z]+_)?(?:get|list|search|read|find|resolve)[\w-]*")
_CHANGING_TOOL = re.compile(r"(?i)delete|remove|drop|exec|eval|run|write|create|update|replace|secret|.and_")


def allow_rules(refusals: list[dict[str, str]], unwanted: set[str]) -> list[str]:
    """Rules for calls that awaited approval. Nothing gets one that is `unwanted`: refused at other times."""
    tool = refusals[0]["tool"]
    if tool == "Bash":
        return _command_rules(refusals, unwanted)
    if tool in unwanted:
        return []
    if tool == "WebFetch":
        host = host_of(refusals[0]["input"])
        return [f"WebFetch(domain:{host})"] if re.fullmatch(r"[a-z0-9.-]+\.[a-z]{2,}", host) else []
    only_reads = _READING_TOOL.fullmatch(tool) and not _CHANGING_TOOL.search(tool.rpartition("__")[2])
    return [tool] if only_reads else []


def _command_rules(refusals: list[dict[str, str]], unwanted: set[str]) -> list[str]:
    """Each step of a command needs a rule of its own, so one unsafe step leaves the rest without use."""
    forms: dict[str, set[str | None]] = defaultdict(set)
    for call in refusals:
        command = shell_command(call["input"]) or ""
        steps = refused_steps(call["error_text"]) or shell_steps(command)
        for step in [s for s in steps if s.rank > LOOK] or [s for s in steps if s.rank == LOOK]:
            start = _as_written(command, [*step.wrappers, step_name(step)])
            if not start or step_name(step) in unwanted or not _is_safe(step):
                return []
            forms[start].add(_as_written(command, [*step.wrappers, step.program, *step.words]))
    rules = []
    for start, lines in sorted(forms.items()):
        if None not in lines and len(lines) <= MOST_EXACT:
            rules += sorted(f"Bash({line})" for line in lines)
        elif re.match(rf"(?:\./)?{_TASK_RUNNER} ", start):
            return []
        else:
            rules.append(f"Bash({start} *)")
    return rules


def _is_safe(step: Step) -> bool:
    name = step_name(step)
    arguments = step.words[name.count(" ") :]
    if re.fullmatch(rf"{_TASK_RUNNER} .*", name) and not all(word.startswith("-") for word in arguments):
        return False
    risky = step.writes or any(_RISKY.search(word) for word in arguments if " " not in word)
    return bool(_SAFE.fullmatch(name)) and " ".join(step.wrappers) in _SAFE_WRAPPERS and not risky


def _as_written(command: str, words: list[str]) -> str | None:
    """These words, if a step starts with them just so and they can stand in a rule: a rule matches text."""
    line = " ".join(words)
    wrapper = r"(?:\./(?=gradlew|mvnw))?"
    found = re.search(rf"(?:^|[;&|\n])\s*({wrapper}{re.escape(line)})(?![^\s;&|])", command)
    return found[1] if found and _PLAIN.fullmatch(line) and mask_text(line) == line else None
