"""Errors for a SQLite file or directory that the user cannot write to."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from monitor.errors import TweetwatchError
from monitor.store.db.database import Database
from monitor.store.db.lease import create_lease
from monitor.store.state.stored_values import PROCESS

NOBODY_USER_ID = 65534


@pytest.fixture
def file():
    """A migrated database that any user can write to. `tmp_path` is private to its owner."""
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory).resolve() / "test.db"
        Database(f"sqlite:///{file}").engine.dispose()
        file.chmod(0o666)
        file.parent.chmod(0o777)
        yield file


@contextmanager
def expect_unwritable_error(path):
    """Make `path` read-only, and drop root privileges, which bypass file permissions."""
    path.chmod(0o555)
    user_id = os.geteuid()
    os.seteuid(user_id or NOBODY_USER_ID)
    try:
        with pytest.raises(TweetwatchError, match=f"{path} is not writable .* chown or chmod"):
            yield
    finally:
        os.seteuid(user_id)


@pytest.mark.parametrize("name", ["test.db", "new.db"])
def test_open_names_an_unwritable_directory(file, name):
    with expect_unwritable_error(file.parent):
        Database(f"sqlite:///{file.with_name(name)}")


def test_write_names_a_read_only_file(file):
    with expect_unwritable_error(file), Database(f"sqlite:///{file}").write() as tx:
        PROCESS.write(tx, "new")


def test_lease_names_a_read_only_file(file):
    with expect_unwritable_error(file):
        create_lease(Database(f"sqlite:///{file}"))
