"""Metrics that are read from the database, and therefore persist across restarts."""
