import os
import shutil
import socket
import time
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[1]
# Shared, since each new client loads the CA certificates. Servers restart, so it keeps no socket.
HTTP_CLIENT = httpx.Client(headers={"Connection": "close"}, timeout=20, trust_env=False)


def find_program(name):
    """Return the path of the program `name`. If it is missing, skip the test, or fail in CI."""
    search_path = os.pathsep.join(
        [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin")))]
    )
    if program := shutil.which(name, path=search_path):
        return Path(program)
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=45):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.1)
    return result
