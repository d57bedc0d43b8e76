"""Turns what the user names into a list of files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

Source: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MANIFEST = "retrykit-archive.json"
_SUFFIXES = tuple(kind + packed for kind in (".jsonl", ".ndjson", ".json") for packed in ("", ".gz"))


class File(NamedTuple):
    path: str
    size: int
    modified: int


class Found(NamedTuple):
    files: list[File]
    named: list[str]  # files asked for by name
    folders: list[str]  # folders asked for by name
    archives: list[Path]
    unlisted: dict[str, str]  # folders and files that could not be looked at, and why


def find(sources: Iterable[Source]) -> Found:
    """Each file once, in order of path; with no sources, those in Claude Code's own folders."""
    found = Found([], [], [], [], {})
    paths: set[str] = set()
    for source in _flattened(sources) if sources else _default_folders():
        is_literal = Path(source).exists()
        matches = [source] if is_literal else glob.glob(source, recursive=True, include_hidden=True)  # noqa: PTH207
        if not matches:
            raise FileNotFoundError(f"Nothing at {Path(source).absolute()}: name a file, a folder or a glob.")
        for match in map(os.path.realpath, matches):
            if Path(match, MANIFEST).is_file():
                found.archives.append(Path(match))
            elif Path(match).is_dir():
                paths.update(_walk(match, found.unlisted))
                if is_literal:
                    found.folders.append(match)
            else:
                paths.add(match)
                if is_literal:
                    found.named.append(match)
    for path in sorted(paths):
        try:
            status = os.stat(path)  # noqa: PTH116
            found.files.append(File(path, status.st_size, status.st_mtime_ns))
        except OSError as error:
            found.unlisted[path] = f"could not be opened: {error.strerror}"
    return found


def _flattened(sources: Iterable[Source]) -> list[str]:
    paths = [path for s in sources for path in ([s] if isinstance(s, str | os.PathLike) else _paths_in(s))]
    if not paths or "" in paths:
        raise ValueError("A source is empty: name a file, a folder or a glob.")
    return [str(Path(path).expanduser()) for path in paths]


def _paths_in(source: object) -> list[str | os.PathLike[str]]:
    paths = list(source) if isinstance(source, Iterable) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError("Sources are paths or globs; for messages in memory use rk.from_messages.")
    return paths


def _default_folders() -> list[str]:
    if configured := os.environ.get("CLAUDE_CONFIG_DIR"):
        folders = [Path(configured).expanduser() / "projects"]
    else:
        folders = [Path.home() / ".claude" / "projects", Path.home() / ".config" / "claude" / "projects"]
    if present := [str(folder) for folder in folders if folder.is_dir()]:
        return present
    places = " or ".join(map(str, folders))
    raise FileNotFoundError(
        f"No Claude Code transcripts in {places}: name their folder, as in rk.load(folder)."
    )


def _walk(folder: str, unlisted: dict[str, str]) -> Iterator[str]:
    pending, seen = [folder], {folder}
    while pending:
        try:
            entries = list(os.scandir(current := pending.pop()))
        except OSError as error:
            unlisted[current] = f"could not be listed: {error.strerror}"
            continue
        for entry in entries:
            path = os.path.realpath(entry) if entry.is_symlink() else entry.path
            if entry.is_dir():
                if entry.name != "tool-results" and path not in seen:  # that holds what tools returned
                    seen.add(path)
                    pending.append(path)
            elif entry.name.endswith(_SUFFIXES) and not entry.name.endswith(".meta.json") and entry.is_file():
                yield path
