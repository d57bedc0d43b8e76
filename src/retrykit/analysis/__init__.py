"""Frames in, frames out. Nothing here reads a file or knows a log format."""
