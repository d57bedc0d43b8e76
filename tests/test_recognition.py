"""What holds for a log of any format, however it was saved, and for files that are no logs."""

import bz2
import gzip
import io
import itertools
import json
import lzma
import tarfile
import warnings
import zipfile
from pathlib import Path

import pytest
from builder import Session
from polars.testing import assert_frame_equal
from rollout import Rollout, exited, running

import retrykit as rk
from retrykit.readers import UNKNOWN_FORMAT, File, read_file
from retrykit.readers.files import zstd


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def streamed(kind, block):
    return {"type": kind, "session_id": "run", "parent_tool_use_id": None, "message": {"content": [block]}}


ASK = {"role": "user", "content": "Is it snowing in Tromsø? ☃😀"}
ID = "call_4fQ9xk27LmZp83TbWc61Yd"
LOGS = {
    "claude-code": b"".join(Session().prompt().call().lines()),
    "stream-json": lines(
        {"type": "system", "subtype": "init", "session_id": "run"},
        streamed("assistant", {"type": "tool_use", "id": "toolu_9", "name": "Read"}),
        streamed("user", {"type": "tool_result", "tool_use_id": "toolu_9"}),
    ),
    "openai-chat": lines(
        ASK,
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "weather"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "Yes"},
    ),
    "openai-responses": lines(
        ASK,
        {"role": "assistant", "content": "I will look."},
        ASK,
        {"type": "function_call", "call_id": ID, "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": ID, "output": "Ja, i Tromsø ☃😀"},
    ),
    "codex": Rollout().prompt().call(output=running(7)).poll(7, exited(1)).text(),
    "otel": (Path(__file__).parent / "spans/pydantic-ai.otlp.jsonl").read_bytes(),
}
CALLS = dict.fromkeys(LOGS, 1) | {"codex": 2, "otel": 2}
NEWER = ["openai-responses", "codex", "otel"]


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.jsonl"):
        (tmp_path / name).write_bytes(content)
        return read_file(File(str(tmp_path / name), len(content), 0))

    return read


def formats(contents):
    return [call.format for thread in contents.threads for call in thread.calls.values()]


def results(contents):
    return [result for thread in contents.threads for result in thread.results.values()]


SAVED = {
    "UTF-16": lambda log: log.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda log: log.decode().encode("utf-16-be"),
    "gzip": gzip.compress,
    "zstd": zstd.compress,
    "UTF-16 in gzip": lambda log: gzip.compress(log.decode().encode("utf-16")),
}


@pytest.mark.parametrize("saved", SAVED)
def test_packing_and_encoding_change_nothing_under_any_name(read, saved):
    for log, name in itertools.product(LOGS.values(), ["LOG.JSONL.GZ", "output.txt"]):
        contents = read(SAVED[saved](log), name)
        assert (results(contents), contents.problems) == (results(read(log)), {})
        assert results(contents)


def test_logs_joined_in_any_order(read):
    for first, second in itertools.permutations(LOGS, 2):
        contents = read(LOGS[first] + LOGS[second])
        assert formats(contents) == [first] * CALLS[first] + [second] * CALLS[second]
        assert contents.problems == {}


def test_joined_logs_keep_their_sessions_and_lines(tmp_path):
    order = ["claude-code", "openai-chat", "stream-json", "openai-chat", "codex"]
    (tmp_path / "all.jsonl").write_bytes(b"".join(LOGS[name] for name in order))
    calls = rk.load(tmp_path).calls.sort("line").unique("session_id", maintain_order=True)
    assert calls.select("format", "line").rows() == list(zip(order, [2, 5, 8, 11, 17], strict=True))


@pytest.mark.parametrize("indent", [None, 2])
def test_joined_documents(read, indent):
    document = json.dumps(list(map(json.loads, LOGS["openai-chat"].splitlines())), indent=indent).encode()
    assert len(formats(read(document + document, "log.json"))) == 2


@pytest.mark.parametrize("format", NEWER)
def test_a_cut_at_any_byte_costs_only_the_last_line(read, format):
    log = LOGS[format]
    for size in range(1, len(log), 1 + len(log) // 150):
        whole = log[: log.rfind(b"\n", 0, size + 1) + 1]
        contents = read(log[:size])
        assert formats(contents) == formats(read(whole))
        assert bool(contents.problems) == (size > len(whole)) or format == "otel"


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress])
def test_a_cut_packed_file_is_a_problem(read, pack):
    packed = pack(LOGS["codex"])
    assert all(read(packed[:size], "log.jsonl.zst").problems for size in range(1, len(packed), 7))


@pytest.mark.parametrize("format", NEWER)
@pytest.mark.slow
def test_no_value_of_another_type_raises(read, format):
    def changed(value):
        """The value with each of its parts replaced in turn."""
        yield from (None, "x", -1, [[]], {"type": {}})
        places = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
        for place in places:
            for part in changed(value[place]):
                yield (
                    value | {place: part}
                    if isinstance(value, dict)
                    else [*value[:place], part, *value[place + 1 :]]
                )

    records = list(map(json.loads, LOGS[format].splitlines()))
    for place in {"otel": [1], "codex": [0, 1, 3, 4, 5, 6]}.get(format, [0, 3, 4]):
        for other in changed(records[place]):
            assert read(
                lines(*records[:place], other, *records[place : place + 2], records[-1])
            ).is_transcript


@pytest.mark.parametrize("format", NEWER)
def test_copies_count_once_and_an_archive_follows_a_growing_file(tmp_path, format):
    logs, parts = tmp_path / "logs", LOGS[format].splitlines(keepends=True)
    logs.mkdir()
    (logs / "a.jsonl").write_bytes(b"".join(parts[: len(parts) // 2 + 2]))
    rk.archive(tmp_path / "archive", logs)
    (logs / "a.jsonl").write_bytes(LOGS[format])
    alone = rk.load(logs)
    (logs / "b.jsonl.zst").write_bytes(zstd.compress(LOGS[format]))
    assert alone.calls.height == CALLS[format]
    for corpus in (rk.load(logs), rk.archive(tmp_path / "archive", logs)):
        assert_frame_equal(corpus.calls, alone.calls)
        assert_frame_equal(corpus.turns, alone.turns)


QUIET = {
    "notes.txt": b"A log looks like this:\n" * 20 + lines(ASK),
    "agent": b'#!/usr/bin/env python\nMESSAGES = [\n    {"role": "user", "content": "hi"},\n]\n',
    "server.log": b"[2026-01-01 10:00] INFO started\n" * 10_000,
    "events.log": lines(
        *[{"level": "info", "tool": "make", "name": "built", "trace_id": "a", "span_id": "b"}] * 2000
    ),
    "program": bytes(range(256)) * 100,
    "schema.json": lines({"properties": {"tool_calls": {"type": "array"}, "toolUse": {"type": "object"}}}),
    "tools.json": lines([{"type": "function", "name": "weather", "parameters": {}}]),
    "agent-a1.meta.json": lines({"agentType": "Explore", "toolUseId": "toolu_1"}),
    "steps.txt": b"Steps\n" * 20 + b'1. Send {"type": "tool_use"} to the API\n',
    "sales.csv.xz": lzma.compress(b"a,b\n"),
    "words.gz": gzip.compress(b"only words\n"),
}


@pytest.mark.parametrize("name", QUIET)
def test_what_is_no_log_is_passed_over(read, name):
    assert read(QUIET[name], name)[1:] == (False, [], {})


def test_a_log_after_a_banner_is_read(read):
    contents = read(b"Starting the agent\n" + LOGS["stream-json"], "run.log")
    assert (formats(contents), contents.problems) == (["stream-json"], {1: "not JSON"})


def test_a_banner_in_utf_16_may_open_with_any_sign(read):
    log = f"✓ started\n{LOGS['stream-json'].decode()}".encode("utf-16")
    assert formats(read(log, "run.log")) == ["stream-json"]


def test_messages_among_a_loggers_lines_are_told_of(read):
    prefix = b"2026-07-01 10:00:00,123 INFO agent: "
    log = (prefix + b"waiting for the model\n") * 50 + prefix + lines({"role": "tool", "tool_call_id": "a"})
    assert "other text" in read(log, "agent.log").problems[None]


@pytest.mark.parametrize("role", ["user", "assistant", "system"])
def test_a_result_under_another_role_is_told_of(read, role):
    call = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "weather"}}]}
    log = lines(ASK, call, {"role": role, "tool_call_id": "a", "content": "Sunny"})
    assert "`tool_call_id`" in read(log).problems[3]


def test_results_of_calls_that_are_only_text_are_told_of(read):
    call = {"role": "assistant", "content": '<tool_call>{"name": "weather"}</tool_call>'}
    assert "not be paired" in read(lines(ASK, call, {"role": "tool", "content": "Sunny"})).problems[3]


def test_a_document_after_other_text_is_told_of(read):
    document = json.dumps(list(map(json.loads, LOGS["openai-responses"].splitlines())), indent=1)
    assert "other text" in read(f"// a run\n{document}".encode(), "run.json").problems[None]


@pytest.mark.parametrize(
    "record",
    [
        {"contents": [{"parts": [{"functionCall": {"name": "weather", "args": {}}}]}]},
        [{"type": "ai", "data": {"tool_calls": [{"name": "weather", "args": {}}]}}],
        [{"kind": "response", "parts": [{"tool_name": "weather", "tool_call_id": "a"}]}],
        {"type": "item.completed", "item": {"type": "command_execution", "command": "ls"}},
        {"tool": "weather", "input": {}},
        {"conversations": [{"from": "function_call", "value": "{}"}]},
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "weather"}},
        {"log": json.dumps({"role": "tool", "tool_call_id": "a"}), "stream": "stdout"},
    ],
)
def test_a_log_in_another_format_is_told_of(tmp_path, record):
    (tmp_path / "log.json").write_text(json.dumps(record, indent=1))
    with warnings.catch_warnings(action="ignore"):
        assert rk.load(tmp_path).problems["reason"].to_list() == [UNKNOWN_FORMAT]


@pytest.mark.parametrize(("member", "is_told"), [("logs/A.JSONL", True), ("photo.png", False)])
def test_a_bundle_of_logs_is_to_be_unpacked(read, member, is_told):
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as bundle, tarfile.open(fileobj=tarred, mode="w:gz") as tar:
        bundle.writestr(member, "")
        tar.addfile(tarfile.TarInfo(member))
    for packed in (zipped, tarred):
        assert ("unpack it" in str(read(packed.getvalue(), "bundle").problems)) == is_told


def test_a_log_after_much_other_text_is_told_of(read):
    assert "other text" in read(b"Starting\n" * 2000 + LOGS["stream-json"], "run.log").problems[None]


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_a_log_that_is_packed_in_another_way_is_told_of(read, pack):
    assert "unpack it" in read(pack(LOGS["codex"]), "logs.tar.packed").problems[None]


@pytest.mark.parametrize("name", ["run-gpt-4.1", "agent.2026-01-01", "run.trace"])
def test_a_log_in_a_folder_may_have_an_unusual_ending(tmp_path, name):
    (tmp_path / name).write_bytes(LOGS["codex"])
    assert rk.load(tmp_path).calls.height == CALLS["codex"]


def test_an_empty_file_does_not_make_a_folder_one_of_logs(tmp_path):
    (tmp_path / ".gitkeep").touch()
    with pytest.raises(FileNotFoundError, match="No transcripts"):
        rk.load(tmp_path)
