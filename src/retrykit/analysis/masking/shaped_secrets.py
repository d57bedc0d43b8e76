"""Secrets that their own shape gives away: a vendor's prefix, a private key, a URL's password."""

import polars as pl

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
    | (?:bot)?[0-9]{{8,10}}:AA{_KEY}{{30,}} | eyJ{_KEY}{{8,}}\.{_KEY}{{8,}}(?:\.{_KEY}*)?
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
    (r"(?:hooks\.zapier\.com/hooks/catch/[0-9]+|hc-ping\.com)/", f"{_KEY}{{6,}}"),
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


def mask_shaped_values(texts: pl.Series) -> pl.Series:
    rows = (texts.str.contains(_AT_A_CUT) | texts.str.contains(_ELSEWHERE)).arg_true()
    if rows.is_empty():
        return texts
    masked = texts.gather(rows)
    for rule in _RULES:
        masked = masked.str.replace_all(rule, f"${{1}}{MASK}${{2}}")
    return texts.clone().scatter(rows, masked)
