"""What a page leaves out besides secrets: who the user is, and characters that a reader cannot see."""

import re
import unicodedata

from retrykit.tables.paths import without_user

# Not `git@host`, a version as in `pkg@1.2.x`, `logo@2x.png`, or a decorator after an escaped newline.
_EMAIL = re.compile(
    r"(?:(?<![\w\\])|(?<=\\[nrt]))(?!git@)\w[\w.+-]{0,63}(?:@|%40)(?!v?\d+\.[\dx]|\dx\.)"
    r"(?:[\w-]+\.)+(?:[A-Za-z]{2,}|\(none\))"
)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNPRINTED = ("Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp")  # Unicode's categories
_BLANK = re.compile("VARIATION SELECTOR|HANGUL .*FILLER|GRAPHEME JOINER|PATTERN BLANK")


def hide_personal(text: str) -> str:
    r"""The text without home folders, folders that are named after a user, and e-mail addresses.

    >>> hide_personal(r"ann@example.com cannot read C:\Users\ann\notes.md")
    '[e-mail] cannot read ~\\notes.md'
    """
    return _EMAIL.sub("[e-mail]", without_user(text))


def remove_invisible(text: str) -> str:
    """The text without colour codes and invisible or direction-changing characters. Tabs and lines stay."""
    return re.sub(r"[^\t\n -~]", lambda found: _if_visible(found[0]), _COLOUR_CODE.sub("", text))


def _if_visible(character: str) -> str:
    is_unseen = unicodedata.category(character) in _UNPRINTED or _BLANK.search(
        unicodedata.name(character, "")
    )
    return "" if is_unseen else character
