import json
import pickle

import pandas as pd
import polars as pl
import pytest
from builder import Session

import retrykit as rk
from retrykit import display

PERSON = pl.col("path").str.extract(r"team.(\w+)")


@pytest.fixture
def corpus(tmp_path):
    Session("a").prompt().call(error="no").call().write(tmp_path / "team/one/full.jsonl")
    Session("b").prompt().say().write(tmp_path / "team/one/quit.jsonl")
    Session("c").prompt().call(result=None).write(tmp_path / "team/two/full.jsonl")
    return rk.load(tmp_path / "team")


def test_sessions_without_calls_count(corpus):
    sessions = corpus.sessions
    names = "session_id format path project started_at ended_at turns calls errors"
    assert sessions.columns == names.split()
    assert sessions.select("turns", "calls", "errors").rows() == [(2, 2, 1), (1, 0, 0), (1, 1, None)]
    assert (sessions["ended_at"] - sessions["started_at"]).dt.total_seconds().to_list() == [4, 1, 1]


def test_labels_reach_every_table_and_survive_a_filter(corpus):
    labelled = corpus.label(person=PERSON)
    assert "person" not in corpus.calls
    assert labelled.turns["person"].to_list() == ["one", "one", "one", "two"]
    assert labelled.filter(pl.col("person") == "one").sessions["session_id"].to_list() == ["a", "b"]
    assert labelled.filter(pl.col("is_error")).sessions["person"].to_list() == ["one"]
    assert rk.episodes(labelled.calls)["person"].to_list() == ["one"]
    assert rk.costs(labelled, by="person")["person"].to_list() == ["one"]
    assert rk.causes(labelled, across="person")["spread"].to_list() == [1]
    assert labelled.label(person=pl.lit("all")).sessions["person"].to_list() == ["all"] * 3


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame])
def test_a_table_is_joined_on_paths_whole_or_as_shown(corpus, tmp_path, make):
    table = make({"path": [str(tmp_path / "team/one/full.jsonl"), "one/quit.jsonl"], "passed": [True, False]})
    assert corpus.label(table, on="path").sessions["passed"].to_list() == [True, False, None]


def test_fields_of_the_log_become_labels_that_a_table_can_join(tmp_path):
    said = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Bye"}]
    runs = [{"task_id": n, "reward": reward, "messages": said} for n, reward in enumerate([1, 0.5])]
    (tmp_path / "runs.json").write_text(json.dumps(runs))
    levels = pl.DataFrame({"task_id": ["0", "1"], "level": ["easy", "hard"]})
    sessions = rk.load(tmp_path).label("task_id", "reward").label(levels, on="task_id").sessions
    assert sessions.select("reward", "level").rows() == [(1.0, "easy"), (0.5, "hard")]


def test_tau_bench(corpus_folder):
    sessions = rk.load(corpus_folder / "openai-chat").label("task_id", "reward").sessions
    assert (sessions.height, sessions["task_id"].n_unique(), sessions["reward"].sum()) == (200, 50, 84)


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([pl.DataFrame({"session_id": ["a", "a"], "x": [1, 2]})], {"on": "session_id"}, "multiply"),
        ([pl.DataFrame({"session_id": ["z"], "x": [1]})], {"on": "session_id"}, "No row of the table"),
        ([pl.DataFrame({"session_id": ["a"], "turns": [1]})], {"on": "session_id"}, "'turns' of its own"),
        ([pl.DataFrame({"x": [1]})], {"on": "path"}, "No column 'path' in the table"),
        (["reward"], {}, "No log has a field 'reward'"),
        ([], {"tool": pl.lit("x")}, "'tool' of its own"),
        ([], {"variant": "new"}, r"variant=pl\.lit"),
    ],
)
def test_slips_are_refused(corpus, sources, options, message):
    with pytest.raises(ValueError, match=message):
        corpus.label(*sources, **options)


def test_a_corpus_of_three_tables_has_sessions_too(corpus):
    bare = rk.Corpus(corpus.calls, corpus.turns, corpus.problems)
    del vars(bare)["logged"]  # as in the pickles of the first release
    opened = pickle.loads(pickle.dumps(bare)).label(person=PERSON)
    assert opened.sessions.select("calls", "person").rows() == [(2, "one"), (0, "one"), (1, "two")]


def test_a_path_is_shown_relative_to_what_was_loaded(corpus, tmp_path):
    one = corpus.filter(pl.col("is_error"))
    assert ">one/full.jsonl<" in display.table(one.calls.select("path"), corpus=one).markup
    for source in ("team/one", "team/one/*.jsonl", "team/one/full.jsonl"):
        loaded = rk.load(tmp_path / source)
        assert ">full.jsonl<" in display.table(loaded.calls.select("path"), corpus=loaded).markup


def test_a_table_takes_no_interval_for_a_share_unless_its_name_says_so():
    columns = {"seconds": 2.5, "seconds_low": 2.0, "seconds_high": 3.0, "after": 4.0, "too_high": 7}
    shares = {"fault_rate": 0.025, "fault_rate_low": 0.02, "fault_rate_high": 0.03}
    markup = display.table(pl.DataFrame(columns | shares)).markup
    for shown in (">2.50 ", "(2.00–3.00)", ">4.00<", ">7<", ">2.5% ", "(2.0–3.0)"):
        assert shown in markup
