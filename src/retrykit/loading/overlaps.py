"""Finds the copies that one file cannot show, and gives them the keys of their originals."""

import polars as pl

from retrykit.loading.facts import Facts
from retrykit.readers import expressions


def with_shared_keys(facts: Facts) -> Facts:
    if facts.calls.select(expressions.IN_CHAT_LOG.any()).item():
        for copied_turns in (_repeated_requests, _responses_saved_apart, _shortened_requests):
            facts = _renamed(facts, copied_turns(facts))
    return _with_transcripts_keys(facts)


def _first_chat_calls(facts: Facts) -> pl.LazyFrame:
    """Each turn's first call in the chat logs, with the columns of its part."""
    calls = facts.calls.lazy().filter(expressions.IN_CHAT_LOG)
    first = calls.unique(["part", "turn_key"], keep="first", maintain_order=True)
    return first.join(facts.parts.lazy(), on="part", maintain_order="left")


def _repeated_requests(facts: Facts) -> pl.LazyFrame:
    """Chat logs in several files are one conversation if they agree up to a first call with a random id.

    The id alone is not enough: in real evaluations, separate conversations share such ids.
    """
    turns = facts.turns.lazy().select("part", "history", turn_key="key").drop_nulls()
    same_start = "history", "occurrence"  # equal conversations in one file stay separate
    return (
        _first_chat_calls(facts)
        .filter(pl.col("part").is_first_distinct(), expressions.HAS_RANDOM_ID)
        .join(turns, on=["part", "turn_key"])
        .sort("path", "part")
        .with_columns(occurrence=pl.int_range(pl.len()).over("path", "modified", "history"))
        .filter(pl.col("path").n_unique().over(same_start) > 1)
        .select("part", pl.col("session_id").first().over(same_start))
        .join(turns, on="part")
        .select("part", "turn_key", "session_id", new_key=pl.col("session_id") + " " + pl.col("history"))
    )


def _responses_saved_apart(facts: Facts) -> pl.LazyFrame:
    """A response that is alone in its file is the turn that a later request repeats."""
    calls, is_alone = _first_chat_calls(facts).filter(expressions.HAS_RANDOM_ID), pl.col("records") == 1
    repeated = calls.filter(~is_alone).select("call_id", "tool", "input", "session_id", new_key="turn_key")
    alone = calls.filter(is_alone).select("call_id", "tool", "input", "part", "turn_key")
    return alone.join(repeated, on=["call_id", "tool", "input"]).drop("call_id", "tool", "input")


def _shortened_requests(facts: Facts) -> pl.LazyFrame:
    """A request that has dropped old messages opens in the middle of another file's conversation.

    Their histories differ, so each turn is known by the latest call, and by how many turns ago that was.
    """
    call_id, part = pl.col("call_id"), pl.col("part")
    has_one_meaning = pl.struct("tool", "input").n_unique().over(call_id) == 1
    is_trusted = expressions.HAS_RANDOM_ID & has_one_meaning & pl.struct(part, call_id).is_unique()
    calls = _first_chat_calls(facts).with_columns(trusted=is_trusted).filter(pl.all("trusted").over(part))
    turns = (
        facts.turns.lazy()
        .select(part, "new_prompts", turn_key="key")
        .join(facts.parts.lazy().select(part, "session_id", "path", "records"), "part", maintain_order="left")
        .join(calls.select(part, "turn_key", call_id), ["part", "turn_key"], "left", maintain_order="left")
        .filter(part.is_in(calls.select(part).collect().to_series().implode()))
        .with_columns(made=call_id.cum_count().over(part), prompts=pl.col("new_prompts").cum_sum().over(part))
        .collect()
    )
    opening = turns.filter(pl.col("made") == 1, pl.col("records") > 1)
    links = opening.join(turns, on="call_id", suffix="_earlier").filter(
        pl.col("path") != pl.col("path_earlier"),
        (pl.col("made_earlier") > 1) | ((pl.col("prompts") == 0) & (pl.col("prompts_earlier") > 0)),
    )
    sessions = _first_sessions(links.select("session_id", "session_id_earlier").unique().rows())
    latest = call_id.forward_fill().over(part)
    # The turns before a shortened request's first call are in the earlier one: they get that call's key.
    first = pl.when(part.is_in(links["part"].implode())).then(call_id.backward_fill().over(part))
    since = pl.int_range(pl.len()).over(part, "made")
    mark = pl.coalesce(pl.format("{} {}", latest, since), first + " 0", since.cast(pl.String))
    session = pl.col("session_id").replace(sessions)
    linked = turns.lazy().filter(pl.col("session_id").is_in(list(sessions)))
    return linked.select(part, "turn_key", session, new_key=session + " " + mark)


def _first_sessions(links: list[tuple[str, str]]) -> dict[str, str]:
    """For each session in these (later, earlier) pairs, the one that its chain starts with."""
    firsts = {session: session for link in links for session in link}

    def first(session: str) -> str:
        while (earlier := firsts[session]) != session:
            firsts[session] = session = firsts[earlier]
        return session

    for later, earlier in sorted(links):
        firsts[first(later)] = first(earlier)
    return {session: first(session) for session in firsts}


def _renamed(facts: Facts, copies: pl.LazyFrame) -> Facts:
    """`copies` has a `new_key` and a `session_id` for a `turn_key` in a `part`."""
    names = copies.sort("new_key").unique(["part", "turn_key"], keep="first").collect()
    if names.is_empty():
        return facts
    sessions = dict(names.select("part", "session_id").iter_rows())
    session = pl.col("part").replace_strict(sessions, default=None)
    key, new_key, keys = pl.col("key"), pl.col("new_key"), names.drop("session_id")
    turns = facts.turns.join(keys.rename({"turn_key": "key"}), ["part", "key"], "left", maintain_order="left")
    calls = facts.calls.join(keys, ["part", "turn_key"], "left", maintain_order="left")
    turns = turns.with_columns(key=pl.coalesce(new_key, key))
    calls = calls.with_columns(
        key=pl.coalesce(new_key + key.str.strip_prefix(pl.col("turn_key")), key),
        turn_key=pl.coalesce(new_key, "turn_key"),
    )
    ids = (pl.coalesce(session, name).alias(name) for name in ("session_id", "thread_id"))
    return facts._replace(
        parts=facts.parts.with_columns(ids),
        turns=turns.with_columns(_from_any_copy("at"), _from_any_copy("model")).drop("new_key"),
        calls=calls.with_columns(_from_any_copy("called_at")).drop("new_key"),
    )


def _from_any_copy(name: str) -> pl.Expr:
    """Only the file that has the whole response knows its time and its model."""
    return pl.col(name).fill_null(pl.col(name).first(ignore_nulls=True).over("key"))


def _with_transcripts_keys(facts: Facts) -> Facts:
    """A call that an API log or spans repeat is the transcript's, and so is the talk around it."""
    logged = facts.calls.lazy().filter(
        expressions.IN_API_LOG | expressions.IN_SPANS, expressions.HAS_ANTHROPIC_ID
    )
    written = facts.calls.lazy().filter(expressions.IN_TRANSCRIPT)
    same = (
        logged.join(written, on=["call_id", "tool"], suffix="_new")
        .filter(expressions.HAS_RANDOM_ID | (pl.col("input") == pl.col("input_new")))
        .select("key", "key_new", "turn_key", "turn_key_new")
        .sort("key_new")
        .collect()
    )
    if same.is_empty():
        return facts

    def renamed(column: str, old: str) -> pl.Expr:
        names = same.unique(old, keep="first")
        return pl.col(column).replace(names[old], names[f"{old}_new"])

    has_calls = pl.col("key").is_in(facts.calls["turn_key"].implode())
    is_copy = pl.when(has_calls).then(pl.col("key").is_in(same["turn_key"].implode()))
    follows_copy = is_copy.forward_fill().backward_fill().over("part").fill_null(False)
    return facts._replace(
        calls=facts.calls.with_columns(renamed("key", "key"), renamed("turn_key", "turn_key")),
        turns=facts.turns.filter(has_calls | ~follows_copy).with_columns(renamed("key", "turn_key")),
    )


def split_traces(facts: Facts) -> pl.DataFrame:
    """A problem for each file that has only some of a trace: turns are worked out file by file."""
    parts = facts.parts.lazy().filter(expressions.IN_SPANS)
    steps = pl.concat(table.lazy().select("part", "key") for table in (facts.turns, facts.calls))
    count, trace = pl.col("key").n_unique(), expressions.TRACE
    partial = steps.join(parts, on="part").filter(count.over(trace, "path") < count.over(trace))
    reason = "part of a trace is in another file, so its turns and session may be wrong: join the files"
    return partial.select("path", line=pl.lit(None, pl.Int64), reason=pl.lit(reason)).unique().collect()
