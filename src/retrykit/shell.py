"""All that is known of shell commands: their steps, what each does, and the step that a command is for."""

import re
import shlex
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from retrykit.inputs import parse


def _names(text: str) -> frozenset[str]:
    return frozenset(name.strip() for name in text.split(","))


# Patterns for a call's input: a Codex script that prints a command's output alone, or a closing `|| true`.
PRINTS_ONLY_OUTPUT = r'"script":.*\.output\b'
DROPS_EXIT_CODE = rf'{PRINTS_ONLY_OUTPUT}|\|\| *true"[,}}]'

SCAFFOLD, LOOK, PREPARE, WORK = range(4)
_SCAFFOLDING = _names("""cd, pushd, popd, set-location, pwd, echo, printf, write-host, write-output, out-null,
    export, set, unset, local, read, source, ., sleep, start-sleep, wait, trap, true, false, :, exit, return,
    break, continue, for, foreach, done, fi, case, esac, [, [[, seq, date, basename, dirname""")
_CHANGING = _names("touch, truncate, rm, unlink, del, remove-item, rmdir, mv, tee")
_PREPARING = _CHANGING | _names("mkdir, mktemp, new-item, cp, ln, chmod, kill, pkill, git add, git stash")
# The programs that only look, by kind.
_SEARCHING = _names("grep, egrep, fgrep, ugrep, zgrep, rg, ag, ack, findstr, git grep")
_TAKING_A_PATTERN = _SEARCHING | _names("select-string, sed, awk, jq, yq")
_SHOWING = _TAKING_A_PATTERN | _names("cat, type, get-content, head, tail, less, more, bat, nl, strings")
_SHOWING_LOGS = _names("dmesg, journalctl, logcat, capture-pane, describe")
_PROBING = _SEARCHING | _names("""diff, cmp, test, which, where, command, type, lsof, pgrep, git diff,
    git check-ignore, git merge-base, git rev-parse, git show-ref, gh pr checks""")
_LOOKING = _SHOWING | _PROBING | _names("""ls, dir, get-childitem, tree, find, fd, stat, file, du, df, ps,
    realpath, readlink, cut, tr, sort, uniq, comm, wc, od, xxd, column, json.tool, select-object, sort-object,
    where-object, format-table, get-command, test-path, printenv, uname, whoami, man, journalctl, git blame,
    git reflog, git ls-files, git ls-tree, git ls-remote, git rev-list, git cat-file""")  # fmt: skip
_LOOKING_VERBS = _names("help, version, list, ls, show, view, info, status, diff, log, logs, ps, why")
_LOOKING_FLAGS = _names("--help, --version, --list, --collect-only, --markers, --show-current")
_LISTS_IF_BARE = _names("git branch, git tag, git remote")
_CHANGES = re.compile(r"sed (?:\S+ )*?(?:-\w*i|--in-place)|find .* -(?:delete|exec)")

_TASK_RUNNERS = _names("npm, pnpm, yarn, bun, deno, make, just, mise, task, rake, turbo, nx, hatch, composer")
_BUILD_TOOLS = _names("cargo, go, mix, gradle, gradlew, mvn, mvnw, dotnet, swift, flutter, dart, zig, bazel")
_TESTERS = _names("pytest, unittest, tox, nox, jest, vitest, mocha, rspec, phpunit, ctest, bats")
_CHECKERS = _TESTERS | _names("""tsc, mypy, pyright, ruff, flake8, black, biome, prettier, rubocop, gofmt,
    rustfmt, shfmt, pre-commit, gcc, g++, clang, rustc, javac, ninja, xcodebuild, playwright test,
    cypress run, vite build, next build, make ci, just ci, task ci, mise run ci, npm run ci""")
_CHECKING_TASK = re.compile(
    r"^(?:\S*[:_-])?(?:tests?|nextest|spec|e2e|\w*lint|\w*check|fmt|format|clippy|vet|credo|dialyzer|analyze"
    r"|compile|build|verify|validate)(?:[^a-z\s]\S*)?$"
)
_JOBS = {"tests": _TESTERS, "search": _SEARCHING, "show": (_SHOWING - _TAKING_A_PATTERN) | {"sed"}}
_MODES = _LOOKING_FLAGS | _names("--check, --fix, --write, --abort")  # these turn a program to another job
_HANDLING_PACKAGES = _names("install, i, add, remove, update, upgrade, get, use, ls, view, info, why, search")

# Only these have a subcommand: in `pytest tests` the same word is an operand.
_WITH_SUBCOMMANDS = _TASK_RUNNERS | _BUILD_TOOLS | _names("""git, gh, glab, jj, bundle, rails, uv, pip, pip3,
    poetry, conda, ruff, playwright, cypress, vite, next, docker, docker-compose, podman, kubectl, helm,
    terraform, aws, az, gcloud, brew, apt, apt-get, systemctl""")  # fmt: skip
_OPTIONS = (
    r"(?:[ ](?:-[CcfFnR]|--(?:filter|prefix|dir|cwd|repo|git-dir|work-tree|workspace))[ ]\S+|[ ][-+]\S+)*+"
)
_SUBCOMMAND = re.compile(rf"\S+{_OPTIONS} ([a-z][\w:-]*)(?: |$)")
# After these, one more word says what is done.
_GROUP = re.compile(r"(?:npm|pnpm|yarn|bun|mise) run|docker compose|(?:gh|glab|aws|az|gcloud) (?!api$).+")
_GROUPS_TOO = _names("git stash, git worktree, git remote, git submodule, uv pip, uv tool, kubectl config")
_NAME = re.compile(r"[^\W\d][\w.+-]{0,60}|7z")
_INTERPRETER = re.compile(r"python[\d.]*|py|node|tsx|ts-node|bash|sh|zsh|ruby")
_INNER_SHELL = re.compile(
    r"(?i)(?:(?:ba|z|da)?sh (?:-\S+ )*?-[a-z]*c|(?:powershell|pwsh) (?:\S+ )*?-c(?:ommand)?|cmd /+c) (?=\S)"
)
# What only starts another program: variables, keywords, runners, and interpreters given a file or module.
_WRAPPERS = re.compile(
    rf"""(?:(?: (?:\$env:)?\w+=\S* | \$\w+[ ]= | uv(?=[ ]pip) | command(?![ ]-)
          | nohup | exec | do | then | else | elif | if | while | until | [!{{}}]
          | (?:/usr/bin/)?g?timeout (?:[ ](?:-[sk]|--signal|--kill-after)[ ]\S+|[ ]-\S+)* [ ]\S+
          | (?:mise[ ](?:exec|x)|(?:doppler|op|dotenvx)[ ]run|dotenv) (?:[ ]\S+){{0,12}}?[ ]--
          | (?: (?:/usr/bin/)?(?:env|time) | sudo | (?:io)?nice | stdbuf | xargs | cross-env | xvfb-run
              | npx | bunx | uvx | (?:uv|poetry|pipenv|pdm|hatch|pipx|conda)[ ]run
              | (?:bundle|npm|pnpm|yarn){_OPTIONS}[ ](?:exec|dlx) )
            (?: [ ](?:--(?:with|from|extra|group|python|project|package|directory)|-[unIPCo])[ ]\S+
              | [ ]-\S+ )*
          | (?:\S*[/\\])? (?:{_INTERPRETER.pattern}) (?:\.exe)?
            (?: (?:[ ]-[uxB])?[ ]-m | (?:[ ]-[uxB])?(?=[ ][^-\s][^\s\0]*\.\w+(?:[ ]|$)) )
        )(?:[ ]|$))++""",
    re.VERBOSE,
)
_HERE_DOCUMENT = re.compile(
    r"""\\. | (?<!\S)\#[^\n]*+ | '[^']*+'? | <<< | \(\([^()]*+\)\)          # a `<<` in these opens none,
      | "(?:[^"\\$]++|\\.|\$(?!\([^\n"()<]*+<<))*+(?:"|\Z)                  # but for "$(cat <<EOF ...)"
      | <<-?[ ]*+['"\\]?(?P<mark>\w[\w.-]*+)['"]? (?P<line>[^\n]*+)
        (?P<text>(?:\n(?![ \t]*+(?P=mark)(?:\r?$|\)))[^\n]*+)*+)            # the lines before the end mark
        (?:\n[ \t]*+(?P=mark))? (?P<closing>\s*+\)"?)?""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(
    r"""[ \t]*+ (?:
        \#[^\n]* | <<<                                                     # a comment; a text as input
      | ([\d&*]?[<>]++&?)                                                  # a redirection
      | (&&|\|\||\|&?|[;&\n()])                                            # the end of a step
      | (@['"]\r?\n.*?(?:\n['"]@|\Z)                                       # PowerShell's here-string
        |(?:[^\s;&|()<>'"\\]++|\\.|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?)++)     # a word, with its quoted parts
    )?""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""(?s)\\(['"])|'([^']*+)'?|"((?:[^"\\]++|\\.)*+)"?""")


class Step(NamedTuple):
    """One program's run within a command."""

    program: str  # its name without a folder; for `python x.py` or `python -m x`, the script or module
    subcommand: str  # `push` in `git -C repo push origin`; "" for a program that has none
    words: tuple[str, ...]  # all that follows the program, unquoted
    wrappers: tuple[str, ...]  # the words before it, such as `sudo`, `CI=1` or `uv`, `run`
    writes: tuple[str, ...]  # the files that its output is redirected to
    after: str  # what joins it to the step before: "|", "&&", "||", or "" for anything else
    rank: int  # SCAFFOLD (`cd`, `echo`, a filter), LOOK (`ls`, `git log`), PREPARE (`mkdir`) or WORK
    stderr: str = ""  # where its errors are redirected: a file, or "1" if they go with its output
    folder: str = ""  # before the program's name, such as `./` or `.venv/bin/`


def shell_command(input_json: str | None) -> str | None:
    """The command line in a call's input, under `command`, `cmd` or `commands`, as text or a list.

    >>> shell_command('{"cmd": ["bash", "-lc", "make test"]}')
    'make test'
    """
    arguments = parse(input_json)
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
    return list(_PARSED[command])


def steps_of(input_json: str | None) -> list[Step]:
    """The steps that run a program by its name: not a variable, or a piece of a PowerShell expression."""
    return [step for step in _PARSED[shell_command(input_json) or ""] if _NAME.fullmatch(step.program)]


def main_step(steps: list[Step]) -> Step:
    """The last step that does work, since those before it prepare for it; else the first of most weight."""
    weights = [(step.rank, step.after not in ("|", "||")) for step in steps]  # filters and fallbacks serve
    most = max(weights)
    weightiest = [step for step, weight in zip(steps, weights, strict=True) if weight == most]
    return weightiest[-1 if weightiest[0].rank == WORK else 0]


def program_of(steps: list[Step]) -> str | None:
    return step_name(main_step(steps)) if steps else None


def step_name(step: Step) -> str:
    """A step's program with its subcommand. A script goes by its interpreter, and `sudo` by itself."""
    if "sudo" in step.wrappers:
        return "sudo"
    starters = [word.rpartition("/")[2] for word in step.wrappers if word == "-m" or word[:1] != "-"]
    if starters and _INTERPRETER.fullmatch(starters[-1]):
        return starters[-1]
    return action_of(step)


def action_of(step: Step) -> str:
    """A step's program and the words that say what it does: `pytest`, `git push`, `npm run lint`."""
    name = f"{step.program} {step.subcommand}".strip()
    task = next(iter(_arguments(step)), "") if _GROUP.fullmatch(name) else ""
    return f"{name} {task}" if re.fullmatch(r"[a-z][\w:-]*", task) else name


@lru_cache(4096)
def job_of(step: Step) -> str:
    """One name for the steps that do the same job: "tests" for `pytest`, `npm run test` and `go test`."""
    job = re.sub(r"^(python|pip)[\d.]+", r"\1", action_of(step).lower().replace("docker-", "docker "))
    if step.subcommand and (step.program in _TASK_RUNNERS or step.program in _BUILD_TOOLS):
        job = re.sub("^test$", "tests", job.rpartition(" ")[2])  # alone, `test` is the shell's probe
    job = next((name for name, programs in _JOBS.items() if job in programs), job)
    return " ".join([job, *sorted(_MODES.intersection(step.words))])


def operands(step: Step) -> list[str]:
    """What a step works on: its words without the subcommand, flags, numbers, and a search's pattern."""
    words = [word for word in _arguments(step) if not word.startswith("-") and not word.isdigit()]
    return words[1:] if _is_one_of(step, _TAKING_A_PATTERN) else words


def changed_files(step: Step) -> list[str]:
    """The files that a step writes, moves or removes, as far as its words tell."""
    program, named = step.program.lower(), operands(step)
    changes = program in _CHANGING or _CHANGES.match(" ".join([program, *step.words]))
    if program == "cp":
        return [*step.writes, *named[-1:]]
    return [*step.writes, *(named if changes and "-exec" not in step.words else ())]


def shows_files(step: Step) -> bool:
    """Whether a step prints what files or a pipe hold, as `cat` and `grep` do and `ls` does not."""
    return step.rank <= LOOK and _is_one_of(step, _SHOWING)


def prints_its_words(step: Step) -> bool:
    """Whether a step only says something, as `echo` does when it writes to no file."""
    return step.program in ("echo", "printf") and not step.writes


def relays(step: Step) -> bool:
    """Whether a step prints what someone else wrote: a page, an issue, a log or another run's report."""
    if step.program in ("gh", "glab"):
        return not action_of(step).endswith(("create", "merge", "checkout", "clone"))
    verbs = takewhile(lambda word: word[:1] != "-", () if is_check(step) else step.words)
    fetches = step.program in ("curl", "wget") or step.program.endswith("-Object")
    return fetches or shows_a_log(step) or not {"log", "logs", "view", "checks"}.isdisjoint(verbs)


def shows_a_log(step: Step) -> bool:
    """Whether a step prints a log, or a file on another machine."""
    if step.program == "ssh" or step.subcommand == "exec":
        return any(word.partition(" ")[0] in _SHOWING for word in step.words)
    is_asked_for = step.rank == LOOK and "logs" in step.words
    return is_asked_for or not _SHOWING_LOGS.isdisjoint([step.program, *step.words[:1]])


def answers_by_exit_code(step: Step) -> bool:
    """Whether a step is a search, a comparison or a probe, whose exit code 1 only means "no"."""
    return step.program in ("[", "[[") or _is_one_of(step, _PROBING)


def probes_among(steps: list[Step]) -> list[Step]:
    """The steps of which either answer was expected, as in `if a` or `a | b || true`."""
    probes = [step for step in steps if "if" in step.wrappers]
    pipeline: list[Step] = []
    for step in steps:
        if step.after == "||" and step.rank == SCAFFOLD and step.program != "exit":
            probes += pipeline[-1:] if pipeline and answers_by_exit_code(pipeline[-1]) else pipeline
        pipeline = [*pipeline, step] if step.after == "|" else [step]
    return probes


def is_check(step: Step) -> bool:
    """Whether a step tests, lints, checks types, formats or builds, by itself or under a task runner."""
    program, subcommand = step.program.lower(), step.subcommand
    if step.rank < WORK or subcommand in _HANDLING_PACKAGES:
        return subcommand == "diff" and "--check" in step.words
    in_container = program.startswith(("docker", "podman")) and subcommand in ("exec", "run", "compose")
    runs_tasks = program in _TASK_RUNNERS or (program in _BUILD_TOOLS and subcommand != "run") or in_container
    names = [program, action_of(step), *([subcommand, *operands(step)] if runs_tasks else [])]
    if any(name in _CHECKERS or (_CHECKING_TASK.search(name) and "/" not in name) for name in names):
        return True
    by_flag = program in ("node", "tsx", "cmake") and not {"--test", "--build"}.isdisjoint(step.words)
    return by_flag or (program == "make" and subcommand == "all")


def _is_one_of(step: Step, names: frozenset[str]) -> bool:
    return step.program.lower() in names or (bool(step.subcommand) and action_of(step) in names)


def _arguments(step: Step) -> tuple[str, ...]:
    """The words after the subcommand."""
    return step.words[step.words.index(step.subcommand) + 1 :] if step.subcommand else step.words


class _Parsed(dict[str, tuple[Step, ...]]):
    """The steps of each command met so far. It starts afresh when full, so that its memory is bounded."""

    CAPACITY = 40_000_000  # characters, which take some 180 MB; 2 GB of real transcripts have 30 million
    size = 0

    def __missing__(self, command: str) -> tuple[Step, ...]:
        if self.size > self.CAPACITY:
            self.clear()
            self.size = 0
        self.size += len(command) + 100  # a short command has its overhead too
        self[command] = steps = tuple(_split(command))
        return steps


_PARSED = _Parsed()


def _split(command: str) -> list[Step]:
    if "<<" in command:
        command = _HERE_DOCUMENT.sub(_as_one_word, command)
    steps: list[Step] = []
    words: list[str] = []
    targets: list[tuple[str, str]] = []  # each redirection, such as ("2>&", "1")
    outer = []  # the steps that wait for a bracket to close
    after = redirection = ""
    for arrow, end, word in _TOKEN.findall(command.replace("\\\n", " ") + "\n"):
        if "'" in word or '"' in word:
            word = _QUOTED.sub(lambda part: part[1] or part[2] or (part[3] or "").replace('\\"', '"'), word)
        if word and not redirection:
            words.append(word)
        elif word:
            targets.append((redirection, word))
        elif end == "(":
            outer.append((words, targets, after))
            words, targets = [], []
        elif end and (words or end != "\n"):  # a line may end in `|` or `&&`
            steps += _step(tuple(words), (*targets, ("2>&", "1")) if end == "|&" else tuple(targets), after)
            words, targets, after = [], [], {"|": "|", "|&": "|", "&&": "&&", "||": "||"}.get(end, "")
            if end == ")" and outer:
                words, targets, after = outer.pop()
        redirection = arrow
    for unclosed, its_targets, its_after in [*outer, (words, targets, after)]:
        steps += _step(tuple(unclosed), tuple(its_targets), its_after)
    return steps


def _as_one_word(found: re.Match[str]) -> str:
    """A here-document as a quoted word that ends in a space. Any other match stays as it is."""
    if not found["mark"]:
        return found[0]
    text = found["text"].replace("'", " ").replace('"', " ").replace("\\", " ").replace("\n", " ")
    return f" '{text} ' {found['line']}{found['closing'] or ''}"


@lru_cache(4096)  # many commands share steps, such as their `cd`
def _step(words: tuple[str, ...], targets: tuple[tuple[str, str], ...], after: str) -> tuple[Step, ...]:
    """The step of these words; or the steps within, if they only start another shell."""
    solid = [word.replace(" ", "\0").replace("\n", "\0") for word in words]  # so patterns can tell them apart
    line = " ".join(solid) + " "
    start = wrapped[0].count(" ") if (wrapped := _WRAPPERS.match(line)) else 0
    if start >= len(words):
        return ()
    folder, slash, file = words[start].replace("\\", "/").rpartition("/")
    program = re.sub(r"\.exe$|\.cmd$|(?<=\w)@[\w.]+$", "", file)
    wrappers, words, line = words[:start], words[start + 1 :], " ".join([program, *solid[start + 1 :]])
    writes = tuple(to for arrow, to in targets if arrow.endswith(">") and to not in ("/dev/null", "$null"))
    stderr = next((to for arrow, to in reversed(targets) if arrow[0] in "2&*"), "")
    if (inner := _INNER_SHELL.match(line)) and not _INNER_SHELL.search(line, inner.end()):
        steps = _split(" ".join(words[inner[0].count(" ") - 1 :]))
        steps[:1] = [first._replace(after=after) for first in steps[:1]]
        return tuple(step._replace(wrappers=wrappers + step.wrappers) for step in steps)
    found = _SUBCOMMAND.match(line) if program in _WITH_SUBCOMMANDS else None
    subcommand = found[1] if found and found[1] in words else ""
    step = Step(program, subcommand, words, wrappers, writes, after, WORK, stderr, folder + slash)
    rank = _rank(step)
    if writes or _CHANGES.match(line):
        rank = max(rank, PREPARE)
    elif after == "|" and rank == LOOK:
        rank = SCAFFOLD
    return (step._replace(rank=rank),)


def _rank(step: Step) -> int:
    """A step's rank by its program and verbs alone."""
    if step.program.lower() in _SCAFFOLDING:
        return SCAFFOLD
    if _is_one_of(step, _LOOKING) or not _LOOKING_FLAGS.isdisjoint(step.words):
        return LOOK
    name = f"{step.program} {step.subcommand}".strip()
    if name in _LISTS_IF_BARE and not operands(step):
        return LOOK
    if step.program.lower() in _PREPARING:
        return PREPARE
    # A verb stands before the flags, where `list` in `pytest -k list` or `git checkout list` does not.
    has_verbs = not step.subcommand or name in _GROUPS_TOO or _GROUP.fullmatch(name)
    verbs = takewhile(lambda word: word[:1] != "-", _arguments(step)[:2] if has_verbs else ())
    if any(verb.rpartition(":")[2] in _LOOKING_VERBS for verb in (step.subcommand, *verbs)):
        return WORK if is_check(step) else LOOK
    return PREPARE if name in _PREPARING else WORK
