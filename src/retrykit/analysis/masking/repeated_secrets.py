"""Secrets that are repeated without what gave them away, as when an error quotes a password.

A repeat may be cut short or split by a shell, so it is found by any five characters of the secret.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote, unquote

import polars as pl

from retrykit.analysis.masking.named_secrets import is_words
from retrykit.analysis.masking.shaped_secrets import MASK

_SHORTEST = 5
_LONG = 8  # so many characters do not match by chance, even inside a longer word
# These are masked where they stand for a secret. Anywhere else they are ordinary words.
_DEFAULTS = "admin|default|example|include|localhost|masked|mysql|password|postgres|secret|token"
_AFTER_A_CUT = re.compile(r"…(?:\n|\\n)$")
_JSON_VALUE = re.compile(r'"\w+":|("(?:[^"\\]|\\.)*+"|-?\d[\d.eE+-]*)')

_Pieces = dict[str, set[str]]  # the secrets, by each five characters that they hold


def mask_repeats(cells: pl.DataFrame) -> pl.Series:
    """The column `masked`, also without the secrets of other cells. `text` is each cell before masking.

    A secret is hidden throughout its `thread`, or, if it could be a word or code, in its `episode`.
    """
    known: dict[tuple[str, int], _Pieces] = defaultdict(lambda: defaultdict(set))
    telling = cells.filter(pl.col("text") != pl.col("masked")).select("thread", "episode", "text", "masked")
    for thread, episode, text, masked in telling.unique().iter_rows():
        for value in hidden_values(text, masked):
            pieces = known[("thread", thread) if _is_distinctive(value) else ("episode", episode)]
            for form in _forms(value):
                for start in range(len(form) - _SHORTEST + 1):
                    pieces[form[start : start + _SHORTEST]].add(form)
    if not (all_pieces := list({piece for pieces in known.values() for piece in pieces})):
        return cells["masked"]
    suspects = (
        cells.with_row_index("cell")
        .filter("may_repeat", pl.col("thread").is_in(telling["thread"].implode()))
        .with_columns(found=pl.col("masked").str.extract_many(all_pieces, overlapping=True).list.unique())
        .filter(pl.col("found").list.len() > 0)
    )
    texts = []
    for thread, episode, text, found in suspects.select("thread", "episode", "masked", "found").iter_rows():
        scopes = [known["thread", thread], known["episode", episode]]
        is_own = any(piece in scope for scope in scopes for piece in found)
        texts.append(_masked(text, scopes) if is_own else text)
    return cells["masked"].clone().scatter(suspects["cell"], pl.Series(texts, dtype=pl.String))


def hidden_values(text: str, masked: str) -> Iterator[str]:
    """What `text` has wherever `masked` has the mask. What was masked just after a cut is only a guess."""
    before, *middle, last = masked.split(MASK)
    rest = text[len(before) : len(text) - len(last)]
    for after in [*filter(None, middle), None]:
        value, _, rest = rest.partition(after) if after else (rest, "", "")
        if not _AFTER_A_CUT.search(before[-40:]):
            yield value
        before = after or ""


def _is_distinctive(value: str) -> bool:
    is_one_word = value.isalpha() and is_words(value)
    return not is_one_word and bool(re.fullmatch(r"[A-Za-z0-9][\w!@#%^+=/-]+", value))


def _forms(value: str) -> set[str]:
    """The value with and without the escapes of JSON and URLs, and the parts that a shell splits it into."""
    parts = re.split(r"""\\+[nrt]|[\\"'`;&|$<>()\n]""", value)
    unescaped = value
    with suppress(ValueError):
        unescaped = json.loads(f'"{value}"').encode().decode()
    forms = {value, unescaped, unquote(value), quote(unescaped, safe=""), *parts}
    return {form for form in forms if len(form) >= _SHORTEST and not re.fullmatch(_DEFAULTS, form.lower())}


def _masked(text: str, scopes: list[_Pieces]) -> str:
    """JSON is masked value by value, so that it stays JSON."""

    def masked_value(found: re.Match[str]) -> str:
        value = json.loads(found[1]) if found[0].startswith('"') and found[1] else found[1]
        masked = value and _masked(value, scopes)
        return found[0] if masked == value else json.dumps(masked, ensure_ascii=False)

    if text.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            return _JSON_VALUE.sub(masked_value, text).encode(errors="replace").decode()
    shared = bytearray(len(text))  # a flag for each character
    for scope in filter(None, scopes):
        for start in (start for start in range(len(text)) if text[start : start + _SHORTEST] in scope):
            shared[start : start + _SHORTEST] = b"\1" * _SHORTEST
    for start, end in reversed([run.span() for run in re.finditer(b"\1+", shared)]):
        secrets = [secret for scope in scopes for secret in scope.get(text[start : start + _SHORTEST], ())]
        if _is_repeat(text, start, end, secrets):
            text = text[:start] + MASK + text[end:]
    return text


def _is_repeat(text: str, start: int, end: int, secrets: list[str]) -> bool:
    """Whether these characters come from a secret. A word that is only a part of one does not."""
    run = text[start:end]
    edges = text[max(start - 1, 0) : start + 1], text[end - 1 : end + 1]
    if len(run) < _LONG and any(len(edge) == 2 and edge.isalnum() for edge in edges):
        return False
    if any(secret in run for secret in secrets) or "…" in text[max(start - 2, 0) : end + 2]:
        return True
    is_most = any(run in secret and 2 * len(run) > len(secret) for secret in secrets)
    if is_words(run):
        return is_most and len(re.findall(r"\w+", run)) > 1
    return len(run) >= _LONG or any(map(str.isalpha, run))
