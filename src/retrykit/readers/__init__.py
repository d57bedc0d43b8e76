"""Recognises a log by its content and hands it to the reader of its format."""

import gzip
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import IO, Any, NamedTuple, cast

import msgspec

from retrykit.readers import claude_code, conversations, stream_json
from retrykit.readers.records import Line, Records
from retrykit.readers.rows import Thread, encode

READERS = (claude_code, stream_json, conversations)
NOT_A_TRANSCRIPT = "not a transcript in any known format"

_LINES_TO_RECOGNISE = 1000
_BYTES_TO_RECOGNISE = 2**27
_ANY = msgspec.json.Decoder()


class Log(NamedTuple):
    """What one file held. An empty file is a transcript with nothing in it yet."""

    path: str | None
    is_transcript: bool
    threads: list[Thread]
    problems: dict[int | None, str]


def read_file(path: str) -> Log:
    records = Records(path)
    try:
        with (
            cast(IO[bytes], gzip.open(path))
            if path.endswith(".gz")
            else Path(path).open("rb", 2**18) as stream
        ):
            records.attach(stream)
            return read_records(path, records)
    except OSError as error:
        return Log(path, True, [], {None: f"could not be opened or read: {error.strerror or error}"})


def read_records(path: str | None, records: Records) -> Log:
    head: list[Line] = []
    has_other_json = False
    for record in Records(records.name, _noting(records.lines, head)).decode(_ANY):
        value = record[1]
        if reader := _reader_of(value):
            records.lines = chain(head, records.lines)
        elif records.is_document and isinstance(value, list) and (reader := _reader_of(*value[:10])):
            records.lines = enumerate(map(encode, value), 1)  # a log's lines, saved as one array
        else:
            has_other_json = True
            continue
        return Log(path, True, reader.read(records), records.problems)
    if has_other_json:
        return Log(path, False, [], {})
    # Nothing parses. It may yet be a transcript, cut inside its first record.
    records.lines = iter(head[:1])
    if (
        head
        and not any(mark in head[0][1] for mark in (b'"role"', b'"parentUuid"', b'"type"'))
        and not records.name.endswith((".jsonl", ".jsonl.gz"))
    ):
        return Log(path, False, [], {})
    list(records.decode(_ANY))
    return Log(path, True, [], records.problems)


def _reader_of(*values: Any) -> ModuleType | None:
    return next((reader for value in values for reader in READERS if reader.recognises(value)), None)


def _noting(lines: Iterator[Line], head: list[Line]) -> Iterator[Line]:
    """The first lines, each also put in `head`, to be read again once the format is known."""
    size = 0
    for line in islice(lines, _LINES_TO_RECOGNISE):
        head.append(line)
        yield line
        if (size := size + len(line[1])) > _BYTES_TO_RECOGNISE:
            return
