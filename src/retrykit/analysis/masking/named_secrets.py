"""Secrets that only the words before them give away: `password: …`, `mysql -p…`, `Cookie: …`.

polars finds the telling words, and each rule is tried only where one begins. What a rule may pass over
before its value is bounded, so the time grows with the text and not with its square.
"""

import re

import polars as pl

from retrykit.analysis.masking.shaped_secrets import MASK

_KINDS_OF_KEY = "api|access|secret|private|account|auth|signing|encryption|master|license|subscription"
_WITH_DASH_P = "mongo|sshpass|login|twine|sqlcmd|cqlsh"
_COMMANDS = (
    f"{_WITH_DASH_P}|curl|mysql|maria|redis|ldap|smbclient|securestring|zip|mosquitto|getconnection|jwt"
    "|echo|printf|rabbitmqctl|7z|unrar|sqlplus|openssl|cargo |_pat|-u |-a | --"
)
_TELLING = (
    f"{_KINDS_OF_KEY}|{_COMMANDS}|pass|pw|psk|salt|token|credential|key|sig|cookie|bearer|identified|://"
)

# For polars: the plainest ways to set a secret, with enough after them for the rules below to judge.
_SETS = r"""(?:PASS|PWD|SECRET|TOKEN|_KEY)[A-Z_]*=|[Pp]assword\\*["']?[=: ] ?"""
SETS_A_SECRET = rf"(?:{_SETS})\S{{5,}}[ -~]{{0,20}}|://[^\s/:]+:[^\s/]+@"

_STARTS_A_WORD = r"(?:(?<![a-z])|(?<=\\[nrt])|(?<=store|quire)|(?<=bind|root))"
_PASS = rf"{_STARTS_A_WORD}(?!(?<=[a-z] )pass: )(?:pass|pw|psk)|Pass|(?<=_)(?:PASS|PW|SALT)"
_SECRET = (
    rf"(?:{_PASS}|(?i:passw(?:or)?d|passphrase|passcode|pwd|secret|(?:{_KINDS_OF_KEY})[ _-]?key(?:_base)?))"
)
_NAME = rf"(?:{_SECRET}|(?i:token|credentials?|authorization|cookies?))"
_LONGER_NAME = rf"(?:{_NAME}(?:[_-]?[A-Z0-9][a-z]*|[_-][a-z]+){{0,20}}+|(?<=[A-Z]_)KEY|_PAT|key-data)"

# Inputs are JSON text, in which quotes, tabs and newlines are escaped, perhaps more than once.
_QUOTE = r"""\\{0,7}["']"""
_SPACE = r"(?:[ \t]|\\{1,2}t)"
_CONTINUED = r"(?:\\(?:\r?\n|\\\\n|\\{5}n) *+)?+"  # a backslash may put the value on the next line
_TYPE = r"(?:: ?[\w&][\w\[\]|.' ]{1,30}?| string)"
_EQUALS = f"=(?!=){_CONTINUED}"
_IS = rf"(?:{_QUOTE})?\]?(?:{_TYPE}(?= =))?{_SPACE}{{0,60}}+(?:=>|[:?]?{_EQUALS}|:(?!:)){_SPACE}{{0,60}}+"
_STRING_END = r"""\\*"(?:[,:] ?[\[{]*(?:\\*"|(?:true|false|null|[\d.]+)[,}\]])|[}\]]+(?:[,\s"\\]|$)|$)"""
_LINE_END = rf"(?:[\r\n]|\\+[nr]|{_STRING_END}|$)"
_OPENING = f"(?!{_LINE_END})(?:{_QUOTE})?"
_CLOSING = r"""\\*["'`](?![^\s,;)}\]"'\\])"""
_END = rf"(?:{_LINE_END}|{_CLOSING}|{_SPACE}|[,;](?:\s|$)|[;&][A-Za-z_]{{4,30}}=|</)"
_CHARACTER = r"(?:\\++.?|.)"

# What stands in a credential's place and is none.
_VARIABLE = r"\$(?:[A-Z_]{2,60}\d?|[a-z_]{3,20})\b|\$[{(]\{? ?[A-Za-z_. ]{3}|%[A-Z_]{3,60}%|process\.env\."
_BLANK = r"<[A-Za-z_ -]{2,40}>|\{\{? ?[A-Za-z_.]{2,40} ?\}|\[masked\]|%s|\*{3}|\.{3}"
_PLACE = r"[~.]{0,2}/(?:[a-z_.-]{3,30}|Users)\b|\(?https?://|[A-Z]:[\\/]|--[a-z]{3}"
_CALL = r"(?:[A-Z]{2,6}\.)?(?:[A-Z]?[a-z_.]{3,50}+){1,5}[(\[][\w\"'\\)]"
_KEYWORD = rf"(?i:null|none|true|false|undefined|redacted|str|string|required|bearer|basic)(?:\W?{_END})"
_NO_VALUE = rf"{_VARIABLE}|{_BLANK}|{_PLACE}|{_KEYWORD}"
# Random letters are told from words by runs that no one could pronounce.
_UNSPOKEN = r"[b-df-gj-np-rtv-xz]{4}|[b-df-hj-np-tv-xz]{6}|q[^ul]|[jvz][b-df-hj-np-tv-y]|[cfghkmp-t][jqxz]"
_WORD = r"(?:[A-Z]?[a-z]{2,15}+(?:[A-Z][a-z]{1,14}+){0,5}|[A-Z]{2,14}+)"
_SPOKEN = rf"(?![\w.-]{{0,60}}(?:{_UNSPOKEN}|{_UNSPOKEN.upper()}))_?{_WORD}(?:[_.-]{_WORD}){{0,8}}"
_CAMEL_CASE = r"[a-z]?(?:[A-Z]{0,5}[a-z]{2,}+|[A-Z]?\d++|Id|To|By|Of|Or|In|On|At|Is)++[A-Z]*\b"
_IDENTIFIER = rf"(?:{_SPOKEN}\b|(?=\w{{0,40}}?[a-z]{{3}}\d*[A-Z][a-z]{{2}})(?!\w{{0,40}}\d\b){_CAMEL_CASE})"
_CODE = rf"{_IDENTIFIER}(?:(?:/|::|\??\.){_IDENTIFIER}){{0,5}}(?:'[st]|\[\]|[(<]\S{{0,80}}?)?"
_FACT = r"[\w./{}-]{1,99}\.(?:md|json|[jt]sx?|py|go|rs|ya?ml|toml)|[v^~]?\d+\.\d+\.\d+|\d{4}-\d\d-[\dT:.Z]+"
_PROSE = rf"[&*({{]{{0,2}}(?:{_CODE}|{_FACT}|[\d,.]{{1,7}}|\S{{1,5}}?)[.,:;?!*`)}}\]]{{0,3}}{_END}|[^ -~]"


def _quoted(unless: str) -> str:
    opening = rf"""[bf]?(?!{_LINE_END})(?P<quote>\\{{0,7}}["'`])(?![,.:;)]*(?:\s|{_LINE_END})|{unless})"""
    return rf"{opening}(?P<secret>(?:(?!(?P=quote)|{_LINE_END}){_CHARACTER}){{3,}}+)"


def _bare(unless: str) -> str:
    start = rf"""(?<!":)(?<!": )(?![bf]?\\*["'`]|{unless}|{_CALL})"""  # JSON must stay JSON
    return rf"{start}(?P<secret>(?:(?!{_END}){_CHARACTER}){{3,}}+)"


_ANY = _QUOTED, _BARE = _quoted(_NO_VALUE), _bare(_NO_VALUE)
_NO_WORD = _QUOTED_NO_WORD, _BARE_NO_WORD = _quoted(f"{_NO_VALUE}|{_PROSE}"), _bare(f"{_NO_VALUE}|{_PROSE}")
_COOKIES = rf"{_OPENING}(?=[\w.-]{{1,60}}=)(?P<secret>(?:(?!{_LINE_END}|{_CLOSING}){_CHARACTER}){{8,}}+)"
_ARGUMENTS = r"(?:(?!curl )[^\n|]|\\\n){0,400}? "
_AS_USER = rf"curl(?= ){_ARGUMENTS}(?:-[a-zA-Z]{{0,6}}?u ?|--(?:proxy-)?user[ =]){_OPENING}"
_STORES = r"\|[^\n|]{0,60}?(?:secrets? [a-z]|(?<!/)passwd|pass insert)|>>? ?\S{0,40}pgpass"
_REST_OF_LINE = rf"(?:(?!{_LINE_END}).){{0,80}}?"
# Letters of both cases that are no name in code.
_MIXED = rf"(?=\w{{0,20}}?[a-z]\d*[A-Z])(?!{_CAMEL_CASE})(?P<secret>[A-Za-z0-9+/]{{12,}}+=*)(?![\w.(-])"
_FLAG = rf" --[a-z-]{{0,30}}?{_NAME} {_CONTINUED}"
_ABOUT_A_FLAG = r"(?:flag|option|arg|param|value|requir|need|expect|provid|given|instead|cannot)\w*|[A-Z_]+\b"
_SHORT_PARTS = r"(?P<secret>[A-Za-z0-9]++(?:-[A-Za-z0-9]++){2,}+)(?![\w/]|\.\w)"  # as in blue-fish-lamp
_URL_PATH = r"://[\w.:@-]{3,100}+(?:/[\w.~%@:=+-]{1,100}+){0,8}?/"
_GIT_HASH = r"(?:[0-9a-f]{40}|[0-9a-f]{64})\b"
_PART = r"(?P<secret>[\w=-]{16,}+)(?!\.\w)"  # of a URL's path, and no file's name
_RANDOM_RUN = rf"(?:[\w-]{{0,30}}?[_-])??(?!{_CAMEL_CASE})(?=[A-Za-z0-9]{{9}})\w{{0,20}}?[a-z]\d*[A-Z]"

# (what comes before the value, the values that count there)
_PATTERNS = (
    # Where nothing but a credential can be meant, a plain word is masked too.
    (rf"{_NAME}{_IS}|{_SECRET}{_IS}\[(?!\w)", _QUOTED),
    (rf"(?:{_SECRET}|TOKEN|(?<=[A-Z]_)KEY)(?:_?\d|_(?:PROD|STAG|DEV|TEST)[A-Z]{{0,6}})?{_EQUALS}", *_ANY),
    (rf"(?i:authorization{_IS}{_OPENING}(?:bearer|basic|token|bot|apikey) +)", _BARE),
    (rf"{_SECRET}{_IS}(?=[^\s,;()\[\]{{}}_.]{{4,64}}?{_LINE_END})", _BARE),
    (rf"{_NAME}(?:{_QUOTE},?)?(?:\s|\\+n){{1,40}}(?:{_QUOTE})?[Vv]alue{_IS}", *_ANY),
    (rf"{_FLAG}(?![ <\[(-]|\w{{1,4}}\b[^-]|{_ABOUT_A_FLAG}|\w*{_NAME} )", *_ANY),
    (rf"(?:{_NAME}{_IS}|(?i:password)(?: is)? ){_OPENING}", _SHORT_PARTS),
    (rf"{_NAME}>(?=[^\n]{{3,400}}?</)", *_ANY),
    (r"(?i:identified (?:with \w{1,40} )?by |password (?:for \S{1,80} = )?(?=')|securestring )", _QUOTED),
    (rf"(?i:auth=?|login)\({_QUOTE}[^,]{{1,60}}, ", _QUOTED),
    (rf"(?i:cookie){_IS}|curl(?= ){_ARGUMENTS}(?:-[a-zA-Z]{{0,6}}?b|--cookie) ", _COOKIES),
    (rf"{_AS_USER}[\w.@+$-]{{1,80}}:", *_ANY),
    (rf"{_AS_USER}(?=\S{{8,200}}?:{_END})", *_ANY),  # a key in the user's place
    (rf"(?:(?:mysql|maria)[a-z-]{{0,9}}|7za?|unrar)(?= ){_ARGUMENTS}-p", *_ANY),
    (rf"(?:mysql|maria)[a-z-]{{0,9}}{_QUOTE},[^\n\]]{{0,400}}?{_QUOTE}-p", _BARE),  # in a list of arguments
    (rf"(?:mongo[a-z]{{0,9}}|{_WITH_DASH_P})(?= ){_ARGUMENTS}-[pP] ?", *_ANY),
    (rf"(?:zip|mosquitto_[ps]ub)(?= ){_ARGUMENTS}-P ", *_ANY),
    (r"(?:Credential\(|getConnection\([^,]{1,200}, |jwt\.(?:sign|verify|\w\wcode)\()[^,]{1,200}, ", _QUOTED),
    (rf"{_NAME}{_IS}(?:String::from|\w{{1,20}}\.String)\(", _QUOTED),
    (rf"{_NAME}</key>(?:\s|\\+[nt]){{0,40}}<string>", *_ANY),
    (rf"(?:redis-cli|ldap[a-z]{{3,9}}|secret set)(?= ){_ARGUMENTS}(?:-[aw]|--body) ", *_ANY),
    (rf"secret set(?= ){_ARGUMENTS}-b ", *_ANY),
    (rf"smbclient(?= ){_ARGUMENTS}-U ?\w{{1,40}}%", *_ANY),
    (r"(?<=ht)passwd -\w?b\w? \S{1,200} \S{1,60} |(?:(?<=vault )|cargo )login (?!--?[a-z]{4})", *_ANY),
    (rf"sqlplus (?:-\w )?\w{{1,40}}/|openssl enc(?= ){_ARGUMENTS}-k |keychain -p ", *_ANY),
    (rf"(?:secrets? (?:set|create)|SecureString)(?= ){_ARGUMENTS}--value[ =]", *_ANY),
    (rf"(?:echo(?: -n)?|printf(?: {_QUOTE}%s(?:\\+n)?{_QUOTE})?) (?=[^\n|>]{{3,200}}(?:{_STORES}))", *_ANY),
    (rf"keygen(?= ){_ARGUMENTS}-[NP] |rabbitmqctl (?:add_user|change_password) \S{{1,60}} ", *_ANY),
    # A form's field, as browser tools and their test scripts fill it.
    (rf"{_SECRET}{_REST_OF_LINE}\.(?:fill|type|send_?[Kk]eys)\(", _QUOTED),
    (rf"{_SECRET}[\w ]{{0,30}}{_QUOTE},[^\n{{}}]{{0,80}}?{_QUOTE}(?:text|value){_IS}", _QUOTED_NO_WORD),
    # A key as a part of a URL's path: after a word that announces one, or by looking random.
    (rf"{_URL_PATH}(?:v\d|(?:api.?)?keys?|tokens?|(?:web)?hooks?)/", rf"(?!{_PROSE}|{_SPOKEN}/){_PART}"),
    (rf"{_URL_PATH}(?:api.?key|token)/", _MIXED),
    (r"://[\w.-]{3,100}+/(?=[0-9a-f]{40}\b)", _PART),  # no commit is the first part of a path
    (rf"{_URL_PATH}(?={_RANDOM_RUN}|(?:[a-z]{{2,4}}[_-])?(?!{_GIT_HASH})(?=[a-z]*\d)[a-z0-9]{{20}})", _PART),
    # Where code or a sentence could be meant, words stay.
    (f"{_LONGER_NAME}{_IS}", _QUOTED_NO_WORD),
    (rf"(?:{_LONGER_NAME}{_IS}|(?<=[?&;])(?:key|sig)=|[Ss]ignature=)", _BARE_NO_WORD),
    (rf"(?i:key|auth){_IS}(?:{_QUOTE})?", r"(?=[\w+/-]{0,20}?[A-Za-z][A-Za-z0-9]{19})(?P<secret>[\w+/=-]+)"),
    (rf"(?!(?<![-_e])(?i:pass)\b)(?:{_NAME}|[Bb]earer)(?: is:?| provided:)?{_SPACE}{{1,60}}+", *_NO_WORD),
    (rf"{_FLAG}(?<!\w )", *_NO_WORD),  # on a continued line
    (rf"{_NAME}(?:\(|{_QUOTE}, | (?:\|\||\?\?|or|===?) )", _QUOTED_NO_WORD),
    (f"Bearer{_QUOTE}, |(?<=:)Password{_QUOTE} ", _QUOTED_NO_WORD),  # .NET's headers and user secrets
    (rf"(?<=_)(?i:auth)=|(?<=[\s{{\"])auth(?:{_QUOTE})?: ?(?={_QUOTE})", *_NO_WORD),
    (rf"{_NAME}(?:{_QUOTE})?(?:>(?=[^\n<]{{3,200}}</)| <<< |: [>|][-+]?(?:\s|\\+n){{1,40}})", *_NO_WORD),
    (rf"{_NAME}[^{{}}]{{0,9}}(?:\{{[^{{}}]{{0,99}}?default|ParameterValue){_IS}", _QUOTED_NO_WORD),
    (r"(?:(?<= )-u| --user(?:name)?) [\w.@$-]{1,60} -p (?![\d.]{2,15}:\d)", *_NO_WORD),
    (rf"(?:(?<= )-a|(?<=--)auth) {_OPENING}[\w.-]{{1,60}}:(?=\S{{1,99}} (?:[A-Z]+ )?\S?http)", _BARE_NO_WORD),
    ("(?<=master)auth |(?<=[A-Z]_)KEY ", _BARE_NO_WORD),
    (rf"{_NAME}(?:{_QUOTE})?:(?:\r?\n|\\+n) {{1,40}}(?=[^\s:=]{{3,400}}{_LINE_END})", *_NO_WORD),  # YAML
    (rf"{_NAME}s{_IS}\[|auth{_IS}\[{_QUOTE}[^,]{{1,60}}, ?", _QUOTED_NO_WORD),
    (r"(?<= )-U [\w.@$-]{1,60} -P |(?<= )-[au] [\w.@-]{1,60}[:,]", _MIXED),
    (rf"mysql[a-z]{{0,9}}(?= ){_ARGUMENTS}-p ", _MIXED),  # a common slip: after a space it names a database
    (rf"""(?:{_NAME}|(?i:key(?:store)?|auth))\b{_REST_OF_LINE}(?:["'=>]|: )""", _MIXED),
)
_RULES = [re.compile(f"(?:{before}){value}", re.ASCII) for before, *values in _PATTERNS for value in values]
_ANY_RULE = re.compile("|".join(before for before, *_ in _PATTERNS), re.ASCII)  # spares most words the rest


def is_secret_name(name: str) -> bool:
    """Whether a field or column of this name holds a secret, as `pwd` and `db.apiKey` do."""
    return bool(re.search(f"{_NAME}$", name))


def is_words(text: str) -> bool:
    """Whether it reads as words, as `blue-fish` and `apiKey` do, and not as random characters."""
    return all(re.fullmatch(rf"{_IDENTIFIER}|.{{1,3}}", part) for part in re.findall(r"[^\W_]+", text))


def quote_numbers(texts: pl.Series) -> pl.Series:
    """A password that is a number in JSON becomes text, so that the mask can take its place."""
    return texts.str.replace_all(
        r'(?i)(passw(?:or)?d|passcode|pwd|secret)(\\*")(: ?)(\d{4,})([,}\s])', "$1$2$3$2$4$2$5"
    )


def mask_named_values(texts: pl.Series) -> pl.Series:
    plain = texts.str.replace_all(r"[^\x00-\x7f]", "?")  # so that bytes and characters count alike
    starts = plain.str.find_many(_TELLING.split("|"), ascii_case_insensitive=True, overlapping=True)
    rows = (starts.list.len() > 0).arg_true()
    masked = list(map(_masked, texts.gather(rows), starts.gather(rows).to_list()))
    return texts.clone().scatter(rows, masked) if masked else texts


def _masked(text: str, starts: list[int]) -> str:
    hidden = bytearray(len(text) + 1)  # a flag for each character, and one for the end
    for start in sorted(starts):
        for rule in _RULES if not hidden[start] and _ANY_RULE.match(text, start) else ():
            if match := rule.match(text, start):
                hidden[match.start("secret") : match.end("secret")] = b"\1" * len(match["secret"])
    return MASK.join(text[kept.start() : kept.end()] for kept in re.finditer(b"\0+", hidden))
