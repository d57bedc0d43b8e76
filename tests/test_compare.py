"""`compare` with `match`, `cluster`, a column as `metric`, `better` and `confidence`."""

import json
import re
import runpy
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from builder import START, Session, load
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import retrykit as rk
from retrykit.analysis.stats.sides import is_after

ROOT = Path(__file__).parents[1]
INTERVAL = ["difference", "low", "high"]

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*corpus.problems")


def team(side, **people):
    """Slim marked calls, from (faults, calls) for each session of each person."""
    rows = [
        (f"{side}-{person}-{number}", person, call < faults)
        for person, sessions in people.items()
        for number, (faults, calls) in enumerate(sessions)
        for call in range(calls)
    ]
    calls = pl.DataFrame(rows, schema={"session_id": str, "person": str, "is_error": bool}, orient="row")
    error_class = pl.when("is_error").then(pl.lit("other"))
    return calls.with_columns(
        tool=pl.lit("get"), is_fault="is_error", error_class=error_class, is_retry=False
    )


def runs(side, values, **columns):
    return pl.DataFrame(
        {"session_id": [f"{side}{n}" for n in range(len(values))], "value": values, **columns}
    )


def one(before, after, **options):
    return rk.compare(before, after, **options).row(0, named=True)


def interval(before, after, **options):
    return rk.compare(before, after, **options).select(INTERVAL).row(0)


CARELESS, CAREFUL = [(5, 20), (7, 20)], [(0, 20), (1, 20)]
SHIFT = team("old", a=CARELESS * 20, b=CAREFUL * 3), team("new", a=CARELESS * 2, b=CAREFUL * 20)


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(ROOT / "benchmarks" / "coverage.py")


def test_calls_with_no_new_argument_give_the_released_numbers():
    """The figures were made by release 0.1.0, from these same calls."""
    old, new = team("s", a=[(3, 9), (0, 40), (7, 21), (1, 2)]), team("s", a=[(1, 30), (0, 4), (2, 55)])
    assert interval(old, new) == pytest.approx(
        (-0.11906991260923847, -0.8326404017676904, 0.045666824890433666), rel=1e-7
    )
    assert interval(*SHIFT) == pytest.approx(
        (-0.21413043478260868, -0.2539486542662127, -0.16895241595981342), rel=1e-7
    )
    assert rk.retry_rates(old).select("^fault_rate.*$").row(0) == pytest.approx(
        (0.1527777777777778, 1.320759095623281e-05, 0.8658485010791066), rel=1e-7
    )
    assert rk.compare(old, new).columns[-1] == "sessions_after"


def test_a_shifting_mix_is_no_change_for_the_same_people():
    assert one(*SHIFT)["verdict"] == "better"
    found = one(*SHIFT, match="person")
    weights = [800 * 80 / 880, 120 * 800 / 920]
    assert found["before"] == pytest.approx(np.average([0.3, 0.025], weights=weights))
    assert found["after"] == pytest.approx(found["before"])
    assert (found["verdict"], found["matched_share"]) == ("unclear", 1)


def test_two_people_are_enough_to_find_a_fix():
    fixed = team("new", a=[(1, 20), (2, 20)] * 4, b=[(0, 20)] * 5)
    assert one(SHIFT[0], fixed, match="person")["verdict"] == "better"


def test_those_on_one_side_only_and_the_unknown_are_left_out():
    old, new = (
        team("old", a=CARELESS * 5, gone=[(9, 20)], x=[(9, 20)]),
        team("new", a=CAREFUL * 5, x=[(0, 60)]),
    )
    old, new = (side.with_columns(pl.col("person").replace("x", None)) for side in (old, new))
    alone = one(old.filter(person="a"), new.filter(person="a"), match="person")
    assert one(old, new, match="person") == alone | {"matched_share": 400 / 500}


def test_little_overlap_is_said():
    old = team("old", a=CARELESS * 2, gone=CARELESS * 20)
    with pytest.warns(UserWarning, match="Little overlaps for get"):
        assert one(old, team("new", a=CARELESS * 2), match="person")["matched_share"] == 160 / 960
    with pytest.warns(UserWarning, match="Little overlaps:"):
        found = one(old, team("new", b=CAREFUL * 9), match="person", by=None)
    assert (found["verdict"], found["matched_share"], found["difference"]) == ("too little data", 0, None)


def test_a_mix_of_projects_that_explains_the_verdict_is_warned_of():
    old, new = (side.rename({"person": "project"}) for side in SHIFT)
    with pytest.warns(UserWarning, match='explain the verdict for get.*match="project"') as caught:
        assert_frame_equal(rk.compare(old, new), rk.compare(*SHIFT))
    assert caught[0].filename == __file__
    fixed = team("new", a=[(0, 20)] * 8, b=[(0, 20)] * 40).rename({"person": "project"})
    assert one(old, fixed)["verdict"] == "better"  # it holds within projects too
    assert one(*(side.with_columns(project="session_id") for side in SHIFT))["verdict"] == "better"


def test_a_verdict_that_rests_on_tasks_missing_from_one_side_is_warned_of():
    old = runs("old", [True] * 20 + [False] * 20, task=range(40))
    new = runs("new", [True] * 20 + [False] * 2, task=range(22))
    options = {"metric": "value", "better": "higher", "cluster": "task"}
    with pytest.warns(UserWarning, match="on one side only"):
        assert one(old, new, **options)["verdict"] == "better"
    assert one(old, new, match="task", **options)["verdict"] == "unclear"
    assert one(old, runs("new", [True] * 38, task=range(38)), **options)["verdict"] == "better"


@pytest.mark.parametrize("options", [{"match": "person"}, {"cluster": "person"}])
def test_a_short_quiet_spell_is_no_fix_and_no_events_are_no_certainty(options):
    long, short = (dict.fromkeys("abcd", sessions) for sessions in ([(1, 20)] * 20, [(0, 8)]))
    assert one(team("old", **long), team("new", **short), **options)["verdict"] == "unclear"
    _, low, high = interval(team("old", **short), team("new", **short), **options)
    assert -low == high > 3 / 32


def test_a_small_side_that_lacks_the_dear_runs_is_not_cheaper():
    old, new = runs("old", [1.0, 1.1] * 95 + [30.0] * 10), runs("new", [1.0, 1.1] * 5)
    assert stats.ttest_ind(old["value"], new["value"], equal_var=False).pvalue < 0.01
    assert one(old, new, metric="value")["verdict"] == "unclear"


def test_one_session_that_holds_most_calls_cannot_carry_a_verdict():
    old = team("old", a=[(300, 1000)], b=CAREFUL * 3)
    assert one(old, team("new", a=[(20, 1000)], b=CAREFUL * 3), match="person")["verdict"] == "unclear"


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
def test_means_get_students_intervals(confidence):
    old, new = np.random.default_rng(0).normal(size=(2, 12))
    sides = runs("old", old, task=range(12)), runs("new", new, task=range(12))
    apart = stats.ttest_ind(new, old).confidence_interval(confidence)
    paired = stats.ttest_rel(new, old).confidence_interval(confidence)
    options = {"metric": "value", "confidence": confidence}
    assert interval(*sides, **options)[1:] == pytest.approx(apart)
    for pairing in [{"cluster": "task"}, {"match": "task"}, {"match": "task", "cluster": "task"}]:
        assert interval(*sides, **options, **pairing)[1:] == pytest.approx(paired)


def test_confidence_widens_the_interval_of_a_rate_too():
    lows = [one(*SHIFT, confidence=confidence)["low"] for confidence in (0.5, 0.95, 0.999)]
    assert lows[0] > lows[1] > lows[2]


@pytest.mark.slow
def test_statsmodels_agrees(benchmark):
    assert benchmark["agrees"](benchmark["against_statsmodels"]())


def test_an_agent_that_quits_has_fewer_errors_and_a_worse_outcome():
    def evaluation(side, quits):
        sessions = []
        for task in range(12):
            session = Session(f"{side}{task}").prompt().call("Read")
            if not quits:
                session.call("Write", error="HTTP 503").call("Write")
            sessions.append(session.say())
        return load(*sessions).label(passed=pl.col("calls") > 1)

    old, new = evaluation("old", quits=False), evaluation("new", quits=True)
    assert one(old.calls, new.calls, by=None)["verdict"] == "better"
    found = one(old.sessions, new.sessions, metric="passed", better="higher")
    assert (found["before"], found["after"], found["verdict"]) == (1, 0, "worse")
    assert found["metric"] == "passed_share"


def test_a_column_of_flags_is_compared_as_its_rate_is():
    for options in [{}, {"match": "person"}]:
        expected = interval(*SHIFT, metric="error_rate", **options)
        assert interval(*SHIFT, metric="is_error", **options) == expected
        numbers = (side.with_columns(group=pl.col("is_error").cast(int)).to_pandas() for side in SHIFT)
        assert interval(*numbers, metric="group", **options) == expected


def test_missing_values_are_left_out_and_a_constant_never_moves():
    old = runs("old", [0.1] * 30 + [None, float("nan")], kind=["a"] * 29 + ["b"] * 3)
    found = rk.compare(old, runs("new", [0.1] * 17, kind=["a"] * 17), metric="value", by="kind")
    assert found.select("kind", "calls_before", "verdict").rows() == [
        ("a", 29, "unclear"),
        ("b", 1, "too little data"),
    ]
    assert found.select("before", "after").row(1) == (0.1, None)


SESSIONS = st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), max_size=3)
TEAMS = st.fixed_dictionaries(dict.fromkeys("abc", SESSIONS))


@pytest.mark.filterwarnings("ignore:Little overlaps")
@settings(max_examples=15)
@given(TEAMS, TEAMS, st.sampled_from(["match", "cluster"]))
def test_intervals_hold_their_estimate_and_turn_round_with_the_sides(old, new, option):
    before, after, options = team("old", **old), team("new", **new), {option: "person"}
    forward, back = (rk.compare(*sides, **options) for sides in [(before, after), (after, before)])
    for change, low, high in forward.select(INTERVAL).drop_nulls("difference").rows():
        assert -1 <= low < high <= 1
        assert low - 1e-12 <= change <= high + 1e-12
        assert back.select(INTERVAL).row(0) == pytest.approx((-change, -high, -low), abs=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"better": "more"}, '"lower" or "higher"'),
        ({"confidence": 95}, "between 0 and 1"),
        ({"metric": "person"}, "numeric or boolean.*is_error, is_fault"),
        ({"metric": "far"}, "infinite"),
        ({"match": "team"}, "No column team"),
        ({"cluster": "team"}, "No column team"),
        ({"cluster": "error_class"}, "is null in"),
        ({"cluster": ["person"]}, "one column"),
    ],
)
def test_slips_get_a_sentence(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        rk.compare(*(side.with_columns(far=float("inf")) for side in SHIFT), **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["3 people", "10 tasks, 1 run"])
def test_coverage_false_alarms_and_power(benchmark, name):
    design = next(design for design in benchmark["TEAMS"] + benchmark["EVALUATIONS"] if design.name == name)
    result = benchmark["measure_change"](design, repeats=1000)
    assert benchmark["change_on_target"](result), result
    assert result["fix_found"] > result.get("unpaired_fix_found", 0.3)
    assert result.get("pooled_false_alarms", 1) > 0.1


@pytest.mark.slow
def test_the_weekly_check_keeps_its_bound(benchmark):
    (result,) = benchmark["measure_weeks"]([10], 1500).iter_rows(named=True)
    assert result["false_alarms"] <= 0.05 < result["if_each_at_95"]


def recipe(words):
    """The sample of docs/statistics.md that holds these words."""
    samples = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs/statistics.md").read_text("utf-8"), re.S | re.M
    )
    return next(sample for sample in samples if words in sample)


def test_which_errors_lose_tasks_on_tau_bench(corpus_folder):
    corpus = rk.load(corpus_folder / "openai-chat", error_pattern="^Error").label("task_id", "reward")
    sessions = corpus.sessions
    assert (sessions.height, sessions["task_id"].n_unique(), sessions["reward"].sum()) == (200, 50, 84)
    names = {"pl": pl, "rk": rk}
    exec(recipe("def losses"), names)
    sides = corpus.sessions, corpus.calls.filter("is_error"), "reward"
    pooled = names["losses"](*sides).row(0, named=True)
    assert (round(pooled["before"], 2), pooled["after"], pooled["verdict"]) == (0.46, 0.25, "worse")
    with pytest.warns(UserWarning, match="Little overlaps"):
        assert names["losses"](*sides, task="task_id")["verdict"].item() == "unclear"


@pytest.fixture(scope="module")
def bashkit():
    return [pl.read_csv(rk.datasets.path(f"bashkit-{name}")) for name in ("runs", "calls")]


def periods(table):
    return table.filter(period="before"), table.filter(period="after")


@pytest.mark.parametrize("metric", ["error_rate", "fault_rate"])
def test_bashkit(bashkit, metric):
    runs, calls = map(periods, bashkit)
    paired = rk.compare(*calls, by="model", metric=metric, cluster="task").sort("model")
    assert paired["verdict"].to_list() == ["better", "better", "unclear"]
    assert one(*(side.filter(model="claude-opus-4-6") for side in calls))["verdict"] == "unclear"
    passed = one(*runs, metric="passed", cluster="task", better="higher")
    assert (passed["difference"], passed["verdict"]) == (pytest.approx(11 / 111), "better")


def test_the_bashkit_tables_equal_a_fresh_count_and_its_authors_totals(bashkit, corpus_folder):
    folder = corpus_folder.parent / "corpus-extra/runs/everruns__bashkit"
    fresh = runpy.run_path(ROOT / "data/scripts/count_bashkit.py")["count"](folder)
    assert_frame_equal(fresh[0].drop("dollars"), bashkit[0].drop("dollars"))  # list prices may change
    assert_frame_equal(fresh[1], bashkit[1])
    summaries = [json.loads(path.read_bytes())["summary"] for path in sorted(folder.glob("eval-*.json"))]
    totals = (
        bashkit[0].group_by("model", "period", maintain_order=True).agg(pl.sum("errors", "calls", "passed"))
    )
    assert totals.select("errors", "calls", "passed").rows() == [
        (each["tool_calls_error"], each["total_tool_calls"], each["total_passed"]) for each in summaries
    ]


def test_axi_beats_cli_only_if_repeats_are_taken_for_new_tasks(corpus_folder):
    folder = corpus_folder.parent / "corpus-extra/runs/kunchenguid__axi/bench-github/published-results"
    logs = [*folder.glob("axi/*/*/agent_output.txt"), *folder.glob("cli/*/*/agent_output.txt")]
    grades = pl.DataFrame(
        {"path": str(log), "passed": json.loads(log.with_name("grade.json").read_bytes())["task_success"]}
        for log in logs
    )
    parts = pl.col("path").str.split("/").list
    sessions = rk.load(*logs).label(grades, on="path", variant=parts.get(-4), task=parts.get(-3)).sessions
    cli, axi = sessions.filter(variant="cli"), sessions.filter(variant="axi")
    assert one(cli, axi, metric="passed", better="higher")["verdict"] == "better"
    found = one(cli, axi, metric="passed", cluster="task", better="higher")
    assert (found["before"], found["after"], found["verdict"]) == (73 / 85, 1, "unclear")


@pytest.mark.parametrize(("failures", "is_alarm"), [(1, False), (8, True)])
def test_the_weekly_check_exits_on_a_planted_regression(scratch_home, failures, is_alarm):
    for number, age in enumerate([40, 30, 25, 20, 15, 10, 6, 5, 4, 3, 2]):
        session = Session(f"s{number}", start=START - timedelta(days=age))
        for call in range(10):
            failed = call < (failures if age < 7 else 1 + number % 2)
            session.call("Read", {"file_path": str(call)}, error="HTTP 503" if failed else None)
        session.call("Grep").write(scratch_home / ".claude/projects/shop" / f"s{number}.jsonl")
    check, names = recipe("sys.exit"), {"START": START}
    assert check.count("datetime.now(UTC)") == 1
    with pytest.raises(SystemExit, match="Read") if is_alarm else nullcontext():
        exec(check.replace("datetime.now(UTC)", "START"), names)
    read = names["changes"].filter(tool="Read").select("calls_before", "calls_after", "after")
    assert read.row(0) == (50, 50, pytest.approx(failures / 10))


@pytest.mark.parametrize(
    ("metric", "better", "verdicts"),
    [
        ("passed", None, ["higher", "lower"]),
        ("passed", "higher", ["better", "worse"]),
        ("passed", "lower", ["worse", "better"]),
        ("saved_dollars", None, ["higher", "lower"]),
        *((own, None, ["worse", "better"]) for own in ("dollars", "turns", "errors", "output_tokens")),
    ],
)
def test_only_the_librarys_own_columns_are_known_to_be_better_when_lower(metric, better, verdicts):
    low, high = (runs(n, [1] * n + [0] * (1000 - n)).rename({"value": metric}) for n in (760, 860))
    assert [
        one(*sides, metric=metric, better=better)["verdict"] for sides in [(low, high), (high, low)]
    ] == verdicts


@pytest.fixture(scope="module")
def simulated():
    return rk.load(rk.datasets.path("simulated"))


def test_sides_that_share_calls_or_sessions_are_refused(simulated):
    calls = simulated.calls
    copied = calls.with_columns(path="copy/" + pl.col("path")).to_pandas()
    undated = calls.with_columns(pl.when(False).then(pl.col("called_at", "returned_at")))
    for before, after in [
        (calls[:100], calls[93:]),
        (calls[:100], copied[93:]),
        (undated[:100], undated[93:]),
    ]:
        with pytest.raises(ValueError, match="share 7 calls"):
            rk.compare(before, after)
    with pytest.raises(ValueError, match="share 5 rows"):
        rk.compare(simulated.sessions, simulated.sessions.head(5), metric="turns")


def test_two_runs_that_name_their_sessions_alike_share_nothing():
    old, new = (
        rk.from_calls(team("task", a=sessions * 5).select("session_id", "tool", "is_error")).calls
        for sessions in (CARELESS, CAREFUL)
    )
    assert one(old, new)["verdict"] == "better"
    with pytest.raises(ValueError, match="share 200 calls"):
        rk.compare(old, old)


def test_failures_without_their_successes_give_no_rates(simulated):
    calls = rk.classify_errors(rk.mark_retries(simulated.calls))
    faults = calls.filter("is_fault")
    exported = rk.from_calls(faults.select("session_id", "tool", "is_error")).calls
    for failures in (faults, faults.filter(tool="Edit"), exported):
        with pytest.raises(ValueError, match="hold only failures"):
            rk.retry_rates(failures)
        for by in ("tool", "cause"):
            with pytest.raises(ValueError, match="hold only failures"):
                rk.compare(failures[::2], failures[1::2], by=by)
    with pytest.raises(ValueError, match="hold only failures"):
        rk.compare(calls[:1000].filter("is_fault"), calls[1000:])
    assert rk.retry_rates(faults, by="error_class")["faults"].sum() == faults.height


def test_a_tool_that_always_failed_has_a_rate():
    def history(side, error):
        sessions = [Session(f"{side}{n}").call("Read").call("get", error=error) for n in range(12)]
        return load(*sessions).calls.filter(tool="get")

    assert rk.retry_rates(history("old", "HTTP 503"))["fault_rate"].item() == 1
    assert one(history("old", "HTTP 503"), history("new", None))["verdict"] == "better"


def test_errors_inferred_on_one_side_only_are_refused(tmp_path):
    def history(name, result, **options):
        session = Session(name).call("Bash", {"command": "deploy; echo done"}, result=result)
        return rk.load(session.write(tmp_path / f"{name}.jsonl"), **options).calls

    hidden = "bash: deploy: command not found\ndone"
    inferred, plain = history("a", hidden, infer_errors=True), history("b", hidden)
    for before, after, side in [(inferred, plain, "after"), (plain, inferred, "before")]:
        with pytest.raises(ValueError, match=f"not on the side {side}"):
            rk.compare(before, after)
    with pytest.warns(UserWarning, match="no inferred errors"):
        rk.compare(inferred, plain.drop("suspect_text"))
    mended = one(inferred, history("c", "done", infer_errors=True))
    assert (mended["before"], mended["after"]) == (1, 0)


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("2026-03-01", [False, True, None]),
        (" 2026/3/1 ", [False, True, None]),
        ("2026.03.01", [False, True, None]),
        (START.date(), [False, True, None]),
        (START, [False, True, None]),
        ("2026-03-01 00:30+02:00", [True, True, None]),
        ("v2.1.100", [False, None, True]),
    ],
)
def test_a_split_at_a_time_or_a_version(when, expected):
    times = pl.Series([START - timedelta(hours=1), START, None]).dt.convert_time_zone("Asia/Tokyo")
    calls = pl.DataFrame({"called_at": times, "version": ["2.1.99", None, "2.1.100"]})
    assert calls.select(is_after(when)).to_series().to_list() == expected


@pytest.mark.parametrize("when", ["03/01/2026", "1.3.2026", "01.03.26", "2026-13-01", "yesterday"])
def test_a_date_that_could_be_misread_is_refused(when):
    with pytest.raises(ValueError, match="year first"):
        is_after(when)
