"""Count calls, errors and each rule's firings in a folder of transcripts, by source, session and tool.

    python data/scripts/measure_baseline.py FOLDER OUTPUT.csv

A source is a folder directly inside FOLDER. The table holds the names of sources and tools, and numbers.
"""

import argparse
import json
from difflib import SequenceMatcher
from pathlib import Path

import polars as pl

import retrykit as rk
from retrykit.errors import IS_STOPPED
from retrykit.retries import RULES

KEYS = ["source", "session", "tool"]


def with_runs(calls: pl.DataFrame) -> pl.DataFrame:
    """The article's loose rule as its author's program ran it, marked on the first call of each run.

    A run is three or more calls of one tool in a row, each at least 0.8 like the one before in the first
    200 characters of its input. That program looked only at subagents; here, all threads are marked.
    """
    heads = [json.dumps(json.loads(text))[:200] for text in calls["input"]]
    repeats = rk.mark_retries(calls, rule="repeat")["is_retry"]
    goes_on = [
        repeat and SequenceMatcher(None, heads[row - 1], heads[row]).ratio() >= 0.8
        for row, repeat in enumerate(repeats)
    ]
    starts = ~pl.Series(goes_on, dtype=pl.Boolean)
    runs = pl.lit(starts) & (pl.len().over("run") >= 3)
    return calls.with_columns(run=starts.cum_sum()).with_columns(
        runs=runs, runs_with_no_error=runs & ~pl.col("is_error").any().over("run")
    )


def source_of(path: str, folder: Path) -> str:
    inside = Path(path).relative_to(folder).parts[:-1] if Path(path).is_relative_to(folder) else ()
    return inside[0] if inside else folder.name


def measure(calls: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """A row per source, session and tool, for the calls that were loaded from `folder`."""
    sources = {path: source_of(path, folder.resolve()) for path in calls["path"].unique()}
    calls = with_runs(rk.classify_errors(calls)).with_columns(
        *(rk.mark_retries(calls, rule=rule)["is_retry"].alias(rule) for rule in RULES),
        source=pl.col("path").replace(sources),
    )
    after_no_error = ~pl.col("is_error").shift().fill_null(False)
    in_subagent = pl.col("agent_id").is_not_null()
    flags = calls.select(
        "source",
        pl.struct("source", "session_id").rank("dense").alias("session"),
        "tool",
        pl.lit(True).alias("calls"),
        pl.col("is_error").is_null().alias("unknown"),
        IS_STOPPED.alias("stopped"),
        pl.col("is_error").alias("errors"),
        pl.col("is_fault").alias("faults"),
        *RULES,
        (pl.col("repeat", "similar") & after_no_error).name.suffix("_after_no_error"),
        pl.col("runs", "runs_with_no_error"),
        (pl.col("runs", "runs_with_no_error") & in_subagent).name.prefix("subagent_"),
    )
    return flags.group_by(KEYS).sum().sort(KEYS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is no folder")
    measure(rk.load(arguments.folder).calls, arguments.folder).write_csv(arguments.output)
