"""The one parser of shell commands."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrykit import shell
from retrykit.inputs import file_of, files_of
from retrykit.shell import LOOK, PREPARE, SCAFFOLD, WORK, main_step, shell_command, shell_steps, steps_of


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
        ("pytest -k list | tail", "pytest", WORK),
        ("pytest status", "pytest", WORK),
        ("cargo test diff", "cargo test", WORK),
        ("git checkout list", "git checkout", WORK),
        ("git stash list", "git stash", LOOK),
        ("git branch -a", "git branch", LOOK),
        ("git branch -d old", "git branch", WORK),
        ("gh pr view 7", "gh pr", LOOK),
        ("pytest --collect-only", "pytest", LOOK),
        ("git -C repo grep total", "git grep", LOOK),
        ("timeout -s KILL 5 nice -n 5 grep total a.py", "grep", LOOK),
        ("pnpm --filter web exec vitest run", "vitest", WORK),
        ("npx prettier@3 --check .", "prettier", WORK),
        ("command -v jq", "command", LOOK),
    ],
)
def test_what_a_command_is_for(command, name, rank):
    step = max(shell_steps(command), key=lambda step: step.rank)
    assert (f"{step.program} {step.subcommand}".strip(), step.rank) == (name, rank)


def test_the_parts_of_a_step():
    first, second, third = shell_steps("""sudo -u web make "a b" >"my log" 2>&1 | grep -c x || true""")
    assert first == ("make", "", ("a b",), ("sudo", "-u", "web"), ("my log",), "", WORK, "1", "")
    assert (second.after, second.rank, third.after) == ("|", SCAFFOLD, "||")
    assert shell_steps("sudo sh -c 'make install'")[0].wrappers == ("sudo",)


PIECES = ["git", "bash -c ", "cmd /c ", "sudo", "A=1", "<<EOF", "EOF", "$", *" \n'\"\\|&;()<>#/é\0"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_first_step_is_found_whatever_follows(rest):
    assert shell_steps(f"make; {rest}")[0].program == "make"


def test_shells_within_shells_do_not_overflow_the_stack():
    assert shell_steps("cmd /c " * 5000 + "dir")[0].program == "cmd"


@pytest.mark.parametrize(
    "before",
    [
        "grep '<<END' a.sh",
        'grep "cout << total" a.cpp',
        "echo $((1 << n))",
        "ls # <<END",
        "cat <<< word",
        "cat <<E\nit's; rm x\nEE\nE",
        "cat <<-'MY-END' > a\n\tmake\n\tMY-END",
        "cat <<EOF\r\ntext\r\nEOF\r",
        """echo "$(cat <<'A'\n5" of it's\nA\n)" "$(cat <<'B'\n"; rm x\nB\n)\"""",
        "echo @'\nit's; rm x\n'@",
    ],
)
def test_a_here_document_ends_where_the_shell_ends_it(before):
    assert [step.program for step in shell_steps(f"{before}\nmypy src")][-1:] == ["mypy"]
    assert {"rm", "make"}.isdisjoint(step.program for step in shell_steps(before))


def test_a_long_here_document_is_one_word():
    cat, make = shell_steps("cat <<E\n" + "a << E 'b\n" * 100_000 + "E\nmake")
    assert (len(cat.words), make.program) == (1, "make")


CHECKS = """pytest -k list; uv run --with x mypy .; python -m unittest; npm test; npm run -s lint:md; pnpm tsc
    pnpm --filter web typecheck; yarn workspace web build; bun run verify; make all; make -C api test; just ci
    mise run test:e2e; task lint; turbo run build; nx run-many -t test; cargo +nightly clippy; go vet ./...
    ./gradlew :app:testDebug; mvn clean verify; node --test; npx eslint .; golangci-lint run; git diff --check
    bash scripts/run_tests.sh; docker compose exec web pytest; npx playwright test; bundle exec rspec"""
NO_CHECKS = """npm ci; pnpm add vitest; pip install pytest; npm run dev; cargo run -- check; go run . test
    git checkout test; git commit -m test; grep test a; test -f a; pytest --help; pnpm --filter test-kit dev
    make; make deploy; npx playwright install; node app.js; gh run list -w test; mkdir build
    git check-ignore a"""


def test_checks():
    assert [step for step in shell_steps(CHECKS) if not shell.is_check(step)] == []
    assert [step for step in shell_steps(NO_CHECKS) if shell.is_check(step)] == []


def test_searches_and_probes_answer_by_exit_code():
    asking = "git -C repo grep a; timeout 5 grep a; xargs rg a; [ -f a ]; command -v a; gh pr checks; cmp a b"
    assert all(map(shell.answers_by_exit_code, shell_steps(asking)))
    assert not any(
        map(shell.answers_by_exit_code, shell_steps("cat a; git push; gh pr view; sed 1p a; make"))
    )
    assert shell.answers_by_exit_code(main_step(steps_of('{"command": ["grep", "-c", "a|b", "notes"]}')))


def test_the_files_that_a_step_changes():
    steps = shell_steps("rm -f a b; cp c d; sed -i s/x/y/ e; sed 1p f > g; mkdir h; cat i")
    assert [shell.changed_files(step) for step in steps] == [["a", "b"], ["d"], ["e"], ["g"], [], []]


def test_steps_that_do_the_same_job():
    jobs = [shell.job_of(step) for step in shell_steps("pytest; npm run test; go test; pnpm vitest")]
    assert set(jobs) == {"tests"}
    others = shell_steps("test -f a; pytest --help; cargo fmt; cargo fmt --check; pytest")
    assert len(set(map(shell.job_of, others))) == len(others)


def test_where_errors_go():
    steps = shell_steps("ls a 2>/dev/null; make &>log; make |& tail; make >log")
    assert [step.stderr for step in steps] == ["/dev/null", "log", "1", "", ""]


def test_steps_that_relay_the_words_of_others():
    assert all(
        map(shell.relays, shell_steps("curl a; gh run view 7; docker compose logs; npx tracker issue view 5"))
    )
    assert not any(map(shell.relays, shell_steps("gh pr create; pytest -k logs; ls")))


def test_the_files_that_a_step_shows():
    steps = shell_steps("sed -n 1,9p a.py; head -n 5 b.py; git grep -n x c.py; ls d; sed -i s/a/b/ e.py")
    assert [shell.operands(step) for step in steps if shell.shows_files(step)] == [
        ["a.py"],
        ["b.py"],
        ["c.py"],
    ]


def test_a_command_is_parsed_once_and_memory_is_bounded(monkeypatch):
    parsed, split = [], shell._split
    monkeypatch.setattr(shell, "_split", lambda command: parsed.append(command) or split(command))
    monkeypatch.setattr(shell, "_PARSED", shell._Parsed())
    for description in ("first", "again"):
        for n in range(5000):
            steps_of(json.dumps({"command": f"make {n}", "description": description}))
    assert len(parsed) == 5000
    monkeypatch.setattr(shell._Parsed, "CAPACITY", 1000)
    assert [shell_steps(f"ls {n}")[0].words for n in range(50)] == [(str(n),) for n in range(50)]
    assert len(shell._PARSED) <= 10


PATCH = "*** Begin Patch\n*** Update File: app\\new.py\n-a\n+b\n*** Add File: b.py\n+c\n*** End Patch"


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        ({"file_path": "a.py", "content": PATCH}, ["a.py"]),
        ({"path": "src", "fileName": "a.py"}, ["a.py", "src"]),
        ({"notebook_path": "a.ipynb"}, ["a.ipynb"]),
        (PATCH, ["app\\new.py", "b.py"]),
        ({"input": PATCH}, ["app\\new.py", "b.py"]),
        ({"command": ["apply_patch", PATCH]}, ["app\\new.py", "b.py"]),
        ({"script": f"await tools.apply_patch({json.dumps(PATCH)})"}, ["app\\new.py", "b.py"]),
        ({"diff": "--- a/a.py\n+++ b/a.py\n+x"}, ["a.py"]),
        ({"command": "grep '+++ b/a.py' changes"}, []),
        ({"path": 7, "profile": "a"}, []),
    ],
)
def test_the_files_that_a_call_is_about(arguments, files):
    assert files_of(json.dumps(arguments)) == files
    assert file_of(json.dumps(arguments)) == (files[0] if files else None)
