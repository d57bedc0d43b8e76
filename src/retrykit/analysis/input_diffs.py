"""What changed between two inputs, in one line."""

import json
from collections.abc import Iterator

from retrykit.analysis.masking.named_secrets import is_secret_name

Change = tuple[str, str | None, str | None]

LONGEST_VALUE = 100


def describe_changes(before: str, after: str) -> str:
    """The fields that differ between two JSON inputs.

    A value is quoted whole or not at all, because `mask` could not recognise a piece of a credential.

    >>> describe_changes('{"offset": [447, 525]}', '{"offset": 447, "limit": 80}')
    'offset: [447, 525] → 447, limit added'
    """
    try:
        changes = list(changed_fields(json.loads(before), json.loads(after)))
    except (ValueError, RecursionError):
        changes = list(changed_fields(before, after))
    return ", ".join(_described(*change) for change in changes) or "nothing changed"


def changed_fields(before: object, after: object, field: str = "") -> Iterator[Change]:
    """Each field that differs, with its two values as JSON; None on the side that lacks it."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            name = f"{field}.{key}" if field else key
            if key in before and key in after:
                yield from changed_fields(before[key], after[key], name)
            else:
                yield (name, None, _text(after[key])) if key in after else (name, _text(before[key]), None)
    elif _text(before) != _text(after):  # compared as text, since to Python 1 equals true
        yield field or "input", _text(before), _text(after)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _described(field: str, old: str | None, new: str | None) -> str:
    if old is None or new is None:
        return f"{field} {'added' if old is None else 'removed'}"
    return f"{field}: {old} → {new}" if is_quotable(field, old, new) else f"{field} changed"


def is_quotable(field: str, old: str, new: str, longest: int = LONGEST_VALUE) -> bool:
    return max(len(old), len(new)) <= longest and not any(map(is_secret_name, field.split(".")))
