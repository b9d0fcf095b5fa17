"""Decides which queries can be batched, and combines them into one search. Uses no database."""
