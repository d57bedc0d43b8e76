"""The `program` column: what each shell call is for, such as `pytest` or `git push`."""

import polars as pl

from retrykit.analysis.masking.hiding import mask
from retrykit.shell import program_of, steps_of


def programs(calls: pl.DataFrame) -> pl.Series:
    """The `program` of each call, masked; null where it is no shell's. Equal inputs are parsed once."""
    if "input" not in calls:
        return pl.Series("program", dtype=pl.String).clear(calls.height)
    inputs = calls["input"].filter(calls["input"].str.contains('"(?:commands?|cmd)"')).unique()
    names = pl.Series("program", [program_of(steps_of(text)) for text in inputs], pl.String)
    # Only its command shows that a word is a secret. Masking them all is slow, so some stand for the rest.
    some = pl.DataFrame([inputs, names]).drop_nulls().sort("input").group_by("program").head(20)
    hidden = (
        some.with_columns(shown=mask(some)["program"])
        .filter(pl.col("shown") != pl.col("program"))
        .unique("program")
    )
    names = names.replace(hidden["program"], hidden["shown"])
    return calls["input"].replace_strict(inputs, names, default=None, return_dtype=pl.String).alias("program")
