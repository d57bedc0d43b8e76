"""Groups of failures that one change would remove, and that change."""
