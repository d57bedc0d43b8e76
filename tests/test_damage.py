"""Damage costs its own line and no more."""

import gzip
import json
import warnings

import pytest
from builder import Session
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.readers import records
from retrykit.readers.repair import MAX_DEPTH

SESSION = Session().prompt().call("Edit", {"old": 'a "{b}" \\'}, error="MARK é").call("Read", {"p": "MARK"})
LINES = SESSION.lines()
WHOLE = b"".join(LINES)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")

    def load(content, name="s.jsonl"):
        (folder / name).write_bytes(content)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            corpus = rk.load(folder / name)
        assert len(caught) == min(corpus.problems.height, 1)
        return corpus

    return load


HARMLESS = {
    "CRLF": WHOLE.replace(b"\n", b"\r\n"),
    "CR": WHOLE.replace(b"\n", b"\r"),
    "BOM": b"\xef\xbb\xbf" + WHOLE,
    "blank lines": b"\n \n" + WHOLE.replace(b"\n", b"\n\n"),
    "no last newline": WHOLE.rstrip(),
    "NULs": WHOLE.replace(b"\n", b"\n" + b"\0" * 5000),
    "two on a line": WHOLE.replace(b"\n", b"", 2),
    "not escaped": WHOLE.replace(b"\\u00e9", "é".encode()),
    "one array": json.dumps(SESSION.records, indent=2).encode(),
}


@pytest.mark.parametrize("content", HARMLESS.values(), ids=HARMLESS)
def test_harmless_forms(load, content):
    corpus = load(content)
    assert corpus.problems.is_empty()
    assert_frame_equal(
        corpus.calls.drop("line", "result_line"), load(WHOLE).calls.drop("line", "result_line")
    )


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (b"\\ud83d", "\ufffd"),
        (b"\\ude00 \\ud83d\\ude00", "\ufffd 😀"),
        (b"\xff", "\ufffd"),
        ("\u2028".encode(), "\u2028"),
        (b"\\u0000", "\0"),
    ],
)
def test_odd_characters(load, written, read):
    corpus = load(WHOLE.replace(b"MARK", written))
    assert corpus.problems.is_empty()
    assert corpus.calls["error_text"][0] == f"{read} é"
    assert json.loads(corpus.calls["input"][1]) == {"p": read}


@given(st.integers(0, len(WHOLE)))
@example(1)
@example(len(LINES[0]) + 1)
def test_a_cut_at_any_byte_costs_the_last_line(load, size):
    content = WHOLE[:size]
    whole = [line for line in content.splitlines() if line + b"\n" in LINES]
    corpus = load(content)
    assert corpus.calls.height == sum(b'"tool_use"' in line for line in whole)
    assert corpus.problems["line"].to_list() == [len(whole) + 1] * (len(content.splitlines()) - len(whole))


@given(st.integers(1, len(LINES[1]) - 2), st.sampled_from([0, 1, 3]))
def test_a_whole_record_glued_to_a_cut_one(load, size, place):
    lost = LINES[1].replace(b"toolu_", b"toolu_lost")[:size]
    corpus = load(b"".join([*LINES[:place], lost, *LINES[place:]]))
    assert corpus.calls.select("tool", "answered").rows() == [("Edit", True), ("Read", True)]
    assert corpus.problems.select("line", "reason").rows() == [
        (place + 1, "a record that is cut short or malformed")
    ]


def test_a_record_nested_in_a_cut_one_is_not_taken_for_its_own(load):
    inner = {key: SESSION.records[1][key] for key in ("type", "message")}
    line = json.dumps({"type": "progress", "data": {"type": "agent_progress", "message": inner}})
    corpus = load(LINES[0] + line[:-2].encode())
    assert (corpus.calls.height, corpus.problems.height) == (0, 1)


@given(st.integers(0, len(WHOLE)), st.binary(max_size=8))
def test_stray_bytes_never_raise(load, place, noise):
    assert load(WHOLE[:place] + noise + WHOLE[place:]).calls.height >= 1


@pytest.mark.parametrize(
    "message", [None, "text", {"content": [{"type": "tool_use"}]}, {"usage": {"input_tokens": 2**70}}]
)
def test_a_record_of_the_wrong_shape_is_a_problem(load, message):
    corpus = load(WHOLE + Session().add("assistant", message=message).lines()[0])
    assert (corpus.calls.height, corpus.problems["line"].to_list()) == (2, [6])


@pytest.mark.parametrize("start", [b'{"type":"user",\n\0\0', b'{"type":"user",\n{"type":"us\n'])
def test_a_cut_first_line_is_not_taken_for_the_start_of_a_document(load, start):
    assert load(start + WHOLE).calls["line"].to_list() == [n + start.count(b"\n") for n in (2, 4)]


def test_no_depth_of_nesting_raises(load):
    said = Session().prompt([{"type": "text", "text": "HOLE"}]).lines()[0]
    nested = (said.replace(b'"HOLE"', b"[" * depth + b"]" * depth) for depth in range(800, 1600))
    assert load(WHOLE + b"".join(nested)).calls.height == 2


def test_a_large_line_loads(load):
    calls = load(b"".join(Session().call(result="x" * 13_000_000).lines())).calls
    assert calls["result_bytes"].to_list() == [13_000_000]


def test_a_line_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE_BYTES", 1000)
    corpus = load(LINES[0] + b"x" * 5000 + b"\n" + b"".join(LINES[1:]))
    assert corpus.calls["line"].to_list() == [3, 5]
    assert corpus.problems.select("line", "reason").rows() == [(2, f"a line {records.TOO_LONG}")]


@pytest.mark.parametrize(("depth", "calls"), [(MAX_DEPTH - 1, 2), (MAX_DEPTH, 1), (1_000_000, 1)])
def test_nesting_past_the_limit_is_refused(load, depth, calls):
    corpus = load(WHOLE.replace(b'"MARK"', b"[" * depth + b"]" * depth))
    assert corpus.calls.height == calls
    assert ["levels deep" in reason for reason in corpus.problems["reason"]] == [True] * (2 - calls)


def test_gzip_whole_and_cut(load):
    packed = gzip.compress(WHOLE, compresslevel=0)
    assert load(packed, "s.jsonl.gz").calls.height == 2
    corpus = load(packed[: -len(LINES[-1])], "s.jsonl.gz")
    assert corpus.calls["answered"].to_list() == [True, False]
    assert "compressed" in corpus.problems["reason"].item()
