"""The files in data/ are what data/README.md says, and what their scripts make."""

import csv
import json
import runpy
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path

import polars as pl
import pytest
from builder import Session
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.analysis.stats.rates import PUBLIC_HIGHEST
from retrykit.wordings import SLIPS

SCRIPTS = Path(__file__).resolve().parents[1] / "data" / "scripts"
ARTICLE = ["parameter-shape", "mixed-tools"]
SEARCH, FIXED_ON = "mcp__tracker__search_issues", datetime(2026, 8, 3, tzinfo=UTC)
CANNOT_OPEN = "python: can't open file '/shop/b.py': [Errno 2] No such file or directory"
WRONG_TYPE = (
    "InputValidationError: The parameter `limit` type is expected as `number` but provided as `string`"
)


def run(script, *arguments):
    return subprocess.run([sys.executable, SCRIPTS / script, *arguments], capture_output=True, text=True)


def calls_of(name):
    return rk.load(rk.datasets.path(name)).calls


def retry_lines(calls, **options):
    return rk.mark_retries(calls, **options).filter("is_retry")["line"].to_list()


@pytest.fixture(scope="module")
def simulated():
    return rk.load(rk.datasets.path("simulated"))


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(SCRIPTS / "measure_baseline.py"))


@pytest.fixture(scope="module")
def baseline():
    return pl.read_csv(rk.datasets.path("baseline"))


@pytest.mark.parametrize(
    ("name", "lines", "model", "version", "counts"),
    [
        ("parameter-shape", 52, "claude-haiku-4-5-20251001", "2.1.158", {"Read": (1, 10), "Bash": (0, 8)}),
        (
            *("mixed-tools", 232, "claude-opus-4-7", "2.1.150"),
            {"Bash": (1, 20), "Edit": (2, 19), "Read": (0, 13), "Write": (0, 2)}
            | {"Agent": (0, 1), "AskUserQuestion": (0, 1)},
        ),
    ],
)
def test_errors_and_calls(name, lines, model, version, counts):
    corpus = rk.load(rk.datasets.path(name))
    table = corpus.calls.group_by("tool").agg(pl.col("is_error").sum(), pl.len())
    assert {tool: (errors, calls) for tool, errors, calls in table.rows()} == counts
    assert corpus.calls.select("model", "version", "answered").unique().rows() == [(model, version, True)]
    assert corpus.problems.is_empty()
    assert len(rk.datasets.path(name).read_bytes().splitlines()) == lines


def test_the_four_errors():
    failed = pl.concat(rk.classify_errors(calls_of(name)).filter("is_error") for name in ARTICLE)
    assert failed.select("result_line", "tool", "exit_code").rows() == [
        (46, "Read", None),
        (66, "Edit", None),
        (133, "Edit", None),
        (226, "Bash", 1),
    ]
    assert failed["error_class"].to_list()[:3] == ["invalid_input", "edit_mismatch", "rejected"]


@pytest.mark.parametrize(
    ("name", "intent", "next_call", "next_turn", "literal", "repeat"),
    [
        ("parameter-shape", [47], [47], [47], {"Read": 2}, (9, 8)),
        ("mixed-tools", [77, 228], [77, 147, 228], [228], {"Edit": 16, "Bash": 1}, (28, 27)),
        ("enumeration", [], [], [], {}, (4, 4)),
    ],
)
def test_each_rule_on_the_reconstructions(name, intent, next_call, next_turn, literal, repeat):
    calls = calls_of(name)
    assert retry_lines(calls) == intent
    assert retry_lines(calls, rule="next_call") == next_call
    assert retry_lines(calls, rule="next_call", within=1) == next_turn
    assert (
        dict(rk.mark_retries(calls, rule="literal").filter("is_retry")["tool"].value_counts().rows())
        == literal
    )
    assert rk.compare_rules(calls).filter(rule="repeat").select("retries", "after_no_error").row(0) == repeat


@pytest.mark.parametrize("name", ARTICLE)
def test_reconstructions_hold_the_facts_of_every_line(corpus_folder, name):
    with (corpus_folder.parent / "article" / f"{name}.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    records = map(json.loads, rk.datasets.path(name).read_bytes().splitlines())
    targets = []
    for row, record in zip(rows, records, strict=True):
        message = record.get("message", {})
        content, usage = message.get("content", []), message.get("usage", {})
        blocks = [{"type": "prompt"}] if isinstance(content, str) else content
        uses = [block for block in blocks if block["type"] == "tool_use"]
        results = [block for block in blocks if block["type"] == "tool_result"]
        ids = [use["id"] for use in uses] + [result["tool_use_id"] for result in results]
        found = {
            "type": record["type"],
            "timestamp": record.get("timestamp", ""),
            "message_id": message.get("id", "")[-6:],
            "block": ";".join(block["type"] for block in blocks),
            "tool_use_id": ";".join(call_id[-6:] for call_id in ids),
            "is_error": ";".join(str(result.get("is_error", "absent")).lower() for result in results),
            "input_tokens": usage.get("input_tokens", ""),
            "cache_creation": usage.get("cache_creation_input_tokens", ""),
            "cache_read": usage.get("cache_read_input_tokens", ""),
            "output_tokens": usage.get("output_tokens", ""),
        }
        assert {key: str(value) or "-" for key, value in found.items()} == {key: row[key] for key in found}
        if uses:
            assert [use["name"] for use in uses] == row["tool"].split(";")
            targets += zip(row["target"].split(";"), (use["input"] for use in uses), strict=True)
    for (one, given), (other, also) in combinations(targets, 2):
        same_subject = all(given.get(key) == also.get(key) for key in ("file_path", "command", "prompt"))
        assert same_subject == (one.split()[0] == other.split()[0])
        if not {"old_string", "content"} & (given.keys() | also.keys()):
            assert (given == also) == (one == other)


def test_the_script_makes_the_reconstructions(corpus_folder, tmp_path):
    run("reconstruct.py", corpus_folder.parent / "article", "--output", tmp_path).check_returncode()
    for name in [*ARTICLE, "enumeration"]:
        assert (tmp_path / f"{name}.jsonl").read_bytes() == rk.datasets.path(name).read_bytes()


def test_the_script_makes_the_simulated_corpus_to_the_byte(tmp_path):
    def contents(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.json*")}

    run("simulate.py", "--output", tmp_path).check_returncode()
    assert contents(tmp_path) == contents(rk.datasets.path("simulated"))
    assert 0 < sum(map(len, contents(tmp_path).values())) < 3_000_000
    assert "already holds sessions" in run("simulate.py", "--output", tmp_path, "--seed", "1").stderr


def test_the_simulated_corpus_says_what_it_is_and_loads_whole(simulated):
    calls = simulated.calls
    assert calls["project"].str.starts_with("simulated-").all()
    assert calls["session_id"].n_unique() == 95
    assert set(calls.drop_nulls("agent_id")["agent_type"]) == {"Explore", "general-purpose"}
    assert simulated.problems.is_empty()
    assert not rk.price(simulated.turns)["dollars"].has_nulls()


def test_compare_finds_the_planted_fix_and_nothing_else(simulated):
    calls, is_before = rk.mark_retries(simulated.calls), pl.col("called_at") < FIXED_ON
    before, after = calls.filter(is_before), calls.filter(~is_before)
    assert (set(before["version"]), set(after["version"])) == ({"2.1.199"}, {"2.1.220"})
    changed = rk.compare(before, after).filter(pl.col("verdict").is_in(["better", "worse"]))
    assert changed.select("tool", "verdict").rows() == [(SEARCH, "better")]


def test_a_first_report_has_subjects_triggers_and_a_fix_to_find(simulated):
    first = rk.causes(simulated).filter("worth_making").head(6)
    assert {"`id` is a number", "`schema` is absent"} <= set(first["trigger"])
    assert "`id` is a number" in first["trigger"].head(5)  # the report shows five
    assert "Program not found: python" in first["cause"]
    calls, is_before = simulated.calls, pl.col("called_at") < FIXED_ON
    changes = rk.compare(calls.filter(is_before), calls.filter(~is_before), by="cause")
    moved = changes.filter(pl.col("verdict").is_in(["better", "worse"]))
    assert moved["cause", "verdict"].rows() == [(first["cause"][0], "better")]
    assert "created_after" in first["cause"][0]


def test_the_release_tool_is_only_ever_refused(simulated):
    failed = rk.classify_errors(simulated.calls).filter("is_error", tool="mcp__deploy__release")
    assert set(failed["error_class"]) == {"rejected"}


def test_only_the_planted_sessions_are_stuck(simulated):
    flagged = {thread.split("/")[0] for thread in rk.diagnose(simulated, "all")["thread_id"]}
    assert flagged == set(simulated.calls.filter(project="simulated-stuck")["session_id"])


def test_the_baseline_holds_ten_histories_and_no_transcript_text(baseline):
    sizes = baseline.group_by("format").agg(pl.n_unique("source", "session"), pl.sum("calls"))
    assert sorted(sizes.rows()) == [("claude-code", 7, 832, 65_708), ("codex", 3, 126, 16_953)]
    assert baseline.select(pl.col(pl.String)).columns == ["source", "tool", "format"]
    assert baseline["tool"].str.contains(r"^([\w.:-]+|\(garbled\))$").all()


def test_the_range_of_each_slip_is_the_baselines(script, baseline):
    assert script["slip_ranges"](baseline) == SLIPS


def test_the_notes_thresholds_are_the_baselines(baseline):
    ran = pl.sum("calls") - pl.sum("unknown") - pl.sum("stopped")
    rates = baseline.group_by("tool", "source", "format").agg(rate=pl.sum("faults") / ran)
    for tool, highest in PUBLIC_HIGHEST.items():
        of_tool = rates.filter(tool=tool)["rate"]
        assert len(of_tool) == 7
        assert highest - 0.001 < of_tool.max() <= highest


def test_the_baseline_equals_a_fresh_measurement(script, corpus_folder, baseline):
    histories = corpus_folder.parent / "histories"
    if not histories.is_dir():
        pytest.skip("needs the public histories beside the corpus")
    measured = script["measure"](histories / "claude-code", histories / "codex")
    assert_frame_equal(measured, baseline, check_dtypes=False)


def test_slips_count_inferred_errors_and_the_articles_counts_do_not(script, tmp_path):
    session = Session("s1")
    session.call("Read", {"file_path": "a.py"}, error="File does not exist.")
    session.call("Bash", {"command": "python b.py | tail"}, result=CANNOT_OPEN)
    session.call("Read", {"file_path": "c.py", "limit": "9"}, error=WRONG_TYPE)
    session.call("Read> private words", error="No such tool available")
    session.write(tmp_path / "shop" / "s1.jsonl")
    Session("s2").call("Read").write(tmp_path / "calm" / "s2.jsonl")
    counts = script["measure"](tmp_path)
    assert counts.filter(source="shop")[
        "tool", "errors", "inferred", "wrong_type", "slip: wrong path"
    ].rows() == [
        ("(garbled)", 1, 0, 0, 0),
        ("Bash", 0, 1, 0, 1),
        ("Read", 2, 0, 1, 1),
    ]
    assert script["slip_ranges"](counts)["wrong path"] == [0, 500]


def test_measuring_ones_own_folder(tmp_path):
    main, subagent = Session("s1"), Session("s1", agentId="a1")
    main.call("Read", {"file_path": "private/a.py"}, error="File does not exist.")
    main.call("Read", {"file_path": "private/src/a.py"}).call("Read", {"file_path": "b"}, result=None)
    main.call("Edit", {"file_path": "b"}, error="No.").records[-1]["toolDenialKind"] = "user-rejected"
    for number in (1, 2, 3):
        subagent.call("Read", {"file_path": f"chapter-{number}.md"})
    main.write(tmp_path / "logs" / "team" / "s1.jsonl")
    subagent.write(tmp_path / "logs" / "team" / "s1" / "subagents" / "agent-a1.jsonl")
    Session("s2").call("Bash").write(tmp_path / "logs" / "s2.jsonl")
    printed = run("measure_baseline.py", tmp_path / "logs", tmp_path / "counts.csv").stdout
    assert tomllib.loads(printed)["slips"].keys() == SLIPS.keys()
    table = pl.read_csv(tmp_path / "counts.csv")
    columns = ["calls", "unknown", "stopped", "errors", "faults", "next_call", "repeat", "subagent_runs"]
    assert table.select("source", "session", "tool", *columns).rows() == [
        ("logs", 1, "Bash", 1, 0, 0, 0, 0, 0, 0, 0),
        ("team", 2, "Edit", 1, 0, 1, 1, 0, 0, 0, 0),
        ("team", 2, "Read", 6, 1, 0, 1, 1, 1, 4, 1),
    ]
