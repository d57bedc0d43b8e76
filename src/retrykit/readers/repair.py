"""Gets the whole records out of a damaged line."""

import json
import re
from collections.abc import Iterator

MAX_DEPTH = 200
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

_FLAT = {str, int, float, bool}
_PADDING = b" \t\r\n\x00\xef\xbb\xbf"  # white space, NULs and a byte-order mark
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{}]')
# Read backwards, a quote is escaped exactly when a backslash comes next.
_TOKEN_BACKWARDS = re.compile(rb'"(?:[^"]++|"(?=\\))*+"?|[][{}]')
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_NAMES_A_SESSION = re.compile(rb'"session(?:Id|_id)"')


def salvage(line: bytes) -> tuple[list[bytes], str | None]:
    """The line's whole records as clean JSON, and why the rest is unreadable, if there is a rest."""
    line = line.strip(_PADDING)
    try:
        if record := cleaned(line):
            return [record], None
    except RecursionError:
        return [], TOO_DEEP
    front = list(_leading_objects(line, _TOKEN, b"{["))
    rest = line[front[-1][0] :] if front else line
    back = list(_leading_objects(rest[::-1], _TOKEN_BACKWARDS, b"}]"))
    if back:
        before = rest[: len(rest) - back[-1][0]].strip(_PADDING)
        if before.endswith((b":", b",", b"[")) and not _NAMES_A_SESSION.search(back[-1][1]):
            back.pop()  # it is a part of the cut record, not one of its own
        else:
            rest = before
    records = [record for _, record in front + back[::-1]]
    if not (rest := rest.strip(_PADDING)):
        return records, None
    return records, "a record that is cut short or malformed" if rest[:1] in b"{[" else "not JSON"


def is_too_deep(value: object, text: bytes) -> bool:
    """`text` is the value as JSON. Nearly all are flat, and need no search."""
    if type(value) is dict and _FLAT.issuperset(map(type, value.values())):
        return False
    if text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
        return False
    return any(depth > MAX_DEPTH for depth, _ in _depths(text, _TOKEN, b"{["))


def cleaned(text: bytes) -> bytes | None:
    """The same JSON with U+FFFD for broken characters and null for NaN; None if it is no JSON."""
    try:
        value = json.loads(text.decode(errors="replace"), parse_constant=lambda _: None)
    except ValueError:
        return None
    return _HALF_A_PAIR.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode()


def _leading_objects(text: bytes, token: re.Pattern[bytes], openers: bytes) -> Iterator[tuple[int, bytes]]:
    """Where each whole object at the start of `text` ends, and the object."""
    starts = (b"{", b"[") if token is _TOKEN else (b"{",)  # a cut record often ends in a list of its own
    if text[:1] not in (openers[:1], *starts[1:]):
        return
    start = 0
    for depth, end in _depths(text, token, openers):
        if depth > MAX_DEPTH:
            return
        if depth <= 0:
            piece = text[start:end].strip(_PADDING)
            record = cleaned(piece if token is _TOKEN else piece[::-1])
            if record is None or not record.startswith(starts):
                return
            yield end, record
            start = end


def _depths(text: bytes, token: re.Pattern[bytes], openers: bytes) -> Iterator[tuple[int, int]]:
    """The depth after each bracket outside a string, and where that bracket ends."""
    depth = 0
    for match in token.finditer(text):
        first = text[match.start()]
        if first != ord('"'):
            depth += 1 if first in openers else -1
            yield depth, match.end()
