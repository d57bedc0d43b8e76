"""Why a call failed: its class, whether that is a fault, and a signature that groups like errors.

This file needs only polars, so it can be copied beside a notebook and edited there.
"""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Union

import polars as pl

if TYPE_CHECKING:
    import pandas as pd

STOPPED = ("cancelled", "rejected", "blocked")
CLASSES = (
    *STOPPED,
    *("stale_read", "edit_mismatch", "too_large", "invalid_input", "harness", "transient", "auth"),
    *("check_failed", "not_found", "command_failed", "other"),
)
IS_STOPPED = pl.col("error_class").is_in(list(STOPPED)).fill_null(False)
IS_FAULT = pl.col("is_error").cast(pl.Boolean) & ~pl.col("error_class").is_in(
    [*STOPPED, "check_failed"]
).fill_null(False)

# A number counts as an HTTP status only after words like these, or before its reason phrase.
_HTTP = (
    r"(?:\bhttp(?:/[\d.]+)?(?: ?error)?|\bstatus(?:[ _]?code)?(?: of)?|\berror(?: code)?"
    r"""|\bresponse(?: code)?|"code"|\bcode e|\breturned|\bresponded with)["':=( ]*"""
)
_AFTER_STATUS = r"(?:[^\w. ]|\.?$|\. | (?:(?-i:[^a-z])|from|for|when|while|on|with|after))"  # not "500 rows"
_REPLY = rf"\A(?:.{{0,50}}?{_HTTP})?"
# What the harness stops is the call; "the order was cancelled by the user" is a tool's own news.
_THE_CALL = (
    r"(?:^\W*|: |\b(?:tool|call|use|request|operation|command|execution|action|edit|write|change|plan"
    r"|permission|task|agent|question)s?\b.*\b)"
)

# (class, where to look, patterns). The first rule with a match decides. Each line is one regular
# expression; case is ignored, and ^ and $ are the ends of a line. The places to look are:
#   opening   the first line, unless a command or a service wrote it: where the harness itself speaks
#   reply     the first line of a message, if it gives a service's HTTP status or MCP error code
#   message   the start of what a tool other than a shell returned
#   output    what a shell command printed
#   remarks   the same without indented lines, source code and search hits
#   unrun     what came back from a shell call whose command never started
#   checker   the output of a command that names a test, lint or format task
#   code      a command's exit code
#   curl      the same where curl ran last: with -s, that is all it says
RULES = (
    ("cancelled", "opening", r"""
        ^cancell?ed: parallel tool call
        ^sibling tool call (?:errored|failed)
        ^(?:not executed|skipped)\b.*\b(?:earlier|previous|sibling|parallel)\b
        ^(?:error: )?streaming fallback
    """),
    ("rejected", "opening", rf"""
        ^(?:error: )?(?:the )?user (?:doesn.t|does not|did not|didn.t) (?:want|answer|approve)
        ^(?:error: )?(?:the )?user (?:rejected|declined|denied|refused|cancell?ed|aborted|interrupted)
        ^(?:the )?user (?:chose to|dismissed|skipped)
        {_THE_CALL}(?:rejected|declined|denied|cancell?ed|aborted|interrupted|stopped) by (?:the )?user
        ^\[?(?:request|tool (?:use|call|execution)) (?:was )?(?:interrupted|rejected|did not complete)
        ^interrupted\b
        ^(?:mcp error -32001: )?(?:aborterror: )?(?:the|this) operation was aborted\.?$
        ^the agent proposed a plan that was rejected
    """),
    ("rejected", "output", r"""
        ^\[request interrupted by user
        ^(?:<error>)?command was aborted before completion
    """),
    ("harness", "opening", r"""
        ^tool permission (?:request failed|stream closed)
    """),
    ("blocked", "opening", r"""
        ^(?:error: )?permission (?:(?:to|for) .*\b(?:denied|required)|to use \w+ with command)
        requested permissions? to
        \b(?:requires?|needs?|awaiting|pending) (?:explicit |manual |user |your )?approval
        \bapproval (?:is )?required|\bin your permission settings
        ^(?:exit plan mode|answer questions)\?$|^execute skill:
        \bwas blocked\. for security
        \b(?:command|call|tool|action|operation|access|edit|write)s?\b.* (?:was|is|are|been) blocked
        ^\W*(?:error: )?(?:command |tool |action )?(?:blocked|blocking|block\])
        \b(?:blocked|denied|refused|stopped) by (?:\S+ ){0,4}(?:hook|guard|polic|sandbox|permiss|classif)
        \b(?:deny|security|safety|project) rule|^(?:denied|refused|stopped) by .*\brule
        \b(?:pretooluse|permissionrequest):|\bhook (?:error|blocked|denied)|^\[.*\]: .*\bblock
        \bauto[- ]mode\b
        ^(?:this |compound )?(?:bash |powershell )?command (?:contains|uses|changes|appears|spawns|invokes)
        ^contains (?:\w+_\w+|brace|shell|zsh|expansion|backslash)|^unhandled node type|^newline followed by
        cannot be (?:statically )?(?:analyzed|validated|auto-allowed)|^dangerous \w+ operation
        \b(?:outside|not (?:in|within)) (?:of )?(?:the )?(?:allowed|permitted|sandbox|workspace|worktree)
        \b(?:is isolated in|hasn.t isolated|not allowed in plan mode|plan mode is active)
        ^subagents? (?:should|cannot|may not)|^refusing to
        ^claude code is unable to fetch|\bdomain .* (?:is not allowed|is safe to fetch)
        \b(?:url_not_allowed|url_not_in_prior_context|max_uses_exceeded|egress_blocked)\b
    """),
    ("blocked", "output", r"""
        ^<sandbox_violations>|^\S.*\bblocked by (?:the )?(?:sandbox|network allowlist)
        ^sandbox(?:-exec)?: .*\bdeny
    """),
    ("stale_read", "message", r"""
        has not been read|modified since (?:it was )?(?:last )?read|unexpectedly modified
        \bmust (?:first )?read (?:the |this )?file|\bread (?:it|the file) (?:first|again)
        (?:file|content) has (?:been )?changed since
    """),
    ("edit_mismatch", "message", r"""
        (?:string|text) to replace (?:was )?not found|string not found in file|\bstring_not_found\b
        found \d+ (?:matches|occurrences) of|multiple occurrences of
        \bold_?(?:str|string|text)\b.*\b(?:not found|did not appear|not unique|is a substring)
        could not find (?:an )?exact match|failed to find (?:the )?expected lines|no replacement was performed
    """),
    ("too_large", "message", r"""
        exceeds? (?:the )?max(?:imum)?(?: allowed)? (?:tokens|size|length|output|file size|context)
        \bexceeds? .{0,30}\b(?:size|token|byte|character|page)s? limit|max(?:content|body)length .*exceeded
        (?:\b|_)too[ _](?:large|big)\b|\b(?:prompt|output|response|result|input|content) is too long
        too many (?:pages|tokens)|too many to read at once
    """),
    ("invalid_input", "message", r"""
        inputvalidationerror|\bvalidation ?errors?\b|\bmcp error -3260[0-2]\b
        no such tool|\bunknown (?:tool|skill|agent|slash command|subagent)
        \b(?:tool|skill|agent type) \S+ (?:was )?not found|^tool not found
        ^skill \S+ (?:cannot be used|is not a prompt-based)
        no changes to make|file and edited file match|cannot create new file - file already exists
        \beisdir\b|illegal operation on a directory|\bis (?:not )?a directory|path is not a (?:file|directory)
        cannot read binary files|is a jupyter notebook|must be a jupyter notebook
        regex parse error|error parsing (?:glob|regex)|unrecognized file type|ripgrep rejected
        \b(?:invalid_(?:tool_)?input|invalid_pattern|query_too_long|url_too_long|unsupported_content_type)\b
    """),
    ("harness", "opening", r"""
        ^(?:error: )?(?:e[a-z]+: .*)?(?:posix_|uv_)?spawn\b
        \bfailed to (?:spawn|launch)|command failed: .*cygpath
        \bcygpath: command not found|no suitable shell|shell snapshot|failed to create .*\bsandbox
        (?:working directory|shell cwd) .*\b(?:was deleted|no longer exists)
        ^(?:error: )?not connected|\b(?:server|extension|client|browser)\b.*\bnot connected
        \b(?:mcp|extension|client|browser)\b.*\bdisconnected|\bserver\b.* (?:is|was|has) disconnected
        \bmcp error -32000: connection closed|^(?:error: )?(?:stream|transport) (?:is )?closed
        \bno (?:transport|lsp server|valid session)|^(?:mcp )?session (?:expired|not found)
        tool result missing due to internal error|\bcontainer_expired\b|failed to create worktree
        ripgrep (?:was )?(?:not found|is not available)|pdftoppm is not installed|browser is already in use
        ^(?:typeerror: )?(?:cannot read propert|undefined is not an object|\S+ is not (?:defined|a function)$)
    """),
    ("transient", "output", r"""
        ^command timed out
    """),
    ("blocked", "unrun", r"""
        \A.*\b(?:block(?:ed|s)?|not allowed|is forbidden|prohibited|policy|hook|guard|pre-?(?:commit|push))\b
    """),
    # A checker that found no file, or refused its arguments, has checked nothing.
    ("not_found", "output", r"""
        \bE902 no such file|^error: (?:file or directory )?not found: |^no test files found
    """),
    ("command_failed", "checker", r"""
        ^(?:\S+: )?error: (?:unrecognized argument|unexpected argument|unknown option|no such option)
        \berror MSB10\d\d\b|^flag provided but not defined
    """),
    # Reports of checks come before the other rules for shells, whose words they often quote.
    ("check_failed", "output", r"""
        (?-i:^(?:FAILED|ERROR) \S+(?:::|\.py\b)|^FAILED \(|^\s*(?:--- )?FAIL(?:ED)?(?::|\s|$)|^not ok \d)
        ^=+ (?:failures|errors) =+$|\b[1-9]\d* (?:failed|errors?)\b.* in [\d.]+s\b
        ^\s*(?:tests?|test files|test suites|specs?):? .*\b[1-9]\d* failed
        ^\W*[1-9]\d* (?:failing|failed|fail)\b
        ^\W*fail [1-9]|\b[1-9]\d* (?:tests?|specs?|checks?) failed|\b\d+ passed[,;] [1-9]\d* failed
        \b\d+ (?:tests?|examples?|runs?|assertions|specs?|propert\w+),.* [1-9]\d* (?:failures?|errors?)
        ^test result: failed|\btests run: \d+, failures|^failures!|^failed! +-|\bsome tests failed
        ^\s*\d+\) test .*\(\S+\)$|\btests? completed, \d+ failed
        \bthe following tests failed|\bwith [1-9]\d* failures?
        ^\S+\.\w+[:(]\d+(?:[:,]\d+)?\)?:? (?:- )?(?:fatal )?error\b|^\s+\S+:\d+:\d+ - error
        ^\S+\.\w+:\d+:\d+: \S|^\s+\d+:\d+ +error +\S|^e: \S+\.kts?\b|^\[error\] \S+:\[?\d+
        ^error\[[\w-]+\]|\berror (?:TS|CS|MSB|C|LNK)\d{4}\b|\bcould not compile\b|undefined reference to
        \bcompil(?:ation|e) ?(?:error|fail)|\bfailed to compile|^\*\* (?:build|test) failed|^build failed\.?$
        ^(?:found )?[1-9]\d* (?:error|diagnostic|issue|problem)s?(?:[.:,]|$| in | generated| found| \()
        \b[1-9]\d* problems? \(\d+ errors?|\b[1-9]\d* offenses? detected
        \[error\] found \d+ error|^total errors: [1-9]
        ^would reformat|would be reformatted|code style issues
        \bneeds? to be formatted|not (?:properly )?formatted
        ^diff in \S+|--check-formatted|\^-+\^? SC\d{4}
        \.{5}failed$|\bmods/funs, found \d|coverage .*not (?:met|reached)
    """),
    # A stated status wins over the words after it, but for the 403 with which some services limit rates.
    ("transient", "reply", rf"{_REPLY}(?:408|429|5\d\d|403\b.*\brate[ _-]?limit(?:ed)?)\b"),
    ("auth", "reply", rf"{_REPLY}40[13]\b"),
    ("not_found", "reply", rf"{_REPLY}(?:404|410)\b"),
    ("invalid_input", "reply", rf"{_REPLY}(?:400|422)\b"),
    ("transient", "remarks message", rf"""
        {_HTTP}(?:408|429|5\d\d){_AFTER_STATUS}
        \b5\d\d server error
        \b(?:request timeout|too[ _]many[ _]requests|internal server error|bad gateway|gateway time-?out)\b
        \b(?:service|temporarily) unavailable|\boverloaded(?:_error|\W*$)
        \brate[ _-]?limit(?:ed|_?error| exceeded| reached)
        \btimed out\b|\btimeout(?:error|exception|expired)\b
        \b(?:read|connect)timeout\b|\bdeadline[ _]exceeded
        \b(?:i/o|handshake|connection|read|request) timeout\b|\btimeout (?:of )?\d+ ?m?s exceeded
        \b(?:etimedout|econnreset|econnrefused|econnaborted|eai_again|enotfound|enetunreach|ehostunreach)\b
        \bconnection (?:was )?(?:refused|reset|closed|aborted|lost|dropped)|\bserver ?disconnected
        \bconnect(?:ion)?(?:refused|reset)?error\b
        socket hang up|network is unreachable|\b(?:could not|couldn.t|failed to|unable to|cannot) connect\b
        could not resolve host|temporary failure in name
        \bnet::err_(?:connection|timed|network|name_not|empty)
        remote end hung up|actively refused|empty reply from server|error connecting to|database is locked
    """),
    ("auth", "remarks message", rf"""
        {_HTTP}40[13]\b|\b40[13]:? (?:client error|forbidden)
        \bunauthori[sz]ed\b|\bunauthenticated\b|\bforbidden(?:$|[":)])
        \bpermission[ _]denied|\baccess (?:is |was |to .* is )?denied
        \baccessdenied|\bpermissionerror\b|\be(?:acces|perm)\b
        operation not permitted|\bnot (?:logged in|authenticated|authorized)|\bauth login\b|\blogin required
        \bauthenticat(?:ion|e)[ _]?(?:failed|required|error)|\brequires (?:re-?)?auth|bad credentials
        \b(?:invalid|expired|missing|incorrect|no)[ _](?:api[ _-]?key|credentials|(?:access|auth) token)
        \b(?:token|credentials?|key) (?:has |have |is )?expired
        unable to locate credentials|could not read username
        insufficient (?:permission|privilege|scope)|missing required scope|resource not accessible by
        \b(?:password|terminal) is required|must be (?:run as )?root
        unauthorizedaccess|(?:not|n.t) have permission
    """),
    ("transient", "message", r"""
        ^(?:error: )?(?:timeout\W*$|(?:408|429|5\d\d)(?::|$))|\busage limit|\bhit your limit
        \btime-?out (?:after|while|waiting|error)|\brate[ _-]?limit|\bfetch failed|\bnetwork error
        "error_code": ?"(?:unavailable|execution_time_exceeded)"|\b(?:try again|retry) (?:later|in \d|after)
    """),
    ("not_found", "message", rf"""
        {_HTTP}(?:404|410)\b|\b404 (?:not found|client error)|\A(?:file|path|directory) does not exist
    """),
    ("invalid_input", "message", rf"""
        {_HTTP}(?:400|422)\b|\bbad request\b|\bunprocessable\b
        \bvalidation failed|\binvalid_(?:type|request|enum|arg)
        \b(?:missing|unknown|unexpected|unrecognized) (?:\w+ ){{0,3}}(?:param|arg|field|propert|key|option)
        \b(?:is|are) (?:a )?required\b|\bmust (?:be|have|contain|match|provide|not)\b
        \bis not (?:a )?valid|\bis not of type
        \binvalid \w+|\bmalformed\b|\bunsupported \w+
        \bcannot be empty|\bsyntax error\b|additional properties|\bis not one of
    """),
    ("command_failed", "opening", r"""
        ^(?:error: )?(?:bash|shell) command failed
    """),
    # The shell's and Python's own complaints about a command, whatever else was printed.
    ("command_failed", "remarks", r"""
        :\d+: =+ not found$|\bsyntax error near unexpected|^syntaxerror:
    """),
    ("not_found", "remarks message", rf"""
        no such file or directory|\benoent\b|\bcommand not found|\bno module named|\bno matches found:
        {_HTTP}(?:404|410)\b|(?:\b|_)not[ _]found\b|notfound(?:error|exception)|\b(?:does|do) ?n[o']t exist
        \b(?:cannot|can.t|could not|couldn.t|unable to) (?:find|locate|be found)\b|\bno such \w+
        \bis not recognized as (?:an internal|the name|a name)
        \bno (?:\S+ ){{1,3}}found (?:for|with|in|at|matching)\b|\bmissing script\b
        did not match any file|\bunknown revision|could not resolve to an? |no required module provides
        \bis not installed\b|no matching (?:distribution|version)
    """),
    ("transient", "code", "^124$"),
    ("transient", "curl", "^(?:6|7|28|52|56)$"),
    ("not_found", "code", "^127$"),
    ("check_failed", "checker", r"""
        \b(?:fail(?:ed|ures?|ing)?|errors?|warnings?)\b
    """),
    # A hook's reason and a person's answer come back in their own words, so only their tone tells.
    ("rejected", "opening", r"""
        ^(?:no|nope|wait|hold on|actually|hmm+|ok(?:ay)?)[,.!]|^wait a|^(?:let.s|can you|could you|why not)\b
        ^i (?:don.t|do not|want|think|meant|said|prefer)\b|^(?-i:please) [a-z]|\b(?:i|we) .*\?$
    """),
    ("harness", "unrun", r"""
        \A(?:error: )?(?:(?-i:E[A-Z]{2,}):|failed to|internal error)
    """),
    ("rejected", "unrun", r"""
        \A.*\b(?:i|we|me|my|us|let.s|wait|actually|just|sorry|thanks)[ ,']
    """),
    ("blocked", "unrun", r"""
        \A.*\b(?:use|instead|must|don.t|do not|never|first|before|only|should|denied|refus\w+)\b
    """),
)  # fmt: skip

_SHELL = r"(?i)(?:^|[_.-])(?:bash|shell|powershell|terminal|(?:run|exec|execute)_(?:\w+_)?(?:command|cmd))$"
_CHECKER = r"""
    \b(?:p?npm|yarn|bun|deno|make|just|mise|task|rake|act|turbo|nx) (?:[^\s;&|]+ ){0,5}TASK\b
    \b(?:cargo|go|mix|gradlew?|mvnw?|dotnet|swift|flutter|dart|zig|bazel) (?:[^\s;&|]+ ){0,2}TASK\b
    \b(?:pytest|tox|jest|vitest|rspec|phpunit|tsc|mypy|pyright|ruff|eslint|biome|shellcheck)(?:\s|$)
""".replace("TASK", "(?:test|spec|lint|(?:type)?check|fmt|format|clippy|vet|analyze|compile|build|verify)")
_VIEWERS = ["cat", "cd", "echo", "find", "grep", "head", "ls", "nl", "rg", "sed", "sort", "tail", "wc"]
_EXIT = r"\A(?:Error: )?Exit code:? (-?[0-9]+)"
_MARKUP = r"\x1b\[[0-9;?]*[A-Za-z]|</?tool_use_error>|\r"
_QUOTED_CODE = r"""
    ^(?:\t| {4}|[+-][ \t]| *\d+[:\t|→-][^0-9\n]|\S+\.\w+[:-]\d+[:-]| *(?://|#|\* )).*
    ^.*(?:\) \{|;)$
"""
_URL = r"""[a-z+]+://[^\s'"`]*[^\s'"`.,:)]"""
_PATH = r"""
    (?:\b[a-z]:\\|(?:\b[\w.@+-]+|~|\.+)?/(?:[\w.@+-]+/|[\w@+-]*\.[a-z]))(?:[^\s'"`():;,]*[^\s'"`():;,.])?
    \b[\w.-]+\.(?:py|[cm]?[jt]sx?|json|md|txt|go|rs|rb|exs?|java|cpp|ya?ml|toml|html|css|sh|log|csv)\b
"""

# What says most about a failed command or check: the first of these that is there.
_TELLING = (
    r"(?-i:^(?:E +| *)[\w.]*(?:Error|Exception)(?: \[\w+\])?: .*)",
    r"\berror(?:\[[\w-]+\]| [A-Z]+\d+)?: .*|^ +\d+:\d+ +error +.*|^(?:fatal|panic): .*|^ *\*\* \(\w.*",
    r"^\S+\.\w+:\d+:\d+: .*|(?-i:^E   \S.*|^[A-Z]{1,4}\d{3,4} .*|^CONFLICT .*|Assertion with .*)",
)
_COMPLAINTS = (
    r"^(?-i:[a-z(<][\w.()>-]*)(?::\w+)*: .*\b(?:not?|cannot|can.t|invalid|illegal|is a|bad|un\w+)\b.*",
    r"^.*\b(?:errors?|fail(?:ed)?|cannot|unable|unknown|invalid|unrecognized|usage|killed|aborted)\b.*",
    r"^(?:no|nothing|the following|please) .*|^=+ .* in [\d.]+s =+$",
)

# How validators name a field: Claude Code, then zod and pydantic as JSON, then both as text.
_FIELDS = (
    r"parameter `(?P<field>[^`]+)` (?P<why>.*)",
    r'"(?:path|loc)": ?\[(?P<field>[^\]]+)\][^{}]*?"(?:message|msg)": ?"(?P<why>[^"]*)',
    r'"message": ?"(?P<why>[^"]*)"[^{}]*?"path": ?\[(?P<field>[^\]]+)\]',
    r"(?m)^(?P<field>[\w.]+)\n  (?P<why>.*?) \[type=",
    r"✖ (?P<why>.*)\n\s*→ at (?P<field>\S+)",
)
_JSON_MESSAGE = r'"(?:error(?:_code|_message)?|message|detail|status|code)": ?(?:"((?:[^"\\]|\\.)+)|(-?\d+))'

# (pattern, replacement), in order: what differs between like errors.
_NOISE = (
    (r"^(?:E |(?:<path>|\w*sh|\(eval\))(?:: eval| -c)?:(?: line \d+:| ?\d+:)? |\(eval\):|\d+:\d+ )", ""),
    (r"^(?:<path>|\S+\.\w+)[:(]\d+[\d:,)]*:? (?:- )?|^={3,} | ={3,}$", ""),
    (r"(?-i:^(?:(?:--- )?FAIL(?:ED|URES)?\b|\d+\) test |not ok ).*)", "tests failed"),
    (r"(?-i:([^\s.]{2})[.!?] (?:[A-Z].*)?$)|\\n\\n.*", "$1"),  # the advice after the first sentence
    (r"(parallel tool call|approval:|followed by:|with command|merge conflict) .*", "$1"),
    (r"^(cd):\d+|(, (?:read|open|l?stat|mkdir|scandir)) '<path>'$", "$1$2"),
    (r"\bbranch \S*[-/_]\S*", "branch <name>"),
    (r"""(\w=)[^\s'"`]+""", "$1<value>"),
)
# A status, an error code and a name such as python3 tell; any other word with a digit does not. The
# whole word goes, never its digits alone, since what was left of a credential could not be masked.
_WORD = r"""[^\s'"`()\[\]{}<>,;:]"""
_VARIABLE = rf"""(?x) (?<!{_WORD}) (?:
    (?P<kept> (?: (?i:http(?:/[\d.]+)?|status|code|error) ["':( ]+ -?\d{{1,5}} | [45]\d\d(?=:?\ [A-Z][a-z])
        | (?:TS|CS|SC|MSB|SIM|RUF|[EFG])\d{{3,4}} | (?:python|pip|sqlite|utf-?|base|u?int|float)\d\d? ) )
    | (?P<n> [-$\#]?\d+(?:[.,:]\d+)*(?:ms|[smh%]|[KMG]i?B)? )
    | (?P<path> (?={_WORD}*?(?:[/\\]\w|\w/)) {_WORD}+ )
    | (?P<id> (?={_WORD}*?\d) {_WORD}+ )
) (?!\.?(?!\.){_WORD})"""


def classify_errors(
    calls: Union[pl.DataFrame, "pd.DataFrame"], rules: Iterable[Sequence[str]] = ()
) -> pl.DataFrame:
    """`calls`, a row per call, plus `error_class`, `is_fault` and `error_signature`.

    Class and signature are null unless the call failed. `is_fault` is false for a success, a stopped
    call or a failed check, and null where the outcome is unknown. Needs `tool`, `is_error` and
    `error_text`; uses `denial`, `input` and `version` if they are there.

    Each of `rules` is `(class, pattern)` or `(class, pattern, tool_pattern)`. They are searched for
    in the whole error, after `denial` and before the built-in rules. A class of your own is a fault.

    >>> errors = ["HTTP 503 from https://example.com/v1", "Seat 14 is taken"]
    >>> calls = pl.DataFrame({"tool": "book", "is_error": True, "error_text": errors})
    >>> found = rk.classify_errors(calls, rules=[("sold_out", "is taken", "^book$")])
    >>> found.select("error_class", "is_fault", "error_signature").rows()
    [('transient', True, 'HTTP 503 from <url>'), ('sold_out', True, 'Seat <n> is taken')]
    """
    calls = _checked(calls)
    searches = [_own_rule(rule) for rule in rules]
    searches += [(name, _text_at(places), _any_of(patterns)) for name, places, patterns in RULES]
    failed = pl.col("is_error").cast(pl.Boolean)
    given = [
        (pl.col(name) if name in calls.columns else pl.lit(None)).cast(pl.String).alias(name)
        for name in ("tool", "error_text", "denial", "input", "version")
    ]
    distinct = (
        calls.select(failed, *given)
        .with_row_index("row")
        .filter("is_error")
        .group_by(
            "tool",
            "error_text",
            "denial",
            "version",
            command=pl.col("input").str.json_path_match("$.command"),
        )
        .agg("row")
    )
    found = _decide(_with_context(distinct.rechunk()), searches)
    found = found.select("row", "class", signature=_signatures(found)).explode("row")
    blank = pl.repeat(None, calls.height, dtype=pl.String, eager=True)
    return calls.with_columns(error_class=blank.clone().scatter(found["row"], found["class"])).with_columns(
        is_fault=IS_FAULT, error_signature=blank.scatter(found["row"], found["signature"])
    )


def _checked(calls: Union[pl.DataFrame, "pd.DataFrame"]) -> pl.DataFrame:
    if not isinstance(calls, pl.DataFrame):
        if not hasattr(calls, "iloc"):
            hint = ": call .collect() first" if hasattr(calls, "collect") else ""
            raise TypeError(f"Expected a DataFrame, such as corpus.calls, not {type(calls).__name__}{hint}.")
        calls = pl.from_pandas(calls)
    if missing := [name for name in ("tool", "is_error", "error_text") if name not in calls.columns]:
        raise ValueError(f"No column {', '.join(missing)} in calls; it has {', '.join(calls.columns)}.")
    return calls


def _own_rule(rule: Sequence[str]) -> tuple[str, pl.Expr, str]:
    if isinstance(rule, str) or len(rule) not in (2, 3) or not all(isinstance(part, str) for part in rule):
        raise ValueError(f"Give rules as a list of (class, pattern) or (class, pattern, tool), not {rule!r}.")
    name, pattern, tool = (*rule, "")[:3]
    if name not in CLASSES and (meant := difflib.get_close_matches(name.lower(), CLASSES, cutoff=0.85)):
        raise ValueError(f"The class {name!r} is nearly {meant[0]!r}: write that, or a name less like it.")
    try:
        pl.select(pl.lit("").str.contains(pattern), tool=pl.lit("").str.contains(tool))
    except pl.exceptions.ComputeError as error:
        raise ValueError(f"The rule {rule!r} has a pattern that polars refuses: {error}") from None
    return name, pl.when(pl.col("tool").fill_null("").str.contains(tool)).then("text"), f"(?m){pattern}"


def _text_at(places: str) -> pl.Expr:
    return pl.coalesce(places.split())


def _any_of(patterns: str) -> str:
    """One expression for all the lines, with words in ASCII: Unicode's make a search far slower."""
    either = "|".join(line.strip() for line in patterns.strip().splitlines())
    either = either.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]")
    return f"(?im){either}"


def _without_names(text: pl.Expr) -> pl.Expr:
    """So that a file called rate_limited.py decides nothing."""
    return text.str.replace_all(_URL, "<url>").str.replace_all(_any_of(_PATH), "<path>")


def _with_context(errors: pl.DataFrame) -> pl.DataFrame:
    """The error's plain `text`, its exit `code`, whether a `shell` ran, its `command` and `programs`."""
    text = pl.col("text")
    quoted = r"""(?s)"(?:[^"\\]|\\.)*"|'[^']*'|<<[^\n]*\n.*?\n[A-Z_]{2,}(?-u:\b)|[0-9]?>&[0-9]"""
    starts = pl.col("command").str.extract_all(r"(?:^|[;&|\n(])\s*(?:[A-Z_]+=\S*\s+)*[[:word:]./-]+")
    return errors.with_columns(
        text=pl.col("error_text").fill_null("").str.replace_all(_MARKUP, "").str.strip_chars(),
        command=pl.col("command").str.replace_all(quoted, " "),
    ).with_columns(
        text.str.replace(_EXIT, "").str.strip_chars(),
        code=text.str.extract(_EXIT),
        shell=text.str.contains(_EXIT) | pl.col("tool").str.contains(_SHELL).fill_null(False),
        programs=starts.list.eval(pl.element().str.extract("[[:word:].-]+$", 0)),
    )


def _places() -> dict[str, pl.Expr]:
    """Each place that a rule can look; null where an error has no such place."""
    text, shell, code, programs = pl.col("text"), pl.col("shell"), pl.col("code"), pl.col("programs")
    by_harness = pl.col("error_text").str.starts_with("<tool_use_error>")
    # From 2.0.37, Claude Code states the exit code of every command that it ran.
    states_codes = pl.col("version").str.contains(r"^(?:2\.0\.(?:3[7-9]|[4-9][0-9])|2\.[1-9]|[3-9]\.)")
    # A command that only prints files speaks for itself only on the lines that bear its name.
    only_prints = programs.list.eval(pl.element().is_in(_VIEWERS)).list.all() & (programs.list.len() > 0)
    own_words = rf"(?m)^(?:(?:\S*sh|\(eval\)|\S*(?:{'|'.join(_VIEWERS)})):|Command timed out|\[Request int).*"
    output = pl.when(only_prints).then(text.str.extract_all(own_words).list.join("\n")).otherwise(text)
    message = pl.when(~shell | by_harness).then(text.str.head(1500).str.replace("(?s)\nString: .*", ""))
    output = pl.when(shell).then(output)
    first = text.str.head(600).str.extract(".*", 0)
    has_status = first.str.contains(_any_of(rf"{_REPLY}[45]\d\d{_AFTER_STATUS}|\bmcp error -326\d\d"))
    is_reply = ~shell & has_status & ~first.str.contains(r"(?i)\bhook\b|^(?:the user|permission to) ")
    return {
        "opening": pl.when(code.is_null(), ~is_reply).then(first),
        "reply": pl.when(is_reply).then(first),
        "message": _without_names(message),
        "output": output,
        "remarks": _without_names(output.str.replace_all(_any_of(_QUOTED_CODE), "")),
        "unrun": pl.when(pl.col("tool") == "Bash", code.is_null(), states_codes).then(text),
        "curl": pl.when(programs.list.last() == "curl").then(code),
        "checker": pl.when(pl.col("command").str.contains(_any_of(_CHECKER))).then(output),
    }


def _decide(errors: pl.DataFrame, searches: list[tuple[str, pl.Expr, str]]) -> pl.DataFrame:
    """Each error with its `class`, and the `line` that decided it."""
    places = _places()
    decided = []
    for name, text, pattern in searches:
        # A place is worked out when a rule first asks for it, by when most errors are decided.
        if new := places.keys() & text.meta.root_names():
            errors = errors.with_columns(**{place: places.pop(place) for place in new})
        texts = errors.select(text).to_series()
        if texts.count() and (starts := texts.str.find(pattern)).count():
            hits = starts.is_not_null()
            lines = pl.Series("line", map(_line_at, texts.filter(hits), starts.drop_nulls()))
            decided.append(errors.filter(hits).with_columns(pl.lit(name).alias("class"), lines))
            errors = errors.filter(~hits)
    rest = pl.when("shell").then(pl.lit("command_failed")).otherwise(pl.lit("other"))
    decided.append(errors.with_columns(rest.alias("class"), line=pl.lit(None, pl.String)))
    denial = pl.col("denial")
    return pl.concat(decided, how="diagonal").with_columns(
        pl.when(denial.str.contains("user|interrupt"))
        .then(pl.lit("rejected"))
        .when(denial.str.contains("cancel"))
        .then(pl.lit("cancelled"))
        .when(denial != "")
        .then(pl.lit("blocked"))
        .otherwise("class")
        .alias("class")
    )


def _line_at(text: str, place: int) -> str:
    return text[text.rfind("\n", 0, place) + 1 :].lstrip().partition("\n")[0]


def _signatures(errors: pl.DataFrame) -> pl.Series:
    kind, code, text = pl.col("class"), pl.col("code"), pl.col("text")
    report = pl.when(kind.is_in(["check_failed", "command_failed"])).then("output")
    remarks = pl.when(kind == "command_failed").then("remarks")
    last_program = pl.col("programs").list.last().fill_null("the command")
    telling = pl.coalesce(
        pl.when(kind == "command_failed").then("line"),
        *(report.str.extract(_any_of(pattern), 0) for pattern in _TELLING),
        *(remarks.str.extract(_any_of(pattern), 0) for pattern in _COMPLAINTS),
        pl.when(pl.col("line").ne_missing(code)).then("line"),
        pl.format("{}: exit code {}, no error message", last_program, code),
        text.str.extract(_any_of(_TELLING[0]), 0),
        "opening",
        "reply",
    )
    rows = errors.select("class", "message", telling).rows()
    lines = pl.Series("line", [_gist(*row) for row in rows], pl.String)
    line = _without_names(pl.col("line").str.head(1000)).str.replace_all(r"\s+", " ").str.strip_chars()
    for pattern, replacement in _NOISE:
        line = line.str.replace_all(_any_of(pattern), replacement)
    cleaned = lines.unique().to_frame().select("line", cleaned=line)
    general = {line: _general(plain) for line, plain in cleaned.rows()}
    return pl.Series([general[line] for line in lines], dtype=pl.String)


def _gist(kind: str, message: str | None, line: str | None) -> str:
    """The fields at fault, or the words in a JSON error, or else the line."""
    if message and line and kind == "invalid_input":
        found = [match for pattern in _FIELDS for match in re.finditer(pattern, message)]
        faults = {".".join(re.findall(r"[A-Za-z_][\w-]*", m["field"])): m["why"] for m in reversed(found)}
        if faults:
            named = "; ".join(f"`{field}` {why}" for field, why in sorted(faults.items()))
            return named.replace("was provided", "is unexpected")
        if line.endswith(":"):  # a heading, with the field on the next line
            line += " " + message.partition(line)[2].strip().partition("\n")[0]
        line = line.replace(". ", "; ", 1)  # or in the next sentence, which would be cut as advice
    if message and message.startswith(("{", "[")) and (parts := re.findall(_JSON_MESSAGE, message)):
        return ": ".join(words or f"code {number}" for words, number in parts)
    return line or ""


def _general(line: str, limit: int = 160) -> str:
    line = re.sub(_VARIABLE, lambda found: found["kept"] or f"<{found.lastgroup}>", line).rstrip(" .:")
    if len(line) > limit:
        return line[:limit].rpartition(" ")[0] + " …"
    return line or "no message"
