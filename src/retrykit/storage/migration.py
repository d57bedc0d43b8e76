"""Gives the facts of a version-1 archive the shape of today's."""

import polars as pl

from retrykit.loading.facts import Facts, concatenate
from retrykit.readers.conventions import STATED_EXIT_CODE

# On the label of a migrated part. It sorts after any other, so the same thing read afresh ranks first.
MIGRATED = "v1."


def from_version_1(old: Facts) -> Facts:
    """What version 1 did not record is null. No file has a size, so each is read again while it exists."""
    tables = (pl.concat(pair, how="diagonal") for pair in zip(concatenate([]), old, strict=True))
    facts = Facts(*(t.with_columns(part=MIGRATED + pl.col("part")) if "part" in t else t for t in tables))
    return facts._replace(
        files=facts.files.with_columns(size=pl.lit(None, pl.Int64)),
        calls=facts.calls.with_columns(exit_code=STATED_EXIT_CODE),
        strays=facts.strays.with_columns(exit_code=STATED_EXIT_CODE),
    )
