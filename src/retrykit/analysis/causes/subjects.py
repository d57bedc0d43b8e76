"""The parts of a cause's name: who failed, the thing to fix, and the gist of a message."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from retrykit.analysis.masking.personal import hide_personal, remove_invisible
from retrykit.inputs import parse
from retrykit.shell import WORK, Step, action_of, main_step, step_name

LONGEST = 100
_QUOTED = re.compile(r"""(?<!\w)(?<!-- )(['"])([^'"-][^'"]*)\1""")  # but no option: `'-x'`, `-- 'x'`
_FLAG = re.compile(r"--[a-z][a-z-]*(?==|$)|-[A-Za-z]{1,2}$")
_GAP = "(?:<(?:n|id|path|url|value|name)>|…)"
_GAPS = re.compile(rf"""['"`]?{_GAP}(?:[:, ]{{0,2}}{_GAP})*['"`]?""")


@lru_cache(maxsize=2**12)  # the same few programs, paths and messages recur
def plain(text: str, longest: int = LONGEST) -> str:
    """Masked transcript text on one short line, without personal details or characters that are not seen."""
    line = " ".join(hide_personal(remove_invisible(text)).split())
    return line if len(line) <= longest else line[:longest].rsplit(" ", 1)[0] + " …"


def code(text: str) -> str:
    """Transcript text as a code span, on one line and unable to end the span."""
    return "`" + plain(text, 400).replace("`", "'") + "`"


def called(tool: str, input: str | None) -> tuple[str, Any]:
    """The tool that did the work, and its arguments. A router names another tool and passes them on."""
    arguments = parse(input)
    if isinstance(arguments, dict):
        name = arguments.get("tool_name") or arguments.get("toolName") or arguments.get("tool")
        inner = [value for value in arguments.values() if isinstance(value, dict)]
        if isinstance(name, str) and len(inner) == 1:
            return plain(name), inner[0]
    return tool, arguments


def arguments_in(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each argument with its value, nested ones too, named as in `files[].path`."""
    if name:
        yield name, value
    for item in value[:20] if isinstance(value, list) else [value]:
        if isinstance(item, dict) and depth < 3:
            prefix = name + ("[]." if isinstance(value, list) else "." * bool(name))
            for key, inner in item.items():
                yield from arguments_in(inner, prefix + key, depth + 1)


def failed_program(steps: list[Step], error: str, flag: str) -> str:
    """The step that was given the refused flag or that signed the error; else what the command is for."""
    given = [step for step in steps if flag and any(word.partition("=")[0] == flag for word in step.words)]
    signed = [step for step in steps if f"\n{step.program}: " in f"\n{error}"]
    return _name_of(next(iter(given + signed), main_step(steps)))


def refused_steps(steps: list[Step]) -> str:
    """The steps that work or remove something. A refusal of several does not tell which one it is for."""
    acting = (step for step in steps if step.rank == WORK or step.program == "rm")
    return " && ".join(dict.fromkeys(map(_name_of, acting)))


def _name_of(step: Step) -> str:
    return action_of(step) if "." in step.program else step_name(step)  # a script goes by its own name


def flags_of(step: Step) -> set[str]:
    return {flag[0] for flag in map(_FLAG.match, step.words) if flag}


def last_parts(path: str, root: str) -> str:
    """The end of a path, which is the same in every checkout and worktree."""
    return "/".join(_parts(path, root)[-2:])


def series(path: str, root: str) -> str:
    """`last_parts`, but files with a date or an id in their names are one series, as in `plans/*.md`."""
    *folders, name = _parts(path, root) or [""]
    if not re.search(r"\d", name):
        return last_parts(path, root)
    lasting = [folder for folder in folders[-2:] if not re.search(r"\d", folder)]
    return "/".join([*lasting, "*" + re.sub(r"^.*?(\.\w+)?$", r"\1", name)])


def _parts(path: str, root: str) -> list[str]:
    path, root = path.replace("\\", "/"), root.replace("\\", "/").rstrip("/")
    if root and path.lower().startswith(f"{root.lower()}/"):
        path = path[len(root) :]
    return [part for part in hide_personal(path).split("/") if part not in ("", ".", "..")]


def outer_folder(path: str) -> str:
    """A folder to open to a sandbox, or "" for one so near the home or the root that it holds too much."""
    parts = hide_personal(path).split("/")[:-1][:4]
    return "/".join(parts) if len(parts) >= 3 else ""


def script_of(command: str) -> str:
    """The script that a hook's command line runs, or else its program."""
    words: list[str] = re.findall(r"""[^\s"']+""", command) or [""]
    return next((word for word in words if re.search(r"\.\w+$", word)), words[0]).rpartition("/")[2]


def gist(signature: str, values: list[str], of_a_tool: bool) -> str:
    """A signature with `…` for ids, numbers and the values that the call gave. Other names stay."""
    given = "\n".join(values)
    if count_words(_QUOTED.sub("", signature)) >= (2 if of_a_tool else 3):
        signature = _QUOTED.sub(lambda quoted: "…" if quoted[2] in given else quoted[0], signature)
    for value in values[:50] if of_a_tool else []:
        if 3 <= len(value.strip()) <= 80:
            # In a signature, a word with a digit or a slash is already a placeholder.
            words = [r"<\w+>" if re.search(r"[\d/]", word) else re.escape(word) for word in value.split()]
            signature = re.sub(rf"(?<![\w<]){' '.join(words)}(?![\w>])", "…", signature, count=1)
    signature = re.sub(r"(?<=\(s\): ).*|(?<=: )[\w-]+(?:, [\w-]+)+$", "…", signature)  # a list of the moment
    return plain(re.sub(r"(?i)^(?:error|fatal): ", "", _GAPS.sub("…", signature))) or "no message"


def given_values(arguments: Any) -> list[str]:
    """The texts in a call's arguments, but for an action, which is among the fixed words of its errors."""
    values = (
        value
        for name, value in arguments_in(arguments)
        if name not in ("method", "action", "operation", "type")
    )
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, str)]


def blamed_argument(arguments: Any, error: str) -> str:
    """The argument whose value the error repeats; or else whose value, or whose name, it has the words of."""
    error = error[:300].lower()
    said = set(_words(error))
    best = (0.0, "")
    for name, value in arguments_in(arguments):
        text = value.lower() if isinstance(value, str) and 3 < len(value) < 100 else ""
        value_words, name_words = _words(text), _words(name.rpartition(".")[2])
        score = 4.0 * bool(text and text in error) + 2 * bool(value_words and said.issuperset(value_words))
        score += len(said.intersection(name_words)) / max(len(name_words), 1)
        best = max(best, (score, name), key=lambda scored: scored[0])
    return best[1] if best[0] >= 0.5 else ""


def _words(text: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{2,}", text)]


def count_words(text: str) -> int:
    return len(re.findall(r"(?<![<\w])\w{2,}", text))
