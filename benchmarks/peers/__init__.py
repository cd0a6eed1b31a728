"""The other libraries. Each is imported on first use, so that a missing one is only a gap in a table."""
