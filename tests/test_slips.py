"""What users do by mistake, or did not expect to matter: each works, or is told what to do."""

import dataclasses
import io
from datetime import UTC, date, datetime

import matplotlib.pyplot as plt
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import retrykit as rk

JULY = pl.col("called_at") < date(2026, 8, 3)


@pytest.fixture(scope="module")
def corpus():
    return rk.load(rk.datasets.path("simulated"))


@pytest.fixture(scope="module")
def calls(corpus):
    return rk.classify_errors(rk.mark_retries(corpus.calls))


def test_a_key_means_the_same_to_costs_as_to_rates(corpus):
    late = (pl.col("called_at") > pl.col("called_at").median()).alias("late")
    tables = rk.costs(corpus, by=late), rk.retry_rates(corpus.calls, by=late)
    assert_frame_equal(*(table.select("late", "faults").sort("late") for table in tables))


@pytest.mark.parametrize("by", ["is_fault", ["tool", "error_class"], pl.col("error_signature").str.head(5)])
def test_groups_made_from_the_outcome_have_counts_but_no_rates(calls, by):
    rates = rk.retry_rates(calls, by=by)
    assert rates["faults"].sum() == calls["is_fault"].sum()
    assert rates["fault_rate"].count() == rates["error_rate_low"].count() == 0
    with pytest.raises(ValueError, match="count it alone"):
        rk.compare(calls.filter(JULY), calls.filter(~JULY), by=by)


def test_groups_made_from_other_calls_outcomes_have_rates(calls):
    after_an_error = pl.col("is_error").shift().over("thread_id").alias("after_an_error")
    assert rk.retry_rates(calls, by=after_an_error)["fault_rate"].count() == 3


def test_whichever_of_ones_own_columns_are_there_count(corpus, calls):
    every_error = corpus.calls.with_columns(is_fault="is_error")
    assert rk.costs(corpus, by=None, calls=every_error)["faults"].item() == calls["is_error"].sum()

    own = rk.classify_errors(rk.mark_retries(calls, "literal"), [("blocked", "InputValidationError|Invalid")])
    expected = rk.retry_rates(own)
    assert expected["faults"].sum() < calls["is_fault"].sum()
    for dropped in (
        ["error_signature"],
        ["is_fault"],
        ["retry_seq", "error_signature", "error_text", "input"],
    ):
        assert_frame_equal(rk.retry_rates(own.drop(dropped)), expected)
    with pytest.raises(ValueError, match="no retry_seq"):
        rk.episodes(own.drop("retry_seq"))


@pytest.mark.parametrize("function", [rk.episodes, rk.recovery])
def test_failures_alone_cannot_show_a_recovery(calls, function):
    with pytest.raises(ValueError, match="only the failed calls"):
        function(calls.filter("is_fault"))


@pytest.mark.parametrize(
    "trip",
    [
        lambda table: table.to_pandas(),
        lambda table: pl.read_csv(io.StringIO(table.write_csv()), infer_schema_length=None),
        lambda table: pd.read_csv(io.StringIO(table.write_csv())),
        lambda table: pd.read_csv(io.StringIO(table.to_pandas().to_csv(index=False))),
    ],
)
@pytest.mark.slow
def test_tables_that_come_back_from_pandas_or_csv(corpus, trip):
    back = dataclasses.replace(corpus, calls=trip(corpus.calls), turns=trip(corpus.turns))
    week = pl.col("called_at").dt.truncate("1w")
    assert_frame_equal(rk.retry_rates(back.calls, by=week), rk.retry_rates(corpus.calls, by=week))
    assert_frame_equal(rk.episodes(back.calls), rk.episodes(corpus.calls))
    assert_frame_equal(rk.costs(back), rk.costs(corpus))


@pytest.mark.parametrize(("key", "labels"), [("%Y-%m", ["2026-07", "2026-08"]), (None, ["7", "8"])])
def test_a_key_made_from_a_time_keeps_its_own_type(calls, key, labels):
    month = pl.col("called_at").dt.strftime(key) if key else pl.col("called_at").dt.month()
    rates = rk.retry_rates(calls, by=month)
    assert sorted(label.get_text() for label in rk.plots.rates(rates).get_yticklabels()) == labels
    plt.close()
    with pytest.raises(ValueError, match="truncate"):
        rk.plots.trend(rates)


@pytest.mark.parametrize("moment", [datetime(2026, 8, 3), "2026-08-03"])
def test_a_time_without_a_zone(corpus, moment):
    with pytest.raises(ValueError, match="tzinfo=UTC"):
        corpus.filter(pl.col("called_at") >= moment)


def test_a_period_that_cuts_a_thread():
    corpus = rk.load(rk.datasets.path("mixed-tools"))
    with pytest.warns(UserWarning, match="55 calls that the filter does not match"):
        corpus.filter(pl.col("called_at") == pl.col("called_at").max())
    assert corpus.filter(pl.col("called_at") > datetime(2030, 1, 1, tzinfo=UTC)).calls.is_empty()


def test_a_pattern_or_price_that_applies_to_nothing(corpus):
    call = {"id": "a", "function": {"name": "book", "arguments": "{}"}}
    chat = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Error"},
    ]
    with pytest.warns(UserWarning, match="none of 60 results"):
        rk.from_messages(chat * 60, error_pattern="^error")
    with pytest.raises(ValueError, match="matches every result"):
        rk.from_messages(chat, error_pattern="")
    with pytest.warns(UserWarning, match="they have claude-"):
        rk.price(corpus.turns, {"claude-sonnet-4.5": {"input": 1, "output": 1}})


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda corpus: rk.costs(corpus, corpus.calls), "by takes column names"),
        (lambda corpus: rk.retry_rates(corpus.calls, by=corpus.calls["tool"]), "by takes column names"),
        (lambda corpus: rk.plots.rates(corpus), "pass the result of rk.retry_rates"),
        (lambda corpus: rk.from_messages(corpus.calls), "list of messages"),
        *(
            (lambda corpus, function=function: function(corpus.calls.lazy()), "collect")
            for function in (rk.mask, rk.mark_retries, rk.classify_errors, rk.retry_rates)
        ),
    ],
)
def test_an_argument_of_the_wrong_kind(corpus, slip, advice):
    with pytest.raises(TypeError, match=advice):
        slip(corpus)


def test_one_expression_for_several_keys(calls):
    assert_frame_equal(*(rk.retry_rates(calls, by=by) for by in (pl.col("tool", "model"), ["tool", "model"])))


def test_calls_of_which_only_some_are_classified_or_marked(corpus):
    early, late = corpus.calls.filter(tool="Edit"), corpus.calls.filter(tool="Bash")
    stacked = pl.concat([rk.classify_errors(early), late], how="diagonal")
    assert_frame_equal(rk.retry_rates(stacked), rk.retry_rates(pl.concat([early, late])))
    assert_frame_equal(rk.episodes(stacked), rk.episodes(pl.concat([early, late])))
    with pytest.raises(ValueError, match="Only some of these calls are marked"):
        rk.retry_rates(pl.concat([rk.mark_retries(early), late], how="diagonal"))
