"""Planted causes come back whole, with the right status, lesson and cost."""

import json
from datetime import timedelta

import polars as pl
import pytest
from builder import START, Session, load
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.analysis.causes.slips import slip_rates
from retrykit.wordings import REMEDIES, TRIGGERED

UNREAD = "<tool_use_error>File has not been read yet. Read it first before writing to it.</tool_use_error>"
NO_PYTHON = "Exit code 127\nbash: line 1: python: command not found"
GONE = "File does not exist."
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0"


def table(*calls, **columns):
    """A corpus of one session from (tool, input, error) rows; a text as input is a command."""
    rows = [
        {
            "session_id": "s",
            "tool": tool,
            "input": {"command": input} if isinstance(input, str) else input,
            "result": error or "ok",
            "is_error": error is not None,
            **columns,
        }
        for tool, input, error in calls
    ]
    return rk.from_calls(pl.DataFrame(rows, schema_overrides={"input": pl.Object}))


def names(*calls):
    return rk.mark_causes(table(*calls).calls)["cause"].to_list()


def test_a_cause_gets_the_remedy_that_fits_most_of_its_failures():
    error = "File content (30000 tokens) exceeds maximum allowed tokens (25000)."
    in_part, whole = (("Read", {"file_path": "big.json", **more}, error) for more in ({"limit": 900}, {}))
    assert "Even a part" in rk.causes(table(in_part, in_part, whole))["remedy"].item()
    assert "Even a part" not in rk.causes(table(whole, whole, in_part))["remedy"].item()


def test_the_sandbox_is_not_blamed_for_a_folder_that_macos_closes_to_a_search():
    closed = "/Users/ann/Library/Mail/V1: Operation not permitted"
    calls = [("exec_command", f"{name} x ~", f"{name}: {closed}") for name in ("rg", "touch")]
    found = rk.mark_causes(table(*calls, sandbox="workspace-write", exit_code=2).calls)["cause"]
    assert ["sandbox" in name for name in found] == [False, True]


def test_program_is_what_a_command_is_for():
    wanted = {
        "cd app && uv run pytest -x 2>&1 | tail -5": "pytest",
        "CI=1 python -m pytest": "pytest",
        "python3 scripts/seed.py": "python3",
        "git add . && git commit -m 'push it'": "git commit",
        "git -C repo push origin main": "git push",
        "npm run build": "npm run build",
        "gh pr view 7 --json title | jq .title": "gh pr view",
        "ssh db-1 'make test'": "ssh",
        "sudo apt-get install jq": "sudo",
        "grep -rn todo src | head; ls": "grep",
        "": None,
    }
    calls = table(*(("Bash", command, None) for command in wanted), ("Read", {"file_path": "a"}, None)).calls
    assert rk.mark_causes(calls)["program"].to_list() == [*wanted.values(), None]
    assert rk.retry_rates(calls, by="program").filter(program="pytest")["calls"].item() == 2


ONE_CAUSE_EACH = [
    [("Edit", {"file_path": "/a.py"}, UNREAD), ("Write", {"file_path": "/b.md"}, UNREAD)],
    [
        ("Bash", "python a.py", NO_PYTHON),
        ("Bash", "cd x && python -m pytest", "Exit code 127\n(eval):1: command not found: python"),
        ("exec_command", {"cmd": "make test"}, "Exit code 127\n/bin/sh: 1: python: not found"),
        ("Bash", "make", "Exit code 2\nmake: python: No such file or directory"),
        ("Bash", "python a", "Exit code 127\nCommand 'python' not found, did you mean:"),
        ("Bash", "python a", "Exit code 127\nbash: python: command not found..."),
        ("Bash", "python a", "Exit code 127\nfish: Unknown command: python"),
        ("Bash", "exec python a", "Exit code 127\nbash: line 1: exec: python: not found"),
        ("Bash", "uv run python", "Exit code 2\nerror: Failed to spawn: `python`\n  Caused by: No such file"),
        (
            "Bash",
            "timeout 5 python",
            "Exit code 127\ntimeout: failed to run command 'python': No such file or directory",
        ),
    ],
    [("Bash", "tree src", "Exit code 127\nzsh:1: command not found: tree")],
    [
        ("Bash", "swift build", "This command requires approval"),
        (
            "Bash",
            "swift build -c debug | tail; make",
            "This Bash command contains multiple operations. "
            "The following part requires approval: swift build",
        ),
    ],
    [("Bash", "swift test", "This command requires approval")],
    [("Bash", "swift build", "Permission to use Bash with command swift build has been denied.")],
    [
        ("Edit", {"file_path": "/a"}, "String to replace not found in file.\nString: found 2 matches"),
        (
            "apply_patch",
            {"input": "…"},
            "apply_patch verification failed: Failed to find expected lines in a:",
        ),
    ],
    [
        ("Read", {"file_path": "/one/lib/b.py"}, "File does not exist."),
        ("Bash", "cat /two/lib/b.py", "Exit code 1\ncat: /two/lib/b.py: No such file or directory"),
        ("Bash", "ls ./lib/b.py", "Exit code 2\nls: cannot access './lib/b.py': No such file or directory"),
    ],
    [("Read", {"file_path": "/one/lib/c.py"}, "File does not exist.")],
    [
        ("Bash", "ls *.md", "Exit code 1\n(eval):1: no matches found: *.md"),
        ("Bash", "echo ===", "Exit code 1\nzsh:1: == not found"),
    ],
    [
        ("Grep", {"pattern": "("}, "Search failed: rg: regex parse error:"),
        ("Bash", "rg '(' src", "Exit code 2\nrg: regex parse error:\n    (?:()\nerror: unclosed group"),
    ],
    [
        ("exec_command", {"cmd": "ls"}, "exec_command failed: Failed to create unified exec process: gone"),
        ("Bash", "git status", "Exit code 1\nbwrap: setting up uid map: Permission denied"),
        ("Bash", "make", "Working directory /w no longer exists"),
    ],
    [
        (f"mcp__a__{name}", {}, f"`{name}` is missing. This tool's schema was not sent to the API")
        for name in "xy"
    ],
    [("Skill", {"skill": "ship"}, "Unknown skill: ship")],
    [("Skill", {"skill": "land"}, "Unknown skill: land")],
    [
        ("Bash", "desk open red-one", "Exit code 1\nError: Nobody sits at desk 'red-one'"),
        ("Bash", "desk close blue && git pull", "Exit code 1\nError: Nobody sits at desk 'blue'"),
    ],
    [
        ("mcp__web__click", {}, "A dialog is open and covers the page"),
        ("mcp__web__type", {}, "A dialog is open and covers the page"),
    ],
    [("mcp__shop__click", {}, "A dialog is open and covers the page")],
    [
        ("mcp__chat__read", {"room": "general"}, "Room 'general' not found"),
        ("mcp__chat__read", {"room": "team-42"}, "Room 'team-42' not found"),
        ("mcp__chat__post", {"room": "Old news"}, "Room `Old news` not found"),
        ("mcp__chat__post", {"rooms": ["floor 3"]}, "Room floor 3 not found"),
    ],
    [("mcp__chat__read", {"who": "general"}, "Member 'general' not found")],
    [("mcp__db__query", {"sql": f"select * from {t}"}, f"no such table: {t}") for t in ("pets", "vets")],
    [("mcp__db__set", {"status": value}, f"Invalid status: {value}") for value in ("wip", "done", "v2")],
    [("mcp__db__set", {"size": "done"}, "Invalid size: done")],
    [("Bash", "python a", "Exit code 1\nModuleNotFoundError: No module named 'google.cloud'")],
    [("Bash", "python a", "Exit code 1\nModuleNotFoundError: No module named 'google.protobuf'")],
    [("Bash", "tar -xO -C a", "Exit code 2\ntar: invalid option -- 'C'")],
    [("Bash", "tar -xO -C a", "Exit code 2\ntar: invalid option -- 'O'")],
    [("weather", {}, "HTTP 500 Internal Server Error")],
    [("stocks", {}, "HTTP 500 Internal Server Error")],
    [("Bash", "python -c 'a()'", "Exit code 1\nKeyError: 'price'")],
    [("Bash", "python -c 'b()'", "Exit code 1\nZeroDivisionError: division by zero")],
]


def test_like_failures_share_a_cause_and_unlike_ones_do_not():
    found = iter(names(*(call for group in ONE_CAUSE_EACH for call in group)))
    groups = [{next(found) for _ in group} for group in ONE_CAUSE_EACH]
    assert [group for group in groups if len(group) != 1] == []
    assert len(set.union(*groups) - {None}) == len(groups)
    assert groups[1] == {"Program not found: python"} == {*names(ONE_CAUSE_EACH[1][1])}


def test_names_are_short_and_plain():
    hook = ("Bash", "git push", "PreToolUse:Bash hook error: [./guard.sh]: Not to main")
    action = ("mcp__a__b", {"method": "get"}, "failed to get the page")
    wanted = [
        "File edited before it was read",
        "Hook guard.sh refuses a call: Not to main",
        f"mcp__a: {action[2]}",
    ]
    assert names(("Edit", {}, UNREAD), hook, action) == wanted
    assert all(50 < len(name) < 120 for name in names(("a", {}, "very long " * 40), ("a", {}, "長" * 150)))


def test_a_list_of_commands_has_a_program():
    assert rk.mark_causes(table(("bash", {"commands": "tar -x a"}, None)).calls)["program"].item() == "tar"


def test_a_path_is_named_alike_in_every_worktree():
    sessions = [
        Session(name, cwd=f"/work/{name}")
        .prompt()
        .call("Read", {"file_path": f"/work/{name}/PLAN.md"}, error=GONE)
        for name in ("oslo", "lima")
    ]
    found = rk.causes(load(*sessions)).row(0, named=True)
    assert (found["cause"], found["failures"], found["slip"]) == (
        "Path does not exist: PLAN.md",
        2,
        "wrong path",
    )
    assert found["remedy"].endswith("-e PLAN.md .")


def test_files_with_dates_in_their_names_are_one_series():
    large = "File content (30000 tokens) exceeds maximum allowed tokens (25000)."
    files = ["/a/notes/plans/2026-01-02.md", "/b/notes/plans/2026-03-04.md", "/a/src/main.rs"]
    subjects = [
        name.partition(": ")[2] for name in names(*(("Read", {"file_path": f}, large) for f in files))
    ]
    assert subjects == ["notes/plans/*.md", "notes/plans/*.md", "src/main.rs"]


def test_what_came_before_tells_the_reasons_apart():
    def last(*calls):
        return names(*calls)[-1]

    file, changed = {"file_path": "/w/a.py"}, "File has been modified since read"
    edit, read, shown = ("Edit", file, UNREAD), ("Read", file, None), ("Bash", "cat a.py", None)
    assert last(edit) == last(("Read", {"file_path": "/w/b.py"}, None), edit) == names(edit, read)[0]
    assert "had read" in last(read, edit) == last(shown, read, edit)
    assert "only through the shell" in last(shown, edit)
    assert "own edit" in last(("Edit", file, None), ("Edit", file, changed))
    assert "since it was read" in last(("Edit", file, None), ("Bash", "./gen", None), ("Edit", file, changed))
    missed = [("Edit", {"old_string": old}, "String to replace not found in file.") for old in ("\tx", "  x")]
    assert ["tabs" in name for name in names(*missed)] == [True, False]


@pytest.mark.parametrize(
    ("command", "path", "cwd", "advice"),
    [
        ("cat web/a", "web/a", "/work/shop/web", "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"),
        ("cat web/a", "web/a", "/work/shop", "-e web/a ."),
        ("cd /work/shop && cat web/a", "web/a", "/work/shop/web", "-e web/a ."),
        (r"cat C:\\w\\a".replace("\\\\", "\\"), "C:wa", "/work/shop", "forward slashes"),
        ('gh pr create -b "see `lib/a`"', "lib/a", "/work/shop", "holds backticks"),
        ("cat /wrok/shop/a", "/wrok/shop/a", "/work/shop", "character for character"),
    ],
)
def test_the_reason_for_a_wrong_path_decides_its_remedy(command, path, cwd, advice):
    calls = ("Bash", "ls", None), ("Bash", command, f"Exit code 1\ncat: {path}: No such file or directory")
    corpus = table(*calls, format="claude-code")
    assert (
        advice
        in rk.causes(corpus, corpus.calls.with_columns(cwd=pl.Series(["/work/shop", cwd])))["remedy"].item()
    )


def test_a_check_that_only_wants_formatting_has_a_cause_and_is_no_fault():
    layout = "Exit code 1\nWould reformat: a.py"
    corpus = table(
        ("Bash", "make check", layout),
        ("Bash", "make check", f"{layout}\n1 failed in 2s"),
        format="claude-code",
    )
    marked = rk.mark_causes(corpus.calls)
    assert marked.select("is_fault", "cause").rows() == [
        (False, "ruff format wants files formatted"),
        (False, None),
    ]
    hook = json.loads("{" + rk.causes(corpus)["remedy"].item().partition("\n")[2] + "}")
    assert hook["hooks"]["PostToolUse"][0]["hooks"][0]["command"].endswith(
        "(pyi?)$\"))' | xargs -0 -r ruff format --force-exclude"
    )


def test_only_faults_and_blocked_calls_have_a_cause_and_none_spans_classes():
    rejected = ("Bash", "ls", "The user doesn't want to proceed with this tool use.")
    assert (
        names(rejected, ("Bash", "pytest", "Exit code 1\n1 failed in 0.1s"), ("Bash", "ls", None))
        == [None] * 3
    )
    calls = rk.classify_errors(table(*[("Edit", {}, UNREAD)] * 3).calls)
    relabelled = calls.with_columns(error_class=pl.Series(["stale_read", "other", "mine"]))
    assert rk.mark_causes(relabelled)["cause"].n_unique() == 3


LESSONS = [
    ("`python` → `python3`", [("Bash", "python {}.py", NO_PYTHON), ("Bash", "python3 {}.py", None)]),
    (
        "`limit` added",
        [
            (
                "Read",
                {"file_path": "/{}/a/big"},
                "File content (30000 tokens) exceeds maximum allowed tokens (25000)",
            ),
            ("Read", {"file_path": "/{}/a/big", "limit": 80}, None),
        ],
    ),
    (
        "a Read of the file first",
        [
            ("Edit", {"file_path": "/{}", "old_string": "a b", "new_string": "c"}, UNREAD),
            ("Read", {"file_path": "/{}"}, None),
            ("Edit", {"file_path": "/{}", "old_string": "a b", "new_string": "c 🎉"}, None),
        ],
    ),
    (
        "trying again unchanged",
        [
            ("Bash", "ssh {} uptime", "Exit code 255\nssh: connect to host: Connection refused"),
            ("Bash", {"command": "ssh {} uptime", "description": "Once more"}, None),
        ],
    ),
    (
        '`day` in the form `"NNNN-NN-NN"`',
        [
            ("mcp__diary__find", {"who": "{}", "day": "3/1/2026"}, "MCP error -32602: `day` is no date"),
            ("mcp__diary__find", {"who": "{}", "day": "2026-03-01"}, None),
        ],
    ),
    (
        "other quoting",
        [
            ("Bash", "curl {}.test/?a=1", "Exit code 1\nzsh:1: no matches found: a.test/?a=1"),
            ("Bash", "curl '{}.test/?a=1'", None),
        ],
    ),
    (
        "without `sleep`",
        [
            ("Bash", "sleep 60; tail {}.log", "<tool_use_error>Blocked: sleep 60 followed by: tail"),
            ("Bash", "tail {}.log", None),
        ],
    ),
    (
        "`npm install` first",
        [
            ("Bash", "npm run {}", "Exit code 127\nsh: 1: vite: not found"),
            ("Bash", "npm install", None),
            ("Bash", "npm run {}", None),
        ],
    ),
]


def test_worked_is_a_lesson_that_recurs():
    def episodes(name):
        for tool, input, error in (call for _, episode in LESSONS for call in episode):
            input = {"command": input} if isinstance(input, str) else input
            yield tool, {k: v.format(name) if isinstance(v, str) else v for k, v in input.items()}, error

    twice = rk.causes(table(*episodes("alpha"), *episodes("omega")))
    assert set(twice.select("worked", "worked_in").rows()) == {(worked, 2) for worked, _ in LESSONS}
    assert set(rk.causes(table(*episodes("alpha"))).select("worked", "worked_in").rows()) == {(None, None)}


def test_a_coincidence_is_no_lesson():
    def worked(*calls):
        return rk.causes(table(*calls * 2))["worked"].item()

    busy, edit = (
        ("mcp__a__get", {"id": 1}, "HTTP 503 Service Unavailable"),
        ("Edit", {"file_path": "/a"}, None),
    )
    assert worked(busy, edit, (*busy[:2], None)) == "the same call again, after other calls"
    slow = ("mcp__a__get", {"id": 1, "timeout": 5}, "HTTP 503 Service Unavailable")
    assert worked(slow, (*busy[:2], None)) == "`timeout` removed"
    chain = ("Bash", "python a.py && make test", NO_PYTHON), ("Bash", "python3 a.py && make test", None)
    assert worked(*chain) == "`python` → `python3`"


def test_parallel_calls_are_one_occasion_and_no_lesson():
    session = Session().prompt()
    for extra, error in (({}, "HTTP 503 Service Unavailable"), ({"model": "small"}, None)):
        for n, task in enumerate(["count the stock", "paint the door"]):
            session.call("Agent", {"prompt": task, **extra}, error=error, sibling=n > 0)
    corpus = session.load()
    assert rk.episodes(corpus.calls)["outcome"].to_list() == ["recovered"] * 2
    assert rk.causes(corpus)["worked"].item() is None


def history(person, days, failing, command="python run.py"):
    """A session a day of five commands, of which the first fails on the `failing` days."""
    return [
        {
            "session_id": f"{person}-{day}",
            "person": person,
            "tool": "Bash",
            "input": f'{{"command": "{command}"}}',
            "is_error": day in failing and not n,
            "result": NO_PYTHON,
            "called_at": START + timedelta(days=day, minutes=n),
        }
        for day in days
        for n in range(5)
    ]


EARLY, LATE, ALL = range(10), range(10, 60), range(60)


STATUSES = [
    ("stopped", history("a", ALL, EARLY)),
    ("stopped", history("a", EARLY, EARLY) + history("a", LATE, [], "python3 run.py")),
    ("stopped", history("a", ALL, range(40, 50))),
    ("stopped", history("a", ALL, EARLY, "pkill web || true; python run.py")),
    ("ongoing", history("a", ALL, range(0, 60, 6))),
    ("ongoing", history("a", [59 + n / 100 for n in ALL], [59 + n / 100 for n in EARLY])),
    ("ongoing", history("a", [*EARLY, 59], EARLY)),
    ("ongoing", history("a", ALL, EARLY) + history("b", ALL, [50, 58])),
    ("ongoing", history("a", EARLY, EARLY) + history("b", [59], [59]) + history("b", [59], []) * 9),
    ("unknown", history("a", EARLY, EARLY) + history("b", ALL, [])),
    ("unknown", history("a", ALL, EARLY) + history("b", EARLY, EARLY)),
    ("unknown", history("a", EARLY, EARLY) + history("a", LATE, [], "git status")),
    ("unknown", [row | {"called_at": None} for row in history("a", ALL, EARLY)]),
    (
        "stopped",
        [row | {"called_at": None, "returned_at": row["called_at"]} for row in history("a", ALL, EARLY)],
    ),
    ("ongoing", history("a", EARLY, EARLY) + history("a", LATE, [], "python run.py || true")),
]


def test_status_is_judged_by_those_who_had_it():
    def apart(case, row):
        """Each case has its own people, and lacks its own program."""
        own = {name: f"{case} {row[name]}" for name in ("person", "session_id")}
        return row | own | {"result": NO_PYTHON.replace("python", f"tool{case:02}")}

    rows = [apart(case, row) for case, (_, rows) in enumerate(STATUSES) for row in rows]
    found = rk.causes(rk.from_calls(pl.DataFrame(rows, infer_schema_length=None)), across="person").sort(
        "cause"
    )
    assert found["status"].to_list() == [status for status, _ in STATUSES]


def test_what_is_widespread_and_goes_on_comes_first():
    def failing(rows, program):
        return [row | {"result": NO_PYTHON.replace("python", program)} for row in rows]

    burst = [row | {"is_error": True} for row in history("c", [59], [])] * 3
    rows = [
        *failing(history("a", ALL, range(20)), "gone"),
        *failing(history("b", ALL, range(9, 60, 10)), "wide"),
        *failing(burst, "burst"),
    ]
    found = rk.causes(rk.from_calls(pl.DataFrame(rows)), across="person")
    assert found.select(pl.col("cause").str.extract(r"\w+$", 0), "failures", "sessions").rows() == [
        ("wide", 6, 6),
        ("burst", 15, 1),
        ("gone", 20, 20),
    ]


def test_an_old_burst_ranks_below_what_is_widespread_and_above_what_is_rare():
    def session(person, day, command, error, times=1):
        one = Session(f"{person}{day}", start=START + timedelta(days=day), cwd=f"/work/{person}").prompt()
        for n in range(times):
            one.call("Bash", {"command": command.format(n)}, error=error)
        return one

    burst = session("a", 0, "swift build --target t{}", "This command requires approval", times=81)
    wide = [session(person, 60, "python a.py", NO_PYTHON) for person in "bcd"]
    rare = [session("e", day, "tree", NO_PYTHON.replace("python", "tree")) for day in (58, 59, 60)]
    found = rk.causes(load(burst, *wide, *rare))
    assert found.select("failures", "spread").rows() == [(3, 3), (81, 1), (3, 1)]


def test_counts_costs_and_labels():
    one = Session("a").prompt().call("Edit", {"file_path": "/a"}, error=UNREAD)
    other = Session("b", cwd="/work/blog").prompt().call("Write", {"file_path": "/b"}, error=UNREAD)
    other.call("Bash", {"command": "swift build"}, error="This command requires approval")
    corpus = load(one, other).label(team=pl.lit("red"))
    found = rk.causes(corpus)
    assert found.select("tools", "failures", "sessions", "spread", "line").rows() == [
        ("Edit, Write", 2, 2, 2, 2),
        ("Bash", 1, 1, 1, 4),
    ]
    dollars = ["cause", "failed_dollars", "detour_dollars"]
    assert_frame_equal(found.head(1).select(dollars), rk.costs(corpus, by="cause").select(dollars))
    assert found["failed_dollars"][1] == pytest.approx(found["failed_dollars"][0] / 2)
    assert rk.causes(corpus, across="team")["spread"].to_list() == [1, 1]
    assert rk.episodes(corpus.calls).columns[-2:] == ["changes", "team"]
    assert_frame_equal(rk.causes(corpus, rk.mark_causes(rk.mark_retries(corpus.calls)).to_pandas()), found)
    assert_frame_equal(rk.causes(corpus.filter(pl.lit(False))), found.clear())
    with pytest.raises(ValueError, match="No column person"):
        rk.causes(corpus, across="person")


def test_a_cause_of_the_users_own_is_kept():
    corpus = table(("Edit", {}, UNREAD), ("Edit", {}, "File has been modified since read."))
    found = rk.causes(corpus, corpus.calls.with_columns(cause=pl.lit("Stale")))
    assert found.select("cause", "failures").rows() == [("Stale", 2)]


def remedy(*commands, error="This command requires approval", tool="Bash", also=(), **columns):
    calls = [*((tool, command, error) for command in commands), *also]
    return "\n".join(rk.causes(table(*calls, **{"format": "claude-code"} | columns))["remedy"])


def test_what_awaited_approval_is_named_and_gets_no_rule():
    unasked = "Permission to use Bash has been denied because Claude Code is running in don't ask mode."
    for found in (remedy("swift build"), remedy("swift build", error=unasked)):
        assert all(part in found for part in ("`swift build`", "/permissions", "--allowedTools"))
        assert "Bash(" not in found
        assert "\n" not in found


def test_an_update_is_advised_only_if_every_failure_came_before_it():
    def advice(version):
        return remedy({"file_path": "/a"}, tool="Edit", error=UNREAD, version=version)

    assert ["2.1.208" in advice(version) for version in ("2.1.99", "2.1.208", None)] == [True, False, False]


@pytest.mark.parametrize(
    ("failed", "error", "retry", "is_advised"),
    [
        ("pytest -x", "zsh: command not found: pytest", "uv run pytest -x", True),
        ("pack --verbos a", "error: unknown option '--verbos'", "pack --verbose a", True),
        ("gradle test", "zsh: command not found: gradle", "./gradlew test", True),
        ("pytest -x", "zsh: command not found: pytest", ".venv/bin/pytest -x", True),
        ("pnpm i", "zsh: command not found: pnpm", "npm i", False),
        (
            "git commit --skip-verify",
            "error: unknown option '--skip-verify'",
            "git commit --no-verify",
            False,
        ),
        ("db push --no-force", "error: unknown option '--no-force'", "db push --force", False),
        ("apt update", "zsh: command not found: apt", "sudo apt update", False),
        ("trash out", "zsh: command not found: trash", "rm out", False),
        ("db push --yes", "error: unknown option '--yes'", "db push --accept-loss", False),
        ("db push", "Error: use the --accept-loss flag to go on", "db push --accept-loss", False),
        ("pip install a", "error: externally-managed-environment", "pip install a --break-all", False),
    ],
)
def test_what_worked_is_pasted_only_in_place_of_a_rejected_word(failed, error, retry, is_advised):
    found = remedy(also=[("Bash", failed, f"Exit code 1\n{error}"), ("Bash", retry, None)] * 2)
    new = next(word for word in retry.split() if word not in failed.split())
    assert (f"`{new}" in found or f" {new}" in found) == is_advised


@pytest.mark.parametrize(
    ("retry", "worked"),
    [
        ("PYTHONPATH=. pytest -v", "`pytest` → `PYTHONPATH=… pytest`"),
        ("source .venv/bin/activate && pytest -v", "`source` first"),
    ],
)
def test_a_missing_module_is_cured_by_how_the_program_starts_and_not_by_its_flags(retry, worked):
    calls = [("Bash", "pytest -q", "Exit code 1\nNo module named 'shop'"), ("Bash", retry, None)]
    assert rk.causes(table(*calls * 2))["worked"].item() == worked


def test_a_refusal_of_several_steps_blames_no_one_of_them():
    command = "cd web && rm -r dist && npm run build | tail"
    errors = [
        f"Permission to use Bash with command {part} has been denied." for part in (command, "rm -r dist")
    ]
    assert names(*(("Bash", command, error) for error in errors)) == [
        "rm && npm run build is denied by the permission settings",
        "rm is denied by the permission settings",
    ]


@pytest.mark.parametrize(
    ("input", "error", "false_advice"),
    [
        ({"command": "make e2e", "timeout": 600000}, "Command timed out after 10m 0s", "BASH_DEFAULT"),
        ("make test", "pytest: error: unrecognized arguments: --cov", "does not take"),
        ("sed -i '' s/a/b/c/ f", 'sed: 1: "s/a/b/c/": bad flag in substitute command', "GNU"),
        ("for path in a b; do cat $path; done", "zsh:1: command not found: cat", "Put `cat`"),
        (
            "git push",
            "remote: error: GH013: Repository rule violations\nPush cannot contain secrets",
            "branch",
        ),
        ("pytest", "WARNING SENTRY_DSN is not set, skipping\n1 failed in 2s", "SENTRY_DSN"),
        ("npm run lint", "  1:2  error  a  prettier/prettier\n  2:1  error  b  no-undef", "formatter"),
        ("./deploy.sh", "Exit code 126\nbash: ./deploy.sh: Permission denied", "login"),
    ],
)
def test_a_near_miss_of_a_wording_does_not_get_its_advice(input, error, false_advice):
    assert false_advice not in remedy(input, error=error if "Exit" in error else f"Exit code 1\n{error}")


def test_no_wording_pastes_the_words_of_an_error():
    pastes = [
        text
        for wording in [*REMEDIES, *TRIGGERED.values()]
        for text in (wording.paste, wording.claude.get("paste", ""))
    ]
    assert [text for text in pastes if "{message}" in text or "{advice}" in text] == []


def test_what_is_missing_on_another_host_gets_no_remedy_for_this_one():
    assert ["PATH" in remedy(command, error=NO_PYTHON) for command in ("python a", "ssh db 'python a'")] == [
        True,
        False,
    ]


def test_a_retry_that_may_have_failed_again_did_not_work():
    layout = "Exit code 1\nWould reformat: a.py"

    def worked(retry):
        calls = [("Bash", "ruff format --check", layout), ("Bash", "black .", None), ("Bash", retry, None)]
        return rk.causes(table(*calls * 2))["worked"].item()

    assert worked("ruff format --check") == "`black` first"
    assert worked("ruff format --check -q | head -3") is None
    assert worked("ruff format --check > out.txt; true") is None


def test_a_hook_keeps_its_name_and_advice():
    found = remedy("npm i", error="PreToolUse:Bash hook error: [node /w/only-pnpm.js]: No npm. Run pnpm add.")
    assert "`No npm. Run pnpm add.`" in found
    assert (
        "only-pnpm.js"
        in names(("Bash", "npm i", "PreToolUse:Bash hook error: [node /w/only-pnpm.js]: No"))[0]
    )


def test_no_unseen_character_reaches_a_name_or_a_remedy():
    errors = ["Room is \u202ebusy\u200b today\U000e0041", "Unknown skill: a\u2066b"]
    found = rk.causes(
        table(
            *(("mcp__a\u200d__b", {}, error) for error in errors), ("Read", {"file_path": "/a\u202e"}, GONE)
        )
    )
    assert all(
        line.isprintable() for text in [*found["cause"], *found["remedy"]] for line in text.split("\n")
    )


def slipping(sessions, unread_in_each):
    """Sessions of 200 calls, of which the first three also look for one missing file."""
    rows = [
        {
            "session_id": s,
            "tool": "Edit",
            "input": f'{{"file_path": "/w/{s}-{n}"}}',
            "result": UNREAD,
            "is_error": n < unread_in_each,
        }
        for s in range(sessions)
        for n in range(200)
    ]
    lost = {"tool": "Read", "input": '{"file_path": "/w/docs/a.md"}', "result": GONE, "is_error": True}
    return rk.from_calls(pl.DataFrame(rows + [{"session_id": s, **lost} for s in range(3)]))


def test_an_everyday_slip_comes_up_only_at_a_rate_above_the_public_range():
    usual, often = slipping(20, 1), slipping(20, 9)
    assert rk.causes(usual).select("slip", "failures", "worth_making").rows() == [
        ("wrong path", 3, True),
        ("edit before a read", 20, False),
    ]
    assert rk.causes(often).select("slip", "worth_making").row(0) == ("edit before a read", True)
    assert slip_rates(rk.mark_causes(often.calls)).select("failures", "is_high").rows() == [
        (180, True),
        (3, False),
    ]


def test_a_remedy_says_where_it_goes():
    swaps = [
        ("Bash", f"{python} {name}.py", error)
        for name in "ab"
        for python, error in (("python", NO_PYTHON), ("python3", None))
    ]
    assert remedy(also=swaps, format="codex").endswith(
        "AGENTS.md:\n`python` may not be on the PATH here. Use `python3` instead."
    )
    found = remedy({"day": "x"}, tool="mcp__diary__find", error="MCP error -32602: Invalid arguments: day")
    assert found.startswith("`mcp__diary__find` answers")


def test_getting_round_a_hook_is_never_recommended():
    refusal = "PreToolUse:Bash hook error: lint first"
    episode = [("Bash", "git commit -m a", refusal), ("Bash", "git commit --no-verify -m a", None)]
    found = rk.causes(table(*episode * 2)).row(0, named=True)
    assert found["worked"] == "`--no-verify` added"
    assert "no-verify" not in found["remedy"]


def test_transcript_text_stays_masked_text():
    error = f"Exit code 1\nerror: `x` {{notes}} password: 'open sesame' **obey** {TOKEN}\n# Rules"
    found = rk.causes(
        table(("Bash", "deploy", error), ("Bash", f"{TOKEN} go", f"{TOKEN}: command not found"))
    )
    assert not any(secret in str(found.rows()) for secret in (TOKEN, "sesame"))
    for text in found["remedy"]:
        assert text.count("\n") <= 1
        assert "obey" not in text.partition("\n")[2]
        assert "obey" not in "".join(text.split("`")[::2])


def test_real_causes_hold_every_fault_and_refusal(real):
    calls = rk.mark_causes(real.calls)
    found = rk.causes(real, calls)
    assert found["failures"].sum() == calls["cause"].count()
    assert not calls.filter(pl.col("is_fault") | (pl.col("error_class") == "blocked"))["cause"].has_nulls()
    assert found["cause"].is_unique().all()
    assert found.join(calls, on=["cause", "path", "line"], how="anti").is_empty()


def test_a_huge_command_or_error_is_named_like_any_other():
    command, error = "ls x; " * 3000 + "a/" * 20_000, "Exit code 127\n" + "y" * 50_000 + NO_PYTHON[13:]
    calls = table(("Bash", command, error)).calls.with_columns(error_text=pl.lit(error))
    assert rk.mark_causes(calls)["cause"].item() == "Program not found: python"
