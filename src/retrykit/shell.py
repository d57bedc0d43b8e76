"""All that is known of shell commands: their steps, and the step that a command is for."""

import json
import re
import shlex
from functools import lru_cache
from typing import NamedTuple

_NAME = re.compile(r"[^\W\d][\w.+-]{0,60}|7z")
_INTERPRETER = re.compile(r"python[\d.]*|py|node|tsx|ts-node|bash|sh|zsh|ruby")
# After these, one more word says what is done.
_GROUP = re.compile(r"(?:npm|pnpm|yarn|bun|mise) run|docker compose|(?:gh|glab|aws|az|gcloud) (?!api$).+")
SCAFFOLD, LOOK, PREPARE, WORK = range(4)
_RANKS = {
    action: rank
    for rank, actions in {
        SCAFFOLD: "cd, pushd, popd, set-location, pwd, echo, printf, write-host, write-output, export, set, "
        "unset, source, ., sleep, start-sleep, wait, true, false, :, exit, for, done, fi, case, esac, [, [[",
        LOOK: "ls, dir, get-childitem, tree, find, cat, type, get-content, head, tail, less, more, bat, nl, "
        "grep, rg, egrep, findstr, select-string, sed, awk, cut, tr, sort, uniq, wc, jq, diff, which, "
        "where, command, get-command, test, test-path, select-object, stat, file, ps, lsof",
        PREPARE: "mkdir, touch, rm, del, remove-item, rmdir, cp, mv, tee, chmod, kill, pkill, "
        "git add, git stash",
    }.items()
    for action in actions.split(", ")
}
_LOOKING_MODES = "help|version|collect-only|markers|list|show|view|status|diff|log|logs"
_LOOKS = re.compile(rf"[ :](?:--)?(?:{_LOOKING_MODES})(?= |$)")
_CHANGES = re.compile(r"sed (\S+ )*?-\w*i|find .* -(delete|exec)")
# Only these have a subcommand: in `pytest tests` the same word is an operand.
_SUBCOMMAND = re.compile(
    r"""(?: git|gh|glab|jj|npm|pnpm|yarn|bun|deno|cargo|go|swift|dotnet|mvnw?|gradlew?|mix|bundle|rails|rake
          | make|just|task|mise|uv|pip3?|poetry|conda|ruff|playwright|docker|docker-compose|podman|kubectl
          | helm|terraform|aws|az|gcloud|brew|apt|apt-get|systemctl|composer|flutter )
        (?: [ ](?:-[CcfFnR]|--(?:filter|prefix|dir|cwd|repo))[ ]\S+ | [ ][-+]\S+ )*+
        [ ]([a-z][\w:-]*)(?:[ ]|$)""",
    re.VERBOSE,
)
_INNER_SHELL = re.compile(
    r"(?i)(?:(?:ba|z|da)?sh (?:-\S+ )*?-[a-z]*c|(?:powershell|pwsh) (?:\S+ )*?-c(?:ommand)?|cmd /+c) (?=\S)"
)
_HEREDOC = re.compile(r"""(?sm)(?<!<)<<-?[ ]*['"]?(\w++)['"]?([^\n]*+)(.*?)(?:^[ \t]*+\1$|\Z)""")
_UNQUOTE = str.maketrans("'\"\\\n", "    ")
_QUOTED = re.compile(r"""(?s)\\(['"])|'([^']*+)'?|"((?:[^"\\]++|\\.)*+)"?""")
_TOKEN = re.compile(
    r"""[ \t]*+ (?:
        \#[^\n]* | <<<                                                     # a comment; a text as input
      | ([\d&*]?[<>]++&?)                                                  # a redirection
      | (&&|\|\||\|&?|[;&\n()])                                            # the end of a step
      | ((?:[^\s;&|()<>'"\\]++|\\.|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?)++)     # a word, with its quoted parts
    )?""",
    re.VERBOSE | re.DOTALL,
)
# What only starts another program: variables, keywords, runners, and interpreters given a file or module.
_WRAPPERS = re.compile(
    r"""(?:(?: (?:\$env:)?\w+=\S* | \$\w+[ ]= | g?timeout(?:[ ]-\S+)*[ ]\S+ | uv(?=[ ]pip)
          | time | nohup | exec | do | then | else | elif | if | while | until | [!{}]
          | mise[ ](?:exec|x)(?:[ ]\S+)*?[ ]--
          | (?: sudo | env | xargs | npx | bunx | uvx | (?:uv|poetry|pipenv|pdm|hatch|pipx)[ ]run
              | (?:bundle|npm|pnpm|yarn)[ ](?:exec|dlx) )
            (?: [ ](?:--(?:with|extra|group|python|project|directory)|-[unIP])[ ]\S+ | [ ]-\S+ )*
          | (?:\S*[/\\])? (?:python[\d.]*|py|node|tsx|ts-node|bash|sh|zsh|ruby) (?:\.exe)?
            (?: (?:[ ]-[uxB])?[ ]-m | (?:[ ]-[uxB])?(?=[ ][^-\s][^\s\0]*\.\w+(?:[ ]|$)) )
        )(?:[ ]|$))++""",
    re.VERBOSE,
)


class Step(NamedTuple):
    """One program's run within a command."""

    program: str  # its name without a folder; for `python x.py` or `python -m x`, the script or module
    subcommand: str  # `push` in `git -C repo push origin`; "" for a program that has none
    words: tuple[str, ...]  # all that follows the program, unquoted
    wrappers: tuple[str, ...]  # the words before it, such as `sudo`, `CI=1` or `uv`, `run`
    writes: tuple[str, ...]  # the files that its output is redirected to
    after: str  # what joins it to the step before: "|", "&&", "||", or "" for anything else
    rank: int  # SCAFFOLD (`cd`, `echo`, a filter), LOOK (`ls`, `git log`), PREPARE (`mkdir`) or WORK


def shell_command(input_json: str | None) -> str | None:
    """The command line in a call's input, under `command`, `cmd` or `commands`, as text or a list.

    >>> shell_command('{"cmd": ["bash", "-lc", "make test"]}')
    'make test'
    """
    try:
        return _command(json.loads(input_json or ""))
    except (ValueError, RecursionError):
        return None


def _command(arguments: object) -> str | None:
    # Beside a path, it is an editor's verb, such as "view".
    if not isinstance(arguments, dict) or "path" in arguments or "file_path" in arguments:
        return None
    lines = arguments.get("commands")  # a script, or a list of its lines
    script = "\n".join(map(str, lines)) if isinstance(lines, list) else lines
    command = arguments.get("command") or arguments.get("cmd") or script
    if not isinstance(command, list):
        return command if isinstance(command, str) else None
    words = list(map(str, command))
    is_script = len(words) == 3 and words[0].endswith("sh") and words[1] in ("-c", "-lc")
    return words[-1] if is_script or len(words) == 1 else shlex.join(words)


def shell_steps(command: str) -> list[Step]:
    """The programs that a command line runs, in order. The one that it is for has the highest `rank`.

    >>> [(step.program, step.rank) for step in shell_steps("cd app && uv run pytest -x | tail")]
    [('cd', 0), ('pytest', 3), ('tail', 0)]
    """
    if "<<" in command:
        command = _HEREDOC.sub(lambda doc: f" '{doc[3].translate(_UNQUOTE)} ' {doc[2]}", command)
    steps: list[Step] = []
    words: list[str] = []
    writes: list[str] = []
    outer = []  # the steps that wait for a bracket to close
    after = redirection = ""
    for arrow, end, word in _TOKEN.findall(command.replace("\\\n", " ") + "\n"):
        if "'" in word or '"' in word:
            word = _QUOTED.sub(lambda part: part[1] or part[2] or (part[3] or "").replace('\\"', '"'), word)
        if word and not redirection:
            words.append(word)
        elif word and redirection.endswith(">") and word not in ("/dev/null", "$null"):
            writes.append(word)
        elif end == "(":
            outer.append((words, writes, after))
            words, writes = [], []
        elif end and (words or end != "\n"):  # a line may end in `|` or `&&`
            steps += _step(tuple(words), tuple(writes), after)
            words, writes, after = [], [], {"|": "|", "|&": "|", "&&": "&&", "||": "||"}.get(end, "")
            if end == ")" and outer:
                words, writes, after = outer.pop()
        redirection = arrow
    unclosed = [*outer, (words, writes, after)]
    return steps + [step for words, writes, after in unclosed for step in _step((*words,), (*writes,), after)]


@lru_cache(2048)
def _step(words: tuple[str, ...], writes: tuple[str, ...], after: str) -> tuple[Step, ...]:
    """The step of these words; or the steps within, if they only start another shell."""
    solid = [word.replace(" ", "\0").replace("\n", "\0") for word in words]  # so patterns can tell them apart
    line = " ".join(solid) + " "
    start = wrapped[0].count(" ") if (wrapped := _WRAPPERS.match(line)) else 0
    if start >= len(words):
        return ()
    program = words[start].replace("\\", "/").rpartition("/")[2].removesuffix(".exe").removesuffix(".cmd")
    wrappers, words, line = words[:start], words[start + 1 :], " ".join([program, *solid[start + 1 :]])
    if (inner := _INNER_SHELL.match(line)) and not _INNER_SHELL.search(line, inner.end()):
        steps = shell_steps(" ".join(words[inner[0].count(" ") - 1 :]))
        return tuple(step._replace(wrappers=wrappers + step.wrappers) for step in steps)
    subcommand = found[1] if (found := _SUBCOMMAND.match(line)) else ""
    if (rank := _RANKS.get(f"{program.lower()} {subcommand}".strip())) is None:
        rank = LOOK if _LOOKS.search(line) else WORK
    if after == "|" and rank == LOOK:
        rank = SCAFFOLD
    elif writes or _CHANGES.match(line):
        rank = max(rank, PREPARE)
    return (Step(program, subcommand, words, wrappers, writes, after, rank),)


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
