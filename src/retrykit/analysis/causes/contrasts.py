"""What sets a cause off: something that its failing calls have, and the other calls of that tool lack."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from retrykit.analysis.causes.features import SENTENCES, USED_COLUMNS, Feature, features
from retrykit.analysis.causes.preparation import with_causes
from retrykit.analysis.causes.subjects import called, code
from retrykit.analysis.masking.hiding import MASK, mask, with_thread_secrets
from retrykit.frames import Frame

Rows = dict[Feature, NDArray[np.intp]]  # the rows that have each feature

CHANCE = 0.05  # at most this share of causes gets a trigger when failures are random
FEWEST_FAILURES = 3
LEAST_RATE = 0.05  # of failures among the calls with a trigger in their input
LEAST_RATIO = 3  # of the failure rates with and without a trigger
_SESSION_NUMBER = pl.col("session_id").fill_null("").rank("dense").cast(pl.Int64) - 1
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
    recurring = pl.when(pl.len().over("cause") >= FEWEST_FAILURES).then("cause")
    calls = calls.drop_nulls("is_error").sort("thread_id", "seq")
    calls = calls.with_columns(_tools(calls), recurring)
    rows = calls["cause"].is_not_null().arg_true()
    # A trigger is something that the failures have, so masking them keeps every secret out of it.
    failures = mask(with_thread_secrets(calls[rows].select("thread_id", "input", "error_text"), calls))
    calls = calls.with_columns(calls["input"].clone().scatter(rows, failures["input"]))
    found, pooled = [], calls.select("session_id", "cause", "tool", "program", *USED_COLUMNS)
    for (column, name), causes in _most_hit(calls[rows]).group_by("column", "name"):
        found += _in_pool(pooled.filter(pl.col(str(column)) == name), causes)
    order = pl.col("chance").round(6), pl.col("kind").cast(pl.Enum(list(SENTENCES))), "cause", "trigger"
    table = pl.DataFrame(found, _SCHEMA, orient="row").sort(order)
    return table.unique(["cause", "name", *_COUNTS], keep="first", maintain_order=True).drop("chance")


def _in_pool(pool: pl.DataFrame, causes: pl.DataFrame) -> list[tuple[object, ...]]:
    """The triggers of the causes that hit one program or tool most, from all the calls of that."""
    pool, found = pool.with_columns(session=_SESSION_NUMBER), []
    tried = {
        feature: np.array(having, np.intp)
        for feature, having in features(pool, of_one_program=causes["column"][0] == "program").items()
        if FEWEST_FAILURES <= len(having) < pool.height
    }
    met = _met_by_cause(pool["cause"], tried)
    for cause in causes.iter_rows(named=True):
        name, scope = cause["cause"], "" if cause["is_all"] else f", in calls of {code(cause['name'])}"
        for feature, chance, counts in _against_the_rest(pool, name, met[name], len(tried)):
            sets_it_off = feature.kind in ("column", "subagent") or counts[0] >= LEAST_RATE * counts[1]
            if sets_it_off and _tells_more(feature, cause):
                found.append((name, feature.in_words() + scope, feature.kind, feature.name, chance, *counts))
    return found


def _tools(calls: pl.DataFrame) -> pl.Series:
    """The column `tool`, with the tool behind a router in place of the router."""
    rows = calls["input"].str.contains(r'"tool(?:_name|Name)?": ?"').arg_true()
    inner = [called(*call)[0] for call in calls[rows].select("tool", "input").iter_rows()]
    return calls["tool"].clone().scatter(rows, pl.Series(inner, dtype=pl.String))


def _most_hit(failures: pl.DataFrame) -> pl.DataFrame:
    """For each cause, the `name` of the program that has most of its failures, or else its commonest tool."""
    is_about_a_path = pl.col("slip").is_not_null() & (pl.col("subject") != "")
    causes = failures.group_by("cause").agg(
        total=pl.len(),
        path=pl.col("file").filter(is_about_a_path).first(),
        is_a_check=(pl.col("error_class") == "check_failed").all(),
    )
    programs, tools = (
        failures.group_by("cause", name=column).agg(pl.len(), column=pl.lit(column)).join(causes, on="cause")
        for column in ("program", "tool")
    )
    programs = programs.drop_nulls("name").filter(pl.col("len") > pl.col("total") / 2)
    ordered = pl.concat(part.sort("len", "name", descending=True) for part in (programs, tools))
    return ordered.unique("cause", keep="first").with_columns(is_all=pl.col("len") == pl.col("total"))


def _met_by_cause(causes: pl.Series, tried: Rows) -> dict[str, Rows]:
    """For each cause, the features that enough of its failures have."""
    names, has_failed = causes.to_numpy(), causes.is_not_null().to_numpy()
    met: dict[str, Rows] = defaultdict(dict)
    for feature, rows in tried.items():
        for cause, count in Counter(names[rows[has_failed[rows]]]).items():
            if count >= FEWEST_FAILURES:
                met[cause][feature] = rows
    return met


def _against_the_rest(
    pool: pl.DataFrame, cause: str, met: Rows, tried: int
) -> Iterator[tuple[Feature, float, list[int]]]:
    """The features that go with this cause beyond chance, each with the logarithm of that chance."""
    is_failed = pl.col("cause").eq_missing(cause)
    failed, session, weight = (
        column.to_numpy()
        for column in pool.select(
            is_failed,
            "session",
            # Failures in a row are one event, such as an outage, or an agent that tries the same again.
            weight=is_failed / pl.len().over((2 * pl.col("session") + is_failed).rle_id()),
        )
    )
    sizes, failures, total = np.bincount(session), np.bincount(session, failed), int(failed.sum())
    hit = failures > 0
    for feature, rows in met.items():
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
        within = _log_chance(weight[rows].sum(), weight.sum(), np.average(share[session], weights=weight))
        if (chance := min(between, within)) < math.log(CHANCE / (2 * tried)):
            yield feature, chance, [count, len(rows), others, other_size, int((with_it > 0).sum())]


def _log_chance(hits: float, draws: float, share: float) -> float:
    """The logarithm of Chernoff's bound on the chance of so many hits or more. Exact if all draws hit."""
    seen = min(hits / draws, 1)
    if seen <= share:
        return 0
    misses = (1 - seen) * math.log((1 - seen) / (1 - share)) if seen < 1 else 0
    return -draws * (seen * math.log(seen / share) + misses)


def _tells_more(feature: Feature, cause: dict[str, Any]) -> bool:
    """Whether a feature says more than the cause's name does."""
    if feature.kind in ("column", "subagent"):
        return not cause["path"]  # a wrong path is wrong under any model
    if feature.kind in ("flag", "program") and cause["is_a_check"]:
        return False  # only a call that runs a check can fail it
    word = re.escape(re.split(r"[/\\]", (feature.value or feature.name).strip('"/'))[-1])
    is_named = word and re.search(rf"(?<![\w-]){word}(?![\w-])", f"{cause['cause']} {cause['path']}")
    repeats_the_name = is_named and feature.kind in ("file", "value", "flag", "program")
    return not repeats_the_name and MASK not in feature.name + feature.value
