"""What ids, tool names and texts mean in any format that carries them, as expressions on the facts."""

import polars as pl

from retrykit.readers.blocks import API_IDS
from retrykit.readers.rows import EXIT_CODE

# The API's ids are unique everywhere; a gateway's mean something only in their thread.
HAS_UNIQUE_ID = pl.col("call_id").str.contains(f"^(?:{'|'.join(API_IDS)})")
AGENT_ASKED_FOR = pl.col("input").str.json_path_match("$.subagent_type")
IS_POLLING_TOOL = pl.col("tool").is_in(["BashOutput", "TaskOutput", "AgentOutputTool", "BashOutputTool"])
STATED_EXIT_CODE = pl.col("error_text").str.extract(EXIT_CODE.pattern).cast(pl.Int64)
