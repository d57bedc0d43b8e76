"""Turn bashkit's published evaluation into two tables of counts and classes, with no transcript text.

    python data/scripts/count_bashkit.py FOLDER OUTPUT_FOLDER

FOLDER holds the six `eval-*.json` files of 9 and 25 February 2026 from github.com/everruns/bashkit, at
commit b7097abbfe51 (MIT licence, copyright 2024-2026 Everruns). Its authors ran and scored the tasks.
"""

import argparse
import json
from pathlib import Path

import polars as pl

import retrykit as rk

PERIODS = {"2026-02-09": "before", "2026-02-25": "after"}
NAMES = ["model", "period", "task"]


def count(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row per run, and a row per call."""
    files = [path for day in PERIODS for path in folder.glob(f"eval-*-{day}-*.json")]
    if not files:
        raise SystemExit(f"{folder} holds no eval-*.json of {' or '.join(PERIODS)}.")
    scores = pl.DataFrame(
        {
            "path": str(path.resolve()),
            "task.id": result["task"]["id"],
            "model": report["model"],
            "period": PERIODS[report["timestamp"][:10]],
            "passed": all(check["passed"] for check in result["score"]["results"]),
            "input_tokens": result["trace"]["total_input_tokens"],
            "output_tokens": result["trace"]["total_output_tokens"],
        }
        for path in files
        for report in [json.loads(path.read_bytes())]
        for result in report["results"]
    )
    corpus = rk.load(*files).label("task.id")
    runs = corpus.sessions.join(scores, on=["path", "task.id"], validate="1:1")
    runs = runs.rename({"task.id": "task"}).sort("model", "path", "task")
    calls = rk.classify_errors(corpus.calls).select(
        "session_id", "tool", "is_error", "error_class", "is_fault"
    )
    calls = runs.select("session_id", *NAMES).join(calls, on="session_id", maintain_order="left_right")
    runs = runs.select("session_id", *NAMES, "passed", "turns", "calls", "errors", "^.*_tokens$")
    runs = rk.price(runs).with_columns(pl.col("dollars").round(6))
    name = pl.concat_str(NAMES, separator="/")
    return runs.with_columns(session_id=name), calls.with_columns(session_id=name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    for name, table in zip(["runs", "calls"], count(arguments.folder), strict=True):
        table.write_csv(arguments.output / f"bashkit-{name}.csv")
