"""The one check that an argument is a table, in polars or pandas."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias, Union

import polars as pl

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = Union[pl.DataFrame, "pd.DataFrame"]


def is_table(value: object) -> bool:
    return isinstance(value, pl.DataFrame) or (hasattr(value, "iloc") and hasattr(value, "columns"))


def check_table(value: object, name: str = "calls") -> None:
    """Raises an error that says what to pass instead, unless `value` is a polars or pandas DataFrame."""
    if type(value).__name__ == "Corpus":
        wanted = f"corpus.{name}" if name.isidentifier() else name
        raise TypeError(f"Expected a table but got a whole corpus: pass {wanted}.")
    if not is_table(value):
        hint = ": call .collect() first" if hasattr(value, "collect") else ""
        raise TypeError(f"Expected a polars or pandas DataFrame, not {type(value).__name__}{hint}.")


def as_table(frame: Frame, needs: Iterable[str], name: str) -> pl.DataFrame:
    """The frame in polars, or an error that says what it is or which columns it lacks."""
    check_table(frame, name)
    table = frame if isinstance(frame, pl.DataFrame) else _from_pandas(frame)
    if missing := [column for column in needs if column not in table.columns]:
        raise ValueError(f"No column {', '.join(missing)} in {name}; it has {', '.join(table.columns)}.")
    return table


def _from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    """A named index becomes a column, and a column of mixed types becomes text."""
    if len(twice := frame.columns[frame.columns.duplicated()]):
        raise ValueError(f"The table has two columns named {twice[0]!r}: drop or rename one.")
    indexes = [name for name in frame.index.names if name is not None and name not in frame]
    columns = []
    for name, cells in (frame.reset_index(indexes) if indexes else frame).items():
        try:
            columns.append(pl.from_pandas(cells).alias(str(name)))
        except (ValueError, TypeError, OverflowError):
            columns.append(pl.from_pandas(cells.astype("string")).alias(str(name)))
    return pl.DataFrame(columns)
