"""The names that conventions and frameworks use in spans. Of several attributes, the first present counts."""

import re

# What a span is, by its `gen_ai.operation.name` or `openinference.span.kind`.
KINDS = {
    "tool": {"execute_tool", "TOOL"},
    "model": {"chat", "generate_content", "text_completion", "call_llm", "LLM"},
    "agent": {"invoke_agent", "AGENT"},
}
# Or by its own name or its tool's, which go first. A phase is one part of its parent's call.
KIND_OF_NAME = {
    "claude_code.llm_request": "model",
    "claude_code.tool": "tool",
    "claude_code.tool.blocked_on_user": "phase",
    "claude_code.tool.execution": "phase",
    "execute_tool (merged)": "summary",  # Google's ADK sums up parallel calls in a span of its own
    "(merged tools)": "summary",
}
# Searched for in `name=value` of the span's name and attributes, for a tool span of another convention.
LOOKS_LIKE_A_TOOL = re.compile(
    r"(?im)tool[._]?(?:call[._]?)?name=|(?:kind|type)=\"?tool\"?$|^name=(?:execute_tool|tools/call)\b"
)

FACTS = {
    "session": ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id"),
    "agent": ("gen_ai.agent.name", "agent.name"),
}
MODEL_FACTS = {
    "model": ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "model"),
    "stop_reason": ("gen_ai.response.finish_reasons", "llm.finish_reason", "stop_reason"),
    "speed": ("speed",),
    "context": ("llm_request.context",),
    "service_tier": (
        "openai.response.service_tier",
        "gen_ai.openai.response.service_tier",
        "anthropic.response.service_tier",
        "openai.request.service_tier",
        "gen_ai.openai.request.service_tier",
    ),
}
TOOL_FACTS = {
    "tool": ("gen_ai.tool.name", "tool.name", "tool_name"),
    "call_id": ("gen_ai.tool.call.id", "tool.id", "tool_use_id"),
    "mcp": ("mcp.method.name",),
    "mcp_session": ("mcp.session.id",),
    "input": (
        "gen_ai.tool.call.arguments",
        "gen_ai.tool.args",
        "tool_arguments",
        "input.value",
        "gcp.vertex.agent.tool_call_args",
    ),
    "result": (
        "gen_ai.tool.call.result",
        "gen_ai.output",
        "tool_response",
        "output.value",
        "gcp.vertex.agent.tool_response",
        "tool.output.output",  # an event's name, and then its attribute
        "tool.output.content",
    ),
}
# Claude Code records only some arguments, each as an attribute.
ARGUMENTS = {
    "full_command": "command",
    "file_path": "file_path",
    "skill_name": "skill",
    "subagent_type": "subagent_type",
}
DENIALS = {"user_reject": "user-rejected", "user_abort": "user-rejected", "hook": "hook"}

# Tokens go by what follows one of these prefixes, with `_` for a dot and `write` for `creation`.
USAGE = re.compile(r"(?:gen_ai\.usage|anthropic\.usage|llm\.token_count)\.(.+)")
TOKENS = {
    "input_tokens": ("input_tokens", "prompt_tokens", "prompt"),
    "output_tokens": ("output_tokens", "completion_tokens", "completion"),
    "cached_input_tokens": (
        "cache_read_input_tokens",
        "cache_read_tokens",
        "cached_input_tokens",
        "cached_tokens",
        "details_cache_read_tokens",
        "details_cache_read_input_tokens",
        "input_tokens_cached",
        "prompt_details_cache_read",
    ),
    "cache_write_input_tokens": (
        "cache_write_input_tokens",
        "cache_write_tokens",
        "details_cache_write_tokens",
        "details_cache_write_input_tokens",
        "input_tokens_cache_write",
        "prompt_details_cache_write",
    ),
    "cache_write_1h_tokens": ("cache_write_ephemeral_1h_input_tokens",),
}

# Exceptions by which LangGraph, pydantic-ai and Strands pause a run or hand it on. They are no failures.
PAUSES = re.compile(
    r"(?:\w+\.)*(?:GraphInterrupt|NodeInterrupt|ParentCommand|ApprovalRequired|CallDeferred|InterruptException)\b"
)
