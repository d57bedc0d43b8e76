"""Checks `compare(by="cause")` on real histories: `python benchmarks/verdicts.py FOLDER... [--shuffles 5]`.

Each folder is one history. Its sessions are shuffled into halves, between which nothing changed. Then one
cause at a time is changed in the second half: its failures are made successes, or only reworded.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import retrykit as rk

NEW_WORDING = "The request was turned down because a precondition is unmet."
DERIVED = ["error_class", "is_fault", "error_signature", "cause"]
BETTER = pl.col("verdict") == "better"
IS_COMMON = (pl.col("cases") >= 10) & (pl.col("sessions") >= 5)


def halves(calls: pl.DataFrame, shuffles: int) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    """The calls cut in two at the middle call's time, and then by sessions drawn at random."""
    late = pl.col("called_at") > calls["called_at"].median()
    yield "by time", calls.filter(~late), calls.filter(late)
    sessions = calls["session_id"].unique().sort()
    for seed in range(shuffles):
        late = pl.col("session_id").is_in(sessions.sample(len(sessions) // 2, seed=seed).implode())
        yield "shuffled", calls.filter(~late), calls.filter(late)


def fixed(calls: pl.DataFrame, cause: str) -> pl.DataFrame:
    is_other = pl.col("cause").ne_missing(cause)
    return calls.with_columns(pl.col("is_error") & is_other, pl.when(is_other).then("error_text"))


def reworded(calls: pl.DataFrame, cause: str) -> pl.DataFrame:
    new = pl.when(cause=cause).then(pl.lit(NEW_WORDING))
    texts = {name: new.otherwise(name) for name in ("error_text", "suspect_text")}
    return calls.with_columns(**texts).drop(DERIVED)


def measure(corpus: rk.Corpus, shuffles: int, planted_in: int) -> pl.DataFrame:
    """A row per verdict: the `change` that was made, and the cause's earlier `cases` and `sessions`."""
    rows = []
    calls = rk.mark_causes(rk.mark_retries(corpus.calls))
    for number, (split, before, after) in enumerate(halves(calls, shuffles)):
        earlier = before.drop_nulls("cause").group_by("cause")
        counts = earlier.agg(cases=pl.len(), sessions=pl.n_unique("session_id")).sort("cause")
        trials = []
        if split == "shuffled":
            trials.append(("none", after, rk.causes(corpus, before)["cause"].head(5).to_list()))
        if number <= planted_in:
            for cause in counts.filter(pl.col("sessions") >= 3)["cause"]:
                trials.append(("fixed", fixed(after, cause), [cause]))
                if cause in after["cause"]:
                    trials.append(("reworded", reworded(after, cause), [cause]))
        for change, changed, causes in trials:
            found = rk.compare(before, changed, by="cause").filter(pl.col("cause").is_in(causes))
            later = after.group_by("cause").agg(later=pl.len())
            found = found.join(counts, on="cause").join(later, on="cause", how="left")
            rows.append(found.with_columns(change=pl.lit(change), split=pl.lit(split)))
    return pl.concat(rows)


def figures(verdicts: pl.DataFrame) -> dict[str, float]:
    """The shares of `better` that are checked. A rewording of three failures or fewer may pass unseen."""
    return {
        "none": verdicts.filter(change="none").select(BETTER.mean()).item(),
        "fixed": verdicts.filter(IS_COMMON, change="fixed", split="shuffled").select(BETTER.mean()).item(),
        "reworded": verdicts.filter(pl.col("later") > 3, change="reworded").select(BETTER.mean()).item(),
    }


def on_target(shares: dict[str, float]) -> bool:
    """The aim for fixes is 0.8. The floor allows for chance, since only some dozens are planted."""
    return shares["none"] <= 0.07 and shares["fixed"] >= 0.7 and shares["reworded"] == 0


def show(verdicts: pl.DataFrame) -> None:
    counts = {"verdicts": pl.len(), "better": BETTER.sum(), "share": BETTER.mean()}
    cases = pl.col("cases").bin_intervals([5, 10, 20], labels=["under 5", "5 to 9", "10 to 19", "20 or more"])
    planted = verdicts.filter(change="fixed")
    tables = [
        verdicts.filter(change="none").group_by("history").agg(**counts).sort("history"),
        planted.sort("cases")
        .group_by(cases, five_sessions=pl.col("sessions") >= 5, maintain_order=True)
        .agg(**counts),
        verdicts.filter(IS_COMMON | (pl.col("change") != "fixed"))
        .group_by("change", "split")
        .agg(**counts)
        .sort("change", "split"),
    ]
    with pl.Config(tbl_rows=-1, fmt_str_lengths=60, float_precision=3):
        print(*tables, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--shuffles", type=int, default=5)
    parser.add_argument(
        "--planted-in", type=int, default=4, help="how many of the shuffles get planted changes"
    )
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*corpus.problems")
    results = pl.concat(
        measure(rk.load(folder, infer_errors=True), arguments.shuffles, arguments.planted_in).with_columns(
            history=pl.lit("/".join(folder.parts[-2:]))
        )
        for folder in arguments.folders
    )
    show(results)
    if not on_target(figures(results)):
        sys.exit(f"Off target: {figures(results)}")
