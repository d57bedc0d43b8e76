import json
import re

import polars as pl
import pytest
from builder import Session

import retrykit as rk
from retrykit.views.call_text import differences, main_argument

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
        session.call("Draw", {"file_path": f"/{name}"}, error="Error: the pen is out of ink")
    return session.call("Bash")


def marks(markup):
    return re.findall(r"<mark[^>]*><code[^>]*>([^<]*)", markup)


def test_from_cause_to_message_to_call():
    causes, messages, calls, page = parts(rk.explore(shop().load()))
    assert [label.split(" (")[0] for label in labels(causes)] == [
        *(f"{n} × {cause}" for cause, n in rk.causes(shop().load()).select("cause", "failures").rows()),
        "3 × No fault: rejected",
    ]
    assert labels(messages) == ["2 × Draw: the pen is out of ink"]
    calls.index = 1
    assert "0.jsonl, line 15" in page.value
    causes.index = 1
    assert labels(calls) == ["Read /a/cart.py · 0.jsonl, line 7"]
    assert re.search(r"(?s)Attempt 1.*does not exist.*Glob.*Attempt 2.*/a/src/cart\.py", page.value)
    assert [mark.strip("/") for mark in marks(page.value)] == ["src"]
    causes.index = 2
    assert "Interrupted by user" in page.value


def test_every_failure_can_be_reached_also_a_refusal_and_one_deep_in_an_episode():
    session = Session()
    for n in range(20):
        error = {9: "Exit code 127\nsh: swift: command not found"}.get(n, "This command requires approval")
        session.call("Bash", {"command": "swift build"}, error=error)
    causes, _, calls, page = parts(rk.explore(session.load()))
    assert len(labels(calls)) == 19
    causes.index = 1
    assert labels(calls) == ["Bash swift build · 0.jsonl, line 19"]
    assert re.search(r"(?s)<b>Attempt 10</b> <span.*swift: command not found", page.value)
    assert page.value.count("<b>Attempt") < 12


@pytest.mark.parametrize(
    ("input", "main"),
    [
        ({"replace_all": False, "old_string": "a", "file_path": "/a.py"}, "/a.py"),
        ({"path": "/src", "pattern": "TODO"}, "TODO"),
        ({"description": "List", "cmd": "ls  -l"}, "ls -l"),
        ({"exact": True, "city": "Oslo"}, "Oslo"),
        ({}, ""),
    ],
)
def test_a_call_is_named_by_its_main_argument(input, main):
    assert main_argument(json.dumps(input)) == main


def test_a_change_is_found_in_a_long_value_and_equal_fields_are_left_out():
    text = "".join(f"line {n}\n" for n in range(20_000))
    before, after = ({"path": "a.py", "n": 1, "old": f"{text}{word}\n{text}"} for word in ("colour", "color"))
    left, right = differences(json.dumps(before), json.dumps(after | {"all": True}), most=8)
    assert list(left) == list(right) == ["path", "old", "all"]
    assert left["all"] is None
    marked = [[text for text, differs in side["old"] if differs] for side in (left, right)]
    assert marked == [["colour"], ["color"]]
    assert len(str([left, right])) < 2000


def test_the_heading_is_the_picked_call_and_a_failure_stands_beside_the_attempt_that_worked():
    session = Session()
    for name in ("cart", "carts", "cart_"):
        session.call("Read", {"file_path": f"/a/{name}.py"}, error=f"No file {name}")
    calls = rk.mark_retries(session.call("Read", {"file_path": "/a/cart2.py"}).load().calls, "next_call")
    thread = calls["thread_id"][0]
    first, last = (rk.show_episode(calls, thread, seq) for seq in (0, 3))
    assert marks(first.markup) == ["cart", "cart2"]
    assert marks(last.markup) == ["cart_", "cart2"]
    assert repr(last) == "Read: recovered, 4 attempts (0.jsonl, line 7)"

    unrecovered = rk.show_episode(rk.mark_retries(calls.head(3), "next_call"), thread, 2)
    heading = unrecovered.markup.partition("Attempt 2")[0]
    assert re.search(r"(?s)/a/cart_\.py.*line 5.*No file cart_", heading)


def test_an_inferred_failure_says_so_and_shows_its_real_head_and_tail(tmp_path):
    output = "Starting the import\n" + "a row\n" * 200 + "bash: psql: command not found\n" + "Tidied up\n"
    Session().call("Bash", {"command": "./import.sh | cat"}, result=output).write(tmp_path / "s.jsonl")
    page = parts(rk.explore(rk.load(tmp_path, infer_errors=True)))[-1].value
    assert re.search(r"(?s)was inferred.*psql: command not found.*Starting the import.*Tidied up", page)


def test_nobody_is_named():
    mail = {"file_path": "/Users/annlee/to/bo.ek@example.org"}
    session = Session().call("Read", mail, error="No \u202e/Users/annlee/to").call("Read", mail)
    *lists, page = parts(rk.explore(session.load()))
    shown = str([page.value, *map(labels, lists)])
    assert "~/to/[e-mail]" in shown
    assert not re.search(r"annlee|bo\.ek|u202e", shown)


def test_own_classes_are_used():
    corpus = shop().load()
    calls = rk.classify_errors(corpus.calls, [("impatience", "Interrupted")]).to_pandas()
    assert re.match("3 × Deploy.*impatience", labels(parts(rk.explore(corpus, calls))[0])[0])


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
    assert "&#34;1&#34;</code>" in page.value
    assert "[masked]" in labels(lists[1])[0]
    assert "<script" not in page.value
    assert "$" not in re.sub(r"<code[^>]*>[^<]*</code>", "", page.value)  # MathJax skips code
    assert "Zq7Xw" not in str([page.value, view, *map(labels, lists)])


def test_any_attempt_finds_its_episode_and_other_calls_get_advice():
    calls = shop().load().calls
    thread = calls["thread_id"][0]
    assert marks(rk.show_episode(calls, thread, 3).markup) == marks(rk.show_episode(calls, thread, 5).markup)
    for place in [(thread, 4), ("no such thread", 3)]:
        with pytest.raises(ValueError, match=r"rk\.episodes"):
            rk.show_episode(calls, *place)


def test_a_long_episode_with_odd_inputs_and_few_columns():
    rows = {"thread_id": "t", "tool": "get", "is_error": True, "error_text": None, "input": "[1, 2"}
    calls = pl.DataFrame({"seq": range(100), "turn": range(100), **rows})
    view = rk.show_episode(calls, "t", 50)
    assert repr(view) == "get: unknown, 100 attempts (place unknown)"
    assert "41 calls not shown" in view._repr_html_()


def test_paths_are_relative_to_what_was_loaded(tmp_path):
    shop().write(tmp_path / "x" / "0" / "full.jsonl")
    Session("other").call().write(tmp_path / "y" / "0" / "full.jsonl")
    corpus = rk.load(tmp_path)
    *_, calls, page = parts(rk.explore(corpus))
    assert labels(calls)[0].endswith("· x/0/full.jsonl, line 13")
    assert str(tmp_path) not in page.value
    thread = corpus.calls.filter("is_error")["thread_id"][0]
    assert "(x/0/full.jsonl, line 7)" in repr(rk.show_episode(corpus.calls, thread, 3))
