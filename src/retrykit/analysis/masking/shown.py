"""The one step that makes transcript text fit to show: no secrets, personal details or unseen characters."""

from collections.abc import Callable

import polars as pl

from retrykit.analysis.masking.hiding import mask, mask_text
from retrykit.analysis.masking.personal import hide_personal, remove_invisible


def shown(rows: pl.DataFrame) -> pl.DataFrame:
    """Pass whole rows of whole episodes, and select or shorten afterwards: part of a secret is not found."""
    return _with_each_text(mask(_with_each_text(rows, remove_invisible)), hide_personal)


def shown_text(text: str) -> str:
    """For a text that comes from no call, such as a folder's name or a chart's label."""
    return hide_personal(mask_text(remove_invisible(text)))


def _with_each_text(rows: pl.DataFrame, change: Callable[[str], str]) -> pl.DataFrame:
    texts = rows.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String))
    return rows.with_columns(
        column.replace({text: change(text) for text in column.drop_nulls().unique()}) for column in texts
    )
