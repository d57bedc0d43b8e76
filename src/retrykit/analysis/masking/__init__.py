"""Hides credentials and personal details in whatever is shown."""
