"""The inputs of calls: to and from their JSON text, and the file that a call is about."""

import re
from typing import Any

import msgspec

_FILE_KEY = re.compile(r"(?i)(?:(?:file|notebook|absolute|relative)_?)?path|(?:target_?)?file(?:_?name)?")
_PATCHED_FILE = re.compile(r"(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ b/)([^\r\n]+)")

canonical = msgspec.json.Encoder(order="sorted").encode  # the same whatever the order of the keys


def parse(text: str | None) -> Any:
    """An input as Python values. Text that is no JSON stays text, as it does in the readers."""
    try:
        return msgspec.json.decode(text or "{}")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return text


def file_of(input_json: str | None) -> str | None:
    """The file or folder that a call is about, as it was written. Of a patch's files, the first."""
    return next(iter(files_of(input_json)), None)


def files_of(input_json: str | None) -> list[str]:
    """The files that a call names in an argument such as `file_path`, or else those that it patches."""
    arguments = parse(input_json)
    fields = arguments if isinstance(arguments, dict) else {}
    keys = sorted(filter(_FILE_KEY.fullmatch, fields), key=lambda key: "file" not in key.lower())
    named = [fields[key] for key in keys if fields[key] and isinstance(fields[key], str)]
    return named or _PATCHED_FILE.findall(patch_of(arguments))


def patch_of(arguments: Any) -> str:
    """The patch in a parsed input, whether given alone, in a command or in a script; "" if there is none."""
    fields = arguments if isinstance(arguments, dict) else {"input": arguments}
    for name in ("input", "patch", "diff", "script", "command", "cmd"):
        value = fields.get(name)
        text = value[-1] if value and isinstance(value, list) else value
        if not isinstance(text, str):
            continue
        if "*** Begin Patch\\n" in text:  # a string in a script, with its escapes
            return re.sub(r"""\\([n\\"'])""", lambda escape: escape[1].replace("n", "\n"), text)
        if "*** Begin Patch" in text or (name in ("input", "patch", "diff") and _PATCHED_FILE.search(text)):
            return text
    return ""
