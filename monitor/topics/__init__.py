"""Detects topics: terms whose use by distinct authors has jumped. It uses no model."""
