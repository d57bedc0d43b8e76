"""Why a call failed: its class, whether that is a fault, and a signature that groups like errors.

This file needs only polars, so it can be copied beside a notebook and edited there.
"""

import difflib
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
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
IS_FAULT = pl.col("is_error").cast(bool) & ~IS_STOPPED & pl.col("error_class").ne_missing("check_failed")

# A number counts as an HTTP status only after words like these, or before its reason phrase.
_HTTP = (
    r"(?:\bhttp(?:/[\d.]+)?(?: ?error)?|\bstatus(?:[ _]?code)?(?: of)?|\berror(?: code)?|<url>:"
    r"""|\bresponse(?: code)?|"code"|\bcode e|\breturned|\bresponded with|^failed to .*:)["':=( ]*"""
)
_AFTER_STATUS = r"(?:[^\w. ]|\.?$|\. | (?:(?-i:[^a-z])|from|for|when|while|on|with|after))"  # not "500 rows"
_REPLY = rf"\A(?:.{{0,50}}?{_HTTP})?"
_BROKEN_HOOK = (
    r"^\w+:\S+ hook error: \[.*?\]: (?:traceback|node:internal|(?:\S*(?:sh|python[\d.]*): .*)?"
    r"(?:no such file|can.t open file|: (?:command )?not found|: permission denied|syntax error))"
)

# How test runners, compilers, linters and formatters say that they found problems.
REPORTS = r"""
    (?-i:^(?:FAILED|ERROR) \S+(?:::|\.py\b)|^\s*(?:--- |Result: )?FAIL(?:ED|URES!)?(?::|\s|$)|^not ok \d)
    ^\W*(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)\b.* in [\d.]+m?s\b|^\S+\.ex:[\d:]+:[a-z]+_\w+$
    ^\s*(?:tests?|test files|test suites):? .*\b[1-9]\d* failed|\b\d+ passed[,;] [1-9]\d* failed
    ^\W*[1-9]\d* (?:failing|failed|fail)\b|^\W*fail [1-9]|(?:^\W*|, )[1-9]\d* tests? failed
    ^\s*(?:executed )?\d+ (?:\w*tests?|examples?|runs?),.* [1-9]\d* (?:failures?|errors?)
    ^(?:\S+ +-? *)?(?:tests(?: run| passed)?: \d+,.* )?(?:failed|failures|errors): +[1-9]\d*[,.]
    \btests? completed, \d+ failed|: some tests failed|^the following tests failed|^✖ +found [1-9]\d* problems
    ^(?:vet(?:\.exe)?: )?\S+\.\w+(?::\d+:\d+: \S|[:(]\d+(?:[:,]\d+)?\)?:? (?:- )?(?:fatal )?error\b)
    ^\s+\d+:\d+ +error +\S|^error\[[\w-]+\]|\berror (?:TS|CS)\d{4}\b|^error: (?:could not compile|test failed)
    : undefined reference to|^(?:\[info\] )?build fail(?:ed|ure)(?: in \d.*|\.)?$|^\*\* \w+ failed \*\*
    ^(?:✖ |\W*(?:error\] )?found )?[1-9]\d* (?:error|issue|diagnostic)s?(?:[.:,]|\s*$| in | generated| found)
    ^=+ (?:failures|errors) =+$|^e: \S+\.kts?:|^\[error\] \S+:\[\d|^failed to compile|^\w+\d{3} \[\*\]
    \b[1-9]\d* problems? \([1-9]\d* errors?|\b[1-9]\d* offenses? detected|mods/funs, found \d|\^-+\^? SC\d{4}
    ^would reformat|^\d+ files? would be reformatted|^\[warn\] code style issues|^diff in \S+|\.{5}failed$
"""

# (class, where to look, patterns). The first rule with a match decides. Each line is one regular
# expression; case is ignored, and ^ and $ are the ends of a line. The places to look are:
#   opening   the first line, unless a command wrote it: only a harness's or an SDK's fixed words count here
#   builtin   the same for the harness's own tools, where a hook or the person may be speaking
#   unrun     what came back from a shell call whose command never started
#   message   the start of what a tool other than a shell returned, without its wrappers
#   reply     the first line of a message, if it gives a service's HTTP status
#   output    what a shell command printed
#   remarks   the same without indented lines, source code and search hits
#   checker   the output of a command that names a test, lint or format task
#   ending    a command's exit code and last step, as in "1 grep -q x"
#   verdict   the same, if nothing that the command printed is a complaint
RULES = (
    ("cancelled", "opening", r"^(?:cancelled: parallel|sibling tool|\[tool call skipped|streaming fallback)"),
    ("rejected", "opening", r"""
        ^the user doesn.t want to (?:proceed|take this action)|^interrupted by user
        ^\[(?:request interrupted by user|tool call did not complete)|^user (?:cancelled|rejected) mcp tool
    """),
    ("rejected", "builtin", r"^(?:the )?user (?:rejected|declined|denied|chose)|^the agent proposed a plan"),
    ("rejected", "output", r"^\[request interrupted by user|^(?:<error>)?command was aborted before comp"),
    ("harness", "opening", rf"""
        {_BROKEN_HOOK}|^tool permission (?:request failed|stream closed)|^\[tool result missing due to
        \bmcp error -32000: connection closed|^(?:error \w+ing tool|an error occurred invoking) \S+$
    """),
    ("blocked", "opening", r"""
        ^permission (?:to (?:use|read|edit) .*(?:with command|has been denied)|for this \w+ .*denied)
        ^claude requested permissions to|^pretooluse:|^\S+ (?:\w+ )?blocked by (?:pretooluse )?hook
        \bso auto mode cannot determine|"error_code": ?"(?:url_not_allowed|max_uses_exceeded)
    """),
    ("blocked", "builtin", r"""
        \brequires? (?:\w+ )?approval|\b(?:blocked|denied)(?:\. for security| by)|\bdeny rule|^\W*blocked\b
        ^(?:exit plan mode|answer questions)\?$|^execute skill:|^subagents should|^refusing to
        ^(?:this |compound )?(?:bash |powershell )?command (?:contains|uses|changes)|^contains \w+_\w+
        ^unhandled node type|^newline followed by|cannot be statically analyzed|^dangerous \w+ operation
        \bis isolated in the worktree|^claude code is unable to fetch|\bdomain .* is safe to fetch
    """),
    ("blocked", "output", r"^<sandbox_violations>|^network access was blocked by policy"),
    ("stale_read", "message", r"has (?:not been read|been modified since|changed since|been unexpectedly)"),
    ("edit_mismatch", "message", r"""
        string (?:to replace )?not found in file|found \d+ matches of|old_string is a substring
        no replacement was performed|could not find exact match|failed to find (?:expected lines|context)
        \bpatch .*could not be applied
    """),
    ("too_large", "message", r"""
        exceeds? (?:the )?max(?:imum)? (?:\w+ )?(?:tokens|size|length|output|context)|(?:\b|_)too[ _]large\b
        max(?:content|body)length .*exceeded|too many to read at once|(?:answer|response|output) is too long
    """),
    # The server broke its own schema, though the words are those for refused arguments.
    ("harness", "message", r"\Aoutput validation error|\A.*\btool.* output schema|invalid tools/call result"),
    ("invalid_input", "message", r"""
        inputvalidationerror|\bvalidation[ _]?(?:errors?|failed)\b|\binvalid[ _](?:tool_)?(?:arg|param|input)
        no such tool|\bunknown (?:tool|skill|agent)|\b(?:tool|agent type) (?:\S+ )?not found|^unsupported call
        ^server .* is not defined|^failed to parse function arguments|\binvalid (?:patch|hunk)|unmarshal arg
        no changes to make|cannot create new file - file already exists|\beisdir\b|\bnot a directory
        cannot read binary files|is a jupyter notebook|regex parse error|^operator does not exist
    """),
    ("harness", "builtin", r"^(?:e[a-z]+: .*)?(?:posix_|uv_)?spawn\b|failed: .*cygpath|pdftoppm is not inst"),
    ("harness", "builtin", r"no suitable shell|working directory .*\b(?:was deleted|no longer exists)"),
    ("harness", "message", r"""
        \A(?:not connected|.*\b(?:server|extension|browser)\b.*\bnot connected)|\Ainternal[ _]error\W*$
        \bbrowser (?:is already in use|has been closed)|\bexecutable doesn.t exist|\A\D*\[object object\]
        \A(?:failed to (?:launch|spawn)|spawn )|^stdin is closed|\bunhandled (?:err|exc)|\bnil pointer
        \bcannot (?:read|set|destructure) propert|\S is not (?:defined$|a function|iterable|json serial)
        \bobject (?:has no attribute|is not \w+able)|\blist index out of range|\b(?:nonetype|local variable)
        \bexpecting value: line|\bunexpected (?:token '(?:<|.', )|end of json)|\A'\w+'$|codec can.t
        cannot import|maximum call stack|\bpanic(?::| recovered)|nullpointerexception|\bbad_response\b
        (?:error decoding|not parse the) response|connect to (?:mcp server|.*\bmake sure .* is running)
    """),
    ("transient", "output", r"^command timed out"),
    ("not_found", "message", r"does not exist or not authorized|\binvalid identifier '|\bmissing columns: '"),
    ("blocked", "unrun", r"\A.*\b(?:blocked|not allowed|is forbidden|policy|hook|pre-?(?:commit|push))\b"),
    # A checker that found no file, or refused its arguments, has checked nothing.
    ("not_found", "output", r"\bE902 no such file|^error: (?:file or directory )?not found: "),
    ("not_found", "output", r"^no test files found|commandnotfoundexc"),
    ("command_failed", "checker", r"^(?:\S+: )?error: un[rek]\w+ (?:argument|option)|^flag provided but not"),
    # Reports of checks come before the other rules for shells, whose words they often quote.
    ("check_failed", "output", REPORTS),
    # A stated status wins over the words after it, but for the 403 with which some services limit rates.
    ("transient", "reply", rf"{_REPLY}(?:408|429|5\d\d|403\b.*\brate[ _-]?limit(?:ed)?)\b"),
    ("auth", "reply", rf"{_REPLY}40[13]\b"),
    ("not_found", "reply", rf"{_REPLY}(?:404|410)\b"),
    ("invalid_input", "reply", rf"{_REPLY}(?:400|422)\b"),
    ("transient", "remarks message", rf"""
        {_HTTP}(?:408|429|5\d\d){_AFTER_STATUS}|^code: 5\d\d$
        \b(?:too[ _]many[ _]requests|internal server error|bad gateway|(?:service|temporarily) unavailable)\b
        \brate[ _-]?limit(?:ed|_?error| exceeded| reached)|\btimed out\b|\btimeout (?:of )?\d+ ?m?s exceeded
        \b(?:timeout(?:error|expired)|(?:i/o|gateway|connect(?:ion)?|read|request|statement) ?timeout)\b
        \b(?:etimedout|econn(?:reset|refused)|eai_again|enotfound|net::err_(?:conn|timed|name_not)\w+)\b
        \bconnect(?:ion)? ?(?:refused|reset|closed|aborted|error|issue)|\bserver disconnected|\bfetch failed
        \b(?:could not|failed to|unable to|cannot|error) (?:connect(?:ing)?|resolve host)\b|socket hang up
        empty reply from server|database is locked|\bis still in progress|temporary failure in name
    """),
    ("auth", "remarks message", rf"""
        {_HTTP}40[13]\b|\b(?:un|not[ _])auth(?:ori[sz]ed|enticated|ed\b)|\bforbidden(?:$|["':)])|invalid_grant
        \b(?:permission|access)[ _]?(?:is |to .* is )?denied|operation not permitted|(?:not|n.t) have permiss
        \b(?:auth login|not logged in)\b|\bauthentication[ _]?(?:failed|required|error)|\brequires re-auth
        \b(?:invalid|expired|missing|incorrect|bad|no)[ _](?:api[ _-]?key|credential|(?:access )?token|auth)
        \b(?:missing|insufficient)[ _](?:scope|permission)|resource not accessible by|could not read username
        (?:api[ _-]?key|\btoken|credentials)\b[\w ]{{0,30}} (?:expired|required|invalid|not (?:set|config))
    """),
    ("auth", "remarks", r"^sudo: .*(?:password|terminal) is required"),
    ("invalid_input", "message", r"\Ainvalid \w+ ?[:'<]|\btool '.*' is not registered"),
    ("command_failed", "builtin", r"^(?:bash|shell) command failed"),
    # The shell's, Python's or git's own complaints about a command, whatever else was printed.
    ("command_failed", "remarks", r":\d+: =+ not found$|\bsyntax error near|^syntaxerror:|: unbound var"),
    ("command_failed", "remarks", r"^indentationerror:|^\[failed\] error: "),
    ("not_found", "remarks message", rf"""
        {_HTTP}(?:404|410)\b|(?:\b|_)not[ _]found|notfound(?:error|exception)|\bno (?:such \w+|module named)
        \b(?:does|do) ?n[o']t exist|\b(?:cannot|can.t|could not|couldn.t|unable to) (?:find|locate|load such)
        \bis not recognized as|\bmissing script\b|\bno rule to make|\bno (?:matches found:|required module)
        \bno (?:\S+ ){{1,3}}found (?:for|with|in|at|matching)\b|\binvalid (?:object|column) name|_no_script\b
        did not match any file|\bunknown (?:revision|column|table)|\b(?:could|did) not resolve to an?\b
    """),
    ("other", "message", r"\balready exists|\bconstraint\b|\bcard_declined"),
    ("invalid_input", "message", rf"""
        {_HTTP}(?:400|422)\b|\binvalid[ _]\w+|\bis (?:invalid|not (?:a )?valid|not one of|not of type)
        \b(?:missing|unknown|unexpected|unrecognized) (?:\w+ ){{0,3}}(?:param|arg|field|propert|key|option)
        \b(?:is|are) (?:a )?required\b|\b(?:must|should) (?:be|have|contain|match|not|appear|provide|specify)
        \bcannot (?:be empty|specify|provide|query field|insert multiple)|strict mode violation|\bbad request
        \b(?:unsupported \w+|not support(?:ed)?|malformed|out of range|too (?:long|short|small|big))\b
        \b(?:syntax|parser? error|incomplete input|unrecognized token|not match format|could not convert)
        \b(?:only \w+ (?:\w+ )?(?:is|are) (?:allowed|supported)|can only execute)|additional properties
        \b(?:ambiguous|unprocessable entity)\b|\btakes an? .*, not (?:an?|the)\b
    """),
    ("invalid_input", "opening", r"\bmcp error -3260[0-2]\b"),
    ("transient", "ending", r"^124 |^(?:6|7|28|52|56) curl\b"),
    ("not_found", "ending", r"^127 "),
    # A search, a comparison or a probe answers "no" by its exit code.
    ("check_failed", "verdict", r"^1 (?:git |xargs )?(?:[efp]?grep|rg|diff|cmp)(?: |$)|^1 gh pr checks"),
    ("check_failed", "verdict", r"^1 (?:test|\[\[?|which|command -v|lsof)(?: |$)|^2 git diff .*--check"),
    ("check_failed", "output", r"^husky - \S+ script failed \(code 1\)"),
    ("check_failed", "checker", r"\b(?:fail(?:ed|ures?|ing)?|errors?|warnings?)\b"),
    # A hook's reason and a person's answer come back in their own words, so only their tone tells.
    ("rejected", "builtin", r"^(?:no[,.!]|wait\b|let.s|(?-i:please) )|\b(?:i|we) .*\?$"),
    ("rejected", "unrun", r"\A.*\b(?:i|we|me|my|us|let.s|wait|actually|just|sorry|thanks)[ ,']"),
    ("blocked", "unrun", r"\A.*\b(?:use|instead|must|don.t|do not|never|first|before|only|should|denied)\b"),
    # A service's own wording that no rule above knows is classed by its topic.
    ("transient", "message", r"""
        \b(?:time[ d]*out|rate.?(?:limit|exceeded)|throttl|quota|usage limit|your limit|overloaded|aborterror)
        \b(?:try again|retry) (?:later|in \d|after)|\b(?:too quickly|deadline[ _]exceeded|network error)
        _code": ?"(?:unavailable|execution_time)|qps_has_exceeded|connection[ _]failed|(?:超时|频繁|限流)
    """),
    ("auth", "message", r"\b(?:o?auth(?:enti|ori[sz])|credential|permission)|api.?key|(?:登录|权限|认证)"),
    ("not_found", "message", r"\bno (?:\S+ ){1,3}(?:found|named)\b|unrecognized name|(?:不存在|未找到)"),
    ("invalid_input", "message", r"\b(?:param|argument|expected|missing|please provide)|(?:参数|为空|无效)"),
    ("harness", "message", r"unexpected error occurred|\bnot implemented|communication error with"),
)  # fmt: skip

_RUNNERS = r"python|repl|evaluate|(?:run|exec|execute|evaluate|shell)_(?:\w+_)?(?:command|cmd|code|script)"
SHELLS = rf"(?i)(?:^|[_.-])(?:bash|shell|powershell|terminal|exec|javascript(?:_tool)?|{_RUNNERS})$"
_WORK_TOOLS = r"Bash|PowerShell|Read|Write|(?:Multi|Notebook)?Edit|Glob|Grep|LS|Web(?:Fetch|Search)"
_BUILTIN = rf"^(?:{_WORK_TOOLS}|Task|Agent|Skill|AskUserQuestion|(?:Enter|Exit)(?:PlanMode|Worktree))$"
_CHECKER = r"""
    \b(?:p?npm|yarn|bun|deno|make|just|mise|task|rake|act|turbo|nx) (?:[^\s;&|]+ ){0,5}TASK\b
    \b(?:cargo|go|mix|gradlew?|mvnw?|dotnet|swift|flutter|dart|zig|bazel) (?:[^\s;&|]+ ){0,2}TASK\b
    \b(?:pytest|tox|jest|vitest|rspec|phpunit|tsc|mypy|pyright|ruff|eslint|biome|shellcheck)(?:\s|$)
""".replace("TASK", "(?:test|spec|lint|(?:type)?check|fmt|format|clippy|vet|analyze|compile|build|verify)")
_VIEWERS = ["cat", "cd", "echo", "find", "grep", "head", "ls", "nl", "rg", "sed", "sort", "tail", "wc"]
_EXIT = r"\A(?:Error: )?Exit code:? (-?[0-9]+)"
MARKUP = r"\x1b\[[0-9;?]*[A-Za-z]|</?tool_use_error>|\r|STDERR: "
# What SDKs put before a tool's own words.
_PREFIX = (
    r"\A(?:(?:(?:(?:Error \w+ing|Failed to execute) tool ?\S*|MCP error -?[0-9]+|(?:Mcp|Tool)?Error):"
    r"|An error occurred (?:invoking \S+:|while running the tool\. Please try again\.)"
    r"|### (?:Error|Result)|apply_patch verification failed:|\w+_(?:command|stdin) failed:)\s+)+"
)
# How an error opens when a tool that runs commands refused its arguments, and so ran none.
_REFUSAL = r"^(?:mcp error|error execut|apply_patch|write_stdin|failed to parse|\w+ validation|invalid param)"
_ANY_COMPLAINT = r"^(?:\S+: )?(?:[\w.]*error|fatal|usage)(?::|\[)|^\S*sh:\d*:? |^(?:\w*grep|rg|diff): "
# A wrapper is known by its opening, in which these are the only words. It may be cut, so it is not parsed.
_WRAPPER = re.compile(
    r"""(?:\W|null|None|[Ff]alse|[Tt]rue|_?meta|is_?[Ee]rror|type|content|result|Ok|input_text|text
        |CallToolResult|TextContent|\b[a-z_]*_(?:result|code)\b|\d){1,120}?
        \b(?:text|output|stdout|stderr) ["']?[:=][ ]?["']""",
    re.VERBOSE,
)
_PART = re.compile(r"""(?s)\b(?:text|output|stdout|stderr|error)["']?[:=] ?(["'])((?:(?!\1)[^\\]|\\.)*+)""")
_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\[nrt"\\/]""")
_OPENS_CODE = r"\t| {4}|[-+<>][ \t]| *\d+[:\t|→-][^0-9\n]|\S+\.\w+[:-]\d+[:-]| *(?://|#|\* )"
_QUOTED_CODE = rf"^(?:{_OPENS_CODE}).*|^.*(?:\) \{{|;)$"
_URL = r"""[a-z+]+://[^\s'"`]*[^\s'"`.,:)]"""
_PATH = r"""
    (?:\b[a-z]:\\|(?:\b[\w.@+-]+|~|\.+)?/(?:[\w.@+-]+/|[\w@+-]*\.[a-z]))(?:[^\s'"`():;,]*[^\s'"`():;,.])?
    \b[\w.-]+\.(?:py|[cm]?[jt]sx?|json|md|txt|go|rs|rb|exs?|java|cpp|ya?ml|toml|html|css|sh|log|csv)\b
"""

# What says most about a failed command or check: the first of these that is there.
_TELLING = (
    r"(?-i:^(?:E +| *)[\w.]*(?:Error|Exception)(?: \[\w+\])?:\s+\S.*)",
    r"\berror(?:\[[\w-]+\]| [A-Z]+\d+)?: .*|^ +\d+:\d+ +error +.*|^(?:fatal|panic): .*|^ *\*\* \(\w.*",
    r"^thread '.*panicked at.*\n.*|[^:\n]*\(\w+error\)$|^regex parse error",
    r"^\S+\.\w+:\d+:\d+: .*|(?-i:^E   \S.*|^[A-Z]{1,4}\d{3,4} .*|^CONFLICT .*|Assertion with .*)",
)
_TALLY = r"(?i)[0-9] (?:tests? )?fail|fail\w*:? +[1-9]|tests failed"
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
    r"(?m)(?:✖|for tool \S+:) (?P<why>.*?)\s+(?:→ )?at (?P<field>\S+)$",
)
_JSON_KEYS = "error(?:_code|_message)?|message|detail|reason|status|code"
_JSON_MESSAGE = rf"""["'](?:{_JSON_KEYS})["']: ?(?:"((?:[^"\\]|\\.)+)|'([^']+)|(-?\d+))"""

# (pattern, replacement), in order: what differs between like errors.
_NOISE = (
    (r"^(?:E |(?:<path>|(?:ba|z)?sh|\(eval\))(?:: eval|: -c)?:(?: line \d+:| ?\d+:)? |\(eval\):)", ""),
    (r"^(?:<path>|\S+\.\w+)[:(]\d+[\d:,)]*:? (?:- )?|^={3,} | ={3,}$", ""),
    (r"(?-i:^Error: )|</?error>|<<path>>|^\d+:\d+ ", ""),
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
    (?P<kept> (?: (?i:http(?:/[\d.]+)?|status|code|error) ["':( ]+ -?\d{{1,5}} | [45]\d\d(?=:\ |\ [A-Z][a-z])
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
    `error_text`; uses `denial`, `input`, `exit_code`, `error_source` and `version` if they are there.

    Each of `rules` is `(class, pattern)` or `(class, pattern, tool_pattern)`. They are searched for
    in the whole error, after `denial` and before the built-in rules. A class of your own is a fault.

    >>> errors = ["HTTP 503 from https://example.com/v1", "Seat 14 is taken"]
    >>> calls = pl.DataFrame({"tool": "book", "is_error": True, "error_text": errors})
    >>> found = rk.classify_errors(calls, rules=[("sold_out", "is taken", "^book$")])
    >>> found.select("error_class", "is_fault", "error_signature").rows()
    [('transient', True, 'HTTP 503 from <url>'), ('sold_out', True, 'Seat <n> is taken')]
    """
    calls = _checked(calls)
    searches = [search for rule in rules for search in _own_rule(rule)]
    searches += [(name, pl.coalesce(places.split()), any_of(patterns)) for name, places, patterns in RULES]
    used = ("tool", "error_text", "denial", "input", "version", "exit_code", "error_source")
    given = [(pl.col(name) if name in calls else pl.lit(None)).cast(pl.String).alias(name) for name in used]
    distinct = (
        calls.select(pl.col("is_error").cast(pl.Boolean), *given)
        .with_row_index("row")
        .filter("is_error")
        .with_columns(pl.when(pl.col("input").str.contains('"(?:commands?|cmd)"')).then("input"))
        .group_by(pl.exclude("row"))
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


def _own_rule(rule: Sequence[str]) -> list[tuple[str, pl.Expr, str]]:
    if isinstance(rule, str) or len(rule) not in (2, 3) or not all(isinstance(part, str) for part in rule):
        raise ValueError(f"Give rules as a list of (class, pattern) or (class, pattern, tool), not {rule!r}.")
    name, pattern, tool = (*rule, "")[:3]
    if name not in CLASSES and (meant := difflib.get_close_matches(name.lower(), CLASSES, cutoff=0.85)):
        raise ValueError(f"The class {name!r} is nearly {meant[0]!r}: write that, or a name less like it.")
    try:
        pl.select(pl.lit("").str.contains(pattern), tool=pl.lit("").str.contains(tool))
    except pl.exceptions.ComputeError as error:
        raise ValueError(f"The rule {rule!r} has a pattern that polars refuses: {error}") from None
    applies = pl.when(pl.col("tool").fill_null("").str.contains(tool))
    return [(name, applies.then(place), f"(?m){pattern}") for place in ("text", "whole")]


def any_of(patterns: str) -> str:
    """One expression for all the lines, with words in ASCII: Unicode's make a search far slower."""
    either = "|".join(filter(None, map(str.strip, patterns.splitlines())))
    either = either.replace(r"\w", "[[:word:]]").replace(r"\W", "[[:^word:]]").replace(r"\d", "[0-9]")
    return "(?im)" + either.replace(r"\b", r"(?-u:\b)")


def _without_names(text: pl.Expr) -> pl.Expr:
    """So that a file called rate_limited.py decides nothing."""
    return text.str.replace_all(_URL, "<url>").str.replace_all(any_of(_PATH), "<path>")


def unwrapped(text: str) -> str:
    """What a tool said, out of any MCP result, Python repr or JSON string that holds it."""
    for _ in range(4):
        if _WRAPPER.match(text):
            text = "\n".join(part for _, part in _PART.findall(text))
        elif string := re.fullmatch(r'(?s)(?:\{\s*"result": ?)?"((?:[^"\\]|\\.)*+)"\s*\}?', text):
            text = string[1]
        else:
            break
        text = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text.replace("\\'", "'")).strip()
    return text.encode(errors="replace").decode()  # an escape may be half of a character


def _command(input_json: str | None) -> str | None:
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        arguments = json.loads(input_json or "")
        words = arguments.get("command") or arguments.get("cmd") or arguments.get("commands")
        if isinstance(words, str) or "commands" in arguments:
            return words if isinstance(words, str) else "\n".join(words)
        return str(words[-1]) if len(words) == 1 or words[1] in ("-c", "-lc") else shlex.join(words)
    return None


def _with_context(errors: pl.DataFrame) -> pl.DataFrame:
    """The error's plain `text`, its exit `code`, whether a `shell` ran, its `command` and its `steps`."""
    whole = pl.col("error_text").fill_null("").str.replace_all(MARKUP, "").str.strip_chars()
    errors = errors.with_columns(
        whole=whole.str.replace(_EXIT, "").str.strip_chars(),
        code=pl.coalesce(pl.col("exit_code").str.strip_suffix(".0"), whole.str.extract(_EXIT)),
        command=pl.Series(map(_command, errors["input"]), dtype=pl.String),
    )
    quoted = r"""(?s)"(?:[^"\\]|\\.)*"|'[^']*'|<<[^\n]*\n.*?\n[A-Z_]{2,}(?-u:\b)|[0-9]?>&[0-9]"""
    command = pl.col("command").str.replace_all(quoted, " ")
    # A chain that fails without a word has most likely stopped at its search.
    to_search = command.str.replace(r"((?-u:\b)(?:grep|rg) [^;&|\n]*)&&[^;\n]*\z", "$1")
    ran = pl.when(whole="", code="1").then(to_search).otherwise(command)
    steps = ran.str.extract_all(r"[^;&|\n()\s][^;&|\n()]*")
    plain = pl.Series(map(unwrapped, errors["whole"]), dtype=pl.String).str.replace_all(MARKUP, "")
    # The name that a model gave its background work is no part of the error.
    said = pl.lit(plain.str.replace(r'\A(Agent|Background command) ".*" ', "$1 "))
    first = said.str.head(600).str.extract(r"\A(?:Error: )?(.*)")
    is_shell = pl.col("tool").str.contains(SHELLS).fill_null(False) & ~first.str.contains(any_of(_REFUSAL))
    shell = pl.col("code").is_not_null() | is_shell
    return errors.with_columns(
        command,
        shell=shell,
        text=pl.when(shell).then(said).otherwise(said.str.replace(_PREFIX, "")),
        first=first,
        steps=steps.list.eval(pl.element().str.replace(r"^(?:[A-Z_]+=\S*\s+|\w*sh +)*(?:\S*/)?", "")),
    )


def _places() -> dict[str, pl.Expr]:
    """Each place that a rule can look; null where an error has no such place."""
    text, shell, code, steps, tool = map(pl.col, ["text", "shell", "code", "steps", "tool"])
    by_harness = pl.col("error_text").str.starts_with("<tool_use_error>")
    may_be_unrun = code.is_null() & pl.col("error_source").ne_missing("inferred")
    # From 2.0.37, Claude Code states the exit code of every command that it ran.
    states_codes = pl.col("version").str.contains(r"^(?:2\.0\.(?:3[7-9]|[4-9][0-9])|2\.[1-9]|[3-9]\.)")
    # A command that only prints files speaks for itself only on the lines that bear its name.
    prints = steps.list.eval(pl.element().str.extract(r"\S*", 0).is_in(_VIEWERS))
    own = rf"(?im)^(?:(?:\(eval\)|\S*(?:sh|{'|'.join(_VIEWERS)})):|Command t|\[Request|regex parse).*"
    only_prints = pl.when(prints.list.all(), steps.list.len() > 0)
    output = only_prints.then(text.str.extract_all(own).list.join("\n")).otherwise(text)
    output = pl.when(shell).then(output)
    remarks = _without_names(output.str.replace_all(any_of(_QUOTED_CODE), ""))
    message = text.str.head(1500).str.replace(r"(?s)(\nString: |(expected lines|exact match)).*", "$2")
    first = text.str.head(600).str.extract(".*", 0)
    is_reply = ~shell & first.str.contains(any_of(rf"{_REPLY}[45]\d\d{_AFTER_STATUS}"))
    ending = pl.format("{} {}", code, steps.list.last().fill_null(""))
    return {
        "opening": pl.when(may_be_unrun | ~shell).then("first"),
        "builtin": pl.when(may_be_unrun, ~is_reply, by_harness | tool.str.contains(_BUILTIN)).then("first"),
        "unrun": pl.when(tool == "Bash", may_be_unrun, states_codes).then(text),
        "message": _without_names(pl.when(~shell | by_harness).then(message)),
        "reply": pl.when(is_reply).then(first),
        "output": output,
        "remarks": remarks,
        "checker": pl.when(pl.col("command").str.contains(any_of(_CHECKER))).then(output),
        "ending": ending,
        "verdict": pl.when(~remarks.str.contains(any_of(_ANY_COMPLAINT))).then(ending),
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
        .when(denial != "", ~pl.col("first").str.contains(any_of(_BROKEN_HOOK)))
        .then(pl.lit("blocked"))
        .otherwise("class")
        .alias("class")
    )


def _line_at(text: str, place: int) -> str:
    return text[text.rfind("\n", 0, place) + 1 :].lstrip().partition("\n")[0]


def _signatures(errors: pl.DataFrame) -> pl.Series:
    kind, code, text = pl.col("class"), pl.col("code"), pl.col("text")
    ending = pl.format("{}: exit code {}", pl.col("steps").list.last().str.extract(r"\S+", 0), code)
    ending = ending.fill_null(pl.format("the command: exit code {}", code))
    by_ending = pl.col("line").str.strip_chars() == pl.col("ending").str.strip_chars()
    is_verdict = by_ending.fill_null(False) & (kind == "check_failed")
    report = pl.when(kind.is_in(["check_failed", "command_failed"]), ~is_verdict).then("output")
    remarks = pl.when(kind == "command_failed").then("remarks")
    telling = pl.coalesce(
        pl.when(kind == "command_failed").then("line"),
        *(report.str.extract(any_of(pattern), 0) for pattern in _TELLING),
        *(remarks.str.extract(any_of(pattern), 0) for pattern in _COMPLAINTS),
        pl.when(kind == "check_failed", pl.col("line").str.contains(_TALLY)).then(pl.lit("tests failed")),
        pl.when(~by_ending.fill_null(False), pl.col("line") != pl.col("first")).then("line"),
        pl.when(text == "").then(ending + ", no error message"),
        remarks.str.extract(r"\A(.+)(?:\n.*)?\z"),  # so short an output is the complaint
        pl.when(pl.col("line").is_null() | by_ending).then(ending),
        text.str.extract(any_of(_TELLING[0]), 0),
        text.str.head(600).str.extract(".*", 0),
    )
    rows = errors.select("class", "message", telling).rows()
    lines = pl.Series("line", [_gist(*row) for row in rows], pl.String)
    line = _without_names(pl.col("line").str.head(1000)).str.replace_all(r"\s+", " ").str.strip_chars()
    for pattern, replacement in _NOISE:
        line = line.str.replace_all(any_of(pattern), replacement)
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
        return ": ".join(dict.fromkeys(double or single or f"code {n}" for double, single, n in parts))
    return line or ""


def _general(line: str, limit: int = 160) -> str:
    line = re.sub(_VARIABLE, lambda found: found["kept"] or f"<{found.lastgroup}>", line).rstrip(" .:")
    if len(line) > limit:
        return line[:limit].rpartition(" ")[0] + " …"
    return line or "no message"
