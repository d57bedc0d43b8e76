"""Turns what the user names into a list of files."""

import glob
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeAlias

from retrykit.readers import File

Place: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Place | Iterable[Place]

MANIFEST = "retrykit-archive.json"
_SUFFIXES = tuple(kind + packed for kind in (".jsonl", ".ndjson", ".json") for packed in ("", ".gz"))


@dataclass
class Found:
    files: list[File] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)
    named: list[str] = field(default_factory=list)  # files asked for by name
    searched: dict[str, list[str]] = field(default_factory=dict)  # each folder or glob, and its files
    unreachable: dict[str, str] = field(default_factory=dict)  # what could not be looked at, and why


def find(sources: Sequence[Source], archived: Collection[str] = ()) -> Found:
    """Each file once, in order of path; with no sources, those in Claude Code's own folders.

    A source may be gone or emptied only if an `archived` file came from it.
    """
    found = Found()
    paths: set[str] = set()
    for places in [[place] for place in _flattened(sources)] if sources else [_default_folders()]:
        matches = [os.path.realpath(match) for place in places for match in _matches(place)]
        archives = [match for match in matches if Path(match, MANIFEST).is_file()]
        files = [path for match in matches if match not in archives for path in _walk(match, found)]
        found.archives += map(Path, archives)
        paths.update(files)
        where = " or ".join(str(Path(place).absolute()) for place in places)
        if Path(places[0]).is_file():
            found.named += files
        elif archives or any(_came_from(place, archived) for place in places):
            continue
        elif matches:
            found.searched[where] = files
        else:
            raise FileNotFoundError(f"Nothing at {where}: name a file, a folder or a glob of transcripts.")
    for path in sorted(paths):
        try:
            path.encode()  # a table holds only UTF-8
            status = os.stat(path)
            found.files.append(File(path, status.st_size, status.st_mtime_ns))
        except OSError as error:
            found.unreachable[path] = f"could not be opened: {error.strerror}"
        except UnicodeEncodeError:
            found.unreachable[path.encode(errors="replace").decode()] = "its name is not UTF-8: rename it"
    return found


def _flattened(sources: Sequence[Source]) -> list[str]:
    places = [
        place
        for source in sources
        for place in (
            source if isinstance(source, Iterable) and not isinstance(source, str | dict) else [source]
        )
    ]
    if not all(isinstance(place, str | os.PathLike) for place in places):
        raise TypeError("A source is a path or a glob; for messages in memory, use rk.from_messages.")
    if not places or "" in places:
        raise ValueError("A source is empty: name a file, a folder or a glob of transcripts.")
    return [str(Path(place).expanduser()) for place in places]  # type: ignore[arg-type]


def _default_folders() -> list[str]:
    if configured := os.environ.get("CLAUDE_CONFIG_DIR"):
        return [str(Path(configured, "projects").expanduser())]
    return [str(Path.home() / folder / "projects") for folder in (".claude", ".config/claude")]


def _matches(place: str) -> list[str]:
    if Path(place).exists():
        return [place]
    return glob.glob(place, recursive=True, include_hidden=True)


def _came_from(place: str, paths: Collection[str]) -> bool:
    whole = os.path.realpath(place)
    return any(
        path == whole or path.startswith(whole + os.sep) or fnmatch(path, whole.replace(f"**{os.sep}", "*"))
        for path in paths
    )


def _walk(top: str, found: Found) -> Iterator[str]:
    """A file itself, or the files below a folder that might be transcripts."""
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
        for entry in entries:
            name, path = entry.name, os.path.realpath(entry) if entry.is_symlink() else entry.path
            if entry.is_dir():
                if name != "tool-results" and path not in seen:  # what tools returned can look like a log
                    seen.add(path)
                    pending.append(path)
            elif name.endswith(_SUFFIXES) and not name.endswith((".meta.json", MANIFEST)) and entry.is_file():
                yield path
