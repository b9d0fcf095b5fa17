"""Spike detection and incidents."""
