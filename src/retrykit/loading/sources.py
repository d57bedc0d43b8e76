"""Turns what the user names into a list of files."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

import polars as pl

from retrykit.readers import File
from retrykit.readers.files import json_ending

FilePath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = FilePath | Iterable[FilePath]

MANIFEST, SPARE_MANIFEST = "retrykit-archive.json", "spare-manifest"
RESTORE_MANIFEST = f"copy the newest facts-N/{SPARE_MANIFEST} to that name, or restore it from a backup"
LOST_MANIFEST = f"an archive that has lost its {MANIFEST}: {RESTORE_MANIFEST}"
# Content decides what is a log. A name only spares opening source code, documents and pictures.
_NO_LOG = re.compile(
    r"(?i)\.(?:py[ci]?|ipynb|[cm]?[jt]sx?|map|rs|go|java|rb|[ch](?:pp)?|s?o|sh|md|rst|html?|css|xml|ya?ml|toml"
    r"|lock|csv|parquet|whl|jar|pdf|docx|xlsx|pptx|png|jpe?g|gif|svg|sw[op]|tmp)$"
)
_SIDE_FILE = re.compile(r"^\._|\.meta\.json$")
# What tools returned can look like a log, and Jupyter keeps a copy of each file that it has opened.
_SIDE_FOLDERS = {"tool-results", ".git", "node_modules", ".ipynb_checkpoints"}


@dataclass
class Found:
    files: list[File] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # those that gave files, as absolute paths or globs
    named: list[str] = field(default_factory=list)  # files and archives asked for by name
    folders: list[str] = field(default_factory=list)  # where the search for transcripts began
    searched: dict[str, list[str]] = field(default_factory=dict)  # each folder or glob, and its files
    unreachable: dict[str, str] = field(default_factory=dict)  # what could not be looked at, and why

    def add_file(self, path: str) -> None:
        try:
            path.encode()  # a table holds only UTF-8
            status = os.stat(path)
            self.files.append(File(path, status.st_size, status.st_mtime_ns))
        except OSError as error:
            self.unreachable[path] = f"could not be opened: {error.strerror}"
        except UnicodeEncodeError:
            self.unreachable[path.encode(errors="replace").decode()] = "its name is not UTF-8: rename it"

    def require_transcripts(self, read: pl.DataFrame) -> None:
        """Refuse a folder or glob with no log. `read` says of each path whether it `is_transcript`."""
        others = set(read.filter(~pl.col("is_transcript"))["path"])
        others.update(file.path for file in self.files if not file.size and not json_ending(file.path))
        for where, paths in self.searched.items():
            if others.issuperset(paths):
                hints = (f"{path} is left out ({why})" for path, why in self.unreachable.items())
                hint = next(hints, "for another format, see rk.from_calls")
                raise FileNotFoundError(f"No transcripts in {where}: {hint}.")


def find(sources: Sequence[Source], known: Collection[str] = ()) -> Found:
    """Each file once, in order of path; with no sources, those in Claude Code's own folders.

    A source may be gone or emptied only if an archive knows it, or knows a file that came from it.
    """
    found = Found()
    paths: set[str] = set()
    # Each source must give something, but of the default folders one is enough.
    for patterns in [[pattern] for pattern in _flattened(sources)] if sources else [default_folders()]:
        matched = {pattern: _matches(pattern) for pattern in patterns}
        matches = [os.path.realpath(match) for each in matched.values() for match in each]
        reached = [path for match in matches for path in _walk(match, found)]
        archives = {os.path.dirname(path) for path in reached if os.path.basename(path) == MANIFEST}
        inside = tuple(archive + os.sep for archive in archives)  # a glob matches an archive's own files too
        files = [path for path in reached if not path.startswith(inside)]
        found.archives += sorted(set(map(Path, archives)) - set(found.archives))
        found.named += archives.intersection(map(os.path.realpath, patterns))
        found.folders += filter(os.path.isdir, map(_fixed_folder, patterns if files else []))
        paths.update(files)
        found.sources += [_absolute(pattern) for pattern in patterns if files and matched[pattern]]
        where = " or ".join(str(Path(pattern).absolute()) for pattern in patterns)
        if Path(patterns[0]).is_file():
            found.named += files
        elif archives:
            continue
        elif any(_is_known(pattern, known) for pattern in patterns):
            if not files:
                found.unreachable[where] = "this source is gone or empty; the archive keeps what it had of it"
        elif matches:
            found.searched[where] = files
        else:
            raise FileNotFoundError(f"Nothing at {where}: name a file, a folder or a glob of transcripts.")
    for path in sorted(paths):
        found.add_file(path)
    return found


def _flattened(sources: Sequence[Source]) -> list[str]:
    patterns: list[object] = []
    for source in sources:
        is_several = isinstance(source, Iterable) and not isinstance(source, str | dict)
        patterns.extend(source if is_several else [source])  # type: ignore[arg-type]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise TypeError("A source is a path or a glob; for messages in memory, use rk.from_messages.")
    if not patterns or "" in patterns:
        raise ValueError("A source is empty: name a file, a folder or a glob of transcripts.")
    return [str(Path(pattern).expanduser()) for pattern in patterns]  # type: ignore[arg-type]


def default_folders() -> list[str]:
    if configured := os.environ.get("CLAUDE_CONFIG_DIR"):
        return [str(Path(configured, "projects").expanduser())]
    return [str(Path.home() / folder / "projects") for folder in (".claude", ".config/claude")]


def _matches(pattern: str) -> list[str]:
    if Path(pattern).exists():
        return [pattern]
    fixed = len(_fixed_parts(pattern))
    return [
        match
        for match in glob.glob(pattern, recursive=True, include_hidden=True)
        if _SIDE_FOLDERS.isdisjoint(Path(match).parts[fixed:]) and not _SIDE_FILE.search(Path(match).name)
    ]


def _fixed_parts(pattern: str) -> list[str]:
    """The parts of a path that come before any wildcard."""
    return list(
        takewhile(lambda part: os.path.exists(pattern) or glob.escape(part) == part, Path(pattern).parts)
    )


def _fixed_folder(pattern: str) -> str:
    fixed = os.path.realpath(Path(*_fixed_parts(pattern)))
    return os.path.dirname(fixed) if os.path.isfile(fixed) else fixed


def _absolute(pattern: str) -> str:
    here = os.getcwd() if os.path.exists(pattern) else glob.escape(os.getcwd())
    return os.path.join(here, pattern)


def _is_known(pattern: str, paths: Collection[str]) -> bool:
    whole = os.path.realpath(pattern)
    return _absolute(pattern) in paths or any(
        path == whole or path.startswith(whole + os.sep) or fnmatch(path, whole.replace(f"**{os.sep}", "*"))
        for path in paths
    )


def _walk(top: str, found: Found) -> Iterator[str]:
    """A file itself, or the files below a folder that might be transcripts; of an archive, its manifest."""
    if not Path(top).is_dir():
        yield top
        return
    pending, seen = [top], {top}
    while pending:
        folder = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            found.unreachable[folder] = f"could not be listed: {error.strerror}"
            continue
        names = {entry.name for entry in entries}
        if MANIFEST in names:
            strays = (
                os.path.join(folder, name)
                for name in names - {MANIFEST}
                if name[0] != "." and json_ending(name)
            )
            found.unreachable |= dict.fromkeys(strays, "it lies in an archive's own folder: move it out")
            yield os.path.join(folder, MANIFEST)
            continue
        if "calls.parquet" in names and any(re.fullmatch(r"facts-\d+", name) for name in names):
            found.unreachable[folder] = LOST_MANIFEST
        for entry in entries:
            name, is_link = entry.name, entry.is_symlink()
            path = os.path.realpath(entry) if is_link else entry.path
            # Unlike an entry's own methods, these do not raise on a link that leads to itself.
            if os.path.isdir(path) if is_link else entry.is_dir():
                if name not in _SIDE_FOLDERS and path not in seen:
                    seen.add(path)
                    pending.append(path)
            elif not _NO_LOG.search(name) and not _SIDE_FILE.search(name):
                if os.path.isfile(path) if is_link else entry.is_file():
                    yield path
                elif is_link and not os.path.exists(path):
                    found.unreachable[entry.path] = "a link that leads nowhere"
