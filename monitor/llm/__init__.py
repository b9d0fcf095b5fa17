"""Runs the language model through the Claude Agent SDK, sandboxed and within the budget."""
