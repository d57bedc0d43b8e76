"""What a card shows beside a cause: its kind of failure, whom it reaches, when it struck, and some cases."""

import re
from typing import Any

import polars as pl

from retrykit.analysis.arguments import WAS_STOPPED, as_polars, classified, marked
from retrykit.analysis.causes.what_worked import with_working_retries
from retrykit.analysis.episodes import episode_attempts
from retrykit.analysis.masking.hiding import with_thread_secrets
from retrykit.analysis.masking.shown import shown
from retrykit.errors import MARKUP, unwrapped
from retrykit.frames import Frame, as_table
from retrykit.tables import Corpus
from retrykit.tables.paths import relative, root_of

KIND = (
    pl.when("is_fault")
    .then(pl.lit("fault"))
    .when(WAS_STOPPED, error_class="blocked")
    .then(pl.lit("refusal"))
    .when(WAS_STOPPED)
    .then(pl.lit("interruption"))
    .when("is_error")
    .then(pl.lit("failed check"))
    .alias("kind")
)
IS_INFERRED = pl.any_horizontal(False, pl.col("^error_source$").eq_missing("inferred"))
CASES, PERIODS = 3, 30
_SHORT_ERROR, _ERROR_LINES = 300, 3
_CALL, _RETRY, _EPISODE = (["thread_id", name] for name in ("seq", "retry_seq", "episode"))
_TEXTS = ["input", "error_text", "working_input"]
_BETWEEN = pl.col("retry_seq") - pl.col("seq") - 1


def with_evidence(corpus: Corpus, calls: Frame, causes: Frame) -> pl.DataFrame:
    """These rows of `causes` with what the `calls` of `mark_causes` show of each, unless they have it.

    `kind` is null if a cause has several. `timeline` counts its failures in equal periods of the whole log.
    """
    causes = as_table(causes, ["cause"], "the result of rk.causes")
    if "cases" in causes:
        return causes
    calls = marked(classified(as_polars(calls, needs=["cause"])))
    at = pl.coalesce("called_at", "returned_at").dt.epoch("s")
    period = ((at - at.min()) * PERIODS // (at.max() - at.min() + 1)).alias("period")
    failures = calls.with_columns(period).filter(pl.col("cause").is_in(causes["cause"].implode()))
    facts = failures.group_by("cause").agg(
        kind=pl.when(KIND.n_unique() == 1).then(KIND.first()),
        inferred=IS_INFERRED.sum(),
        in_subagents=pl.count("agent_id"),
        timeline=pl.concat_list((pl.col("period") == number).sum() for number in range(PERIODS)),
    )
    cases = _cases(calls, failures, root_of(corpus))
    return (
        causes.drop("inferred", strict=False)
        .join(facts, on="cause", how="left", maintain_order="left")
        .join(cases, on="cause", how="left", maintain_order="left")
        .with_columns(all_sessions=calls["session_id"].n_unique())
    )


def _cases(calls: pl.DataFrame, failures: pl.DataFrame, root: str) -> pl.DataFrame:
    """A list of `cases` for each cause, fit to show. Each has its working retry and the call before."""
    chosen = _clearest(calls, failures)
    rows = _shown_episodes(calls, chosen, root)
    previous = rows.select("thread_id", retry_seq=pl.col("seq") + 1, previous=pl.struct("tool", "input"))
    cases = chosen.join(rows, on=_CALL, maintain_order="left")
    for part in (_working(rows), previous):
        cases = cases.join(part, on=_RETRY, how="left", maintain_order="left")
    case = pl.struct(
        *("path", "line", "tool", "input", "working_tool", "working_input", "is_same"),
        previous=pl.when("is_same", _BETWEEN > 0).then("previous"),
        session_id=pl.when("shares_its_file").then("session_id"),
        calls_between=_BETWEEN,
        is_inferred=IS_INFERRED,
        error=pl.Series(map(_telling_lines, cases.iter_rows(named=True)), dtype=pl.String),
    )
    return cases.select("cause", cases=case).group_by("cause").agg("cases")


def _shown_episodes(calls: pl.DataFrame, chosen: pl.DataFrame, root: str) -> pl.DataFrame:
    """The episodes of the chosen calls, masked together with the call just before each chosen retry."""
    threads = calls.filter(pl.col("thread_id").is_in(chosen["thread_id"].implode()))
    attempts = episode_attempts(threads).select(*_EPISODE, "seq", "retry_seq")
    own = attempts.join(chosen, on=_CALL, how="semi")
    wanted = pl.concat(
        [attempts.join(own, on=_EPISODE, how="semi"), own.with_columns(seq=pl.col("retry_seq") - 1)]
    )
    wanted = wanted.drop("retry_seq").unique(_CALL, keep="first")
    rows = threads.drop("cause", "retry_seq", "episode", strict=False).join(wanted, on=_CALL)
    errors = pl.Series([unwrapped(text or "") for text in rows["error_text"]], dtype=pl.String)
    rows = rows.with_columns(relative(root), error_text=errors.str.replace_all(MARKUP, ""))
    masked = shown(with_thread_secrets(rows, threads))
    return masked.with_columns(rows["thread_id"])  # a key, which is never shown


def _clearest(calls: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """Short cases whose retry soon worked with little changed, from as many sessions as there are."""
    failed, error, retry = (pl.col(name).str.len_chars().cast(pl.Int64) for name in _TEXTS)
    of_retry = 2 * (retry - failed).abs() + 30 * _BETWEEN
    effort = failed.fill_null(0) + error.fill_null(0).clip(upper_bound=600) / 3 + of_retry.fill_null(800)
    effort += 300 * IS_INFERRED  # less was kept of its error
    sure = with_working_retries(failures, calls.filter(~pl.col("is_error"))).select(*_CALL, "working_input")
    ordered = failures.join(sure, on=_CALL, how="left").sort(effort, *_CALL)
    ordered = ordered.sort(pl.int_range(pl.len()).over("cause", "session_id"), maintain_order=True)
    files = calls.group_by("path").agg(shares_its_file=pl.n_unique("session_id") > 1)
    chosen = ordered.filter(pl.int_range(pl.len()).over("cause") < CASES)
    chosen = chosen.join(files, on="path", nulls_equal=True, maintain_order="left")
    is_same = (pl.col("input") == pl.col("working_input")).alias("is_same")  # masking may make them so
    working_seq = pl.when(pl.col("working_input").is_not_null()).then("retry_seq")
    return chosen.select(*_CALL, working_seq, "cause", "shares_its_file", is_same)


def _working(calls: pl.DataFrame) -> pl.DataFrame:
    worked = calls.filter(~pl.col("is_error"))
    return worked.select("thread_id", retry_seq="seq", working_tool="tool", working_input="input")


def _telling_lines(failure: dict[str, Any]) -> str:
    """A short error whole. Of a long one, the line most like its signature, and any that continue that."""
    lines = [line.rstrip() for line in failure["error_text"].splitlines() if line.strip(" \t^~")]
    if len(lines) <= _ERROR_LINES and sum(map(len, lines)) <= _SHORT_ERROR:
        return "\n".join(lines)
    signed = _words(failure["error_signature"] or "")
    likeness = [len(signed & _words(line)) / (1 + len(signed | _words(line))) for line in lines]
    start = likeness.index(max(likeness))
    end = start + 1
    while end < min(len(lines), start + _ERROR_LINES) and (
        lines[end][0].isspace() or lines[end - 1][-1] in ":{["
    ):
        end += 1
    text = "\n".join(lines[start:end]).strip()
    has_more = len(text) > _SHORT_ERROR or end < len(lines)
    return ("… " if start else "") + text[:_SHORT_ERROR] + (" …" if has_more else "")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower()))
