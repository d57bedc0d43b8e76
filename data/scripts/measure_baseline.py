"""Count calls, errors, everyday slips and each rule's firings in folders of transcripts.

    python data/scripts/measure_baseline.py FOLDER [FOLDER ...] OUTPUT.csv

A source is a folder directly inside a FOLDER, and a history is a source's logs of one format. The table has
a row per history, session and tool. It holds their names, and counts. The script also prints the range of
each slip among the histories, in the form of the table [slips] of wordings.toml.
"""

import argparse
import json
from difflib import SequenceMatcher
from pathlib import Path

import polars as pl

import retrykit as rk
from retrykit.errors import IS_STOPPED
from retrykit.retries import RULES
from retrykit.wordings import REMEDIES

HISTORY = ["source", "format"]
KEYS = ["source", "session", "tool"]
SLIPS = sorted({wording.slip for wording in REMEDIES if wording.slip})
# Claude Code's words for an argument of the wrong type, the article's kind of Read error.
WRONG_TYPE = r"type is expected as `\w+` but provided as"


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


def with_slips(calls: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """Slips are counted as the report counts them, with inferred errors. All else goes by the log's flag."""
    inferred = rk.mark_causes(rk.load(folder, infer_errors=True).calls)
    inferred = inferred.select("thread_id", "seq", "slip", inferred=pl.col("error_source") == "inferred")
    return calls.join(inferred, on=["thread_id", "seq"], how="left", maintain_order="left", validate="1:1")


def flag_calls(folder: Path) -> pl.DataFrame:
    """A row per call in the folder, with a flag for each count that it adds to."""
    calls = rk.load(folder).calls
    sources = {path: source_of(path, folder.resolve()) for path in calls["path"].unique()}
    calls = with_slips(with_runs(rk.classify_errors(calls)), folder).with_columns(
        rk.mark_retries(calls, rule=rule)["is_retry"].alias(rule) for rule in RULES
    )
    after_no_error = ~pl.col("is_error").shift().fill_null(False)
    in_subagent = pl.col("agent_id").is_not_null()
    return calls.select(
        pl.col("path").replace(sources).alias("source"),
        pl.col("session_id").alias("session"),
        # A garbled call can have any text of the transcript for its tool's name.
        pl.col("tool").str.extract(r"^([\w.:-]+)$").fill_null("(garbled)"),
        pl.lit(True).alias("calls"),
        pl.col("is_error").is_null().alias("unknown"),
        IS_STOPPED.alias("stopped"),
        pl.col("is_error").alias("errors"),
        pl.col("is_fault").alias("faults"),
        *RULES,
        (pl.col("repeat", "similar") & after_no_error).name.suffix("_after_no_error"),
        pl.col("runs", "runs_with_no_error"),
        (pl.col("runs", "runs_with_no_error") & in_subagent).name.prefix("subagent_"),
        "format",
        (pl.col("is_fault") & pl.col("error_text").str.contains(WRONG_TYPE)).alias("wrong_type"),
        "inferred",
        *((pl.col("slip") == slip).alias(f"slip: {slip}") for slip in SLIPS),
    )


def measure(*folders: Path) -> pl.DataFrame:
    """A row per history, session and tool. Sessions are numbered through all the histories."""
    flags = pl.concat(map(flag_calls, folders))
    flags = flags.with_columns(session=pl.struct(*HISTORY, "session").rank("dense"))
    return flags.group_by(*KEYS, "format").sum().select(flags.columns).sort(KEYS)


def slip_ranges(baseline: pl.DataFrame) -> dict[str, list[float]]:
    """Each slip's lowest and highest rate among the histories, per 1,000 calls."""
    rates = baseline.group_by(HISTORY).agg(pl.sum("^slip: .*$") / pl.sum("calls") * 1000)
    columns = {slip: rates[f"slip: {slip}"] for slip in SLIPS}
    return {slip: [round(min(column), 2), round(max(column), 2)] for slip, column in columns.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        if not folder.is_dir():
            parser.error(f"{folder} is no folder")
    if arguments.output.is_dir():
        parser.error(f"{arguments.output} is a folder: name the CSV file to write last")
    counts = measure(*arguments.folders)
    if counts.is_empty():
        parser.error("no tool calls were found")
    counts.write_csv(arguments.output)
    print("[slips]")
    for slip, extremes in slip_ranges(counts).items():
        print(f'"{slip}" = {extremes}')
