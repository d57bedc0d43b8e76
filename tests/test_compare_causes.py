"""`compare(by="cause")`: planted fixes are found, and what only looks like one is not."""

import json
import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.analysis.stats.sides import is_after

START = datetime(2026, 3, 1, tzinfo=UTC)
BAD_DATE, LOCKED = "Invalid arguments: since is not a date", "The index is locked by another writer"
NO_PYTHON = "Exit code 127\nbash: python: command not found"

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*corpus.problems")


def work(sessions, failing=(), error=BAD_DATE, *, size=10, burst=2, tool="search", input=None, **columns):
    """Sessions of `size` calls. The first `burst` fail in those numbered in `failing`, or in the first n."""
    failing = range(failing) if isinstance(failing, int) else failing
    return [
        {
            "session_id": f"{columns.get('project', 'shop')}-{session}",
            "project": "shop",
            "tool": tool,
            "input": json.dumps(input or {"since": f"day {call}"}),
            "is_error": (failed := session in failing and call < burst),
            "result": error.format(word=f"{'abcdefghijklmnopqrst'[session % 20] * 3}{'xy'[call % 2]}")
            if failed
            else "ok",
            **columns,
        }
        for session in range(sessions)
        for call in range(size)
    ]


def sides(before, after):
    rows = [
        row | {"session_id": f"{late}-{row['session_id']}", "late": late}
        for late, side in [(False, before), (True, after)]
        for row in side
    ]
    times = pl.lit(START) + pl.int_range(pl.len()) * timedelta(minutes=1)
    calls = rk.from_calls(pl.DataFrame(rows, infer_schema_length=None).with_columns(called_at=times)).calls
    return calls.filter(late=False), calls.filter(late=True)


def judged(before, after, **options):
    """The row of the cause that was commonest before."""
    found = rk.compare(*sides(before, after), by="cause", **options)
    return found.sort("failures_before").row(-1, named=True)


def test_a_fix_is_counted_against_the_calls_that_could_show_the_cause():
    found = judged(work(12, 6), work(10) + work(10, tool="other", size=90))
    assert (found["verdict"], found["summary"]) == ("better", "12 before, none since, about 10 expected")
    assert (found["calls_before"], found["calls_after"], found["expected"]) == (120, 100, pytest.approx(10))
    assert (found["before"], found["after"], found["difference"]) == pytest.approx((0.1, 0, -0.1))
    assert found["low"] < -0.1 < found["high"] < 0


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (work(12, 5), work(12), "better"),  # by chance 1 in 32
        (work(12, 4, burst=9), work(12), "unclear"),  # 1 in 16, however many fail in each
        (work(12, 2, burst=9), work(200), "too little data"),
        (work(12, 12, burst=6), work(12, 12, burst=2), "better"),  # every session improves
        (work(12, 6), work(12, 6), "unclear"),
        (work(12, 1), work(12, 12), "worse"),
        (work(40, 8), work(3, size=200), "unclear"),  # many calls, but few sessions
    ],
)
def test_sessions_are_the_evidence(before, after, verdict):
    assert judged(before, after)["verdict"] == verdict


def test_too_little_data_comes_with_its_reason():
    assert judged(work(12, 2), work(12))["summary"].endswith("; in too few sessions to judge")
    assert judged(work(2, 2), work(12, 6))["summary"].endswith("; one side has too few sessions to judge")


def test_a_missing_file_is_fixed_when_nobody_asks_for_it():
    def reads(path, *arguments):
        return work(
            12, *arguments, tool="Read", input={"file_path": path}, burst=1, size=1 + 9 * (not arguments)
        )

    before = reads("/shop/steps/first.md", 12, "File does not exist.") + reads("/shop/main.py")
    assert judged(before, reads("/shop/main.py"))["verdict"] == "better"


def test_a_program_is_judged_by_its_own_calls():
    def shell(command, *arguments):
        return work(12, *arguments, tool="Bash", input={"command": command})

    before = shell("python run.py", 6, NO_PYTHON)
    assert judged(before, shell("python3 run.py"))["verdict"] == "better"
    for command in ("git status", "python run.py || true"):
        found = judged(before, shell(command))
        assert found["verdict"] == "too little data"
        assert found["summary"].startswith("12 before, and no call since that could show it")


def test_a_cause_seen_without_an_exit_code_is_judged_by_all_such_calls():
    before, after = (
        work(12, 12, NO_PYTHON, tool="Bash", input={"command": command})
        for command in ("python run.py", "python run.py || true")
    )
    assert judged(before, after)["summary"] == "24 before, 24 since, about 24 expected"


def test_a_refusal_is_a_cause():
    refusal = "Claude requested permissions to use search, but you haven't granted it yet."
    assert judged(work(6, 6, refusal, burst=10), work(6))["verdict"] == "better"
    assert judged(work(6, 6, refusal, burst=10), work(6, 6, refusal, burst=10))["after"] == 1


def test_a_cause_that_moves_to_another_tool_goes_on():
    def edits(tool, failing):
        unread = "File has not been read yet. Read it first before writing to it."
        return work(12, failing, unread, tool=tool, input={"file_path": f"/shop/{tool}.py"})

    found = judged(edits("Edit", 12) + edits("Write", 0), edits("Edit", 0) + edits("Write", 12))
    assert (found["verdict"], found["failures_after"]) == ("unclear", 24)


@pytest.mark.parametrize("sessions", [12, 3])
@pytest.mark.parametrize(
    "error", ["Give since as an ISO date", "The user doesn't want to proceed with this tool use.", LOCKED]
)
def test_a_reworded_error_is_not_better(error, sessions):
    other = work(12, 1, LOCKED, burst=1)
    found = judged(work(12, 12) + other, work(12, sessions, error, burst=8) + other)
    assert (found["verdict"], found["failures_after"], found["calls_needed"]) == ("unclear", 0, None)
    assert error[:20] in found["successor"]
    assert found["summary"].endswith(f"go on failing with another error: {found['successor']}")


def test_an_error_that_only_gains_advice_is_not_better():
    old = "The date range is not valid"
    before, after = (work(20, 6, error, burst=1) for error in (old, f"{old}, write it as start and end"))
    assert "start and end" in judged(before, after)["successor"]


def test_an_error_reworded_as_one_that_was_there_is_not_better():
    usual = work(20, 19, LOCKED, burst=1)
    assert (
        judged(work(20, 20, burst=1) + usual, work(20, 20, LOCKED, burst=1) + usual)["verdict"] == "unclear"
    )


def test_calls_that_now_get_no_result_are_not_mended():
    hanging = [row | {"is_error": None, "result": None} if row["is_error"] else row for row in work(12, 12)]
    assert judged(work(12, 12), hanging)["successor"] == "no result"


def test_an_outage_or_a_known_error_of_another_program_hides_no_fix():
    assert judged(work(12, 10, burst=1), work(12, 2, "HTTP 502 Bad Gateway", burst=1))["verdict"] == "better"
    layout = work(12, 12, "Exit code 1\nWould reformat: a.py", tool="Bash", input={"command": "make lint"})
    pushes = work(
        12, 8, "Exit code 1\nfatal: x has no upstream branch", tool="Bash", input={"command": "git push"}
    )
    assert judged(layout, pushes)["successor"] is None


def test_another_kind_of_slip_hides_no_fix():
    errors = ["File does not exist.", "File content (30000 tokens) exceeds maximum allowed tokens (25000)."]
    reads = (work(12, 12, error, tool="Read", input={"file_path": "/shop/a.md"}) for error in errors)
    assert judged(*reads)["verdict"] == "better"


@pytest.mark.parametrize("label", ["row", "growth", "fall"])
def test_a_label_may_have_any_name(label):
    assert judged(work(12, 12, **{label: "a"}), work(12, 12, LOCKED, **{label: "a"}))["verdict"] == "unclear"


def test_an_error_that_now_reads_differently_each_time_is_not_better():
    assert judged(work(12, 12), work(12, 12, "{word} broke"))["verdict"] == "unclear"


def test_other_errors_that_were_there_or_are_few_or_elsewhere_hide_no_fix():
    usual = work(12, 10, LOCKED)
    assert judged(work(12, 12, burst=3) + usual, work(12) + usual)["verdict"] == "better"
    assert judged(work(12, 12), work(12, 1, LOCKED))["verdict"] == "better"
    assert judged(work(12, 12), work(12) + work(12, 12, LOCKED, tool="other"))["verdict"] == "better"


def test_a_side_that_holds_only_the_failures_of_one_tool_is_refused():
    before, after = sides(work(12, 12)[::-1], work(12, 12))
    with pytest.raises(ValueError, match="only failures"):
        rk.compare(before.filter("is_error"), after)


def test_a_successor_is_masked():
    secret = {"password": "blue-fish-lamp"}
    found = judged(work(12, 12), work(12, 12, "No account opens with blue-fish-lamp today", input=secret))
    assert "No account" in found["summary"]
    assert "fish" not in found["summary"]


@pytest.mark.parametrize("so_far", [0, 2, 8])
@pytest.mark.slow
def test_the_calls_needed_are_about_what_it_takes(so_far):
    before = work(60, 6)
    found = judged(before, work(so_far) + work(1, tool="other"))
    assert f"too early: it takes about {found['calls_needed']} more such calls" in found["summary"]
    sessions = so_far + found["calls_needed"] // 10
    assert judged(before, work(sessions - 2))["verdict"] == "unclear"
    assert judged(before, work(sessions + 2))["verdict"] == "better"


def test_a_row_with_too_little_data_says_why():
    before = work(5, 5, person="ann")
    few_but_long = judged(before, work(2, size=200, person="ann"))
    other_person = judged(before, work(9, person="bob"), match="person")
    other_project = judged(before, work(9, project="blog"))
    replaced = judged(work(2, 2, burst=5), work(9, 9, LOCKED, burst=1))
    for found, reason in [
        (few_but_long, "without it, in further sessions"),
        (other_person, "no call since that could show it for the same person"),
        (other_project, "no call since that could show it for the same project"),
        (replaced, "in too few sessions to judge; but such calls go on failing"),
    ]:
        assert found["verdict"] == "too little data"
        assert reason in found["summary"]


def test_moving_to_another_project_is_no_fix():
    before = work(12, 12) + work(12, 1, project="blog")
    assert judged(before, work(40, project="blog"))["verdict"] == "unclear"
    assert judged(work(12, 12), work(40, project="blog"))["verdict"] == "too little data"
    found = judged(work(12, 12), work(12) + work(3, 2, project="blog"))
    assert found["summary"].startswith("24 before, 4 since, about 24 expected; 4 of these are not judged")


def test_runs_that_each_have_a_folder_are_compared():
    own_folder = (side.with_columns(project="session_id") for side in sides(work(12, 12), work(12)))
    assert rk.compare(*own_folder, by="cause")["verdict"].item() == "better"


def test_match_and_cluster():
    def team(ann, bob):
        return [
            row | {"session_id": person + row["session_id"], "person": person}
            for person, rows in {"ann": ann, "bob": bob}.items()
            for row in rows
        ]

    shift = team(work(20, 20), work(4, 1, burst=1)), team(work(3, 3), work(24, 6, burst=1))
    assert judged(*shift)["verdict"] == "better"
    found = judged(*shift, match="person")
    assert (found["verdict"], found["expected"], found["matched_share"]) == ("unclear", pytest.approx(12), 1)

    tasks = [[row | {"task": int(row["session_id"][5:]) // 5} for row in work(50, n)] for n in (15, 0)]
    assert judged(*tasks, cluster="task")["verdict"] == "unclear"  # only three tasks had it
    assert judged(*tasks, match="task")["verdict"] == "better"


def test_frames_as_users_have_them():
    before, after = sides(work(12, 6), work(10))
    expected = rk.compare(before, after, by="cause")
    shuffled = (side.sample(fraction=1, shuffle=True, seed=0).to_pandas() for side in (before, after))
    assert_frame_equal(rk.compare(*shuffled, by=["cause"]), expected)
    assert_frame_equal(rk.compare(rk.mark_causes(before), after, by="cause"), expected)
    slim = (side.select("session_id", "tool", "is_error", "error_text") for side in (before, after))
    assert_frame_equal(rk.compare(*slim, by="cause").drop("cause"), expected.drop("cause"))
    assert_frame_equal(rk.compare(before.clear(), after, by="cause"), expected.clear())
    own = (side.with_columns(cause=pl.when("is_error").then(pl.lit("dates"))) for side in (before, after))
    assert rk.compare(*own, by="cause").select("cause", "verdict").row(0) == ("dates", "better")


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "burst"), [(0.2, 1), (0.2, 4), (0.9, 4)])
def test_intervals_hold_the_true_change(rate, burst):
    """300 simulated causes, each with a tool of its own, in 40 sessions a side. A fix halves each."""
    random, shape = np.random.default_rng(0), (2, 300, 40)
    is_hit = random.random(shape) < np.array([rate, rate / 2])[:, None, None]
    failures = is_hit * (1 + random.poisson(burst - 1, shape))
    late, tool, session, call = np.indices((*shape, 15)).reshape(4, -1)
    calls = pl.DataFrame({"tool": tool.astype(str), "session_id": session + 40 * late, "late": late})
    calls = calls.with_columns(is_error=call < failures[late, tool, session])
    calls = calls.with_columns(
        cause=pl.when("is_error").then("tool"), error_text=pl.when("is_error").then(pl.lit(LOCKED))
    )
    found = rk.compare(calls.filter(late=0), calls.filter(late=1), by="cause")
    assert 0.93 <= found.select(pl.lit(-rate * burst / 30).is_between("low", "high").mean()).item() <= 0.995


def test_verdicts_on_real_histories(corpus_folder):
    benchmark = runpy.run_path(Path(__file__).parents[1] / "benchmarks/verdicts.py")
    folders = sorted((corpus_folder.parent / "histories").glob("*/*/"))
    verdicts = pl.concat(benchmark["measure"](rk.load(folder, infer_errors=True), 2, 1) for folder in folders)
    shares = benchmark["figures"](verdicts)
    assert benchmark["on_target"](shares), shares


def test_the_real_fix_in_the_docs(corpus_folder):
    history = corpus_folder.parent / "histories/claude-code/armelhbobdad__bmad-module-skill-forge"
    calls, late = rk.mark_causes(rk.load(history, infer_errors=True).calls), is_after("2.1.145")
    slips = calls.with_columns(cause="slip")
    found = rk.compare(slips.filter(~late), slips.filter(late), by="cause").filter(cause="file too large")
    page = (Path(__file__).parents[1] / "docs/statistics.md").read_text("utf-8")
    assert "| {cause} | `{verdict}` | {summary} |".format(**found.row(0, named=True)) in page
    assert calls.filter(late, pl.col("result_preview").str.contains("PARTIAL view"), tool="Read").height == 4
