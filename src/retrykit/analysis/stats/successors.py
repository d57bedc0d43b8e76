"""The error that took a cause's place, as when a message is reworded and the calls go on failing."""

import polars as pl

from retrykit.analysis.causes.exposure import PROGRAM_OR_TOOL
from retrykit.analysis.masking.hiding import mask

_NOISE = 4  # standard deviations, by which an error that was there before may rise by chance
_AFTER, _GROWTH = pl.col("is_after"), pl.col("growth")
# Three ways to gather the other errors. The last finds one that reads differently each time.
_GATHERED_BY = {
    "wording": pl.col("error_signature").str.extract_all(r"\p{L}{2,}").list.head(5).list.join(" "),
    "cause": pl.col("cause"),
    "all": pl.lit(""),
}
# The share of a cause's fall that they must make up. Unrelated causes turn up more often than new wordings.
_SHARE = pl.when(way="wording").then(0.2).otherwise(0.5)


def successors(calls: pl.DataFrame, falls: pl.DataFrame) -> pl.DataFrame:
    """A row per `group` whose tools or programs now fail in another way, with that error as `successor`.

    `falls` has a row per `group` and `who`: the `growth` of its calls, and the group's `fall` in failures.
    """
    errors = calls.filter("is_error").with_columns(ran=PROGRAM_OR_TOOL).with_row_index("row")
    places = (
        errors.filter(~_AFTER)
        .join(falls, on=["group", "who"])
        .group_by("group", "who", "ran", "growth", "fall")
        .agg(expected=_GROWTH.sum())
    )
    others = (
        errors.select("row", "who", "ran", "is_after", own_group="group", **_GATHERED_BY)
        .join(places, on=["who", "ran"])
        .filter(pl.col("own_group").ne_missing(pl.col("group")))
        .unpivot(list(_GATHERED_BY), index=[*places.columns, "row", "is_after"], variable_name="way")
        .drop_nulls("value")
    )
    usual = _GROWTH.filter(~_AFTER).sum()
    # In each program or tool, another error can stand in only for about as many as the cause had there.
    gain = (_AFTER.sum() - usual - _NOISE * usual.sqrt()).clip(0, 2 * pl.first("expected") + 1)
    found = (
        others.group_by(*places.columns, "way", "value")
        .agg(pl.col("row").filter(_AFTER), gain=gain)
        .filter(pl.col("gain") > 0)
        .group_by("group", "fall", "way", "value")
        .agg(pl.sum("gain").round(6), pl.col("row").explode())
        .filter(pl.col("gain") > 1, pl.col("gain") >= _SHARE * pl.col("fall"))
    )
    cases = found.sort("gain", "way", "value").unique("group", keep="last").explode("row")
    failed = errors[cases["row"]]
    signatures = mask(failed)["error_signature"]
    names = failed["cause"].fill_null(signatures).fill_null("no message")
    return cases.with_columns(successor=names).group_by("group").agg(pl.col("successor").mode().min())
