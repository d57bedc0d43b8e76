"""Which calls are retries, by five rules. Four are a few expressions in `_marks`; the rest is `intent`."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from math import sqrt
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import polars as pl
from rapidfuzz.distance import Indel

from retrykit.errors import classify_errors
from retrykit.frames import Frame, as_table
from retrykit.inputs import files_of, parse, patch_of
from retrykit.shell import LOOK, SCAFFOLD, WORK, Step, action_of, is_check, job_of, operands
from retrykit.shell import shell_command as shell_command
from retrykit.shell import shell_steps as shell_steps

Words: TypeAlias = frozenset[str]

RULES = ("intent", "next_call", "literal", "repeat", "similar")
OVERLAP = (
    "Two calls share a thread_id and seq: load all sources in one call of rk.load, and stack none twice."
)
_OPTIONAL = ("error_text", "caller", "rewound_at", "is_poll")


def mark_retries(calls: Frame, rule: str = "intent", within: int | None = None) -> pl.DataFrame:
    """`calls`, a row per call, plus `is_retry`, `retry_rule` and `retry_seq`.

    On a failed call, `retry_seq` is the `seq` of the first call that retried it. `retry_rule` names the
    rule on every row. `within` limits how many turns later a retry may come. A call is a retry when:

    - `intent`: it tries again to do what a failed call of that tool was meant to do
    - `next_call`: it is the first call of that tool in a turn after a failure
    - `literal`: any call of that tool failed in an earlier turn
    - `repeat`: the call before it used the same tool, failed or not
    - `similar`: as `repeat`, and the two inputs are at least 0.8 alike

    >>> calls = rk.mark_retries(rk.load(rk.datasets.path("mixed-tools")).calls)
    >>> calls.filter("is_retry").select("tool", "line").rows()
    [('Edit', 77), ('Bash', 228)]
    """
    if rule not in RULES:
        raise ValueError(f"Unknown rule {rule!r}; the rules are {', '.join(RULES)}.")
    calls = as_table(calls, (), "calls")
    marks = _marks(_in_runs(calls, rule), rule, within).sort("row")
    return calls.with_columns(marks["is_retry"], retry_rule=pl.lit(rule), retry_seq=marks["retry_seq"])


def compare_rules(calls: Frame, within: int | None = None) -> pl.DataFrame:
    """A row per rule: how many `retries` it finds, and how many of those come `after_no_error`.

    Only `repeat` and `similar` can fire after a call that did not fail. Where no outcome or no input is
    known, the counts that depend on one are null.

    >>> rk.compare_rules(rk.load(rk.datasets.path("mixed-tools")).calls).rows()[:4]
    [('intent', 2, 0), ('next_call', 3, 0), ('literal', 17, 0), ('repeat', 28, 27)]
    """
    runs = _in_runs(calls, "intent")
    blind, has_no_inputs = (0 < runs.height == runs[name].null_count() for name in ("failed", "input"))
    no_error_before = ~runs["failed"].shift().fill_null(False)
    rows = []
    for rule in RULES:
        fired = _marks(runs, rule, within)["is_retry"]
        needs_error = rule not in ("repeat", "similar")
        after_no_error = 0 if needs_error else (fired & no_error_before).sum()
        is_unknown = (blind and needs_error) or (has_no_inputs and rule in ("intent", "similar"))
        rows.append((rule, None if is_unknown else fired.sum(), None if blind else after_no_error))
    schema = {"rule": pl.String, "retries": pl.Int64, "after_no_error": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")


def last_attempts(calls: pl.DataFrame) -> pl.Series:
    """For each marked call, the `seq` at which its chain of retries ends."""
    links = calls.select("thread_id", "seq", "retry_seq").drop_nulls().sort("seq", descending=True)
    # Links point forward, so going backward each call can take over the end of its retry's chain.
    ends: dict[tuple[str, int], int] = {}
    for thread, seq, retry in links.iter_rows():
        ends[thread, seq] = ends.get((thread, retry), retry)
    return pl.Series([ends.get(key, key[1]) for key in calls.select("thread_id", "seq").rows()], strict=False)


def _in_runs(calls: Frame, rule: str) -> pl.DataFrame:
    """The calls in order, in one `run` per thread and tool, each with the `row` that it came from."""
    inputs = rule in ("intent", "similar")
    place = ["thread_id", "tool", "seq", "turn"]
    calls = as_table(calls, [*place, "is_error", "input"] if inputs else [*place, "is_error"], "calls")
    if gaps := [name for name in place if calls[name].has_nulls()]:
        raise ValueError(f"Every call needs a value in {', '.join(gaps)}.")
    calls = calls.with_columns(pl.lit(None).alias(name) for name in _OPTIONAL if name not in calls)
    if inputs and calls["input"].dtype == pl.Struct:  # as pandas' dicts arrive
        calls = calls.with_columns(pl.col("input").struct.json_encode())
    if "error_class" not in calls:
        is_needed = rule == "intent" and calls["error_text"].count()
        calls = classify_errors(calls) if is_needed else calls.with_columns(error_class=None)
    turn = pl.col("turn").cast(pl.Int64)
    if calls["caller"].count():  # what one script calls was all written in one turn
        turn = (
            pl.when(pl.col("caller").is_null()).then(turn).otherwise(turn.min().over("thread_id", "caller"))
        )
    runs = calls.select(
        pl.col("thread_id", "tool", "error_class").cast(pl.String),
        pl.col("^(seq|tool_seq|rewound_at)$").cast(pl.Int64),
        turn=turn,
        input=pl.col("input").cast(pl.String) if inputs else None,
        error=pl.col("error_text").cast(pl.String).fill_null(""),
        is_poll=pl.col("is_poll").cast(pl.Boolean).fill_null(False),
        failed=pl.col("is_error").cast(pl.Boolean),
        row=pl.int_range(pl.len()),
    )
    runs = runs.with_columns(run=pl.col("row").first().over("thread_id", "tool")).sort("run", "seq")
    runs = runs.with_columns(at=pl.int_range(pl.len()))
    if runs.select((~_starts("run") & ~_starts("seq")).any()).item():
        raise ValueError(OVERLAP)
    place_in_run = pl.col("at") - pl.when(_starts("run")).then("at").forward_fill()
    if "tool_seq" in runs and runs.select((pl.col("tool_seq") != place_in_run).any()).item():
        raise ValueError("Some calls are missing (tool_seq has gaps): mark first, then filter.")
    return runs


def _starts(column: str) -> pl.Expr:
    return pl.col(column).ne_missing(pl.col(column).shift())


def _marks(runs: pl.DataFrame, rule: str, within: int | None) -> pl.DataFrame:
    """The marks of `runs`. A `link` is the position, `at`, of a failure's retry."""
    if within is not None and (isinstance(within, bool) or not hasattr(within, "__index__") or within < 0):
        raise ValueError(f"within is a whole number of turns, or None for no limit; got {within!r}.")
    at, seq, turn, failed = (pl.col(name) for name in ("at", "seq", "turn", "failed"))
    reach = float("inf") if within is None else within
    new_turn = _starts("run") | _starts("turn")
    next_turn = pl.when(new_turn).then(at).shift(-1).backward_fill()
    link = pl.lit(_intent_links(runs)) if rule == "intent" else next_turn
    runs, link = runs.with_columns(link=pl.when(failed).then(link)), pl.col("link")
    runs = runs.with_columns(link=pl.when(_may_retry(at, link, reach)).then(link))
    fires = at.is_in(link.drop_nulls().implode())
    if rule == "literal":
        latest = pl.when(failed).then(at).forward_fill().shift()
        latest = latest.gather(pl.when(new_turn).then(at).forward_fill())
        fires = _may_retry(latest, at, reach)
    elif rule in ("repeat", "similar"):
        fires = ~_starts("run") & (seq.diff() == 1) & (turn.diff() <= reach)
        if rule == "similar":
            texts = runs["input"].to_list()
            flags = runs.select(fires).to_series()
            alike = [bool(flag) and _similar(texts[n - 1], texts[n]) for n, flag in enumerate(flags)]
            fires = pl.lit(pl.Series(alike, dtype=pl.Boolean))
        link = pl.when(failed & fires.shift(-1)).then(at + 1)
    return runs.select("row", is_retry=fires.fill_null(False), retry_seq=seq.gather(link))


def _may_retry(failure: pl.Expr, later: pl.Expr, reach: float) -> pl.Expr:
    """Whether the call at one position could be a retry of the failure at another."""
    run, turn, is_poll = pl.col("run"), pl.col("turn"), pl.col("is_poll")
    return (
        (run.gather(later) == run.gather(failure))
        & (turn.gather(later) - turn.gather(failure) <= reach)
        & (is_poll.gather(failure) | ~is_poll.gather(later))  # a poll can only make up for a failed poll
    )


def _similar(a: str | None, b: str | None) -> bool:
    if a is None or b is None:
        return False
    if len(a) + len(b) <= 100_000:
        # The cutoff only saves time. Old versions of rapidfuzz lose a score that equals it.
        return Indel.normalized_similarity(a, b, score_cutoff=0.7) >= 0.8
    # Edit distance is quadratic, so huge inputs are compared by the short pieces that they share.
    pieces_a, pieces_b = (Counter(text[n : n + 6] for n in range(len(text))) for text in (a, b))
    return 2 * (pieces_a & pieces_b).total() >= 0.8 * (len(a) + len(b))


# The intent rule. A later call scores from 0 to 1, by how much of the failed call it asks for again.

WINDOW = 20  # a retry comes within this many calls
CLEAR, LIKELY = 0.75, 0.5  # the score of a retry anywhere in the window, and of one that is near
NEAR, NEAR_TURNS = 5, 2  # near is the tool's next call, or within this many calls or turns

# Arguments that say what is asked, beside which a path only says where; and those that only say how.
_REQUESTS = {"pattern", "query", "command", "action", "method", "operation"}
_SETTING = re.compile(
    r"(?i)^(?:-|max|api|session|tab_?id)"
    r"|(?:limit|offset|timeout|_ms|seconds|\bcount|size|length|depth|mode|format|units?|password|token)$"
)
_SCHEMA = re.compile(r'(?i)information_schema|sqlite_master|pg_catalog|"(?:pragma|describe|show tables)\b')
_PAGE = re.compile(r'(?i)"(?:page|after|\w*cursor|(?:\w*page|next)_?token)": ?"?([^",}]+)')
_FILLER = {"a", "an", "the", "to", "of", "in", "on", "for", "with", "and", "or", "from", "is", "not", "as"}
_FILLER |= {"by", "all", "again", "after", "re", "try", "retry", "run", "check", "verify", "get", "find"}
_FILLER |= {"show", "list", "select", "where", "http", "https", "www", "com", "org"}


class _Call(NamedTuple):
    at: int
    run: int
    seq: int
    turn: int
    input: str
    failed: bool | None
    error: str
    error_class: str | None
    is_poll: bool
    rewound_at: int | None


def _intent_links(runs: pl.DataFrame) -> pl.Series:
    """For each failure, the position of its retry."""
    failure = pl.when("failed").then("at").forward_fill()
    run, seq = pl.col("run"), pl.col("seq")
    follows_failure = (run == run.gather(failure)) & (seq - seq.gather(failure) <= WINDOW)
    needed = runs.filter(follows_failure | pl.col("failed").any().over(run, "turn")).drop_nulls("input")
    links: list[int | None] = [None] * runs.height
    for _, one_run in groupby(map(_Call._make, needed.select(_Call._fields).iter_rows()), attrgetter("run")):
        calls = list(one_run)
        batches = defaultdict(set)
        for call in calls:
            batches[call.turn].add(call.input)
        for n, call in enumerate(calls):
            if call.failed:
                window = [later for later in calls[n + 1 : n + 1 + WINDOW] if _has_seen(later, call)]
                links[call.at] = _retry(call, window, batches[call.turn])
    return pl.Series(links, dtype=pl.Int64)


def _has_seen(later: _Call, failure: _Call) -> bool:
    """Whether a call is in a failure's window, and was written by a model that knew of the failure."""
    in_window = later.turn > failure.turn and later.seq - failure.seq <= WINDOW
    is_rewound = failure.rewound_at is not None and later.seq >= failure.rewound_at
    return in_window and not is_rewound and (failure.is_poll or not later.is_poll)


def _retry(call: _Call, window: list[_Call], batch: set[str]) -> int | None:
    """The best match of the first turn that has one. A likely match gives way to a clear one soon after."""
    likely = None
    for turn, calls in groupby(window, attrgetter("turn")):
        if likely and turn - likely.turn > NEAR_TURNS:
            break
        scores = {}
        for later in calls:
            if later.input == call.input:
                return later.at
            is_near = later is window[0] or later.seq - call.seq <= NEAR or turn - call.turn <= NEAR_TURNS
            # A sibling that is issued again retries only itself.
            if later.input in batch or not (is_near or _read(call.input).may_recur_in(later.input)):
                continue
            is_next = later is window[0] and len(batch) == 1  # after a batch, it may be about any of them
            if (score := _score(call, later, is_next)) >= (LIKELY if is_near else CLEAR):
                # A tie goes to the first call; or to the closest, if a batch may have been issued again.
                closeness = len(batch) > 1 and _overlap(_read(call.input).values, _read(later.input).values)
                scores[later] = score, closeness
        best = max(scores, key=scores.__getitem__, default=None)
        if best and scores[best][0] >= CLEAR:
            return best.at
        likely = likely or best
    return likely.at if likely else None


def _score(call: _Call, later: _Call, is_next: bool) -> float:
    """By the most telling thing that the calls have: a command, a file, or else their arguments."""
    a, b = _read(call.input), _read(later.input)
    may_be_misplaced = call.error_class in ("not_found", "invalid_input", "cancelled") or not call.error
    if (a.steps or b.steps) and not (a.patch and b.patch):
        is_elsewhere = _swapped(a.folders, b.folders) and not may_be_misplaced
        return 0 if is_elsewhere else _score_commands(a, b, call)
    if not (a.files and b.files) or (a.fields.keys() & _REQUESTS and not any(a.edit)):
        return _score_arguments(a, b, call, later.turn > call.turn + 1, is_next)
    place = _score_files(a.files, b.files, may_be_misplaced)
    if place and any(a.edit):
        change = _score_edits(*a.edit, *b.edit)
        return change if change >= CLEAR else min(place, change)
    is_moved = not place and is_next and not any(a.edit) and _same_payload(a, b)
    return LIKELY if is_moved else place


def _score_commands(a: "_Input", b: "_Input", call: _Call) -> float:
    """A command is retried by doing one of its main jobs again, or by another way to the same end."""
    goals = _goals(a, call.error)
    same_jobs = [(goal, step) for goal in goals for step in b.steps if job_of(goal) == job_of(step)]
    if not same_jobs and (a.only_looks != b.only_looks or not (a.steps and b.steps)):
        return 0  # a look into the failure, or the work that a look was for
    best = max((_score_steps(goal, step) for goal, step in same_jobs), default=0)
    if best >= CLEAR or _swapped(a.targets, b.targets):
        return best
    described, written = _overlap(a.description, b.description), _overlap(a.targets, b.targets)
    if described >= CLEAR:
        return described if same_jobs else LIKELY
    # Another job on the same few things is most often another look, or a repair after a command that ran.
    has_run = call.error_class in ("check_failed", "command_failed")
    if not same_jobs and (a.only_looks or (has_run and len(a.targets & b.targets) < 5)):
        return 0
    alike = (described + written) / 2 if a.description and b.description else written
    return LIKELY if max(best, alike) >= LIKELY else 0


@lru_cache(1)
def _goals(failed: "_Input", error: str) -> list[Step]:
    """A failed command's weightiest steps, from the one that complained of its operand ("cat: a.py: ...")."""
    steps = failed.steps
    named = (f"{step.program}: " in error and any(map(error.__contains__, operands(step))) for step in steps)
    steps = steps[next((n for n, is_named in enumerate(named) if is_named), 0) :]
    most = max((step.rank for step in steps), default=WORK)
    return [step for step in steps if step.rank == most][-WINDOW:]


def _score_steps(goal: Step, step: Step) -> float:
    """Two steps of one job, by their targets. Work may be narrowed or widened; a look must stay."""
    a, b = _targets(goal), _targets(step)
    if job_of(goal) == "show" and goal.rank == LOOK:
        return _score_files(operands(goal), operands(step), may_be_misplaced=True)
    if a == b or (goal.rank == WORK and (a <= b or b <= a)):
        return 1 if a == b else CLEAR
    # Tests chosen by file one time and by name the other share no words.
    return 0 if _swapped(a, b) else max(_overlap(a, b), LIKELY if is_check(goal) else 0)


@lru_cache(4096)
def _targets(step: Step) -> Words:
    """The words of what a step works on, without folders. A commit is the same under any message."""
    job, verbs = job_of(step), action_of(step).split()
    # A short number after a flag says how long or how many.
    pairs = [(before, word) for before, word in pairwise(("", *step.words)) if word[:1] != "-"]
    targets = [word for before, word in pairs if not (before[:1] == "-" and word.isdigit() and len(word) < 4)]
    targets = operands(step) if job == "show" else targets
    targets += step.writes if step.rank < WORK else ()
    names = [word if " " in word else _name(word) for word in targets if word not in verbs]
    return _words("" if job == "git commit" else " ".join(names))


def _score_files(a: list[str], b: list[str], may_be_misplaced: bool) -> float:
    return max((_score_paths(x, y, may_be_misplaced) for x in a[:WINDOW] for y in b[:WINDOW]), default=0)


def _score_paths(a: str, b: str, may_be_misplaced: bool) -> float:
    """The same file; or its name in another folder, its name respelt, or a file within it."""
    a, b = (f"/{path}".lower().replace("\\", "/").replace("/./", "/").rstrip("/") for path in (a, b))
    if a.endswith(b) or b.endswith(a):
        return 1
    if not may_be_misplaced or _renumbered(_words(a), _words(b)):
        return 0
    if _name(a) == _name(b):
        return (1 + _overlap(_words(a), _words(b))) / 2
    stem, other_stem = (re.sub(r"(?<!/)\.\w+$", "", path) for path in (a, b))
    return LIKELY if b.startswith(f"{stem}/") or _respelt(_name(stem), _name(other_stem)) else 0


def _score_edits(old: str, new: str, later_old: str, later_new: str) -> float:
    """Two edits match if they take out the same words, put in the same, or rewrite the same passage."""
    if old in later_old and later_old.replace(old, new, 1) == later_new:
        return 1  # the same change with more context
    old_a, new_a, old_b, new_b = map(_phrases, (old, new, later_old, later_new))
    passages, additions = (old_a, old_b), (new_a - old_a, new_b - old_b)
    is_part = any(len(x & y) > 0.7 * min(len(x), len(y)) > 1 for x, y in (passages, additions))
    removals = old_a - new_a, old_b - new_b
    return max(_overlap(*removals), _overlap(*additions), _overlap(*passages), CLEAR if is_part else 0)


def _score_arguments(a: "_Input", b: "_Input", call: _Call, after_a_look: bool, is_next: bool) -> float:
    """Revising values makes a retry. Replacing one makes the next item, unless the error asked for it."""
    if bool(_SCHEMA.search(a.text)) != bool(_SCHEMA.search(b.text)):
        return 0  # a look at a database's tables
    if set(_PAGE.findall(b.text)) - {"1", *_PAGE.findall(a.text)} and call.error_class != "invalid_input":
        return 0  # another page
    shared, alike = a.fields.keys() & b.fields.keys(), _overlap(a.values, b.values)
    replaced = {name for name in shared if not _revised(a.fields[name], b.fields[name])}
    if not replaced:
        return 1 if a.values <= b.values else max(alike, LIKELY if shared else 0)
    said = _words(call.error[:300]) - _FILLER
    is_blamed = all(_words(f"{name} {a.fields[name]}") & said for name in replaced)
    if call.error_class == "invalid_input" or not (call.error or _renumbered(a.values, b.values)):
        is_corrected = sum([is_next, is_blamed, alike > LIKELY]) >= 2  # any two of these signs
    else:  # what is missing or already there needs no retry, and a model that moves on does so at once
        may_move_on = call.error_class == "not_found" or "already" in said
        is_corrected = is_next and is_blamed and alike >= 0.2 and (after_a_look or not may_move_on)
    return LIKELY if is_corrected or ((is_next or is_blamed) and _same_payload(a, b)) else 0


def _same_payload(a: "_Input", b: "_Input") -> bool:
    """Whether ten words or more are sent again under the same names, and are most of both calls."""
    kept = [text for name, text in a.fields.items() if _revised(text, b.fields.get(name, ""))]
    return len(_words(" ".join(set(kept) - set(a.files)))) >= 10 and _overlap(a.values, b.values) >= 0.65


class _Input:
    """A call's input in the forms that are compared. Each is made when it is first needed."""

    def __init__(self, text: str) -> None:
        self.text, self.arguments = text, parse(text)
        self.patch = patch_of(self.arguments)
        self.all_steps = shell_steps(shell_command(text) or "")
        useful = [step for step in dict.fromkeys(self.all_steps) if step.rank > SCAFFOLD]
        self.steps = useful or self.all_steps
        self.only_looks = all(step.rank <= LOOK for step in self.steps)

    def may_recur_in(self, text: str) -> bool:
        """Whether another input names one of the command's jobs, which spares parsing most distant calls."""
        actions = ("test" if job_of(step) == "tests" else action_of(step) for step in self.steps)
        names = (action.rpartition(" ")[2].rstrip("0123456789.") for action in actions)
        return not self.steps or bool(self.patch) or any(name in text for name in names)

    @cached_property
    def files(self) -> list[str]:
        return files_of(self.text)

    @cached_property
    def folders(self) -> Words:
        return frozenset().union(*(_targets(step) for step in self.all_steps if step.program == "cd"))

    @cached_property
    def fields(self) -> dict[str, str]:
        """The values under each name, at any depth. Settings, switches and nulls say nothing of intent."""
        values, waiting = defaultdict(list), [("", self.arguments)]
        for name, value in waiting:
            if isinstance(value, dict | list):
                waiting += value.items() if isinstance(value, dict) else [(name, item) for item in value]
            elif not isinstance(value, bool | None) and not _SETTING.search(name):
                values[name].append(str(value))
        return {name: " ".join(texts) for name, texts in values.items()}

    @cached_property
    def values(self) -> Words:
        return _words(" ".join(self.fields.values())) - _FILLER

    @cached_property
    def targets(self) -> Words:
        """The words of a command's scripts and targets."""
        scripts = " ".join(step.program for step in self.steps if "." in step.program)
        return _words(scripts).union(*(_targets(step) for step in self.steps))

    @cached_property
    def description(self) -> Words:
        """By the starts of its words, so that "tests" is "testing"."""
        return frozenset(word[:4] for word in _words(self.fields.get("description", "")) - _FILLER)

    @cached_property
    def edit(self) -> list[str]:
        """The text before and after an edit or a patch. Both are empty for any other call."""
        sides = []
        for side, signs in (("old", (" ", "-")), ("new", (" ", "+"))):
            texts = [text for name, text in self.fields.items() if re.match(f"{side}_?(?i:str|text)", name)]
            texts += [line[1:] for line in self.patch.splitlines() if line.startswith(signs)]
            sides.append("\n".join(texts))
        return sides


_read = lru_cache(2 * WINDOW)(_Input)


# Chinese and Japanese have no spaces, so each of their signs is a word.
_WORD = re.compile(r"[A-Z]?[a-z]+|\d+(?:[-.:]\d+)*|[A-Z]+(?![a-z])|[\u3040-\u9fff]|[^\W\d_]+")


@lru_cache(2048)
def _words(text: str) -> Words:
    once_each = " ".join(set(text.split()))  # which is quicker to search
    return frozenset(" ".join(_WORD.findall(once_each)).lower().split())


@lru_cache(2 * WINDOW)
def _phrases(text: str) -> frozenset[Hashable]:
    """Each three words or signs in a row, whatever the case, spacing, quotes and escapes."""
    tokens = re.findall(r"""\w+|[^\w\s'"\\]+""", text.lower().replace("\\n", " ").replace("\\t", " "))
    return frozenset(zip(tokens, tokens[1:], tokens[2:], strict=False)) or frozenset(tokens)


def _name(path: str) -> str:
    return path.replace("\\", "/").rstrip("/.").rpartition("/")[2]


def _overlap(a: frozenset[Hashable], b: frozenset[Hashable]) -> float:
    """From 0 to 1: the cosine of two sets."""
    return len(a & b) / sqrt(len(a) * len(b)) if a and b else 0


def _renumbered(a: Words, b: Words) -> bool:
    """Whether numbers took the place of others and nothing else changed."""
    return bool(a - b and b - a) and all(word[0].isdigit() for word in a ^ b)


def _swapped(a: Words, b: Words) -> bool:
    """Whether `b` looks like the next item of a list: other numbers, or one of a few words replaced."""
    return _renumbered(a, b) or (len(a - b) == len(b - a) == 1 and len(a) < 8 and not _respelt(*(a ^ b)))


def _respelt(a: str, b: str) -> bool:
    """Whether two names differ only by added words, or by a slip in a word. A changed number is no slip."""
    x, y = _words(a), _words(b)
    if x <= y or y <= x:
        return bool(x) == bool(y)
    lost, gained = "".join(sorted(x - y)), "".join(sorted(y - x))
    return (lost + gained).isalpha() and Indel.normalized_similarity(lost[:99], gained[:99]) >= 0.75


def _revised(a: str, b: str) -> bool:
    """Whether a value is the same name respelt, or the same text reworded."""
    x, y = _words(a) - _FILLER, _words(b) - _FILLER
    return a == b or (len(x | y) < 8 and _respelt(a, b)) or (_overlap(x, y) >= LIKELY and not _swapped(x, y))
