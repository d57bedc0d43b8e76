"""Keeps the tables as Parquet, so that they outlive the transcripts."""

import os
import re
from concurrent.futures import Executor
from pathlib import Path

from retrykit.loading.loaders import compiled, reported
from retrykit.loading.merging import merge
from retrykit.loading.parallel import read_files
from retrykit.loading.sources import Place, Source, find
from retrykit.storage import store
from retrykit.storage.updating import updated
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
        facts, corpus = None, None
        own = f"{folder.resolve()}{os.sep}"  # a glob can match the archive's own files
        if changed := [f for f in found.files if f not in unchanged and not f.path.startswith(own)]:
            facts = updated(store.read_facts(folder), read_files(changed, executor))
            corpus, files = merge(facts), facts.files
            store.write(folder, facts, corpus)
        if pattern:
            corpus = merge(facts or store.read_facts(folder), pattern)
        return reported(corpus or store.read_corpus(folder), files, found)
