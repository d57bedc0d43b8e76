"""Makes a corpus of any table that has a row per call."""

import ast
import json
import warnings
from contextlib import suppress
from typing import Any

import msgspec
import polars as pl
import polars.selectors as cs

from retrykit.frames import check_table
from retrykit.readers.api.items import parsed
from retrykit.readers.api.objects import plain
from retrykit.readers.conventions import FLAGS
from retrykit.readers.repair import cleaned
from retrykit.readers.rows import Thread, encode
from retrykit.tables import Corpus
from retrykit.tables.schema import CALLS, FLAG, LOGGED, PROBLEMS, TEXT, TIME, TURNS, dtypes
from retrykit.tables.user_tables import apart_from_analysis, plain_name, tidied, without_floats

_FREE_FORM = ("input", "result")
_COMPUTED = ("seq", "tool_seq", "turn", *_FREE_FORM)
_FROM_RESULT = ("error_text", "exit_code", "result_preview", "result_bytes", "result_hash", "suspect_text")
_WANTED = {TIME: "datetimes or ISO 8601 text", FLAG: "true or false", TEXT: "text"}
_TRUTHS = dict.fromkeys(["true", "yes", "t", "y", "1", "1.0"], True)
_TRUTHS |= dict.fromkeys(["false", "no", "f", "n", "0", "0.0"], False)
_MAIN = ("session_id", "tool", "is_error", "exit_code", "turn", "called_at", "returned_at", *_FREE_FORM)
_VERBATIM = (*_FREE_FORM, "error_text", "result_preview", "suspect_text")


def corpus_of(frame: Any) -> Corpus:
    """The corpus, with `error_text` still on the calls of unknown outcome, for a pattern to judge."""
    check_table(frame)
    table = _checked(tidied(_with_text_cells(frame), _MAIN, _VERBATIM))
    table = apart_from_analysis(
        table.with_columns(without_floats(column) for column in table if column.name in CALLS)
    )
    if "input" in table:
        table = table.with_columns(pl.Series("input", map(_as_json, table["input"]), pl.String))
    if table.schema.get("prompt") == pl.String and table["prompt"].str.contains(r"\D").any():
        table = table.rename({"prompt": "prompt_text"})  # a corpus's own `prompt` is a count
    extras = [name for name in table.columns if name not in {*CALLS, "result"}]
    given = [_typed(column) for column in table if column.name in CALLS and column.name not in _COMPUTED]
    calls = pl.concat([pl.DataFrame(schema=dtypes(CALLS)), table.with_columns(given)], how="diagonal_relaxed")
    calls = calls.with_columns(pl.col("is_error").fill_null(pl.col("exit_code") != 0))
    calls = _numbered(_with_results(calls)).with_columns(
        pl.col("format").fill_null("table"),
        pl.col("server").fill_null(pl.col("tool").str.extract("^mcp__(.+?)__")),
        *FLAGS,
    )
    _warn_if_backwards(calls)
    problems = pl.DataFrame(schema=dtypes(PROBLEMS))
    return Corpus(calls.select(*CALLS, *extras), _turns(calls), problems, _logged(calls, extras))


def _checked(table: pl.DataFrame) -> pl.DataFrame:
    """The table without its blank rows."""
    if "error_text" in table and "is_error" not in table and "exit_code" not in table:
        raise ValueError("error_text needs is_error beside it: add that column, or rename this one result.")
    if missing := [name for name in ("session_id", "tool") if name not in table]:
        raise ValueError(f"Every call needs a {' and a '.join(missing)}; the columns are {table.columns}.")
    others = ~cs.string() - cs.matches("^(Unnamed: 0)?$")  # but for the index that pandas writes
    is_filled = pl.any_horizontal(others.is_not_null(), cs.string().str.contains(r"\S")).fill_null(False)
    for name in ("session_id", "tool"):
        if rows := table.select(pl.arg_where(is_filled & pl.col(name).is_null())).to_series().to_list():
            raise ValueError(f"Every call needs a {name}, and row {rows[0]} (counted from 0) has none.")
    return table.filter(is_filled)


def _with_text_cells(frame: Any) -> Any:
    """Arguments and results become text, and so do a pandas column's cells if they have no one type."""
    if isinstance(frame, pl.DataFrame):
        given = (column for column in frame if plain_name(column.name) in _FREE_FORM)
        return frame.with_columns(
            pl.Series(column.name, map(_as_text, _cells(column)), pl.String) for column in given
        )
    frame = frame.copy()
    for name, cells in frame.items():
        with suppress(ValueError, TypeError, OverflowError):
            if plain_name(name) not in _FREE_FORM and pl.Series(cells).dtype not in (pl.Object, pl.Binary):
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


def _as_json(input: str | None) -> str | None:
    """Compact JSON, also of a dict as Python prints it, which is how pandas writes one to a CSV file."""
    if not input or input.isspace():
        return None
    value = parsed((cleaned(input.encode()) or input.encode()).decode())
    if isinstance(value, str) and value.startswith(("{'", '{"')):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            value = parsed(_as_text(_literal(ast.parse(value, mode="eval").body)))
    return encode(value).decode()


def _literal(node: ast.expr | None) -> Any:
    """Nothing is run: `np.int64(3)` is 3, `nan` is null, and any other object stays as it was printed."""
    match node:
        case ast.Dict(keys, values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(items) | ast.Tuple(items):
            return list(map(_literal, items))
        case ast.Call(args=[value]):
            return _literal(value)
        case ast.Name("nan") | None:
            return None
    return ast.unparse(node) if isinstance(node, ast.Call | ast.Name) else ast.literal_eval(node)


def _typed(column: pl.Series) -> pl.Series:
    dtype = CALLS[column.name].dtype
    try:
        if not column.count():
            return pl.Series(column.name, dtype=dtype).clear(len(column))
        if dtype == TIME:
            return _as_times(column)
        if dtype == pl.Boolean:
            return column.cast(pl.String).str.to_lowercase().replace_strict(_TRUTHS)
        return column.cast(dtype)
    except (pl.exceptions.PolarsError, ValueError) as error:
        wanted = _WANTED.get(dtype, "whole numbers")
        advice = f"it begins with {column.drop_nulls()[0]!r}. Convert it, or rename it"
        raise ValueError(f"The column {column.name} must hold {wanted}; {advice}.") from error


def _as_times(column: pl.Series) -> pl.Series:
    """A time with no zone is taken to be in UTC. A number is refused, as its unit is unknown."""
    import pandas as pd

    if column.dtype.is_numeric():
        raise ValueError(column.dtype)
    times = pd.to_datetime(column.to_pandas(), format="ISO8601", utc=True)
    return pl.Series(column.name, times).cast(TIME)


def _with_results(calls: pl.DataFrame) -> pl.DataFrame:
    """Results go through the readers' own code, so that previews and hashes agree with those of a log."""
    if "result" in calls:
        calls = calls.with_columns(pl.col("error_text").replace("", None))
    thread = Thread("")
    whole = calls.select(pl.coalesce("^result$", "error_text"), "is_error")
    for row, (text, is_error) in enumerate(whole.iter_rows()):
        if text is not None:
            thread.answer(row, row, "", text, is_error)
    results = [thread.results.get(row) for row in range(calls.height)]
    for name in _FROM_RESULT:
        made = pl.Series([getattr(result, name, None) for result in results], dtype=CALLS[name].dtype)
        calls = calls.with_columns(calls[name].fill_null(made))
    has_outcome = pl.any_horizontal(pl.col("is_error", "result_preview").is_not_null())
    answered = pl.when(has_outcome | ("result" in calls)).then(has_outcome)
    return calls.with_columns(pl.col("answered").fill_null(answered))


def _numbered(calls: pl.DataFrame) -> pl.DataFrame:
    """Thread by thread, each in the table's order. A run of rows with one value of `turn` is one turn."""
    session, thread, turn = pl.col("session_id"), pl.col("thread_id"), pl.col("turn")
    is_shared = session.n_unique().over(thread) > 1  # as when every session has a "main"
    within = pl.when(thread.is_not_null()).then(thread).otherwise("agent_id")
    own = pl.concat_str(session, within, separator="/", ignore_nulls=True)
    calls = calls.with_columns(thread_id=pl.coalesce(pl.when(~is_shared).then(thread), own))
    starts_turn = (turn != turn.shift()).fill_null(True)
    steps = turn.diff().fill_null(turn).over(thread)
    counts_up = calls["turn"].dtype.is_integer() and calls.select((steps >= 0).all(ignore_nulls=False)).item()
    return calls.sort(thread, maintain_order=True).with_columns(
        turn=(turn if counts_up else starts_turn.cum_sum().over(thread) - 1).cast(pl.Int64),
        seq=pl.int_range(pl.len()).over(thread),
        tool_seq=pl.int_range(pl.len()).over(thread, "tool"),
    )


def _warn_if_backwards(calls: pl.DataFrame) -> None:
    """A query often gives the newest row first, and then every retry would come before its failure."""
    steps = calls.select(pl.col("called_at").dt.epoch().diff().over("thread_id")).to_series()
    if (steps < 0).sum() > (steps > 0).sum():
        warnings.warn("These calls mostly run backwards in time: sort the table by called_at.", stacklevel=4)


def _turns(calls: pl.DataFrame) -> pl.DataFrame:
    shared = [name for name in TURNS if name in CALLS and name not in ("thread_id", "turn")]
    turns = calls.group_by("thread_id", "turn", maintain_order=True).agg(
        pl.col(shared).first(), at=pl.max("called_at"), calls=pl.len().cast(pl.Int64)
    )
    return pl.concat([pl.DataFrame(schema=dtypes(TURNS)), turns], how="diagonal")


def _logged(calls: pl.DataFrame, extras: list[str]) -> pl.DataFrame:
    """The table's own columns that have one value per session are its fields, for `label` to take."""
    flat = [name for name in extras if calls[name].dtype.to_python() in (str, int, float, bool)]
    fixed = [name for name in flat if calls.n_unique(["session_id", name]) == calls["session_id"].n_unique()]
    fields = pl.struct(fixed).struct.json_encode() if fixed else pl.lit(None, pl.String)
    sessions = calls.unique("session_id", keep="first").sort("session_id")
    return sessions.with_columns(fields=fields).select(*LOGGED)
