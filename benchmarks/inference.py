"""Score inferred failures, and the error classes of MCP tools and Codex, against labels.

    python benchmarks/inference.py FOLDER

FOLDER holds `corpus`, `corpus-extra`, `histories` and `labels`.
`labels/unflagged.tsv` has a row per sampled result that the log does not flag: `kind`, `source`, `call_id`,
`failed` (yes or no) and `weight`, the number of calls that the row stands for.
`labels/failures-extra.tsv` has `kind`, `source`, `call_id` and `error_class`.
The rules were tuned on both: they are the samples `tuning`. `labels/inferred.tsv` has `history`, `call_id`
and `failed` for calls in `histories` that an earlier rule inferred to have failed.

Beside this script, `unflagged.tsv` and `codex-blind.tsv` label more calls of the same folder, and their
column `part` names the sample. Whoever changes a rule after reading a `blind` row must rename that part.
`quoted-blind.tsv` records the classes found for messages in bug reports before the rules were widened on
them. Their text is not kept, so it is not rescored.
"""

import argparse
from pathlib import Path

import polars as pl

import retrykit as rk
from retrykit.analysis.unflagged import with_inferred_errors

HERE = Path(__file__).parent
ROUTER = "execute-tool"
HELD_OUT = "oh-my-posh|code-insights|agentv"  # the published figure is from before their rows were read


def load_sources(folder: Path, sources: list[str]) -> pl.DataFrame:
    """All calls of the sources, with inferred errors. A router's calls get their real tool."""
    calls = pl.concat(
        rk.load(*folder.glob(f"corpus*/*/{source}")).calls.with_columns(source=pl.lit(source))
        for source in sorted(set(sources))
    )
    is_routed, argument = pl.col("tool") == ROUTER, pl.col("input").str.json_path_match
    server = argument("$.server_name")
    calls = calls.with_columns(
        tool=pl.when(is_routed)
        .then(pl.format("mcp__{}__{}", server, argument("$.tool_name")))
        .otherwise("tool")
        .fill_null(ROUTER),
        input=pl.when(is_routed).then(argument("$.params")).otherwise("input"),
    )
    return with_inferred_errors(calls)


def score(folder: Path) -> pl.DataFrame:
    """A row per rule and sample. Precision and recall are weighted; the counts are of labelled rows."""
    unflagged = _labels(folder / "labels/unflagged.tsv", HERE / "unflagged.tsv")
    failures = _labels(folder / "labels/failures-extra.tsv", HERE / "codex-blind.tsv")
    calls = load_sources(folder, [*unflagged["source"], *failures["source"]])
    return pl.concat([_inferred(calls, unflagged), _classes(calls, failures)], how="diagonal").with_columns(
        pl.col(pl.Float64).round(3)
    )


def score_histories(folder: Path) -> pl.DataFrame:
    """The share of labelled, inferred failures that are true, and of true ones that are kept."""
    labels = pl.read_csv(folder / "labels/inferred.tsv", separator="\t")
    calls = pl.concat(
        rk.load(folder / "histories" / history, infer_errors=True)
        .calls.select("call_id", "is_error", "error_source", history=pl.lit(history))
        .join(labels, on=["history", "call_id"])
        for history in labels["history"].unique()
    )
    failed, inferred = pl.col("failed") == "yes", pl.col("error_source") == "inferred"
    return (
        calls.group_by(held_out=pl.col("history").str.contains(HELD_OUT))
        .agg(
            labelled=pl.len(),
            failures=failed.sum(),
            inferred=inferred.sum(),
            precision=failed.filter(inferred).mean().round(3),
            kept=pl.col("is_error").fill_null(False).filter(failed).mean().round(3),
        )
        .sort("held_out")
    )


def _labels(tuned_on: Path, further: Path) -> pl.DataFrame:
    first, more = (
        pl.read_csv(path, separator="\t", infer_schema_length=None) for path in (tuned_on, further)
    )
    return pl.concat([first.with_columns(part=pl.lit("tuning")).select(more.columns), more])


def _inferred(calls: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    wanted, found, weight = pl.col("failed") == "yes", pl.col("is_error"), pl.col("weight")
    right = wanted & found
    return _by_sample(
        _joined(labels, calls),
        rule=pl.lit("inferred"),
        labelled=wanted.sum(),
        linked=found.sum(),
        right=right.sum(),
        precision=((weight * right).sum() / (weight * found).sum()).fill_nan(None),
        recall=((weight * right).sum() / (weight * wanted).sum()).fill_nan(None),
    )


def _classes(calls: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """A label on a poll is for the call whose result it brought. An unseen failure counts as wrong."""
    place = ["thread_id", "result_line"]
    failures = rk.classify_errors(calls.filter("is_error")).select(*place, found="error_class")
    labelled = _joined(labels, calls).join(failures.unique(place, keep="first"), on=place, how="left")
    right = pl.col("found").eq_missing(pl.col("error_class"))
    return _by_sample(labelled, rule=pl.lit("error_class"), right=right.sum(), accuracy=right.mean())


def _joined(labels: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    labelled = labels.join(calls, on=["source", "call_id"])
    if labelled.height != labels.height:
        raise ValueError(f"Each label must name one call: {labels.height} labels name {labelled.height}.")
    return labelled


def _by_sample(labelled: pl.DataFrame, /, rule: pl.Expr, **figures: pl.Expr) -> pl.DataFrame:
    sample = pl.format("{} {}", "kind", "part")
    scores = labelled.group_by(sample=sample).agg(failures=pl.len(), **figures).sort("sample")
    return scores.select(rule.alias("rule"), pl.all())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=140):
        folder = parser.parse_args().folder
        print(score(folder), score_histories(folder), sep="\n")
