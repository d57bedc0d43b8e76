"""Recognises a log by its content and hands it to the reader of its format."""

import gzip
from collections.abc import Iterator
from itertools import chain, islice
from types import ModuleType
from typing import IO, Any, NamedTuple, cast

import msgspec

from retrykit.readers import claude_code, codex, conversations, stream_json
from retrykit.readers.records import Line, Records
from retrykit.readers.rows import Thread, digest, encode

READERS = (conversations, claude_code, stream_json, codex)

_LINES_TO_RECOGNISE = 1000
_BYTES_TO_RECOGNISE = 2**25
_ANY = msgspec.json.Decoder()


class File(NamedTuple):
    path: str
    size: int
    modified: int


class Contents(NamedTuple):
    """What one file held. An empty file is a transcript with nothing in it yet."""

    file: File | None
    is_transcript: bool | None  # None if it could not be read
    threads: list[Thread]
    problems: dict[int | None, str]


def read_file(file: File) -> Contents:
    path, is_packed = file.path, file.path.endswith(".gz")
    try:
        with gzip.open(path) if is_packed else open(path, "rb", 2**18) as stream:
            return _read(
                file, Records.from_stream(path, cast(IO[bytes], stream), None if is_packed else file.size)
            )
    except OSError as error:
        return Contents(file, None, [], {None: f"could not be read: {error.strerror or error}"})


def read_text(document: bytes) -> Contents:
    return _read(None, Records(f"memory.{digest(document)}", [(1, document)], is_document=True))


def _read(file: File | None, records: Records) -> Contents:
    head: list[Line] = []
    trial = Records(records.name, _noting(records.lines, head))
    has_other_json = False
    for _, value in trial.decode(_ANY):
        if reader := _reader_of(value):
            records.lines = chain(head, records.lines)
        elif records.is_document and isinstance(value, list) and (reader := _reader_of(*value[:10])):
            records.lines = enumerate(map(encode, value), 1)  # a log's lines, saved as one array
        else:
            has_other_json = True
            continue
        return Contents(file, True, reader.read(records), records.problems)
    if has_other_json or (head and not _looks_like_a_log(records.name, head[0][1])):
        return Contents(file, False, [], {})
    return Contents(file, True, [], trial.problems | records.problems)


def _reader_of(*values: Any) -> ModuleType | None:
    return next((reader for value in values for reader in READERS if reader.recognises(value)), None)


def _looks_like_a_log(name: str, start: bytes) -> bool:
    """A file with no whole record may yet be a transcript, cut inside its first one."""
    return name.endswith((".jsonl", ".jsonl.gz")) or b'"role"' in start


def _noting(lines: Iterator[Line], head: list[Line]) -> Iterator[Line]:
    """The first lines, each also put in `head`, to be read again once the format is known."""
    size = 0
    for line in islice(lines, _LINES_TO_RECOGNISE):
        head.append(line)
        yield line
        if (size := size + len(line[1])) > _BYTES_TO_RECOGNISE and len(head) > 1:
            return
