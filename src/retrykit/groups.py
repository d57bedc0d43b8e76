"""Numbers the groups that `by` makes, so that no key can overwrite a column that is being counted."""

import polars as pl

from retrykit.frames import By, with_groups


def number_groups(calls: pl.DataFrame, by: By) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`calls` plus `group`, numbered from 0 in the order of the keys; and the keys, a row per group."""
    keyed, names = with_groups(calls, by)
    if not names:
        return calls.with_columns(group=pl.lit(0, pl.Int64)), pl.DataFrame()
    number = keyed.select(pl.struct(names).rank("dense").cast(pl.Int64) - 1).to_series()
    return calls.with_columns(group=number), keyed.select(names)[number.arg_unique()].sort(names)


def name_groups(table: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """`table` with each group's keys in place of its number."""
    if clashes := set(keys.columns) & set(table.columns) - {"group"}:
        raise ValueError(
            f"The result has a column {min(clashes)!r} of its own: rename that key with .alias()."
        )
    return table.drop("group").select(*(key.gather(table["group"]) for key in keys), pl.all())
