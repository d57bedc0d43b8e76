"""The asserts of notebook 08 hold on awkward and on real transcripts, and fail when a recipe is wrong."""

import builtins
import json
import symtable
from datetime import UTC, datetime

import polars as pl
import pytest
from builder import Session
from cells import cells_of, is_recipe, run, run_notebook

pytestmark = pytest.mark.filterwarnings("ignore:.*corpus.problems")
RECIPES = [cell["source"] for cell in cells_of("08") if is_recipe(cell)]
NOTICE = (
    "<task-notification><task-id>b1</task-id><tool-use-id>toolu_late</tool-use-id><status>failed</status>"
    "<summary>Background command failed with exit code 1</summary></task-notification>"
)


def work(session):
    """A retry after a sibling and after a look around, a failure given up, and a call left open."""
    build = {"command": "make build"}
    session.prompt().call(input=build, error="no").call(input={"command": "ls"}, sibling=True)
    session.call(input=build, error="no").call("Read").call(input=build).call("Edit", error="no")
    return session.say().call("Edit", result=None)


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    main = work(Session())
    main.write(tmp_path / "s1.jsonl")
    resumed = Session("s2")
    resumed.records = [record | {"sessionId": "s2"} for record in main.records]
    resumed.wait(600).call().write(tmp_path / "s2.jsonl")

    work(Session(agentId="a1", isSidechain=True)).write(tmp_path / "s1/subagents/agent-a1.jsonl")
    work(Session(agentId="a2", isSidechain=True)).write(tmp_path / "agent-a2.jsonl")
    parent = Session("s3").call()
    for record in work(Session("inner")).records:
        parent.add("progress", data={"type": "agent_progress", "agentId": "a3", "message": record})
    old = work(Session("old")).records
    parent.records += [record | {"sessionId": "s3", "isSidechain": True, "parentUuid": "p"} for record in old]
    parent.write(tmp_path / "s3.jsonl")

    lines = work(Session("s4")).lines()
    lines[1], lines[2] = b"\0\0" + lines[1], lines[2][:30] + lines[2]
    (tmp_path / "s4.jsonl").write_bytes(b"".join(lines) + b"\n" + lines[3][:50])

    rest = Session("s5").use("toolu_late").answer("toolu_late", "Running in background with ID: b1")
    rest.prompt(NOTICE).use("toolu_twice").answer(
        "toolu_twice", "[Tool call skipped: a sibling failed]", True
    )
    rest.answer("toolu_twice").use("call_1").answer("call_1").use("call_1").answer("call_1", "no", True)
    rest.respond(
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "advisor", "input": {}},
        {"type": "advisor_tool_result", "tool_use_id": "srvtoolu_1", "content": {"type": "advisor_result"}},
    )
    rest.write(tmp_path / "s5.jsonl")

    rewound = Session("s6").prompt().say().prompt().call(error="no").prompt("Start over.").call()
    for before, record in zip(rewound.records, rewound.records[1:], strict=False):
        record["parentUuid"] = before["uuid"]
    rewound.records[5]["parentUuid"] = rewound.records[1]["uuid"]
    rewound.write(tmp_path / "s6.jsonl")

    Session("s7", start=datetime.now(UTC)).call(result=None).write(tmp_path / "s7.jsonl")
    (tmp_path / "history.jsonl").write_text(json.dumps({"display": "hello"}) + "\n[1]\n")
    monkeypatch.setenv("RETRYKIT_SOURCE", str(tmp_path))


def test_the_asserts_hold_on_awkward_transcripts(awkward):
    names = run_notebook("08")
    assert dict(names["known"]["why"].value_counts().rows()) == {
        "compared": 45,
        "a damaged line": 1,
        "another kind of id": 3,
        "an outcome from elsewhere": 1,
        "results that disagree": 1,
        "still running": 1,
    }
    assert names["corpus"].calls["rewound_at"].count() == 1
    assert names["unchanged"].height > 0
    assert 0 < names["by_recipe"].height < names["calls"].height


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"type": "agent_progress"', '"type": "other"'),
        ("failed.get(key))", "failed.get(key, False))"),
        ('.drop_duplicates("id")', ""),
        ("error_rate=failed.mean()", "error_rate=failed.sum() / pl.len()"),
        ('.shift().over("thread_id", order_by="seq")', ".shift()"),
        ('"literal": turn > failed_in', '"literal": turn >= failed_in'),
        ('.agg(pl.min("seq"))', '.agg(pl.max("seq") + 1)'),
        (' and message.get("model") != "<synthetic>"', ' and "tool_use" in str(message)'),
        ('record.get("isSidechain") and not agent', "False"),
        ("window=20", "window=1"),
        ('calls.drop_nulls("is_error").group_by', "calls.group_by"),
    ],
    ids=range(1, 12),
)
def test_each_recipes_assert_catches_a_slip(right, wrong, awkward):
    with pytest.raises(AssertionError) as failure:
        run_notebook("08", right, wrong)
    assert any(str(entry.path) == "<cell>" for entry in failure.traceback)


@pytest.mark.parametrize("source", RECIPES, ids=range(1, len(RECIPES) + 1))
def test_a_recipe_stands_alone(source):
    def globals_in(scope):
        own = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
        return own.union(*map(globals_in, scope.get_children()))

    names = {}
    run(source, names)
    assert globals_in(symtable.symtable(source, "<cell>", "exec")) <= {*names, *vars(builtins)}
    assert "retrykit" not in source


def test_a_glob_is_read_as_the_library_reads_it(tmp_path, monkeypatch):
    for name in ("shop/a", "shed/b", "other/c"):
        work(Session(name)).write(tmp_path / f"{name}.jsonl")
    monkeypatch.setenv("RETRYKIT_SOURCE", str(tmp_path / "sh*"))
    assert run_notebook("08")["by_recipe"].height == 14


def test_logs_that_the_first_recipes_cannot_read_are_said_to_be_unchecked(tmp_path, monkeypatch, capsys):
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c1"}]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    monkeypatch.setenv("RETRYKIT_SOURCE", str(tmp_path))
    assert run_notebook("08")["calls"].height == 1
    assert "NOT CHECKED" in capsys.readouterr().out


def test_after_a_wrong_source_no_cell_shows_the_previous_results(tmp_path, monkeypatch):
    names = run_notebook("08")
    monkeypatch.setenv("RETRYKIT_SOURCE", str(tmp_path / "missing"))
    first, *later = cells_of("08")
    with pl.Config():
        with pytest.raises(FileNotFoundError):
            run(first["source"], names)
        for cell in later:
            run(cell["source"], names)
    frames = ("paired", "in_pandas", "calls", "table", "gaps", "links")
    assert [len(names[name]) for name in frames] == [0] * len(frames)


@pytest.mark.slow
def test_giving_up_names_the_type_of_an_error_that_has_no_message():
    names = run_notebook("07")

    def get_order():
        raise names["httpx2"].ReadTimeout("")

    with pytest.raises(RuntimeError, match="Gave up after 4 attempts: ReadTimeout"):
        names["with_backoff"](get_order)()


def test_the_bootstrap_draws_sessions_and_not_calls():
    names = {}
    run(RECIPES[-1], names)
    calls = pl.DataFrame({"session_id": n // 50, "is_error": n < 500} for n in range(2000))
    rate, low, high = names["bootstrap_rate"](calls)  # 10 of 40 sessions fail throughout
    assert (rate, low, high) == pytest.approx((0.25, 0.125, 0.39), abs=0.02)


def test_the_recipes_on_real_transcripts(corpus_folder, monkeypatch):
    monkeypatch.setenv("RETRYKIT_SOURCE", str(corpus_folder / "claude-code"))
    names = run_notebook("08")
    assert (names["known"]["why"] == "compared").mean() > 0.99
    assert names["paired"].height == pytest.approx(names["calls"].height, rel=0.001)
    links = names["links"]
    assert links["retry_seq"].eq_missing(links["by_intent"]).mean() > 0.75
    assert names["by_recipe"].height == names["calls"].height
