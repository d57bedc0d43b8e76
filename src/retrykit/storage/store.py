"""An archive's files on disk, and the order of writing that lets a writer die at any moment.

A writer fills a new `facts-N` folder, tables included. Replacing the manifest is the one step that
makes it count. Only then do the tables move to the top, where other programs look for them.
"""

import json
import os
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import polars as pl

from retrykit.loading.sources import LOST_MANIFEST, MANIFEST, RESTORE_MANIFEST, SPARE_MANIFEST
from retrykit.readers.rows import digest

FORMAT_VERSION = 3
FINISHED = "finished-"  # before the name of a table that moves to the top
_LOCK, _NEXT_MANIFEST = ".lock", ".next-manifest"


class Manifest(NamedTuple):
    format_version: int
    generation: int
    checksums: dict[str, str]  # by table; from version 2
    sources: list[str] | None = None  # from version 3
    readers: str | None = None  # from version 3

    @property
    def is_outdated(self) -> bool:
        """Whether other code than today's read its logs."""
        return self.readers != _readers()

    def checksum(self) -> str | None:
        covered = self[:3] if self.format_version == 2 else self
        return None if self.format_version == 1 else digest(json.dumps(covered).encode())

    def as_json(self) -> bytes:
        return json.dumps({**self._asdict(), "checksum": self.checksum()}, indent=1).encode()


@cache
def _readers() -> str:
    """A digest of the code that turns logs into tables, so that every mend of it reaches old archives."""
    package = Path(__file__).parent.parent
    modules = sorted([*package.glob("readers/**/*.py"), *package.glob("loading/*.py")])
    return digest("".join(module.read_text("utf-8") for module in modules).encode())


def read_manifest(folder: Path) -> Manifest:
    try:
        stated = json.loads((folder / MANIFEST).read_bytes())
        checksum, version = stated.pop("checksum", None), int(stated["format_version"])
        if version <= FORMAT_VERSION:
            manifest = Manifest(**{"checksums": {}} | stated)
            if checksum != manifest.checksum():
                raise ValueError("it does not match its checksum")
            return manifest
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{folder / MANIFEST} is damaged: {RESTORE_MANIFEST}.") from error
    raise ValueError(
        f"{folder} is an archive of format version {version}, newer than the version {FORMAT_VERSION} "
        "that this release reads: upgrade retrykit."
    )


def read_tables(folder: Path, names: Sequence[str]) -> tuple[Manifest, dict[str, pl.DataFrame]]:
    """The tables that are sound. Readers take no lock, so they start again if a writer came between."""
    while True:
        manifest = read_manifest(folder)
        tables = {name: table for name in names if (table := _read(folder, manifest, name)) is not None}
        if read_manifest(folder) == manifest:
            return manifest, tables


def _read(folder: Path, manifest: Manifest, name: str) -> pl.DataFrame | None:
    paths = [_generation(folder, manifest) / f"{name}.parquet"]
    if name.startswith(FINISHED):  # it moves to the top, and may do so at any moment
        paths.append(folder / f"{name.removeprefix(FINISHED)}.parquet")
    for path in paths:
        with suppress(FileNotFoundError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            content = path.read_bytes()
            if manifest.format_version == 1 or digest(content) == manifest.checksums.get(name):
                return pl.read_parquet(content)
    return None


def is_archive(folder: Path) -> bool:
    """False for a folder that is new or empty. One that holds anything else raises."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if MANIFEST in names:
        read_manifest(folder)  # refuses a newer format
    elif any(folder.glob(f"facts-*/{SPARE_MANIFEST}")):
        raise FileExistsError(f"{folder} is {LOST_MANIFEST}.")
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
            _commit(folder, Manifest(FORMAT_VERSION, 0, {}, []))
        _tidy(folder)
        try:
            yield
        finally:
            held_open = _tidy(folder)
    if held_open:
        warnings.warn(
            f"Another program holds {held_open[0]} open, so that file still shows an earlier update. "
            "Nothing is lost: close the program and run rk.archive again.",
            stacklevel=5,
        )


def write(folder: Path, tables: dict[str, pl.DataFrame], sources: list[str]) -> None:
    """Replace the content of a locked archive."""
    manifest = Manifest(FORMAT_VERSION, read_manifest(folder).generation + 1, {}, sources, _readers())
    generation = _generation(folder, manifest)
    try:
        generation.mkdir(mode=0o700)
        for name, table in tables.items():
            table.write_parquet(content := BytesIO(), row_group_size=2**14)
            manifest.checksums[name] = digest(content.getvalue())
            _write_durably(generation / f"{name}.parquet", content.getvalue())
        _write_durably(generation / SPARE_MANIFEST, manifest.as_json())
        _sync(generation)
        _commit(folder, manifest)
    except OSError as error:
        raise OSError(f"Could not update {folder}, which keeps what it had: {error}") from error


def _generation(folder: Path, manifest: Manifest) -> Path:
    return folder / f"facts-{manifest.generation}"


def _commit(folder: Path, manifest: Manifest) -> None:
    _write_durably(folder / _NEXT_MANIFEST, manifest.as_json())
    (folder / _NEXT_MANIFEST).replace(folder / MANIFEST)
    _sync(folder)


def _tidy(folder: Path) -> list[Path]:
    """Move the finished tables to the top, and delete other generations. Returns what would not give way."""
    current, held_open = _generation(folder, read_manifest(folder)), []
    if current.name != "facts-0" and not current.is_dir():  # the others may be all that is left
        raise ValueError(f"The archive {folder} is damaged (no {current.name}): restore it from a backup.")
    for staged in sorted(current.glob(f"{FINISHED}*")):
        try:
            staged.replace(table := folder / staged.name.removeprefix(FINISHED))
        except PermissionError:  # Windows replaces no file that is open
            held_open.append(table)
    for generation in list(folder.glob("facts-*")):
        if generation != current and generation.name.removeprefix("facts-").isdigit():
            shutil.rmtree(generation, ignore_errors=True)  # what is open goes at a later update
    return held_open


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
