"""Parsers for account lists and count series in CSV, JSON and plain text files."""
