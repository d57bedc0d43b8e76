"""The calls that could show a cause. Its status and its comparison both count these.

They are the calls of the tools that failed with it (of the programs, if only these can meet it), made by
those who had it. They need not name its subject: once an instruction stops naming a missing file, nobody
asks for that file any more.
"""

import polars as pl

from retrykit.analysis.arguments import WAS_STOPPED
from retrykit.analysis.causes.programs import programs
from retrykit.shell import DROPS_EXIT_CODE

KIND = ["who", "kind", "drops_exit_code"]
_DROPS_EXIT_CODE = pl.col("input").str.contains(DROPS_EXIT_CODE).fill_null(False).alias("drops_exit_code")
_WAS_TRIED = pl.col("is_error").is_not_null() & (~WAS_STOPPED | pl.col("error_class").eq_missing("blocked"))
_TOOL = "tool " + pl.col("tool").fill_null("")
_PROGRAM = "program " + pl.col("program").str.replace(r"^(\D+)[\d.]+( |$)", "$1$2")  # python3 is python
PROGRAM_OR_TOOL = pl.coalesce(_PROGRAM, _TOOL)


def exposure(
    calls: pl.DataFrame, failures: pl.DataFrame, kept: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The kinds of call that each `group` of failures is judged by, and those calls' `kept` columns.

    Joined on `KIND`, they give a group each of its calls once. A call counts if it `was_tried` and its
    kind `can_show` the cause. One that drops its exit code can show only a cause that was seen in one.
    """
    is_of_program = (pl.col("of_a_program") & _PROGRAM.is_not_null()).all().over("group", "who")
    kinds = (
        failures.group_by("group", "who", kind=pl.when(is_of_program).then(_PROGRAM).otherwise(_TOOL))
        .agg(can_show=_DROPS_EXIT_CODE.any())
        .join(pl.DataFrame({"drops_exit_code": [False, True]}), how="cross")
        .with_columns(pl.col("can_show") | ~pl.col("drops_exit_code"))
    )
    if "program" not in calls:
        calls = calls.with_columns(programs(calls))
    calls = calls.select("who", *kept, _DROPS_EXIT_CODE, was_tried=_WAS_TRIED, tool=_TOOL, program=_PROGRAM)
    by_kind = pl.concat(
        calls.select(pl.exclude("tool", "program"), kind=kind) for kind in ("tool", "program")
    )
    return kinds, by_kind.join(kinds, on=KIND, how="semi")
