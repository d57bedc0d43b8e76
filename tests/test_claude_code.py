import json

import polars as pl
import pytest
from builder import START, USAGE, Session, load
from xxhash import xxh3_64_hexdigest

import retrykit as rk


def test_real_counts(real):
    calls = real.calls
    assert (calls.height, calls["is_error"].sum(), (~calls["answered"]).sum()) == (6910, 306, 9)
    by_tool = calls.group_by("tool").agg(pl.col("is_error").sum(), pl.len()).rows_by_key("tool", unique=True)
    assert [by_tool[tool] for tool in ("Bash", "Read", "Edit")] == [(193, 2797), (34, 1385), (48, 1308)]
    assert real.problems["reason"].to_list() == ["not JSON"] * 10
    assert not calls.select("thread_id", "seq").is_duplicated().any()
    assert real.turns["calls"].sum() == calls.height


def test_real_tokens(corpus_folder):
    turns = rk.load(corpus_folder / "claude-code" / "handgemacht-ai__claude-code-log").turns
    totals = turns.select("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens").sum()
    assert totals.row(0) == (60_832, 181_363, 2_465_217, 36_970_931)


def test_every_column_of_a_call(tmp_path):
    session = Session(cwd="C:\\Users\\me\\shop").prompt()
    session.use("toolu_1", "mcp__git_hub__get", {"n": [1, "é"]})
    session.answer(
        "toolu_1", [{"type": "text", "text": "Exit code 2\nno"}], True, toolDenialKind="permission-rule"
    )
    path = session.write(tmp_path / "s.jsonl")
    assert rk.load(path).calls.row(0, named=True) == {
        "format": "claude-code",
        "path": str(path.resolve()),
        "line": 2,
        "result_line": 3,
        "project": "shop",
        "session_id": "s1",
        "thread_id": "s1",
        "agent_id": None,
        "agent_type": None,
        "parent_call_id": None,
        "seq": 0,
        "tool_seq": 0,
        "turn": 0,
        "prompt": 1,
        "call_id": "toolu_1",
        "tool": "mcp__git_hub__get",
        "server": "git_hub",
        "input": '{"n":[1,"é"]}',
        "answered": True,
        "is_error": True,
        "error_text": "Exit code 2\nno",
        "exit_code": 2,
        "denial": "permission-rule",
        "result_preview": "Exit code 2\nno",
        "result_bytes": 14,
        "result_hash": xxh3_64_hexdigest(b"Exit code 2\nno"),
        "called_at": START.replace(second=2),
        "returned_at": START.replace(second=3),
        "model": "claude-sonnet-4-5",
        "version": "2.1.150",
        "error_source": "log",
        "suspect_text": None,
        "caller": None,
        "rewound_at": None,
        "is_poll": False,
        "is_hosted": False,
        "asks_person": False,
        "cwd": "C:\\Users\\me\\shop",
        "sandbox": None,
    }


def test_long_results_keep_head_and_tail_and_hash_the_middle():
    texts = [f"head{'x' * 5000}{middle}{'x' * 5000}tail" for middle in "ab"]
    calls = Session().call(error=texts[0]).call(error=texts[1]).load().calls
    for column, length in (("error_text", 4003), ("result_preview", 403)):
        text = calls[column][0]
        assert (text[:4], text[-4:], len(text)) == ("head", "tail", length)
    assert calls["result_hash"].n_unique() == 2


def test_images_differ_by_hash_alone():
    session = Session()
    for data in ("AAAA", "BBBB"):
        session.call("Read", result=[{"type": "image", "source": {"data": data}}])
    calls = session.load().calls
    assert calls["result_preview"].to_list() == ["[image]"] * 2
    assert calls["result_hash"].n_unique() == 2


def test_absent_flag_is_success_and_no_result_is_neither():
    session = Session().call().call(result=None)
    del session.records[1]["message"]["content"][0]["is_error"]
    assert session.load().calls.select("answered", "is_error").rows() == [(True, False), (False, None)]


def test_result_before_its_call_or_in_another_file():
    first = Session().answer("toolu_1", "early", True).use("toolu_1").use("toolu_2")
    second = Session("s2").wait(-60).answer("toolu_2", "elsewhere")
    assert load(first, second).calls["result_preview"].to_list() == ["early", "elsewhere"]


def test_file_order_beats_timestamps():
    calls = Session().call("A").wait(-3600).call("B").wait(60).call("C").load().calls
    assert calls["tool"].to_list() == ["A", "B", "C"]


@pytest.mark.parametrize("outputs", [(1, 1, 90), (90, 1, 1)])
def test_a_response_over_several_lines_is_one_turn(outputs):
    session = Session().prompt()
    for n, output in enumerate(outputs):
        usage = USAGE | {"output_tokens": output, "cache_creation": {"ephemeral_1h_input_tokens": 7}}
        session.call(sibling=n > 0, usage=usage)
    turns = session.load().turns
    assert turns.select("calls", "input_tokens", "output_tokens", "cache_write_1h_tokens").rows() == [
        (3, 10, 90, 7)
    ]
    assert turns.select("requested_at", "at").row(0) == (START.replace(second=1), START.replace(second=6))


def test_api_errors_are_not_turns():
    session = Session().say(model="<synthetic>").add("system", subtype="api_error").say().say()
    session.records[-1]["isApiErrorMessage"] = True
    assert session.load().turns.height == 1


def test_only_the_person_prompts():
    session = Session().prompt().call()
    session.prompt(isMeta=True).prompt(origin={"kind": "task-notification"})
    for text in ("<local-command-stdout>", "<task-notification>", "<command-name>/clear"):
        session.prompt(text)
    session.prompt([{"type": "text", "text": "[Request interrupted by user]"}])
    session.add(
        "attachment", attachment={"type": "queued_command", "commandMode": "task-notification"}
    ).call()
    session.add("attachment", attachment={"type": "queued_command", "commandMode": "prompt"}).call()
    session.add("system", subtype="compact_boundary").prompt(isCompactSummary=True).call().call()
    turns = session.load().turns
    assert turns["prompt"].to_list() == [1, 1, 2, 2, 2]
    assert turns["after_compaction"].to_list() == [False, False, False, True, False]


def subagents(corpus):
    calls = corpus.calls.filter(pl.col("agent_id").is_not_null())
    return calls.select("thread_id", "agent_type", "parent_call_id", "tool", "seq").rows()


def parent():
    return Session().prompt().use("toolu_task", "Task", {"subagent_type": "Explore", "prompt": "Look."})


def test_subagent_file_with_notes(tmp_path):
    agent = Session(agentId="a1", isSidechain=True, cwd="/elsewhere/tree").call("Grep")
    path = agent.write(tmp_path / "s1/subagents/deep/agent-a1.jsonl")
    path.with_suffix(".meta.json").write_text(json.dumps({"agentType": "Plan", "toolUseId": "toolu_task"}))
    parent().write(tmp_path / "s1.jsonl")
    corpus = rk.load(tmp_path)
    assert subagents(corpus) == [("s1/a1", "Plan", "toolu_task", "Grep", 0)]
    assert set(corpus.calls["project"]) == {"shop"}


def test_flat_subagent_file_is_linked_by_the_parents_result():
    main = parent().answer("toolu_task", toolUseResult={"agentId": "a1"})
    corpus = load(main, Session(agentId="a1", isSidechain=True).call("Grep"))
    assert subagents(corpus) == [("s1/a1", "Explore", "toolu_task", "Grep", 0)]


def test_interleaved_sidechains_are_told_apart_by_their_parents():
    main, chains = parent(), []
    for name, task in (("x", "Look."), ("y", "Other.")):
        records = Session(name, sessionId="s1", isSidechain=True).prompt(task).call(name).call(name).records
        for record, earlier in zip(records[1:], records, strict=False):
            record["parentUuid"] = earlier["uuid"]
        chains.append(records)
    main.records += [record for pair in zip(*chains, strict=True) for record in pair]
    assert subagents(main.load()) == [
        ("s1/line_x_0", "Explore", "toolu_task", "x", 0),
        ("s1/line_x_0", "Explore", "toolu_task", "x", 1),
        ("s1/line_y_0", None, None, "y", 0),
        ("s1/line_y_0", None, None, "y", 1),
    ]


@pytest.mark.parametrize("has_own_file", [False, True])
def test_subagent_in_progress_lines_counts_once(has_own_file):
    main, agent = parent(), Session(agentId="a1", isSidechain=True).prompt().call("Grep").call("Read")
    for record in agent.records:
        inner = {key: record[key] for key in ("type", "message", "uuid", "timestamp")}
        data = {"type": "agent_progress", "agentId": "a1", "message": inner, "normalizedMessages": [inner]}
        main.add("progress", data=data, parentToolUseID="toolu_task")
    corpus = load(main, agent.say()) if has_own_file else main.load()
    assert subagents(corpus) == [
        ("s1/a1", "Explore", "toolu_task", tool, n) for n, tool in enumerate(["Grep", "Read"])
    ]
    assert corpus.turns.height == 3 + has_own_file


def test_unknown_line_types_may_have_any_shape():
    session = Session().add("novel", message=[1], data="x", version=3).call()
    session.add("progress", data={"type": "mcp_progress", "message": {"message": 5}})
    session.answer("toolu_x", toolUseResult=[1, 2])
    corpus = session.load()
    assert (corpus.calls.height, corpus.problems.height) == (1, 0)


def test_filter_keeps_whole_threads():
    corpus = load(Session("a").call("Edit").call("Read").say(), Session("b").call("Read"))
    kept = corpus.filter(pl.col("tool") == "Edit")
    assert (kept.calls["tool"].to_list(), kept.turns["thread_id"].to_list()) == (["Edit", "Read"], ["a"] * 3)
    assert corpus.filter(pl.col("tool") == "Nothing").calls.schema == corpus.calls.schema
