"""Whether the changes that `causes` names last, and how often chance alone gives a cause a trigger.

    python benchmarks/causes.py HISTORY...

Each HISTORY is a folder of transcripts.
"""

import sys
from pathlib import Path

import polars as pl

import retrykit as rk

SHUFFLES = 3
OUTCOME = ["is_error", "error_text", "exit_code", "denial", "error_source", "suspect_text"]


def recurrence(corpus: rk.Corpus) -> tuple[int, int]:
    """How many changes the earlier half of the calls names, at most five, and how many fail again later."""
    calls = rk.mark_causes(rk.mark_retries(corpus.calls))
    is_early = pl.col("called_at") < pl.col("called_at").median()
    named = rk.causes(corpus, calls.filter(is_early)).filter("worth_making").head(5)["cause"]
    return len(named), int(named.is_in(calls.filter(~is_early)["cause"].implode()).sum())


def triggers_by_chance(calls: pl.DataFrame, seed: int) -> tuple[int, int]:
    """With the outcomes of each tool dealt out at random: the causes that recur, and those with a trigger."""
    dealt = calls.with_columns(pl.struct(OUTCOME).shuffle(seed).over("tool").struct.unnest())
    sizes = rk.mark_causes(dealt)["cause"].drop_nulls().value_counts()["count"]
    return int((sizes >= 3).sum()), rk.triggers(dealt)["cause"].n_unique()


if __name__ == "__main__":
    rows = []
    for folder in map(Path, sys.argv[1:] or sys.exit(__doc__)):
        corpus = rk.load(folder, infer_errors=True)
        by_chance = zip(*(triggers_by_chance(corpus.calls, seed) for seed in range(SHUFFLES)), strict=True)
        rows.append((f"{folder.parent.name}/{folder.name}", *recurrence(corpus), *map(sum, by_chance)))
    table = pl.DataFrame(rows, ["history", "named", "recur", "shuffled_causes", "with_trigger"], orient="row")
    print(pl.concat([table, table.sum().fill_null("all")]).write_csv(separator="\t"))
