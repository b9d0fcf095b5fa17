"""Stored posts and matches: writing, searching, counting and ranking them."""
