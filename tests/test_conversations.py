"""Logs of API messages: other dialects, fields beside them, and history that comes back changed."""

import json
from datetime import UTC, datetime

import pytest
from builder import Session, assert_same
from polars.testing import assert_frame_equal

import retrykit as rk

ASK = {"role": "user", "content": "Look it up."}
DONE = {"role": "assistant", "content": "Done."}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "get", "input": {}}]}
FAILED = [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "No", "is_error": True}]


@pytest.mark.parametrize("role", ["user", "tool", "tool_result"])
def test_results_under_any_role(role):
    corpus = rk.from_messages([ASK, USE, {"role": role, "content": FAILED}, DONE])
    assert corpus.calls.select("format", "error_text").rows() == [("anthropic-messages", "No")]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "t1", "name": "get", "input": {}}}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "t1", "toolName": "get"}]},
        {"role": "assistant", "content": "", "toolInvocations": [{"toolName": "get"}]},
        {"role": "assistant", "content": "", "parts": [{"type": "tool-invocation"}]},
        USE,  # whose result went back as plain text
    ],
)
def test_calls_that_cannot_be_read_or_paired_are_told_of(message):
    with pytest.warns(UserWarning, match="rk.from_calls"):
        corpus = rk.from_messages([ASK, message, {"role": "user", "content": "Result: 4"}, DONE])
    assert corpus.problems["line"].to_list() == [2]


@pytest.mark.parametrize(
    "part", [{"type": "tool-get", "toolCallId": "t1"}, {"functionCall": {"name": "get"}}]
)
def test_messages_of_parts_alone_are_told_of(tmp_path, part):
    messages = [{"role": "user", "parts": [{"text": "Go."}]}, {"role": "assistant", "parts": [part]}]
    (tmp_path / "log.json").write_text(json.dumps(messages))
    with pytest.warns(UserWarning, match="rk.from_calls"):
        rk.load(tmp_path)


@pytest.mark.parametrize("rest", [[], [DONE]])
def test_a_call_that_nothing_answered_is_no_problem(rest):
    assert rk.from_messages([ASK, USE, *rest]).problems.is_empty()


def test_conversations_deep_in_a_document_keep_the_fields_around_them():
    runs = [[ASK, USE, {"role": "user", "content": FAILED}], [ASK, DONE]]
    results = [{"task": {"id": n}, "trace": {"messages": run}} for n, run in enumerate(runs)]
    corpus = rk.from_messages({"model": "m", "results": results}).label("task.id")
    assert corpus.sessions.select("task.id", "calls").sort("task.id").rows() == [(0, 1), (1, 0)]
    assert corpus.turns["model"].to_list() == ["m", "m"]
    with pytest.raises(ValueError, match="Expected a list of messages"):
        rk.from_messages({"prompts": {"greeting": {"messages": [ASK, DONE]}}})


def test_only_plain_fields_are_kept():
    record = {"reward": 1.0, "won": True, "system": "x" * 5000, "tags": ["a"], "messages": [ASK]}
    assert json.loads(rk.from_messages([record]).logged["fields"].item()) == {"reward": 1.0, "won": True}


def test_real_outcomes(corpus_folder):
    sessions = rk.load(corpus_folder / "openai-chat").label("task_id", "reward").sessions
    assert (sessions.height, sessions["task_id"].n_unique(), sessions["reward"].sum()) == (200, 50, 84)
    assert set(sessions["format"]) == {"openai-chat"}


def test_a_real_evaluation(corpus_folder):
    corpus = rk.load(corpus_folder.parent / "corpus-extra/runs/everruns__bashkit")
    assert (corpus.sessions.height, corpus.calls.height, corpus.calls["is_error"].sum()) == (222, 831, 144)


def asked(number, arguments, content="Looking."):
    call = {"id": f"call_{number}", "function": {"name": "get", "arguments": arguments}}
    return {"role": "assistant", "content": content, "tool_calls": [call]}


@pytest.mark.parametrize(
    ("arguments", "content", "calls"),
    [
        ('{"a": "\\u00e9", "b": 2}', "Looking.", 3),
        ('{"b":2,"a":"é"}', None, 3),
        ({"a": "é", "b": 2}, [{"type": "text", "text": "Looking.\n"}], 3),
        ('{"a":"other","b":2}', "Looking.", 6),
    ],
)
def test_history_sent_back_in_another_form(arguments, content, calls):
    history, requests = [ASK], []
    for number in range(3):
        response = {"choices": [{"message": asked(number, '{"a":"é","b":2}')}]}
        requests.append({"request": {"messages": history}, "response": response})
        answer = {"role": "tool", "tool_call_id": f"call_{number}", "content": "ok"}
        history = [*history, asked(number, arguments, content), answer]
    assert rk.from_messages(requests).calls.height == calls


def test_all_of_an_openai_response():
    details = {"cached_tokens": 30, "cache_write_tokens": 60}
    response = {
        "created": 1_772_323_200,
        "service_tier": "flex",
        "choices": [{"message": asked(1, "{}")}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": details},
    }
    corpus, at = rk.from_messages([ASK, response]), datetime(2026, 3, 1, tzinfo=UTC)
    columns = ["input_tokens", "cache_read_tokens", "cache_write_tokens", "service_tier", "at"]
    assert corpus.turns.select(columns).rows() == [(10, 30, 60, "flex", at)]
    assert corpus.calls["called_at"].to_list() == [at]


def test_tokens_that_are_not_logged_are_null():
    turns = Session().say(usage={"output_tokens": 7}).say(usage={"input_tokens": 3}).load().turns
    assert turns.select("input_tokens", "output_tokens").rows() == [(None, 7), (3, None)]
    assert rk.price(turns)["dollars"].to_list() == [None, None]


@pytest.mark.parametrize(("lines", "sessions"), [(8, 1), (7, 1), (6, 1), (5, 2), (4, 2)])
def test_a_transcript_and_an_api_log_of_one_run_count_once(tmp_path, lines, sessions):
    session = Session().prompt().say().prompt().call(error="No").call().say()
    messages = [{k: record["message"][k] for k in ("role", "content")} for record in session.records]
    (tmp_path / "api.json").write_text(json.dumps(messages))
    del session.records[lines:]
    session.write(tmp_path / "transcript.jsonl")
    corpus = rk.load(tmp_path)
    assert sorted(corpus.calls["is_error"]) == [False, True]
    assert (corpus.turns["calls"].sum(), corpus.sessions.height) == (2, sessions)
    assert corpus.turns.height == (3 if lines in (6, 7) else 4), "the talk after a copy is the transcript's"


def test_a_transcript_and_the_spans_of_one_session_count_once(tmp_path):
    call_id = "toolu_01Qm4Zr8Tb2Vx6Kd9Wn3Hs5"
    session = Session().prompt().use(call_id, "Read", {"file_path": "a.py", "limit": 5}).answer(call_id).say()
    alone = rk.load(session.write(tmp_path / "transcript.jsonl"))
    tool = {"tool_name": "Read", "tool_use_id": call_id, "file_path": "a.py"}
    steps = [("llm_request", {"output_tokens": 20}), ("tool", tool), ("llm_request", {"output_tokens": 20})]
    spans = [
        {
            "name": f"claude_code.{name}",
            "trace_id": "t",
            "span_id": str(n),
            "attributes": {"session.id": "s1", **more},
        }
        | {"start_time": 10**18 + 2 * n * 10**9, "end_time": 10**18 + (2 * n + 1) * 10**9}
        for n, (name, more) in enumerate(steps)
    ]
    (tmp_path / "spans.json").write_text(json.dumps(spans))
    assert rk.load(tmp_path / "spans.json").calls["call_id"].to_list() == [call_id]
    assert_same(rk.load(tmp_path), alone)


def test_a_stand_in_id_makes_no_copy_of_another_call(tmp_path):
    (tmp_path / "api.json").write_text(json.dumps([ASK, USE]))
    Session().use("toolu_1", "get", {"id": 7}).write(tmp_path / "transcript.jsonl")
    assert rk.load(tmp_path).calls.height == 2


def chat(steps, task="Look it up.", prefix="call_Xq7Lm2Rt9Zb4Kd8Wn3Hs5Vy"):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": task}]
    for step in range(steps):
        call = {"id": f"{prefix}{step}", "function": {"name": "get", "arguments": f'{{"page": {step}}}'}}
        answer = {"role": "tool", "tool_call_id": call["id"], "content": f"Page {step}"}
        messages += [{"role": "assistant", "tool_calls": [call]}, answer]
    return messages


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def request(step):
    said = json.loads(json.dumps(chat(step + 1)[-2]).replace('page\\": ', 'page\\":'))  # spaced otherwise
    usage = {"prompt_tokens": 100, "completion_tokens": step + 1}
    response = {"model": "m", "created": 1_772_323_200 + step, "usage": usage, "choices": [{"message": said}]}
    return {"request": {"messages": chat(step)}, "response": response}


def test_requests_in_files_of_their_own_count_as_in_one(tmp_path):
    requests = [request(step) for step in range(12)]
    apart = rk.load(save(tmp_path, {f"{n}.json": each for n, each in enumerate(requests)}))
    together = rk.from_messages(requests)
    assert (apart.calls.height, apart.sessions.height) == (12, 1)
    places = ["path", "line", "result_line", "session_id", "thread_id"]
    for table in ("calls", "turns"):
        assert_frame_equal(*(getattr(c, table).drop(places, strict=False) for c in (apart, together)))


def test_responses_in_files_of_their_own_count_once_and_keep_their_tokens(tmp_path):
    files = {f"{n}-{name}.json": part for n in range(4) for name, part in request(n).items()}
    del files["0-request.json"], files["3-response.json"]
    corpus = rk.load(save(tmp_path, files))
    assert corpus.turns.select("turn", "calls", "output_tokens").rows() == [(0, 1, 1), (1, 1, 2), (2, 1, 3)]
    assert (corpus.sessions.height, corpus.calls["answered"].all()) == (1, True)


@pytest.mark.parametrize(
    ("one", "other", "calls"),
    [
        (chat(2), chat(2), 2),
        ([chat(2), chat(2)], [chat(2), chat(2)], 4),
        (chat(2), chat(2, "Another task, which drew the same ids."), 4),
        (chat(2, prefix="call_"), chat(2, prefix="call_"), 4),
    ],
)
def test_chat_logs_are_copies_only_with_random_ids_and_the_same_start(tmp_path, one, other, calls):
    assert rk.load(save(tmp_path, {"a.json": one, "b.json": other})).calls.height == calls


def test_jupyters_copy_is_left_out(tmp_path):
    run = chat(2, prefix="call_")
    save(tmp_path, {"run.json": run, ".ipynb_checkpoints/run-checkpoint.json": run})
    assert rk.load(tmp_path).calls.height == rk.load(tmp_path / "**/*.json").calls.height == 2


NOTE = {"role": "system", "content": "Two steps are left."}


@pytest.mark.parametrize(
    ("messages", "calls"),
    [
        ([*chat(1), DONE, *chat(2, "Next")], [1, 2]),
        ([*chat(1)[:-1], NOTE, *chat(2, "Next")], [1, 2]),
        ([*chat(2)[:4], NOTE, *chat(2)[4:]], [2]),
        ([*chat(2)[:4], NOTE | {"role": "developer"}, ASK, *chat(2)[4:]], [2]),
    ],
    ids=["joined", "the first cut short", "a reminder", "a developer's note"],
)
def test_a_system_prompt_opens_the_next_conversation(tmp_path, messages, calls):
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, messages)))
    assert rk.load(tmp_path).sessions["calls"].to_list() == calls


def test_a_run_with_no_message_is_a_session():
    assert rk.from_messages([chat(1), []]).sessions["calls"].to_list() == [1, 0]
    runs = [{"reward": 0, "messages": []}, {"reward": 1, "messages": chat(1)}]
    assert rk.from_messages(runs).label("reward").sessions.select("reward", "calls").rows() == [
        (0, 0),
        (1, 1),
    ]
    assert rk.from_messages([]).sessions.is_empty()


@pytest.mark.parametrize(
    ("files", "sessions"),
    [
        ({"a.json": chat(1), "b.json": []}, 2),
        ({"a.json": chat(1), "b.json": {"messages": []}}, 2),
        ({"1/log.json": chat(1), "2/log.json": [], "1/errors.json": [], "2/errors.json": ["crash"]}, 2),
        ({"a.json": chat(1), "todos/b.json": []}, 1),
    ],
)
def test_an_empty_list_is_a_session_only_among_conversations(tmp_path, files, sessions):
    save(tmp_path, files)
    for corpus in (rk.load(tmp_path), rk.load(tmp_path / "**/*.json")):
        assert corpus.sessions["format"].to_list() == ["openai-chat"] * sessions


def exchange(number, task=0):
    call = {
        "id": f"call_Qw7{task}Er5{number}Ty3Ui9Op1As2Df4G",
        "function": {"name": "get", "arguments": "{}"},
    }
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": str(number)},
    ]


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("tasks", [1, 3])
@pytest.mark.parametrize(
    "as_sent",
    [
        lambda history: [ASK, *history[-4:]],
        lambda history: [ASK, *history][-6:],
        lambda history: [
            ASK if len(history) < 8 else {**ASK, "content": f"{len(history)} so far"},
            *history[-6:],
        ],
        lambda history: [ASK, *history, {"role": "system", "content": f"Step {len(history)}"}],
        lambda history: [ASK, *history[-4:], {"role": "user", "content": f"Step {len(history)}"}],
    ],
)
def test_requests_that_drop_old_messages_or_end_in_a_note(tmp_path, as_sent, tasks, apart):
    requests = [
        {"messages": as_sent([message for number in range(made) for message in exchange(number, task)])}
        for made in range(1, 7)
        for task in range(tasks)
    ]
    files = (
        {f"{number:02}.json": each for number, each in enumerate(requests)} if apart else {"0.json": requests}
    )
    corpus = rk.load(save(tmp_path, files))
    assert corpus.calls["result_preview"].to_list() == list("012345") * tasks
    assert corpus.sessions.select("turns", "calls").rows() == [(6, 6)] * tasks


@pytest.mark.parametrize("apart", [False, True])
def test_a_shared_id_joins_nothing_where_ids_are_reused(tmp_path, apart):
    other = {"role": "user", "content": "Something else."}
    runs = [[ASK, *exchange(1)], [ASK, *exchange(0), *exchange(1)], [other, *exchange(1), *exchange(2)]]
    runs[0][1]["tool_calls"][0]["function"]["name"] = "put"
    runs.insert(1, [{**ASK, "content": "A third."}, *exchange(1)])
    files = {f"{number}.json": run for number, run in enumerate(runs)} if apart else {"0.json": runs}
    assert sorted(rk.load(save(tmp_path, files)).sessions["calls"]) == [1, 1, 2, 2]


def test_requests_whose_prompt_changes_each_time():
    history = [*exchange(0), *exchange(1), *exchange(2)]
    requests = [[{**ASK, "content": f"It is {hour} o'clock."}, *history[:hour]] for hour in (2, 4, 6)]
    assert rk.from_messages(requests).sessions["calls"].to_list() == [3]


def test_talk_in_shortened_requests_counts_once(tmp_path):
    history = [ASK, DONE, ASK, *exchange(0), DONE, ASK, *exchange(1), DONE, ASK, *exchange(2), *exchange(3)]
    files = {"0.json": history[:11], "1.json": history[5:13], "2.json": history[9:]}
    assert rk.load(save(tmp_path, files)).turns["calls"].to_list() == [0, 1, 0, 1, 0, 1, 1]


def test_the_agents_sdks_refusal_in_a_log_of_another_api():
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Tool execution was not approved."}
    calls = rk.from_messages([ASK, USE, {"role": "user", "content": [result]}]).calls
    assert calls.select("is_error", "denial").rows() == [(True, "user-rejected")]
