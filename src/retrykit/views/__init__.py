"""Wording and HTML, masked and escaped. Every number comes from a frame of the analysis."""
