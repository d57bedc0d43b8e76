"""The one parser of shell commands."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrykit.shell import LOOK, PREPARE, SCAFFOLD, WORK, shell_command, shell_steps


@pytest.mark.parametrize(
    ("arguments", "command"),
    [
        ({"command": "make lint"}, "make lint"),
        ({"cmd": "make lint", "workdir": "/shop"}, "make lint"),
        ({"command": ["bash", "-lc", "make lint"]}, "make lint"),
        ({"command": ["make", "lint"]}, "make lint"),
        ({"command": ["grep", "a; b", "notes"]}, "grep 'a; b' notes"),
        ({"command": "view", "path": "a.py"}, None),
        ({"commands": "cd app\nmake"}, "cd app\nmake"),
        ({"commands": ["cd app", "make"]}, "cd app\nmake"),
        ({"command": 7}, None),
        ({"command": []}, None),
        (["make"], None),
    ],
)
def test_where_a_command_is(arguments, command):
    assert shell_command(json.dumps(arguments)) == command


def test_an_input_that_is_no_json_has_no_command():
    assert [shell_command(text) for text in (None, "", '{"command": "l')] == [None] * 3


@pytest.mark.parametrize(
    ("command", "name", "rank"),
    [
        ("cd app && CI=1 timeout 60 uv run --with httpx pytest tests 2>&1 | tail -5", "pytest", WORK),
        (".venv/bin/python -m pytest", "pytest", WORK),
        ("python3 tools/seed.py --all", "seed.py", WORK),
        ("python3 - <<'EOF'\nimport os; print('a | b')\nEOF", "python3", WORK),
        ("npx -y tsc --noEmit", "tsc", WORK),
        ("git add . && git -C repo push origin main", "git push", WORK),
        ("pnpm --filter web test:unit", "pnpm test:unit", WORK),
        ("cd app && timeout 9 bash -lc 'cd web; swift build'", "swift build", WORK),
        ('powershell -NoProfile -Command "dotnet.exe build"', "dotnet build", WORK),
        ("ssh box 'make test'", "ssh", WORK),
        ("for f in $(ls src) extra; do mypy $f; done", "mypy", WORK),
        ("out=$(cargo test)", "cargo test", WORK),
        ("echo $(pwd) is here", "pwd", SCAFFOLD),
        ("git log --oneline |\n  head", "git log", LOOK),
        ("rg 'a && make' src # or; make", "rg", LOOK),
        ("sed -n 1,9p a.py", "sed", LOOK),
        ("sed -i s/a/b/ a.py", "sed", PREPARE),
        ("echo done > notes.txt", "echo", PREPARE),
    ],
)
def test_what_a_command_is_for(command, name, rank):
    step = max(shell_steps(command), key=lambda step: step.rank)
    assert (f"{step.program} {step.subcommand}".strip(), step.rank) == (name, rank)


def test_the_parts_of_a_step():
    first, second, third = shell_steps("""sudo -u web make "a b" >"my log" 2>&1 | grep -c x || true""")
    assert first == ("make", "", ("a b",), ("sudo", "-u", "web"), ("my log",), "", WORK)
    assert (second.after, second.rank, third.after) == ("|", SCAFFOLD, "||")
    assert shell_steps("sudo sh -c 'make install'")[0].wrappers == ("sudo",)


PIECES = ["git", "bash -c ", "cmd /c ", "sudo", "A=1", "<<EOF", "EOF", "$", *" \n'\"\\|&;()<>#/é\0"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_first_step_is_found_whatever_follows(rest):
    assert shell_steps(f"make; {rest}")[0].program == "make"


def test_shells_within_shells_do_not_overflow_the_stack():
    assert shell_steps("cmd /c " * 5000 + "dir")[0].program == "cmd"
