import runpy
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from builder import START, Session, load
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import retrykit as rk

MISSING, REFUSED = "File does not exist.", "The user doesn't want to proceed with this tool use."


def counted(*sessions, tool="get", prefix="s"):
    """Marked and classified calls from (faults, calls) for each session."""
    rows = [(f"{prefix}{n}", call < x) for n, (x, size) in enumerate(sessions) for call in range(size)]
    frame = pl.DataFrame(rows, schema={"session_id": pl.String, "is_error": pl.Boolean}, orient="row")
    blank = dict.fromkeys(["error_class", "error_signature", "retry_seq"])
    return frame.with_columns(tool=pl.lit(tool), is_fault="is_error", is_retry=False, **blank)


def interval(*sessions):
    return rk.retry_rates(counted(*sessions)).select("fault_rate_low", "fault_rate_high").row(0)


def clopper_pearson(rate, size):
    hits, misses = rate * size, (1 - rate) * size
    return stats.beta.ppf(0.025, hits, misses + 1), stats.beta.ppf(0.975, hits + 1, misses)


@pytest.fixture(scope="module")
def simulated():
    return rk.load(rk.datasets.path("simulated")).calls


def test_each_rate_has_its_own_denominator():
    session = Session().call("Read", {"file_path": "a"}, error=MISSING).call("Read", {"file_path": "a"})
    session.call("Read", {"file_path": "b"}, error=REFUSED).call(
        "Read", {"file_path": "zebra.txt"}, result=None
    )
    row = rk.retry_rates(session.load().calls, rule="next_call").row(0, named=True)
    assert [row[name] for name in ("calls", "unknown", "errors", "faults", "retries")] == [4, 1, 2, 1, 2]
    assert (row["error_rate"], row["fault_rate"], row["retry_rate"]) == (2 / 3, 1 / 2, 2 / 4)


def test_unknown_outcomes_give_no_rates():
    calls = Session().call(result=None).call(result=None).load().calls
    rates = rk.retry_rates(calls)
    assert set(rates.select("^.*_rate.*$").row(0)) == {None}
    assert rates["note"].item() == "No outcome is known."
    assert rk.retry_rates(calls, rule="repeat")["retry_rate"].item() == 0.5


def test_a_tool_that_is_only_refused_has_no_fault_rate_and_does_not_lead():
    session = (
        Session().call("Read", error=MISSING).call("deploy", error=REFUSED).call("deploy", error=REFUSED)
    )
    rates = rk.retry_rates(session.load().calls)
    assert rates.select("tool", "error_rate", "fault_rate").rows() == [("Read", 1, 1), ("deploy", 1, None)]


def test_equal_sessions_give_korn_and_graubards_interval():
    rates = [0.0, 0.05, 0.1, 0.1, 0.25, 0.4]
    size = 0.15 * 0.85 / stats.sem(rates) ** 2 * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, 5)) ** 2
    assert interval(*((round(20 * rate), 20) for rate in rates)) == pytest.approx(clopper_pearson(0.15, size))


def test_one_call_a_session_gives_the_exact_binomial_interval():
    assert interval(*[(1, 1)] * 3, *[(0, 1)] * 17) == pytest.approx(clopper_pearson(0.15, 20))


def test_one_session_is_worth_about_twenty_calls_at_most():
    assert interval((100, 1000)) == pytest.approx(clopper_pearson(0.1, 1000 / (1 + 999 * 0.05)))


def test_no_errors_leave_room_that_shrinks_with_data():
    lows, highs = zip(*(interval(*[(0, 20)] * sessions) for sessions in (1, 2, 3, 10, 100)), strict=True)
    assert set(lows) == {0}
    assert 0.4 > highs[0] > highs[1] > highs[2] > highs[3] > highs[4] > 0.001


SESSIONS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30)), min_size=1, max_size=6)


@settings(max_examples=20)
@given(SESSIONS, SESSIONS, st.sampled_from(["s", "other"]))
def test_intervals_hold_their_estimate_and_turn_round_with_the_sides(old, new, prefix):
    before, after = counted(*old), counted(*new, prefix=prefix)
    low, rate, high = rk.retry_rates(before).select("fault_rate_low", "fault_rate", "fault_rate_high").row(0)
    assert 0 <= low <= rate <= high <= 1
    forward, back = (rk.compare(*sides).row(0, named=True) for sides in [(before, after), (after, before)])
    assert -1 <= forward["low"] <= forward["difference"] <= forward["high"] <= 1
    assert forward["low"] < forward["high"]
    assert (forward["low"], forward["high"]) == pytest.approx((-back["high"], -back["low"]))


@pytest.mark.parametrize(
    ("tool", "sessions", "words"),
    [
        ("Edit", [(3, 20)] * 9, "look at its causes"),
        ("Edit", [(1, 20)] * 3, "may be chance"),
        ("Edit", [(1, 25)] * 9, None),
        ("Read", [(1, 25)] * 9, "public histories"),
        ("Read", [(1, 50)] * 9, None),
        ("Bash", [(1, 20)] * 9, "normal"),
        ("Edit", [(2, 2), (1, 1)], "near 1"),
        ("Edit", [(40, 100)], "One session"),
        ("get", [(9, 20), (0, 20), (0, 20)], "in one session"),
    ],
)
def test_notes(tool, sessions, words):
    note = rk.retry_rates(counted(*sessions, tool=tool))["note"].item()
    assert note is None if words is None else words in note


def test_a_key_may_replace_a_counted_column_or_be_null(simulated):
    overall = rk.retry_rates(simulated, by=None)
    assert_frame_equal(
        rk.retry_rates(simulated, by=pl.col("session_id").is_null()).drop("session_id"), overall
    )
    rates = rk.retry_rates(simulated, by=["server", pl.col("project").alias("group")])
    sizes = simulated.group_by("server", "project").len().rows()
    assert set(rates.select("server", "group", "calls").rows()) == set(sizes)
    with pytest.raises(ValueError, match="alias"):
        rk.retry_rates(simulated, by=pl.col("tool").alias("calls"))


def test_weeks_come_in_order_and_lose_no_retry(simulated):
    weekly = rk.retry_rates(simulated, by=pl.col("called_at").dt.truncate("1w"))
    assert weekly["called_at"].is_sorted()
    assert weekly["retries"].sum() == rk.mark_retries(simulated)["is_retry"].sum()


def test_pandas_shuffled_and_empty_frames(simulated):
    rates = rk.retry_rates(simulated)
    assert_frame_equal(rk.retry_rates(simulated.sample(fraction=1, shuffle=True, seed=1).to_pandas()), rates)
    assert_frame_equal(rk.retry_rates(simulated.clear()), rates.clear())
    assert_frame_equal(
        rk.compare(simulated.clear(), simulated.clear()), rk.compare(simulated[::2], simulated[1::2]).clear()
    )


def test_the_planted_fix_and_nothing_else_is_found(simulated):
    late = pl.col("called_at") >= pl.datetime(2026, 8, 3, time_zone="UTC")
    found = rk.compare(simulated.filter(~late), simulated.filter(late))
    moved = found.filter(pl.col("verdict").is_in(["better", "worse"]))
    assert moved.select("tool", "verdict").rows() == [("mcp__tracker__search_issues", "better")]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([(8, 20)] * 9, [(1, 20)] * 9, "better"),
        ([(1, 20)] * 9, [(8, 20)] * 9, "worse"),
        ([(20, 20)] + [(0, 20)] * 8, [(0, 20)] * 9, "unclear"),
        ([(80, 100)] * 2, [(0, 100)] * 9, "too little data"),
        ([(2, 2)] * 4, [(0, 100)] * 9, "too little data"),
    ],
)
def test_verdicts(old, new, verdict):
    assert rk.compare(counted(*old), counted(*new, prefix="t"))["verdict"].item() == verdict


def test_a_tool_on_one_side_keeps_its_row():
    found = rk.compare(counted((1, 4), tool="old"), counted((1, 2), tool="new"))
    assert found.select("tool", "before", "after", "difference", "verdict", "calls_after").rows() == [
        ("old", 0.25, None, None, "too little data", 0),
        ("new", None, 0.5, None, "too little data", 2),
    ]
    assert rk.compare(counted((1, 4)), counted().to_pandas())["verdict"].item() == "too little data"


def test_sessions_on_both_sides_are_their_own_control():
    old, new = ([(faults + more, 100) for faults in range(0, 80, 4)] for more in (10, 0))
    assert rk.compare(counted(*old), counted(*new))["verdict"].item() == "better"
    assert rk.compare(counted(*old), counted(*new, prefix="t"))["verdict"].item() == "unclear"


def test_a_split_in_mid_thread_needs_marks_only_for_retries():
    calls = load(
        Session().call("Read", {"file_path": "a"}, error=MISSING).wait(60).call("Read", {"file_path": "a"})
    ).calls
    late = pl.col("called_at") > START + timedelta(seconds=30)

    def rates(calls, metric):
        return (
            rk.compare(calls.filter(~late), calls.filter(late), metric=metric)
            .select("before", "after")
            .row(0)
        )

    assert rates(calls, "fault_rate") == rates(calls, "error_rate") == (1, 0)
    assert rates(rk.mark_retries(calls), "retry_rate") == (0, 1)
    with pytest.raises(ValueError, match="mark first"):
        rates(calls, "retry_rate")


def test_slips_get_a_sentence(simulated):
    with pytest.raises(ValueError, match="error_rate, fault_rate, retry_rate"):
        rk.compare(simulated, simulated, metric="faults")
    with pytest.raises(ValueError, match="No column model"):
        rk.compare(simulated, simulated.drop("model"), by="model")
    with pytest.raises(ValueError, match="different rules"):
        rk.compare(rk.mark_retries(simulated, "literal"), simulated, metric="retry_rate")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["10 sessions", "sessions differ widely", "all on both sides"])
def test_coverage_false_alarms_and_power(name):
    benchmark = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "coverage.py")
    scenario = next(scenario for scenario in benchmark["SCENARIOS"] if scenario.name == name)
    result = benchmark["measure"](scenario, repeats=600)
    assert benchmark["on_target"](result), result
    assert result["if_binomial"] < 0.85
    assert result["fix_found"] > 0.6


def test_faults_are_the_sum_of_is_fault_however_it_was_changed(simulated):
    calls = rk.classify_errors(rk.mark_retries(simulated))
    rates = rk.retry_rates(calls.with_columns(is_fault="is_error"))
    assert rates["faults"].sum() == calls["is_error"].sum() > calls["is_fault"].sum()
    assert rates["fault_rate"].equals(rates["error_rate"])  # a refusal that counts as a fault also ran


@pytest.mark.parametrize("by", ["error_class", "cause", "error_source", ["tool", "is_fault"]])
@pytest.mark.slow
def test_groups_of_the_outcome_get_counts_and_no_rate(simulated, by):
    rates = rk.retry_rates(simulated, by=by)
    assert rates["errors"].sum() == simulated["is_error"].sum()
    assert rates.select(pl.sum_horizontal(pl.col("^.*_rate.*$").count())).item() == 0
    marked = rk.classify_errors(rk.mark_retries(simulated))
    with pytest.raises(ValueError, match="only failures"):
        rk.compare(marked[::2], marked[1::2], by=by, metric="retry_rate")


@pytest.mark.parametrize("name", ["task", "group", "cluster"])
def test_a_cluster_takes_the_place_of_the_session_in_the_interval_alone(name):
    calls = counted(*[(8, 10)] * 4, *[(1, 10)] * 12)
    calls = calls.with_columns((pl.col("session_id").str.slice(1).cast(int) // 4).alias(name))
    by_task = rk.retry_rates(calls, cluster=name).row(0, named=True)
    assert (by_task["fault_rate_low"], by_task["fault_rate_high"]) == interval((32, 40), *[(4, 40)] * 3)
    assert by_task["sessions"] == 16


def test_a_secret_that_an_error_repeats_is_masked_in_its_key():
    session = Session().call("login", {"password": "blue-fish-lamp"}, error="No account has blue-fish-lamp")
    keys = rk.retry_rates(session.load().calls, by=["error_text", "error_signature"]).row(0)[:2]
    assert all("No account" in key and "fish" not in key for key in keys)
