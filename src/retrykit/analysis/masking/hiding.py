"""Hides the secrets in a frame or a text before it is shown or shared."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import polars as pl
import polars.selectors as cs

from retrykit.analysis.masking.named_secrets import (
    SETS_A_SECRET,
    is_secret_name,
    mask_named_values,
    quote_numbers,
)
from retrykit.analysis.masking.repeated_secrets import hidden_values, mask_repeats
from retrykit.analysis.masking.shaped_secrets import MASK as MASK
from retrykit.analysis.masking.shaped_secrets import mask_shaped_values
from retrykit.frames import Frame, as_table, check_table
from retrykit.retries import last_attempts

if TYPE_CHECKING:
    import pandas as pd

_TEXT = cs.string(include_categorical=True) | cs.enum()
_LINKS = ("thread_id", "seq", "retry_seq", "episode")
# Tables are joined and grouped on these, and they quote no input or result, so they repeat no secret.
_KEYS = re.compile(r"\w+_(id|hash|class|rule|source)|format|path|cwd|project|tools?|server|model|outcome")


@overload
def mask(frame: pl.DataFrame) -> pl.DataFrame: ...
@overload
def mask(frame: "pd.DataFrame") -> "pd.DataFrame": ...
def mask(frame: Frame) -> Frame:
    """The same rows, in the same kind of frame, with `[masked]` for each credential in their text.

    It knows a credential by its shape or by the name before it, so it can miss one. What it finds is also
    hidden wherever the row or its episode repeats it, so mask before you drop `input` or `error_text`.

    >>> call = {"input": "psql postgres://shop:" + "hunter2@db", "error_text": "hunter2 is wrong"}
    >>> rk.mask(pl.DataFrame(call)).row(0)
    ('psql postgres://shop:[masked]@db', '[masked] is wrong')
    """
    check_table(frame)
    if not isinstance(frame, pl.DataFrame):
        return _mask_pandas(frame)
    texts = frame.select(_TEXT.cast(pl.String), cs.nested() | cs.object())
    return frame.with_columns(_mask_columns(texts.get_columns(), _scopes(frame)))


def with_thread_secrets(rows: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """Some `rows` of `calls`, plus a column of what their threads say of secrets, for `mask` to learn from.

    A password that `export` sets may be used with no name beside it. To mask every call would be slow.
    """
    threads = calls.select(cs.by_name("thread_id", "input", "result_preview", require_all=False))
    threads = threads.filter(pl.col("thread_id").is_in(rows["thread_id"].implode()))
    found = pl.exclude("thread_id").cast(pl.String).fill_null("").str.extract_all(SETS_A_SECRET)
    said = threads.select("thread_id", secrets=pl.concat_list(found)).explode("secrets").drop_nulls()
    said = said.group_by("thread_id").agg(pl.col("secrets").unique().sort().str.join("\n"))
    secrets = rows.select("thread_id").join(said, on="thread_id", how="left", maintain_order="left")
    return rows.with_columns(
        secrets.select(thread_secrets=pl.when(pl.col("thread_id").is_first_distinct()).then("secrets"))
    )


def mask_text(text: str) -> str:
    texts = quote_numbers(pl.Series([text]))
    if (masked := _mask_strings(texts)).item() == text:
        return text
    cell = pl.DataFrame({"text": texts, "masked": masked, "thread": 0, "episode": 0, "may_repeat": True})
    return str(mask_repeats(cell).item())


def quoted(column: str, length: int = 120) -> pl.Expr:
    """Transcript text on one short line. It is masked first, with all that its frame gives away."""
    rows = pl.struct(_TEXT | cs.by_name(column, *_LINKS, require_all=False)).alias(column)
    masked = rows.map_batches(lambda rows: mask(rows.struct.unnest())[column].cast(pl.String), pl.String)
    return one_line(masked, length)


def one_line(text: pl.Expr, length: int = 120) -> pl.Expr:
    line = text.str.replace_all(r"\s+", " ").str.strip_chars()
    return line.str.replace(f"^(.{{{length - 1}}})..+", "${1}…")


def _mask_pandas(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Column by column, so that the index and the types stay, also those that polars cannot hold."""
    import pandas as pd

    texts = {place: cells for place, (_, cells) in enumerate(frame.items()) if cells.dtype.kind in "OU"}
    columns = [pl.Series(str(cells.name), cells.tolist(), pl.Object) for cells in texts.values()]
    columns.append(pl.Series(str(frame.index.name), frame.index.tolist(), pl.Object))
    links = frame.loc[:, frame.columns.isin(_LINKS) & ~frame.columns.duplicated()]
    scopes = _scopes(as_table(links.reset_index(drop=True).assign(row=0), (), "calls"))
    *columns, index = _mask_columns(columns, scopes)
    masked = frame.copy()
    for (place, cells), column in zip(texts.items(), columns, strict=True):
        dtype = "category" if cells.dtype == "category" else cells.dtype
        masked.isetitem(place, pd.Series(column.to_list(), frame.index, dtype))  # type: ignore[arg-type]
    if index.to_list() != frame.index.tolist():
        masked.index = pd.Index(index.to_list()).set_names(frame.index.names)
    return masked


def _scopes(frame: pl.DataFrame) -> pl.DataFrame:
    """A number for each row's `thread` and `episode`. Where the frame does not tell, a row is its own."""
    links = frame.select(cs.by_name(*_LINKS, require_all=False), row=pl.int_range(pl.len()))
    if "thread_id" in frame and "seq" in frame and "retry_seq" in frame:
        links = links.with_columns(episode=last_attempts(links))
    thread = episode = row = pl.col("row")
    if "thread_id" in links:
        thread = row.min().over("thread_id")
        episode = row.min().over("thread_id", "episode") if "episode" in links else row
    return links.select(thread=thread, episode=episode)


def _mask_columns(columns: list[pl.Series], scopes: pl.DataFrame) -> list[pl.Series]:
    if not columns:
        return []
    parts = [_cells(column) for column in columns]
    cells = pl.concat(parts)
    cells = cells.with_columns(quote_numbers(cells["text"]))
    secret_fields = list(filter(is_secret_name, cells["field"].unique()))  # as when inputs became columns
    is_secret = pl.col("field").is_in(secret_fields) & (pl.col("text") != "")
    cells = cells.hstack(scopes[cells["row"]]).with_columns(
        masked=pl.when(is_secret).then(pl.lit(MASK)).otherwise(_mask_strings(cells["text"]))
    )
    texts, masked = mask_repeats(cells), []
    for column, part in zip(columns, parts, strict=True):
        masked.append(_with_texts(column, texts.head(part.height)))
        texts = texts.slice(part.height)
    return masked


def _mask_strings(texts: pl.Series) -> pl.Series:
    distinct = texts.drop_nulls().unique()
    masked = _mask_argument_lists(mask_named_values(mask_shaped_values(distinct)))
    changed = masked != distinct
    return texts.replace(distinct.filter(changed), masked.filter(changed)) if changed.any() else texts


def _mask_argument_lists(texts: pl.Series) -> pl.Series:
    """The rules are for command lines, so `["login", "-p", "…"]` is tried as one."""
    rows = texts.str.contains(r'", ?"-').arg_true()
    if rows.is_empty():
        return texts
    lines, lists = texts.gather(rows).str.replace_all(r'", ?"', " "), []
    for text, line, masked in zip(texts.gather(rows), lines, mask_named_values(lines), strict=True):
        for value in filter(None, hidden_values(line, masked)) if masked != line else ():
            text = text.replace(f'{value}"', f'{MASK}"')
        lists.append(text)
    return texts.clone().scatter(rows, lists)


def _cells(column: pl.Series) -> pl.DataFrame:
    """A row for each `text` in the column, at any depth, with its `row` and the name of its `field`."""
    if column.dtype == pl.String:
        cells = pl.select(row=pl.int_range(len(column)), field=pl.lit(column.name), text=column)
    else:
        found: list[tuple[int, str, str]] = []
        for row, value in enumerate(column.to_list()):
            _map_texts(value, column.name, lambda field, text: found.append((row, field, text)))  # noqa: B023
        cells = pl.DataFrame(found, {"row": pl.Int64, "field": pl.String, "text": pl.String}, orient="row")
    return cells.with_columns(may_repeat=not _KEYS.fullmatch(column.name))


def _with_texts(column: pl.Series, texts: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return texts.alias(column.name)
    following = iter(texts)
    values = [_map_texts(value, column.name, lambda *_: next(following)) for value in column.to_list()]
    return pl.Series(column.name, values, column.dtype)


def _map_texts(value: Any, field: str, change: Callable[[str, str], Any]) -> Any:
    if isinstance(value, str):
        return change(field, value.encode(errors="replace").decode())  # polars holds no lone surrogate
    if isinstance(value, dict):
        return {key: _map_texts(item, str(key), change) for key, item in value.items()}
    if isinstance(value, list | tuple) or getattr(value, "ndim", False):  # pandas holds a list as an array
        items = [_map_texts(item, field, change) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value
