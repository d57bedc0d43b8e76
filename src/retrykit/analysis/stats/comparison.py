"""Whether a rate, an outcome or a cost changed between two sets of calls or sessions."""

import warnings

import polars as pl

from retrykit.analysis.arguments import as_polars, classified, marked
from retrykit.analysis.masking.hiding import mask_text
from retrykit.analysis.stats import verdicts
from retrykit.analysis.stats.groups import By, keys_of, name_groups, number_groups, splits_by_outcome
from retrykit.analysis.stats.tallies import METRICS, check_cluster, tally_sides
from retrykit.frames import Frame, as_table

_VERDICTS = pl.Enum(["worse", "better", "unclear", "too little data"])
_THIN = (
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
    better: str = "lower",
    confidence: float = 0.95,
) -> pl.DataFrame:
    """A row per group on either side: the mean `before` and `after`, their `difference`, and a `verdict`.

    - `metric`: a rate of `retry_rates`, or any numeric or boolean column of calls or of sessions. For
      "retry_rate", mark retries before splitting the calls. A column is named in a last column,
      `metric`, with "_share" after it if it is boolean, so that tables and charts know the unit.
    - `match`: columns whose mix is held fixed, such as person or project. Only values on both sides
      count, and `matched_share` says how much of the data they hold.
    - `cluster`: the column whose values are independent, such as the task in repeated runs. A value on
      both sides makes a pair.
    - `better`: "lower", or "higher" for an outcome such as passing.
    - `confidence`: the interval's. Any but 0.95 is stated in a column of that name.

    `low` to `high` is the difference's interval. The verdict is `worse` or `better` when it excludes 0,
    else `unclear`; with under 3 clusters or 10 rows on a side it is `too little data`. Rows come in that
    order, and each is judged alone. `calls_before` and its like count the rows and sessions that were used.

    >>> calls = rk.load(rk.datasets.path("mixed-tools")).calls
    >>> rk.compare(calls.head(28), calls.tail(28), by=None).select("calls_before", "verdict").rows()
    [(28, 'too little data')]
    """
    if better not in ("lower", "higher"):
        raise ValueError(f'better is "lower" or "higher", not {better!r}.')
    if not 0 < confidence < 1:
        raise ValueError(f"confidence lies between 0 and 1, such as 0.95, not {confidence!r}.")
    frames = [as_table(side, ["is_error"] if metric in METRICS else [], "calls") for side in (before, after)]
    if isinstance(by, str) and by == "tool" and not any("tool" in side for side in frames):
        by = None  # sessions have no tool
    sides = [_prepared(side, metric, [by, match], cluster) for side in frames]
    rows = pl.concat(sides, how="diagonal_relaxed")
    groups, keys = _groups(rows, by, metric)
    is_matched = bool(keys_of(rows, match))
    # Unmatched rows are tallied by project all the same, to see whether the mix explains a verdict.
    mix = match if is_matched else "project" if "project" in rows else None
    tally = tally_sides(rows, sides[0].height, groups, metric, mix, cluster)
    is_share = metric in METRICS or rows[metric].cast(pl.Float64).drop_nans().is_in([0.0, 1.0]).all()
    if is_matched:
        found = verdicts.matched(tally, confidence, is_share)
        _warn(_THIN, found.filter("is_thin"), keys)
    else:
        found = verdicts.unmatched(tally, confidence, is_share, finds_pairs=cluster != "session_id")
        _warn(_MIXED, verdicts.explained_by_mix(found, tally, confidence, is_share), keys)
        if cluster != "session_id":
            _warn(_UNPAIRED, verdicts.explained_by_unpaired(found, tally, confidence, is_share), keys)
    table = groups.unique().to_frame().join(found, on="group", how="left")
    table = table.select(
        "group",
        *(pl.col(f"rate_{side}").alias(side) for side in verdicts.SIDES),
        "difference",
        "low",
        "high",
        verdicts.verdict(better).alias("verdict"),
        pl.col("calls_before", "calls_after", "sessions_before", "sessions_after").fill_null(0),
        *(["matched_share"] if is_matched else []),
    )
    if metric not in METRICS and "metric" not in keys:
        suffix = "_share" if rows[metric].dtype == pl.Boolean else ""
        table = table.with_columns(metric=pl.lit(metric + suffix))
    if confidence != 0.95:
        table = table.with_columns(confidence=confidence)
    volume = pl.col("calls_before") + pl.col("calls_after")
    return name_groups(table.sort(pl.col("verdict").cast(_VERDICTS), -volume, "group"), keys)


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


def _groups(rows: pl.DataFrame, by: By, metric: str) -> tuple[pl.Series, pl.DataFrame]:
    """The number of each row's group, and the groups' keys."""
    if metric == "retry_rate" and "retry_rule" in rows and rows["retry_rule"].drop_nulls().n_unique() > 1:
        raise ValueError("The calls were marked by different rules: mark them all by one, then split.")
    rows, keys = number_groups(rows, by)
    if metric in METRICS and splits_by_outcome(rows, by):
        raise ValueError(
            "A group made from the error itself holds only failures: to follow one error, count it alone, "
            'with calls.with_columns(is_fault=pl.col("error_signature") == "...").'
        )
    return rows["group"], keys


def _warn(sentence: str, groups: pl.DataFrame, keys: pl.DataFrame) -> None:
    if groups.is_empty():
        return
    names = [" ".join(map(str, keys.row(group))) for group in groups["group"].sort()[:3] if keys.width]
    more = f" and {groups.height - 3:,} more" if groups.height > 3 else ""
    where = f" for {mask_text(', '.join(names))}{more}" if names else ""
    warnings.warn(sentence.format(where), stacklevel=3)
