"""A table that the user brings, without the marks that a spreadsheet or a CSV file leaves on it."""

import re
import warnings
from collections.abc import Collection

import polars as pl
import polars.selectors as cs

from retrykit.frames import Frame, as_table

# The analysis adds these to the calls, and takes one that is already there for its own.
ANALYSED = (
    *("is_retry", "retry_rule", "retry_seq", "error_class", "is_fault", "error_signature"),
    *("program", "cause", "slip"),
)
_SPACES = " \t\r\n\u00a0\u2007\u202f\u3000\u200b\ufeff"


def tidied(frame: Frame, known: Collection[str], verbatim: Collection[str] = ()) -> pl.DataFrame:
    """Names and text without the spaces around them, and null for blanks. `Session ID` may be `known`."""
    table = as_table(frame, (), "a table")
    for name in table.columns:
        if (new := plain_name(name) if plain_name(name) in known else name.strip(_SPACES)) not in table:
            table = table.rename({name: new})
    texts = (cs.string(include_categorical=True) | cs.enum()) - cs.by_name(*verbatim, require_all=False)
    return table.with_columns(stripped(texts), cs.float().fill_nan(None))


def plain_name(name: object) -> str:
    """`exit_code`, from `Exit Code`, `exit-code` or `exitCode`."""
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", str(name).strip(_SPACES)).lower()


def stripped(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.String).str.strip_chars(_SPACES).str.normalize("NFC").replace("", None)


def without_floats(column: pl.Series) -> pl.Series:
    """One missing cell makes floats of a column of ids, and `7.0` would not match `7`."""
    if not column.dtype.is_float():
        return column
    whole = (column := column.fill_nan(None)).cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(column).all() else column


def apart_from_analysis(table: pl.DataFrame) -> pl.DataFrame:
    """The user's column `cause` becomes `own_cause`, and so on, so that it replaces no analysis."""
    names = {name: _free_name(name, table) for name in ANALYSED if name in table}
    if names:
        message = (
            f"retrykit works out {', '.join(names)} itself, so yours is kept as {', '.join(names.values())}."
        )
        warnings.warn(message, stacklevel=4)
    return table.rename(names)


def _free_name(name: str, table: pl.DataFrame) -> str:
    return _free_name(f"own_{name}", table) if name in table else name
