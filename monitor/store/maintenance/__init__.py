"""Retention, deletion, renaming and disk space."""
