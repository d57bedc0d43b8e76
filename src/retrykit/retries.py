"""Which calls are retries, by five rules. Needs only polars and rapidfuzz, so it can be copied alone.

Four rules are a few expressions in `_marks`. Then comes the shell parser, `shell_steps`, and the rest of
the file is `intent`, which starts at `_retry`.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import groupby
from math import sqrt
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import polars as pl
from rapidfuzz.distance import Indel

from retrykit.frames import Frame, as_table
from retrykit.shell import _LOOKING, _PREPARING, _SCAFFOLDING, LOOK, SCAFFOLD, WORK, Step, shell_steps
from retrykit.shell import shell_command as shell_command

Words: TypeAlias = frozenset[str]

RULES = ("intent", "next_call", "literal", "repeat", "similar")
_RANKS = _LOOKING | _PREPARING | _SCAFFOLDING
_LOOKING_MODES = "help|version|collect-only|markers|list|show|view|status|diff|log|logs"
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
    marks = _marks(_in_runs(calls, inputs=rule in ("intent", "similar")), rule, within).sort("row")
    return calls.with_columns(marks["is_retry"], retry_rule=pl.lit(rule), retry_seq=marks["retry_seq"])


def compare_rules(calls: Frame, within: int | None = None) -> pl.DataFrame:
    """A row per rule: how many `retries` it finds, and how many of those come `after_no_error`.

    Only `repeat` and `similar` can fire after a call that did not fail. Where no outcome or no input is
    known, the counts that depend on one are null.

    >>> rk.compare_rules(rk.load(rk.datasets.path("mixed-tools")).calls).rows()[:4]
    [('intent', 2, 0), ('next_call', 3, 0), ('literal', 17, 0), ('repeat', 28, 27)]
    """
    runs = _in_runs(as_table(calls, (), "calls"), inputs=True)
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


def _in_runs(calls: pl.DataFrame, inputs: bool) -> pl.DataFrame:
    """The calls in order, in one `run` per thread and tool, each with the `row` that it came from."""
    place = ["thread_id", "tool", "seq", "turn"]
    needs = [*place, "is_error", *["input"] * inputs]
    if missing := [name for name in needs if name not in calls.columns]:
        raise ValueError(f"No column {', '.join(missing)} in calls; it has {', '.join(calls.columns)}.")
    if gaps := [name for name in place if calls[name].has_nulls()]:
        raise ValueError(f"Every call needs a value in {', '.join(gaps)}.")
    calls = calls.with_columns(pl.lit(None).alias(name) for name in _OPTIONAL if name not in calls)
    if inputs and calls["input"].dtype == pl.Struct:  # as pandas' dicts arrive
        calls = calls.with_columns(pl.col("input").struct.json_encode())
    turn = pl.col("turn").cast(pl.Int64)
    if calls["caller"].count():  # what one script calls was all written in one turn
        turn = (
            pl.when(pl.col("caller").is_null()).then(turn).otherwise(turn.min().over("thread_id", "caller"))
        )
    runs = calls.select(
        pl.col("thread_id", "tool").cast(pl.String),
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
        raise ValueError("Two calls share a thread_id and seq: load all sources in one call of rk.load.")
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


# The intent rule: which later call, if any, matches a failure.

NO, MAYBE, LIKELY, SURE, SAME = range(5)
WINDOW = 20  # a retry comes within this many calls
NEAR, NEAR_TURNS = 5, 2  # and one that is less than sure, within this many calls or turns
ERROR_HEAD = 300  # an error names what it blames within this many characters


class _Call(NamedTuple):
    at: int
    run: int
    seq: int
    turn: int
    tool: str
    input: str
    failed: bool | None
    error: str
    rewound_at: int | None


def _intent_links(runs: pl.DataFrame) -> pl.Series:
    """For each failure, the position of its retry."""
    failure = pl.when("failed").then("at").forward_fill()
    run, seq = pl.col("run"), pl.col("seq")
    is_close = (run == run.gather(failure)) & (seq - seq.gather(failure) <= WINDOW)
    in_window = runs.filter(is_close, pl.col("input").is_not_null())
    links: list[int | None] = [None] * runs.height
    rows = map(_Call._make, in_window.select(_Call._fields).iter_rows())
    for _, one_run in groupby(rows, attrgetter("run")):
        calls = list(one_run)
        written = defaultdict(set)
        for call in calls:
            written[call.turn].add(call.input)
        for n, call in enumerate(calls):
            if call.failed:
                links[call.at] = _retry(call, calls[n + 1 : n + 1 + WINDOW], written[call.turn])
    return pl.Series(links, dtype=pl.Int64)


def _retry(call: _Call, following: list[_Call], siblings: set[str]) -> int | None:
    """The position of the first call that matches, though a mere maybe gives way to a better one."""
    end = call.seq + WINDOW + 1
    end = min(end, call.rewound_at or end)  # after a rewind, the model has never seen the failure
    window = [later for later in following if later.seq < end and later.turn > call.turn]
    twin = next((later for later in window if later.input == call.input), None)
    best, retry = (MAYBE, twin) if twin else (NO, call)
    for later in window:
        # The rest of a match's turn is still read, as a batch of calls is often issued again as a whole.
        if best > MAYBE and later.turn > retry.turn:
            break
        if twin and later.turn == twin.turn:
            return twin.at
        if later.input in siblings:
            continue  # it repeats a sibling, which was written to do something else
        failed = _read(call.tool, call.input)
        is_near = not twin and (later.seq - call.seq <= NEAR or later.turn - call.turn <= NEAR_TURNS)
        is_next = later is window[0]
        if is_near or (is_next and not twin) or failed.has_clue(later.input):
            other = _read(call.tool, later.input)
            match = _match(failed, other, call.error)
            # The next call of the tool needs less proof, unless the failure was one of a batch.
            if not match and is_near and is_next and len(siblings) == 1:
                match = MAYBE if _follows_up(failed, other, call.error, later.turn > call.turn + 1) else NO
            if match > best and match >= (MAYBE if is_near else LIKELY if is_next else SURE):
                best, retry = match, later
    return retry.at if best else None


def _match(failed: "_Input", later: "_Input", error: str) -> int:
    """How well a later call matches a failed one, judged by the most telling argument that both have."""
    both = failed.roles.keys() & later.roles.keys()
    if "command" in both and "place" not in both:
        return _match_commands(failed, later, error)
    have_subjects = bool(failed.subjects and later.subjects)
    if _differs_in_kind(failed, later, error) or not _covered(failed.subjects, later.subjects):
        return NO
    if "command" in later.roles and "old" in failed.roles.keys() - both:  # one tool may run and patch
        return NO
    if "query" in both:
        a, b = failed.roles["query"], later.roles["query"]
        if a == b or _reworded(_words(a), _words(b)):
            return SURE if a == b else LIKELY
        return MAYBE if failed.tables and _revised(a, b) else NO
    if "place" in both:
        match = max(_match_places(failed, later, a, b, error) for a in failed.places for b in later.places)
        return min(match, _match_changes(failed, later)) if match and both & {"old", "new"} else match
    # For a tool that makes something new, an id only says where: in which project or channel.
    same_subject = have_subjects and failed.tool_words.isdisjoint(_MAKING_VERBS)
    return max(_match_fields(failed, later, error), LIKELY if same_subject else NO)


def _differs_in_kind(failed: "_Input", later: "_Input", error: str) -> bool:
    """A look at a database's schema; or another action, page or table, where the error does not blame it."""
    calls, said = (failed, later), error[:ERROR_HEAD].lower()
    for name, role, text in failed.fields:
        is_other = role in ("action", "command") and later.roles.get(role) not in (None, failed.roles[role])
        if is_other and not (_refuses(error) and _blames(error, name, text)):
            return True
    pages = {call.texts.get("page", "") for call in calls}
    if len(pages) == 2 and all(map(str.isdigit, pages)) and "page" not in _words(said):
        return True
    if len({bool(_SCHEMA.search(call.roles.get("query", ""))) for call in calls}) == 2:
        return True
    return not _covered(failed.tables, later.tables) and not any(table in said for table in failed.tables)


def _follows_up(failed: "_Input", later: "_Input", error: str, paused: bool) -> bool:
    """Whether a call revises an argument, or replaces just those that the error blames.

    Another value may as well be the next item of a list. It is a correction when the old one was refused as
    invalid, when the model `paused` for a turn to find it, or when a long text goes with it as before.
    """
    if "command" in failed.roles or "command" in later.roles or _differs_in_kind(failed, later, error):
        return False
    a, b = failed.texts, later.texts
    roles = {name: role for name, role, _ in failed.fields if name in a and name in b}
    changed = {name: role for name, role in roles.items() if a[name] != b[name]}
    long_texts = [name for name, role in roles.items() if role in ("", "nested") and a[name].count(" ") > 8]
    has_payload = any(_same_text(a[name], b[name]) for name in long_texts)
    if "place" in changed.values() and later.places and "://" not in failed.roles["place"]:
        names = (_stem(call.places[0].rpartition("/")[2]) for call in (failed, later))
        return has_payload and (_blames_place(error) or _respelt(*names))
    is_revised = "id" not in changed.values() and any(_revised(a[name], b[name]) for name in changed)
    if "old" in failed.roles:  # two edits of a file share many words
        return is_revised and paused
    unblamed = {role for name, role in changed.items() if not _blames(error, name, a[name])}
    are_blamed = not unblamed or (unblamed == {"id"} and _blames_place(error))
    return is_revised or (are_blamed and (paused or has_payload or _refuses(error)))


def _match_places(failed: "_Input", later: "_Input", a: str, b: str, error: str) -> int:
    """The same file or address; or, if the error blames the place, one that could be its correction."""
    if f"/{a}".endswith(f"/{b}") or f"/{b}".endswith(f"/{a}"):
        return SURE
    (folder_a, _, name_a), (folder_b, _, name_b) = a.rpartition("/"), b.rpartition("/")
    if _blames_place(error):
        if name_a == name_b:
            same_folder = folder_a.rpartition("/")[2] == folder_b.rpartition("/")[2]
            return NO if _renumbered(_words(a), _words(b)) else SURE if same_folder else LIKELY
        if folder_b in (a, _stem(a)) or _respelt(_stem(name_a), _stem(name_b)):
            return MAYBE
    elsewhere = folder_a != folder_b and _overlap(failed.purpose, later.purpose) >= 0.6
    return LIKELY if elsewhere and not _other_item(failed, later, _words(a), _words(b)) else NO


def _match_changes(failed: "_Input", later: "_Input") -> int:
    """Two edits of a file match if they take out the same words, put in the same, or rewrite one passage."""
    old, new = failed.roles.get("old", ""), failed.roles.get("new", "")
    wider = later.roles.get("old", "")
    if old in wider and wider.replace(old, new, 1) == later.roles.get("new", ""):
        return SURE
    (old_a, new_a), (old_b, new_b) = failed.change, later.change
    change = max(_overlap(old_a - new_a, old_b - new_b), _overlap(new_a - old_a, new_b - old_b))
    passage = _overlap(old_a, old_b)
    if change >= 0.5 or passage >= 0.8:
        return SURE
    inside = len(old_a & old_b) > 0.7 * min(len(old_a), len(old_b))
    added_a, added_b = new_a - old_a, new_b - old_b
    is_part = len(added_a & added_b) > max(2, 0.7 * min(len(added_a), len(added_b)))  # it was split up
    return LIKELY if change >= 0.3 or passage >= 0.5 or is_part else MAYBE if inside else NO


def _match_fields(failed: "_Input", later: "_Input", error: str) -> int:
    """All else: nearly every argument is as it was, or reworded, but for those that the error names."""
    a, b = (_words(" ".join(call.texts.values())) for call in (failed, later))
    shared = failed.texts.keys() & later.texts.keys()
    expected_to_stay = [name for name in shared if not _blames(error, name, failed.texts[name])] or shared
    changed = sum(not _same_text(failed.texts[name], later.texts[name]) for name in expected_to_stay)
    if a <= b and not changed:
        return SURE
    return LIKELY if (4 * changed < len(expected_to_stay) if shared else _reworded(a, b)) else NO


def _match_commands(failed: "_Input", later: "_Input", error: str) -> int:
    """A command is retried by running one of its main steps again, or something else to the same end."""
    if failed.roles["command"] == later.roles["command"]:
        return SAME
    goals, names, never_ran = _aim(failed, error)
    command = later.roles["command"].lower()
    is_named = never_ran or any(name in command for name in names)
    if not is_named and _overlap(failed.purpose, later.purpose) < 0.6:
        return NO  # which spares parsing most commands
    pairs = [(goal, step) for goal in goals for step in later.steps if goal.program == step.program]
    moved = not _covered(failed.folders, later.folders) and not _blames_place(error)
    if not moved and any(_same_step(*pair) for pair in pairs):
        return SURE
    same_action = any(goal.action == step.action for goal in goals for step in later.steps)
    if not same_action and _only_helps(failed, goals, later):
        return NO
    described = _overlap(failed.purpose, later.purpose)
    # What never ran may be rewritten freely. What ran and failed is retried only by the same action.
    rivals = [
        (goal, step) for goal in goals for step in later.steps if never_ran or goal.action == step.action
    ]
    written = 0 if moved else max((_likeness(*pair) for pair in rivals), default=0)
    if described >= 0.6:
        match = SURE if same_action and pairs and not moved else LIKELY
    elif failed.purpose and later.purpose:
        enough = 0.3 if same_action and goals[0].program not in _RANKS else 0.5
        match = MAYBE if (same_action and described >= enough) or written + described >= 1 else NO
    else:
        match = MAYBE if written >= 0.55 else NO
    return NO if match and _other_item(failed, later, failed.command_words, later.command_words) else match


@lru_cache(1)
def _aim(failed: "_Input", error: str) -> tuple[list["_Job"], set[str], bool]:
    """A failed command's main steps, the names by which another could run them, and whether it never ran."""
    goals = _main_steps(failed.steps, error)
    names = {name.lower() for goal in goals for name in (goal.program, goal.action[0])}
    names |= {name for name, meaning in _SYNONYMS.items() if not names.isdisjoint(meaning)}
    signs = r"unknown|unrecogni|usage:|not (support|found)|no (such|match)|denied|block|reject|approv"
    return goals, names, _refuses(error) or bool(re.search(signs, error[:ERROR_HEAD].lower()))


def _refuses(error: str) -> bool:
    """Whether the error faults the form of the input."""
    signs = r"invalid|unsupported|expected|must be|\bformat\b|\bparse\b|syntax"
    return bool(re.search(signs, error[:ERROR_HEAD].lower()))


def _blames(error: str, name: str, value: str) -> bool:
    """Whether the error names this argument, or quotes its value as an invalid one."""
    said = _words(error[:ERROR_HEAD])
    return bool(_words(name) & said) or (_refuses(error) and frozenset() < _words(value) <= said)


def _blames_place(error: str) -> bool:
    signs = r"not (be )?found|n[o']t exist|no such|cannot find|enoent|eisdir|directory|\b404\b|\b(path|url)"
    return not error or bool(re.search(signs, error[:ERROR_HEAD].lower()))


# The intent rule: what the arguments of a call are for.

# By the last word of the argument's name.
_ROLES = {
    word: role
    for role, words in {
        "command": "command commands cmd",
        "query": "pattern query regex q sql",
        "place": "path paths file files filename filepath url urls uri",
        "id": "id ids number key uuid sha",
        "action": "action method operation",
        "purpose": "description prompt explanation reason justification",
        "setting": "limit offset timeout ms seconds count size length depth mode format amount unit units "
        "password token secret",
    }.items()
    for word in words.split()
}
PATCHED_FILE = re.compile(r"(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ b/)(.+?)(?=\n|\\n)")
_SCHEMA = re.compile(r"(?i)information_schema|sqlite_master|pg_catalog|^\s*(pragma|describe|show tables)\b")
_NAMING = {"id", "number", "key", "name", "or"}
_MAKING_VERBS = {"create", "add", "new", "send", "post", "insert", "append"}
_CHECKING = {"check", "verify", "confirm"}
_LOOKING_VERBS = _CHECKING | {"get", "fetch", "find", "search", "show", "view", "read", "list", "inspect"}
_RUNNING_VERBS = _CHECKING | {"run", "test", "rerun", "re-run", "execute"}
_TRYING = {"try", "retry", "use", "using", "instead"}
_FILLER = {"a", "an", "the", "to", "of", "in", "on", "for", "with", "and", "or", "from", "if", "is", "it"}
_FILLER |= {"all", "again", "after", "via", "re", "run"} | _LOOKING_VERBS | _TRYING
_BOILERPLATE = {"http", "https", "www", "com", "org", "html", "select", "where", "test", "py", "ts", "js"}


class _Input:
    """A call's arguments as text, sorted by role. Each further view is made when it is first needed."""

    def __init__(self, tool: str, text: str) -> None:
        self.tool = tool
        try:
            arguments = json.loads(text)
            self.fields, self.command = list(_fields("", arguments, depth=0)), shell_command(text)
        except (ValueError, RecursionError):
            self.fields, self.command = list(_fields("", text, depth=0)), None
        self.roles = _joined((role, text) for _, role, text in self.fields)

    def has_clue(self, text: str) -> bool:
        text = text.lower()
        return any(clue in text for clue in self.clues)

    @cached_property
    def clues(self) -> set[str]:
        """A sure match holds one of these words, so that most distant calls need not be parsed."""
        if "place" in self.roles and "query" not in self.roles:
            places = (text.rstrip("/") for _, role, text in self.fields if role == "place")
            names = [_stem(re.split(r"[/\\]", place)[-1]) for place in places]
        elif "command" in self.roles:
            names = [clue for step in self.steps if step.rank > SCAFFOLD for clue in step.clues]
        else:
            names = []
        return {name.lower() if re.fullmatch(r"[\w.-]+", name, re.ASCII) else "" for name in names} or {""}

    @cached_property
    def texts(self) -> dict[str, str]:
        return _joined((name, text) for name, role, text in self.fields if role != "setting")

    @cached_property
    def places(self) -> list[str]:
        return [_path(text) for _, role, text in self.fields if role == "place"][:WINDOW]

    @cached_property
    def tables(self) -> Words:
        sql = self.roles.get("query", "").lstrip().lower()
        is_sql = sql.startswith(("select ", "select\n", "with "))
        return frozenset(re.findall(r"\bfrom\s+(?:\S+\.)?\W?(\w+)", sql) if is_sql else ())

    @cached_property
    def purpose(self) -> Words:
        return _roots(_words(self.roles.get("purpose", "")) - _FILLER)

    @property
    def tool_words(self) -> Words:
        return _words(self.tool.rpartition("__")[2])

    @cached_property
    def subjects(self) -> Words:
        """What the call acts on: the argument that the tool is named after, or else its ids."""
        names = [field for field in self.fields if field[1] in ("id", "") and field[2].count(" ") < 4]
        tool = self.tool_words if names else frozenset()
        named = [text for name, _, text in names if (noun := _words(name) - _NAMING) and noun <= tool]
        return frozenset(named or [text for _, role, text in names if role == "id"])

    @cached_property
    def change(self) -> tuple[frozenset[Hashable], frozenset[Hashable]]:
        return _phrases(self.roles.get("old", "")), _phrases(self.roles.get("new", ""))

    @cached_property
    def steps(self) -> list["_Job"]:
        steps = shell_steps(self.command or self.roles["command"])
        only_show = {step for step in steps if step.after == "|" or step.program == "echo"}
        kept = [step for step in steps if step.rank > SCAFFOLD or step not in only_show]
        return list(dict.fromkeys(map(_job, kept)))

    @cached_property
    def folders(self) -> Words:
        return frozenset(folder for step in self.steps if step.program == "cd" for folder in step.operands)

    @cached_property
    def command_words(self) -> Words:
        steps = [step for step in self.steps if step.rank > SCAFFOLD]
        scripts = [step.program for step in steps if "." in step.program]
        parts = [*scripts, *(name for step in steps for name in step.operands)]
        return _words(" ".join([*parts, *(folder.rpartition("/")[2] for folder in self.folders)]))


_read = lru_cache(2 * WINDOW)(_Input)


def _joined(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    texts = defaultdict(list)
    for key, text in pairs:
        texts[key].append(text)
    return {key: " ".join(parts) for key, parts in texts.items()}


def _fields(name: str, value: object, depth: int) -> Iterator[tuple[str, str, str]]:
    """The name, role and text of each value in an input. Switches and nulls say nothing of the intent."""
    if isinstance(value, dict):
        depth += len(value) > 1  # a lone key only wraps the arguments
        for key, item in value.items():
            yield from _fields(key, item, depth)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(name, item, depth)
    elif name in ("", "input", "patch", "diff") and (files := PATCHED_FILE.findall(str(value))):
        # A patch is an edit. Within a script, its line ends are escaped.
        lines = str(value).replace("\\n", "\n").splitlines()
        yield from (("path", "place", file) for file in files)
        for role, signs in {"old": (" ", "-"), "new": (" ", "+")}.items():
            yield role, role, "\n".join(line[1:] for line in lines if line.startswith(signs))
    elif value is not None and not isinstance(value, bool):
        yield name, _role(name, nested=depth > 1), str(value)


@lru_cache(1024)
def _role(name: str, nested: bool) -> str:
    parts: list[str] = [part.lower() for part in _WORD.findall(name)] or [""]
    if parts[0] in ("old", "new") and parts[-1] in ("string", "str", "text"):
        return parts[0]
    if name.startswith("-") or parts[0] in ("max", "api", "session", "tab"):
        return "setting"
    return "nested" if nested else _ROLES.get(parts[-1], "")


# The intent rule: what the steps of a shell command are for.

_SYNONYMS = {
    name: meaning.split()
    for meaning, names in {
        "python": "py",
        "python test": "pytest unittest",
        "npm": "pnpm yarn bun",
        "npm test": "vitest jest mocha",
        "mvn": "mvnw",
        "gradle": "gradlew",
        "docker compose": "docker-compose",
        "cd": "pushd set-location",
        "ls": "dir get-childitem",
        "cat": "type get-content",
        "grep": "rg egrep findstr select-string",
        "which": "where command get-command",
        "rm": "del remove-item",
    }.items()
    for name in names.split()
}
# Words that turn a program to another job: `ruff format` does not retry `ruff format --check`.
_MODE = re.compile(rf"[ :](?:--)?({_LOOKING_MODES}|check|fix|write|clean|abort)(?=[ ]|$|-formatted)")


class _Job(NamedTuple):
    clues: Words  # a sure match holds one: its subcommand, its name as written, or what it looks at
    program: str  # the same for synonyms
    subcommand: str
    modes: Words
    operands: Words
    rank: int

    @property
    def action(self) -> tuple[str, Words]:
        """The same for `make test` and `go test`."""
        return self.subcommand or self.program, self.modes


@lru_cache(2048)
def _job(step: Step) -> _Job:
    """A step without its flags, and under one name for all programs of its kind."""
    name = step.program.rstrip("0123456789.")
    program, *words = *_SYNONYMS.get(name.lower(), [name.lower()]), *step.words
    operands, first, after_flag = list(map(_path, step.writes if step.rank < WORK else ())), "", False
    for word in words[2:] if program == "git" and words[:1] == ["-C"] else words:
        is_flag = word.startswith("-")
        if not (is_flag or (word == "run" and program == "npm") or (after_flag and word.isdigit())):
            operands.append(_path(word))
            first = first or ("" if after_flag else word.partition(":")[0])
        after_flag = is_flag and "=" not in word
    if program == "sed" and step.rank == LOOK:  # its first operand only says which lines
        operands = operands[1:]
    if program in _RANKS:
        clue = max(re.findall(r"\w+", _tails(operands[:1])[:80]), key=len, default=name)
        return _Job(frozenset([clue]), program, "", frozenset(), frozenset(filter(None, operands)), step.rank)
    subcommand = first if first.replace("-", "").isalpha() else ""
    if (program, subcommand) == ("git", "commit"):  # the same commit under any message
        operands = [subcommand]
    modes = frozenset(_MODE.findall(" ".join(["", *(word for word in step.words if " " not in word)])))
    clues = frozenset([subcommand] if subcommand in step.words else [name, subcommand or name])
    return _Job(clues, program, subcommand, modes, frozenset(filter(None, operands)), step.rank)


def _main_steps(steps: list[_Job], error: str) -> list[_Job]:
    """What a failed command was for: its weightiest steps, from the one that signed the error ("ls: ...")."""
    lines = f"\n{error}"
    signed = next((n for n, step in enumerate(steps) if f"\n{step.program}: " in lines), None)
    rank = max((step.rank for step in steps[signed:]), default=WORK)
    weightiest = [step for step in steps[signed:] if step.rank == rank][-WINDOW:]
    return weightiest if signed is None else [*weightiest, steps[signed]]


def _same_step(goal: _Job, step: _Job) -> bool:
    """Whether a step of the same program does the goal's job on the same things, or on more or fewer."""
    a, b = goal.operands, step.operands
    if goal.rank < WORK:  # one way only, since `ls` of the folder above looks into a failure
        return goal.action == step.action and _covered(a, b, either_way=False)
    subcommands = {goal.subcommand, step.subcommand} - {""}
    if goal.modes != step.modes or (len(subcommands) == 2 and not subcommands <= a & b):
        return False
    # Tests chosen by name one time and by file the other cannot be told apart.
    by_file = {any("." in name or "/" in name for name in names) for names in (a, b)}
    return (goal.subcommand == step.subcommand == "test" and len(by_file) == 2) or _covered(a, b)


def _likeness(goal: _Job, step: _Job) -> float:
    """From 0 to 1, by their words. One operand in the place of another makes it a different job."""
    a, b = goal.operands, step.operands
    if goal.modes != step.modes or goal.program == "ls":  # `ls` of another folder looks into a failure
        return 0
    if goal.program != step.program and goal.rank != step.rank:
        return 0
    if len(a - b) == len(b - a) == 1 and not _revised(_tails(a - b), _tails(b - a)):
        return 0
    return _overlap(_words(f"{goal.program} {_tails(a)}"), _words(f"{step.program} {_tails(b)}"))


def _tails(operands: Iterable[str]) -> str:
    """The operands without their folders, which say little about a job."""
    return " ".join(name if " " in name else name.rpartition("/")[2] for name in operands)


def _only_helps(failed: _Input, goals: list[_Job], later: _Input) -> bool:
    """Whether a command looks into a failure or repairs its cause, by what it runs or says that it does."""
    steps = [step for step in later.steps if step.rank > SCAFFOLD and step.program not in ("ls", "which")]
    if any(map(_does_work, goals)) and not any(map(_does_work, steps)):
        return True
    descriptions = (call.roles.get("purpose", "").lower() for call in (failed, later))
    verbs = {word for text in descriptions for word in text.split()[:1]} - _TRYING
    return not steps or not (len(verbs) <= 1 or verbs <= _LOOKING_VERBS or verbs <= _RUNNING_VERBS)


def _does_work(step: _Job) -> bool:
    inline_script = step.program in ("python", "node") and not step.subcommand
    return step.rank == WORK and not inline_script


# The intent rule: likeness of words and names.

# Chinese and Japanese have no spaces, so each of their signs is a word.
_WORD = re.compile(r"[A-Z]?[a-z]+|\d+(?:[-.:]\d+)*|[A-Z]+(?![a-z])|[\u3040-\u9fff]|[^\W\d_]+")


@lru_cache(2048)
def _words(text: str) -> Words:
    once_each = " ".join(set(text.split()))  # which is quicker to search
    return frozenset(" ".join(_WORD.findall(once_each)).lower().split())


def _roots(words: Words) -> Words:
    return frozenset(word if word[0].isdigit() else word.removesuffix("s")[:5] for word in words)


def _phrases(text: str) -> frozenset[Hashable]:
    """Each three words or signs in a row, whatever the case, spacing, quotes and escapes."""
    text = text.lower().replace("\\n", " ").replace("\\t", " ")
    tokens = re.findall(r"""\w+|[^\w\s'"\\]+""", text)
    return frozenset(zip(tokens, tokens[1:], tokens[2:], strict=False)) or frozenset(tokens)


def _overlap(a: frozenset[Hashable], b: frozenset[Hashable]) -> float:
    """From 0 to 1: the cosine of two sets."""
    return len(a & b) / sqrt(len(a) * len(b)) if a and b else 0


def _renumbered(a: Words, b: Words) -> bool:
    """Whether one number took the place of another and nothing else changed."""
    return bool(a - b and b - a) and all(word[0].isdigit() for word in a ^ b)


def _reworded(a: Words, b: Words) -> bool:
    # A long text keeps fewer of its words when it is revised.
    enough = 0.4 if min(len(a), len(b)) > 30 else 0.55
    return _overlap(a, b) >= enough and not _renumbered(a, b)


def _revised(a: str, b: str) -> bool:
    """Whether two texts are loosely about the same thing, and not the same but for one word or number."""
    x, y = (
        {word for word in _words(text) if len(word.encode()) > 1} - _FILLER - _BOILERPLATE for text in (a, b)
    )
    swapped = [sum(not word[0].isdigit() for word in words) for words in (x - y, y - x)]
    # Any two long texts share some words.
    return max(swapped) > 1 and len(x & y) > max(0, 0.3 * sqrt(len(x) * len(y)) - 3)


def _other_item(failed: _Input, later: _Input, a: Words, b: Words) -> bool:
    """Whether `b` is the next of a list: another number, or another word that the description names too."""
    p, q = failed.purpose, later.purpose
    is_named = (p - q) & _roots(a - b) and (q - p) & _roots(b - a)
    return _renumbered(a, b) or (len(a ^ b) <= 8 and bool(is_named))


def _path(text: str) -> str:
    return text.lower().replace("\\", "/").rpartition("://")[2].strip("./~")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _respelt(a: str, b: str) -> bool:
    """Whether two names differ only by added words, or by a slip in a word. A changed number is no slip."""
    words_a, words_b = _words(a), _words(b)
    if not words_a or not words_b:
        return a == b
    if words_a <= words_b or words_b <= words_a:
        return True
    x, y = ("".join(sorted(words)) for words in (words_a - words_b, words_b - words_a))
    return len(x + y) < 100 and (x + y).isalpha() and Indel.normalized_similarity(x, y) > 0.8


def _covered(a: Words, b: Words, either_way: bool = True) -> bool:
    """Whether all that `a` names is in `b` too, perhaps corrected or narrowed; or the other way round."""
    if a <= b or (either_way and b <= a):
        return True
    if len(a - b) * len(b - a) > 100:
        return False

    def are_kin(x: str, y: str) -> bool:
        return _same_thing(x, y) or (either_way and _same_thing(y, x))

    is_kept = all(any(are_kin(x, y) for y in b - a) for x in a - b)
    return is_kept or (either_way and all(any(are_kin(x, y) for x in a - b) for y in b - a))


def _same_text(a: str, b: str) -> bool:
    is_prose = " " in a + b  # two addresses share most of their words, and are no rewording
    return a == b or (is_prose and _reworded(_words(a), _words(b))) or _respelt(a, b) or _reordered(a, b)


def _reordered(a: str, b: str) -> bool:
    """The same letters and numbers in another order, as with two swapped keys or a date's format."""
    return (
        len(a + b) < 100 and len({tuple(sorted(re.findall(r"\d+|[^\W_]", x.lower()))) for x in (a, b)}) == 1
    )


def _same_thing(a: str, b: str) -> bool:
    """Whether the operand `b` is `a` again, a part of it, or a correction."""
    if re.search("[ ,|]", a + b):  # a text or a list, which may be cut down
        return _reworded(_words(a), _words(b)) or (len(_words(b)) > 1 and _words(b) < _words(a))
    if b.startswith((f"{a}/", f"{a}:")):
        return True
    names = [name.rpartition("/")[2] for name in (a, b)]
    stems = names if ":" in "".join(names) else map(_stem, names)  # file.py::test_a is not file.py::test_b
    return _respelt(*stems) and not _renumbered(_words(a), _words(b))
