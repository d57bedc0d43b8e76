import json
import os

import pytest
from builder import Session

import retrykit as rk
from retrykit.tables.schema import CALLS, PROBLEMS, TURNS, dtypes


def sessions(*sources):
    return rk.load(*sources).calls["session_id"].to_list()


def write(name, folder):
    return Session(name).call().write(folder / f"{name}.jsonl")


def test_default_folders(scratch_home, tmp_path, monkeypatch):
    write("a", scratch_home / ".claude/projects/p")
    write("b", scratch_home / ".config/claude/projects/p")
    write("c", tmp_path / "projects/p")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    assert sessions() == ["c"]
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    assert sessions() == ["a", "b"]


def test_files_folders_globs_and_lists(scratch_home):
    a, b = write("a", scratch_home / "logs/[old]"), write("b", scratch_home / "logs/.hidden")
    assert sessions("~/logs") == sessions("~/**/*.jsonl") == sessions([a, b], a) == ["a", "b"]
    assert sessions(a.parent) == sessions(a.parent.glob("*")) == ["a"]


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_links_are_followed_once(tmp_path):
    write("a", tmp_path / "real")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/link").symlink_to(tmp_path / "real")
    (tmp_path / "real/loop").symlink_to(tmp_path / "logs")
    assert sessions(tmp_path / "logs") == ["a"]


def test_an_empty_file_gives_empty_tables(tmp_path):
    (tmp_path / "s.jsonl").touch()
    corpus = rk.load(tmp_path)
    for table, columns in ((corpus.calls, CALLS), (corpus.turns, TURNS), (corpus.problems, PROBLEMS)):
        assert (table.height, table.schema) == (0, dtypes(columns))
    assert "0 calls" in repr(corpus)


OTHERS = {
    "history.jsonl": json.dumps({"display": "hi", "sessionId": "a"}) + "\nnot JSON\n",
    "sessions-index.json": json.dumps({"entries": [{"sessionId": "a"}]}, indent=2),
    "settings.json": '{\n  // a comment\n  "a": 1\n}',
    "strings.json": json.dumps({"messages": ["hello"], "role": "admin"}),
    "picture.png": "\x89PNG\n\0\1",
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_files_are_passed_over_in_a_folder_and_reported_when_named(tmp_path, name):
    (tmp_path / name).write_text(OTHERS[name], encoding="utf-8")
    with pytest.raises(FileNotFoundError, match=f"No transcripts in .*{tmp_path.name}"):
        rk.load(tmp_path)
    write("a", tmp_path)
    write("returned-by-a-tool", tmp_path / "a/tool-results")
    assert (sessions(tmp_path), rk.load(tmp_path).problems.height) == (["a"], 0)
    with pytest.warns(UserWarning, match="not a transcript"):
        assert rk.load(tmp_path / name).problems.height == 1


def test_what_is_not_there_is_named(tmp_path):
    for sources in ([tmp_path / "typo"], [write("a", tmp_path), tmp_path / "typo*"]):
        with pytest.raises(FileNotFoundError, match=r"Nothing at .*typo"):
            rk.load(*sources)
    with pytest.raises(FileNotFoundError, match=r"\.claude.projects"):
        rk.load()


@pytest.mark.parametrize(
    ("source", "message"), [("", "empty"), ([], "empty"), (None, "path"), ([{}], "from_messages")]
)
def test_a_source_that_is_none_never_means_the_default(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rk.load(source)


def test_a_log_is_read_under_any_name_that_logs_are_given(tmp_path):
    names = ["a.jsonl", "B.JSONL", "c.log", "d.txt", "e.jsonl.1", "f", "g.jsonl.bak"]
    for name in names:
        Session(name).call().write(tmp_path / name)
    (tmp_path / "notes.txt").write_text("Nothing to do with an agent.")
    assert rk.load(tmp_path).calls["session_id"].to_list() == sorted(names)


@pytest.mark.parametrize("pattern", [".", "**", "**/*.jsonl"])
def test_side_files_stay_quiet_under_a_glob_too(tmp_path, pattern):
    Session("a").call().write(tmp_path / "a.jsonl")
    Session("b").call().write(tmp_path / "a/tool-results/b.jsonl")
    (tmp_path / "._a.jsonl").write_bytes(b"\x00\x05\x16\x07 Mac OS X")
    corpus = rk.load(tmp_path / pattern)
    assert (corpus.calls["session_id"].to_list(), corpus.problems.height) == (["a"], 0)


def test_a_link_to_itself_costs_only_that_link(tmp_path):
    Session().call().write(tmp_path / "a.jsonl")
    (tmp_path / "loop.jsonl").symlink_to("loop.jsonl")
    with pytest.warns(UserWarning, match="loop.jsonl: a link that leads nowhere"):
        assert rk.load(tmp_path).calls.height == 1


def test_a_report_of_a_plain_table_says_to_use_from_calls(tmp_path):
    table = Session().call().load().calls
    for frame in (table, table.to_pandas()):
        with pytest.raises(TypeError, match=r"rk\.from_calls"):
            rk.report(tmp_path / "page.html", frame)
