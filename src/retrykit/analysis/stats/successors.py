"""The error that took a cause's place, as when a message is reworded and the calls go on failing."""

import polars as pl

from retrykit.analysis.causes.exposure import PROGRAM_OR_TOOL
from retrykit.analysis.masking.hiding import mask

# The share of a cause's fall that another error must have gained. Chosen on seven public histories.
_IF_NEW_WORDING, _OTHERWISE = 1 / 8, 1 / 2
_ELSEWHERE = 1 / 4  # the weight of an error in the same tool, but in a program that never had the cause
_NOISE = 4  # standard deviations, by which an error may rise by chance
_AFTER = pl.col("is_after")


def successors(calls: pl.DataFrame, falls: pl.DataFrame) -> pl.DataFrame:
    """A row per `group` whose calls now fail in another way, with that error as `successor`.

    `falls` has a row per `group` and `who`: the `growth` of its calls, and the group's `fall` in failures.
    """
    errors = calls.filter("is_error", pl.col("error_class").ne_missing("cancelled")).with_row_index("row")
    found = _that_took_over(_other_errors(errors.with_columns(ran=PROGRAM_OR_TOOL), falls))
    strongest = found.sort("gain", "way", "name").unique("group", keep="last").select("group", "row")
    cases = strongest.explode("row").join(errors.drop("group"), on="row")
    how_common = pl.len().over("group", pl.coalesce("cause", "error_signature"))
    typical = mask(cases.sort(how_common, "row").unique("group", keep="last"))
    return typical.select("group", successor=pl.coalesce("cause", "error_signature", pl.lit("no message")))


def _other_errors(errors: pl.DataFrame, falls: pl.DataFrame) -> pl.DataFrame:
    """The other errors in each group's tools. Each has three names: its wording, its cause, and "any"."""
    earlier = errors.filter(~_AFTER).join(falls, on=["group", "who"])
    places = earlier.group_by("group", "who", "tool", "growth", "fall").agg(
        programs=pl.col("ran").unique(), of_a_program=pl.col("of_a_program").all()
    )
    names = {"wording": _wording(errors), "cause": pl.col("cause"), "any": pl.lit("")}
    kept = ["row", "who", "tool", "ran", "session", "is_after", "error_class"]
    named = errors.select(*kept, own_group="group", **names).unpivot(
        list(names), index=[*kept, "own_group"], variable_name="way", value_name="name"
    )
    is_new = (pl.col("way") == "wording") & (_AFTER & (pl.col("error_class") != "rejected")).all()
    had_it = pl.col("ran").is_in(pl.col("programs"))
    return (
        named.drop_nulls("name")
        .with_columns(is_new=is_new.over("way", "name"))
        .join(places, on=["who", "tool"])
        .filter(pl.col("own_group").ne_missing(pl.col("group")))
        .filter(had_it | (pl.col("is_new") & ~pl.col("of_a_program")))
        .with_columns(weight=pl.when(had_it).then(1).otherwise(_ELSEWHERE))
    )


def _wording(errors: pl.DataFrame) -> pl.Expr:
    """An error's first five words: its signature's, unless that gives only an exit code."""
    text = signature = pl.col("error_signature")
    if "error_text" in errors:
        output = pl.col("error_text").str.head(300).str.replace(r"^Exit code \S+", "")
        text = pl.when(signature.str.contains("exit code")).then(output).otherwise(signature)
    return text.str.extract_all(r"\p{L}{2,}").list.head(5).list.join(" ").replace("", None)


def _that_took_over(others: pl.DataFrame) -> pl.DataFrame:
    later, usual, gain, fall, sessions = map(pl.col, ["later", "usual", "gain", "fall", "sessions"])
    rises = others.group_by("group", "fall", "way", "name", "is_new").agg(
        pl.col("row").filter(_AFTER),
        later=pl.col("weight").filter(_AFTER).sum(),
        usual=pl.col("growth").filter(~_AFTER).sum(),
        sessions=pl.col("session").filter(_AFTER).n_unique(),
    )
    is_reworded = pl.col("is_new") & (later >= _IF_NEW_WORDING * fall) & ((sessions > 1) | (later > 2))
    has_risen = (gain - _NOISE * (usual + 1).sqrt() >= _OTHERWISE * fall) & (sessions > 2)
    # The sum of all other errors shows a change only where they were fewer than the cause's own.
    has_risen &= (pl.col("way") != "any") | (usual < fall)
    return rises.with_columns(gain=(later - usual).round(6)).filter(later > 1, is_reworded | has_risen)
