"""Summaries of single watches, and scheduled digests across watches."""
