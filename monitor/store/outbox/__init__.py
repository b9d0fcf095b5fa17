"""Stored notices and their delivery state."""
