"""Whether a rate, a cause, an outcome or a cost changed between two sets of calls or sessions."""

import re
import warnings

import polars as pl

from retrykit.analysis.arguments import as_polars, classified, marked
from retrykit.analysis.masking.hiding import mask_text
from retrykit.analysis.stats import by_cause, verdicts
from retrykit.analysis.stats.groups import By, keys_of, name_groups, number_groups, splits_by_outcome
from retrykit.analysis.stats.sides import refuse_one_sided_inference, refuse_shared_rows
from retrykit.analysis.stats.tallies import (
    FEW_CALLS,
    METRICS,
    check_cluster,
    refuse_only_failures,
    tally_keys,
    tally_sides,
)
from retrykit.frames import Frame, as_table

_VERDICTS = pl.Enum(["worse", "better", "higher", "lower", "unclear", "too little data"])
_COUNTS_ERRORS = {*METRICS, "is_error", "is_fault", "is_retry"}
# The library's own counts and costs, of which less is better.
_OWN_COSTS = re.compile(
    r"calls|turns|errors|faults|retries|attempts|result_bytes|(failed_|detour_|cold_)?dollars"
    r"|(model|tool)_seconds|(input|output|cache_read|cache_write(_1h)?)_tokens"
)
_LITTLE_OVERLAP = (
    "Little overlaps{}: under half of the data has a value of match that is on both sides, and the rest "
    "is left out. See matched_share."
)
_MIXED = (
    "The mix of projects differs enough to explain the verdict{}. "
    'To compare like with like, pass match="project", or a label such as person if the projects all differ.'
)
_UNPAIRED = (
    "The verdict{} rests on values of cluster that are on one side only, such as tasks that were not run. "
    "To leave them out, pass that column as match too."
)


def compare(
    before: Frame,
    after: Frame,
    by: By = "tool",
    metric: str = "fault_rate",
    *,
    match: By = None,
    cluster: str = "session_id",
    better: str | None = None,
    confidence: float = 0.95,
) -> pl.DataFrame:
    """A row per group on either side: the mean `before` and `after`, their `difference`, and a `verdict`.

    - `by="cause"`: a row per cause of faults and refusals, over the calls that could show it, and within
      each project. It adds the failures on each side, the number `expected` at the old rate, and a
      `summary`. A cause with a `successor`, another error in the same calls, is never `better`. Where it
      is too early, `calls_needed` says how many more such calls it will take.
    - `metric`: a rate of `retry_rates`, or any numeric or boolean column of calls or of sessions. For
      "retry_rate", mark retries before splitting the calls. A column is named in a last column,
      `metric`, with "_share" after it if it is boolean, so that tables and charts know the unit.
    - `match`: columns whose mix is held fixed, such as person or project. Only values on both sides
      count, and `matched_share` says how much of the data they hold.
    - `cluster`: the column whose values are independent, such as the task in repeated runs. A value on
      both sides makes a pair.
    - `better`: "lower" or "higher". It is "lower" for the library's own rates, counts and costs. Without
      it, a change in any other column gets the verdict `higher` or `lower`.
    - `confidence`: the interval's. Any but 0.95 is stated in a column of that name.

    `low` to `high` is the difference's interval. The verdict is `worse` or `better` when it excludes 0,
    else `unclear`; with under 3 clusters or 10 rows on a side it is `too little data`. Rows come in that
    order, and each is judged alone. `calls_before` and its like count the rows and sessions that were used.

    >>> calls = rk.load(rk.datasets.path("mixed-tools")).calls
    >>> rk.compare(calls.head(28), calls.tail(28), by=None).select("calls_before", "verdict").rows()
    [(28, 'too little data')]
    """
    if better not in ("lower", "higher", None):
        raise ValueError(f'better is "lower" or "higher", not {better!r}.')
    if not 0 < confidence < 1:
        raise ValueError(f"confidence lies between 0 and 1, such as 0.95, not {confidence!r}.")
    frames = [as_table(side, ["is_error"] if metric in METRICS else [], "calls") for side in (before, after)]
    if isinstance(by, str) and by == "tool" and not any("tool" in side for side in frames):
        by = None  # sessions have no tool
    sides = [_prepared(side, metric, [by, match], cluster) for side in frames]
    if metric in _COUNTS_ERRORS:
        refuse_one_sided_inference(*frames)
    rows, rows_before = pl.concat(sides, how="diagonal_relaxed"), sides[0].height
    if metric in METRICS:
        _check_rates(rows, sides, metric)
    refuse_shared_rows(rows, rows_before)
    better = better or ("lower" if metric in _COUNTS_ERRORS or _OWN_COSTS.fullmatch(metric) else None)
    verdict = verdicts.verdict(better)

    is_by_cause = metric in ("fault_rate", "error_rate") and _is_cause(keys_of(rows, by))
    if is_by_cause:
        table, keys = by_cause.changes(sides, match, cluster, confidence)
        is_replaced = pl.col("successor").is_not_null() & (verdict == "better")
        verdict = pl.when(is_replaced).then(pl.lit("unclear")).otherwise(verdict)
        volume = pl.col("failures_before") + pl.col("failures_after")
    else:
        table, keys = _changes(rows, rows_before, by, metric, match, cluster, confidence)
        volume = pl.col("calls_before") + pl.col("calls_after")
    table = table.select(
        "group",
        pl.col("rate_before").alias("before"),
        pl.col("rate_after").alias("after"),
        "difference",
        "low",
        "high",
        verdict.alias("verdict"),
        pl.col("calls_before", "calls_after", "sessions_before", "sessions_after").fill_null(0),
        *(["matched_share"] if keys_of(rows, match) else []),
        *([] if metric in METRICS or "metric" in keys else [_metric_name(rows[metric])]),
        *([] if confidence == 0.95 else [pl.lit(confidence).alias("confidence")]),
        *(by_cause.COLUMNS if is_by_cause else []),
    )
    return name_groups(table.sort(pl.col("verdict").cast(_VERDICTS), -volume, "group"), keys)


def _changes(
    rows: pl.DataFrame, rows_before: int, by: By, metric: str, match: By, cluster: str, confidence: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The change in each `group`, and the groups' keys. Warns where something else may explain one."""
    numbered, keys = number_groups(rows, by)
    if metric in METRICS and splits_by_outcome(numbered, by):
        raise ValueError(
            "A group made from the error itself holds only failures: to follow an error, count it alone, "
            'with by="cause" and no other key or metric.'
        )
    is_matched = bool(keys_of(rows, match))
    # Unmatched rows are tallied by project all the same, to see whether the mix explains a verdict.
    mix = match if is_matched else "project" if "project" in rows else None
    units = tally_keys(rows, rows_before, mix, cluster)
    tally = tally_sides(rows, units.with_columns(numbered["group"]), metric)
    is_share = metric in METRICS or rows[metric].cast(pl.Float64).drop_nans().is_in([0.0, 1.0]).all()
    if is_matched:
        found = verdicts.matched(tally, confidence, is_share)
        _warn(_LITTLE_OVERLAP, found.filter("has_little_overlap"), keys)
    else:
        found = verdicts.unmatched(tally, confidence, is_share, finds_pairs=cluster != "session_id")
        _warn(_MIXED, verdicts.explained_by_mix(found, tally, confidence, is_share), keys)
        if cluster != "session_id":
            _warn(_UNPAIRED, verdicts.explained_by_unpaired(found, tally, confidence, is_share), keys)
    return numbered.select("group").unique().join(found, on="group", how="left"), keys


def _is_cause(keys: list[pl.Expr]) -> bool:
    return len(keys) == 1 and keys[0].meta.eq(pl.col("cause"))


def _metric_name(column: pl.Series) -> pl.Expr:
    return pl.lit(column.name + ("_share" if column.dtype == pl.Boolean else "")).alias("metric")


def _check_rates(rows: pl.DataFrame, sides: list[pl.DataFrame], metric: str) -> None:
    if metric == "retry_rate" and "retry_rule" in rows and rows["retry_rule"].drop_nulls().n_unique() > 1:
        raise ValueError("The calls were marked by different rules: mark them all by one, then split.")
    refuse_only_failures(rows)
    for side in sides:
        if "tool" in side and side.height >= FEW_CALLS:
            # One tool may well have failed every time before its fix, but hardly several.
            refuse_only_failures(side, slack=1 if side["tool"].n_unique() > 1 else 2)


def _prepared(rows: pl.DataFrame, metric: str, keys: list[By], cluster: str) -> pl.DataFrame:
    rows = as_polars(rows, name="calls" if "is_error" in rows else "sessions")
    check_cluster(rows, cluster)
    if metric not in METRICS:
        _check_column(rows, metric)
    elif metric != "error_rate":
        rows = marked(rows, needs="is_retry") if metric == "retry_rate" else classified(rows)
    for key in keys:
        keys_of(rows, key)  # a key that one side lacks is an error, not a group of nulls
    return rows


def _check_column(rows: pl.DataFrame, metric: str) -> None:
    choices = rows.select(pl.selectors.numeric() | pl.selectors.boolean()).columns
    if metric not in rows or (metric not in choices and rows[metric].count()):
        raise ValueError(
            f"Unknown metric {metric!r}; the metrics are {', '.join(METRICS)}, and any numeric or boolean "
            f"column on both sides. This side has {', '.join(choices) or 'none'}."
        )
    if rows[metric].cast(pl.Float64).is_infinite().any():
        raise ValueError(f"The column {metric!r} holds an infinite value, so it has no mean.")


def _warn(sentence: str, groups: pl.DataFrame, keys: pl.DataFrame) -> None:
    if groups.is_empty():
        return
    names = [" ".join(map(str, keys.row(group))) for group in groups["group"].sort()[:3] if keys.width]
    more = f" and {groups.height - 3:,} more" if groups.height > 3 else ""
    where = f" for {mask_text(', '.join(names))}{more}" if names else ""
    warnings.warn(sentence.format(where), stacklevel=4)
