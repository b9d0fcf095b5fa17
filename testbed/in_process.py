"""Runs the `tweetwatch` command in this process, which saves a second of imports per command."""

import io
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir, contextmanager
from unittest.mock import patch

import pytest
import structlog
from sqlalchemy import Engine, event

from monitor import logs
from monitor.cli.main import main


def run_in_process(command, *, cwd, env, timeout):
    """Run `command` with empty stdin, and return its exit status and output as text.

    The working directory, environment, standard streams, logging configuration and registered
    secrets are restored afterwards. They are process-wide, so call this from the main thread only.
    """
    stdin, stdout, stderr = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8") for _ in range(3))
    with ExitStack() as stack:
        stack.callback(structlog.configure, **structlog.get_config())
        for context in (
            chdir(cwd),
            patch.dict(os.environ, env, clear=True),
            patch.multiple(sys, argv=command, stdin=stdin, stdout=stdout, stderr=stderr),
            patch.object(logs, "_secrets", set()),
            _dispose_engines_on_exit(),
            _fail_after(timeout),
        ):
            stack.enter_context(context)
        exit_status = 0
        try:
            main()
        except SystemExit as error:
            exit_status = error.code or 0
    return subprocess.CompletedProcess(command, exit_status, _read_text(stdout), _read_text(stderr))


def _read_text(stream):
    stream.seek(0)
    return stream.read()


@contextmanager
def _dispose_engines_on_exit():
    """Close the database connections that the end of a real process would close."""
    engines = set()

    def record_engine(connection):
        engines.add(connection.engine)

    event.listen(Engine, "engine_connect", record_engine)
    try:
        yield
    finally:
        event.remove(Engine, "engine_connect", record_engine)
        for engine in engines:
            engine.dispose()


@contextmanager
def _fail_after(timeout):
    previous_handler = signal.signal(
        signal.SIGALRM, lambda *_: pytest.fail(f"the command timed out after {timeout} s")
    )
    signal.alarm(timeout)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous_handler)
