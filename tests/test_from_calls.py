import io
import json
from datetime import UTC, date, datetime
from http import HTTPStatus
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest
from builder import Session
from polars.testing import assert_frame_equal

import retrykit as rk

ROWS = [
    {"session_id": 2, "tool": "search", "input": {"q": "café"}, "result": "Error: no date", "is_error": 1},
    {"session_id": 1, "tool": "mcp__db__query", "input": {"limit": 5}, "result": "[]", "is_error": 0},
    {"session_id": 2, "tool": "search", "input": {"q": "café", "limit": 1}, "result": "3", "is_error": 0},
    {"session_id": 2, "tool": "search", "input": {"q": "tea"}, "result": None, "is_error": None},
]
AS_TEXT = [row | {"input": json.dumps(row["input"], indent=1)} for row in ROWS]


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("rows", [ROWS, AS_TEXT])
def test_any_table_gives_the_same_calls(make, rows):
    calls = rk.from_calls(make(rows)).calls
    assert calls.select("thread_id", "seq", "turn", "server", "input", "answered", "error_text").rows() == [
        ("1", 0, 0, "db", '{"limit":5}', True, None),
        ("2", 0, 0, None, '{"q":"café"}', True, "Error: no date"),
        ("2", 1, 1, None, '{"q":"café","limit":1}', True, None),
        ("2", 2, 2, None, '{"q":"tea"}', False, None),
    ]
    assert calls.schema == Session().call().load().calls.schema
    assert rk.episodes(calls).select("outcome", "changes").rows() == [("recovered", "limit added")]


def test_arguments_of_mixed_types_stay_as_they_are():
    inputs = [{"at": 1}, {"at": [1, 2]}, {"at": None}, "ls -l"]
    calls = rk.from_calls(pd.DataFrame({"session_id": "s", "tool": "t", "input": inputs})).calls
    assert [json.loads(text) for text in calls["input"]] == inputs


def test_the_calls_of_a_corpus_come_back_unchanged():
    calls = rk.load(rk.datasets.path("simulated")).calls
    assert_frame_equal(rk.from_calls(calls).calls, calls)
    assert_frame_equal(rk.from_calls(calls.to_pandas()).calls, calls)


@pytest.mark.parametrize(
    ("given", "turns"),
    [
        (["a", "a", "b"], [0, 0, 1]),
        ([3, 3, 7], [3, 3, 7]),
        ([2, 2, 1], [0, 0, 1]),
        ([None, None, 5], [0, 1, 2]),
    ],
)
def test_turns(given, turns):
    corpus = rk.from_calls(pl.DataFrame({"session_id": "s", "tool": "t", "turn": given}))
    assert corpus.calls["turn"].to_list() == turns
    assert corpus.turns["calls"].sum() == 3


def test_a_thread_name_that_sessions_share_does_not_join_them():
    table = pl.DataFrame({"session_id": ["a", "b"], "thread_id": "main", "tool": "t"})
    assert rk.from_calls(table).calls["thread_id"].to_list() == ["a/main", "b/main"]


@pytest.mark.parametrize(
    "times",
    [["2026-03-01 12:00:00", "2026-03-01T14:00:00.000+02:00"], [datetime(2026, 3, 1, 12)] * 2],
)
def test_times_are_in_utc(times):
    calls = rk.from_calls(pl.DataFrame({"session_id": "s", "tool": "t", "called_at": times})).calls
    assert calls["called_at"].to_list() == [datetime(2026, 3, 1, 12, tzinfo=UTC)] * 2


def test_other_columns_are_kept_and_can_label_sessions():
    table = pl.DataFrame(ROWS).with_columns(reward=pl.col("session_id") / 2, prompt=pl.lit("Find a café"))
    corpus = rk.from_calls(table)
    assert corpus.calls.columns[-2:] == ["reward", "prompt_text"]
    assert corpus.label("reward").sessions["reward"].to_list() == [0.5, 1.0]


def test_outcomes_come_from_the_flag_then_the_pattern_then_inference():
    results = ["no", "Oops", "Error: no such city", "Sunny"]
    table = pl.DataFrame(
        {"session_id": 1, "tool": "t", "result": results, "is_error": [True, None, None, None]}
    )
    assert rk.from_calls(table).calls["is_error"].to_list() == [True, None, None, None]
    calls = rk.from_calls(table, error_pattern="^Oops", infer_errors=True).calls
    assert calls["error_source"].to_list() == ["log", "pattern", "inferred", None]
    assert calls["is_error"].to_list() == [True, True, True, False]


@pytest.mark.parametrize("extra", [{}, {"is_error": [True, True, False]}])
@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.slow
def test_every_function_takes_the_barest_table(extra, rows):
    corpus = rk.from_calls(
        pl.DataFrame({"session_id": 1, "tool": ["t"] * 3, **extra}).head(rows), infer_errors=True
    )
    calls = corpus.calls
    assert calls.select(pl.col("input", "called_at", "model", "result_bytes").count()).row(0) == (0, 0, 0, 0)
    assert rk.retry_rates(calls)["calls"].sum() == rows
    assert rk.costs(corpus)["faults"].sum() == rk.causes(corpus)["failures"].sum() == calls["is_error"].sum()
    assert rk.turn_log(corpus).height == rows
    assert "unanswered" not in rk.diagnose(corpus)["symptom"]
    for function in (rk.episodes, rk.recovery, rk.compare_rules, rk.mask):
        function(calls)
    rk.explore(corpus)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"tool": None}, "needs a tool"),
        ({"error_text": "Gone"}, "needs is_error"),
        ({"session_id": [float("nan")]}, "needs a session_id"),
        ({"is_error": "maybe"}, "is_error must hold true or false"),
        ({"called_at": "01/02/2026"}, "called_at must hold datetimes"),
        ({"called_at": 1772366400}, "called_at must hold datetimes"),
    ],
)
def test_what_is_unclear_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        rk.from_calls(pl.DataFrame({"session_id": ["s"], "tool": "t"} | columns))


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        (
            "input",
            [{"n": np.int64(3), "at": np.array([1.5])}, {"n": np.nan}],
            ['{"n":3,"at":[1.5]}', '{"n":null}'],
        ),
        ("input", ['{"n": NaN}', b'{"n": 1}', ""], ['{"n":null}', '{"n":1}', None]),
        ("input", pd.Series(["ls \ud83d"], dtype=object), ['"ls ?"']),
        ("session_id", [1.0, 2.0], ["1", "2"]),
        ("session_id", [UUID(int=0), 1, "a"], [str(UUID(int=0)), "1", "a"]),
        ("is_error", [True, "FALSE", "", np.nan], [True, False, None, None]),
        ("turn", pd.Categorical(["a", "a", "b"]), [0, 0, 1]),
        ("called_at", [datetime(2026, 3, 1), "2026-03-01"], [datetime(2026, 3, 1, tzinfo=UTC)] * 2),
        ("notes", [{"a": 1}, {"a": "b"}, 2], ['{"a":1}', '{"a":"b"}', "2"]),
    ],
)
def test_cells_as_pandas_holds_them(name, cells, expected):
    table = pd.DataFrame({"session_id": "s", "tool": "t", name: cells})
    assert rk.from_calls(table).calls[name].to_list() == expected


def test_nan_and_a_blank_error_are_missing_values():
    flags = [1.0, float("nan")]
    table = pl.DataFrame(
        {"session_id": 1, "tool": "t", "is_error": flags, "result": "Gone", "error_text": ""}
    )
    assert rk.from_calls(table).calls.select("is_error", "error_text").rows() == [
        (True, "Gone"),
        (None, None),
    ]


def test_ids_that_became_floats_still_join():
    people = pd.DataFrame({"session_id": [1, 2, None], "person": ["a", "b", "c"]})
    corpus = rk.from_calls(pl.DataFrame(ROWS)).label(people, on="session_id")
    assert corpus.sessions["person"].to_list() == ["a", "b"]


def test_a_table_with_the_newest_call_first_is_warned_of():
    table = pl.DataFrame({"session_id": 1, "tool": "get", "called_at": ["2026-01-02", "2026-01-01"]})
    with pytest.warns(UserWarning, match="backwards in time") as caught:
        rk.from_calls(table)
    assert caught[0].filename == __file__


def test_a_pattern_cannot_search_a_column_of_another_name():
    with pytest.raises(ValueError, match="`result`"), pytest.warns(UserWarning, match="'output'"):
        rk.from_calls(
            pl.DataFrame({"session_id": [1], "tool": "get", "output": "Error"}), error_pattern="^Error"
        )


def test_without_inputs_retries_are_unknown_and_not_absent():
    table = pl.DataFrame({"session_id": 1, "tool": ["get", "get", "put"], "is_error": [True, False, False]})
    calls = rk.from_calls(table).calls
    assert rk.retry_rates(calls)["retry_rate"].to_list() == [None, 0]
    assert rk.retry_rates(calls, rule="next_call")["retry_rate"].to_list() == [0.5, 0]
    assert [rk.episodes(calls, rule)["outcome"].item() for rule in (None, "next_call")] == [
        "unknown",
        "recovered",
    ]
    assert rk.compare_rules(calls)["retries"].to_list() == [None, 1, 1, 1, None]


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_table_that_went_through_a_csv_file(read):
    odd = {
        "n": np.int64(3),
        "on": True,
        "to": None,
        "at": (-1.5, np.nan),
        "day": date(2026, 3, 1),
        "q": "it's",
    }
    table = pd.DataFrame([*ROWS, ROWS[0] | {"input": odd}])
    calls = rk.from_calls(read(io.StringIO(table.to_csv(index=False)))).calls
    assert_frame_equal(calls.head(-1), rk.from_calls(table).calls.head(-1))
    plain = {"n": 3, "at": [-1.5, None], "day": "datetime.date(2026, 3, 1)"}
    assert json.loads(calls["input"][-1]) == odd | plain


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_table_as_a_spreadsheet_saves_it(read):
    text = "Session ID,tool ,Is_Error\n7,get\u00a0,yes\n,,\n7 , get,No\n , ,\n"
    calls = rk.from_calls(read(io.StringIO(text))).calls
    assert calls.select("session_id", "tool", "is_error").rows() == [("7", "get", True), ("7", "get", False)]


def test_an_empty_table_with_every_main_column():
    assert rk.from_calls(pd.DataFrame(ROWS).head(0)).calls.is_empty()


def test_a_row_that_lacks_its_tool_is_named():
    with pytest.raises(ValueError, match=r"needs a tool, and row 2 \(counted from 0\)"):
        rk.from_calls(pd.DataFrame({"session_id": [1, None, 1], "tool": ["get", None, " "]}))


@pytest.mark.parametrize("infer_errors", [False, True])
def test_an_exit_code_tells_the_outcome_where_no_flag_does(infer_errors):
    table = pl.DataFrame({"session_id": 1, "tool": "run", "result": "done", "exit_code": [1, 0, -9]})
    calls = rk.from_calls(table, infer_errors=infer_errors).calls
    assert calls.select("is_error", "exit_code").rows() == [(True, 1), (False, None), (True, -9)]
    flagged = table.with_columns(is_error=pl.Series([False, True, None]))
    assert rk.from_calls(flagged).calls["is_error"].to_list() == [False, True, True]


@pytest.mark.parametrize("name", ["cause", "error_class", "is_retry"])
def test_a_column_replaces_no_analysis(name):
    with pytest.warns(UserWarning, match=f"own_{name}") as caught:
        corpus = rk.from_calls(pd.DataFrame(ROWS).assign(**{name: "mine"}))
    assert caught[0].filename == __file__
    assert corpus.calls.columns[-1] == f"own_{name}"
    assert rk.causes(corpus).equals(rk.causes(rk.from_calls(pd.DataFrame(ROWS))))


@pytest.mark.parametrize(
    "header", [["Exit-Code", "Error Text"], ["exitCode", "errorText"], ["EXIT_CODE", "ERROR_TEXT"]]
)
def test_a_header_is_found_however_it_is_spelled(header):
    table = pd.DataFrame([["s", "run", "/own", 2, "No"]], columns=["sessionId", "Tool", "Path", *header])
    calls = rk.from_calls(table).calls
    assert calls.select("is_error", "exit_code", "error_text", "Path").rows() == [(True, 2, "No", "/own")]


def test_csv_files_that_were_joined():
    text = "session_id,tool,exit_code\na,run,1.0\nsession_id,tool,exit_code\nb,run,0\n"
    calls = rk.from_calls(pd.read_csv(io.StringIO(text))).calls
    assert calls.select("session_id", "is_error").rows() == [("a", True), ("b", False)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("exit_code", [0, 0.5]), ("is_error", ["no", "n/a"]), ("called_at", ["2026-03-01", "yesterday"])],
)
def test_the_cell_that_does_not_fit_is_quoted(name, cells):
    with pytest.raises(ValueError, match=f"{name} must hold .*, not {cells[1]!r}"):
        rk.from_calls(pd.DataFrame({"session_id": "s", "tool": "t", name: cells}))


@pytest.mark.parametrize(
    ("input", "expected"),
    [
        ({"status": HTTPStatus.OK, "page": "<b: 'x'>"}, {"status": 200, "page": "<b: 'x'>"}),
        ({"kind": int, "n": 1}, {"kind": "<class 'int'>", "n": 1}),
        ({"low": -np.inf, "high": np.inf}, {"low": None, "high": None}),
        (" {'q':\xa0'a\xa0b'} ", {"q": "a\xa0b"}),
        ({7: "seven"}, {"7": "seven"}),
        (["ls", "-l"], ["ls", "-l"]),
        ("[ -f a ] && echo 'b'", "[ -f a ] && echo 'b'"),
    ],
)
def test_any_input_that_went_through_a_csv_file(input, expected):
    text = pd.DataFrame({"session_id": "s", "tool": "t", "input": [input]}).to_csv()
    assert json.loads(rk.from_calls(pd.read_csv(io.StringIO(text))).calls["input"].item()) == expected


def test_a_column_that_was_renamed_before_is_not_lost():
    table = pl.DataFrame({"session_id": "s", "tool": "t", "cause": "new", "own_cause": "old"})
    with pytest.warns(UserWarning, match="own_own_cause"):
        assert rk.from_calls(table).calls.select("own_cause", "own_own_cause").row(0) == ("old", "new")


def test_a_label_replaces_no_column_that_varies_within_a_session():
    corpus = rk.from_calls(pl.DataFrame({"session_id": "s", "tool": "t", "cost": [1, 2]}))
    with pytest.raises(ValueError, match="'cost' of its own"):
        corpus.label(pl.DataFrame({"session_id": "s", "cost": 3}), on="session_id")


def test_a_given_seq_orders_the_calls():
    table = pl.DataFrame({"session_id": "s", "tool": "book", "seq": [1, 0], "is_error": [False, True]})
    assert rk.from_calls(table).calls["is_error"].to_list() == [True, False]


@pytest.mark.parametrize(("name", "wanted"), [("returncode", "exit_code"), ("Args", "input")])
def test_a_main_column_under_another_name_is_told_of(name, wanted):
    with pytest.warns(UserWarning, match=f"'{name}' is not used: make a column {wanted}"):
        rk.from_calls(pl.DataFrame({"session_id": "s", "tool": "run", name: [1]}))


def test_a_pattern_searches_results_under_any_spelling():
    table = pl.DataFrame({"session_id": "s", "tool": "run", "Result": ["Error: no", "ok"]})
    assert rk.from_calls(table, error_pattern="^Error").calls["is_error"].to_list() == [True, False]


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(ValueError, match="two columns named 'tool'"):
        rk.from_calls(pd.DataFrame([["s", "a", "b"]], columns=["session_id", "tool", "tool"]))


def test_a_second_table_of_labels_keeps_those_of_other_sessions():
    corpus = rk.from_calls(pl.DataFrame({"session_id": ["a", "b"], "tool": "run"}))
    for session, team in ("ax", "by"):
        corpus = corpus.label(pl.DataFrame({"session_id": [session], "team": [team]}), on="session_id")
    assert corpus.calls["team"].to_list() == ["x", "y"]
