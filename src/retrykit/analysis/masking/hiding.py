"""Hiding credentials in transcript text before it is shown or shared."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import polars as pl

from retrykit.analysis.masking.named_secrets import is_secret_name, mask_named_values
from retrykit.frames import Frame

if TYPE_CHECKING:
    import pandas as pd

MASK = "[masked]"

# Inputs are JSON text, in which a word may follow an escaped newline and a quote may be escaped.
_START = r"(?:(?-u:\b)|_|\\[nrt]|%[0-9A-F]{2}|\[[0-9;]*m)"  # the last is a colour code
_QUOTE = r"""\\*["']"""
_GAP = r"(?:\\*\n|\\+[nr]|[ \r])"
_CUT = r"(?:\n|\\n)…(?:\n|\\n)"  # what stands between the head and the tail of a long result
_KEY = "[A-Za-z0-9_-]"
_VENDORS = rf"""
    sk-(?:ant|proj|svcacct|admin|or)-{_KEY}{{4,}} | sk-{_KEY}*[A-Za-z0-9]{{20}}{_KEY}*
    | sk-{_KEY}{{6,}}[0-9A-Z]{_KEY}{{12,}}
    | [sr]k_(?:live|test)_[A-Za-z0-9]{{8,}} | whsec_[A-Za-z0-9+/=]{{16,}}
    | gh[pousr]_[A-Za-z0-9]{{8,}} | github_pat_{_KEY}{{8,}} | gl(?:pat|rt|dt)-[A-Za-z0-9_.-]{{8,}}
    | (?:xox[a-z]|xapp)-[A-Za-z0-9-]{{8,}} | (?:AKIA|ASIA)[A-Z0-9]{{12,}}
    | AIza{_KEY}{{20,}} | ya29\.[A-Za-z0-9_.-]{{16,}} | GOCSPX-{_KEY}{{16,}}
    | (?:hf|npm|gsk|r8|sbp|shpat|dop_v1|lin_api|ntn|secret)_[A-Za-z0-9]{{30,}}
    | (?:xai|pplx|tvly)-[A-Za-z0-9]{{30,}} | pypi-Ag{_KEY}{{16,}} | dapi[0-9a-f]{{32}}
    | (?:dckr_pat|sntry[su]|lsv2|sb_secret|figd)_{_KEY}{{20,}} | ATATT[A-Za-z0-9_=-]{{20,}}
    | SG\.{_KEY}{{16,}}\.{_KEY}{{16,}} | hvs\.{_KEY}{{20,}} | AGE-SECRET-KEY-[A-Z0-9]+
    | [0-9]{{8,10}}:AA{_KEY}{{30,}} | eyJ{_KEY}{{8,}}\.{_KEY}{{8,}}(?:\.{_KEY}*)?
"""
_BARE = r"""[^\s"'`\\]"""
_RANDOM = "(?:[a-z][A-Z][A-Za-z_-]*[0-9]|[0-9][A-Za-z_-]*[a-z][A-Z]|[A-Z][0-9]+[a-z]|[a-z][0-9]+[A-Z])"
_TOKEN = "[A-Za-z0-9._~+/=-]"
_CUT_NAME = f"{_CUT}(?:{_KEY}*(?:[ :=.]|{_QUOTE}){{1,4}}){{1,2}}"  # as in "…rer " for "Bearer "
_PEM_LINE = rf"(?:[A-Za-z0-9+/=:,…]|-[A-Za-z0-9]|{_GAP}|[0-9]+[→\t])"
_TO_A_LOGIN = rf"(?:{_QUOTE})? ?\| ?(?:sudo -S|[^\n|]*--(?:password-stdin|with-token))"

# (what comes before it, the secret, and perhaps what comes after), applied in order.
_PATTERNS = (
    # Private keys: whole or without their end, then without their beginning.
    ("-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----", f"{_PEM_LINE}+(?:-----END [A-Z ]+-----)?"),
    ("", rf"(?:[A-Za-z0-9+/=]+{_GAP}+(?:[0-9]+[→\t])?)+-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----"),
    (_START, f"(?x:{_VENDORS})"),
    (r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/", "[A-Za-z0-9/_-]{16,}"),
    # What a preview left of a secret: its beginning, or an end that only looks random.
    (_START, f"(?:sk-|gh[pousr]_|xox[a-z]-|AKIA|AIza|eyJ){_KEY}+", f"…|{_CUT}"),
    (r"://[^\s:/@]*:", f"[A-Za-z]{_BARE}*", _CUT),
    (_CUT, r"""[^\s/@"\\]+""", "@[A-Za-z0-9.-]+[:/]"),
    (_CUT_NAME, f"{_KEY}*(?:{_RANDOM}{_KEY}{{8}}|[0-9a-f]{{20}}){_TOKEN}*"),
    (_CUT, f"{_KEY}*(?:{_RANDOM}|[A-Za-z0-9]{{16}}){_TOKEN}*"),
    # URLs and connection strings.
    (r"""://[^\s:/@"'\\]*:""", r"""[^\s/"'\\$\[][^\s/"'\\]*""", "@"),
    (r"""://[^\s:/@"'\\]*:""", r"""[A-Za-z][^\s@"'\\]*""", "@"),  # with a slash, where no port can be meant
    ("://", f"{_KEY}{{20,}}", "@"),
    (f"{_KEY}:", f"{_BARE}+", r"@(?:tcp|unix)\("),
    ("jdbc:oracle:[a-z]+:[A-Za-z0-9_]+/", f"{_BARE}+", "@"),
    (f"echo (?:-n )?(?:{_QUOTE})?", rf"(?:[^\s\"'\\$]|\$[a-z0-9]){_BARE}*", _TO_A_LOGIN),
)
_RULES = [f"({before})(?:{secret})({''.join(after)})" for before, secret, *after in _PATTERNS]
# One search for all the rules outgrows the regex engine's cache, and takes twice as long as these two.
_AT_A_CUT = "|".join(rule for rule in _RULES if _CUT in rule)
_ELSEWHERE = "|".join(rule for rule in _RULES if _CUT not in rule)

# An error repeats its input, and a signature its error, often without the words that gave a secret away.
_SAYING, _REPEATING = ("input", "failed_input", "error_text"), ("error_text", "error_signature", "cause")
_PIECE = re.compile(r"\w{6,}")


@overload
def mask(frame: pl.DataFrame) -> pl.DataFrame: ...
@overload
def mask(frame: "pd.DataFrame") -> "pd.DataFrame": ...
def mask(frame: Frame) -> Frame:
    """The same rows, in the same kind of frame, with `[masked]` for each credential in their text.

    It knows credentials by their shape or by the name before them, so it can miss one, and it leaves
    names, paths and code as they are.

    >>> rk.mask(pl.DataFrame({"input": ["psql postgres://shop:" + "hunter2@db/orders"]})).item()
    'psql postgres://shop:[masked]@db/orders'
    """
    if isinstance(frame, pl.DataFrame):
        masked = frame.with_columns(map(_mask_column, frame.iter_columns()))
        return masked.with_columns(pl.Series(name, texts) for name, texts in _without_echoes(frame, masked))
    if getattr(frame, "ndim", None) != 2:
        hint = ": call .collect() first" if hasattr(frame, "collect") else ""
        raise TypeError(f"Expected a DataFrame, such as corpus.calls, not {type(frame).__name__}{hint}.")
    return _mask_pandas(frame)


def mask_text(text: str) -> str:
    return str(_mask_strings(pl.Series([text])).item())


def _mask_strings(texts: pl.Series) -> pl.Series:
    if is_secret_name(texts.name):  # a field of an input, made into a column
        return texts.str.replace("(?s).+", MASK)
    suspects = (texts.str.contains(_AT_A_CUT) | texts.str.contains(_ELSEWHERE)).arg_true()
    if not suspects.is_empty():
        masked = texts.gather(suspects)
        for rule in _RULES:
            masked = masked.str.replace_all(rule, f"${{1}}{MASK}${{2}}")
        texts = texts.clone().scatter(suspects, masked)
    return mask_named_values(texts, MASK)


def _mask_column(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _mask_strings(column.cast(pl.String))
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return pl.Series(column.name, [_mask_value(value) for value in column.to_list()], column.dtype)
    return column


def _mask_value(value: Any, name: object = "") -> Any:
    if isinstance(value, str):
        return _mask_strings(pl.Series(str(name), [value])).item()
    if isinstance(value, dict):
        return {key: _mask_value(item, key) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_mask_value, value))
    if isinstance(value, list) or getattr(value, "ndim", False):  # pandas holds a polars list as an array
        return [_mask_value(item) for item in value]
    return value


def _mask_pandas(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Column by column, so that the index and the types stay, also those that polars cannot hold."""
    masked = frame.copy()
    for place, (name, column) in enumerate(frame.items()):
        if column.dtype.name in ("str", "string"):
            masked.isetitem(
                place, _mask_strings(pl.from_pandas(column)).to_pandas().astype(column.dtype).array
            )
        elif column.dtype.kind in "OU":
            masked.isetitem(place, column.map(partial(_mask_value, name=name)).array)
    if masked.index.dtype.kind == "O" and len(masked):
        masked.index = masked.index.map(_mask_value)
    return masked.assign(**dict(_without_echoes(frame, masked))) if frame.columns.is_unique else masked


def _without_echoes(frame: Frame, masked: Frame) -> Iterator[tuple[str, list[Any]]]:
    """Each column that still shows what was masked elsewhere in its row, with that masked too."""
    hidden: dict[int, set[str]] = {}
    for name in (name for name in _SAYING if name in frame):
        for row, (before, after) in enumerate(zip(frame[name], masked[name], strict=True)):
            if isinstance(before, str) and before != after:
                hidden.setdefault(row, set()).update({*_PIECE.findall(before)} - {*_PIECE.findall(after)})
    for name in (name for name in _REPEATING if hidden and name in frame):
        texts = masked[name].to_list()
        echoes = {row: found for row in hidden if (found := hidden[row] & {*_PIECE.findall(str(texts[row]))})}
        for row, pieces in echoes.items():
            texts[row] = re.sub(rf"\b(?:{'|'.join(pieces)})\b", MASK, texts[row])
        if echoes:
            yield name, texts


def quoted(column: str, length: int = 120) -> pl.Expr:
    """Transcript text on one short line. Masking comes first, since half a credential is not recognised."""
    masked = pl.col(column).map_batches(lambda texts: mask(texts.to_frame()).to_series(), pl.String)
    line = masked.str.replace_all(r"\s+", " ").str.strip_chars()
    return pl.when(line.str.len_chars() > length).then(line.str.head(length - 1) + "…").otherwise(line)
