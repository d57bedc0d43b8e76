"""Opens a file as UTF-8 bytes, however it was packed or encoded."""

import gzip
import io
import json
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import IO, Any, NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)
DAMAGED_PACKING = "the compressed file is cut short or damaged"

# The names that logs go by, also with a further ending, as in `run.jsonl.1.gz`.
_LOG_NAME = re.compile(r"(?i)\.(?:(jsonl?|ndjson)|log)\b[^/\\]*$")

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\x28\xb5\x2f\xfd": zstd.open}
_BUNDLE_NAME = re.compile(r"(?i)\.(?:tar|tbz2?|txz|7z|rar|txt)\b[^/]*$")
_OTHER_PACKINGS = (b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!")
_MEMBERS_TO_LOOK_AT = 1000


class OpenFile(NamedTuple):
    stream: IO[bytes]
    start: bytes  # its first few kilobytes
    is_plain: bool  # neither packed nor recoded, so the stream is as long as the file


@contextmanager
def opened(path: str) -> Iterator[OpenFile]:
    with open(path, "rb", 2**18) as file, ExitStack() as stack:
        stream: Any = file
        start = stream.peek()
        for magic, unpack in _UNPACKERS.items():
            if start.startswith(magic):
                stream = stack.enter_context(unpack(stream))
                start = stream.peek(2**13)
        encoding = json.detect_encoding(start)
        # The NUL bytes of a damaged file can pass for UTF-16, but then decode to no ASCII text.
        if "utf-8" not in encoding and re.match(r".{0,9}[\t-~]{2}", text := start.decode(encoding, "ignore")):
            stream = io.BufferedReader(_Recoded(io.TextIOWrapper(stream, encoding, "replace", newline="")))
            start = text.encode()
        yield OpenFile(stream, start, stream is file)


def json_ending(path: str) -> str:
    """`json`, `jsonl` or `ndjson`, or nothing."""
    found = _LOG_NAME.search(path)
    return (found[1] or "").lower() if found else ""


def bundles_json(path: str, file: OpenFile) -> bool | None:
    """Whether a file packed in a way that is not read may have JSON in it; None for any other file."""
    if file.start.startswith(_OTHER_PACKINGS):
        return bool(_LOG_NAME.search(path) or _BUNDLE_NAME.search(path))
    if file.start.startswith(b"PK\3\4"):
        with zipfile.ZipFile(file.stream) as bundle:
            return any(map(_LOG_NAME.search, bundle.namelist()))
    if file.start[257:263] in (b"ustar\0", b"ustar "):
        with tarfile.open(fileobj=file.stream, mode="r|") as members:
            return any(_LOG_NAME.search(member.name) for member in islice(members, _MEMBERS_TO_LOOK_AT))
    return None


class _Recoded(io.RawIOBase):
    def __init__(self, text: IO[str]) -> None:
        self.text = text

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        encoded = self.text.read(len(buffer) // 4).encode()  # a character takes at most four bytes
        buffer[: len(encoded)] = encoded
        return len(encoded)
