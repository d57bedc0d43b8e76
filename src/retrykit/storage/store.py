"""An archive's files on disk, and the order of writing that lets a writer die at any moment.

A writer fills a new `facts-N` folder, tables included. Replacing the manifest is the one step that
makes it count. Only then do the tables move to the top, where other programs look for them.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import TypeVar

import polars as pl

from retrykit.loading.facts import Facts, concatenate
from retrykit.loading.sources import MANIFEST
from retrykit.readers.rows import digest
from retrykit.storage.manifest import FORMAT_VERSION, Manifest, read_manifest
from retrykit.storage.migration import migrated
from retrykit.tables import Corpus

_TABLES = ("calls", "turns", "problems", "logged")
_LOCK, _NEXT_MANIFEST = ".lock", ".next-manifest"

Content = TypeVar("Content")


class _Damaged(ValueError):
    """A file of the archive is missing, or is not what was written."""


def read_corpus(folder: Path) -> Corpus | None:
    """The finished tables, or None where they must be made from the facts: if old, damaged or absent."""

    def tables(manifest: Manifest) -> Corpus | None:
        if manifest.format_version < FORMAT_VERSION or not manifest.generation:
            return None
        return Corpus(*(_read(folder, manifest, f"finished-{name}") for name in _TABLES))

    try:
        return _consistently(folder, tables)
    except _Damaged:
        return None


def read_facts(folder: Path) -> Facts:
    def facts(manifest: Manifest) -> Facts:
        if not manifest.generation:
            return concatenate([])
        stored = Facts(*(_read(folder, manifest, name) for name in Facts._fields))
        return migrated(stored) if manifest.format_version < FORMAT_VERSION else stored

    return _consistently(folder, facts)


def exists(folder: Path) -> bool:
    """Whether there is an archive to update, or room for one; anything else raises."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if MANIFEST in names:
        read_manifest(folder)  # refuses a newer format
    elif folder.is_file() or names - {_LOCK, _NEXT_MANIFEST, ".DS_Store"}:
        raise FileExistsError(f"{folder} is no archive: the archive's own folder, new or empty, goes first.")
    return MANIFEST in names


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the archive if there is none, wait for other writers, and tidy up after a dead one."""
    from filelock import FileLock

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    with FileLock(folder / _LOCK, mode=0o600):
        if not (folder / MANIFEST).exists():
            _commit(folder, Manifest(FORMAT_VERSION, 0, {}))
        _tidy(folder)
        try:
            yield
        finally:
            _tidy(folder)


def write(folder: Path, facts: Facts, corpus: Corpus) -> None:
    """Replace the content of a locked archive."""
    manifest = Manifest(FORMAT_VERSION, read_manifest(folder).generation + 1, {})
    generation = _generation(folder, manifest)
    tables = facts._asdict() | {f"finished-{name}": getattr(corpus, name) for name in _TABLES}
    try:
        generation.mkdir(mode=0o700)
        for name, table in tables.items():
            table.write_parquet(content := BytesIO(), row_group_size=2**14)
            manifest.checksums[name] = digest(content.getvalue())
            _write_durably(generation / f"{name}.parquet", content.getvalue())
        _sync(generation)
        _commit(folder, manifest)
    except OSError as error:
        raise OSError(f"Could not update {folder}, which keeps what it had: {error}") from error


def _generation(folder: Path, manifest: Manifest) -> Path:
    return folder / f"facts-{manifest.generation}"


def _consistently(folder: Path, read: Callable[[Manifest], Content]) -> Content:
    """Readers take no lock, so they read again if a writer moved anything meanwhile."""
    while True:
        manifest = read_manifest(folder)
        try:
            return read(manifest)
        except _Damaged:
            if read_manifest(folder) == manifest:
                raise


def _read(folder: Path, manifest: Manifest, name: str) -> pl.DataFrame:
    path = _generation(folder, manifest) / f"{name}.parquet"
    # A finished table moves to the top, and may do so at any moment.
    places = [path, folder / path.name.removeprefix("finished-")] if name.startswith("finished-") else [path]
    for place in places:
        with suppress(FileNotFoundError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            content = place.read_bytes()
            if manifest.format_version == 1 or digest(content) == manifest.checksums[name]:
                return pl.read_parquet(content)
    raise _Damaged(
        f"The archive {folder} is damaged: {path.relative_to(folder)} is missing or was changed. "
        "Restore it from a backup. Until then, try rk.load on this archive alone, with no error_pattern."
    )


def _commit(folder: Path, manifest: Manifest) -> None:
    _write_durably(folder / _NEXT_MANIFEST, manifest.as_json())
    (folder / _NEXT_MANIFEST).replace(folder / MANIFEST)
    _sync(folder)


def _tidy(folder: Path) -> None:
    current = _generation(folder, read_manifest(folder))
    if current.name != "facts-0" and not current.is_dir():  # the others may be all that is left
        raise ValueError(f"The archive {folder} is damaged (no {current.name}): restore it from a backup.")
    for staged in list(current.glob("finished-*")):
        staged.replace(folder / staged.name.removeprefix("finished-"))
    for generation in list(folder.glob("facts-*")):
        if generation != current and generation.name.removeprefix("facts-").isdigit():
            shutil.rmtree(generation)


def _write_durably(path: Path, content: bytes) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
