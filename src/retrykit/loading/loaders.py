"""Loads transcripts into a corpus."""

import dataclasses
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import polars as pl

from retrykit.loading.facts import concatenate, tabulate
from retrykit.loading.merging import merge
from retrykit.loading.parallel import read_files
from retrykit.loading.sources import Found, Source, find
from retrykit.readers import read_text
from retrykit.storage import store
from retrykit.storage.updating import combined, unread, updated
from retrykit.tables import Corpus
from retrykit.tables.paths import common_folder, root_of


def load(
    *sources: Source,
    error_pattern: str | re.Pattern[str] | None = None,
    executor: Executor | None = None,
    infer_errors: bool = False,
) -> Corpus:
    """Read transcripts into `calls`, a row per tool call, `turns` and `problems`.

    A source is a file, a folder, a glob or an archive; with none, Claude Code's own folder is read.
    Formats are recognised by content. In a log with no error flag, a result is an error if the regular
    expression `error_pattern` is found in it; without one its outcome is unknown. With
    `infer_errors`, a result whose text shows a failure is an error too, whatever its flag, and the rest are
    successes. A large load uses every core, or else the `concurrent.futures.Executor` given.

    >>> calls = rk.load(rk.datasets.path("parameter-shape")).calls
    >>> calls.filter("is_error").select("tool", "line", "result_line").rows()
    [('Read', 45, 46)]
    """
    pattern, found = compiled(error_pattern), find(sources)
    is_one_archive = len(found.archives) == 1 and not found.files and not pattern
    if is_one_archive and (corpus := store.read_corpus(found.archives[0])):
        return finished(corpus, concatenate([]).files, found, infer_errors)
    if found.archives:
        kept = combined([store.read_facts(archive) for archive in found.archives])
        facts = updated(kept, read_files(unread(found.files, kept), executor))
    else:
        facts = read_files(found.files, executor)
    return finished(merge(facts, pattern), facts.files, found, infer_errors)


def from_messages(
    messages: Any, *, error_pattern: str | re.Pattern[str] | None = None, infer_errors: bool = False
) -> Corpus:
    """The corpus of a conversation in memory, or of a list of them: dicts, or an SDK's own objects.

    Only whole responses carry tokens and stop reasons, so keep those rather than their content.

    >>> call = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Olso"}}
    >>> result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "No city", "is_error": True}
    >>> messages = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    >>> rk.from_messages(messages).calls.select("tool", "input", "error_text").rows()
    [('weather', '{"city":"Olso"}', 'No city')]
    """
    if isinstance(messages, Corpus) or hasattr(messages, "columns"):
        raise TypeError("Expected a list of messages: for a table, use rk.from_calls.")
    pattern = compiled(error_pattern)
    log = read_text(json.dumps(messages, default=_plain).encode())
    if not log.is_transcript and messages not in ([], ()):
        raise ValueError("Expected a list of messages, each with a role and content; for files, use rk.load.")
    facts = concatenate([tabulate([log])])
    return finished(merge(facts, pattern), facts.files, Found(), infer_errors)


def compiled(error_pattern: str | re.Pattern[str] | None) -> re.Pattern[str] | None:
    if error_pattern == "":
        raise ValueError('An empty error_pattern matches every result: give one such as "^Error", or None.')
    try:
        return None if error_pattern is None else re.compile(error_pattern)
    except (re.error, TypeError) as error:
        raise ValueError(f'error_pattern is a regular expression, such as "^Error": {error}.') from None


def finished(corpus: Corpus, files: pl.DataFrame, found: Found, infer_errors: bool) -> Corpus:
    """The corpus with what depends on this load, and so is in no archive."""
    corpus = dataclasses.replace(corpus, problems=_problems(corpus, files, found))
    if infer_errors:
        from retrykit.analysis.inference import with_inferred_errors

        corpus = dataclasses.replace(corpus, calls=with_inferred_errors(corpus.calls))
    if found.folders and corpus.logged is not None:
        root = common_folder([*found.folders, *filter(None, [root_of(corpus)])])
        corpus = dataclasses.replace(corpus, logged=corpus.logged.with_columns(root=pl.lit(root)))
    return corpus


def _problems(corpus: Corpus, files: pl.DataFrame, found: Found) -> pl.DataFrame:
    """The problems, and what was wrong with the sources themselves, with one warning for them all."""
    others = set(files.filter(~pl.col("is_transcript"))["path"])
    for where, paths in found.searched.items():
        if others.issuperset(paths):
            raise FileNotFoundError(f"No transcripts in {where}: for another format, see rk.from_calls.")
    reasons = found.unreachable | dict.fromkeys(
        others.intersection(found.named), "not a transcript in a known format"
    )
    rows = pl.DataFrame(
        [(path, None, why) for path, why in reasons.items()], corpus.problems.schema, orient="row"
    )
    problems = pl.concat([corpus.problems, rows]).sort(corpus.problems.columns)
    if problems.height:
        path, line, reason = problems.row(0)
        place = f"{path or 'the messages'}{'' if line is None else f', line {line}'}"
        warnings.warn(
            f"{problems.height:,} of the lines or files could not be read: see corpus.problems. "
            f"The first is {place}: {reason}.",
            stacklevel=4,
        )
    return problems


def _plain(value: Any) -> Any:
    """An SDK's object as the JSON that its API or command line would have written."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", warnings=False)
    if dataclasses.is_dataclass(value):  # the Agent SDK's: ToolUseBlock, AssistantMessage and so on
        kind, _, family = re.sub(r"\B(?=[A-Z])", "_", type(value).__name__).lower().rpartition("_")
        fields = {"type": kind, **vars(value)}
        if family != "message":
            return fields
        message = {**fields, "id": fields.get("message_id")} if "content" in fields else None
        return {"parent_tool_use_id": None, **fields.get("data", {}), **fields, "message": message}
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return dict(value) if isinstance(value, Mapping) else list(value)
    return str(value)
