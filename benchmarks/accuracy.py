"""Score the retry rules, the error classes and inferred failures against labels.

    python benchmarks/accuracy.py FOLDER                   the whole table, written to data/accuracy.csv
    python benchmarks/accuracy.py TRANSCRIPTS LABELS.tsv   your own labels

The labels have a row per failed call: `source`, `call_id`, `error_class`, and `retry_id`, the id of the
call that retried it, if one did. A link is right when `retry_seq` is that very call. Only counts are written.
FOLDER holds `corpus`, `corpus-extra` and `labels`, as for inference.py.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import polars as pl

import retrykit as rk
from retrykit.retries import RULES

HERE = Path(__file__).parent
# Their labels and links were not looked at while `intent` was tuned.
HELD_OUT = [
    *("marot__spotter", "ingo-eichhorst__Irrlicht"),
    *("EntityProcess__agentv", "FSM1__cipher-box", "JanDeDobbeleer__oh-my-posh"),
]
HELD_OUT_TOOLS = (
    "^mcp__(chrome-devtools|desktop-commander|duckduckgo-search|music-analysis|opgg-mcp|painter|puppeteer)__"
)


def score(calls: pl.DataFrame, labels: pl.DataFrame, held_out: Sequence[str] = HELD_OUT) -> pl.DataFrame:
    """A row per rule and sample. The classes come last, as the rule `error_class`, with only an accuracy."""
    failures = rk.classify_errors(calls.filter("is_error")).select("call_id", found_class="error_class")
    labelled = labels.join(failures, on="call_id")
    if not labels.height == labelled.height == labelled["call_id"].n_unique():
        raise ValueError(
            f"Each label must name one failed call: {labels.height} labels name {labelled.height}."
        )
    agrees = pl.col("found_class") == pl.col("error_class")
    keys = {"rule": pl.lit("error_class"), "sample": pl.lit("all")}
    classes = labelled.select(**keys, failures=pl.len(), right=agrees.sum(), accuracy=agrees.mean().round(3))
    links = score_links(calls, labels, pl.col("source").is_in(held_out), RULES)
    return pl.concat([links, classes], how="diagonal")


def score_links(
    calls: pl.DataFrame, labels: pl.DataFrame, is_held_out: pl.Expr, rules: Sequence[str]
) -> pl.DataFrame:
    """A labelled failure that the kit does not take for one has no link."""
    samples = {"all": labels, "tuning": labels.filter(~is_held_out), "held-out": labels.filter(is_held_out)}
    ids = calls.select("thread_id", retry_seq="seq", found_id="call_id")
    found, wanted = pl.col("found_id"), pl.col("retry_id")
    right = (found == wanted).sum()
    figures = {
        "failures": pl.len(),
        "labelled": wanted.count(),
        "linked": found.count(),
        "right": right,
        "precision": (right / found.count()).round(3).fill_nan(None),
        "recall": (right / wanted.count()).round(3).fill_nan(None),
    }
    rows = []
    for rule in rules:
        links = rk.mark_retries(calls, rule).join(ids, on=["thread_id", "retry_seq"])
        for name, sample in samples.items():
            if sample.height:
                linked = sample.join(links.select("call_id", "found_id"), on="call_id", how="left")
                rows.append(linked.select(rule=pl.lit(rule), sample=pl.lit(name), **figures))
    return pl.concat(rows)


def score_samples(folder: Path) -> pl.DataFrame:
    """Claude Code, then its blind sample, MCP tools and Codex."""
    from inference import load_sources  # the script beside this one; `score` works without it

    sample, rules = pl.col("sample"), ("intent", "next_call")
    first = score(rk.load(folder / "corpus/claude-code").calls, read(folder / "labels/failures.tsv"))
    blind = score(rk.load(folder / "corpus-extra/claude-code").calls, read(HERE / "failures-blind.tsv"))
    blind = blind.filter(sample == "all", pl.col("rule").is_in([*rules, "error_class"]))
    # The classes were tuned on this sample after it was scored; the links were not.
    name = pl.when(rule="error_class").then(pl.lit("second tuning")).otherwise(pl.lit("blind"))
    tables = [first, blind.with_columns(sample=name)]
    extra = read(folder / "labels/failures-extra.tsv")
    is_held_out = pl.col("source").is_in(HELD_OUT) | pl.col("tool").str.contains(HELD_OUT_TOOLS)
    for kind in ("mcp", "codex"):
        labels = extra.filter(kind=kind)
        # A router's calls have been given their real tool, so the old `tool_seq` no longer holds.
        calls = load_sources(folder, labels["source"].to_list()).drop("tool_seq")
        links = score_links(calls, _without_polls(labels, calls), is_held_out, rules)
        tables.append(links.with_columns(sample=f"{kind} " + sample))
    return pl.concat(tables, how="diagonal_relaxed")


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
    parser.add_argument("--held-out", nargs="*", default=HELD_OUT, help="your sources to report apart")
    parser.add_argument("--out", type=Path, help="a CSV file to write")
    arguments = parser.parse_args()
    if arguments.labels:
        scores = score(rk.load(arguments.transcripts).calls, read(arguments.labels), arguments.held_out)
    else:
        import inference

        folder = arguments.transcripts
        scores = pl.concat([score_samples(folder), inference.score(folder)], how="diagonal_relaxed")
    if arguments.out or not arguments.labels:
        scores.write_csv(arguments.out or HERE.parent / "data" / "accuracy.csv")
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=120):
        print(scores)


if __name__ == "__main__":
    main()
