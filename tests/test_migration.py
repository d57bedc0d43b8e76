"""Archives of earlier releases. Their fixtures were written by those releases, and are never made again."""

import json
import os
import pickle
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from builder import Session, assert_same
from polars.testing import assert_frame_equal

import retrykit as rk

VERSION_1 = Path(__file__).with_name("archive-v1")
VERSION_2 = Path(__file__).with_name("archive-v2")
VERSION_3 = Path(__file__).with_name("archive-v3")


@pytest.fixture
def kept(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "kept")


def test_an_archive_of_format_1_opens_whole_and_can_be_updated(kept, tmp_path):
    corpus = rk.load(kept, error_pattern="^Error")
    assert corpus.calls.select("format", "agent_type", "tool", "is_error", "result_hash").rows() == [
        ("openai-chat", None, "weather", True, "5bacbeeafef6eb75"),
        ("claude-code", None, "Edit", True, "9d08fc5ab702aae8"),
        ("claude-code", None, "Edit", False, "38af4cfed25a8222"),
        ("claude-code", None, "Read", None, None),
        ("claude-code", "Explore", "Grep", False, "38af4cfed25a8222"),
    ]
    assert (corpus.turns.height, corpus.turns["output_tokens"].sum()) == (6, 80)
    # The keys that it holds still match those of a fresh copy, and the copy's result completes a call.
    (tmp_path / "copy.jsonl").write_bytes(b"".join(format_1_session().answer("toolu_open", "late").lines()))
    calls = rk.archive(kept, tmp_path / "copy.jsonl").calls
    assert (calls.height, calls["answered"].all()) == (5, True)


def format_1_session():
    return Session().prompt().call("Edit", {"old": "é"}, error="no").call("Edit").use("toolu_open", "Read")


def test_opening_keeps_every_value_and_writes_nothing(kept):
    corpus = rk.load(kept)
    for name in ("calls", "turns", "problems"):
        written = pl.read_parquet(VERSION_1 / f"{name}.parquet")
        assert_frame_equal(getattr(corpus, name).select(written.columns), written)
        assert (kept / f"{name}.parquet").read_bytes() == (VERSION_1 / f"{name}.parquet").read_bytes()
    assert corpus.sessions["format"].sort().to_list() == ["claude-code", "openai-chat"]


@pytest.mark.parametrize(
    ("version", "fixture"), [pytest.param(1, VERSION_1, marks=pytest.mark.slow), (2, VERSION_2)]
)
@pytest.mark.slow
def test_a_migration_killed_at_any_step_loses_nothing(version, fixture, tmp_path, monkeypatch):
    kept = shutil.copytree(fixture, tmp_path / "kept")
    whole, left = rk.load(kept), []
    (empty := tmp_path / "empty.jsonl").touch()

    def copy_first(step, *args, **options):
        left.append(shutil.copytree(kept, tmp_path / f"killed-{len(left)}"))
        return step(*args, **options)

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace", "rmdir"):
            patch.setattr(os, name, partial(copy_first, getattr(os, name)))
        assert_same(rk.archive(kept, empty), whole)
    versions = {
        json.loads((folder / "retrykit-archive.json").read_text())["format_version"] for folder in left
    }
    assert versions == {version, 3}
    for folder in left:
        assert_same(rk.load(folder), whole)
        assert_same(rk.archive(folder, empty), whole)


def test_an_archive_of_format_2_opens_whole_and_can_be_updated(tmp_path):
    kept = shutil.copytree(VERSION_2, tmp_path / "kept-2")
    for corpus in (rk.load(kept), rk.load(kept, VERSION_2)):  # from its tables, and from its facts
        for name in ("calls", "turns", "problems"):
            written = pl.read_parquet(VERSION_2 / f"{name}.parquet")
            assert_frame_equal(getattr(corpus, name).select(written.columns), written)
    assert rk.load(kept).label("reward").sessions["reward"].sum() == 0.5
    assert rk.load(kept).calls["exit_code"].drop_nulls().to_list() == [2]
    (tmp_path / "copy.jsonl").write_bytes(b"".join(format_1_session().answer("toolu_open", "late").lines()))
    calls = rk.archive(kept, tmp_path / "copy.jsonl").calls
    assert (calls.height, calls["answered"].all()) == (5, True)


def test_an_archive_of_format_3_opens_whole_and_knows_its_sources(tmp_path):
    kept = shutil.copytree(VERSION_3, tmp_path / "kept-3")
    with pytest.warns(UserWarning, match="retrykit-fixture: this source is gone"):
        updated = rk.archive(kept)
    for corpus in (rk.load(VERSION_3), rk.load(kept, VERSION_3), updated):
        for name in ("calls", "turns"):
            written = pl.read_parquet(VERSION_3 / f"{name}.parquet")
            assert_frame_equal(getattr(corpus, name).select(written.columns), written)
    in_worktree = updated.calls.filter(session_id="s2").select("project", "cwd").row(0)
    assert in_worktree == ("shop", "/work/shop/.claude/worktrees/fix")
    assert updated.turns["inference_geo"].drop_nulls().to_list() == ["us"]
    (tmp_path / "copy.jsonl").write_bytes(b"".join(format_1_session().answer("toolu_open", "late").lines()))
    calls = rk.archive(kept, tmp_path / "copy.jsonl").calls
    assert (calls.height, calls["answered"].all()) == (updated.calls.height, True)


def test_a_pickle_from_before_a_column_was_added_gets_it():
    corpus = Session().call(error="no").load()
    older = replace(
        corpus, calls=corpus.calls.drop("cwd", "sandbox"), turns=corpus.turns.drop("inference_geo")
    )
    opened = pickle.loads(pickle.dumps(older))
    assert (opened.calls.schema, opened.turns.schema) == (corpus.calls.schema, corpus.turns.schema)
    assert rk.causes(opened)["failures"].to_list() == [1]
