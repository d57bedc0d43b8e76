"""Gives the facts of an older archive the shape of today's."""

import polars as pl

from retrykit.loading.facts import Facts, concatenate
from retrykit.readers.conventions import STATED_EXIT_CODE

# On the label of a migrated part. It sorts after any other, so the same thing read afresh ranks first.
MIGRATED = "v1."


def migrated(old: Facts) -> Facts:
    """What it did not record is null. No file has a size, so each is read again while it exists."""
    tables = (pl.concat(pair, how="diagonal") for pair in zip(concatenate([]), old, strict=True))
    label = MIGRATED + pl.col("part").str.strip_prefix(MIGRATED)
    facts = Facts(*(t.with_columns(part=label) if "part" in t else t for t in tables))
    return facts._replace(
        files=facts.files.with_columns(size=pl.lit(None, pl.Int64)),
        calls=facts.calls.with_columns(pl.col("exit_code").fill_null(STATED_EXIT_CODE)),
        strays=facts.strays.with_columns(pl.col("exit_code").fill_null(STATED_EXIT_CODE)),
    )
