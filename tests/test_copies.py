"""Copies count once, and calls that only share an id do not."""

import copy
from functools import partial

import builder
import polars as pl
import pytest
from builder import USAGE, Session, load
from hypothesis import given
from hypothesis import strategies as st

STEPS = st.lists(
    st.tuples(st.sampled_from(["ok", "error", "open", "sibling", "prompt", "say"]), st.booleans()),
    max_size=12,
)


def session_of(name, steps, prefix):
    session = Session(name).prompt()
    for n, (step, is_read) in enumerate([("ok", True), *steps]):
        if step in ("prompt", "say"):
            getattr(session, step)()
            continue
        previous = session.records[-2].get("message", {}).get("id") if step == "sibling" and n else None
        call_id = f"toolu_{name}{n}" if prefix == "toolu" else f"call_{n % 2}"
        session.use(
            call_id, "Read" if is_read else "Bash", {"n": n}, **({"id": previous} if previous else {})
        )
        if step != "open":
            session.answer(call_id, str(n), step == "error")
    return session


def copied(session, lines=None, **changes):
    twin = copy.deepcopy(session)
    twin.records = [record | {"uuid": "new" + record["uuid"]} | changes for record in twin.records[:lines]]
    twin.fields |= changes
    return twin


assert_same = partial(builder.assert_same, ignoring=["path"])


@given(STEPS, st.sampled_from(["toolu", "call"]), st.integers(0, 30), st.booleans())
def test_a_copy_beside_the_original_changes_nothing(steps, prefix, lines, copy_first):
    original = session_of("a", steps, prefix)
    files = [original, copied(original, lines)]
    assert_same(load(*(files[::-1] if copy_first else files)), load(original))


@given(STEPS, STEPS, st.permutations(range(3)))
def test_the_order_of_files_changes_nothing(first, second, order):
    original = session_of("m", first, "toolu")
    files = [original, copied(original, sessionId="b").wait(60).call(), session_of("z", second, "call")]
    assert_same(load(*(files[n] for n in order)), load(*files))


@pytest.mark.parametrize("name", ["a", "z"])
def test_the_session_that_ends_first_owns_shared_history(name):
    original = Session("m").prompt().call("Old")
    resumed = copied(original, sessionId=name).prompt().call("New")
    corpus = load(resumed, original)
    rows = corpus.calls.sort("called_at").select("session_id", "tool", "seq", "turn", "prompt").rows()
    assert rows == [("m", "Old", 0, 0, 1), (name, "New", 0, 0, 1)]
    assert corpus.turns["output_tokens"].sum() == 40


def test_a_copy_completes_an_unanswered_original():
    original = Session().use("toolu_1", usage=USAGE | {"output_tokens": 1})
    resumed = copied(original, sessionId="s2").answer("toolu_1", "late", True)
    resumed.records[0]["message"]["usage"]["output_tokens"] = 50
    corpus = load(original, resumed)
    assert corpus.calls.select("session_id", "error_text").rows() == [("s1", "late")]
    assert corpus.turns["output_tokens"].to_list() == [50]


def test_a_session_in_overlapping_pieces_is_one_thread():
    whole = Session().prompt()
    for tool in "ABCDE":
        whole.call(tool)
    early, late = copied(whole, 5), copied(whole)
    del late.records[:3]
    calls = load(late, early).calls
    assert calls.select("tool", "turn").rows() == list(zip("ABCDE", range(5), strict=True))
    assert calls["prompt"].to_list() == [1] * 5


def test_history_repeated_within_a_file():
    session = Session().prompt().call(error="no").prompt().call()
    once = session.load()
    session.records += session.records
    assert_same(session.load(), once)
    assert session.call().load().calls["prompt"].to_list() == [1, 2, 2]


@pytest.mark.parametrize("message_id", ["chatcmpl-1", "msg_proxy", None])
def test_a_gateway_reuses_its_ids_within_and_across_sessions(message_id):
    sessions = [Session("a"), Session("b").wait(100)]
    for session in sessions:
        for n in range(3):
            session.say("First:", id=message_id, stop_reason=None)
            session.use("call_1", input={"n": n}, id=message_id).answer("call_1", str(n), n == 1)
        session.say(id=message_id)
    corpus = load(*sessions, copied(sessions[0], 4))
    expected = [(0, "0", False), (1, "1", True), (2, "2", False)] * 2
    assert corpus.calls.select("turn", "result_preview", "is_error").rows() == expected
    assert corpus.turns["calls"].to_list() == [1, 1, 1, 0] * 2


def test_a_gateways_parallel_calls_share_a_turn_until_the_context_grows():
    session = Session()
    for n, context in enumerate([10, 10, 25]):
        session.use(f"call_{n}", id="same", usage={"input_tokens": context}).answer(f"call_{n}")
    assert session.load().calls["turn"].to_list() == [0, 0, 1]


def test_a_gateways_result_does_not_answer_another_session():
    corpus = load(Session("a").use("call_1", id="x"), Session("b").wait(5).answer("call_1"))
    assert corpus.calls.select(pl.col("answered")).rows() == [(False,)]


def test_an_early_result_with_a_reused_id_waits_for_its_own_call():
    session = Session().use("call_1").answer("call_1", "one").answer("call_1", "two").use("call_1")
    session.answer("call_1", "three").use("call_1")
    assert session.load().calls["result_preview"].to_list() == ["one", "two", "three"]
