"""Errors that make a database unusable."""

from monitor.errors import TweetwatchError


class DatabaseNotFoundError(TweetwatchError):
    """The SQLite file does not exist, and the command does not create it."""


class SupersededError(TweetwatchError):
    """Another daemon holds the lease, or the file was replaced, so this process must not write."""


class FileLostError(SupersededError):
    """The open SQLite file is no longer the file at its path."""
