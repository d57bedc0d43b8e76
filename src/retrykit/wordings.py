"""Reads wordings.toml, which holds every wording of an error with its class, cause and remedy."""

import re
import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

_FILE = tomllib.loads(files("retrykit").joinpath("wordings.toml").read_text(encoding="utf-8"))
_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")


@dataclass(frozen=True, eq=False)
class Wording:
    """One entry of the file. docs/errors.md explains each key."""

    error_class: str = ""
    where: str = "text"
    pattern: str = ""
    unless: str = ""
    when: str = ""
    exit_codes: tuple[int, ...] = ()
    in_checks: bool = False
    cause: str = ""
    slip: str | None = None
    subject_is: str = ""
    of_a_program: bool = False
    worth: float = 1
    action: str = ""
    paste: str = ""
    claude: dict[str, str] = field(default_factory=dict)
    fill: dict[str, str] = field(default_factory=dict)
    may_lie_dormant: bool = False
    cured_in: str = ""
    cure: str = ""
    examples: tuple[Any, ...] = ()
    reasons: tuple["Wording", ...] = ()


def expanded(patterns: str) -> str:
    """One expression for all the lines of `patterns`, with each `{piece}` filled in."""
    either = "|".join(filter(None, map(str.strip, patterns.splitlines()))) if "\n" in patterns else patterns
    return _PLACEHOLDER.sub(lambda piece: f"(?:{expanded(_FILE['pieces'][piece[1]])})", either)


def any_of(patterns: str) -> str:
    """`expanded` for polars, ignoring case. Words are ASCII, since Unicode's make a search far slower."""
    either = expanded(patterns).replace(r"\w", "[[:word:]]").replace(r"\W", "[[:^word:]]")
    return "(?im)" + either.replace(r"\d", "[0-9]").replace(r"\b", r"(?-u:\b)")


def filled(template: str, values: dict[str, str]) -> str:
    """A cause or a remedy with its placeholders filled in. Other braces, such as those of JSON, stay."""
    return _PLACEHOLDER.sub(lambda name: values.get(name[1], name[0]), template)


def _with_shared(entry: dict[str, Any]) -> dict[str, Any]:
    shared: dict[str, Any] = _FILE["shared"].get(entry.get("shares"), {})
    return shared | {key: value for key, value in entry.items() if key != "shares"}


def _wording(entry: dict[str, Any]) -> Wording:
    keys = _with_shared(entry)
    keys["error_class"], reasons = keys.pop("class", ""), map(_with_shared, keys.pop("reason", []))
    # A reason is a case that has an explanation, and so a name and a remedy of its own.
    inherited: dict[str, Any] = keys | {"paste": "", "worth": 0.5, "may_lie_dormant": False}
    return Wording(**keys, reasons=tuple(Wording(**inherited | reason) for reason in reasons))


WORDINGS = [_wording(entry) for entry in _FILE["wording"]]
UNNAMED = {name: _wording(entry) for name, entry in _FILE["unnamed"].items()}
TRIGGERED = {name: _wording(entry) for name, entry in _FILE["triggered"].items()}
REMEDIES = [*WORDINGS, *(reason for wording in WORDINGS for reason in wording.reasons), *UNNAMED.values()]
SIGNATURES: dict[str, list[str]] = _FILE["signatures"]
SLIPS: dict[str, list[float]] = _FILE["slips"]
