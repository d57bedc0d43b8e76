import polars as pl
from builder import Session, load

import retrykit as rk


def test_a_row_per_turn():
    session = Session().prompt().wait(2).use("toolu_1", "Read", {"a": 1, "b": 2}).wait(4)
    session.answer("toolu_1", "gone", is_error=True)
    session.call("Read", {"b": 2, "a": 1}).call("Grep", {"a": 1}, sibling=True).say()
    log = rk.turn_log(session.load())
    assert log.select("stop_reason", "tools", "errors", "tool_seconds", "running_tokens").rows() == [
        ("tool_use", "Read", 1, 5.0, 130),
        ("tool_use", "Read, Grep", 0, 2.0, 260),
        ("end_turn", None, 0, None, 390),
    ]
    assert log["model_seconds"][0] == 3
    first, (same, other) = log["input_hashes"][0], log["input_hashes"][1].split(", ")
    assert first == same != other


def test_tokens_run_within_a_thread():
    assert rk.turn_log(load(Session("a").say(), Session("b").say()))["running_tokens"].to_list() == [130, 130]


def test_what_the_log_lacks_is_null():
    call = {"id": "c", "type": "function", "function": {"name": "book", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "?"},
    ]
    log = rk.turn_log(rk.from_messages(messages))
    assert log.select("errors", pl.col("^.*_(seconds|tokens)$")).row(0) == (None,) * 6
    assert log["unknown"].item() == 1


def test_nothing_keeps_the_schema():
    corpus = Session().call().load()
    assert rk.turn_log(corpus.filter(pl.lit(False))).schema == rk.turn_log(corpus).schema
