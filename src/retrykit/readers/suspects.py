"""What is kept of an unflagged result, so that a failure in it can be inferred later."""

_WORDS = ("error", "fail", "not found")


def suspect_text(text: str) -> str | None:
    lines = [line[:200] for line in text[-4000:].splitlines() if any(w in line.lower() for w in _WORDS)]
    return "\n".join(lines[-10:]) or None
