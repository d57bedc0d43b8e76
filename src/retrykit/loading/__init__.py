"""Finds files, reads them side by side, pairs calls with results and drops copies."""
