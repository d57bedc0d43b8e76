"""Keeps the tables as Parquet, so that they outlive the transcripts."""

import re
from concurrent.futures import Executor
from pathlib import Path

from retrykit.loading.loaders import compiled, finished
from retrykit.loading.merging import merge
from retrykit.loading.parallel import read_files
from retrykit.loading.sources import Place, Source, find
from retrykit.storage import store
from retrykit.storage.updating import unread, updated
from retrykit.tables import Corpus


def archive(
    folder: Place,
    *sources: Source,
    error_pattern: str | re.Pattern[str] | None = None,
    executor: Executor | None = None,
    infer_errors: bool = False,
) -> Corpus:
    """Bring the archive in `folder` up to date from `sources`, and return all that it holds.

    The arguments after `folder` are those of `load`, which also opens an archive. Only files that
    changed are read, and what a deleted or shortened file once held stays. `error_pattern` and
    `infer_errors` shape the corpus that is returned, never the archive.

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
        facts, corpus = store.read_facts(folder), store.read_corpus(folder)
        found = find(sources, archived=facts.files.filter("is_transcript")["path"].to_list())
        for other in [other for other in found.archives if not other.samefile(folder)]:
            advice = "an archive, not a source: open several with rk.load(one, other)"
            if str(other) in found.named:
                raise ValueError(f"{other} is {advice}.")
            found.unreachable[str(other)] = advice
        if (changed := unread(found.files, facts)) or corpus is None:
            facts = updated(facts, read_files(changed, executor))
            corpus = merge(facts)
            store.write(folder, facts, corpus)
    return finished(merge(facts, pattern) if pattern else corpus, found, infer_errors, facts.files)
