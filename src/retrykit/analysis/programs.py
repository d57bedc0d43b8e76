"""What a shell call is for: `pytest`, `git push`, `ssh`."""

import re
from functools import lru_cache

import polars as pl

from retrykit.analysis.masking import mask
from retrykit.retries import WORK, Step, shell_command, shell_steps

# In the input of a Codex script that prints a command's output alone, and so drops its exit code.
PRINTS_ONLY_OUTPUT = r'"script":.*\.output\b'

_NAME = re.compile(r"[^\W\d][\w.+-]{0,60}|7z")
_INTERPRETER = re.compile(r"python[\d.]*|py|node|tsx|ts-node|bash|sh|zsh|ruby")
# After these, one more word says what is done.
_GROUP = re.compile(r"(?:npm|pnpm|yarn|bun|mise) run|docker compose|(?:gh|glab|aws|az|gcloud) (?!api$).+")


def programs(calls: pl.DataFrame) -> pl.Series:
    """The `program` of each call, masked; null where it is no shell's. Equal inputs are parsed once."""
    if "input" not in calls:
        return pl.Series("program", dtype=pl.String).clear(calls.height)
    inputs = calls["input"].filter(calls["input"].str.contains('"(?:commands?|cmd)"')).unique()
    names = pl.Series("program", [program_of(steps_of(text)) for text in inputs], pl.String)
    names = mask(names.to_frame()).to_series()
    return calls["input"].replace_strict(inputs, names, default=None, return_dtype=pl.String).alias("program")


@lru_cache(1024)
def steps_of(input_json: str | None) -> list[Step]:
    """The steps that run a program by its name: not a variable, or a piece of a PowerShell expression."""
    return [step for step in shell_steps(shell_command(input_json) or "") if _NAME.fullmatch(step.program)]


def main_step(steps: list[Step]) -> Step:
    """The last step that does work, since those before it prepare for it; else the first of most weight."""
    most = max(map(_weight, steps))
    weightiest = [step for step in steps if _weight(step) == most]
    return weightiest[-1 if weightiest[0].rank == WORK else 0]


def _weight(step: Step) -> tuple[int, bool]:
    """A filter or a fallback only serves the step before it."""
    return step.rank, step.after not in ("|", "||")


def program_of(steps: list[Step]) -> str | None:
    return step_name(main_step(steps)) if steps else None


def step_name(step: Step) -> str:
    """A step's program with its subcommand. A script goes by its interpreter, and `sudo` by itself."""
    if "sudo" in step.wrappers:
        return "sudo"
    starters = [word.rpartition("/")[2] for word in step.wrappers if word == "-m" or word[:1] != "-"]
    if starters and _INTERPRETER.fullmatch(starters[-1]):
        return starters[-1]
    name = f"{step.program} {step.subcommand}".strip()
    if _GROUP.fullmatch(name) and step.subcommand in step.words[:-1]:
        task = step.words[step.words.index(step.subcommand) + 1]
        return f"{name} {task}" if re.fullmatch(r"[a-z][\w:-]*", task) else name
    return name
