"""Verifies that the provider's results are complete, and schedules rereads of what it omitted."""
