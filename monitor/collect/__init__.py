"""Collects posts from the provider: search planning, polling, gap reading and attribution."""
