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

# A number counts as an HTTP status only after words like these, or before its reason phrase.
_HTTP = r"""(?:\bhttp(?:/[\d.]+)?(?: ?error| status)?|\bstatus(?:[ _]?code)?|\bapi error|\berror(?: code)?|"code"|\bresponse(?: code)?|\breturned|\bresponded with|^)["':=( ]*"""  # noqa: E501
_CHECKER = r"""
    \b(?:p?npm|yarn|bun|deno|make|just|mise|task|cargo|go|mix|gradlew?|mvnw?|dotnet|swift|flutter|rake|act|turbo|nx) (?:[^\s;&|]+ ){0,5}(?:test|spec|lint|check|type-?check|fmt|format|clippy|vet|credo|compile|build|verify|precommit)\b
    (?:^|[\s/])(?:pytest|tox|jest|vitest|rspec|phpunit|tsc|mypy|pyright|ruff|eslint|biome|shellcheck|pre-commit)(?:\s|$)
"""

# (class, where to look, patterns). The first rule with a match decides. Each line is one regular
# expression; case is ignored, and ^ and $ are the ends of a line. The places to look are:
#   opening   the first line, unless a command wrote it: where the harness itself speaks
#   message   the start of what a tool other than a shell returned
#   output    what a shell command printed
#   remarks   the same without indented lines, source code and search hits
#   unrun     what came back from a shell call whose command never started
#   checker   the output of a command that names a test, lint or format task
RULES = (
    ("cancelled", "opening", r"""
        ^cancell?ed: parallel tool call
        ^sibling tool call (?:errored|failed)
        ^(?:not executed|skipped)\b.*\b(?:earlier|previous|sibling|parallel)\b
        ^(?:error: )?streaming fallback
    """),
    ("rejected", "opening", r"""
        ^(?:error: )?(?:the )?user (?:doesn.t|does not|did not|didn.t) (?:want|answer|approve)
        ^(?:error: )?(?:the )?user (?:has )?(?:rejected|declined|denied|refused|cancell?ed|aborted|interrupted)
        ^(?:the )?user (?:chose to|dismissed|skipped)
        \b(?:rejected|declined|denied|cancell?ed|aborted|interrupted|stopped) by (?:the )?user
        ^\[?(?:request|tool (?:use|call|execution)) (?:was )?(?:interrupted|rejected)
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
        ^permission (?:to|for) .*\b(?:denied|required)
        ^permission to use \w+ with command
        requested permissions? to
        \b(?:requires?|needs?|awaiting|pending) (?:\w+ ){0,2}approval|approval (?:is )?required
        \bwas blocked\. |\b(?:command|call|tool|action|operation|access|edit|write)s?\b.* (?:was|is|are|been) blocked
        ^\W*(?:error: )?(?:\w+ )?(?:blocked|blocking|block\])
        \b(?:blocked|denied|prevented|stopped|disabled) by (?:\S+ ){0,4}(?:hook|polic|rule|sandbox|permission|classifier)
        ^(?:error: )?(?:pretooluse|permissionrequest)\b|\bhook (?:error|blocked|denied)|^\[.*\]: .*\bblock
        \bauto[- ]mode\b
        ^(?:this |compound )?(?:bash |powershell )?command (?:contains|uses|has|changes|appears|spawns|invokes)
        ^contains (?:\w+_\w+|brace|shell|zsh|expansion|backslash)|^unhandled node type|^newline followed by
        cannot be (?:statically )?(?:analyzed|validated|auto-allowed)|^dangerous \w+ operation
        \b(?:outside|not (?:in|within)) (?:of )?(?:the )?(?:allowed|permitted|sandbox|workspace|worktree)
        \b(?:is isolated in|hasn.t isolated|not allowed in plan mode|plan mode is active)
        ^subagents? (?:should|cannot|may not)|^refusing to
        ^claude code is unable to fetch|\bdomain .* (?:is not allowed|is safe to fetch)
        \b(?:url_not_allowed|url_not_in_prior_context|max_uses_exceeded|egress_blocked)\b
    """),
    ("blocked", "remarks", r"""
        ^<sandbox_violations>|\bblocked by (?:the )?(?:sandbox|network allowlist)|^sandbox(?:-exec)?: .*\bdeny
    """),
    ("stale_read", "message", r"""
        has not been read|modified since (?:it was )?(?:last )?read|unexpectedly modified
        \bmust (?:first )?read (?:the |this )?file|\bread (?:it|the file) (?:first|again)
        (?:file|content) has (?:been )?changed since
    """),
    ("edit_mismatch", "message", r"""
        (?:string|text) to replace (?:was )?not found|string not found in file|\bstring_not_found\b
        found \d+ (?:matches|occurrences)|multiple occurrences of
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
        ^(?:error: )?(?:e[a-z]+: .*)?(?:posix_|uv_)?spawn\b|\bfailed to (?:spawn|launch)|command failed: .*cygpath
        \bcygpath: command not found|no suitable shell|shell snapshot|failed to create .*\bsandbox
        (?:working directory|shell cwd) .*\b(?:was deleted|no longer exists)
        ^(?:error: )?not connected|\b(?:server|extension|client|browser)\b.*\b(?:not connected|disconnected)
        \bmcp error -32000: connection closed|^(?:error: )?(?:stream|transport) (?:is )?closed
        \bno (?:transport|lsp server|valid session)|^(?:mcp )?session (?:expired|not found)
        tool result missing due to internal error|\bcontainer_expired\b|failed to create worktree
        ripgrep (?:was )?(?:not found|is not available)|pdftoppm is not installed|browser is already in use
        ^(?:typeerror: )?(?:cannot read propert|undefined is not an object|\S+ is not (?:defined|a function)$)
    """),
    ("transient", "output", r"""
        ^command timed out
    """),
    # A hook's reason and a person's answer both come back in their own words, with no exit code.
    ("blocked", "unrun", r"""
        \A.*\b(?:block(?:ed|s)?|not (?:allowed|permitted)|forbidden|prohibited|denied|disallowed|policy|hook|guard)\b
    """),
    ("harness", "unrun", r"""
        \A(?:error: )?(?-i:E[A-Z]{3,}):|\A(?:error: )?(?:failed to|internal error|command failed)
    """),
    ("rejected", "unrun", r"""
        \A.*(?:\b(?:i|we|me|my|us|let.s|please|wait|ok|yes|actually|just|sorry|thanks)\b|\?$)|\Ano\b
    """),
    ("blocked", "unrun", r"""
        \S
    """),
    # A checker that found no file to check has checked nothing.
    ("not_found", "output", r"""
        \bE902 no such file|^error: (?:file or directory )?not found: |^no test files found
    """),
    # Reports of checks come before the other rules for shells, whose words they often quote.
    ("check_failed", "output", r"""
        (?-i:^(?:FAILED|ERROR) \S+(?:::|\.py\b)|^FAILED \(|^\s*(?:--- )?FAIL(?:ED)?(?::|\s|$)|^not ok \d)
        ^=+ (?:failures|errors) =+$|\b[1-9]\d* (?:failed|errors?)\b.* in [\d.]+s\b
        ^\s*(?:tests?|test files|test suites|specs?):? .*\b[1-9]\d* failed|^\W*[1-9]\d* (?:failing|failed|fail)\b
        ^\W*fail [1-9]|\b[1-9]\d* (?:tests?|specs?|checks?) failed|\b\d+ passed[,;] [1-9]\d* failed
        \b\d+ (?:tests?|examples?|runs?|assertions|specs?|propert\w+),.* [1-9]\d* (?:failures?|errors?)
        ^test result: failed|\btests run: \d+, failures|^failures!|^failed! +-|\bsome tests failed
        ^\s*\d+\) test .*\(\S+\)$|\btests? completed, \d+ failed|\bthe following tests failed|\bwith [1-9]\d* failures?
        ^\S+\.\w+[:(]\d+(?:[:,]\d+)?\)?:? (?:- )?(?:fatal )?error\b|^\s+\S+:\d+:\d+ - error
        ^\S+\.\w+:\d+:\d+: \S|^\s+\d+:\d+ +error +\S|^e: \S+\.kts?\b|^\[error\] \S+:\[?\d+
        ^error\[[\w-]+\]|\berror (?:TS|CS|MSB|C|LNK)\d{4}\b|\bcould not compile\b|undefined reference to
        \bcompil(?:ation|e) ?(?:error|fail)|\bfailed to compile|^\*\* (?:build|test) failed|^build failed\.?$
        ^(?:found )?[1-9]\d* (?:errors?|diagnostics?|issues?|problems?|offenses?)(?:[.:,]|$| in | generated| found| \()
        \b[1-9]\d* problems? \(\d+ errors?|\b[1-9]\d* offenses? detected|\[error\] found \d+ error|^total errors: [1-9]
        ^would reformat|would be reformatted|code style issues|\bneeds? to be formatted|not (?:properly )?formatted
        ^diff in \S+|--check-formatted|\^-+\^? SC\d{4}|\.{5}failed$|\bmods/funs, found \d|coverage .*not (?:met|reached)
    """),
    ("transient", "remarks message", rf"""
        {_HTTP}(?:408|429|5\d\d)(?:[^\w.]|\.?$|\. )
        \b(?:request timeout|too[ _]many[ _]requests|internal server error|bad gateway|gateway time-?out)\b
        \b(?:service|temporarily) unavailable|\boverloaded(?:_error)?\b|\brate[ _-]?limit(?:ed|_?error| exceeded| reached)
        \btimed out\b|\btimeout(?:error|exception|expired)\b|\b(?:read|connect)timeout\b|\bdeadline[ _]exceeded
        \b(?:i/o|handshake|connection|read|request) timeout\b|\btimeout (?:of )?\d+ ?m?s exceeded
        \b(?:etimedout|econnreset|econnrefused|econnaborted|eai_again|enotfound|enetunreach|ehostunreach)\b
        \bconnection (?:was )?(?:refused|reset|closed|aborted|lost|dropped)|\bconnect(?:ion)?(?:refused|reset)?error\b
        socket hang up|network is unreachable|\b(?:could not|couldn.t|failed to|unable to|cannot) connect\b
        could not resolve host|temporary failure in name|\bnet::err_(?:connection|timed|network|name_not|empty)
        remote end hung up|actively refused|empty reply from server|error connecting to|database is locked
    """),
    ("auth", "remarks message", rf"""
        {_HTTP}40[13]\b|\b40[13] (?:client error|forbidden)|\bunauthori[sz]ed\b|\bunauthenticated\b|\bforbidden(?:$|[":)])
        \bpermission[ _]denied|\baccess (?:is |was |to .* is )?denied|\baccessdenied|\bpermissionerror\b|\be(?:acces|perm)\b
        operation not permitted|\bnot (?:logged in|authenticated|authorized)|\bauth login\b|\blogin required
        \bauthenticat(?:ion|e)[ _]?(?:failed|required|error)|\brequires (?:re-?)?auth|bad credentials
        \b(?:invalid|expired|missing|incorrect|no)[ _](?:api[ _-]?key|credentials|(?:access|auth) token)
        \b(?:token|credentials?|key) (?:has |have |is )?expired|unable to locate credentials|could not read username
        insufficient (?:permission|privilege|scope)|missing required scope|resource not accessible by
        \b(?:password|terminal) is required|must be (?:run as )?root|unauthorizedaccess|(?:not|n.t) have permission
    """),
    ("transient", "message", r"""
        \btimeout\b[.!]?$|\btime-?out (?:after|while|waiting|error)|\brate[ _-]?limit|\bfetch failed|\bnetwork error
        "error_code": ?"(?:unavailable|execution_time_exceeded)"|\b(?:try again|retry) (?:later|in \d|after)
    """),
    ("invalid_input", "message", rf"""
        {_HTTP}(?:400|422)\b|\bbad request\b|\bunprocessable\b|\bvalidation failed|\binvalid_(?:type|request|enum|arg)
        \b(?:missing|unknown|unexpected|unrecognized|unsupported) (?:\w+ ){{0,3}}(?:param|arg|field|propert|key|option)
        \b(?:is|are) (?:a )?required\b|\bmust (?:be|have|contain|match|provide|not)\b|\bis not (?:a )?valid|\bis not of type
        \binvalid \w+|\bmalformed\b|\bcannot be empty|\bsyntax error\b|additional properties|\bis not one of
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
        \bis not recognized as (?:an internal|the name|a name)|\bno (?:\S+ ){{1,3}}found (?:for|with|in|at|matching)\b|\bmissing script\b
        did not match any file|\bunknown revision|could not resolve to an? |no required module provides
        \bis not installed\b|no matching (?:distribution|version)
    """),
    ("check_failed", "checker", r"""
        \b(?:fail(?:ed|ures?|ing)?|errors?|warnings?)\b
    """),
    ("rejected", "opening", r"""
        ^(?:no|nope|wait|hold on|actually|sorry|hmm+|ok(?:ay)?)[,.!]|^wait a|^(?:let.s|can you|could you|why (?:not|are))\b
        ^i (?:don.t|do not|want|think|meant|said|prefer)\b|^(?-i:please) [a-z]|\b(?:i|we|you) .*\?$
    """),
)  # fmt: skip

_SHELL = r"(?i)(?:^|[_.-])(?:bash|sh|shell|powershell|pwsh|terminal|(?:run|exec|execute)_(?:\w+_)?(?:command|cmd))$"
_VIEWERS = ["cat", "cd", "echo", "find", "grep", "head", "less", "ls", "nl", "rg", "sed", "sort", "tail", "wc"]
_EXIT = r"\A(?:Error: )?Exit code:? (-?[0-9]+)"
_MARKUP = r"\x1b\[[0-9;?]*[A-Za-z]|</?tool_use_error>|\r"
_QUOTED_CODE = r"(?m)^(?:\t| {4}|[+-][ \t]| *[0-9]+[:\t|→-][^0-9]|\S+\.\w+[:-][0-9]+[:-]| *(?://|#|\* )).*|^.*[{;]$"

# The line that says most about a failed command or check: the first of these that is there.
_TELLING = (
    r"(?-i:^(?:E +| *)[\w.]*(?:Error|Exception)(?: \[\w+\])?: .*)",
    r"\berror(?:\[[\w-]+\]| [A-Z]+\d+)?: .*|^\s+\d+:\d+ +error +.*|^(?:fatal|panic): .*|^\*\* \(\w.*",
    r"^(?:E   |\s+\S+_test\.go:\d+: )\S.*|^\S+\.\w+:\d+:\d+: .*|(?-i:^[A-Z]{1,4}\d{3,4} .*|^CONFLICT \(.*?\))",
)
_COMPLAINT = (
    r"^(?:\S*/)?(?-i:[a-z(][\w.()-]*)(?::\w+)*: .*\b(?:not|no|cannot|can.t|invalid|illegal|is a|bad|un\w+)\b.*",
    r"^.*\b(?:error|failed|cannot|unable|unknown|invalid|unrecognized|usage:|killed|aborted|no \w+ (?:is|to)|nothing to|no \S+ \S+ found|deselected)\b.*",
)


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
    errors = calls.select(failed, *given).with_row_index("row").filter("is_error")
    found = _with_signatures(_decide(_with_places(errors), searches))
    blank = pl.repeat(None, calls.height, dtype=pl.String, eager=True)
    classes, signatures = (blank.clone().scatter(found["row"], found[name]) for name in ("class", "signature"))
    return calls.with_columns(
        error_class=classes,
        is_fault=failed & ~classes.is_in([*STOPPED, "check_failed"]).fill_null(False),
        error_signature=signatures,
    )


def _checked(calls: Union[pl.DataFrame, "pd.DataFrame"]) -> pl.DataFrame:
    if not isinstance(calls, pl.DataFrame):
        if not hasattr(calls, "iloc"):
            raise TypeError(f"Expected a DataFrame, such as corpus.calls, not {type(calls).__name__}.")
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
        raise ValueError(f"The rule {rule!r} needs regular expressions that polars accepts: {error}") from None
    return name, pl.when(pl.col("tool").fill_null("").str.contains(tool)).then("text"), f"(?m){pattern}"


def _text_at(places: str) -> pl.Expr:
    return pl.coalesce(places.split())


def _any_of(patterns: str) -> str:
    """One expression for all the lines. Unicode's idea of a word would make it ten times slower."""
    either = "|".join(line.strip() for line in patterns.strip().splitlines())
    return "(?im)" + either.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]")


def _with_places(errors: pl.DataFrame) -> pl.DataFrame:
    """A column for each place that a rule can look; null where an error has no such place."""
    text, shell, code, programs = pl.col("text"), pl.col("shell"), pl.col("code"), pl.col("programs")
    whole = pl.col("error_text").fill_null("").str.replace_all(_MARKUP, "").str.strip_chars()
    command = (
        pl.col("input")
        .str.json_path_match("$.command")
        .str.replace_all(r"""(?s)"(?:[^"\\]|\\.)*"|'[^']*'|<<.*|[0-9]?>&[0-9]""", "")
    )
    starts = r"(?:^|[;&|\n(])\s*(?:[A-Z_]+=\S*\s+)*[[:word:]./-]+"
    release = pl.col("version").str.extract_all("[0-9]+").cast(pl.List(pl.Float64))
    states_exit_codes = sum(release.list.get(n, null_on_oob=True) / 1000**n for n in range(3)) > 2.0000365
    only_prints = programs.list.eval(pl.element().is_in(_VIEWERS)).list.all() & (programs.list.len() > 0)
    own_words = rf"(?m)^(?:\S*sh|\(eval\)|{'|'.join(_VIEWERS)}):.*|^(?:Command timed out|\[Request interr).*"
    output = pl.when(only_prints & code.is_not_null()).then(text.str.extract_all(own_words).list.join("\n"))
    return (
        errors.with_columns(text=whole, command=command)
        .with_columns(
            text.str.replace(_EXIT, "").str.strip_chars(),
            code=text.str.extract(_EXIT),
            shell=text.str.contains(_EXIT) | pl.col("tool").str.contains(_SHELL).fill_null(False),
            programs=pl.col("command")
            .str.extract_all(starts)
            .list.eval(pl.element().str.extract("[[:word:].-]+$", 0)),
        )
        .with_columns(
            opening=pl.when(code.is_null()).then(text.str.head(600).str.extract(".*", 0)),
            message=pl.when(~shell | pl.col("error_text").str.starts_with("<tool_use_error>")).then(
                text.str.head(1500).str.replace("(?s)\nString: .*", "")
            ),
            output=pl.when(shell).then(output.otherwise(text)),
            unrun=pl.when(pl.col("tool") == "Bash", code.is_null(), states_exit_codes).then(text),
        )
        .with_columns(
            remarks=pl.col("output").str.replace_all(_any_of(_QUOTED_CODE), ""),
            checker=pl.when(pl.col("command").str.contains(_any_of(_CHECKER))).then(
                "output"
            ),
        )
    )


def _decide(errors: pl.DataFrame, searches: list[tuple[str, pl.Expr, str]]) -> pl.DataFrame:
    """Each error with its `class`, and the `line` that decided it."""
    decided = []
    for name, text, pattern in searches:
        hits = errors.select(text.str.contains(pattern).fill_null(False)).to_series()
        if hits.any():
            line = text.str.extract(f"(?m)^.*?(?:{pattern}).*", 0)
            decided.append(errors.filter(hits).with_columns(pl.lit(name).alias("class"), line=line))
            errors = errors.filter(~hits)
    rest = pl.when("shell").then(pl.lit("command_failed")).otherwise(pl.lit("other"))
    decided.append(errors.with_columns(rest.alias("class"), line=pl.lit(None, pl.String)))
    denial = pl.col("denial")
    return pl.concat(decided).with_columns(
        pl.when(denial.str.contains("user|interrupt"))
        .then(pl.lit("rejected"))
        .when(denial.str.contains("cancel"))
        .then(pl.lit("cancelled"))
        .when(denial != "")
        .then(pl.lit("blocked"))
        .otherwise("class")
        .alias("class")
    )


def _with_signatures(errors: pl.DataFrame) -> pl.DataFrame:
    kind, code = pl.col("class"), pl.col("code")
    report = pl.when(kind.is_in(["check_failed", "command_failed"])).then("output")
    remarks = pl.when(kind == "command_failed").then("remarks")
    program = pl.col("programs").list.last().fill_null("the command")
    line = pl.coalesce(
        pl.when(kind == "command_failed").then("line"),
        *(report.str.extract(_any_of(pattern), 0) for pattern in _TELLING),
        *(remarks.str.extract(_any_of(pattern), 0) for pattern in _COMPLAINT),
        "line",
        pl.when("shell", code.is_not_null()).then(pl.format("{} gave exit code {} and no reason", program, code)),
        pl.col("text").str.extract(r"(?m)^\S*(?:Error|Exception): .*", 0),
        "opening",
    )
    rows = errors.select("class", line.str.head(1000), "message").rows()
    signatures = {row: _signature(*row) for row in set(rows)}
    return errors.with_columns(signature=pl.Series([signatures[row] for row in rows], dtype=pl.String))


# How validators name a field: Claude Code, then zod and pydantic as JSON, then both as text.
_FIELDS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"parameter `(?P<field>[^`]+)` (?P<why>.*)",
        r'"(?:path|loc)": ?\[(?P<field>[^\]]+)\][^{}]*?"(?:message|msg)": ?"(?P<why>[^"]*)',
        r'"message": ?"(?P<why>[^"]*)"[^{}]*?"path": ?\[(?P<field>[^\]]+)\]',
        r"^(?P<field>[\w.]+)\n  (?P<why>.*?) \[type=",
        r"✖ (?P<why>.*)\n\s*→ at (?P<field>\S+)",
    )
]
_JSON_MESSAGE = re.compile(r'"(?:error(?:_code|_message)?|message|detail|status|code)": ?(?:"((?:[^"\\]|\\.)+)|(\d+))')
_ASIDES = re.compile(
    r"^(?:E +|\S+\.\w+[:(]\d+[\d:,)]*:? (?:- )?|\d+:\d+ +|(?:\S*/)?(?:ba|z)?sh:(?: eval:)?(?: line)? ?(?:\d+: )?|\(eval\):(?:\d+: )?)"
    r"|(?<=[^\s.]{3})[.!?] +[A-Z].*"  # advice that follows the first sentence
    r"|(?<=parallel tool call) .*|(?<=approval): .*|(?<=followed by): .*|(?<=with command) .*"
)
_KEPT = (
    r"(?i:(?:http(?:/[\d.]+)?|status|code|error)[\"':=( ]*-?\d{1,5}\b|\b[45]\d\d(?=:? (?-i:[A-Z][a-z])))"
    r"|\b(?:TS|CS|SC|MSB|SIM|RUF|[EFG])\d{3,4}\b|\b(?:python|pip|sqlite|utf-?|base|u?int|float|sha)\d{1,3}\b"
)
_WORD = r"""[^\s'"`()\[\]{}<>,;:]"""
# Whole words go, never their digits alone: what is left of a credential could not be masked.
_VARIABLE = re.compile(
    rf"""(?P<url>\b[a-z][\w+]*://[^\s'"`]+)|(?<=\w=)(?P<value>[^\s'"`]+)|(?<![^\s'"`(\[{{<,;:])(?:"""
    rf"(?P<kept>(?:{_KEPT})(?![\w/+-]))"
    rf"|(?P<path>(?:[A-Za-z]:(?=[\\/]))?[^\s'\"`()\[\]{{}}<>,;:=]*[\\/]{_WORD}*"
    rf"|[\w.-]*\.(?:py|[cm]?[jt]sx?|json|md|txt|go|rs|rb|exs?|java|cp*|h|ya?ml|toml|html|css|sh|lock|log|csv)\b(?![\w.-]*\w))"
    rf"|(?P<n>[-$#]?\d+(?:[.,:]\d+)*(?:ms|[smh%]|[KMG]i?B)?(?!\.?[^\s'\"`()\[\]{{}}<>,;:.]))"
    rf"|(?P<id>[^\s'\"`()\[\]{{}}<>,;:=\d]*\d{_WORD}*))"
)


def _signature(kind: str, line: str | None, message: str | None) -> str:
    if kind == "invalid_input" and (fields := _fields_at_fault(message or line or "")):
        return fields
    if message and message.startswith(("{", "[")) and (parts := _JSON_MESSAGE.findall(message)):
        line = ": ".join(words or f"code {number}" for words, number in parts)
    line = _ASIDES.sub("", " ".join((line or "").split()))
    return _shortened(_general(line)) or "no message"


def _fields_at_fault(message: str) -> str:
    faults: dict[str, str] = {}
    for pattern in _FIELDS:
        for found in pattern.finditer(message):
            field = ".".join(re.findall(r"[A-Za-z_][\w-]*", found["field"]))
            faults.setdefault(field, found["why"].replace("was provided", "is unexpected"))
    return _shortened("; ".join(f"`{field}` {_general(why)}" for field, why in sorted(faults.items())))


def _general(line: str) -> str:
    return _VARIABLE.sub(lambda found: found["kept"] or f"<{found.lastgroup}>", line)


def _shortened(line: str, limit: int = 160) -> str:
    return line.rstrip(" .:") if len(line) <= limit else line[:limit].rpartition(" ")[0] + " …"
