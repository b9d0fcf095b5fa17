"""Errors that are reported to the user as a message, without a traceback."""

from collections.abc import Callable
from typing import Any


class TweetwatchError(Exception):
    """A runtime error. The message names the cause and the remedy."""

    exit_code = 1


class InputError(TweetwatchError):
    """An invalid argument or file. Each element of `args` is one error message."""

    exit_code = 2

    def __str__(self) -> str:
        return "\n".join(self.args)


def parse_option[T](name: str, parse: Callable[..., T], *arguments: Any) -> T:
    """Return `parse(*arguments)`. A `ValueError` becomes an `InputError` prefixed with `name`."""
    try:
        return parse(*arguments)
    except ValueError as error:
        raise InputError(*(f"{name}: {message}" for message in error.args)) from None
