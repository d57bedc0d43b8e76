"""Opens and updates archives: which sources are read, and what can be rebuilt after damage."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import polars as pl

from retrykit.loading.facts import Facts
from retrykit.loading.merging import merge
from retrykit.loading.parallel import read_files
from retrykit.loading.sources import MANIFEST, Found, Source, default_folders, find
from retrykit.readers import File
from retrykit.storage import store
from retrykit.storage.updating import combined, lacking, outdated, unread, updated
from retrykit.tables import Corpus
from retrykit.tables.schema import CALLS, TURNS, with_all_columns

_FINISHED = {store.FINISHED + name: name for name in ("calls", "turns", "problems", "logged")}


class _Damaged(ValueError):
    """Some of an archive's facts are lost."""


def opened(found: Found, pattern: re.Pattern[str] | None, executor: Executor | None) -> tuple[Corpus, Facts]:
    """The corpus that one archive would hold after an update from each archive and file."""
    first, is_alone = found.archives[0], len(found.archives) == 1 and not found.files and not pattern
    corpus = _finished_tables(first) if is_alone else None
    if corpus and not store.read_manifest(first).is_outdated:
        return corpus, Facts.empty()
    try:
        kept = combined([_facts(folder, executor)[0] for folder in found.archives])
    except _Damaged:
        if corpus is None or corpus.logged is None:
            raise
        return corpus, Facts.empty()
    facts = updated(kept, read_files(unread(found.files, kept), executor))
    return merge(facts, pattern), facts


def update(folder: Path, sources: Sequence[Source], executor: Executor | None) -> tuple[Corpus, Facts, Found]:
    if not store.is_archive(folder):
        find(sources)  # a mistyped source leaves no empty archive behind
    with store.locked(folder):
        manifest, (facts, is_sound) = store.read_manifest(folder), _facts(folder, executor)
        archived = facts.files.filter("is_transcript")["path"].to_list()
        remembered = _own_history(folder, facts) if manifest.sources is None else manifest.sources
        if archived and not (sources or remembered):
            raise ValueError(
                f"{folder} is an older archive, which did not record its sources. "
                "Name them once, as in rk.archive(folder, source), and it will remember them."
            )
        found = find(sources or remembered, known={*archived, *remembered})
        for other in [other for other in found.archives if not other.samefile(folder)]:
            advice = "an archive, not a source: open several with rk.load(one, other)"
            if str(other) in found.named:
                raise ValueError(f"{other} is {advice}.")
            found.unreachable[str(other)] = advice
        changed = unread(sorted({*found.files, *_read_by_other_code(facts, found)}), facts)
        all_sources = sorted({*remembered, *found.sources})
        is_current = is_sound and not manifest.is_outdated and not changed and all_sources == remembered
        if not is_current or (corpus := _finished_tables(folder)) is None:
            facts = updated(facts, read_files(changed, executor))
            found.require_transcripts(facts.files)
            corpus = merge(facts)
            finished = {name: getattr(corpus, table) for name, table in _FINISHED.items()}
            store.write(folder, facts._asdict() | finished, all_sources)
    return corpus, facts, found


def _own_history(folder: Path, facts: Facts) -> list[str]:
    """Claude Code's folders, if an older archive has every transcript that they had at its last update."""
    folders, paths = list(filter(os.path.isdir, default_folders())), set(facts.files["path"])
    inside = tuple(os.path.realpath(each) + os.sep for each in folders)
    if not any(path.startswith(inside) for path in paths):
        return []
    updated_at = (folder / MANIFEST).stat().st_mtime_ns
    older = (file.path for file in find(folders).files if file.modified < updated_at)
    return folders if paths.issuperset(path for path in older if path.endswith(".jsonl")) else []


def _read_by_other_code(facts: Facts, found: Found) -> list[File]:
    """Outdated files outside today's sources. One that has changed may no longer be meant for the archive."""
    rows = facts.files.filter(pl.col("size").is_null()).select("path", "modified").iter_rows()
    in_sources = {file.path for file in found.files}
    times = {path: modified for path, modified in rows if path not in in_sources}
    return [file for file in _existing(list(times)) if file.modified == times.get(file.path)]


def _existing(paths: list[str]) -> list[File]:
    paths = list(filter(os.path.isfile, paths))
    return find(paths).files if paths else []


def _finished_tables(folder: Path) -> Corpus | None:
    manifest, read = store.read_tables(folder, list(_FINISHED))
    if len(read) < (3 if manifest.format_version == 1 else 4):  # version 1 has no `logged`
        return None
    tables = {_FINISHED[name]: table for name, table in read.items()}
    calls, turns = with_all_columns(tables["calls"], CALLS), with_all_columns(tables["turns"], TURNS)
    return Corpus(calls, turns, tables["problems"], tables.get("logged"))


def _facts(folder: Path, executor: Executor | None) -> tuple[Facts, bool]:
    """An archive's facts, and whether all were sound. What is damaged is rebuilt, if nothing is lost."""
    manifest, tables = store.read_tables(folder, Facts._fields)
    damaged = [name for name in Facts._fields if name not in tables and manifest.generation]
    facts = Facts.empty()._replace(**tables)
    if not damaged:
        return outdated(facts) if manifest.is_outdated else facts, True
    if (corpus := _finished_tables(folder)) is not None:
        facts = _patched(outdated(facts), damaged, corpus)
        if not _holds(facts, corpus):
            facts = updated(facts, read_files(_existing(facts.files["path"].to_list()), executor))
        if _holds(facts, corpus):
            return facts, False
    raise _Damaged(
        f"The archive {folder} is damaged: facts-{manifest.generation}/{damaged[0]}.parquet is missing or "
        "was changed, and its transcripts cannot make up for it. Restore it from a backup. With none, "
        "keep this folder, which rk.load opens alone while its tables are sound, and archive to a new one."
    )


def _patched(facts: Facts, damaged: list[str], corpus: Corpus) -> Facts:
    """Fills the two tables that others can stand in for, and drops the rows whose part is lost."""
    if "problems" in damaged:
        facts = facts._replace(problems=corpus.problems)
    if "files" in damaged:
        files = facts.parts.group_by("path").agg(pl.max("modified"), is_transcript=pl.lit(True))
        facts = facts._replace(files=pl.concat([facts.files, files], how="diagonal"))
    return facts.filter_parts(pl.col("part").is_in(facts.parts["part"].implode()))


def _holds(facts: Facts, corpus: Corpus) -> bool:
    """Whether these facts give every call, result, turn and session of the corpus."""

    def contents(each: Corpus) -> list[pl.DataFrame]:
        results = each.calls.filter("answered").select("call_id", "result_hash")
        return [each.calls.select("call_id", "tool"), results, each.turns.select("output_tokens")]

    rebuilt = merge(facts)
    has_rows = all(
        lacking(*pair).is_empty() for pair in zip(contents(corpus), contents(rebuilt), strict=True)
    )
    return has_rows and rebuilt.sessions.height >= corpus.sessions.height
