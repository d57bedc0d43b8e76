"""Results that a later line replaces, speech that is not the person's, and rewinds."""

import copy

import pytest
from builder import Session, load

import retrykit as rk

SKIPPED = "[Tool call skipped: the turn ended first.]"


def notice(status="failed", summary='Background command "build" failed with exit code 2', **ids):
    tags = {name.replace("_", "-"): value for name, value in ids.items()}
    tags |= {"status": status, "summary": summary}
    body = "".join(f"<{tag}>{value}</{tag}>\n" for tag, value in tags.items())
    return f"<task-notification>\n{body}</task-notification>"


def launched(name="s1"):
    session = Session(name).prompt().use("toolu_bg", id="msg_bg")
    return session.answer("toolu_bg", "Running in background", toolUseResult={"backgroundTaskId": "b1"}).say()


def queued(session, text, mode, **fields):
    note = {"type": "queued_command", "prompt": text, "commandMode": mode}
    return session.add("attachment", attachment=note, **fields)


@pytest.mark.parametrize("ids", [{"tool_use_id": "toolu_bg"}, {"task_id": "b1"}])
@pytest.mark.parametrize("is_queued", [False, True])
def test_background_work_that_failed(ids, is_queued):
    session = launched().wait(600)
    queued(session, notice(**ids), "task-notification") if is_queued else session.prompt(notice(**ids))
    corpus = session.say().load()
    call = corpus.calls.row(0, named=True)
    assert (call["is_error"], call["exit_code"], call["result_line"]) == (True, 2, 5)
    assert call["error_text"] == 'Background command "build" failed with exit code 2'
    assert (call["returned_at"] - call["called_at"]).seconds == 1, "the agent did not wait for it"
    assert corpus.turns["prompt"].to_list() == [1, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        notice("completed", "Done", task_id="b1"),
        notice("killed", "Stopped", task_id="b1"),
        notice(summary='Background command "serve" failed with exit code 143', task_id="b1"),
        notice(task_id="another"),
        notice("completed", "It printed <status>failed</status>", task_id="b1"),
        f"What does this mean? {notice(task_id='b1')}",
    ],
)
def test_background_work_that_did_not_fail(text):
    assert launched().prompt(text).load().calls["is_error"].to_list() == [False]


@pytest.mark.parametrize("has_history", [False, True])
def test_the_notice_may_be_in_a_later_session(has_history):
    later = Session("s2").wait(60)
    if has_history:
        later.records = [record | {"sessionId": "s2"} for record in launched().records]
    later.prompt(notice(tool_use_id="toolu_bg")).say()
    assert load(launched(), later).calls.select("session_id", "is_error").rows() == [("s1", True)]


def test_an_archive_learns_of_the_failure(tmp_path):
    session, file = launched(), tmp_path / "log.jsonl"
    assert rk.archive(tmp_path / "archive", session.write(file)).calls["is_error"].to_list() == [False]
    session.prompt(notice(task_id="b1")).write(file)
    assert rk.archive(tmp_path / "archive", file).calls["is_error"].to_list() == [True]


def test_a_placeholder_gives_way_to_a_real_result():
    alone = Session().prompt().use("toolu_1")
    fork = copy.deepcopy(alone).wait(60).answer("toolu_1", "done")
    fork.records = [record | {"sessionId": "s2"} for record in fork.records]
    alone.answer("toolu_1", SKIPPED, is_error=True)
    assert rk.classify_errors(alone.load().calls).select("is_error", "is_fault").rows() == [(True, False)]
    assert load(alone, fork).calls.select("session_id", "result_preview").rows() == [("s1", "done")]
    then_run = alone.answer("toolu_1", "No such file", is_error=True).load().calls
    assert then_run.select("error_text", "denial").rows() == [("No such file", None)]


def test_another_agent_is_no_person_but_may_give_the_task():
    message = '<teammate-message teammate_id="lead">Fix it.</teammate-message>'
    session = Session().prompt(message).say().prompt(message).say()
    queued(session, message, "prompt").say().prompt().say()
    assert session.load().turns["prompt"].to_list() == [1, 1, 1, 2]


def test_a_response_waits_for_the_result_that_came_after_a_queued_prompt():
    session = Session().prompt().call()
    queued(session, "Also this.", "prompt", timestamp=session.records[1]["timestamp"]).say()
    corpus = session.load()
    assert corpus.turns["requested_at"][1] == corpus.calls["returned_at"][0]


def chained(session, parents):
    """Each line follows the one before it, but for those in `parents`, by their numbers from 0."""
    for number, record in enumerate(session.records):
        parent = parents.get(number, number - 1)
        record["parentUuid"] = session.records[parent]["uuid"] if parent >= 0 else None
    return session


def three_prompts():
    return Session().prompt().call().prompt().call(error="No").call().prompt().call()


@pytest.mark.parametrize(
    ("parents", "rewound_at"),
    [
        ({}, [None] * 4),
        ({8: 2}, [None, 3, 3, None]),
        ({8: -1}, [3, 3, 3, None]),
        ({8: 2, 9: 7}, [None] * 4),  # the response goes on from the old branch
        (dict.fromkeys(range(11), -1), [None] * 4),  # a log that names no parents
    ],
)
def test_rewinds(parents, rewound_at):
    assert chained(three_prompts(), parents).load().calls["rewound_at"].to_list() == rewound_at


def test_history_written_again_is_no_rewind():
    session = chained(three_prompts(), {})
    session.records[8:8] = session.records[:8]
    assert session.load().calls["rewound_at"].to_list() == [None] * 4


def test_a_forks_rewind_hides_nothing_from_the_original():
    fork = chained(three_prompts(), {8: 2})
    original = Session()
    original.records = [record | {"sessionId": "s0"} for record in fork.records[:8]]
    assert load(original, fork).calls["rewound_at"].to_list() == [None] * 4


def test_kinds_of_call():
    session = Session().call("TaskOutput").call("AskUserQuestion")
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}}
    click = {"type": "tool_use", "id": "toolu_2", "name": "click", "toolset_name": "browser"}
    session.respond(search, click | {"caller": {"type": "code_execution_20250825", "tool_id": "srvtoolu_1"}})
    assert session.load().calls.select("is_poll", "asks_person", "is_hosted", "server", "caller").rows() == [
        (True, False, False, None, None),
        (False, True, False, None, None),
        (False, False, True, None, None),
        (False, False, False, "browser", "srvtoolu_1"),
    ]


@pytest.mark.parametrize("message_id", ["msg_1", "from-a-gateway"])
@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        ({"type": "advisor_result", "text": "Go on."}, (False, None)),
        ({"type": "advisor_tool_result_error", "error_code": "overloaded"}, (True, None)),
        ({"type": "bash_code_execution_result", "return_code": 0}, (False, None)),
        ({"type": "bash_code_execution_result", "return_code": 2}, (True, 2)),
    ],
)
def test_server_tools_in_a_transcript(message_id, content, outcome):
    session = Session().respond({"type": "server_tool_use", "id": "srvtoolu_1", "name": "x"}, id=message_id)
    session.respond({"type": "x_tool_result", "tool_use_id": "srvtoolu_1", "content": content}, id=message_id)
    corpus = session.use("toolu_2", id=message_id).answer("toolu_2").load()
    assert corpus.calls.select("is_error", "exit_code").rows() == [outcome, (False, None)]
    assert corpus.turns["calls"].to_list() == [2]


def test_a_tool_that_only_shows_files_is_not_searched_for_failures():
    text = "Error: boom\n" * 100
    calls = Session().call("Grep", result=text).call("Bash", result=text).load().calls
    assert calls["suspect_text"].is_null().to_list() == [True, False]
