"""What ids, tool names and texts mean in any format that carries them, as expressions on the facts."""

import polars as pl

from retrykit.readers.api.blocks import API_IDS
from retrykit.readers.api.items import RANDOM_ID
from retrykit.readers.rows import EXIT_CODE

# Anthropic's ids are unique everywhere; a gateway's mean something only in their thread.
HAS_ANTHROPIC_ID = pl.col("call_id").str.contains(f"^(?:{'|'.join(API_IDS)})")
HAS_RANDOM_ID = pl.col("call_id").str.contains(RANDOM_ID.pattern)
IN_TRANSCRIPT = pl.col("format").is_in(["claude-code", "stream-json"])
IN_CHAT_LOG = pl.col("format") == "openai-chat"
IN_API_LOG = pl.col("format").is_in(["anthropic-messages", "openai-chat"])
SAVED_AS_LISTS = IN_API_LOG | pl.col("format").is_in(["openai-responses", "stream-json"])
IN_SPANS = pl.col("format") == "otel"
TRACE = pl.col("key").str.split(" ").list.first()  # of a turn in spans

_IS_HOSTED = pl.col("call_id").str.contains("^(?:srvtoolu|mcptoolu)_|^(?:ws|fs|ci|ig|mcp)_[0-9a-f]{16}")
_ASKS_PERSON = pl.col("tool").is_in(["AskUserQuestion", "ExitPlanMode", "request_user_input"])
AGENT_ASKED_FOR = pl.col("input").str.json_path_match("$.subagent_type")
_IS_POLLING_TOOL = pl.col("tool").is_in(["BashOutput", "TaskOutput", "AgentOutputTool", "BashOutputTool"])
STATED_EXIT_CODE = pl.col("error_text").str.extract(EXIT_CODE.pattern).cast(pl.Int64)
SERVER = pl.coalesce(pl.col("tool").str.extract("^mcp__(.*?)(?:__|$)"), "server").alias("server")

# A call's flags: as its log or table states them, or else by its id or its tool's name.
FLAGS = [
    pl.coalesce(f"^{name}$", usual).alias(name)
    for name, usual in {
        "is_poll": _IS_POLLING_TOOL,
        "is_hosted": _IS_HOSTED,
        "asks_person": _ASKS_PERSON,
    }.items()
]
