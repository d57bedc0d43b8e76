"""Score the retry rules, the error classes and inferred failures against labels.

    python benchmarks/accuracy.py FOLDER                   the whole table, written to data/accuracy.csv
    python benchmarks/accuracy.py FOLDER --by-source       `intent`, leaving out one source at a time
    python benchmarks/accuracy.py TRANSCRIPTS LABELS.tsv   your own labels

The labels have a row per failed call: `call_id`, `error_class`, and `retry_id`, the id of the call that
retried it, if one did. A link is right when `retry_seq` is that very call. Only counts are written.
FOLDER is as for inference.py. Beside this script, `failures-blind.tsv` and `retries.tsv` label more of it.
"""

import argparse
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from unittest.mock import patch

import polars as pl

import retrykit as rk
from retrykit import retries

HERE = Path(__file__).parent
HELD_OUT = "oh-my-posh|code-insights|agentv"  # `intent` was not tuned on these sources
FOUND, WANTED = pl.col("found_id"), pl.col("retry_id")
RIGHT = (FOUND == WANTED).sum()
FIGURES = {
    "failures": pl.len(),
    "labelled": WANTED.count(),
    "linked": FOUND.count(),
    "right": RIGHT,
    "precision": (RIGHT / FOUND.count()).round(3).fill_nan(None),
    "recall": (RIGHT / WANTED.count()).round(3).fill_nan(None),
}


def score(calls: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """A row per rule. The classes come last, as the rule `error_class`, with only an accuracy."""
    classes = score_classes(calls, labels, "all")
    links = score_links(calls, labels.with_columns(sample=pl.lit("all")), retries.RULES)
    return pl.concat([links, classes], how="diagonal")


def score_classes(calls: pl.DataFrame, labels: pl.DataFrame, sample: str) -> pl.DataFrame:
    failures = rk.classify_errors(calls.filter("is_error")).select("call_id", found_class="error_class")
    labelled = labels.join(failures, on="call_id")
    if not labels.height == labelled.height == labelled["call_id"].n_unique():
        raise ValueError(f"Each label must name one failed call: {labels.height} name {labelled.height}.")
    agrees = pl.col("found_class") == pl.col("error_class")
    keys = {"rule": pl.lit("error_class"), "sample": pl.lit(sample)}
    return labelled.select(**keys, failures=pl.len(), right=agrees.sum(), accuracy=agrees.mean().round(3))


def score_links(calls: pl.DataFrame, labels: pl.DataFrame, rules: Sequence[str]) -> pl.DataFrame:
    """A row per rule and `sample` of the labels."""
    scores = [
        with_links(calls, labels, rule).group_by(rule=pl.lit(rule), sample="sample").agg(**FIGURES)
        for rule in rules
    ]
    return pl.concat(table.sort("sample") for table in scores)


def with_links(calls: pl.DataFrame, labels: pl.DataFrame, rule: str) -> pl.DataFrame:
    """The labels with `found_id`, the rule's retry. A failure that the kit does not see has none."""
    ids = calls.select("thread_id", retry_seq="seq", found_id="call_id")
    links = rk.mark_retries(calls, rule).join(ids, on=["thread_id", "retry_seq"])
    return labels.join(links.select("call_id", "found_id"), on="call_id", how="left")


def labelled_calls(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """All labels of retries, each with its `sample`, and the calls of the threads that they are in."""
    from inference import load_sources  # the script beside this one; `score` works without it

    files = [
        folder / "labels/failures.tsv",
        HERE / "failures-blind.tsv",
        folder / "labels/failures-extra.tsv",
    ]
    labels = pl.concat([read(path).with_columns(file=pl.lit(path.stem)) for path in files], how="diagonal")
    part = (
        pl.when(pl.col("source").str.contains(HELD_OUT)).then(pl.lit("held-out")).otherwise(pl.lit("tuning"))
    )
    labels = labels.with_columns(pl.col("kind").fill_null("claude-code"), part=part, folder=pl.lit("corpus"))
    labels = pl.concat([labels, read(HERE / "retries.tsv")], how="diagonal")
    frames = []
    for (place, source), some in labels.group_by("folder", "source"):
        calls = (
            load_sources(folder, [source]) if place == "corpus" else rk.load(folder / place / source).calls
        )
        # A session may lie in a corpus and in a history, and is taken from where it was labelled.
        is_labelled = pl.col("call_id").is_in(some["call_id"].to_list()).any().over("thread_id")
        ids = pl.format("{} {}", pl.lit(place), pl.col("call_id")).alias("call_id")
        threads = pl.format("{} {}", pl.lit(f"{place} {source}"), "thread_id").alias("thread_id")
        # A router's calls have been given their real tool, so the old `tool_seq` no longer holds.
        frames.append(calls.filter(is_labelled).with_columns(ids, threads).drop("tool_seq"))
    calls = pl.concat(frames, how="diagonal_relaxed")
    labels = labels.with_columns(
        *(pl.format("{} {}", "folder", name).alias(name) for name in ("call_id", "retry_id")),
        sample=pl.format("{} {}", "kind", "part"),
    )
    return rk.classify_errors(calls), _without_polls(labels, calls)


def score_samples(calls: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Every rule on the first corpus, as the sample `all`; then two of them on each kind of log."""
    tables = [
        score(calls, labels.filter(file="failures")),
        score_links(calls, labels, ["intent", "next_call"]),
        score_classes(calls, labels.filter(file="failures-blind"), "second tuning"),
    ]
    return pl.concat(tables, how="diagonal_relaxed")


def score_by_source(calls: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Each tuning source, scored with the thresholds that do best on all the others."""
    labels, trials = labels.filter(part="tuning"), []
    for clear, likely, near in product((0.75, 0.65, 0.85), (0.5, 0.4, 0.6), (5, 3, 8)):
        with patch.multiple(retries, CLEAR=clear, LIKELY=likely, NEAR=near):
            trials.append(with_links(calls, labels, "intent"))
    left_out = []
    for source in labels["source"].unique():
        right_elsewhere = (FOUND.eq_missing(WANTED) & (pl.col("source") != source)).sum()
        best = max(trials, key=lambda trial: trial.select(right_elsewhere).item())
        left_out.append(best.filter(source=source))
    return pl.concat(left_out).group_by("kind").agg(**FIGURES).sort("kind")


def _without_polls(labels: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """A label on the poll that brought a long command's result is for the call that started the command."""
    place = ["thread_id", "result_line"]
    polls = calls.filter("is_poll").select(*place, poll_id="call_id")
    starts = calls.filter(~pl.col("is_poll")).join(polls, on=place)
    return labels.with_columns(
        pl.col("call_id", "retry_id").replace(dict(starts["poll_id", "call_id"].rows()))
    )


def read(labels: Path) -> pl.DataFrame:
    return pl.read_csv(labels, separator="\t", infer_schema=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("labels", type=Path, nargs="?")
    parser.add_argument("--by-source", action="store_true", help="leave out one source at a time")
    parser.add_argument("--out", type=Path, help="a CSV file to write")
    arguments = parser.parse_args()
    folder, out = arguments.transcripts, arguments.out
    if arguments.labels:
        scores = score(rk.load(folder).calls, read(arguments.labels))
    elif arguments.by_source:
        scores = score_by_source(*labelled_calls(folder))
    else:
        import inference

        tables = [score_samples(*labelled_calls(folder)), inference.score(folder)]
        scores, out = pl.concat(tables, how="diagonal_relaxed"), out or HERE.parent / "data" / "accuracy.csv"
    if out:
        scores.write_csv(out)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=120):
        print(scores)


if __name__ == "__main__":
    main()
