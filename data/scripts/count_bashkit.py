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


def count_run(result: dict, model: str, period: str) -> tuple[dict, pl.DataFrame]:
    """The row of one task's run, and the rows of its calls."""
    trace, task = result["trace"], result["task"]["id"]
    # But for the role that they give to results, these are messages of the Messages API.
    messages = [
        message | {"role": "user"} if message["role"] == "tool_result" else message
        for message in trace["messages"]
    ]
    corpus = rk.from_messages(messages)
    names = {"session_id": f"{model}/{period}/{task}", "model": model, "period": period, "task": task}
    calls = rk.classify_errors(corpus.calls).select(
        *(pl.lit(value).alias(name) for name, value in names.items()),
        *["tool", "is_error", "error_class", "is_fault"],
    )
    run = names | {
        "passed": all(check["passed"] for check in result["score"]["results"]),
        "turns": trace["turns"],
        "calls": corpus.calls.height,
        "errors": corpus.calls["is_error"].sum(),
        "input_tokens": trace["total_input_tokens"],
        "output_tokens": trace["total_output_tokens"],
    }
    return run, calls


def count(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row per run, and a row per call."""
    reports = [json.loads(path.read_bytes()) for path in sorted(folder.glob("eval-*.json"))]
    counted = [
        count_run(result, report["model"], PERIODS[report["timestamp"][:10]])
        for report in reports
        if report["timestamp"][:10] in PERIODS
        for result in report["results"]
    ]
    if not counted:
        raise SystemExit(f"{folder} holds no eval-*.json of {' or '.join(PERIODS)}.")
    runs, calls = zip(*counted, strict=True)
    return rk.price(pl.DataFrame(runs)).with_columns(pl.col("dollars").round(6)), pl.concat(calls)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    for name, table in zip(["runs", "calls"], count(arguments.folder), strict=True):
        table.write_csv(arguments.output / f"bashkit-{name}.csv")
