"""In a built session each turn is 130 tokens and, at PRICES, $1; model and tool take a second each."""

from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest
from builder import Session, load
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.analysis.costs.caches import with_cold_dollars
from retrykit.analysis.costs.detours import group_costs, lined_up
from retrykit.analysis.episodes import episode_attempts

PRICES = {"claude-sonnet-4-5": {"input": 100_000, "output": 0, "cache_read": 0}}
MISSING = "File does not exist."


def costs(session, *columns, by="tool"):
    corpus = session if isinstance(session, rk.Corpus) else session.load()
    found = rk.costs(corpus, by, rk.mark_retries(corpus.calls, "next_call"), PRICES)
    return found.select(columns).with_columns(pl.col(pl.Float64).round(6)).rows()


def test_the_failed_attempt_and_the_whole_detour():
    session = Session().prompt().call("Grep").call("Read", error=MISSING).call("Glob").call("Read").say()
    assert costs(session, "faults", "^failed_.*$") == [(1, 130, 1, 1, 1)]
    assert costs(session, "^detour_.*$", "unpriced_share") == [(3, 390, 3, 3, 3, 0)]


def test_parallel_calls_share_their_turn():
    session = Session().prompt().call("Read", error=MISSING).call("Glob", sibling=True).say()
    assert costs(session, "failed_dollars", "detour_dollars") == [(0.5, 1)]


def test_a_turn_in_two_detours_is_split():
    session = Session().prompt().call("Read", error=MISSING).call("Edit", error=MISSING)
    session.call("Read").call("Glob").call("Edit")
    assert costs(session, "tool", "detour_dollars") == [("Edit", 3), ("Read", 2)]
    assert costs(session, "detour_dollars", by=None) == [(5,)]


def test_each_fault_of_an_episode_answers_for_the_turns_until_the_next():
    session = Session().prompt().call("Read", error=MISSING).call("Read", error=MISSING, sibling=True)
    session.call("Read", error="InputValidationError: offset").call("Glob").call("Read")
    found = costs(session, "error_class", "faults", "failed_dollars", "detour_dollars", by="error_class")
    assert found == [("invalid_input", 1, 1, 3), ("not_found", 2, 1, 1)]


def test_other_threads_and_errors_that_are_no_faults_cost_nothing():
    main = Session().prompt().call("Read", error=MISSING).wait(9).call("Read")
    main.call("Bash", error="The user doesn't want to proceed with this tool use.").call("Bash")
    agent = Session(agentId="a1", isSidechain=True).wait(4).prompt().call("Glob")
    assert costs(load(main, agent), "tool", "detour_dollars") == [("Read", 2)]


def test_a_detour_ends_when_the_person_speaks():
    session = Session().prompt().call("Read", error=MISSING).say().wait(3600).prompt().call("Read")
    assert costs(session, "detour_model_seconds", "detour_tool_seconds") == [(2, 1)]


def test_calls_that_overlap_count_their_seconds_once():
    session = Session().prompt().use("a", "Read", id="msg_1").use("b", "Agent", id="msg_1")
    session.answer("a", MISSING, is_error=True).wait(96).answer("b")
    # Read ran from second 2 to 4, and Agent from 3 to 101.
    assert costs(session, "failed_tool_seconds", "detour_tool_seconds") == [(1.98, 99)]


def test_waiting_for_approval_between_the_blocks_of_a_turn_is_not_the_models():
    session = Session().prompt().use("a", "Read", id="msg_1").wait(299).answer("a", MISSING, is_error=True)
    session.use("b", "Glob", id="msg_1").answer("b")
    assert costs(session, "detour_model_seconds", "detour_tool_seconds") == [(2, 301)]
    assert rk.turn_log(session.load()).select("model_seconds", "tool_seconds").rows() == [(2, 301)]


def test_the_articles_edit_episode():
    row = rk.costs(rk.load(rk.datasets.path("mixed-tools"))).filter(tool="Edit").row(0, named=True)
    since_the_failed_call = (
        row["detour_model_seconds"] - row["failed_model_seconds"] + row["detour_tool_seconds"]
    )
    assert (row["detour_tool_seconds"], since_the_failed_call) == pytest.approx((358.816, 391.499))


def test_an_unknown_model_is_unpriced_not_free():
    session = Session().prompt().call("Read", error=MISSING, model="home-made").call("Read")
    assert costs(session, "failed_dollars", "detour_dollars", "unpriced_share") == [(None, 1, 0.5)]


def test_a_log_with_no_times_or_tokens_gives_nulls():
    use = {"type": "tool_use", "id": "a", "name": "get", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "404 Not Found", "is_error": True}
    corpus = rk.from_messages(
        [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    )
    assert set(costs(corpus, "^.*_(tokens|dollars|seconds)$")[0]) == {None}
    assert costs(corpus, "faults", "detour_turns", "unpriced_share") == [(1, 1, 1)]


def test_a_selection_keeps_the_turns_and_siblings_that_it_leaves_out():
    corpus = Session().prompt().call("Read", error=MISSING).call("Glob", sibling=True).call("Read").load()
    calls = rk.mark_retries(corpus.calls, "next_call")
    assert_frame_equal(
        rk.costs(corpus, calls=calls.filter("is_error").to_pandas()), rk.costs(corpus, calls=calls)
    )
    assert_frame_equal(rk.costs(replace(corpus, calls=calls.clear())), rk.costs(corpus).clear())
    with pytest.raises(ValueError, match="not in this corpus"):
        rk.costs(Session("other").call().load(), calls=calls)


def test_detours_add_up_to_the_turns_that_they_touch():
    corpus = rk.load(rk.datasets.path("simulated"))
    calls = rk.classify_errors(corpus.calls).with_columns(is_fault="is_error")
    turn = pl.col("turn")
    attempts = episode_attempts(rk.mark_retries(calls)).with_columns(
        stop=turn.max().over("thread_id", "episode") + 1
    )
    touched = attempts.filter("is_error").select("thread_id", "prompt", turn=pl.int_ranges(turn, "stop"))
    turns = rk.turn_log(corpus).with_columns(
        corpus.turns["prompt"], pl.col("dollars") - pl.col("cold_dollars")
    )
    turns = turns.join(touched.explode("turn"), on=["thread_id", "turn", "prompt"], how="semi")
    found = rk.costs(corpus, ["tool", "error_class"], calls)
    assert found["detour_dollars"].sum() == pytest.approx(turns["dollars"].sum())
    assert found["faults"].sum() == calls["is_error"].sum()


def usage(read, written, unwritten=0):
    tokens = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"input_tokens": unwritten, "output_tokens": 0, **tokens}


@pytest.mark.parametrize(
    ("before", "failing", "warm", "cold"),
    [
        (usage(90_000, 10_000), usage(100_000, 2_000), 0.0375, 0),
        (usage(90_000, 10_000), usage(0, 102_000), 0.0375, 0.345),
        (usage(90_000, 0, 10_000), usage(0, 0, 102_000), 0.036, 0.27),
        (usage(0, 0, 100_000), usage(0, 0, 102_000), 0.306, 0),
    ],
    ids=["warm", "written again", "cached unasked", "never cached"],
)
def test_a_failure_is_charged_what_its_turn_would_have_cost_warm(before, failing, warm, cold):
    corpus = Session().prompt().say(usage=before).prompt().call("Read", error=MISSING, usage=failing).load()
    found = rk.costs(corpus).select("failed_dollars", "detour_dollars", "cold_dollars").row(0)
    assert found == pytest.approx((warm, warm, cold))
    assert rk.turn_log(corpus).select("dollars", "cold_dollars").row(1) == pytest.approx((warm + cold, cold))


def test_a_failure_never_exceeds_its_detour():
    session = Session().prompt().call("Read", error=MISSING).call("Edit", error=MISSING).call("Read")
    assert costs(session, "tool", "failed_dollars", "detour_dollars") == [("Read", 1, 2), ("Edit", 1, 1)]


@pytest.mark.parametrize("jump", [5 * 3600, -60])
def test_seconds_that_cannot_be_the_models_are_null(jump):
    session = Session().prompt().wait(jump).call("Read", error=MISSING).call("Read")
    assert costs(session, "failed_model_seconds", "detour_model_seconds") == [(None, 1)]
    assert rk.turn_log(session.load())["model_seconds"].to_list() == [None, 1]


@pytest.mark.parametrize(
    ("minutes", "hour_cache", "changes", "expected"),
    [
        (2, False, {}, "nothing known"),
        (6, False, {}, "pause"),
        (6, True, {}, "nothing known"),
        (61, True, {}, "pause"),
        (61, False, {"after_compaction": True}, "compaction"),
        (2, False, {"model": "claude-sonnet-4-5"}, "change of model"),
        (61, False, {"cache_read_tokens": 50_000}, None),
    ],
)
def test_a_cold_cache_is_put_down_to_a_pause_only_after_one(minutes, hour_cache, changes, expected):
    usage = {"input_tokens": 5, "output_tokens": 5, "cache_creation_input_tokens": 50_000}
    corpus = Session(model="claude-haiku-4-5").say(usage=usage).say(usage=usage).load()
    first, second = corpus.turns.rows(named=True)
    first["cache_write_1h_tokens"] = 50_000 * hour_cache
    second |= {"requested_at": first["at"] + timedelta(minutes=minutes), **changes}
    corpus = replace(corpus, turns=pl.DataFrame([first, second], corpus.turns.schema))
    assert rk.turn_log(corpus)["cold_after"].to_list() == [None, expected]


def test_dollars_are_the_same_without_timing():
    corpus = rk.load(rk.datasets.path("simulated"))
    attempts = episode_attempts(rk.classify_errors(rk.mark_retries(corpus.calls)).with_columns(group=0))
    found = group_costs(attempts, *lined_up(with_cold_dollars(corpus.turns), corpus.calls)).row(0, named=True)
    assert found["detour_dollars"] == pytest.approx(rk.costs(corpus)["detour_dollars"].sum())
    assert found["detour_model_seconds"] is found["failed_tool_seconds"] is None
