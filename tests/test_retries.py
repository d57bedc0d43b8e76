import importlib
import json
import sys
from pathlib import Path

import polars as pl
import pytest
from builder import Session
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.retries import RULES

ROOT = Path(__file__).parents[1]


def run(command):
    return {"command": command}


@pytest.fixture(scope="module")
def planted():
    return (
        Session()
        .prompt()
        .call("Bash", run("pytest tests"), error="Exit code 1")  # 0
        .call("Bash", run("ruff check"), sibling=True)  # 1
        .call("Read", {"file_path": "/a.py"})  # 2
        .call("Bash", run("git diff"))  # 3
        .call("Bash", run("pytest tests -x"), error="Exit code 1")  # 4
        .call("Bash", run("pytest tests -xq"))  # 5
        .call("Read", {"file_path": "/b.py"}, error="File does not exist.")  # 6
        .load()
        .calls
    )


@pytest.mark.parametrize(
    ("rule", "within", "retries", "links"),
    [
        ("intent", None, [4, 5], {0: 4, 4: 5}),
        ("intent", 3, [4, 5], {0: 4, 4: 5}),
        ("intent", 2, [5], {4: 5}),
        ("next_call", None, [3, 5], {0: 3, 4: 5}),
        ("next_call", 1, [5], {4: 5}),
        ("next_call", 0, [], {}),
        ("literal", None, [3, 4, 5], {0: 3, 4: 5}),
        ("literal", 2, [3, 5], {0: 3, 4: 5}),
        ("repeat", None, [1, 4, 5], {0: 1, 4: 5}),
        ("repeat", 0, [1], {0: 1}),
        ("similar", None, [5], {4: 5}),
    ],
)
def test_planted_retries_come_back_exactly(planted, rule, within, retries, links):
    marks = rk.mark_retries(planted, rule, within)
    assert marks.filter("is_retry")["seq"].to_list() == retries
    assert dict(marks.select("seq", "retry_seq").drop_nulls().rows()) == links
    assert marks["retry_rule"].unique().to_list() == [rule]
    assert_frame_equal(marks.drop("is_retry", "retry_rule", "retry_seq"), planted)


INPUTS = [json.dumps(run(command)) for command in ("make", "make -j2", "ls", "make docs")]
CALL = st.tuples(
    st.sampled_from("st"),
    st.sampled_from("AB"),
    st.booleans(),
    st.sampled_from(INPUTS),
    st.none() | st.booleans(),
)


def frame(rows):
    schema = dict.fromkeys(["thread_id", "tool"], pl.String) | {"new_turn": pl.Boolean, "input": pl.String}
    return pl.DataFrame(rows, schema | {"is_error": pl.Boolean}, orient="row").with_columns(
        seq=pl.int_range(pl.len()).over("thread_id"),
        tool_seq=pl.int_range(pl.len()).over("thread_id", "tool"),
        turn=pl.col("new_turn").cum_sum().over("thread_id"),
    )


@given(st.lists(CALL, min_size=5, max_size=60), st.sampled_from(RULES), st.none() | st.integers(0, 3))
def test_filtering_by_tool_or_thread_first_changes_no_mark(rows, rule, within):
    calls = frame(rows)
    marks = rk.mark_retries(calls, rule, within)
    for kept in (pl.col("tool") == "B", pl.col("thread_id") == "t"):
        assert_frame_equal(rk.mark_retries(calls.filter(kept), rule, within), marks.filter(kept))
    assert_frame_equal(rk.mark_retries(calls.reverse(), rule, within), marks.reverse())


@given(st.lists(CALL, min_size=5, max_size=30), st.none() | st.integers(0, 3))
def test_the_article_s_rules_agree_with_their_definitions(rows, within):
    calls = frame(rows)
    rows = calls.rows(named=True)
    pairs = [
        (a, b)
        for a in rows
        for b in rows
        if (a["thread_id"], a["tool"]) == (b["thread_id"], b["tool"])
        and a["seq"] < b["seq"]
        and (within is None or b["turn"] - a["turn"] <= within)
    ]
    after_failure = [(a, b) for a, b in pairs if a["is_error"] and b["turn"] > a["turn"]]
    expected = {
        "literal": [b for _, b in after_failure],
        "next_call": [next((b for a, b in after_failure if a is row), None) for row in rows],
        "repeat": [b for a, b in pairs if b["seq"] == a["seq"] + 1],
    }
    for rule, retries in expected.items():
        assert rk.mark_retries(calls, rule, within)["is_retry"].to_list() == [row in retries for row in rows]


@pytest.mark.parametrize("kept", [pl.col("seq") != 3, pl.col("seq") > 0, pl.col("is_error")])
def test_any_other_filter_is_refused(planted, kept):
    with pytest.raises(ValueError, match="mark first, then filter"):
        rk.mark_retries(planted.filter(kept))


def test_marks_are_made_afresh_and_survive_pandas(planted):
    again = rk.mark_retries(rk.mark_retries(planted, "literal").to_pandas())
    columns = ["is_retry", "retry_rule", "retry_seq"]
    assert_frame_equal(again.select(columns), rk.mark_retries(planted).select(columns))


@pytest.mark.parametrize("rule", RULES)
def test_no_calls_give_the_same_columns(planted, rule):
    assert rk.mark_retries(planted.clear(), rule).schema == rk.mark_retries(planted, rule).schema


def test_slips_get_a_sentence(planted):
    for calls, options, message in [
        (planted, {"rule": "intnet"}, "the rules are intent, next_call"),
        (planted, {"within": -1}, "whole number of turns"),
        (planted, {"within": "1"}, "whole number of turns"),
        (planted.drop("turn"), {}, "No column turn"),
        (planted.with_columns(turn=None), {}, "needs a value in turn"),
        (pl.concat([planted, planted]), {}, "share a thread_id and seq"),
    ]:
        with pytest.raises(ValueError, match=message):
            rk.mark_retries(calls, **options)
    with pytest.raises(TypeError, match=r"corpus\.calls"):
        rk.compare_rules(Session().call().load())


def test_unknown_outcomes_give_no_false_zero(planted):
    counts = rk.compare_rules(planted.with_columns(is_error=None))
    assert counts["retries"].to_list() == [None, None, None, 3, 1]
    assert counts["after_no_error"].null_count() == len(RULES)


def test_inputs_may_be_structs_or_missing(planted):
    structs = planted.filter(tool="Bash").with_columns(
        pl.col("input").str.json_decode(pl.Struct(run(pl.String)))
    )
    assert rk.mark_retries(structs).filter("is_retry")["seq"].to_list() == [4, 5]
    assert not rk.mark_retries(planted.with_columns(input=None))["is_retry"].any()


@pytest.mark.parametrize("size", [100, 20_000])
def test_similar_compares_whole_inputs(size):
    start, end, other = (" ".join(f"{letter}{n}{letter}" for n in range(size)) for letter in "abc")
    inputs = [start[:200] + end, start[:200] + start, start[:200] + start + other[:20]]
    calls = frame([("t", "Write", True, text, False) for text in inputs])
    assert rk.mark_retries(calls, "similar")["is_retry"].to_list() == [False, False, True]


@pytest.mark.parametrize(
    ("name", "counts", "within_one_turn", "lines"),
    [
        ("parameter-shape", {"literal": (2, 0), "next_call": (1, 0), "repeat": (9, 8)}, 1, [47]),
        ("mixed-tools", {"literal": (17, 0), "next_call": (3, 0), "repeat": (28, 27)}, 1, [77, 228]),
        ("enumeration", {"literal": (0, 0), "repeat": (4, 4), "similar": (4, 4)}, 0, []),
    ],
)
def test_the_article_s_counts(name, counts, within_one_turn, lines):
    calls = rk.load(rk.datasets.path(name)).calls
    found = rk.compare_rules(calls).rows_by_key("rule", unique=True)
    assert {rule: found[rule] for rule in counts} == counts
    assert rk.mark_retries(calls, "next_call", within=1)["is_retry"].sum() == within_one_turn
    assert rk.mark_retries(calls).filter("is_retry")["line"].to_list() == lines


@pytest.mark.parametrize("rule", ["intent", "next_call", "literal"])
@pytest.mark.parametrize(
    ("columns", "retries"),
    [
        ({}, [False, True]),
        ({"is_poll": [False, True]}, [False, False]),
        ({"is_poll": [True, True]}, [False, True]),
        ({"caller": ["script", "script"]}, [False, False]),
        ({"caller": ["script", "next script"]}, [False, True]),
    ],
)
def test_a_retry_is_written_by_a_model_that_saw_the_failure(rule, columns, retries):
    calls = all_failing(2, pl.lit("make")).with_columns(pl.DataFrame(columns))
    marked = rk.mark_retries(calls, rule)
    assert marked["is_retry"].to_list() == retries
    assert marked["retry_seq"][0] == (1 if retries[1] else None)


def test_only_intent_heeds_a_rewind():
    calls = all_failing(3, pl.lit("make")).with_columns(rewound_at=pl.Series([2, 2, None]))
    assert rk.mark_retries(calls)["retry_seq"].to_list() == [1, None, None]
    assert rk.mark_retries(calls, "next_call")["retry_seq"].to_list() == [1, 2, None]


def all_failing(count, command):
    return pl.select(seq=pl.int_range(count)).with_columns(
        thread_id=pl.lit("t"),
        turn="seq",
        tool=pl.lit("Bash"),
        is_error=True,
        error_text=pl.lit("Exit code 1"),
        input=pl.struct(command=command).struct.json_encode(),
    )


@pytest.mark.slow
def test_100_000_failures_in_one_thread():
    calls = all_failing(100_000, pl.lit("make"))
    assert rk.compare_rules(calls)["retries"].to_list() == [99_999] * len(RULES)
    assert rk.episodes(calls).select("attempts", "last_seq").rows() == [(100_000, 99_999)]


@pytest.mark.parametrize("analyse", [rk.compare_rules, rk.episodes])
def test_work_grows_in_step_even_when_nothing_matches(analyse):
    def function_calls(count):
        calls, events = all_failing(count, pl.format("job_{}.sh", "seq")), []
        sys.setprofile(lambda *_: events.append(None))
        try:
            analyse(calls)
        finally:
            sys.setprofile(None)
        return len(events)

    assert function_calls(400) < 2.2 * function_calls(200)


def test_counts_on_real_transcripts(real):
    counts = rk.compare_rules(real.calls).rows_by_key("rule", unique=True)
    assert counts["repeat"] == (3051, 2919)


@pytest.mark.filterwarnings("ignore:.*corpus.problems")
def test_accuracy_on_the_labels(real, corpus_folder, monkeypatch):
    """The floors are well below today's figures: a change need not fit these labels to the last link."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    accuracy = importlib.import_module("accuracy")
    found = accuracy.score_samples(*accuracy.labelled_calls(corpus_folder.parent)).filter(rule="intent")
    published = pl.read_csv(rk.datasets.path("accuracy")).filter(rule="intent")
    assert found["sample"].to_list() == published["sample"].to_list()
    for measure in ("precision", "recall"):
        assert found[measure].min() >= 0.75
        assert found[measure].to_list() == pytest.approx(published[measure].to_list(), abs=0.03)
    labels = accuracy.read(corpus_folder.parent / "labels" / "failures.tsv")
    assert accuracy.score(real.calls, labels).filter(rule="intent")["precision"].item() >= 0.88
    with pytest.raises(ValueError, match="must name one failed call"):
        accuracy.score(real.calls.head(100), labels)
