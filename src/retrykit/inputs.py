"""The inputs of calls, to and from their JSON text."""

from typing import Any

import msgspec

# In the input of a Codex script that prints a command's output alone, and so drops its exit code.
PRINTS_ONLY_OUTPUT = r'"script":.*\.output\b'

canonical = msgspec.json.Encoder(order="sorted").encode  # the same whatever the order of the keys


def parse(text: str | None) -> Any:
    """An input as Python values. Text that is no JSON stays text, as it does in the readers."""
    try:
        return msgspec.json.decode(text or "{}")
    except msgspec.DecodeError:
        return text
