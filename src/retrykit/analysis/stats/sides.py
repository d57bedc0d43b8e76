"""The two sides of a comparison: how to split them, and the checks that they can be compared."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime

import polars as pl

from retrykit.analysis.unflagged import hidden_errors
from retrykit.tables import counted

_TIMES = "^(called_at|returned_at|started_at|at)$"
_IDENTITY = "^(session_id|thread_id|seq|turn|call_id|tool)$"


def is_after(when: date | str) -> pl.Expr:
    """Whether a call or session is at or after a time or a version; null where the log does not say.

    `when` is a date, a datetime, or text: "2026-08-03", "2026-08-03 14:30+02:00", "2.1.220". A time with
    no zone is in UTC.
    """
    text = str(when).strip()
    if re.fullmatch(r"v?[1-9]?\d(\.(0|[1-9]\d{0,2}))+", text):
        # As text, 2.1.99 would come after 2.1.100, so pad the numbers.
        numbers = pl.col("version").str.extract_all(r"\d+").list.eval(pl.element().str.zfill(8))
        return numbers.list.join(".") >= ".".join(part.zfill(8) for part in re.findall(r"\d+", text))
    if parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)", text):
        with suppress(ValueError):
            moment = datetime.fromisoformat("{}-{:0>2}-{:0>2}{}".format(*parts.groups()))
            at = pl.coalesce(pl.col("^(called_at|started_at)$"), pl.col("^returned_at$"))
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
            return at.dt.convert_time_zone("UTC") >= moment
    raise ValueError(f"Write a date year first, as 2026-02-01, or a version, as 2.1.220, not {text!r}.")


def refuse_shared_rows(rows: pl.DataFrame, rows_before: int) -> None:
    """Rows on both sides pull the two together, and so hide a change.

    Two runs of a benchmark may name their sessions and calls alike. So a row is the same only if it also
    has the same time or, without one, the same file; or if the two sides are equal throughout.
    """
    if "session_id" not in rows or ("tool" in rows and "seq" not in rows and "call_id" not in rows):
        return  # nothing tells one row from another
    time = pl.coalesce(pl.col(_TIMES).to_physical(), None)
    file = pl.when(time.is_null()).then(pl.coalesce("^path$", None))
    identity = pl.struct(pl.col(_IDENTITY), time=time, file=file).hash()
    hashes = rows.select(pl.when(time.is_not_null() | file.is_not_null()).then(identity)).to_series()
    shared = int(hashes[rows_before:].is_in(hashes[:rows_before].implode()).sum())
    if "seq" in rows and rows[:rows_before].equals(rows[rows_before:]):
        shared = rows_before
    if shared:
        raise ValueError(
            f"The two sides share {counted(shared, 'call' if 'tool' in rows else 'row')}. Load everything "
            "once and split it by one condition, as in calls.filter(~late) and calls.filter(late)."
        )


def refuse_one_sided_inference(before: pl.DataFrame, after: pl.DataFrame) -> None:
    """A side that was loaded with `infer_errors` has more errors, though nothing changed."""
    has_inferred = ["error_source" in side and "inferred" in side["error_source"] for side in (before, after)]
    if has_inferred[0] == has_inferred[1]:
        return
    name, other = ("after", after) if has_inferred[0] else ("before", before)
    if "suspect_text" not in other:
        warnings.warn(
            f"The side {name} has no inferred errors, and the other has: check that both were loaded "
            "with infer_errors=True.",
            stacklevel=3,
        )
    elif hidden_errors(other).count():
        raise ValueError(
            f"Errors were inferred on one side but not on the side {name}: load both with the same "
            "infer_errors."
        )
