"""Every column of the three tables: its name, type and meaning."""

from typing import NamedTuple

import polars as pl


class Column(NamedTuple):
    dtype: pl.DataType
    meaning: str


TEXT, COUNT, FLAG, TIME = pl.String(), pl.Int64(), pl.Boolean(), pl.Datetime("us", "UTC")

_PLACE = {
    "path": Column(TEXT, "the file it was read from; null for messages in memory"),
    "line": Column(COUNT, "its first line there, from 1; in a one-document log, the message's number"),
}
_SESSION = {
    "project": Column(TEXT, "the repository that the session started in; its worktrees are one project"),
    "session_id": Column(TEXT, "the session, shared by the main agent and its subagents"),
    "thread_id": Column(TEXT, "one conversation that one model sees; the same on every load"),
}
_TURN = {
    "turn": Column(COUNT, "the place of the model's response in its thread, from 0"),
    "prompt": Column(COUNT, "how often the person had spoken in the thread; a subagent's task counts"),
}
_MODEL = {"model": Column(TEXT, "the model that responded")}

CALLS = {
    "format": Column(
        TEXT, "the log's [format](formats.md), such as `claude-code` or `codex`; `table` for `from_calls`"
    ),
    **_PLACE,
    "result_line": Column(COUNT, "the line of its result, which on rare occasions is in another file"),
    **_SESSION,
    "agent_id": Column(TEXT, "the subagent; null on the main thread"),
    "agent_type": Column(TEXT, "the kind of subagent, where the log says"),
    "parent_call_id": Column(TEXT, "the call that started the subagent, where the log says"),
    "seq": Column(COUNT, "its place in its thread, from 0; with `thread_id`, the key within one load"),
    "tool_seq": Column(COUNT, "its place among the thread's calls of the same tool, from 0"),
    **_TURN,
    "call_id": Column(TEXT, "the log's own id, which gateways reuse"),
    "tool": Column(TEXT, "the tool's name"),
    "server": Column(TEXT, "the MCP server or the API's toolset, if any"),
    "input": Column(TEXT, "the whole input, as JSON text"),
    "answered": Column(FLAG, "whether the log holds a result"),
    "is_error": Column(FLAG, "whether it failed; null with no result, or where the log cannot tell"),
    "error_text": Column(TEXT, "the error; of a long one, the first and last 2,000 characters"),
    "exit_code": Column(COUNT, "a failed command's exit code, where the log states it"),
    "denial": Column(TEXT, "the harness's own word for a refusal, such as `user-rejected`"),
    "result_preview": Column(TEXT, "the result; of a long one, the first and last 200 characters"),
    "result_bytes": Column(COUNT, "the size of the result's text in UTF-8; images count for nothing"),
    "result_hash": Column(TEXT, "a hash of the whole result, the same in every process and release"),
    "called_at": Column(TIME, "when the call was written"),
    "returned_at": Column(TIME, "when its result was written, after any wait for approval"),
    **_MODEL,
    "version": Column(TEXT, "the version of Claude Code or Codex"),
    "error_source": Column(TEXT, "how an error is known: `log`, `pattern` or `inferred`"),
    "suspect_text": Column(TEXT, "the lines of an unflagged result that might show a failure"),
    "caller": Column(TEXT, "the call whose script made this one; null when the model made it"),
    "rewound_at": Column(COUNT, "the `seq` of the first call after a rewind that hid it from the model"),
    "is_poll": Column(FLAG, "whether it only asks after work that is already running"),
    "is_hosted": Column(FLAG, "whether the API ran it itself, as it does a web search"),
    "asks_person": Column(FLAG, "whether its result is the person's answer, as to a question or a plan"),
    "cwd": Column(TEXT, "the folder that it started in, where the log says"),
    "sandbox": Column(TEXT, "the sandbox that held for it, such as `read-only`; null if none is known to"),
}

TURNS = {
    **_PLACE,
    **_SESSION,
    **_TURN,
    "prompted_at": Column(TIME, "when the person last spoke before it"),
    "requested_at": Column(TIME, "when the last thing that it answers came: a prompt, result or notice"),
    "at": Column(TIME, "when its last block was written"),
    **_MODEL,
    "stop_reason": Column(TEXT, "why it ended, in the API's words; null where the log does not say"),
    "calls": Column(COUNT, "how many tool calls it made"),
    "result_messages": Column(COUNT, "how many user messages held its results; Messages API logs only"),
    "after_compaction": Column(FLAG, "whether it is the first response since the context was compacted"),
    "input_tokens": Column(COUNT, "input tokens neither read from nor written to the cache"),
    "output_tokens": Column(COUNT, "output tokens; may be too low where `stop_reason` is null"),
    "cache_read_tokens": Column(COUNT, "input tokens read from the cache"),
    "cache_write_tokens": Column(COUNT, "input tokens written to the cache"),
    "cache_write_1h_tokens": Column(COUNT, "the part of `cache_write_tokens` that is kept for an hour"),
    "speed": Column(TEXT, "`fast` or `standard`, where the log says"),
    "service_tier": Column(TEXT, "such as `standard`, `batch` or `flex`, where the log says"),
    "iterations": Column(TEXT, "if it took several requests, the model and tokens of each, as a JSON list"),
    "last_input_tokens": Column(COUNT, "if it took several requests, all input of its model's last one"),
    "inference_geo": Column(TEXT, "where the model ran, such as `us` or `global`, where the log says"),
}

# What the logs say of each session. `Corpus.sessions` is built on it.
LOGGED = {
    "session_id": _SESSION["session_id"],
    "format": CALLS["format"],
    "path": Column(TEXT, "the file of its main thread"),
    "project": _SESSION["project"],
    "fields": Column(TEXT, "the plain fields that the log keeps beside the conversation, as a JSON object"),
}

PROBLEMS = {
    "path": Column(TEXT, "the file"),
    "line": Column(COUNT, "the line, from 1; null where the whole file is meant"),
    "reason": Column(TEXT, "what could not be read, and why"),
}


def dtypes(table: dict[str, Column]) -> pl.Schema:
    return pl.Schema({name: column.dtype for name, column in table.items()})


def with_all_columns(table: pl.DataFrame, columns: dict[str, Column]) -> pl.DataFrame:
    """These columns first, null where the table lacks them, and then its others."""
    return pl.concat([pl.DataFrame(schema=dtypes(columns)), table], how="diagonal_relaxed")
