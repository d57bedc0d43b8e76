"""What strict nbval, which runs the notebooks, does not see."""

import json
import re
import shutil
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import httpx2
import polars as pl
import pooch
import pytest
from builder import Session
from cells import is_recipe, run, run_notebook, source_with

import retrykit as rk

NOTEBOOKS = sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb"))


@contextmanager
def serving(handler):
    with socketserver.TCPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_cell_is_short_and_was_run_in_order(path):
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert all(len(cell["source"]) <= (30 if is_recipe(cell) else 15) for cell in cells)
    assert not [output for cell in cells for output in cell["outputs"] if output.get("name") == "stderr"]


@pytest.mark.slow
def test_nbval_fails_when_a_stored_number_is_changed(tmp_path):
    notebook = json.loads(NOTEBOOKS[0].read_bytes())
    outputs = (output.get("data", {}) for cell in notebook["cells"] for output in cell.get("outputs", []))
    shown = next(data for data in outputs if "47" in "".join(data.get("text/plain", "")))
    shown["text/plain"] = "".join(shown["text/plain"]).replace("47", "48")
    (tmp_path / "changed.ipynb").write_text(json.dumps(notebook))
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "changed.ipynb"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed" in run.stdout
    assert "Cell outputs differ" in run.stdout


@pytest.mark.parametrize(("number", "name"), [("01", "parameter-shape"), ("02", "mixed-tools")])
@pytest.mark.slow
def test_the_switch_for_originals_runs_on_the_download(number, name, tmp_path, monkeypatch):
    """GitHub's stand-in serves the reconstruction, with a mark by which to know it."""
    folder = tmp_path / "served" / rk.datasets._COMMITS[name] / "fixtures/sanitized"
    folder.mkdir(parents=True)
    marked = re.sub(r'("sessionId": ?")[^"]*', r"\1served", rk.datasets.path(name).read_text("utf-8"))
    (folder / f"retry-rate-{name}.jsonl").write_text(marked, "utf-8")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as address:
        monkeypatch.setattr(rk.datasets, "_REPOSITORY", address)
        names = run_notebook(number, "ORIGINALS = False", "ORIGINALS = True")
    assert set(names["calls"]["session_id"]) == {"served"}
    assert "reconstructed" not in names.get("label", "")


def assert_pasted_rules_agree(calls):
    """The cells of notebooks 02 and 03 that claim to hold on any corpus."""
    calls = calls.drop("caller", "is_poll")
    names = {"pl": pl, "calls": calls, "sessions": {"enumeration": calls}}
    for number, text in [("02", "by_hand = "), ("02", "gaps = "), ("03", "listing = ")]:
        run(source_with(number, text), names)
    for table, rules in [("by_hand", ["literal", "next_call"]), ("listing", ["repeat", "next_call"])]:
        for rule in rules:
            assert names[table][rule].equals(rk.mark_retries(calls, rule)["is_retry"])
    links = rk.mark_retries(calls, "next_call").filter("is_error").select("thread_id", seq="retry_seq")
    retries = links.join(calls, on=["thread_id", "seq"], how="left", maintain_order="left")
    assert names["gaps"]["next_turn"].equals(retries["turn"])


def test_pasted_rules_allow_for_threads_and_siblings(tmp_path):
    main = Session().call(error="no").call(sibling=True).call().call(sibling=True).call(error="no")
    main.write(tmp_path / "main.jsonl")
    Session(agentId="a1").call().call(error="no").call("Read").call().write(tmp_path / "agent-a1.jsonl")
    assert_pasted_rules_agree(rk.load(tmp_path).calls)


def test_pasted_rules_hold_on_real_transcripts(real):
    assert_pasted_rules_agree(real.calls)


@pytest.mark.slow
def test_the_command_in_notebook_03_works_as_typed(tmp_path, scratch_home):
    (scratch_home / ".claude/projects/shop").mkdir(parents=True)
    shutil.copy(rk.datasets.path("mixed-tools"), scratch_home / ".claude/projects/shop")
    text = "".join(line for cell in json.loads(NOTEBOOKS[2].read_bytes())["cells"] for line in cell["source"])
    (typed,) = re.findall(r"```ipython\n(.*?)```", text, re.DOTALL)
    command = [sys.executable, "-m", "IPython", "-c", f"import retrykit as rk\n{typed}"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert pl.read_csv(tmp_path / "my-counts.csv")["calls"].sum() == 56


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_no_notebook_sends_its_reader_to_a_python_outside_the_environment(path):
    lines = [line for cell in json.loads(path.read_bytes())["cells"] for line in cell["source"]]
    assert [line for line in lines if re.match(r"!?(python3?|pip|jupyter) ", line)] == []


THE_TOOLS_BODY = 'return service.get(f"/orders/{id}").raise_for_status().text'


@pytest.fixture(scope="module")
def agent():
    return run_notebook("07")


@pytest.mark.slow
def test_runs_saved_from_two_kernels_stay_apart(agent, tmp_path):
    for kernel in (agent, run_notebook("07")):
        for log in kernel["logs"]:
            kernel["save"](log, tmp_path)
    both = rk.load(tmp_path)
    assert both.calls.height == 2 * agent["saved"].calls.height == 32
    assert both.turns.height == 2 * agent["saved"].turns.height


@pytest.mark.slow
def test_every_experiment_uses_the_readers_tool_even_if_it_returns_nothing():
    names = run_notebook("07", THE_TOOLS_BODY, 'return ""')
    assert set(names["saved"].calls["result_preview"].drop_nulls()) == {""}


@pytest.mark.slow
def test_the_class_of_a_readers_new_error_is_shown():
    names = run_notebook("07", THE_TOOLS_BODY, 'raise FileNotFoundError("No such file or directory")')
    assert run(source_with("07", "errors = "), names)["error_class"].to_list() == ["not_found"]
    assert names["trial"](200)["error_class"].to_list() == ["not_found"]


@pytest.mark.slow
def test_a_dropped_connection_is_transient_and_a_bad_address_is_not(agent):
    class HangsUp(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(65536)

    with serving(HangsUp) as address, pytest.raises(httpx2.RemoteProtocolError) as dropped:
        httpx2.get(address, trust_env=False)
    assert agent["is_transient"](dropped.value)
    assert not agent["is_transient"](httpx2.UnsupportedProtocol("no scheme"))
