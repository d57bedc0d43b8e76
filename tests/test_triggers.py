"""A planted trigger comes back with its counts, and random failures seldom get one."""

import json
import random

import polars as pl
import pytest

import retrykit as rk


def planted(bad, good, tool="mcp__db__query", error="syntax error near all", **bad_columns):
    """Twelve sessions of five calls, of which the third is the bad one."""
    rows = [
        {"session_id": s, "tool": tool, "input": json.dumps(bad if n == 2 else good), "is_error": n == 2}
        | {"result": error}
        | {name: value if n == 2 else "usual" for name, value in bad_columns.items()}
        for s in range(12)
        for n in range(5)
    ]
    return rk.from_calls(pl.DataFrame(rows))


@pytest.mark.parametrize(
    ("bad", "good", "trigger"),
    [
        ({"query": "a"}, {"sql": "a"}, "`sql` is absent"),
        ({"sql": "a", "limit": 5}, {"sql": "a"}, "`limit` is present"),
        ({"page": "7"}, {"page": 7}, "`page` is text"),
        ({"mode": "fast"}, {"mode": "safe"}, '`mode` is `"fast"`'),
        ({"where": '{"a": 1}'}, {"where": {"a": 1}}, "`where` holds JSON inside a string"),
        ({"rows": [{"id": 1}]}, {"rows": [{"id": 1, "at": 2}]}, "`rows[].at` is absent"),
        ({"tool_name": "ask", "params": {}}, {"tool_name": "ask", "params": {"sql": "a"}}, "`sql` is absent"),
        ({"command": "cargo test --lib"}, {"command": "cargo test"}, "`--lib` is given"),
    ],
)
def test_a_planted_trigger_is_the_strongest(bad, good, trigger):
    corpus = planted(bad, good)
    assert rk.triggers(corpus.calls).drop("cause").row(0) == (trigger, 12, 12, 0, 48, 12)
    assert rk.causes(corpus)["trigger"].item() == trigger


def test_a_model_or_a_label_is_a_trigger():
    assert rk.triggers(planted({}, {}, model="small").calls)["trigger"].to_list() == ["`model` is `small`"]
    rows = [{"session_id": s, "tool": "ask", "is_error": s < 8, "team": s < 8} for s in range(40)]
    assert rk.triggers(rk.from_calls(pl.DataFrame(rows)).calls)["trigger"].to_list() == ["`team` is `true`"]


def test_the_remedy_names_the_argument_that_is_absent():
    assert "Mark `sql` as required" in rk.causes(planted({"query": "a"}, {"sql": "a"}))["remedy"].item()


def test_a_secret_or_the_name_of_the_cause_is_no_trigger():
    assert rk.triggers(planted({"password": "blue-fish"}, {"password": "red-bird"}).calls).is_empty()
    files = ({"file_path": f"/w/{name}.md"} for name in "ab")
    assert rk.triggers(planted(*files, tool="Read", error="File does not exist.").calls).is_empty()


@pytest.mark.slow
def test_random_failures_seldom_get_a_trigger():
    """Sessions differ in their habits, their model and how often they fail, and failures come in runs."""
    chance, rows = random.Random(1), []
    for tool in range(200):
        for session in range(20):
            rate, habit, model = chance.betavariate(0.4, 5), chance.random(), chance.choice("abcd")
            failed = False
            for _ in range(int(chance.lognormvariate(2.3, 0.8)) + 1):
                failed = chance.random() < (0.5 if failed else rate)
                input = {name: chance.randrange(3) for name in "uvwxyz" if chance.random() < habit}
                rows.append((session, f"tool{tool}", json.dumps(input), failed, model))
    corpus = rk.from_calls(
        pl.DataFrame(rows, ["session_id", "tool", "input", "is_error", "model"], orient="row")
    )
    found = rk.triggers(corpus.calls)["cause"].n_unique()
    assert found <= 0.05 * rk.mark_causes(corpus.calls)["cause"].drop_nulls().n_unique()
