"""What changed between two inputs, in one line."""

import json
import re
from collections.abc import Iterator

LONGEST_VALUE = 100
_CREDENTIAL = re.compile(r"passw|secret|token|credential|auth|cookie|(?:api|access|private).?key", re.I)


def describe_changes(before: str, after: str) -> str:
    """The fields that differ between two JSON inputs.

    A value is quoted whole or not at all, because `mask` could not recognise a piece of a credential.

    >>> describe_changes('{"offset": [447, 525]}', '{"offset": 447, "limit": 80}')
    'offset: [447, 525] → 447, limit added'
    """
    try:
        changes = list(_changes("", json.loads(before), json.loads(after)))
    except (ValueError, RecursionError):
        changes = list(_changes("", before, after))
    return ", ".join(changes) or "nothing changed"


def _changes(field: str, before: object, after: object) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            name = f"{field}.{key}" if field else key
            if key in before and key in after:
                yield from _changes(name, before[key], after[key])
            else:
                yield f"{name} {'added' if key in after else 'removed'}"
        return
    # Compared as text, since to Python 1 equals true.
    old, new = (json.dumps(value, ensure_ascii=False, sort_keys=True) for value in (before, after))
    if old != new:
        quotable = max(len(old), len(new)) <= LONGEST_VALUE and not _CREDENTIAL.search(field)
        yield f"{field or 'input'}: {old} → {new}" if quotable else f"{field or 'input'} changed"
