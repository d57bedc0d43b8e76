"""Which of an archive's facts stay when files are read again."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import polars as pl

from retrykit.loading.facts import FILE_NAME, Facts, concatenate
from retrykit.readers import File
from retrykit.readers.expressions import STATED_EXIT_CODE

# Opens the label of each part that earlier readers made, in any format version. Fresh parts sort before it.
_OUTDATED = "v1."
_AMOUNTS = ("output_tokens", "new_prompts")
_NAMES = ("session_id", "thread_id", "key", "former_key", "turn_key", "rewound_by")


def outdated(old: Facts) -> Facts:
    """Facts in today's shape, null where nothing was recorded. With no size, each file is read again."""
    label = _OUTDATED + pl.col("part").str.strip_prefix(_OUTDATED)
    renamed = (table.rename({"place": "position"}, strict=False) for table in old)  # since version 3
    tables = (pl.concat(pair, how="diagonal") for pair in zip(Facts.empty(), renamed, strict=True))
    facts = Facts(*(table.with_columns(part=label) if "part" in table else table for table in tables))
    if "exit_code" not in old.calls:  # version 1
        calls, strays = (
            each.with_columns(exit_code=STATED_EXIT_CODE) for each in (facts.calls, facts.strays)
        )
        facts = facts._replace(calls=calls, strays=strays)
    return facts._replace(files=facts.files.with_columns(size=pl.lit(None, pl.Int64)))


def lacking(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The rows that `others` does not have, or has fewer times."""
    counted, given = (
        each.with_columns(nth=pl.int_range(pl.len()).over(each.columns)) for each in (rows, others)
    )
    return counted.join(given, on=counted.columns, how="anti", nulls_equal=True)


def unread(files: Sequence[File], facts: Facts) -> list[File]:
    """The files that are new, have changed, or could not be read before."""
    known = set(facts.files.drop_nulls("is_transcript").select(File._fields).iter_rows())
    return [file for file in files if file not in known]


def combined(archives: Sequence[Facts]) -> Facts:
    """What one archive would hold, had it been updated with the files of each in the order of time."""
    by_age = sorted(archives, key=lambda facts: max(facts.files["modified"].drop_nulls(), default=0))
    return reduce(updated, by_age)


def updated(old: Facts, new: Facts) -> Facts:
    """The new facts, and those of the old that would otherwise be lost.

    The rows of a changed file are dropped only if the file still holds everything that they held.
    """
    state = pl.col("part").str.strip_prefix(_OUTDATED).str.split("-").list.first()
    is_read_again = state.is_in(new.parts.select(state).to_series().implode())
    old = old.filter_parts(~is_read_again)
    old = old.filter_parts(~pl.col("part").is_in(_outgrown(old, new).implode()))
    is_reread = pl.col("path").is_in(new.files["path"].implode())
    earlier = old.parts.filter(is_reread)
    said_before, said_now = _statements(old, earlier), _statements(new, new.parts)
    most = said_now.group_by("path", "statement").agg(now=pl.max("amount"))
    no_longer_said = said_before.join(most, on=["path", "statement"], how="left").filter(
        pl.col("amount") > pl.col("now").fill_null(-1)
    )
    superseded = earlier.join(no_longer_said, on="part", how="anti")["part"]
    dropped = pl.concat([superseded, _moved(old.parts, new.parts, earlier["part"], superseded)])
    is_kept = ~pl.col("part").is_in(dropped.implode())
    kept = Facts(*(table.filter(is_kept if "part" in table.columns else ~is_reread) for table in old))
    return concatenate([_set_apart(kept, _overwritten(kept.parts, said_before, said_now)), new])


def _outgrown(old: Facts, new: Facts) -> pl.Series:
    """The outdated parts of each file that still has all their calls, results and turns.

    Keys cannot tell this, nor can the text of a result: a mended reader may give others.
    """

    def contents(facts: Facts, parts: pl.DataFrame) -> list[pl.DataFrame]:
        calls, strays, turns = (
            table.join(parts.select("part", "path", "content"), on="part")
            for table in (facts.calls, facts.strays, facts.turns)
        )
        has_no_id = pl.col("content").is_not_null()  # so a rerun can differ only in what was said
        result = "path", "call_id", pl.when(has_no_id).then("result_hash")
        return [
            calls.select("path", "call_id", pl.when(has_no_id).then("input")),
            pl.concat(table.drop_nulls("result_line").select(result) for table in (calls, strays)),
            turns.select("path", "line", "output_tokens"),
        ]

    is_reread = pl.col("path").is_in(new.parts["path"].implode())
    parts = old.parts.filter(pl.col("part").str.starts_with(_OUTDATED))
    parts = _at_new_paths(parts, new.parts).filter(is_reread)
    pairs = zip(contents(old, parts), contents(new, new.parts), strict=True)
    shortened = pl.concat(lacking(*pair).select("path") for pair in pairs)
    return parts.join(shortened, on="path", how="anti")["part"]


def _at_new_paths(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The old parts, with the new path of a file that moved, as Codex's do to `archived_sessions`.

    Such a file is gone, and a new one has its name and one of its threads.
    """
    old_files, new_files = (parts.select("path", "thread_id", name=FILE_NAME) for parts in (old, new))
    pairs = old_files.join(new_files, on=["name", "thread_id"]).select("path", "path_right").unique()
    moves = {before: after for before, after in sorted(pairs.rows()) if not Path(before).exists()}
    return old.with_columns(pl.col("path").replace(moves))


def _statements(facts: Facts, parts: pl.DataFrame) -> pl.DataFrame:
    """A row for each thing that these parts say, such as "this call had that result".

    Some have an `amount`, such as a turn's output tokens, which a fuller file can raise.
    """
    kinds: list[tuple[pl.DataFrame, list[str], str | None]] = [
        (facts.turns, ["key"], None),
        (facts.turns, ["former_key"], None),
        (facts.calls, ["key"], None),
        (facts.calls, ["key", "result_hash"], None),
        (facts.calls, ["call_id", "result_hash"], None),
        (facts.strays, ["call_id", "result_hash"], None),
        (facts.parts.drop("path", "thread_id"), ["thread_id", "parent_call_id"], None),
        (facts.parts.drop("path", "thread_id"), ["thread_id", "agent_type"], None),
        *((facts.turns, [key], amount) for key in ("key", "former_key") for amount in _AMOUNTS),
    ]
    return pl.concat(
        table.join(parts.select("part", "path", "thread_id"), on="part")
        .select(
            "part",
            "path",
            "thread_id",
            statement=pl.concat_str(*columns, pl.lit(amount or ""), separator=" "),
            is_amount=amount is not None,
            amount=amount or pl.lit(0, pl.Int64),
        )
        .drop_nulls()
        for table, columns, amount in kinds
    )


def _moved(old: pl.DataFrame, new: pl.DataFrame, reread: pl.Series, superseded: pl.Series) -> pl.Series:
    """The old parts of conversations with no id that have moved, within a file or to another."""
    old, new = (a.join(b, on="content", how="semi") for a, b in [(old, new), (new, old)])
    path, part, state = pl.col("path"), pl.col("part"), pl.struct("content", "modified")
    is_gone = path.is_in([each for each in {*old["path"], *new["path"]} if not Path(each).exists()])
    # Of two archives, the later one's file may be gone too. Only a rename keeps the time of writing.
    is_renamed = state.is_in(old.select(state).to_series().implode())
    arrivals = new.filter(~is_gone | is_renamed | path.is_in(old["path"].implode()))
    came_later = state.is_in(arrivals.filter(is_gone).select(state).to_series().implode())
    return (
        old.join(arrivals["content"].value_counts(), on="content")
        .filter(part.is_in(reread.implode()) | is_gone | came_later)
        .sort(~part.is_in(superseded.implode()), part)
        .filter(pl.int_range(pl.len()).over("content") < pl.col("count"))["part"]
    )


def _overwritten(parts: pl.DataFrame, said_before: pl.DataFrame, said_now: pl.DataFrame) -> pl.Series:
    """Conversations with no id that a rerun overwrote: old and new each say what the other does not."""
    parts = parts.drop_nulls("content")
    said_before = said_before.join(parts, on="part", how="semi").filter(~pl.col("is_amount"))
    said_now = said_now.filter(~pl.col("is_amount"))
    lost = said_before.join(said_now, on=["thread_id", "statement"], how="anti")
    gained = said_now.join(said_before, on=["thread_id", "statement"], how="anti")
    return lost.join(gained, on="thread_id", how="semi")["part"]


def _set_apart(facts: Facts, parts: pl.Series) -> Facts:
    """Gives these parts names and keys of their own, so that nothing is taken for a copy of them."""
    suffix = pl.when(pl.col("part").is_in(parts.implode())).then("~" + pl.col("part")).otherwise(pl.lit(""))
    return Facts(*(table.with_columns(pl.col(n) + suffix for n in _NAMES if n in table) for table in facts))
