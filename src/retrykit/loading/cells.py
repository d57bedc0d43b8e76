"""Gives the cells of a user's table the types that the columns of `calls` have."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import msgspec
import polars as pl

from retrykit.readers.api.items import parsed
from retrykit.readers.api.objects import plain
from retrykit.readers.repair import cleaned
from retrykit.readers.rows import encode
from retrykit.tables.schema import CALLS, COUNT, FLAG, TEXT, TIME
from retrykit.tables.user_tables import plain_name, without_floats

FREE_FORM = ("input", "result")  # their cells may hold any value
_WANTED = {TIME: "datetimes or ISO 8601 text", FLAG: "true or false", TEXT: "text", COUNT: "whole numbers"}
_TRUTHS = dict.fromkeys(["true", "yes", "t", "y", "1", "1.0"], True)
_TRUTHS |= dict.fromkeys(["false", "no", "f", "n", "0", "0.0"], False)
_PRINTED_BY_PYTHON = re.compile(r"""[\s\[]*[\[{]\s*(?:['"]|-?\d+[:,]\s)""")
# A string, an object as Python prints it (`<Mode.FAST: 'fast'>`, `<class 'int'>`), or a space.
_TOKEN = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|<[\w.]+: ([^<>]+)>|(<[^<>]+>)|\s""")


def with_text_cells(frame: Any) -> Any:
    """Arguments and results become text, and so do a pandas column's cells if they have no one type."""
    if isinstance(frame, pl.DataFrame):
        given = (column for column in frame if plain_name(column.name) in FREE_FORM)
        return frame.with_columns(
            pl.Series(column.name, map(_as_text, _cells(column)), pl.String) for column in given
        )
    frame = frame.copy()
    for name, cells in frame.items():
        with suppress(ValueError, TypeError, OverflowError):
            if plain_name(name) not in FREE_FORM and pl.Series(cells).dtype not in (pl.Object, pl.Binary):
                continue
        frame[name] = list(map(_as_text, cells.astype(object).where(cells.notna(), None)))
    return frame


def _cells(column: pl.Series) -> Any:
    return map(_pruned, column.to_list()) if column.dtype.is_nested() else without_floats(column)


def _pruned(value: Any) -> Any:
    """Drops null fields: polars gives every row of a struct column the fields of all rows."""
    if isinstance(value, dict):
        return {name: _pruned(field) for name, field in value.items() if field is not None}
    return list(map(_pruned, value)) if isinstance(value, list) else value


def _as_text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, bytes):
        return None if cell is None else cell.decode(errors="replace")
    value = msgspec.to_builtins(cell, enc_hook=plain)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()  # a table cannot hold half a surrogate pair


def input_as_json(input: str | None) -> str | None:
    """Compact JSON, also of a dict as Python prints it, which is how pandas writes one to a CSV file."""
    if not input or input.isspace():
        return None
    value = parsed((cleaned(input.encode()) or input.encode()).decode())
    if isinstance(value, str) and _PRINTED_BY_PYTHON.match(value):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            code = _TOKEN.sub(_as_code, value).strip()
            value = parsed(_as_text(_literal(ast.parse(code, mode="eval").body)))
    return encode(value).decode()


def _as_code(token: re.Match[str]) -> str:
    string, enum_value, other_object = token.groups()
    return string or enum_value or (repr(other_object) if other_object else " ")


def _literal(node: ast.expr | None) -> Any:
    """Nothing is run: `np.int64(3)` is 3, `nan` is null, and any other object stays as it was printed."""
    match node:
        case ast.Dict(keys, values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(items) | ast.Tuple(items):
            return list(map(_literal, items))
        case ast.Call(args=[value]):
            return _literal(value)
        case ast.Name("nan" | "inf") | ast.UnaryOp(operand=ast.Name("inf")) | None:
            return None
    return ast.unparse(node) if isinstance(node, ast.Call | ast.Name) else ast.literal_eval(node)


def typed(column: pl.Series) -> pl.Series:
    """The column with the type that it has in `calls`, or an error that quotes a cell that does not fit."""
    dtype = CALLS[column.name].dtype
    converted = _converted(column, dtype).cast(dtype)
    if misfits := column.filter(converted.is_null()).drop_nulls().head(1).to_list():
        advice = f"not {misfits[0]!r}. Convert it, or rename it"
        raise ValueError(f"The column {column.name} must hold {_WANTED[dtype]}, {advice}.")
    return converted


def _converted(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Null where a cell does not fit. A time with no zone is in UTC; a number's unit is unknown."""
    if not column.count() or column.dtype.is_nested() or (dtype == TIME and column.dtype.is_numeric()):
        return pl.Series(column.name, dtype=dtype).clear(len(column))
    if dtype == TIME:
        import pandas as pd

        times = pd.to_datetime(column.to_pandas(), format="ISO8601", utc=True, errors="coerce")
        return pl.Series(column.name, times)
    texts = column.cast(pl.String)
    if dtype == FLAG:
        return texts.str.to_lowercase().replace_strict(_TRUTHS, default=None)
    return texts.str.replace(r"\.0+$", "").cast(COUNT, strict=False) if dtype == COUNT else texts
