"""Too much for the model to read."""

import polars as pl

from retrykit.analysis.costs.timing import context_tokens
from retrykit.symptoms.history import History, findings, first_of_each, quoted
from retrykit.tables.schema import LOGGED, dtypes

_USUAL_WINDOW, _LONG_WINDOW = 200_000, 1_000_000
_CUT = r"(?:truncated|clipped)"
_BRACKETED = rf"[\[(<](?:[A-Za-z0-9 ,.:]{{0,40}} )?{_CUT}[^\n\])>]*[\])>]"
_SENTENCE = (
    rf"(?:[a-z]+:? ){{0,2}}(?:output|results?|content|response|text|list|rows) (?:[a-z]+ ){{0,2}}{_CUT}\b.*"
    rf"|(?:warning: )?{_CUT}(?: (?:to|at|after) [0-9]| output).*|showing (?:only )?(?:the )?first [0-9].*"
)
# Where a tool puts such a notice; in running text the word means nothing. The group is the notice.
_NOTICES = (
    r"\A<persisted-output>\s+(Output too large \([^)]*\))",
    rf"(?im)^(?:<[a-z-]+>)?[. …]*({_BRACKETED})",
    rf"(?i)({_BRACKETED}|(?:\.\.\.|…) ?(?:output )?{_CUT})[. …\s]*\z",
    rf"(?:\.\.\.|…) ?([0-9]+ [a-z]+ {_CUT}|\({_CUT}, [0-9]+ [a-z]+)",
    rf"(?i)\A[^a-z0-9/#\n]{{0,6}}({_SENTENCE})",
    rf"(?i)(?:\n|\.\.\.|…)(?:<[a-z-]+>)?[^a-z0-9/#\n]{{0,6}}({_SENTENCE})\s*(?:\n.*)?\z",
    r'(?s)\A\{.*("(?:is_)?truncated": ?true)',
)


def huge_result(history: History) -> pl.DataFrame:
    """A result is large enough to crowd out the rest."""
    # What a server tool returns is mostly encrypted, so its size says little.
    rows = history.own_calls.filter(pl.col("result_bytes") >= history.limits.huge_bytes, ~pl.col("is_hosted"))
    return findings(
        first_of_each(rows.sort("result_bytes", descending=True, maintain_order=True), "tool"),
        pl.format("{} bytes came back from {}", "result_bytes", quoted("input")),
        "Page or summarise large results, and say how much more there is.",
    )


def truncated_result(history: History) -> pl.DataFrame:
    """A result says that part of it was cut."""
    text = pl.coalesce("suspect_text", "error_text", "result_preview")
    rows = (
        history.own_calls.filter(text.str.contains(f"(?i){_CUT}|<persisted-output>|showing .*first"))
        .with_columns(notice=pl.coalesce(text.str.extract(notice) for notice in _NOTICES))
        .drop_nulls("notice")
    )
    return findings(
        first_of_each(rows, "tool"),
        pl.format("'{}' in the result of {}", quoted("notice"), quoted("input")),
        "The answer may be in the part that was cut: offer a filter or paging, and put what matters first.",
    )


def context_full(history: History) -> pl.DataFrame:
    """The input of a turn comes close to what its model can take."""
    tokens, window = pl.col("tokens"), pl.col("window")
    # The usage of a turn with server tools adds up several requests.
    turns = (
        history.turns.join(
            history.calls.filter(pl.col("is_hosted")),
            on=["thread_id", "turn"],
            how="anti",
            maintain_order="left",
        )
        .with_columns(tokens=context_tokens())
        .drop_nulls("tokens")
    )
    if history.limits.context_limit is None:
        windows = {model: _window(model) for model in turns["model"].drop_nulls().unique()}
        listed = pl.col("model").replace_strict(windows, default=None, return_dtype=pl.Int64)
        usual = listed.fill_null(_USUAL_WINDOW)
        outgrew = tokens.max().over("thread_id", "model") > usual  # so it ran with the long window
        guessed = pl.when(outgrew).then(pl.max_horizontal(usual, _LONG_WINDOW)).otherwise(usual)
        limit = pl.coalesce("stated_window", guessed)
    else:
        limit = pl.lit(history.limits.context_limit)
    rows = turns.with_columns(window=limit).filter(tokens >= history.limits.context_share * window)
    return findings(
        first_of_each(rows.sort("tokens", descending=True, maintain_order=True)),
        pl.format("Turn {} read {} tokens, of a limit taken to be {}", "turn", tokens, window),
        "Clear old results, compact, or let a subagent read. If the limit is wrong, set context_limit.",
    )


def with_stated_window(turns: pl.DataFrame, logged: pl.DataFrame | None) -> pl.DataFrame:
    """`turns` with the context limit that the log states. Codex's is well below the model's own."""
    sessions = pl.DataFrame(schema=dtypes(LOGGED)) if logged is None else logged
    window = pl.col("fields").str.json_path_match("$.model_context_window").cast(pl.Int64, strict=False)
    windows = sessions.select("session_id", stated_window=window)
    return turns.join(windows, on="session_id", how="left", maintain_order="left")


def _window(model: str) -> int | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, None, None)[1].context_window
    except LookupError:
        return None


def repeated_compaction(history: History) -> pl.DataFrame:
    """One thread is compacted again and again, and loses detail each time."""
    rows = history.turns.filter("after_compaction").with_columns(last=pl.col("turn").last().over("thread_id"))
    return findings(
        first_of_each(rows).filter(pl.col("count") >= history.limits.compactions),
        pl.format("Compacted {} times between turns {} and {}", "count", "turn", "last"),
        "Find what fills the context, split the task, and keep the goal in a file that outlives compaction.",
    )
