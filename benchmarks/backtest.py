"""How much of a history's later trouble the top five causes of its earlier half hold.

    python benchmarks/backtest.py FOLDER... [--cut calls|sessions|days]

Each folder is one person's or one project's history. It is cut in two, by time. The
later half's faults and refusals are then looked up in the top five of the earlier half, under several
ways to group and to rank. A second table checks `status`: how often a cause came back.
"""

import argparse
import warnings
from pathlib import Path

import polars as pl

import retrykit as rk

TOP = 5
FEWEST = 3  # faults and refusals in each half
AT = pl.col("called_at")
BEGAN = AT.min().over("session_id")
CUTS = {
    "calls": AT.le(AT.median()),
    "sessions": BEGAN.rank("dense") <= BEGAN.n_unique() // 2,
    "days": AT.le(AT.min() + (AT.max() - AT.min()) / 2),
}


def halves(corpus, early):
    calls = rk.mark_causes(rk.mark_retries(corpus.calls)).drop_nulls("called_at")
    return calls.filter(early), calls.filter(~early)


def commonest(failures, keys):
    counts = failures.group_by(keys).len().sort("len", *keys, descending=[True] + [False] * len(keys))
    return counts.select(keys)


def shares(ranked, earlier, later):
    """For each way to choose five groups, the share of the later failures that are in them."""
    unit = pl.coalesce("program", "tool").alias("unit")
    earlier, later = (half.drop_nulls("cause").with_columns(unit) for half in (earlier, later))
    choices = {
        "causes": ranked.select("cause"),
        "by_failures": commonest(earlier, ["cause"]),
        "by_sessions": commonest(earlier.unique(["cause", "session_id"]), ["cause"]),
        "by_dollars": ranked.sort("detour_dollars", "cause", descending=True, nulls_last=True).select(
            "cause"
        ),
        "signatures": commonest(earlier, ["tool", "error_signature"]),
        "programs": commonest(earlier, ["unit", "error_class"]),
        "hindsight": commonest(later, ["cause"]),
    }
    return {
        name: later.join(top.head(TOP), on=top.columns, how="semi").height / later.height
        for name, top in choices.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--cut", choices=CUTS, default="calls", help="what each half has half of")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*corpus.problems")
    rows, statuses = [], []
    for folder in arguments.folders:
        corpus = rk.load(folder)
        earlier, later = halves(corpus, CUTS[arguments.cut])
        counts = {"earlier": earlier["cause"].count(), "later": later["cause"].count()}
        if min(counts.values()) < FEWEST:
            print(f"{folder.name} has too few dated faults and refusals: {counts}")
            continue
        ranked = rk.causes(corpus, earlier)
        rows.append({"history": folder.name, **counts, **shares(ranked, earlier, later)})
        came_back = pl.col("cause").is_in(later["cause"].drop_nulls().implode())
        statuses.append(ranked.filter(pl.col("failures") > 1).select("status", came_back=came_back))
    if not rows:
        raise SystemExit("No history has enough data.")
    table = pl.DataFrame(rows)
    mean = table.select(pl.lit("mean").alias("history"), pl.col(pl.Float64).mean())
    recurrence = pl.concat(statuses).group_by("status").agg(pl.col("came_back").sum(), causes=pl.len())
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, float_precision=2, fmt_str_lengths=40):
        print(pl.concat([table, mean], how="diagonal"), recurrence.sort("status"), sep="\n")


if __name__ == "__main__":
    main()
