"""The error that took a cause's place, as when a message is reworded and the calls go on failing."""

import polars as pl

from retrykit.analysis.causes.exposure import PROGRAM_OR_TOOL
from retrykit.analysis.masking.hiding import mask
from retrykit.analysis.stats.tallies import AFTER
from retrykit.tables.schema import CALLS

# The share of a cause's fall that another error must have gained. Chosen on seven public histories.
_IF_NEW_WORDING, _OTHERWISE = 1 / 8, 1 / 2
# A new wording weighs less in a program that never had the cause, or if it is of an everyday kind.
_LESS = 1 / 3
_EVERYDAY_CLASSES = ["check_failed", "rejected", "transient", "unanswered"]
_IS_EVERYDAY = pl.col("slip").is_not_null() | pl.col("error_class").is_in(_EVERYDAY_CLASSES)
# Two errors that have names of their own, and are of different kinds, are different faults.
_NAMED_KIND = pl.when("is_named").then(pl.coalesce("slip", "error_class"))
# Standard deviations by which an error may rise by chance; fewer, if the rise makes up nearly all the fall.
_NOISE, _NOISE_IF_EQUAL, _NEARLY_ALL = 4, 3, 0.9


def successors(calls: pl.DataFrame, falls: pl.DataFrame) -> pl.DataFrame:
    """A row per `group` whose calls now fail in another way, with that error as `successor`.

    `falls` has a row per `group` and `who`: the `growth` of its calls, and the group's `fall` in failures.
    """
    errors = _errors(calls)
    found = _that_took_over(_other_errors(errors.with_columns(ran=PROGRAM_OR_TOOL), falls))
    strongest = found.sort("gain", "way", "name").unique("group", keep="last").select("group", "row")
    cases = strongest.explode("row").join(errors.drop("group"), on="row")
    how_common = pl.len().over("group", pl.coalesce("cause", "error_signature"))
    typical = mask(cases.sort(how_common, "row").unique("group", keep="last"))
    return typical.select("group", successor=pl.coalesce("cause", "error_signature", pl.lit("no message")))


def _errors(calls: pl.DataFrame) -> pl.DataFrame:
    """The failures, and the calls that got no result: a tool that now hangs has not been mended."""
    hangs = pl.col("is_error").is_null() & pl.any_horizontal(False, pl.col("^answered$").eq_missing(False))
    own = ["group", "who", "session", "is_after", "program", "cause", "slip", "of_a_program", "is_named"]
    return (
        calls.filter(pl.col("is_error") | hangs, pl.col("error_class").ne_missing("cancelled"))
        .select(
            *(name for name in calls.columns if name in CALLS or name in own),
            pl.when(hangs).then(pl.lit("unanswered")).otherwise("error_class").alias("error_class"),
            pl.when(hangs).then(pl.lit("no result")).otherwise("error_signature").alias("error_signature"),
        )
        .with_row_index("row")
    )


def _other_errors(errors: pl.DataFrame, falls: pl.DataFrame) -> pl.DataFrame:
    """The other errors in each group's tools. Each has three names: its wording, its cause, and "any"."""
    earlier = errors.filter(~AFTER).join(falls, on=["group", "who"])
    places = earlier.group_by("group", "who", "tool", "growth", "fall").agg(
        programs=pl.col("ran").unique(),
        of_a_program=pl.col("of_a_program").all(),
        own_kind=_NAMED_KIND.first(),
    )
    names = {"wording": _wording(errors), "cause": pl.col("cause"), "any": pl.lit("")}
    kept = ["row", "who", "tool", "ran", "session", "is_after", "is_everyday", "is_named", "slip", "kind"]
    errors = errors.with_columns(is_everyday=_IS_EVERYDAY, kind=_NAMED_KIND)
    named = errors.select(*kept, own_group="group", **names).unpivot(
        list(names), index=[*kept, "own_group"], variable_name="way", value_name="name"
    )
    had_it, is_named = pl.col("had_it"), pl.col("is_named")
    # A message that was only lengthened opens as the cause's own did, and as no other error did.
    is_lengthened = pl.col("was_own") & ~is_named & AFTER.all().over("group", "way", "name")
    # An error that has a name of its own is no rewording, unless it is unusual and in the same program.
    may_be_reworded = (pl.col("way") == "wording") & (~is_named | (had_it & pl.col("slip").is_null()))
    is_own = pl.col("own_group").eq_missing(pl.col("group"))
    return (
        named.drop_nulls("name")
        .with_columns(is_unseen=AFTER.all().over("way", "name"))
        .join(places, on=["who", "tool"])
        .with_columns(
            had_it=pl.col("ran").is_in(pl.col("programs")), was_own=is_own.any().over("group", "way", "name")
        )
        .filter(~is_own, (pl.col("kind") == pl.col("own_kind")).fill_null(True))
        .with_columns(is_new=may_be_reworded & (pl.col("is_unseen") | is_lengthened))
        .filter(had_it | (pl.col("is_new") & ~pl.col("of_a_program")))
    )


def _wording(errors: pl.DataFrame) -> pl.Expr:
    """An error's first five words: its signature's, unless that gives only an exit code."""
    text = signature = pl.col("error_signature")
    if "error_text" in errors:
        output = pl.col("error_text").str.head(300).str.replace(r"^Exit code \S+", "")
        text = pl.when(signature.str.contains("exit code")).then(output).otherwise(signature)
    return text.str.extract_all(r"\p{L}{2,}").list.head(5).list.join(" ").replace("", None)


def _that_took_over(others: pl.DataFrame) -> pl.DataFrame:
    had_it, usual, gain, fall, sessions = map(pl.col, ["had_it", "usual", "gain", "fall", "sessions"])
    weight = pl.when(had_it).then(1).otherwise(_LESS) * pl.when("is_everyday").then(_LESS).otherwise(1)
    rises = others.group_by("group", "fall", "way", "name", "is_new").agg(
        pl.col("row").filter(AFTER),
        weight=weight.sum().round(6),
        later=(AFTER & had_it).sum(),
        usual=pl.col("growth").filter(~AFTER).sum(),
        sessions=pl.col("session").filter(AFTER).n_unique(),
    )
    recurs = (pl.col("weight") > 1) & ((sessions > 1) | (pl.col("later") > 2))
    is_reworded = pl.col("is_new") & recurs & (pl.col("weight") >= _IF_NEW_WORDING * fall)
    spread = (usual + 1).sqrt()
    is_equal = (gain >= _NEARLY_ALL * fall) & (gain >= _NOISE_IF_EQUAL * spread) & (pl.col("way") == "cause")
    has_risen = ((gain - _NOISE * spread >= _OTHERWISE * fall) | is_equal) & (sessions > 2)
    # The sum of all other errors shows a change only where they were fewer than the cause's own.
    has_risen &= (pl.col("way") != "any") | (usual < fall)
    return rises.with_columns(gain=(pl.col("later") - usual).round(6)).filter(is_reworded | has_risen)
