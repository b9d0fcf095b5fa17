"""Timers, memory readings and temporary directories for the speed benchmarks."""

import itertools
import os
import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from testbed import programs
from testbed.cli_harness import COMMAND
from testbed.postgres import Postgres

ACME_WATCH = {"name": "acme", "query": "acme", "interval": "1m"}
# No budget throttles the polls, and no model call interrupts them.
UNTHROTTLED_CONFIG = {"budget": {"monthly_usd": 10**6}, "summary": {"enabled": False}}


class Usage(NamedTuple):
    seconds: float
    peak_mib: float


@contextmanager
def create_temporary_directory():
    """Yield a directory under the working directory, because /tmp can be a tmpfs."""
    with tempfile.TemporaryDirectory(dir=".") as directory:
        yield Path(directory).absolute()


@contextmanager
def open_database_urls(dialect):
    """Yield a function that creates a database of `dialect` and returns its URL."""
    if dialect == "sqlite":
        with create_temporary_directory() as directory:
            counter = itertools.count()
            yield lambda: f"sqlite:///{directory}/{next(counter)}.db"
    else:
        with Postgres(programs.find_program("initdb").parent) as server:
            yield server.create_database


def measure_seconds(function, repeat_count=1):
    """Return the mean duration of `repeat_count` calls of `function`."""
    started_at = time.perf_counter()
    for _ in range(repeat_count):
        function()
    return (time.perf_counter() - started_at) / repeat_count


def get_memory_mib(pid="self"):
    resident_pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def get_cpu_seconds(pid):
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def run_command(directory, command):
    """Run a tweetwatch `command` in a subprocess, discard its output, and return its `Usage`."""
    started_at = time.perf_counter()
    process = subprocess.Popen(
        [COMMAND, *shlex.split(command)],
        cwd=directory,
        env={},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    peak_mib = 0
    while process.poll() is None:
        peak_mib = max(peak_mib, get_memory_mib(process.pid))
        time.sleep(0.01)
    assert process.returncode == 0, command
    return Usage(seconds=time.perf_counter() - started_at, peak_mib=peak_mib)
