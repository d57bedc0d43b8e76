"""The narrowest Claude Code permission rules that would have let some calls run, where that is safe.

Only what is listed here gets a rule, so an unknown program or an unknown action gets none.
"""

import re
from collections import Counter, defaultdict

from retrykit.analysis.causes.assignment import host_of, refused_steps
from retrykit.analysis.masking.hiding import mask_text
from retrykit.shell import LOOK, Step, shell_command, shell_steps, step_name, steps_of

MOST_EXACT = 3  # with more forms of a command than this, the next would differ too

_TASK = "(?:build|test|lint|check|typecheck|type-check|fmt|format|vet|clippy|compile|analyze)"
# These take further tasks as arguments, so a wildcard would allow every task.
_TASK_RUNNER = "(?:make|just|task|rake|mvnw?|gradlew?|mise[ ]run)"
_SAFE = re.compile(
    rf"""(?: swift|cargo|go|dotnet|mix|flutter|ruff|playwright|{_TASK_RUNNER}|(?:p?npm|yarn|bun)(?:[ ]run)? )
            [ ]{_TASK} (?:[:-](?:unit|e2e|ci|all|integration|{_TASK}))?
        | (?: git|gh[ ](?:pr|issue|run|repo|release)|docker(?:[ ]compose)?|terraform )
            [ ](?:status|diff|log|logs|show|list|view|checks|ps|plan|validate|version)
        | git[ ](?:add|commit|blame|rev-parse|ls-files)
        | pytest|mypy|pyright|tsc|eslint|vitest|jest|rspec|shellcheck|swiftlint|golangci-lint|xcodebuild
        | ctest|phpunit|ls|tree|wc""",
    re.VERBOSE,
)
_SAFE_WRAPPERS = ("", "uv run", "poetry run", "bundle exec")  # the rule names the program after them
_RISKY = re.compile(
    r"^(?:-\S*)?(?:force|delete|destroy|clean|prune|purge|reset|deploy|publish|install|exec|eval|amend)\b"
    r"|no-verify|basetemp|^--output|^-f$|^[A-Z_]+="
)
_PLAIN = re.compile(r"[\w@%+=:,./ -]{1,120}", re.ASCII)  # nothing that a shell or a rule would interpret
_READING_TOOL = re.compile(
    r"(?:[a-z]+[_-])?(?:get|list|search|read|find|resolve|view|describe|lookup|snapshot|docs)[\w-]*"
)
_CHANGING_TOOL = re.compile(
    r"(?i)delete|remove|drop|destroy|purge|clear|exec|eval|run|write|create|update|replace|secret|.and_"
    r"|^(?:add|set|mark|send|share)"
)


def asked_for(tool: str, input: str | None) -> list[str]:
    """What a call needs leave for: each program of a command, the site of a page, or else the tool."""
    return [host_of(input or "")] if tool == "WebFetch" else [tool, *map(step_name, steps_of(input))]


def allow_rules(refusals: list[dict[str, str]], unwanted: set[str]) -> list[str]:
    """Rules for calls that awaited approval. Nothing gets one that is `unwanted`: refused at other times."""
    tool = refusals[0]["tool"]
    if tool == "Bash":
        return _command_rules(refusals, unwanted)
    name = asked_for(tool, refusals[0]["input"])[0]
    if name in unwanted:
        return []
    if tool == "WebFetch":
        return [f"WebFetch(domain:{name})"] if re.fullmatch(r"[a-z0-9.-]+\.[a-z]{2,}", name) else []
    action = re.sub(r"^mcp__[\w-]+__", "", tool)
    only_reads = action != tool and _READING_TOOL.fullmatch(action) and not _CHANGING_TOOL.search(action)
    return [tool] if only_reads or tool == "WebSearch" else []


def _command_rules(refusals: list[dict[str, str]], unwanted: set[str]) -> list[str]:
    """Each step of a command needs a rule of its own, so a command with an unsafe step gives none."""
    forms: dict[str, Counter[str | None]] = defaultdict(Counter)
    risky = set()
    for call in refusals:
        command = shell_command(call["input"]) or ""
        steps = refused_steps(call["error_text"]) or shell_steps(command)
        steps = [s for s in steps if s.rank > LOOK] or [s for s in steps if s.rank == LOOK]
        starts = [_as_written(command, [*step.wrappers, step_name(step)]) for step in steps]
        risky |= {start for start, step in zip(starts, steps, strict=True) if not _is_safe(step)}
        if all(starts) and all(_is_safe(s) and not s.writes and step_name(s) not in unwanted for s in steps):
            for start, step in zip(filter(None, starts), steps, strict=True):
                forms[start][_as_written(command, [*step.wrappers, step.program, *step.words])] += 1
    rules = []
    for start, lines in sorted(forms.items()):
        varies = None in lines or len(lines) > MOST_EXACT
        if varies and start not in risky and not re.match(rf"(?:\./)?{_TASK_RUNNER} ", start):
            rules.append(f"Bash({start} *)")
        else:
            rules += sorted(f"Bash({line})" for line, _ in lines.most_common(MOST_EXACT) if line)
    return rules


def _is_safe(step: Step) -> bool:
    name = step_name(step)
    arguments = step.words[name.count(" ") :]
    if re.fullmatch(rf"{_TASK_RUNNER} .*", name) and not all(word.startswith("-") for word in arguments):
        return False
    risky = any(_RISKY.search(word) for word in arguments if " " not in word)
    return bool(_SAFE.fullmatch(name)) and " ".join(step.wrappers) in _SAFE_WRAPPERS and not risky


def _as_written(command: str, words: list[str]) -> str | None:
    """These words, if a step starts with them just so and they can stand in a rule: a rule matches text."""
    line = " ".join(words)
    wrapper = r"(?:\./(?=gradlew|mvnw))?"
    found = re.search(rf"(?:^|[;&|\n])\s*({wrapper}{re.escape(line)})(?![^\s;&|])", command)
    return found[1] if found and _PLAIN.fullmatch(line) and mask_text(line) == line else None
