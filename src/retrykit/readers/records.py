"""Streams the JSON records of one file, noting each line that cannot be read."""

import codecs
import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, TypeVar

import msgspec

from retrykit.readers.repair import TOO_DEEP, salvage

MAX_LINE_BYTES = 128 * 2**20
TOO_LONG = f"longer than the limit of {MAX_LINE_BYTES // 2**20} MiB"

Record = TypeVar("Record")
Line = tuple[int, bytes]


class Records:
    """A file's numbered lines. A file that is one JSON document counts as one line."""

    def __init__(self, name: str, lines: Iterable[Line] = (), *, is_document: bool = False) -> None:
        self.name, self.lines, self.is_document = name, iter(lines), is_document
        self.problems: dict[int | None, str] = {}

    def attach(self, stream: IO[bytes]) -> None:
        lines = self._split(stream)
        filled = (line for line in lines if not line[1].isspace())
        first, second = next(filled, None), next(filled, None)
        head = [line for line in (first, second) if line]
        if first and first[1].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self.problems[None] = "the file is UTF-16: save it as UTF-8"
        elif first and second and _opens_document(first[1], second[1]):
            self.is_document = True
            self.lines = self._joined(chain(head, lines))
        else:
            self.is_document = second is None
            self.lines = chain(head, lines)

    def decode(
        self, decoder: "msgspec.json.Decoder[Record]", needed: Iterable[str] = ()
    ) -> Iterator[tuple[int, Record]]:
        """Each record with its line. One of another shape is a problem only if its `type` is needed."""
        decode = decoder.decode
        for number, line in self.lines:
            try:
                record = decode(line)
            except (ValueError, msgspec.MsgspecError, RecursionError):
                for repaired in self._repair(number, line, decoder, tuple(needed)):
                    yield number, repaired
            else:
                yield number, record

    def _repair(
        self, number: int, line: bytes, decoder: "msgspec.json.Decoder[Record]", needed: tuple[str, ...]
    ) -> Iterator[Record]:
        pieces, reason = salvage(line)
        if reason:
            self.problems[number] = reason
        for piece in pieces:
            try:
                yield decoder.decode(piece)
            except RecursionError:
                self.problems[number] = TOO_DEEP
            except msgspec.MsgspecError as error:
                value = json.loads(piece)
                if not needed or not isinstance(value, dict) or value.get("type") in needed:
                    self.problems[number] = f"a record of an unexpected shape: {error}"

    def _split(self, stream: IO[bytes]) -> Iterator[Line]:
        pieces = iter(partial(stream.readline, MAX_LINE_BYTES + 1), b"")
        number = 0
        try:
            for number, line in enumerate(pieces, 1):
                if len(line) <= MAX_LINE_BYTES or line.endswith(b"\n"):
                    yield number, line
                    continue
                self.problems[number] = f"a line {TOO_LONG}"
                while line and not line.endswith(b"\n"):
                    line = stream.readline(2**20)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.problems[number + 1] = f"the compressed file is cut short or damaged: {error}"

    def _joined(self, lines: Iterable[Line]) -> Iterator[Line]:
        document = bytearray()
        for _, line in lines:
            document += line
            if len(document) > MAX_LINE_BYTES:
                self.problems[None] = f"a document {TOO_LONG}: write one conversation a line"
                return
        yield 1, bytes(document)


def _opens_document(first: bytes, second: bytes) -> bool:
    """Whether these lines start indented JSON, as against a cut record and the next one."""
    first = first.removeprefix(codecs.BOM_UTF8).strip()
    if not first.endswith((b"{", b"[", b",")):
        return False
    if first.startswith(b"["):
        return first[1:].lstrip()[:1] in b"[{"
    return first.startswith(b"{") and not (second.startswith(b"{") and second.rstrip().endswith(b"}"))
