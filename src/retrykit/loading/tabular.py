"""Makes a corpus of any table that has a row per call."""

from typing import Any

import msgspec
import polars as pl

from retrykit.readers.conventions import ASKS_PERSON, IS_HOSTED, IS_POLLING_TOOL
from retrykit.readers.objects import as_json
from retrykit.readers.rows import Thread, encode
from retrykit.tables import Corpus
from retrykit.tables.schema import CALLS, LOGGED, PROBLEMS, TIME, TURNS, dtypes

_ANY_VALUE = ("input", "result")
_WORKED_OUT = ("seq", "tool_seq", "turn", *_ANY_VALUE)
_OF_THE_RESULT = ("error_text", "exit_code", "result_preview", "result_bytes", "result_hash", "suspect_text")
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def corpus_of(frame: Any) -> Corpus:
    """The corpus, with `error_text` still on the calls of unknown outcome, for a pattern to judge."""
    table = _as_polars(frame)
    if missing := [name for name in ("session_id", "tool") if name not in table or table[name].has_nulls()]:
        raise ValueError(f"Every call needs a {' and a '.join(missing)}; the columns are {table.columns}.")
    if table.schema.get("prompt") == pl.String and table["prompt"].str.contains(r"\D").any():
        table = table.rename({"prompt": "prompt_text"})  # a corpus's own `prompt` is a count
    extras = [name for name in table.columns if name not in {*CALLS, "result"}]
    given = [_typed(column) for column in table if column.name in CALLS and column.name not in _WORKED_OUT]
    calls = pl.concat([pl.DataFrame(schema=dtypes(CALLS)), table.with_columns(given)], how="diagonal_relaxed")
    calls = _numbered(_with_results(calls)).with_columns(
        pl.col("format").fill_null("table"),
        pl.col("server").fill_null(pl.col("tool").str.extract("^mcp__(.+?)__")),
        pl.col("is_poll").fill_null(IS_POLLING_TOOL),
        pl.col("is_hosted").fill_null(IS_HOSTED),
        pl.col("asks_person").fill_null(ASKS_PERSON),
    )
    problems = pl.DataFrame(schema=dtypes(PROBLEMS))
    return Corpus(calls.select(*CALLS, *extras), _turns(calls), problems, _logged(calls, extras))


def _as_polars(frame: Any) -> pl.DataFrame:
    """Inputs and results become text first, since no one type holds the arguments of all tools."""
    if isinstance(frame, pl.DataFrame):
        table, values = frame, {name: _values(frame[name]) for name in _ANY_VALUE if name in frame}
    elif hasattr(frame, "iloc"):
        cells = frame.astype(object).where(frame.notna(), None)
        values = {name: cells[name].tolist() for name in _ANY_VALUE if name in frame}
        table = pl.from_pandas(frame.drop(columns=list(values)))
    else:
        raise TypeError(f"Expected a polars or pandas DataFrame, not {type(frame).__name__}.")
    as_text = {"input": _input_text, "result": _result_text}
    return table.with_columns(
        pl.Series(name, [None if value is None else as_text[name](value) for value in column], pl.String)
        for name, column in values.items()
    )


def _values(column: pl.Series) -> list[Any]:
    """A struct gives every row the fields of all, so a null one was never there."""

    def pruned(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: pruned(field) for name, field in value.items() if field is not None}
        return list(map(pruned, value)) if isinstance(value, list) else value

    return list(map(pruned, column.to_list())) if column.dtype.is_nested() else column.to_list()


def _input_text(value: Any) -> str:
    try:
        return encode(msgspec.json.decode(value if isinstance(value, str) else as_json(value))).decode()
    except msgspec.DecodeError:
        return encode(str(value)).decode()


def _result_text(value: Any) -> str:
    return value if isinstance(value, str) else _input_text(value)


def _typed(column: pl.Series) -> pl.Series:
    dtype = CALLS[column.name].dtype
    try:
        if not column.count():
            return pl.Series(column.name, dtype=dtype).clear(len(column))
        if dtype == TIME:
            return _as_times(column)
        if dtype == pl.Boolean:
            return column.cast(pl.String).str.to_lowercase().replace_strict(_FLAGS)
        return column.cast(dtype)
    except (pl.exceptions.PolarsError, ValueError) as error:
        wanted = {TIME: "datetimes or ISO 8601 text", pl.Boolean(): "true or false"}.get(
            dtype, "whole numbers"
        )
        raise ValueError(f"The column {column.name} must hold {wanted}: convert it, or rename it.") from error


def _as_times(column: pl.Series) -> pl.Series:
    """A time with no zone is taken to be in UTC. A number is refused, as its unit is unknown."""
    import pandas as pd

    if column.dtype.is_numeric():
        raise ValueError(column.dtype)
    times = pd.to_datetime(column.to_pandas(), format="ISO8601", utc=True)
    return pl.Series(column.name, times).cast(TIME)


def _with_results(calls: pl.DataFrame) -> pl.DataFrame:
    """Results go through the readers' own code, so that previews and hashes agree with those of a log."""
    whole = calls["result"] if "result" in calls else pl.Series([None] * calls.height, dtype=pl.String)
    thread = Thread("")
    for row, (text, is_error) in enumerate(
        zip(whole.fill_null(calls["error_text"]), calls["is_error"], strict=True)
    ):
        if text is not None:
            thread.answer(row, row, "", text, is_error)
    results = [thread.results.get(row) for row in range(calls.height)]
    made = (
        pl.Series(name, [getattr(r, name, None) for r in results], CALLS[name].dtype)
        for name in _OF_THE_RESULT
    )
    has_outcome = pl.any_horizontal(pl.col("is_error", "result_preview").is_not_null())
    return calls.with_columns(calls[new.name].fill_null(new) for new in made).with_columns(
        pl.col("answered").fill_null(pl.when(has_outcome | ("result" in calls)).then(has_outcome))
    )


def _numbered(calls: pl.DataFrame) -> pl.DataFrame:
    """Thread by thread, each in the table's order. A run of rows with one value of `turn` is one turn."""
    session, thread, turn = pl.col("session_id"), pl.col("thread_id"), pl.col("turn")
    is_shared = session.n_unique().over(thread) > 1  # as when every session has a "main"
    within = pl.when(thread.is_not_null()).then(thread).otherwise("agent_id")
    own = pl.concat_str(session, within, separator="/", ignore_nulls=True)
    calls = calls.with_columns(thread_id=pl.coalesce(pl.when(~is_shared).then(thread), own))
    starts_turn = (turn != turn.shift()).fill_null(True)
    counts_up = (
        calls["turn"].dtype.is_integer()
        and calls.select(((turn.diff().fill_null(turn).over(thread)) >= 0).all(ignore_nulls=False)).item()
    )
    return calls.sort(thread, maintain_order=True).with_columns(
        turn=(turn if counts_up else starts_turn.cum_sum().over(thread) - 1).cast(pl.Int64),
        seq=pl.int_range(pl.len()).over(thread),
        tool_seq=pl.int_range(pl.len()).over(thread, "tool"),
    )


def _turns(calls: pl.DataFrame) -> pl.DataFrame:
    shared = [name for name in TURNS if name in CALLS and name not in ("thread_id", "turn")]
    turns = calls.group_by("thread_id", "turn", maintain_order=True).agg(
        pl.col(shared).first(), at=pl.max("called_at"), calls=pl.len().cast(pl.Int64)
    )
    return pl.concat([pl.DataFrame(schema=dtypes(TURNS)), turns], how="diagonal")


def _logged(calls: pl.DataFrame, extras: list[str]) -> pl.DataFrame:
    """The table's own columns that have one value per session are its fields, for `label` to take."""
    plain = [name for name in extras if calls[name].dtype.to_python() in (str, int, float, bool)]
    fixed = [name for name in plain if calls.n_unique(["session_id", name]) == calls["session_id"].n_unique()]
    fields = pl.struct(fixed).struct.json_encode() if fixed else pl.lit(None, pl.String)
    return (
        calls.unique("session_id", keep="first")
        .with_columns(fields=fields)
        .select(*LOGGED)
        .sort("session_id")
    )
