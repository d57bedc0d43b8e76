"""Hands each log to the reader of its format, and reports those that have none."""

from collections.abc import Iterator
from itertools import chain, islice
from types import ModuleType
from typing import NamedTuple

from retrykit.readers import recognition
from retrykit.readers.api import messages
from retrykit.readers.files import DAMAGED, DAMAGED_PACKING, bundles_json, opened
from retrykit.readers.records import ANY_JSON, Line, Records
from retrykit.readers.rows import EMPTY_LIST, Thread, digest, encode

UNKNOWN_FORMAT = (
    "it looks like an agent's log, but its format is not one that is read: "
    "make a table with a row per call and give it to rk.from_calls"
)

_LINES_TO_RECOGNISE = 1000
_BYTES_TO_RECOGNISE = 2**25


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
    try:
        with opened(file.path) as source:
            if (has_json := bundles_json(file.path, source)) is not None:
                reason = "a packed file that may hold logs: unpack it first" if has_json else None
            elif recognition.may_hold_json(file.path, source.start):
                size = file.size if source.is_plain else None
                return _read(file, Records.from_stream(file.path, source.stream, size))
            elif recognition.has_text_before_a_log(file.path, source.start):
                reason = "other text comes before its JSON: remove that text"
            else:
                reason = None
    except DAMAGED as error:
        reason = f"{DAMAGED_PACKING}: {error}"
    except OSError as error:
        reason = f"could not be read: {error.strerror or error}"
    return Contents(file, None, [], {None: reason}) if reason else Contents(file, False, [], {})


def read_text(document: bytes) -> Contents:
    return _read(None, Records(f"memory.{digest(document)}", [(1, document)], is_document=True))


def _read(file: File | None, records: Records) -> Contents:
    head: list[Line] = []
    trial = Records(records.name, _noting(records.lines, head), is_document=records.is_document)
    decoded = (record for _, record in trial.decode(ANY_JSON))
    values = list(islice(decoded, 1))
    reader = recognition.first_reader(chain(values, decoded))
    lines: Iterator[Line] = chain(head, records.lines)
    if reader is None and records.is_document and values and isinstance(values[0], list):
        reader = recognition.first_reader(values[0][:10])  # a log's lines, saved as one array
        lines = enumerate(map(encode, values[0]), 1)
    if reader is None:
        if values and recognition.tells_of_tool_calls(head):
            return Contents(file, None, [], {None: UNKNOWN_FORMAT})
        if values or (head and not recognition.may_be_cut_short(records.name, head[0][1])):
            is_empty_list = values and messages.DIALECT.conversations(values[0])
            runs = messages.read(Records(records.name, head), EMPTY_LIST) if is_empty_list else []
            return Contents(file, False, runs, {})
        return Contents(file, True, [], trial.problems | records.problems)
    values.clear()  # a whole document may be large, and its reader decodes it again
    return Contents(file, True, _read_logs(reader, records, lines), records.problems)


def _read_logs(first_reader: ModuleType, records: Records, lines: Iterator[Line]) -> list[Thread]:
    """A file nearly always holds one log. Where others were joined to it, each goes to its own reader."""
    router, threads = recognition.Router(first_reader), []
    used: list[ModuleType] = []
    while not used or router.reader is not used[-1]:
        # A conversation with no id is named by its file, and by the number of its log there.
        name = f"{records.name} {len(used)}" if router.reader in used else records.name
        its_lines = chain([router.first_line], lines) if router.first_line else lines
        log = Records(name, its_lines, is_document=records.is_document)
        if not records.is_document:
            log.ends_before = router.starts_another_log
        used.append(router.reader)
        threads += router.reader.read(log)
        records.problems |= log.problems
    return threads


def _noting(lines: Iterator[Line], head: list[Line]) -> Iterator[Line]:
    """The first lines, each also put in `head`, to be read again once the format is known."""
    size = 0
    for line in islice(lines, _LINES_TO_RECOGNISE):
        head.append(line)
        yield line
        if (size := size + len(line[1])) > _BYTES_TO_RECOGNISE and len(head) > 1:
            return
