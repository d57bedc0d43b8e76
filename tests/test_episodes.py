import polars as pl
import pytest
from builder import Session, load
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.analysis.episodes import episode_attempts
from retrykit.analysis.input_diffs import describe_changes

RED = "Exit code 1"


def session(*steps, name="s1"):
    """A step is a command, after "!" if it fails or "?" if it gets no result, and "+" if it is a sibling."""
    built = Session(name).prompt()
    for step in steps:
        outcome = {"error": RED} if "!" in step else {"result": None} if "?" in step else {}
        built.call("Bash", {"command": step.lstrip("+!?")}, sibling="+" in step, **outcome)
    return built


def calls_of(*steps):
    return session(*steps).load().calls


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["!make", "ls", "!make", "make -j2"], [(0, 3, 3, "recovered", 3)]),
        (["!make", "!make", "ls"], [(0, 2, 1, "failed", 1)]),
        (["!make", "ls"], [(0, 1, 0, "not_retried", 0)]),
        (["!make"], [(0, 1, 0, "unknown", 0)]),
        (["!make", "+ls"], [(0, 1, 0, "unknown", 0)]),
        (["!make", "!make"], [(0, 2, 1, "unknown", 1)]),
        (["!make", "?make", "ls"], [(0, 2, 1, "unknown", 1)]),
        (["!make", "+!mypy", "make && mypy"], [(0, 3, 1, "recovered", 2)]),
        (["!make", "!mypy", "make", "!mypy", "ls"], [(0, 2, 2, "recovered", 2), (1, 2, 2, "failed", 3)]),
        (["!make", "make", "!make", "make"], [(0, 2, 1, "recovered", 1), (2, 2, 1, "recovered", 3)]),
        (["make", "make"], []),
    ],
)
def test_planted_episodes_come_back_exactly(steps, expected):
    found = rk.episodes(calls_of(*steps))
    assert found.select("seq", "attempts", "turns", "outcome", "last_seq").rows() == expected
    for column in ("working_input", "changes"):
        assert found[column].is_not_null().to_list() == (found["outcome"] == "recovered").to_list()


def test_an_episode_is_classed_by_its_first_failure():
    path = {"file_path": "/app/log.txt"}
    calls = (
        Session()
        .call("Read", {"file_path": "/ap/log.txt"}, error="File does not exist.")
        .call("Read", path, error="File content (90000 tokens) exceeds maximum allowed tokens (25000).")
        .call("Read", path | {"limit": 50})
        .load()
        .calls
    )
    assert rk.episodes(calls).select("error_class", "changes").rows() == [
        ("not_found", 'file_path: "/ap/log.txt" → "/app/log.txt", limit added')
    ]
    assert episode_attempts(rk.mark_retries(calls)).select("episode", "attempt").rows() == [
        (0, 1),
        (0, 2),
        (0, 3),
    ]


def test_episodes_stay_in_their_threads():
    calls = load(session("!make", "ls", name="a"), session("ls", "make", name="b")).calls
    assert rk.episodes(calls)["outcome"].to_list() == ["not_retried"]


def test_the_marks_that_are_there_are_used_unless_a_rule_is_named():
    calls = rk.mark_retries(calls_of("!make", "ls"), "next_call")
    assert rk.episodes(calls)["outcome"].to_list() == ["recovered"]
    assert rk.episodes(calls, rule="intent")["outcome"].to_list() == ["not_retried"]


def test_a_chain_cut_by_a_filter_has_an_unknown_outcome():
    calls = rk.mark_retries(calls_of("!make", "!make", "make", "!mypy", "ls"))
    assert rk.episodes(calls.filter(pl.col("seq") != 2))["outcome"].to_list() == ["unknown", "not_retried"]
    assert rk.recovery(calls.filter(pl.col("seq") != 2))["unknown"].to_list() == [0, 1]
    with pytest.raises(ValueError, match="only the failed calls"):
        rk.recovery(calls.filter("is_error"))


@pytest.mark.parametrize("analyse", [rk.episodes, rk.recovery])
def test_frames_from_elsewhere(analyse):
    calls = calls_of("!make", "make", "!mypy", "?mypy")
    assert_frame_equal(analyse(rk.mark_retries(calls).to_pandas()), analyse(calls))
    assert analyse(calls.clear()).schema == analyse(calls).schema
    bare = calls.select("thread_id", "seq", "turn", "tool", "input", "is_error", "error_text")
    assert analyse(bare).schema == analyse(calls).schema
    with pytest.raises(ValueError, match="share a thread_id and seq"):
        analyse(pl.concat([rk.mark_retries(calls)] * 2))


def test_recovery_by_attempt():
    calls = calls_of("!make", "make", "!mypy", "!mypy", "mypy", "!tox", "!tox", "?tox", "!ruff", "ls")
    found = rk.recovery(calls)
    assert found.select(pl.exclude("^.*_(low|high)$")).rows() == [(2, 3, 0, 1, 1 / 3), (3, 2, 1, 1, 1.0)]
    assert (found["recovery_rate_low"] < found["recovery_rate"]).all()
    assert found["recovery_rate_high"][0] > 1 / 3


def test_a_failed_sibling_is_no_second_attempt():
    found = rk.recovery(calls_of("!make", "+!mypy", "make && mypy"))
    assert found.select("attempt", "episodes", "recovered").rows() == [(2, 1, 1)]


def test_an_attempt_with_no_known_outcome_has_no_rate():
    assert rk.recovery(calls_of("!make", "?make"))["recovery_rate"].to_list() == [None]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}', "nothing changed"),
        ('{"a": 1, "b": 2}', '{"a": true}', "a: 1 → true, b removed"),
        ('{"a": "5"}', '{"a": 5}', 'a: "5" → 5'),
        ('{"filter": {"from": "é"}}', '{"filter": {"from": null}}', 'filter.from: "é" → null'),
        ('{"text": "short"}', f'{{"text": "{"long " * 40}"}}', "text changed"),
        ('{"auth": {"password": "one"}}', '{"auth": {"password": "two"}}', "auth.password changed"),
        ("[1]", "[2]", "input: [1] → [2]"),
        ('{"a', "{}", 'input: "{\\"a" → "{}"'),
    ],
)
def test_changes(before, after, expected):
    assert describe_changes(before, after) == expected


def test_every_real_failure_is_in_exactly_one_episode(real):
    attempts, found = episode_attempts(rk.mark_retries(real.calls)), rk.episodes(real.calls)
    assert attempts["is_error"].sum() == real.calls["is_error"].sum()
    assert found["attempts"].sum() == attempts.height == attempts.n_unique(["thread_id", "seq"])
    assert pl.read_csv(found.write_csv().encode()).shape == found.shape


def test_a_label_with_the_name_of_a_result_is_kept():
    calls = rk.load(rk.datasets.path("parameter-shape")).calls
    found = rk.episodes(calls.with_columns(outcome=pl.lit("pass"), attempt=7))
    assert found.select("outcome", "own_outcome", "attempt").rows() == [("recovered", "pass", 7)]
