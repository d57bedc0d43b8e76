"""Claude Code's transcripts and its stream-json output."""
