"""Score the retry rules and the error classes against labelled failures.

    python benchmarks/accuracy.py TRANSCRIPTS LABELS.tsv [--out data/accuracy.csv]

The labels have a row per failed call: `source`, `call_id`, `error_class`, and `retry_id`, the id of the
call that retried it, if one did. A link is right when `retry_seq` is that very call. Only counts are written.
"""

import argparse
from pathlib import Path

import polars as pl

import retrykit as rk
from retrykit.retries import RULES

# No row of these was read while `intent` was tuned. The error classes have since been fitted to all sources.
HELD_OUT = ["marot__spotter", "ingo-eichhorst__Irrlicht"]


def score(calls: pl.DataFrame, labels: pl.DataFrame, held_out: list[str] = HELD_OUT) -> pl.DataFrame:
    """A row per rule and sample. The classes come last, as the rule `error_class`, with only an accuracy."""
    failures = rk.classify_errors(calls.filter("is_error")).select(
        "call_id", "thread_id", "seq", found_class="error_class"
    )
    labelled = labels.select("source", "call_id", "error_class", "retry_id").join(failures, on="call_id")
    if not labels.height == labelled.height == labelled["call_id"].n_unique():
        raise ValueError(
            f"Each label must name one failed call: {labels.height} labels name {labelled.height}."
        )
    is_held_out = pl.col("source").is_in(held_out)
    samples = {
        "all": labelled,
        "tuning": labelled.filter(~is_held_out),
        "held-out": labelled.filter(is_held_out),
    }
    samples = {name: sample for name, sample in samples.items() if sample.height}

    ids = calls.select("thread_id", retry_seq="seq", found_id="call_id")
    found, wanted = pl.col("found_id"), pl.col("retry_id")
    rows = []
    for rule in RULES:
        links = rk.mark_retries(calls, rule).select("thread_id", "seq", "retry_seq")
        links = links.join(ids, on=["thread_id", "retry_seq"])
        for name, sample in samples.items():
            counts = sample.join(links, on=["thread_id", "seq"], how="left").select(
                rule=pl.lit(rule),
                sample=pl.lit(name),
                failures=pl.len(),
                labelled=wanted.count(),
                linked=found.count(),
                right=(found == wanted).sum(),
                precision=pl.when(found.count() > 0).then((found == wanted).sum() / found.count()),
                recall=pl.when(wanted.count() > 0).then((found == wanted).sum() / wanted.count()),
            )
            rows.append(counts)
    agrees = pl.col("found_class") == pl.col("error_class")
    keys = {"rule": pl.lit("error_class"), "sample": pl.lit("all")}
    rows.append(labelled.select(**keys, failures=pl.len(), right=agrees.sum(), accuracy=agrees.mean()))
    return pl.concat(rows, how="diagonal").with_columns(pl.col(pl.Float64).round(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--held-out", nargs="*", default=HELD_OUT, help="sources to report apart")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "data" / "accuracy.csv")
    arguments = parser.parse_args()
    labels = pl.read_csv(arguments.labels, separator="\t", infer_schema=False)
    scores = score(rk.load(arguments.transcripts).calls, labels, arguments.held_out)
    scores.write_csv(arguments.out)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=120):
        print(scores)


if __name__ == "__main__":
    main()
