"""The table of sessions, and the labels that users put on it."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

import polars as pl

from retrykit.frames import as_table
from retrykit.tables.paths import absolute, relative
from retrykit.tables.schema import LOGGED, with_all_columns
from retrykit.tables.user_tables import stripped, without_floats

_SESSION = "the session"  # a name for its id that no key or label has


def known_sessions(calls: pl.DataFrame, turns: pl.DataFrame, logged: pl.DataFrame | None) -> pl.DataFrame:
    """`logged`, and the sessions that only the other tables know, as in a corpus made by hand."""
    seen = (table.select(name for name in LOGGED if name in table) for table in (calls, turns))
    rows = pl.concat(seen if logged is None else [logged, *seen], how="diagonal_relaxed")
    return with_all_columns(rows, LOGGED).unique("session_id", keep="first", maintain_order=True)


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


def is_fixed(calls: pl.DataFrame, column: str) -> bool:
    """Whether the column has one value per session."""
    return calls.n_unique(["session_id", column]) == calls["session_id"].n_unique()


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


def from_table(sessions: pl.DataFrame, table: pl.DataFrame, on: list[str], root: str) -> pl.DataFrame:
    """`session_id`, and the columns of the session's one row in `table`."""
    for name, frame in {"the table": table, "corpus.sessions": sessions}.items():
        as_table(frame, on, name)
    table = (
        table.with_columns(without_floats(table[key]) for key in on)
        .drop_nulls(on)
        .unique(maintain_order=True)
    )
    if "path" in on:
        shown = sessions.select("path", shown=relative(root)).unique().unique("shown", keep="none")
        typed = {path: absolute(path, root) for path in table["path"]}
        table = table.with_columns(pl.col("path").replace(typed | dict(shown.select("shown", "path").rows())))
    texts = [key for key in on if sessions[key].dtype == pl.String]
    keys = sessions.select(pl.col("session_id").alias(_SESSION), *on).with_columns(stripped(pl.col(texts)))
    rows = table.with_columns(pl.col(key).cast(keys[key].dtype, strict=False) for key in on)
    _check_keys(keys.select(on), rows.select(on).drop_nulls())
    labels = [name for name in table.columns if name not in {"session_id", *on}]
    return keys.join(rows, on=on).select(pl.col(_SESSION).alias("session_id"), *labels)


def _check_keys(sessions: pl.DataFrame, rows: pl.DataFrame) -> None:
    """A table may cover more sessions or fewer. Both at once suggests keys that are spelled differently."""
    if (twice := rows.filter(rows.is_duplicated())).height:
        raise ValueError(f"The table has several rows for {twice.row(0, named=True)}: calls would multiply.")
    unlabelled = sessions.join(rows, on=rows.columns, how="anti", maintain_order="left")
    unused = rows.join(sessions, on=rows.columns, how="anti", maintain_order="left")
    if unlabelled.height == sessions.height > 0:
        raise ValueError(f"No row of the table matches a session, such as {sessions.row(0, named=True)}.")
    if unlabelled.height and unused.height:
        warnings.warn(
            f"{unlabelled.height:,} of {sessions.height:,} sessions get no label, such as "
            f"{unlabelled.row(0, named=True)}, and no session is {unused.row(0, named=True)}.",
            stacklevel=4,
        )


def from_expression(sessions: pl.DataFrame, name: str, value: Any) -> pl.DataFrame:
    if isinstance(value, str) and value not in sessions:
        raise ValueError(f"corpus.sessions has no column {value!r}: for text, {name}=pl.lit({value!r}).")
    return sessions.select("session_id", **{name: value})
