import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import loky
import polars as pl
import psutil
import pytest
from builder import assert_same
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.loading import parallel

SOURCE = rk.datasets.path("simulated")
# No `__main__` guard, and thresholds low enough for the sample data to count as large.
SCRIPT = f"""
import loky, retrykit as rk
from retrykit.loading import parallel
loky.cpu_count = lambda: 2
parallel.BYTES_PER_PROCESS = parallel.BYTES_PER_BATCH = 200_000
def load(): return rk.load({str(SOURCE)!r})
"""


@pytest.fixture(scope="module")
def serial():
    return rk.load(SOURCE)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(parallel, "BYTES_PER_BATCH", 200_000)


@pytest.mark.parametrize("cores", [1, 3])
def test_all_cores_read_what_one_does(serial, small_batches, monkeypatch, cores):
    monkeypatch.setattr(parallel, "BYTES_PER_PROCESS", 200_000)
    monkeypatch.setattr(loky, "cpu_count", lambda: cores)
    assert_same(rk.load(SOURCE), serial)


@pytest.mark.slow
def test_a_script_needs_no_main_guard(serial, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT + "print(load().calls.height)")
    run = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=True)
    assert run.stdout == f"{serial.calls.height}\n"


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
@pytest.mark.slow
def test_no_worker_outlives_its_parent(name):
    stall = """
import signal, time, tqdm.auto
signal.signal(signal.SIGINT, signal.default_int_handler)
tqdm.auto.tqdm.update = lambda *_: (print("reading", flush=True), time.sleep(100))
load()
"""
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT + stall], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        assert any("LokyProcess" in " ".join(child.cmdline()) for child in children)
        parent.send_signal(getattr(signal, name))
    deadline = time.monotonic() + 60
    while (alive := list(filter(is_alive, children))) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not alive


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_worker_that_cannot_see_the_files_is_an_error(monkeypatch):
    read_file = parallel.read_file
    monkeypatch.setattr(parallel, "read_file", lambda f: read_file(f)._replace(is_transcript=None))
    with ThreadPoolExecutor(1) as pool, pytest.raises(OSError, match="same paths"):
        rk.load(SOURCE, executor=pool)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(serial, small_batches, tmp_path):
    from dask.distributed import Client, LocalCluster, WorkerPlugin

    class DiesOnce(WorkerPlugin):
        def __init__(self, marker):
            self.marker, self.started = marker, 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.started == 2 and not Path(self.marker).exists():
                Path(self.marker).touch()
                psutil.Process().kill()

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.register_plugin(DiesOnce(str(tmp_path / "died")))
        assert_same(rk.load(SOURCE, executor=client.get_executor()), serial)
        assert (tmp_path / "died").exists()
        assert_same(rk.archive(tmp_path / "kept", SOURCE, executor=client.get_executor()), serial)
        with pytest.raises(TypeError, match="get_executor"):
            rk.load(SOURCE, executor=client)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_the_fleet_of_the_docs_gives_what_one_load_does(serial, tmp_path):
    from dask.distributed import Client, LocalCluster

    page = (Path(__file__).parent.parent / "docs/scale.md").read_text("utf-8")
    names = {"rk": rk, "__name__": "__main__"}
    exec(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1], names)
    people = serial.sessions.select("session_id", person=pl.format("person-{}", pl.int_range(pl.len()) % 3))
    archives = {person: tmp_path / person for person in people["person"]}
    for (person,), turns in serial.label(people, on="session_id").turns.group_by("person"):
        rk.archive(archives[person], turns["path"].unique())
    whole = rk.load(tmp_path, infer_errors=True).label(people, on="session_id")
    split = whole.calls["called_at"].median()

    def large_load():
        parallel.BYTES_PER_PROCESS = parallel.BYTES_PER_BATCH = 200_000
        return rk.load(source).calls.height

    source, options = SOURCE, {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        rates, causes, change = names["summarise"](client, archives, split)
        assert client.submit(large_load).result() == whole.calls.height  # a worker can start no others
    assert_frame_equal(rates, rk.retry_rates(whole.calls))
    counts = rk.causes(whole, across="person").select(causes.columns).sort("cause")
    assert_frame_equal(causes, counts, check_dtypes=False)
    halves = (whole.calls.filter((pl.col("called_at") >= split) == is_after) for is_after in (False, True))
    assert_frame_equal(change, rk.compare(*halves, match="person"))
