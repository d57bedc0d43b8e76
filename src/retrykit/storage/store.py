"""An archive's files on disk, and the order of writing that lets a writer die at any moment.

A writer fills a new `facts-N` folder, tables included. Replacing the manifest is the one step that
makes it count. Only then do the tables move to the top, where other programs look for them.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import polars as pl

from retrykit.loading.facts import Facts, concatenate
from retrykit.loading.merging import merge
from retrykit.loading.sources import MANIFEST
from retrykit.tables import Corpus

FORMAT_VERSION = 1

_TABLES = ("calls", "turns", "problems")
_LOCK, _NEXT_MANIFEST = ".lock", ".next-manifest"

Content = TypeVar("Content")


def read_corpus(folder: Path) -> Corpus:
    def table(generation: Path, name: str) -> pl.DataFrame:
        staged = generation / f"finished-{name}.parquet"
        return _read(staged if staged.exists() else folder / f"{name}.parquet")

    return _consistently(folder, lambda at: Corpus(*(table(at, name) for name in _TABLES)), merge)


def read_facts(folder: Path) -> Facts:
    def facts(generation: Path) -> Facts:
        return Facts(*(_read(generation / f"{name}.parquet") for name in Facts._fields))

    return _consistently(folder, facts, lambda nothing: nothing)


def read_file_list(folder: Path) -> pl.DataFrame:
    return _consistently(folder, lambda at: _read(at / "files.parquet"), lambda nothing: nothing.files)


def exists(folder: Path) -> bool:
    """Whether there is an archive to update, or room for one; anything else raises."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if MANIFEST in names:
        _generation(folder)  # refuses a newer format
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
            _commit(folder, 0)
        _tidy(folder)
        try:
            yield
        finally:
            _tidy(folder)


def write(folder: Path, facts: Facts, corpus: Corpus) -> None:
    """Replace the content of a locked archive."""
    number = _generation(folder) + 1
    generation = folder / f"facts-{number}"
    tables = facts._asdict() | {f"finished-{name}": getattr(corpus, name) for name in _TABLES}
    try:
        generation.mkdir(mode=0o700)
        for name, table in tables.items():
            with _durable(generation / f"{name}.parquet") as file:
                table.write_parquet(file, row_group_size=2**14)
        _sync(generation)
        _commit(folder, number)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise OSError(f"Could not update {folder}, which keeps what it had: {error}") from error


def _generation(folder: Path) -> int:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = int(manifest["format_version"])
        if version <= FORMAT_VERSION:
            return int(manifest["generation"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder / MANIFEST} is damaged: restore the archive from a backup.") from error
    raise ValueError(
        f"{folder} is an archive of format version {version}, newer than the version {FORMAT_VERSION} "
        "that this release reads: upgrade retrykit."
    )


def _consistently(
    folder: Path, read: Callable[[Path], Content], from_nothing: Callable[[Facts], Content]
) -> Content:
    """Readers take no lock, so they read again if a writer moved anything meanwhile."""

    def state() -> tuple[int, list[Path]]:
        number = _generation(folder)
        return number, sorted((folder / f"facts-{number}").glob("finished-*"))

    while (before := state())[0]:
        try:
            content = read(folder / f"facts-{before[0]}")
            if _generation(folder) == before[0]:
                return content
        except (FileNotFoundError, pl.exceptions.PolarsError) as error:
            if state() == before:
                raise ValueError(
                    f"The archive {folder} is damaged ({error}): restore it from a backup."
                ) from error
    return from_nothing(concatenate([]))


def _read(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:  # so that polars takes no part of the path for a glob or a partition
        return pl.read_parquet(file)


def _commit(folder: Path, generation: int) -> None:
    with _durable(folder / _NEXT_MANIFEST) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, "generation": generation}).encode())
    (folder / _NEXT_MANIFEST).replace(folder / MANIFEST)
    _sync(folder)


def _tidy(folder: Path) -> None:
    current = folder / f"facts-{_generation(folder)}"
    if current.name != "facts-0" and not current.is_dir():  # the others may be all that is left
        raise ValueError(f"The archive {folder} is damaged (no {current.name}): restore it from a backup.")
    for staged in list(current.glob("finished-*")):
        staged.replace(folder / staged.name.removeprefix("finished-"))
    for generation in list(folder.glob("facts-*")):
        if generation != current and generation.name.removeprefix("facts-").isdigit():
            shutil.rmtree(generation)


@contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
