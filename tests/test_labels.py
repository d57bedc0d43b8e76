import json
import pickle
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest
from builder import START, Session, load

import retrykit as rk
from retrykit import display
from retrykit.tables.paths import relative, root_of
from retrykit.tables.user_tables import ANALYSED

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
        ([pl.DataFrame({"x": [1]})], {"on": "path"}, "No column path in the table"),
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


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame])
def test_a_table_as_a_spreadsheet_saves_it(corpus, make):
    keys, teams = ["a ", "\u00a0b", None, "c", "c"], ["web", "web\u00a0", None, " ", " "]
    labelled = corpus.label(make({"\ufeffSession ID ": keys, "team ": teams}), on="session_id")
    assert labelled.sessions["team"].to_list() == ["web", "web", None]


def test_an_accent_matches_however_it_is_encoded():
    corpus = rk.from_calls(pl.DataFrame({"session_id": ["caf\u00e9"], "tool": "get"}))
    table = pl.DataFrame({"session_id": ["cafe\u0301"], "team": "web"})
    assert corpus.label(table, on="session_id").sessions["team"].item() == "web"


def test_mixed_cells_become_text_and_the_key_may_be_the_index(corpus):
    table = pd.DataFrame({"session_id": ["a", "b", "c"], "grade": [1, "n/a", None]}).set_index("session_id")
    assert corpus.label(table, on="session_id").sessions["grade"].to_list() == ["1", "n/a", None]


def test_keys_that_match_nothing_are_told_of(corpus):
    table = pl.DataFrame({"session_id": ["a", "B", "c"], "team": "web"})
    with pytest.warns(UserWarning, match=r"1 of 3 sessions get no label.*'b'.*'B'") as caught:
        corpus.label(table, on="session_id")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", ["cause", "error_class", "is_fault", "is_retry", "program", "slip"])
@pytest.mark.slow
def test_a_label_replaces_no_analysis(corpus, name):
    with pytest.warns(UserWarning, match=f"own_{name}") as caught:
        labelled = corpus.label(**{name: pl.lit("mine")})
    assert caught[0].filename == __file__
    assert labelled.labels == [f"own_{name}"]
    assert rk.causes(labelled).equals(rk.causes(corpus))


def test_every_column_that_the_analysis_adds_is_kept_apart(corpus):
    analysed = rk.mark_causes(rk.classify_errors(rk.mark_retries(corpus.calls)))
    assert set(analysed.columns) - set(corpus.calls.columns) <= set(ANALYSED)


def test_a_label_fills_a_column_that_is_null_throughout(corpus):
    bare = rk.from_calls(pl.DataFrame({"session_id": ["a", "b"], "tool": "get"}))
    table = pl.DataFrame({"session_id": ["a", "b"], "model": ["small", "large"], "project": [1, 2]})
    filled = bare.label(table, on="session_id")
    for rows in (filled.calls, filled.turns, filled.sessions):
        assert rows.select("model", "project").rows() == [("small", "1"), ("large", "2")]
    assert filled.calls.schema == bare.calls.schema
    assert filled.label(model=pl.lit("one")).filter(pl.col("model") == "one").calls.height == 2
    with pytest.raises(ValueError, match="'model' of its own"):
        corpus.label(model=pl.lit("one"))


def test_a_file_in_claude_codes_folders_is_shown_as_a_glob_that_finds_it(tmp_path):
    file = Session("a").call().write(tmp_path / "-Users-ann-lee-clients-acme/7f3a.jsonl")
    Session("b").call().write(tmp_path / "C--Users-ann-shop/91c2.jsonl")
    corpus = rk.load(tmp_path)
    shown = corpus.sessions.select(relative(root_of(corpus)), number=pl.int_range(2))
    assert shown["path"].to_list() == ["*/7f3a.jsonl", "*/91c2.jsonl"]
    assert list(tmp_path.glob(shown["path"][0])) == [file]
    assert corpus.label(shown, on="path").sessions["number"].to_list() == [0, 1]


def test_filter_takes_a_mask(corpus):
    frame = corpus.calls.to_pandas()
    failed = frame["is_error"].astype("boolean")
    masks = [
        corpus.calls["is_error"],
        failed,
        failed[::-1],
        frame["is_error"],
        failed.fillna(False).to_numpy(bool),
    ]
    assert [corpus.filter(mask).calls["session_id"].to_list() for mask in masks] == [["a", "a"]] * 5
    for wrong in (failed[:2], frame["tool"]):
        with pytest.raises(ValueError, match="each of the 3 rows"):
            corpus.filter(wrong)


@pytest.mark.parametrize("zone", [UTC, ZoneInfo("Asia/Tokyo"), timezone(timedelta(hours=-3, minutes=-30))])
@pytest.mark.parametrize("make", [lambda time: time, pd.Timestamp])
def test_filter_takes_a_time_in_any_zone(zone, make):
    starts = {"early": START, "late": START + timedelta(hours=2)}
    corpus = load(*(Session(name, start=start).call() for name, start in starts.items()))
    time, called_at = make((START + timedelta(hours=1)).astimezone(zone)), pl.col("called_at")
    for expression in (called_at > time, called_at.is_between(time, time + timedelta(days=1))):
        assert corpus.filter(expression).calls.equals(corpus.calls.filter(session_id="late"))
    with pytest.raises(ValueError, match="needs a zone"):
        corpus.filter(called_at > datetime(2026, 3, 1))
