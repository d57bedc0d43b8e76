"""The narrowest Claude Code permission rules that would have let some calls run, where that is safe.

Only what is listed here gets a rule, so an unknown program or an unknown action gets none.
"""

import re

from retrykit.analysis.masking import mask_text
from retrykit.analysis.naming import host_of, refused_steps
from retrykit.analysis.programs import step_name, steps_of
from retrykit.retries import LOOK, Step, shell_steps

_TASK = r"(?:build|test|lint|check|typecheck|type-check|fmt|format|vet|clippy|compile|analyze)"
_LOOK = r"(?:status|diff|log|logs|show|list|view|checks|ps|plan|validate|version)"
# These take further tasks or code as arguments, so a wildcard would allow anything.
_RUNNERS = r"(?:make|just|task|rake|mvnw?|gradlew?|mise[ ]run|xcodebuild)"
_SAFE = re.compile(
    rf"""(?: swift|cargo|go|dotnet|mix|flutter|ruff|{_RUNNERS}|(?:npm|pnpm|yarn)(?:[ ]run)? )
            [ ]{_TASK}(?::(?:unit|e2e|ci|all|integration|{_TASK}))?
        | (?: git|gh[ ](?:pr|issue|run|repo|release)|docker(?:[ ]compose)?|terraform ) [ ]{_LOOK}
        | git[ ](?:add|commit|fetch|blame|rev-parse|ls-files) | playwright[ ]test
        | pytest|mypy|pyright|tsc|eslint|vitest|jest|rspec|shellcheck|swiftlint|golangci-lint|xcodebuild
        | ls|tree|wc""",
    re.VERBOSE,
)
_PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)  # nothing that a shell or a rule would interpret
_RISKY = re.compile(
    r"(?i)force|delete|destroy|clean|prune|purge|reset|deploy|publish|release$|install|exec|amend|no-verify"
    r"|output|upload-pack|basetemp|^-f$|^[A-Z_]+="
)
_READING_TOOL = re.compile(r"WebSearch|mcp__[\w-]+__(?:[a-z]+_)?(?:get|list|search|read|find|resolve)[\w-]*")
_CHANGING_TOOL = re.compile(r"(?i)delete|remove|drop|exec|eval|run|write|create|update|replace|secret|_and_")
MOST_RULES = 3


def allow_rules(refusals: list[tuple[str, str | None, str | None]]) -> list[str]:
    """Rules for calls of one program or tool that awaited approval, given as tool, input and error."""
    tool, input, _ = refusals[0]
    if tool == "WebFetch":
        host = host_of(input or "")
        return [f"WebFetch(domain:{host})"] if re.fullmatch(r"[a-z0-9.-]+\.[a-z]{2,}", host) else []
    if tool != "Bash":
        return [tool] if _READING_TOOL.fullmatch(tool) and not _CHANGING_TOOL.search(tool) else []
    commands = set()
    for _, input, text in refusals:
        steps = refused_steps(text or "") or steps_of(input)
        doing = [step for step in steps if step.rank > LOOK] or [step for step in steps if step.rank == LOOK]
        if not doing or not all(map(_is_safe, doing)):
            return []
        commands |= {(step.program, *step.words) for step in doing}
    return _narrowest(sorted(commands))


def _is_safe(step: Step) -> bool:
    name = step_name(step)
    starts_plainly = (step.program, *step.words)[: name.count(" ") + 1] == tuple(name.split(" "))
    risky = any(_RISKY.search(word) for word in step.words if " " not in word)
    return bool(_SAFE.fullmatch(name)) and starts_plainly and not (step.wrappers or step.writes or risky)


def _narrowest(commands: list[tuple[str, ...]]) -> list[str]:
    """The commands themselves if they are few and plain; else their program, and a wildcard."""
    lines = [" ".join(words) for words in commands]
    plain = all(_PLAIN.fullmatch(word) for words in commands for word in words)
    if plain and len(lines) <= MOST_RULES and all(mask_text(line) == line for line in lines):
        return [f"Bash({line})" for line in lines]
    name, *others = {step_name(shell_steps(line)[0]) for line in lines}
    return [] if others or re.match(_RUNNERS, name) else [f"Bash({name} *)"]
