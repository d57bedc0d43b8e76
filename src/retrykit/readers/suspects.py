"""What is kept of an unflagged result, so that a failure in it can be inferred later.

This runs on nearly every result and its output is archived for good, so it searches for plain
strings only, and keeps generously: `analysis.unflagged` does the judging.
"""

import re

_PREVIEWED = 400  # the preview holds all of a result this short
_END, _LINE, _LINES_PER_WORD = 600, 200, 4
# Without a first letter, one search finds "Error" and "error". A colon leaves out most source code.
_FAILURE = ("rror:", "rror[", "rror ", "ERR", "FAIL", " failed", "fatal:", "not found", "o such file")
_WORDS = (*_FAILURE, " passed", " 0 fail", " truncated")  # a summary may outweigh them; a notice of a cut
_NUMBERED_FILE = re.compile(r" *\d+[\t→].*\n *\d+[\t→]")


def suspect_text(text: str) -> str | None:
    """Both ends of a result, where verdicts stand, and the lines between that have a telling word."""
    if len(text) <= _PREVIEWED or _NUMBERED_FILE.match(text):
        return None
    if len(text) <= 2 * _END + _LINE:
        return text
    tail = len(text) - _END
    lines = {}
    for word in _WORDS:
        end = tail
        for _ in range(_LINES_PER_WORD):  # the last ones: a log ends with what went wrong
            if (at := text.rfind(word, _END - _LINE, end)) < 0:
                break
            end = max(text.rfind("\n", at - _LINE, at) + 1, at - _LINE)
            line = text[end : at + _LINE].partition("\n")[0]
            lines[end] = line if text[end - 1] == "\n" else f"…{line}"
    return "\n".join([f"{text[:_END]}…", *(lines[start] for start in sorted(lines)), f"…{text[tail:]}"])
