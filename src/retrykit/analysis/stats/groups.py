"""The groups that `by` makes. They are numbered, so that no key can overwrite a column being counted."""

from collections.abc import Sequence
from typing import TypeAlias

import polars as pl

from retrykit.analysis.causes.assignment import cause_names
from retrykit.analysis.causes.programs import programs
from retrykit.analysis.masking.hiding import mask
from retrykit.frames import as_table

By: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr] | None

_MADE = {"program": programs, "cause": cause_names}  # columns that `by` makes when they are missing
_OF_THE_OUTCOME = {
    *("is_error", "error_text", "error_source", "exit_code", "denial"),
    *("is_fault", "error_class", "error_signature", "cause", "retry_seq"),
}


def keys_of(calls: pl.DataFrame, by: By) -> list[pl.Expr]:
    """`by` as expressions, or an error that says what is wrong with it."""
    keys = [] if by is None else list(by) if isinstance(by, Sequence) and not isinstance(by, str) else [by]
    if wrong := [type(key).__name__ for key in keys if not isinstance(key, str | pl.Expr)]:
        raise TypeError(f"by takes column names and polars expressions, not a {wrong[0]}.")
    expressions = [pl.col(key) if isinstance(key, str) else key for key in keys]
    as_table(calls, [name for name in _roots(expressions) if name not in _MADE], "calls")
    return expressions


def _roots(keys: list[pl.Expr]) -> list[str]:
    return [name for key in keys for name in key.meta.root_names()]


def splits_by_outcome(numbered: pl.DataFrame, by: By) -> bool:
    """Whether the groups are made from how their calls ended, so that each can only be at 0% or 100%."""
    if _OF_THE_OUTCOME.isdisjoint(_roots(keys_of(numbered, by))):
        return False
    failed = pl.col("is_fault" if "is_fault" in numbered else "is_error")
    mixed = numbered.group_by("group").agg(mixed=failed.any() & ~pl.col("is_error").all())["mixed"]
    return not mixed.any()


def number_groups(calls: pl.DataFrame, by: By) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`calls` plus `group`, numbered from 0 in the order of the keys; and the keys, a row per group."""
    keys = keys_of(calls, by)
    if not keys:
        return calls.with_columns(group=pl.lit(0, pl.Int64)), pl.DataFrame()
    calls = calls.with_columns(_MADE[name](calls) for name in {*_roots(keys)} if name not in calls)
    keyed, names = (
        _with_masked_errors(calls, _roots(keys)).with_columns(keys),
        calls.head(0).select(keys).columns,
    )
    keyed = keyed.select(keyed[name].alias(str(n)) for n, name in enumerate(names))
    distinct = keyed.unique().sort(keyed.columns)
    numbers = distinct.with_columns(group=pl.int_range(pl.len()))
    numbered = keyed.join(numbers, on=keyed.columns, nulls_equal=True, maintain_order="left")
    return calls.with_columns(numbered["group"]), distinct.rename(
        dict(zip(keyed.columns, names, strict=True))
    )


def _with_masked_errors(calls: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """An error may repeat a secret of its input. That can only be known while both are in one row."""
    texts = [name for name in ("error_text", "error_signature") if name in names]
    if not texts:
        return calls
    rows = calls.select(pl.arg_where(pl.any_horizontal(pl.col(texts).is_not_null()))).to_series()
    masked = mask(calls[rows])
    return calls.with_columns(calls[name].clone().scatter(rows, masked[name]) for name in texts)


def name_groups(table: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """`table` with each group's keys in place of its number."""
    if clashes := set(keys.columns) & set(table.columns) - {"group"}:
        raise ValueError(
            f"The result has a column {min(clashes)!r} of its own: rename that key with .alias()."
        )
    return table.drop("group").select(*(key.gather(table["group"]) for key in keys), pl.all())
