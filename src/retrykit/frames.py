"""The one check that an argument is a table, in polars or pandas."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias, Union

import polars as pl

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = Union[pl.DataFrame, "pd.DataFrame"]


def is_table(value: object) -> bool:
    return isinstance(value, pl.DataFrame) or (hasattr(value, "iloc") and hasattr(value, "columns"))


def as_table(frame: Frame, needs: Iterable[str], name: str) -> pl.DataFrame:
    """The frame in polars, or an error that says what it is or which columns it lacks."""
    if type(frame).__name__ == "Corpus":
        wanted = f"corpus.{name}" if name.isidentifier() else name
        raise TypeError(f"Expected a table but got a whole corpus: pass {wanted}.")
    if not is_table(frame):
        hint = ": call .collect() first" if hasattr(frame, "collect") else ""
        raise TypeError(f"Expected a polars or pandas DataFrame, not {type(frame).__name__}{hint}.")
    table = frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)
    if missing := [column for column in needs if column not in table.columns]:
        raise ValueError(f"No column {', '.join(missing)} in {name}; it has {', '.join(table.columns)}.")
    return table
