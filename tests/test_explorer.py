import re

import polars as pl
import pytest
from builder import Session

import retrykit as rk

KEY = "sk-ant-" + "api03-" + "Zq7Xw2Lp9Rt4" * 4
PLANTED = f"<script>alert(1)</script> $x$ {KEY}"


def parts(explorer):
    grid, page = explorer.children
    return *(box.children[1] for box in grid.children), page


def labels(select):
    return [label for label, _ in select.options]


def shop():
    session = Session()
    for _ in range(3):
        session.call("Deploy", error="Interrupted by user")
    session.call("Read", {"file_path": "/a/cart.py"}, error="File does not exist.")
    session.call("Glob", {"pattern": "cart*"}).call("Read", {"file_path": "/a/src/cart.py"})
    for name in ("tax", "logo"):
        session.call("Read", {"file_path": f"/{name}"}, error="EISDIR: illegal operation on a directory")
    return session.call("Bash")


def test_from_tool_to_signature_to_episode():
    tools, signatures, episodes, page = parts(rk.explore(shop().load()))
    assert labels(tools) == ["Read: 3 faults, 3 errors", "Deploy: 0 faults, 3 errors"]
    assert labels(signatures)[0] == "2 × invalid_input: EISDIR: illegal operation on a directory"
    episodes.index = 1
    assert "0.jsonl, line 15" in page.value
    signatures.index = 1
    assert labels(episodes) == ["recovered · 0.jsonl, line 7"]
    assert re.search(r"(?s)Attempt 1.*does not exist.*Glob.*Attempt 2.*/a/src/cart\.py", page.value)
    tools.index = 1
    assert labels(signatures) == ["1 × rejected (no fault): Interrupted by user"]
    assert "Interrupted by user" in page.value


def test_own_classes_are_used():
    corpus = shop().load()
    calls = rk.classify_errors(corpus.calls, [("impatience", "Interrupted")]).to_pandas()
    assert labels(parts(rk.explore(corpus, calls))[0])[0] == "Deploy: 3 faults, 3 errors"


@pytest.mark.parametrize("session", [Session().call(), Session().say()], ids=["no errors", "no calls"])
def test_nothing_to_explore(session):
    explorer = rk.explore(session.load())
    assert "nothing to explore" in explorer.children[0].value
    assert repr(explorer).startswith("Explorer of 0 failed calls")


@pytest.mark.parametrize("padding", [0, 330, 580])
def test_transcript_text_is_masked_and_stays_text(padding):
    text = f"{'.' * padding} {PLANTED} {'.' * 2 * padding}"
    session = Session().call("Glob", {"pattern": text})
    session.call(PLANTED, {PLANTED: text, "id": "1"}, error=text).call(
        PLANTED, {PLANTED: text, "id": 1}, result=text
    )
    corpus = session.load()
    *lists, page = parts(rk.explore(corpus))
    view = rk.show_episode(corpus.calls, corpus.calls["thread_id"][0], 1)
    assert view._repr_html_() == page.value
    assert "&lt;script&gt;" in page.value
    assert "&quot;1&quot;</code>" in page.value
    assert "[masked]" in labels(lists[0])[0]
    assert "<script" not in page.value
    assert "$" not in re.sub(r"<code[^>]*>[^<]*</code>", "", page.value)  # MathJax skips code
    assert "Zq7Xw" not in str([page.value, view, *map(labels, lists)])


def test_any_attempt_finds_its_episode_and_other_calls_get_advice():
    calls = shop().load().calls
    thread = calls["thread_id"][0]
    assert rk.show_episode(calls, thread, 3) == rk.show_episode(calls, thread, 5)
    for place in [(thread, 4), ("no such thread", 3)]:
        with pytest.raises(ValueError, match=r"rk\.episodes"):
            rk.show_episode(calls, *place)


def test_a_long_episode_with_odd_inputs_and_few_columns():
    rows = {"thread_id": "t", "tool": "get", "is_error": True, "error_text": None, "input": "[1, 2"}
    calls = pl.DataFrame({"seq": range(100), "turn": range(100), **rows})
    view = rk.show_episode(calls, "t", 50)
    assert repr(view) == "get: unknown, 100 attempts (place unknown)"
    assert "88 calls not shown" in view._repr_html_()


@pytest.mark.parametrize(
    ("path", "other", "shown"),
    [
        ("/home/ann/logs/a.jsonl", "/home/ann/logs/b.jsonl", "a.jsonl"),
        ("/home/ann/logs/shop/a.jsonl", "/mnt/b.jsonl", "shop/a.jsonl"),
        ("/home/ann/logs/-home-ann-shop/a.jsonl", "/home/ann/logs/b.jsonl", "a.jsonl"),
        ("/home/ann/x/0/full.jsonl", "/home/ann/y/0/full.jsonl", "x/0/full.jsonl"),
        (r"C:\ann\shop\s1\subagents\agent-1.jsonl", r"C:\ann\b.jsonl", "s1/subagents/agent-1.jsonl"),
    ],
)
def test_paths_name_no_home_folder(path, other, shown):
    calls = shop().load().calls.with_columns(path=pl.when(seq=3).then(pl.lit(path)).otherwise(pl.lit(other)))
    assert f"({shown}, line 7)" in repr(rk.show_episode(calls, calls["thread_id"][0], 3))
