"""Keeps the tables as Parquet, so that they outlive the transcripts."""

import re
from concurrent.futures import Executor
from pathlib import Path

import polars as pl

from retrykit import store
from retrykit.corpus import compiled, reported
from retrykit.facts import Facts, concatenate
from retrykit.merging import merge
from retrykit.parallel import read_files
from retrykit.sources import Place, Source, find
from retrykit.tables import Corpus


def archive(
    folder: Place,
    *sources: Source,
    error_pattern: str | re.Pattern[str] | None = None,
    executor: Executor | None = None,
) -> Corpus:
    """Bring the archive in `folder` up to date from `sources`, and return all that it holds.

    The arguments after `folder` are those of `load`, which also opens an archive. Only files that
    changed are read, and what a deleted or shortened file once held stays. `error_pattern` shapes
    the corpus that is returned, never the archive.

    >>> folder = getfixture("tmp_path") / "archive"
    >>> rk.archive(folder, rk.datasets.path("mixed-tools")).calls.height
    56
    >>> rk.archive(folder, rk.datasets.path("parameter-shape")).calls.height
    74
    """
    folder, pattern = Path(folder).expanduser(), compiled(error_pattern)
    if not store.exists(folder):
        find(sources)  # a mistyped source leaves no empty archive behind
    with store.locked(folder):
        files = store.read_file_list(folder)
        found = find(sources, archived=files.filter("is_transcript")["path"].to_list())
        if others := [other for other in found.archives if not other.samefile(folder)]:
            raise ValueError(
                f"{others[0]} is an archive, not a source: open several with rk.load(one, other)."
            )
        unchanged = set(files.drop_nulls("is_transcript").select("path", "size", "modified").iter_rows())
        corpus = None
        if changed := [file for file in found.files if file not in unchanged]:
            facts = _updated(store.read_facts(folder), read_files(changed, executor))
            corpus, files = merge(facts), facts.files
            store.write(folder, facts, corpus)
        if pattern:
            corpus = merge(store.read_facts(folder), pattern)
        return reported(corpus or store.read_corpus(folder), files, found)


def _updated(old: Facts, new: Facts) -> Facts:
    """What a file used to say is let go only where the file still says all of it."""
    is_reread = pl.col("path").is_in(new.files["path"].implode())
    earlier = old.parts.filter(is_reread)
    lost = _statements(old, earlier).join(_statements(new, new.parts), on=["path", "statement"], how="anti")
    shrunk = old.files.join(new.files, on="path").filter(pl.col("size_right") < pl.col("size"))
    superseded = earlier.join(lost, on="part", how="anti").join(shrunk, on="path", how="anti")
    is_kept = ~pl.col("part").is_in(superseded["part"].implode())
    kept = Facts(*(table.filter(is_kept if "part" in table.columns else ~is_reread) for table in old))
    return concatenate([kept, new])


def _statements(facts: Facts, parts: pl.DataFrame) -> pl.DataFrame:
    """A row for each thing that these parts say exists: a turn, a call, a result."""
    said = [
        (facts.turns, ["key"]),
        (facts.turns, ["former_key"]),
        (facts.calls, ["key"]),
        (facts.calls, ["call_id", "result_hash"]),
        (facts.strays, ["call_id", "result_hash"]),
    ]
    return pl.concat(
        table.join(parts.select("part", "path"), on="part")
        .select("part", "path", statement=pl.concat_str(columns, separator=" "))
        .drop_nulls()
        for table, columns in said
    )
