"""Rates, their intervals, and comparisons of two sets of calls."""
