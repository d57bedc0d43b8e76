"""Logs of the Anthropic and OpenAI APIs."""
