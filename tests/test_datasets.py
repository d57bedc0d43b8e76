import json
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import polars as pl
import pooch
import pytest

import retrykit as rk
from retrykit import datasets

CHECKOUT = Path(__file__).resolve().parents[1]
TRANSCRIPT = (CHECKOUT / "data" / "mixed-tools.jsonl").read_bytes()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "retrykit"


@pytest.fixture
def host(cache, monkeypatch):
    """Stands in for GitHub on loopback. A test sets its reply and reads what was asked."""
    host = SimpleNamespace(status=200, body=TRANSCRIPT, missing_bytes=0, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            host.asked.append(self.path)
            self.send_response(host.status)
            self.send_header("Content-Length", str(len(host.body) + host.missing_bytes))
            self.end_headers()
            self.wfile.write(host.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(datasets, "_REPOSITORY", f"http://127.0.0.1:{server.server_port}")
        yield host
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "name", ["parameter-shape", "mixed-tools", "enumeration", "simulated", "baseline", "accuracy"]
)
def test_every_data_set_is_there(name):
    assert datasets.path(name).exists()


@pytest.mark.parametrize("installed", [True, False])
def test_data_comes_from_the_wheel_or_else_the_checkout(tmp_path, installed):
    package = tmp_path.resolve() / "src" / "retrykit"
    (package / "bundled" if installed else package).mkdir(parents=True)
    shutil.copy(datasets.__file__, package)
    code = "import datasets; print(datasets.path('baseline'))"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=package, text=True)
    root = package / "bundled" if installed else tmp_path.resolve()
    assert Path(found.strip()) == root / "data" / "baseline.csv"


def test_a_wrong_name_lists_the_right_ones(host):
    with pytest.raises(ValueError, match=r"'mixed'.*mixed-tools, enumeration"):
        datasets.path("mixed")
    with pytest.raises(ValueError, match=r"'simulated'.*parameter-shape, mixed-tools\.$"):
        datasets.download("simulated")
    assert host.asked == []


@pytest.mark.parametrize(
    ("name", "commit"),
    [
        ("parameter-shape", "e451847627e4475501d383e11566b3fc212828c3"),
        ("mixed-tools", "66bd2c3513f89f0e1444acaee030b1f7743f2d0e"),
    ],
)
def test_download_fetches_the_pinned_commit_once(host, cache, name, commit):
    path = datasets.download(name)
    assert path.read_bytes() == TRANSCRIPT
    assert files_in(cache) == [path] == [datasets.download(name)]
    assert host.asked == [f"/{commit}/fixtures/sanitized/retry-rate-{name}.jsonl"]


@pytest.mark.parametrize(
    "reply", [{"status": 404}, {"missing_bytes": 100}, {"body": b"<html>Log in</html>"}, {"body": b""}]
)
def test_a_bad_reply_leaves_nothing_and_can_be_tried_again(host, cache, reply):
    vars(host).update(reply)
    with pytest.raises(OSError, match="Could not download"):
        datasets.download("mixed-tools")
    assert files_in(cache) == []
    vars(host).update(status=200, body=TRANSCRIPT, missing_bytes=0)
    assert datasets.download("mixed-tools").read_bytes() == TRANSCRIPT


def test_offline_it_points_to_the_reconstruction(cache, monkeypatch):
    with socket.socket() as closed:  # ours, and never listening
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(datasets, "_REPOSITORY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(OSError, match=r"check the connection.*rk\.datasets\.path\('mixed-tools'\)"):
            datasets.download("mixed-tools")
    assert files_in(cache) == []


@pytest.mark.parametrize(
    ("notebook", "name"), [("01-worked-example", "parameter-shape"), ("02-mixed-tools", "mixed-tools")]
)
def test_the_switch_runs_a_notebook_on_the_download(host, cache, monkeypatch, notebook, name):
    host.body = datasets.path(name).read_bytes()
    monkeypatch.setattr(plt, "show", plt.close)
    cells = json.loads((CHECKOUT / "notebooks" / f"{notebook}.ipynb").read_bytes())["cells"]
    switch, *rest = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert switch == "ORIGINALS = False"
    names = {"ORIGINALS": True}
    with pl.Config():  # undoes the notebook's display settings
        exec("\n".join(rest), names)
    assert files_in(cache) == [Path(path) for path in names["calls"]["path"].unique()]


def test_copy_notebooks_keeps_the_users_work(scratch_home):
    first, second, *rest = rk.copy_notebooks("~/new/folder")
    assert first.parent == scratch_home / "new" / "folder"
    assert {path.name for path in (first, second, *rest)} == {
        path.name for path in (CHECKOUT / "notebooks").glob("*.ipynb")
    }
    first.write_text("my work")
    second.unlink()
    assert rk.copy_notebooks(first.parent) == [second]
    assert first.read_text() == "my work"
    assert second.read_bytes() == (CHECKOUT / "notebooks" / second.name).read_bytes()
