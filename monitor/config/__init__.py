"""Typed settings, secrets and config validation."""
