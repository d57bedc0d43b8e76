"""Streams the JSON records of one file, noting each line that cannot be read."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice, pairwise
from typing import IO, Any, Self, TypeVar

import msgspec

from retrykit.readers.files import DAMAGED, DAMAGED_PACKING
from retrykit.readers.repair import TOO_DEEP, salvage

MAX_LINE_BYTES = 128 * 2**20
TOO_LONG = f"longer than the limit of {MAX_LINE_BYTES // 2**20} MiB"
ANY_JSON = msgspec.json.Decoder()

Record = TypeVar("Record")
Line = tuple[int, bytes]


class Records:
    """A file's numbered lines. A file that is one JSON document counts as one line."""

    def __init__(self, name: str, lines: Iterable[Line] = (), *, is_document: bool = False) -> None:
        self.name, self.lines, self.is_document = name, iter(lines), is_document
        self.problems: dict[int | None, str] = {}
        self.ends_before: Callable[[int, bytes], bool] = lambda *_: False  # whether another log starts

    @classmethod
    def from_stream(cls, name: str, stream: IO[bytes], size: int | None) -> Self:
        records = cls(name)
        is_small = size is not None and 0 < size <= MAX_LINE_BYTES  # so no line needs checking
        lines = enumerate(stream, 1) if is_small else records._split(stream)
        head = list(islice((line for line in lines if not line[1].isspace()), 2))
        is_indented = len(head) == 2 and _opens_document(head[0][1], head[1][1])
        if is_indented:
            head += islice(lines, 5)
            # Inside a document, a comma would stand between two objects.
            is_indented = not any(_is_whole(a) and _is_whole(b) for (_, a), (_, b) in pairwise(head))
        records.lines = records._joined(chain(head, lines)) if is_indented else chain(head, lines)
        records.is_document = is_indented or len(head) < 2
        return records

    def decode(
        self,
        decoder: "msgspec.json.Decoder[Record]",
        is_needed: Callable[[Any], bool] = lambda _: True,
        fits: Callable[[Record], object] = lambda _: False,
    ) -> Iterator[tuple[int, Record]]:
        """Each record with its number. One that the decoder refuses is a problem only if it `is_needed`.

        A record that `fits` is plainly of this format, so `ends_before` need not look at it.
        """
        decode, ends_before = decoder.decode, self.ends_before
        for number, line in self.lines:
            try:
                record = decode(line)
            except (ValueError, RecursionError) as fault:
                if ends_before(number, line):
                    return
                yield from self._salvaged(number, line, fault, decode, is_needed)
            else:
                if not fits(record) and ends_before(number, line):
                    return
                yield number, record

    def _salvaged(
        self,
        number: int,
        line: bytes,
        fault: Exception,
        decode: Callable[[bytes], Record],
        is_needed: Callable[[Any], bool],
    ) -> Iterator[tuple[int, Record]]:
        pieces, reason = salvage(line)
        if self.is_document and reason not in (None, TOO_DEEP):  # there, a line number says nothing
            reason = f"{reason}: {fault}"
        for piece in pieces:
            try:
                yield number, decode(piece)
            except RecursionError:
                reason = TOO_DEEP
            except ValueError as error:
                if is_needed(json.loads(piece)):
                    reason = f"a record of an unexpected shape: {error}"
        if reason:
            self.problems[number] = reason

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
        except DAMAGED as error:
            self.problems[number + 1] = f"{DAMAGED_PACKING}: {error}"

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
    return first.startswith(b"{") and not _is_whole(second)


def _is_whole(line: bytes) -> bool:
    return line.lstrip(b"\0").startswith(b"{") and line.rstrip().endswith(b"}")
