"""Measures the fleet of docs/scale.md: python benchmarks/fleet.py ARCHIVE [--calls 5000000]

Every simulated person has the one archive's rows, with session ids of their own. A worker loads and marks
them once, so this measures the caller, not the workers.
"""

import argparse
import math
import re
import resource
import time
from pathlib import Path

import polars as pl
from dask.distributed import Client, LocalCluster

import retrykit as rk

PAGE = (Path(__file__).parent.parent / "docs/scale.md").read_text("utf-8")
RECIPE = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--calls", type=int, default=5_000_000)
    arguments = parser.parse_args()
    times = pl.read_parquet(arguments.archive / "calls.parquet", columns=["called_at"])["called_at"]
    people = [f"person-{n}" for n in range(math.ceil(arguments.calls / len(times)))]

    names = {"rk": rk, "__name__": "__main__"}
    exec(RECIPE, names)
    slim_rows = names["slim_rows"]
    names["slim_rows"] = lambda person, rows: rows.with_columns(
        pl.col("session_id") + person, person=pl.lit(person)
    )
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        archives = dict.fromkeys(people, client.submit(slim_rows, "", arguments.archive))
        start = time.perf_counter()
        rates, causes, change = names["summarise"](client, archives, times.median())
        seconds = time.perf_counter() - start
    mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # as Linux counts it
    print(f"{rates['calls'].sum():,} calls of {len(archives)} people: {seconds:.0f} s, {mebibytes:.0f} MiB")
