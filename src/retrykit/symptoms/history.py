"""What every symptom is given, and what it gives back."""

from datetime import datetime
from numbers import Real
from typing import Any, NamedTuple

import polars as pl

from retrykit.analysis.masking.hiding import mask, one_line


class Thresholds(NamedTuple):
    """The smallest value of each measure that makes a finding."""

    loop_repeats: int = 4
    loop_error_repeats: int = 3
    cycle_repeats: int = 3
    quiet_minutes: float = 30
    serial_turns: int = 4
    huge_bytes: int = 50_000
    context_share: float = 0.8
    context_limit: int | None = None  # None: the model's own
    compactions: int = 3
    duplicate_calls: int = 4
    duplicate_share: float = 0.5

    @classmethod
    def given(cls, values: dict[str, Any]) -> "Thresholds":
        for name, value in values.items():
            if name not in cls._fields:
                raise ValueError(f"No threshold {name!r}: choose from {', '.join(cls._fields)}.")
            least = 2 if name.endswith(("_repeats", "_turns")) else 1 if name == "context_limit" else 0
            most = 1 if name.endswith("_share") else float("inf")
            if not isinstance(value, Real) or not least <= float(value) <= most:
                span = f"from {least} to 1" if most == 1 else f"of at least {least}"
                raise ValueError(f"{name} must be a number {span}, not {value!r}.")
        return cls(**values)


class History(NamedTuple):
    """The tables that symptoms are looked for in."""

    calls: pl.DataFrame  # classified, in order, with the columns of `with_actions`
    turns: pl.DataFrame  # with `stated_window`
    problems: pl.DataFrame
    limits: Thresholds
    now: datetime

    @property
    def own_calls(self) -> pl.DataFrame:
        """The calls that the model made itself. It sees nothing of those that its scripts make."""
        return self.calls.filter(pl.col("caller").is_null())


def findings(rows: pl.DataFrame, evidence: pl.Expr, advice: str | pl.Expr) -> pl.DataFrame:
    """A finding for each row, which is a call or a turn, and may have a `count`."""
    rows = rows.drop("suspect_text", "command", strict=False)  # long, and a repeat of other columns
    # Masked as whole rows, since a secret in the input may be repeated in the result.
    told = mask(rows).select(evidence).to_series() if rows.height else pl.lit("")
    return rows.with_columns(
        tool="tool" if "tool" in rows else pl.lit(None, pl.String),
        count=(pl.col("count") if "count" in rows else pl.lit(1)).cast(pl.Int64),
        evidence=told,
        advice=pl.lit(advice) if isinstance(advice, str) else advice,
    ).select("thread_id", "tool", "path", "line", "count", "evidence", "advice")


def quoted(column: str) -> pl.Expr:
    """A column's text on one short line, for the evidence that `findings` masks."""
    return one_line(pl.col(column)).fill_null("(not logged)")


def first_of_each(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """The first row of each group in a thread, with the group's size as `count`."""
    group = ["thread_id", *keys]
    return rows.with_columns(count=pl.len().over(group)).unique(group, keep="first", maintain_order=True)


def in_thread(column: str, offset: int = 1) -> pl.Expr:
    """The column's value `offset` rows earlier; null where that row is of another thread."""
    return pl.when(pl.col("thread_id") == pl.col("thread_id").shift(offset)).then(
        pl.col(column).shift(offset)
    )
