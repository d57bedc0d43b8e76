"""The table of sessions, and the labels that users put on it."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from retrykit.tables.paths import absolute
from retrykit.tables.schema import LOGGED, dtypes


def known_sessions(calls: pl.DataFrame, turns: pl.DataFrame, logged: pl.DataFrame | None) -> pl.DataFrame:
    """`logged`, and the sessions that only the other tables know, as in a corpus made by hand."""
    seen = (table.select(name for name in LOGGED if name in table) for table in (calls, turns))
    empty = pl.DataFrame(schema=dtypes(LOGGED))
    rows = pl.concat([empty if logged is None else logged, *seen], how="diagonal_relaxed")
    return rows.unique("session_id", keep="first", maintain_order=True)


def summarise(
    calls: pl.DataFrame, turns: pl.DataFrame, known: pl.DataFrame, labels: list[str]
) -> pl.DataFrame:
    failed = pl.col("is_error")
    of_calls = calls.group_by("session_id").agg(
        first_call=pl.min("called_at"),
        last_call=pl.max_horizontal(pl.max("called_at"), pl.max("returned_at")),
        calls=pl.len(),
        errors=pl.when(failed.count() > 0).then(failed.sum()),
    )
    of_turns = turns.group_by("session_id").agg(
        first_turn=pl.min_horizontal(pl.min("requested_at"), pl.min("at")),
        last_turn=pl.max("at"),
        turns=pl.len(),
    )
    return (
        known.select(*LOGGED)
        .join(of_calls, on="session_id", how="left")
        .join(of_turns, on="session_id", how="left")
        .select(
            "session_id",
            "format",
            "path",
            "project",
            pl.min_horizontal("first_turn", "first_call").alias("started_at"),
            pl.max_horizontal("last_turn", "last_call").alias("ended_at"),
            pl.col("turns", "calls").fill_null(0).cast(pl.Int64),
            pl.when(pl.col("calls").is_null()).then(0).otherwise("errors").cast(pl.Int64).alias("errors"),
        )
        .join(known.select("session_id", *labels), on="session_id")
        .sort("session_id")
    )


def from_fields(known: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """`session_id`, and these of the fields that the log keeps beside each conversation."""
    kept: list[dict[str, Any]] = [json.loads(text or "{}") for text in known["fields"]]
    available = sorted({name for fields in kept for name in fields})
    if missing := [name for name in names if name not in available]:
        raise ValueError(
            f"No log has a field {missing[0]!r} beside its conversation; they have "
            f"{', '.join(available[:30]) or 'none'}. A table's column is one only if it has one value per "
            "session. An archive of format version 1 has none until rk.archive reads its files again."
        )
    columns = (pl.Series(name, [fields.get(name) for fields in kept], strict=False) for name in names)
    return known.select("session_id", *columns)


def from_table(sessions: pl.DataFrame, table: pl.DataFrame, on: list[str], root: str | None) -> pl.DataFrame:
    """`session_id`, and the columns of the session's one row in `table`."""
    for name, frame in {"the table": table, "corpus.sessions": sessions}.items():
        if missing := [key for key in on if key not in frame]:
            raise ValueError(f"No column {missing[0]!r} in {name}; it has {', '.join(frame.columns)}.")
    keys = (without_floats(table[key]).cast(sessions[key].dtype, strict=False) for key in on)
    keyed = table.with_columns(keys).drop_nulls(on)
    if "path" in on:
        keyed = keyed.with_columns(keyed["path"].map_elements(lambda path: absolute(path, root), pl.String))
    if (twice := keyed.select(on).filter(keyed.select(on).is_duplicated())).height:
        raise ValueError(f"The table has several rows for {twice.row(0, named=True)}: calls would multiply.")
    found = sessions.select(*dict.fromkeys(["session_id", *on])).join(keyed, on=on, suffix=" of the table")
    if sessions.height and not found.height:
        raise ValueError(f"No row of the table matches a session, such as {sessions[on].row(0, named=True)}.")
    return found.select("session_id", *(name for name in table.columns if name not in {"session_id", *on}))


def without_floats(column: pl.Series) -> pl.Series:
    """One missing cell makes floats of a column of ids, and `7.0` would not match `7`."""
    if not column.dtype.is_float():
        return column
    whole = (column := column.fill_nan(None)).cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(column).all() else column


def from_expression(sessions: pl.DataFrame, name: str, value: Any) -> pl.DataFrame:
    if isinstance(value, str) and value not in sessions:
        raise ValueError(f"corpus.sessions has no column {value!r}: for text, {name}=pl.lit({value!r}).")
    return sessions.select("session_id", **{name: value})
