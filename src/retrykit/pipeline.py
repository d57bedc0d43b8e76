"""The functions that run from files to tables or to a page, and so use every layer."""

import dataclasses
import os
import re
import warnings
from concurrent.futures import Executor
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from retrykit.frames import is_table
from retrykit.loading.facts import tabulate
from retrykit.loading.merging import merge
from retrykit.loading.outcomes import with_outcomes
from retrykit.loading.parallel import read_files
from retrykit.loading.sources import FilePath, Found, Source, find
from retrykit.loading.tabular import corpus_of
from retrykit.readers import read_text
from retrykit.readers.api.objects import as_json
from retrykit.storage import archives
from retrykit.tables import Corpus
from retrykit.tables.paths import common_folder, root_of
from retrykit.tables.user_tables import plain_name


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
    pattern, found = _compiled(error_pattern), find(sources)
    if found.archives:
        corpus, facts = archives.opened(found, pattern, executor)
    else:
        facts = read_files(found.files, executor)
        corpus = merge(facts, pattern)
    return _finished(corpus, found, infer_errors, facts.files)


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
    if isinstance(messages, Corpus) or is_table(messages):
        raise TypeError("Expected a list of messages: for a table, use rk.from_calls.")
    pattern = _compiled(error_pattern)
    log = read_text(as_json(messages))
    if not log.is_transcript and messages not in ([], ()):
        advice = "for files, use rk.load, and for another framework's messages, rk.from_calls"
        raise ValueError(f"Expected a list of messages, each with a role and content; {advice}.")
    return _finished(merge(tabulate([log]), pattern), Found(), infer_errors)


def from_calls(
    frame: Any, *, error_pattern: str | re.Pattern[str] | None = None, infer_errors: bool = False
) -> Corpus:
    """The corpus of any polars or pandas table with a row per call, in order.

    It needs `session_id` and `tool`. It uses `input`, `result`, `is_error`, `turn` and the other columns of
    `calls` where they are there, and keeps the rest. With no `turn`, each call is its own.

    >>> table = pl.DataFrame({"session_id": 7, "tool": "weather", "result": ["Error: no city", "Sunny"]})
    >>> rk.from_calls(table, error_pattern="^Error").calls.select("turn", "is_error", "error_text").rows()
    [(0, True, 'Error: no city'), (1, False, None)]
    """
    pattern, corpus = _compiled(error_pattern), corpus_of(frame)
    if pattern and {"result", "result_preview", "is_error"}.isdisjoint(map(plain_name, frame.columns)):
        raise ValueError("There is no text to find errors in: name the column of results `result`.")
    corpus = dataclasses.replace(corpus, calls=with_outcomes(corpus.calls, pattern))
    return _finished(corpus, Found(), infer_errors)


def archive(
    folder: FilePath,
    *sources: Source,
    error_pattern: str | re.Pattern[str] | None = None,
    executor: Executor | None = None,
    infer_errors: bool = False,
) -> Corpus:
    """Bring the archive in `folder` up to date from `sources`, and return all that it holds.

    The arguments after `folder` are those of `load`, which also opens an archive. With no source, an
    archive is updated from all that it was ever given, and a new one from Claude Code's own folder. Only
    files that changed are read, and what a deleted or shortened file once held stays. `error_pattern` and
    `infer_errors` shape the corpus that is returned, never the archive.

    >>> folder = getfixture("tmp_path") / "archive"
    >>> rk.archive(folder, rk.datasets.path("mixed-tools")).calls.height
    56
    >>> rk.archive(folder, rk.datasets.path("parameter-shape")).calls.height
    74
    """
    pattern = _compiled(error_pattern)
    corpus, facts, found = archives.update(Path(folder).expanduser(), sources, executor)
    return _finished(merge(facts, pattern) if pattern else corpus, found, infer_errors, facts.files)


def report(
    path: str | os.PathLike[str],
    *sources: Source | Corpus,
    error_pattern: str | re.Pattern[str] | None = None,
    since: date | str | None = None,
) -> Path:
    """Write what to change first, and return where it is: a page, or Markdown if `path` ends in .md.

    The sources are those of `load`, with `infer_errors=True`; or pass one corpus, which is taken as it is.
    With `since`, a date or a version, it opens with what became of the changes that it would have named then.

    >>> rk.report("report.html", "~/.claude/projects", since="2026-08-03")  # doctest: +SKIP
    """
    from retrykit.analysis.stats.sides import is_after
    from retrykit.analysis.summary import summarise
    from retrykit.briefing import made_up
    from retrykit.views.report import as_agent_brief, as_page

    file = Path(path).expanduser()
    if file.suffix.lower() not in (".html", ".htm", ".md") or file.is_dir():  # it may be a transcript
        raise ValueError(f'Name the page to write first, as "report.html" or "changes.md", not {file}.')
    if since is not None:
        is_after(since)  # refuses a wrong date before the load
    corpus = _corpus(sources, error_pattern)
    write = as_agent_brief if file.suffix.lower() == ".md" else as_page
    text = write(corpus, summarise(corpus, since=since), made_up(corpus))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")
    return file


def _corpus(sources: tuple[Any, ...], error_pattern: str | re.Pattern[str] | None) -> Corpus:
    if any(map(is_table, sources)):
        raise TypeError("A report needs a corpus, not a table: pass rk.from_calls(table).")
    if not any(isinstance(source, Corpus) for source in sources):
        return load(*sources, error_pattern=error_pattern, infer_errors=True)
    if len(sources) > 1 or error_pattern is not None:
        raise ValueError("A corpus is reported as it is: pass it alone, with no error_pattern.")
    return sources[0]  # type: ignore[no-any-return]


def _compiled(error_pattern: str | re.Pattern[str] | None) -> re.Pattern[str] | None:
    if error_pattern == "":
        raise ValueError('An empty error_pattern matches every result: give one such as "^Error", or None.')
    try:
        return None if error_pattern is None else re.compile(error_pattern)
    except (re.error, TypeError) as error:
        raise ValueError(f'error_pattern is a regular expression, such as "^Error": {error}.') from None


def _finished(corpus: Corpus, found: Found, infer_errors: bool, files: pl.DataFrame | None = None) -> Corpus:
    """Adds what no archive keeps: problems with the sources, inferred errors and the folder loaded."""
    corpus = dataclasses.replace(corpus, problems=_problems(corpus, files, found))
    if infer_errors:
        from retrykit.analysis.unflagged import with_inferred_errors

        corpus = dataclasses.replace(corpus, calls=with_inferred_errors(corpus.calls))
    if found.folders and corpus.logged is not None:
        root = common_folder([*found.folders, *filter(None, [root_of(corpus)])])
        corpus = dataclasses.replace(corpus, logged=corpus.logged.with_columns(root=pl.lit(root)))
    return corpus


def _problems(corpus: Corpus, files: pl.DataFrame | None, found: Found) -> pl.DataFrame:
    """The problems, and what was wrong with the sources themselves, with one warning for them all."""
    others: set[str] = set()
    if files is not None and corpus.logged is not None:
        found.require_transcripts(files)
        others = set(files.filter(~pl.col("is_transcript"))["path"]) - set(corpus.logged["path"])
    reasons = found.unreachable | dict.fromkeys(
        others.intersection(found.named), "not a transcript in a known format"
    )
    rows = pl.DataFrame(
        [(path, None, why) for path, why in reasons.items()], corpus.problems.schema, orient="row"
    )
    problems = pl.concat([corpus.problems, rows]).sort(corpus.problems.columns)
    if problems.height:
        path, line, reason = problems.row(0)
        where = f"{path or 'the messages'}{'' if line is None else f', line {line}'}"
        warnings.warn(
            f"{problems.height:,} of the lines or files could not be read: see corpus.problems. "
            f"The first is {where}: {reason}.",
            stacklevel=4,
        )
    return problems
