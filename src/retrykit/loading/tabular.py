"""Makes a corpus of any table that has a row per call."""

import warnings
from typing import Any

import polars as pl
import polars.selectors as cs

from retrykit.frames import check_table
from retrykit.loading.cells import FREE_FORM, input_as_json, typed, with_text_cells
from retrykit.readers.expressions import FLAGS, SERVER
from retrykit.readers.rows import Thread
from retrykit.tables import Corpus
from retrykit.tables.schema import CALLS, LOGGED, PROBLEMS, TURNS, dtypes, with_all_columns
from retrykit.tables.sessions import is_fixed
from retrykit.tables.user_tables import apart_from_analysis, plain_name, tidied, without_floats

_COMPUTED = ("seq", "tool_seq", "turn", *FREE_FORM)
_FROM_RESULT = ("error_text", "exit_code", "result_preview", "result_bytes", "result_hash", "suspect_text")
# These are found however their header is spelled. A column such as `Path` or `Line` is the user's own.
_MAIN = (
    *("session_id", "thread_id", "agent_id", "turn", "tool", "called_at", "returned_at", "project", "model"),
    *("is_error", "exit_code", "error_text", *FREE_FORM),
)
# What other tables call the columns that matter most.
_OTHER_NAMES = {
    "input": {"args", "arguments", "params", "parameters", "tool_input"},
    "result": {"output", "response", "tool_output", "tool_result"},
    "is_error": {"error", "failed", "success", "ok"},
    "exit_code": {"returncode", "return_code", "exitcode", "exit_status"},
}
_VERBATIM = (*FREE_FORM, "error_text", "result_preview", "suspect_text")


def corpus_of(frame: Any) -> Corpus:
    """The corpus, with `error_text` still on the calls of unknown outcome, for a pattern to judge."""
    check_table(frame)
    table = _checked(tidied(with_text_cells(frame), _MAIN, _VERBATIM))
    _warn_of_other_names(table)
    table = apart_from_analysis(
        table.with_columns(without_floats(column) for column in table if column.name in CALLS)
    )
    if "input" in table:
        table = table.with_columns(pl.Series("input", map(input_as_json, table["input"]), pl.String))
    if table.schema.get("prompt") == pl.String and table["prompt"].str.contains(r"\D").any():
        table = table.rename({"prompt": "prompt_text"})  # a corpus's own `prompt` is a count
    extras = [name for name in table.columns if name not in {*CALLS, "result"}]
    given = [typed(column) for column in table if column.name in CALLS and column.name not in _COMPUTED]
    calls = with_all_columns(table.with_columns(given), CALLS)
    calls = calls.with_columns(pl.col("is_error").fill_null(pl.col("exit_code") != 0))
    calls = _numbered(_with_results(calls)).with_columns(
        pl.col("format").fill_null("table"), pl.col("server").fill_null(SERVER), *FLAGS
    )
    _warn_if_backwards(calls)
    problems = pl.DataFrame(schema=dtypes(PROBLEMS))
    return Corpus(calls.select(*CALLS, *extras), _turns(calls), problems, _logged(calls, extras))


def _checked(table: pl.DataFrame) -> pl.DataFrame:
    """The table without its blank rows, and without the headers of CSV files that were joined."""
    if "error_text" in table and "is_error" not in table and "exit_code" not in table:
        raise ValueError("error_text needs is_error beside it: add that column, or rename this one result.")
    if missing := [name for name in ("session_id", "tool") if name not in table]:
        raise ValueError(f"Every call needs a {' and a '.join(missing)}; the columns are {table.columns}.")
    others = ~cs.string() - cs.matches("^(Unnamed: 0)?$")  # but for the index that pandas writes
    is_filled = pl.any_horizontal(others.is_not_null(), cs.string().str.contains(r"\S")).fill_null(False)
    for name in ("session_id", "tool"):
        if rows := table.select(pl.arg_where(is_filled & pl.col(name).is_null())).to_series().to_list():
            raise ValueError(f"Every call needs a {name}, and row {rows[0]} (counted from 0) has none.")
    is_header = pl.all_horizontal(pl.col(name).cast(pl.String) == name for name in ("session_id", "tool"))
    return table.filter(is_filled & ~is_header)


def _warn_of_other_names(table: pl.DataFrame) -> None:
    given, outcomes = set(table.columns), {"is_error", "exit_code"}
    if given & outcomes:  # either one is enough
        given |= outcomes
    for wanted, others in _OTHER_NAMES.items():
        if wanted not in given and (found := [name for name in table.columns if plain_name(name) in others]):
            warnings.warn(f"The column {found[0]!r} is not used: make a column {wanted} of it.", stacklevel=4)


def _with_results(calls: pl.DataFrame) -> pl.DataFrame:
    """Results go through the readers' own code, so that previews and hashes agree with those of a log."""
    if "result" in calls:
        calls = calls.with_columns(pl.col("error_text").replace("", None))
    thread, rows = Thread(""), calls.select(pl.coalesce("^result$", "error_text"), "is_error").iter_rows()
    results = [None if text is None else thread.answer(0, "", text, is_error) for text, is_error in rows]
    for name in _FROM_RESULT:
        made = pl.Series([getattr(result, name, None) for result in results], dtype=CALLS[name].dtype)
        calls = calls.with_columns(calls[name].fill_null(made))
    has_outcome = pl.any_horizontal(pl.col("is_error", "result_preview").is_not_null())
    answered = pl.when(has_outcome | ("result" in calls)).then(has_outcome)
    return calls.with_columns(pl.col("answered").fill_null(answered))


def _numbered(calls: pl.DataFrame) -> pl.DataFrame:
    """Thread by thread, by `seq` or the table's order. A run of rows with one value of `turn` is one turn."""
    session, thread, turn = pl.col("session_id"), pl.col("thread_id"), pl.col("turn")
    is_shared = session.n_unique().over(thread) > 1  # as when every session has a "main"
    within = pl.when(thread.is_not_null()).then(thread).otherwise("agent_id")
    own = pl.concat_str(session, within, separator="/", ignore_nulls=True)
    calls = calls.with_columns(thread_id=pl.coalesce(pl.when(~is_shared).then(thread), own))
    if calls["seq"].dtype.is_integer() and calls.select(pl.col("seq").is_unique().over(thread).all()).item():
        calls = calls.sort("seq", maintain_order=True)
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
    return with_all_columns(turns, TURNS)


def _logged(calls: pl.DataFrame, extras: list[str]) -> pl.DataFrame:
    """The table's own columns that have one value per session are its fields, for `label` to take."""
    flat = [name for name in extras if calls[name].dtype.to_python() in (str, int, float, bool)]
    fixed = [name for name in flat if is_fixed(calls, name)]
    fields = pl.struct(fixed).struct.json_encode() if fixed else pl.lit(None, pl.String)
    sessions = calls.unique("session_id", keep="first").sort("session_id")
    return sessions.with_columns(fields=fields).select(*LOGGED)
