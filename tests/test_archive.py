import errno
import json
import os
import random
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from builder import Session, assert_same
from msgspec.structs import replace

import retrykit as rk
from retrykit.loading import parallel
from retrykit.loading.facts import Facts
from retrykit.storage import store


@pytest.fixture
def logs(tmp_path):
    for name in "ab":
        Session(name).prompt().call(error="no").call("Read").write(tmp_path / f"logs/{name}.jsonl")
    return tmp_path / "logs"


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "kept [1]"


def test_it_holds_what_load_reads(kept, logs):
    assert_same(rk.archive(kept, logs), rk.load(logs))
    assert_same(rk.load(kept), rk.load(logs))
    assert_same(rk.load(kept, logs), rk.load(logs))


def test_real_files_added_piecemeal(kept, corpus_folder, real):
    with pytest.warns(UserWarning, match="corpus.problems"):
        for pattern in ("**/[0-7]*.jsonl", "e*/[0-7]*", "."):
            corpus = rk.archive(kept, corpus_folder / "claude-code" / pattern)
    assert_same(corpus, real)


def test_only_changed_files_are_read(kept, logs, monkeypatch):
    (logs / "other.json").write_text("{}")
    rk.archive(kept, logs)
    read, read_file = [], parallel.read_file
    monkeypatch.setattr(
        parallel, "read_file", lambda file: read.append(Path(file.path).name) or read_file(file)
    )
    rk.archive(kept, logs)
    Session("c").call().write(logs / "c.jsonl")
    assert (rk.archive(kept, logs).calls.height, read) == (5, ["c.jsonl"])


@pytest.mark.parametrize("prefix", ["toolu_", "call_"])
def test_a_file_that_grows_and_is_then_cut_short_and_deleted(kept, logs, prefix):
    session = Session("c").prompt()
    for n in range(2):
        session.say(id=f"m{n}").use(f"{prefix}{n}", id=f"m{n}").answer(f"{prefix}{n}", str(n))
    lines = session.lines()
    for count in range(len(lines) + 1):
        (logs / "c.jsonl").write_bytes(b"".join(lines[:count]))
        assert_same(rk.archive(kept, logs), rk.load(logs))
    assert store.read_tables(kept, ["parts"])[1]["parts"].height == 3  # earlier states leave nothing behind
    whole = rk.load(logs)
    for remainder in (lines[:3], lines[4:], []):
        (logs / "c.jsonl").write_bytes(b"".join(remainder))
        assert_same(rk.archive(kept, logs), whole)
    shutil.rmtree(logs)
    with pytest.warns(UserWarning, match="logs: this source is gone"):
        assert rk.archive(kept, logs).calls.equals(whole.calls)
    assert_same(rk.load(kept), whole)


def test_a_result_that_comes_after_its_calls_file_is_gone(kept, tmp_path):
    rk.archive(kept, first := Session().use("toolu_1").write(tmp_path / "logs/1.jsonl"))
    first.unlink()
    Session().wait(9).answer("toolu_1", "late", True).write(tmp_path / "logs/2.jsonl")
    assert rk.archive(kept, tmp_path / "logs").calls["error_text"].to_list() == ["late"]


def chat(city):
    call = {"id": "call_1", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
    return [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": f"Error: {city}"},
    ]


def test_a_log_that_is_overwritten_by_each_run(kept, tmp_path):
    log = tmp_path / "run.json"
    for messages in (chat("Oslo")[:2], chat("Oslo")[:3], chat("Oslo"), chat("Bergen")):
        log.write_text(json.dumps(messages))
        corpus = rk.archive(kept, log)
    assert sorted(corpus.calls["result_preview"]) == ["Error: Bergen", "Error: Oslo"]
    assert (corpus.turns.height, corpus.turns["session_id"].n_unique()) == (4, 2)


def write_lines(path, conversations):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(messages) + "\n" for messages in conversations))
    return path


def test_conversations_with_no_id_count_once_wherever_they_move(kept, tmp_path):
    chats = [chat(city) for city in ("Oslo", "Oslo", "Oslo", "Bergen", "Lyon")]
    log = write_lines(tmp_path / "logs/run.jsonl", chats)
    changes = [
        lambda: None,
        lambda: write_lines(log, chats[1:]),
        lambda: (log.rename(log.with_name("run.1.jsonl")), write_lines(log, [])),
        lambda: log.parent.rename(tmp_path / "moved"),
    ]
    for change in changes:
        change()
        corpus = rk.archive(kept, tmp_path)
        assert (corpus.calls.height, corpus.turns.height, corpus.calls["session_id"].n_unique()) == (5, 10, 5)
    write_lines(log, [chat("Lyon")])  # the first is still in its place, so this is another
    assert rk.archive(kept, tmp_path).calls.height == 6


def test_a_rerun_with_the_same_ids_and_another_result_is_another_conversation(kept, tmp_path):
    *start, answer = chat("Oslo")
    for messages in (chat("Oslo"), start, [*start, answer | {"content": "Sunny"}]):
        calls = rk.archive(kept, write_lines(tmp_path / "run.jsonl", [messages])).calls
    assert sorted(calls["result_preview"]) == ["Error: Oslo", "Sunny"]
    assert calls["session_id"].n_unique() == 2


@pytest.mark.parametrize("lines_left", [0, 4])
def test_links_and_tokens_outlast_a_cut_and_later_updates(kept, logs, lines_left):
    main = Session("m").use("toolu_t", "Task", {"subagent_type": "Plan"})
    main.say(id="msg_x", usage={"output_tokens": 1}).prompt().prompt()
    main.answer("toolu_t", toolUseResult={"agentId": "x"}).say(id="msg_x", usage={"output_tokens": 500})
    Session("m", agentId="x").call("Grep").write(logs / "agent-x.jsonl")
    whole = rk.archive(kept, main.write(logs / "m.jsonl").parent)
    assert whole.calls.filter(agent_id="x")["agent_type"].item() == "Plan"
    del main.records[lines_left:]
    for _ in range(2):
        rk.archive(kept, main.write(logs / "m.jsonl").parent)
        assert_same(rk.load(kept), whole)
        main.add("system")


def test_a_manifest_that_lags_its_facts_deletes_nothing(kept, logs):
    rk.archive(kept, logs)
    (kept / "facts-1").rename(kept / "facts-2")
    with pytest.raises(ValueError, match="is damaged"):
        rk.archive(kept, logs)
    assert (kept / "facts-2/calls.parquet").exists()


def test_a_glob_that_matches_the_archive_leaves_it_unchanged(logs):
    for _ in range(3):
        rk.archive(logs / "kept", logs / "**")
    assert (logs / "kept/facts-1").is_dir()


def test_error_pattern_is_applied_but_not_kept(kept, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(chat("Oslo")))
    assert rk.archive(kept, tmp_path / "run.json", error_pattern="^Error").calls["is_error"].item() is True
    assert rk.load(kept).calls["is_error"].item() is None
    assert rk.load(kept, error_pattern="^Failed").calls["is_error"].item() is False


@pytest.mark.slow
def test_a_writer_killed_at_any_step_loses_nothing(kept, logs, tmp_path, monkeypatch):
    before = rk.archive(kept, logs)
    (logs / "a.jsonl").unlink()
    Session("c").call().write(logs / "c.jsonl")
    # What a kill would leave is the folder as it stands just before each step.
    left = []

    def copy_first(step, *args, **options):
        left.append(shutil.copytree(kept, tmp_path / f"killed-{len(left)}"))
        return step(*args, **options)

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, partial(copy_first, getattr(os, name)))
        after = rk.archive(kept, logs)
    assert {rk.load(folder).calls.height for folder in left} == {4, 5}
    for folder in left:
        opened = rk.load(folder)
        assert_same(opened, before if opened.calls.height == 4 else after)
        assert_same(rk.archive(folder, logs), after)
        assert pl.read_parquet(folder / "calls.parquet").height == 5
        assert len(list(folder.glob("facts-*"))) == 1


@pytest.mark.parametrize("writes", [0, 4, 10])
def test_a_full_disk_loses_nothing(kept, logs, monkeypatch, writes):
    before = rk.archive(kept, logs)
    Session("c").call().write(logs / "c.jsonl")
    room = iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match=r"keeps what it had.*No space"):
            rk.archive(kept, logs)
    assert_same(rk.load(kept), before)
    assert len(list(kept.glob("facts-*"))) == 1
    assert rk.archive(kept, logs).calls.height == 5


@pytest.mark.slow
def test_writers_and_readers_at_once(kept, tmp_path):
    def write_then_read(n):
        rk.archive(kept, Session(f"s{n}").call().write(tmp_path / f"logs/{n}.jsonl"))
        return all((c := rk.load(kept)).calls.height == c.turns.height for _ in range(10))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_then_read, range(6)))
    assert rk.load(kept).calls.height == 6


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_only_its_owner_can_read_it(kept, logs):
    kept.mkdir(mode=0o755)
    rk.archive(kept, logs)
    assert {stat.S_IMODE(path.stat().st_mode) for path in [kept, *kept.rglob("*")]} == {0o700, 0o600}


def test_a_newer_format_is_refused(kept, logs):
    rk.archive(kept, logs)
    (kept / "retrykit-archive.json").write_text('{"format_version": 4}')
    for attempt in (lambda: rk.load(kept), lambda: rk.archive(kept, logs)):
        with pytest.raises(ValueError, match=r"format version 4.*upgrade"):
            attempt()


def test_a_damaged_table_is_made_again_from_the_facts(kept, logs):
    whole = rk.archive(kept, logs)
    (kept / "calls.parquet").write_bytes(b"spoilt")
    (kept / "turns.parquet").unlink()
    assert_same(rk.load(kept), whole)
    rk.archive(kept, logs)
    assert pl.read_parquet(kept / "calls.parquet", glob=False).equals(whole.calls)
    assert pl.read_parquet(kept / "turns.parquet", glob=False).equals(whole.turns)


def spoil(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("table", Facts._fields)
def test_damaged_facts_are_read_again_from_the_transcripts(kept, logs, table):
    Session("a").wait(99).answer("toolu_a_1", "late").write(logs / "late.jsonl")
    rk.archive(kept, logs)
    spoil(kept / f"facts-1/{table}.parquet")
    Session("c").call().write(logs / "c.jsonl")
    assert_same(rk.load(kept, logs), rk.load(logs))
    assert_same(rk.archive(kept), rk.load(logs))
    assert len(store.read_tables(kept, Facts._fields)[1]) == len(Facts._fields)


@pytest.mark.parametrize("table", ["files", "strays", "problems"])
def test_a_damaged_side_table_needs_no_transcript(kept, logs, table):
    whole = rk.archive(kept, logs)
    (logs / "a.jsonl").unlink()
    spoil(kept / f"facts-1/{table}.parquet")
    assert_same(rk.archive(kept), whole)
    assert len(store.read_tables(kept, Facts._fields)[1]) == len(Facts._fields)


@pytest.mark.parametrize("table", ["parts", "turns", "calls", "strays"])
def test_damage_that_would_lose_rows_stops_an_update_and_says_how_to_go_on(kept, logs, table):
    Session("c").use("toolu_open").write(logs / "c.jsonl")
    late = Session("c").wait(9).answer("toolu_open").say().write(logs / "late.jsonl")
    whole = rk.archive(kept, logs)
    late.unlink()
    (logs / "a.jsonl").unlink()
    spoil(kept / f"facts-1/{table}.parquet")
    with pytest.raises(ValueError, match=rf"damaged: facts-1.{table}\.parquet.*archive to a new one"):
        rk.archive(kept, logs)
    assert_same(rk.load(kept), whole)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_damaged_manifest_has_a_spare(kept, logs, is_deleted):
    whole = rk.archive(kept, logs)
    (os.remove if is_deleted else spoil)(kept / "retrykit-archive.json")
    with pytest.raises((ValueError, FileExistsError), match="copy the newest facts-N/spare-manifest"):
        rk.archive(kept)
    shutil.copy(kept / "facts-1/spare-manifest", kept / "retrykit-archive.json")
    assert_same(rk.archive(kept), whole)


def test_a_table_that_windows_holds_open_is_told_of_and_moved_later(kept, logs, monkeypatch):
    rk.archive(kept, logs)
    Session("c").call().write(logs / "c.jsonl")

    def refuse(source, target, replace=os.replace):
        if Path(target) == kept / "calls.parquet":
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        with pytest.warns(UserWarning, match=r"holds .*calls\.parquet open") as caught:
            assert rk.archive(kept).calls.height == rk.load(kept).calls.height == 5
    assert [warning.filename for warning in caught] == [__file__]
    rk.archive(kept)
    assert pl.read_parquet(kept / "calls.parquet", glob=False).height == 5


@pytest.fixture
def history(scratch_home):
    return Session("private").call().write(scratch_home / ".claude/projects/shop/private.jsonl").parent


def sessions(corpus):
    return corpus.sessions["session_id"].to_list()


def test_an_archive_updates_from_its_own_sources_only(kept, logs, history, tmp_path, monkeypatch):
    Session("m").call().write(tmp_path / "more [1]/m.jsonl")
    monkeypatch.chdir(tmp_path / "more [1]")
    rk.archive(kept, logs)
    rk.archive(kept, "*.jsonl")
    monkeypatch.chdir(history)
    Session("c").call().write(logs / "c.jsonl")
    Session("n").call().write(tmp_path / "more [1]/n.jsonl")
    assert sessions(rk.archive(kept)) == ["a", "b", "c", "m", "n"]
    shutil.rmtree(logs)
    with pytest.warns(UserWarning, match="logs: this source is gone"):
        assert sessions(rk.archive(kept)) == ["a", "b", "c", "m", "n"]


def test_an_archive_of_ones_history_stays_that_persons(kept, history, tmp_path, monkeypatch):
    assert sessions(rk.archive(kept)) == ["private"]
    Session("second").call().write(history / "second.jsonl")
    Session("theirs").call().write(tmp_path / "colleague/projects/theirs.jsonl")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "colleague"))
    assert sessions(rk.archive(kept)) == ["private", "second"]


def test_a_folder_with_no_log_is_not_remembered(kept, logs, tmp_path):
    rk.archive(kept, logs)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/todo.txt").write_text("Buy milk.")
    with pytest.raises(FileNotFoundError, match="No transcripts"):
        rk.archive(kept, tmp_path / "notes")
    assert store.read_manifest(kept).sources == [str(logs)]


def as_version_2(folder):
    manifest = store.Manifest(2, *store.read_manifest(folder)[1:3])
    (folder / "retrykit-archive.json").write_bytes(manifest.as_json())


def test_an_older_archive_of_the_whole_history_goes_on_with_it(kept, logs, history):
    rk.archive(kept)
    as_version_2(kept)
    rk.archive(kept, logs)
    Session("second").call().write(history / "second.jsonl")
    assert sessions(rk.archive(kept)) == ["a", "b", "private", "second"]


@pytest.mark.parametrize("is_in_history", [False, True])
def test_any_other_older_archive_asks_for_its_sources(kept, logs, history, is_in_history):
    source = logs.rename(history.with_name("shared-project")) if is_in_history else logs
    os.utime(history / "private.jsonl", (1, 1))
    rk.archive(kept, source)
    as_version_2(kept)
    with pytest.raises(ValueError, match="Name them once"):
        rk.archive(kept)
    rk.archive(kept, source)
    assert sessions(rk.archive(kept)) == ["a", "b"]


@pytest.mark.parametrize("named", [".", "b.jsonl"])
def test_a_mended_reader_reaches_the_files_that_still_exist(kept, logs, monkeypatch, named):
    sessions = {name: Session(name).call(error="no") for name in ("same", "grown", "cut", "gone")}

    def misread(file, read_file=parallel.read_file):
        contents = read_file(file)
        for thread in contents.threads:
            thread.calls = {key: replace(call, key=f"old {key}") for key, call in thread.calls.items()}
            thread.results = {
                k: replace(r, is_error=False, result_hash="0") for k, r in thread.results.items()
            }
        return contents

    with monkeypatch.context() as patch:
        patch.setattr(parallel, "read_file", misread)
        patch.setattr(store, "_readers", lambda: "earlier")
        rk.archive(kept, [each.write(logs / f"{name}.jsonl") for name, each in sessions.items()])
    sessions["grown"].call().write(logs / "grown.jsonl")
    (logs / "cut.jsonl").write_bytes(b"")
    (logs / "gone.jsonl").unlink()
    counts = rk.archive(kept, logs / named).sessions.filter(pl.col("session_id").is_in(list(sessions)))
    assert counts.select("session_id", "calls", "errors").rows() == [
        ("cut", 1, 0),
        ("gone", 1, 0),
        ("grown", 2, 1) if named == "." else ("grown", 1, 0),  # what is new waits for its own source
        ("same", 1, 1),
    ]


def test_no_flipped_bit_changes_the_data(kept, logs):
    whole, dice, refused = rk.archive(kept, logs), random.Random(0), set()
    manifest = kept / "retrykit-archive.json"
    flips = [(path, dice.randrange(path.stat().st_size * 8)) for path in sorted(kept.rglob("*.parquet"))]
    for path, bit in flips + [(manifest, bit) for bit in range(100, 340)]:  # its version and generation
        content = bytearray(sound := path.read_bytes())
        content[bit // 8] ^= 1 << bit % 8
        path.write_bytes(content)
        try:
            assert_same(rk.load(kept), whole)
        except ValueError:
            refused.add(path)
        path.write_bytes(sound)
    assert refused == {manifest}


def test_archives_of_reruns_written_to_one_path_load_together(tmp_path):
    *start, answer = chat("Oslo")
    for n, result in enumerate(["Error: Oslo", "Sunny"]):
        log = write_lines(tmp_path / "run.jsonl", [[*start, answer | {"content": result}]])
        os.utime(log, (n, n))
        rk.archive(tmp_path / f"run-{n}", log)
        updated = rk.archive(tmp_path / "both", log)
    assert updated.calls.height == 2
    for names in (["run-0", "run-1"], ["run-1", "run-0"], ["run-0", "run.jsonl"], ["both", "run-0", "run-1"]):
        assert_same(rk.load([tmp_path / name for name in names]), updated)


def test_an_archive_and_its_moved_sources_load_as_they_would_update(kept, tmp_path):
    rk.archive(kept, write_lines(tmp_path / "logs/run.jsonl", [chat("Oslo"), chat("Lyon")]))
    moved = (tmp_path / "logs").rename(tmp_path / "moved")
    together = rk.load(kept, moved)
    assert together.calls.height == 2
    assert_same(together, rk.archive(kept, moved))


@pytest.mark.parametrize("are_deleted", [False, True])
@pytest.mark.parametrize(("is_renamed", "calls"), [(True, 1), (False, 2)])
def test_equal_conversations_in_two_archives_are_one_only_if_renamed(
    tmp_path, is_renamed, calls, are_deleted
):
    first, second = write_lines(tmp_path / "logs/a.jsonl", [chat("Oslo")]), tmp_path / "logs/b.jsonl"
    os.utime(first, (1, 1))
    rk.archive(tmp_path / "a", first)
    rk.archive(tmp_path / "b", first.rename(second) if is_renamed else shutil.copy(first, second))
    if are_deleted:
        shutil.rmtree(tmp_path / "logs")
    for names in ("ab", "ba"):
        assert rk.load([tmp_path / name for name in names]).calls.height == calls


def test_a_lost_manifest_and_a_log_inside_an_archive_are_told_of(kept, logs):
    rk.archive(kept, logs)
    Session("c").call().write(kept / "c.jsonl")
    with pytest.warns(UserWarning, match="c.jsonl: it lies in an archive's own folder"):
        assert rk.load(kept).calls.height == 4
    for name in ("c.jsonl", "retrykit-archive.json"):
        (kept / name).unlink()
    with pytest.warns(UserWarning, match="has lost its retrykit-archive.json"):
        rk.load(kept.parent)
    with pytest.raises(FileNotFoundError, match="has lost its"):
        rk.load(kept)


def test_an_archive_inside_a_folder_is_loaded_with_it(kept, logs):
    whole = rk.archive(logs / "old", logs)
    (logs / "a.jsonl").unlink()
    assert_same(rk.load(logs), whole)
    assert_same(rk.load(logs / "**"), whole)
    with pytest.warns(UserWarning, match="old: an archive, not a source"):
        rk.archive(kept, logs)


def test_fields_and_suspect_lines_outlive_the_log(kept, tmp_path):
    *start, answer = chat("Oslo")
    text = "ok\n" * 2000 + "Traceback (most recent call last):\nKeyError: 'a'\n" + "ok\n" * 2000
    Session().call("Bash", {"command": "python a.py; cat b"}, result=text).write(tmp_path / "logs/a.jsonl")
    write_lines(tmp_path / "logs/run.jsonl", [{"reward": 0.5, "messages": [*start, answer]}])
    assert rk.archive(kept, tmp_path / "logs", infer_errors=True).calls["is_error"].sum() == 2
    shutil.rmtree(tmp_path / "logs")
    assert rk.load(kept).calls["is_error"].sum() == 0
    assert rk.load(kept, infer_errors=True).calls["error_source"].to_list() == ["inferred"] * 2
    assert rk.load(kept).label("reward").sessions["reward"].sum() == 0.5


def test_slips_touch_nothing(kept, logs):
    with pytest.raises(FileExistsError, match="goes first"):
        rk.archive(logs)
    with pytest.raises(FileNotFoundError, match="typo"):
        rk.archive(kept, logs / "typo")
    assert not kept.exists()
    assert sorted(path.name for path in logs.iterdir()) == ["a.jsonl", "b.jsonl"]


@pytest.mark.parametrize("lines_lost", [0, 2])
def test_a_mended_reader_reaches_a_file_that_moved(kept, logs, monkeypatch, lines_lost):
    def misread(file, read_file=parallel.read_file):
        contents = read_file(file)
        for thread in contents.threads:
            thread.calls = {key: replace(call, key=f"old {key}") for key, call in thread.calls.items()}
        return contents

    session = Session("c").prompt().call()
    with monkeypatch.context() as patch:
        patch.setattr(parallel, "read_file", misread)
        patch.setattr(store, "_readers", lambda: "earlier")
        rk.archive(kept, session.write(logs / "new/c.jsonl").parent.parent)
    (logs / "new/c.jsonl").unlink()
    del session.records[len(session.records) - lines_lost :]
    session.write(logs / "archived/c.jsonl")
    assert rk.archive(kept).calls.filter(session_id="c").height == 1
