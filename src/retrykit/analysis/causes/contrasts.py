"""What sets a cause off: something that its failing calls have, and the other calls of that tool lack."""

import math
import re
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from retrykit.analysis.causes.features import SENTENCES, Feature, features
from retrykit.analysis.causes.preparation import with_causes
from retrykit.analysis.causes.subjects import called, code
from retrykit.analysis.masking.hiding import MASK, mask
from retrykit.frames import Frame

CHANCE = 0.05  # at most this share of causes gets a trigger when failures are random
FEWEST_FAILURES = 3
LEAST_RATIO = 3  # of the failure rates with and without a trigger
_COUNTS = ["failures", "calls", "other_failures", "other_calls", "sessions"]
_SCHEMA = {
    **dict.fromkeys(["cause", "trigger", "kind", "name"], pl.String),
    "chance": pl.Float64,
    **dict.fromkeys(_COUNTS, pl.Int64),
}


def triggers(calls: Frame) -> pl.DataFrame:
    """A row per `cause` and `trigger`, the strongest first: what its failing calls have and others lack.

    Of the program or tool that the cause hits most, so many `calls` have the trigger, with so many `failures`
    of this cause in so many `sessions`. The `other_calls` lack it, and have `other_failures`. A trigger is an
    argument that is absent, present, of some type or value, or JSON inside a string; a flag, a program or a
    file; a model, version, subagent or label. It goes with the failures, and need not bring them about.

    >>> table = pl.DataFrame({"input": ['{"sql": 1}', '{"sql": 2}', '{"q": 3}'] * 9, "tool": "ask"})
    >>> table = table.with_columns(session_id=pl.int_range(27) // 3, is_error=pl.int_range(27) % 3 == 2)
    >>> calls = rk.from_calls(table).calls
    >>> rk.triggers(calls).select("trigger", "failures", "calls", "other_failures").row(0)
    ('`sql` is absent', 9, 9, 0)
    """
    return contrasts(with_causes(calls)).drop("kind", "name")


def contrasts(calls: pl.DataFrame) -> pl.DataFrame:
    """`triggers` of calls from `with_causes`, with each one's `kind` and its argument's or flag's `name`."""
    calls = calls.drop_nulls("is_error").sort("thread_id", "seq")
    calls = calls.with_columns(
        _tools(calls), pl.when(pl.len().over("cause") >= FEWEST_FAILURES).then("cause")
    )
    rows = calls["cause"].is_not_null().arg_true()
    # A trigger is something that the failures have, so masking them keeps every secret out of it.
    failures = mask(calls[rows].select("thread_id", "input", "error_text"))
    calls = calls.with_columns(calls["input"].clone().scatter(rows, failures["input"]))
    columns = [
        "model",
        "version",
        "agent_type",
        *(name for name in calls.columns if name.startswith("label:")),
    ]
    found = []
    for (column, name), causes in _most_hit(calls[rows]).group_by("column", "name"):
        pool = calls.filter(pl.col(str(column)) == name)
        tried = {
            feature: np.array(having, np.intp)
            for feature, having in features(pool, columns, column == "program").items()
            if FEWEST_FAILURES <= len(having) < pool.height
        }
        for cause, path, is_all in causes.select("cause", "path", "is_all").iter_rows():
            scope = "" if is_all else f", in calls of {code(str(name))}"
            for feature, chance, counts in _against_the_rest(pool, cause, tried):
                if _tells_more(feature, cause, path):
                    found.append(
                        (cause, feature.in_words() + scope, feature.kind, feature.name, chance, *counts)
                    )
    preference = pl.col("kind").cast(pl.Enum(list(SENTENCES)))
    table = pl.DataFrame(found, _SCHEMA, orient="row").sort(
        pl.col("chance").round(6), preference, "cause", "trigger"
    )
    return table.unique(["cause", "name", *_COUNTS], keep="first", maintain_order=True).drop("chance")


def _tools(calls: pl.DataFrame) -> pl.Series:
    """The column `tool`, with the tool behind a router in place of the router."""
    rows = calls["input"].str.contains(r'"tool(?:_name|Name)?": ?"').arg_true()
    inner = [called(*call)[0] for call in calls[rows].select("tool", "input").iter_rows()]
    return calls["tool"].clone().scatter(rows, pl.Series(inner, dtype=pl.String))


def _most_hit(failures: pl.DataFrame) -> pl.DataFrame:
    """For each cause, the `name` of the program that has most of its failures, or else its commonest tool."""
    parts = [
        failures.with_columns(total=pl.len().over("cause"))
        .group_by("cause", "total", name=column)
        .agg(
            pl.len(),
            column=pl.lit(column),
            path=pl.col("file").filter(pl.col("slip").is_not_null(), pl.col("subject") != "").first(),
        )
        for column in ("program", "tool")
    ]
    parts[0] = parts[0].drop_nulls("name").filter(pl.col("len") > pl.col("total") / 2)
    ordered = pl.concat(part.sort("len", "name", descending=True) for part in parts)
    return ordered.unique("cause", keep="first").with_columns(is_all=pl.col("len") == pl.col("total"))


def _against_the_rest(
    pool: pl.DataFrame, cause: str, tried: dict[Feature, NDArray[np.intp]]
) -> Iterator[tuple[Feature, float, list[int]]]:
    """The features that go with this cause beyond chance, each with the logarithm of that chance."""
    is_failed = pl.col("cause").eq_missing(cause)
    failed, session, weight = (
        column.to_numpy()
        for column in pool.select(
            is_failed,
            pl.col("session_id").fill_null("").rank("dense").cast(pl.Int64) - 1,
            # Failures in a row are one event, such as an outage, or an agent that tries the same again.
            weight=is_failed / pl.len().over(pl.struct(is_failed, "session_id").rle_id()),
        )
    )
    sizes, failures, total = np.bincount(session), np.bincount(session, failed), int(failed.sum())
    hit = failures > 0
    for feature, rows in tried.items():
        count, others, other_size = (
            int(failed[rows].sum()),
            total - int(failed[rows].sum()),
            pool.height - len(rows),
        )
        if count < max(FEWEST_FAILURES, total / 2) or count / len(rows) < LEAST_RATIO * others / other_size:
            continue
        share = np.bincount(session[rows], minlength=len(sizes)) / sizes
        with_it = np.bincount(session[rows], failed[rows], len(sizes))
        # Either each session is one observation, or each failure is set against its own session's calls.
        usual = max(len(rows) / pool.height, share.mean())
        between = _log_chance((with_it[hit] / failures[hit]).sum(), hit.sum(), usual)
        within = _log_chance(weight[rows].sum(), weight.sum(), weight @ share[session] / weight.sum())
        if (chance := min(between, within)) < math.log(CHANCE / (2 * len(tried))):
            yield feature, chance, [count, len(rows), others, other_size, int((with_it > 0).sum())]


def _log_chance(hits: float, draws: float, share: float) -> float:
    """The logarithm of Chernoff's bound on the chance of so many hits or more. Exact if all draws hit."""
    seen = min(hits / draws, 1)
    if seen <= share:
        return 0
    misses = (1 - seen) * math.log((1 - seen) / (1 - share)) if seen < 1 else 0
    return -draws * (seen * math.log(seen / share) + misses)


def _tells_more(feature: Feature, cause: str, path: str | None) -> bool:
    """Whether a feature says more than the cause's name. A wrong path is wrong under any model."""
    word = re.split(r"[/\\]", (feature.value or feature.name).strip('"/'))[-1]
    is_named = bool(word) and re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", f"{cause} {path}")
    if feature.kind in ("column", "subagent"):
        return not path
    return MASK not in feature.name + feature.value and not (
        is_named and feature.kind in ("file", "value", "flag", "program")
    )
