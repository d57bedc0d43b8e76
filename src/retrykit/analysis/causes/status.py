"""Whether a cause goes on, judged only by the calls of those who had it."""

from datetime import timedelta

import polars as pl

from retrykit.analysis.arguments import WAS_STOPPED
from retrykit.analysis.causes.programs import programs
from retrykit.inputs import PRINTS_ONLY_OUTPUT

# Failures in one session are far from independent, so n of them weigh only √n.
WEIGHT = pl.col("session_id").unique_counts().sqrt().sum()
SILENCE = (timedelta(days=1), timedelta(days=14))  # a quarter of the period, within these limits
SURE = 3  # as a surprise: one chance in 20
_HAD = ["group", "who"]
_DROPS_EXIT_CODE = rf'\|\| *true"[,}}]|{PRINTS_ONLY_OUTPUT}'  # `|| true` counts only at the command's end
_FAMILY = pl.col("program").str.replace(r"^(\D+)[\d.]+( |$)", "$1$2")  # `python3` does the work of `python`


def statuses(calls: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """A row per `group` of failures with its `status`. Both frames say `who` made each call."""
    at = pl.col("called_at")
    had = failures.group_by(_HAD).agg(
        weight=WEIGHT, first=at.min(), last=at.max(), count=pl.len(), dated=at.is_not_null().all()
    )
    counts = (
        _chances(calls, failures)
        .join(had, on=_HAD)
        .group_by(_HAD)
        .agg(
            before=(at <= pl.col("last")).sum(),
            during=at.is_between("first", "last").sum(),
            after=((at > pl.col("last")) & pl.col("ran")).sum(),
            heard=at.max(),
        )
    )
    lately = pl.lit(calls.select(at.max() - ((at.max() - at.min()) / 4).clip(*SILENCE)).to_series()).first()
    people = had.join(counts, on=_HAD, how="left").select(
        "group",
        surprise=pl.when("dated").then(_surprise()).fill_null(0),
        present=pl.max_horizontal("heard", "last") >= lately,
        failing=pl.col("last") >= lately,
        has_lasted=pl.col("heard") - pl.col("last") >= SILENCE[0],  # or the work has only moved on
    )
    surprise, present = pl.col("surprise"), pl.col("present")
    # Some may have too few calls to tell alone, but none of them may have left while still failing.
    clean = (surprise >= SURE) | (present & (surprise >= 1))
    # Fisher's way to combine tests: by chance, each surprise has a mean and a variance of 1.
    is_no_chance = surprise.sum() >= pl.len() + (SURE - 1) * pl.len().sqrt()
    stopped = clean.all() & is_no_chance & pl.col("has_lasted").any()
    ongoing = (pl.col("failing") | (present & (surprise < SURE))).any()
    status = pl.when(stopped).then(pl.lit("stopped")).when(ongoing).then(pl.lit("ongoing"))
    return people.group_by("group").agg(status=status.otherwise(pl.lit("unknown")))


def _surprise() -> pl.Expr:
    """−ln of the chance that, at a steady rate, all the failures would come before the clean calls."""
    weight, after = pl.col("weight"), pl.col("after")
    before, during = (pl.max_horizontal(name, "count") for name in ("before", "during"))
    # A cause that began late is judged from its first failure, which then is no evidence itself.
    return pl.max_horizontal(weight * (after / before).log1p(), (weight - 1) * (after / during).log1p())


def _chances(calls: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """For each group, the calls in which it could have shown: those of its tools, or of its programs."""
    kinds = failures.select(*_HAD, "tool", program=pl.when("of_a_program").then(_FAMILY))
    hides_failure = ~pl.col("is_error") & pl.col("input").str.contains(_DROPS_EXIT_CODE).fill_null(False)
    calls = calls.with_columns(ran=pl.col("is_error").is_not_null() & ~WAS_STOPPED & ~hides_failure)
    of_tools = kinds.filter(pl.col("program").is_null()).select(*_HAD, "tool").unique()
    of_programs = kinds.drop_nulls("program").select(*_HAD, "program").unique()
    if "program" not in calls:
        # Parsing is slow, so leave out the commands that cannot be of these programs.
        names = of_programs["program"].unique().str.escape_regex().str.replace_all(" ", ".*")
        may_be = pl.col("input").str.contains(rf"(?:{'|'.join(names) or '$^'})[^a-z]")
        calls = calls.with_columns(programs(calls.select(pl.when(may_be).then("input"))))
    calls = calls.select("who", "tool", "called_at", "ran", program=_FAMILY)
    parts = [calls.join(of_tools, on=["who", "tool"]), calls.join(of_programs, on=["who", "program"])]
    return pl.concat(parts).select(*_HAD, "called_at", "ran")
