"""A SQLite file that is deleted or replaced under a running daemon."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from monitor.store.db.database import Database, FileLostError
from monitor.store.db.lease import create_lease
from monitor.store.state import stored_values


def create_backup(file):
    backup = file.with_name("backup.db")
    with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(backup)) as copy:
        source.backup(copy)
    return backup


def write_marker(database, text):
    with database.write() as tx:
        stored_values.PROCESS.write(tx, text)


def read_marker(file):
    with Database(f"sqlite:///{file}").read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        return stored_values.PROCESS.read(connection)


@pytest.fixture
def database(tmp_path):
    return Database(f"sqlite:///{tmp_path}/test.db")


def test_no_request_is_sent_after_the_file_is_deleted(simulation):
    simulation.start_daemon()
    simulation.run_until(100)
    billed_credits = simulation.provider.billed_credits
    simulation.database.file.unlink()
    with pytest.raises(FileLostError, match="deleted or moved"):
        simulation.metered_client.send_probe()
    assert simulation.provider.billed_credits == billed_credits
    assert not simulation.database.file.exists()


def test_replaced_file_is_rescued_without_corrupting_its_replacement(database):
    lease = create_lease(database)
    write_marker(database, "earlier")
    backup = create_backup(database.file)
    write_marker(database, "later")
    backup.replace(database.file)
    with pytest.raises(FileLostError, match="replaced by another file"):
        lease.try_acquire()
    assert read_marker(database.recover_file()) == "later"
    assert read_marker(database.file) == "earlier"


def test_overwrite_with_a_backup_is_detected(database):
    backup = create_backup(database.file)
    lease = create_lease(database)
    assert lease.try_acquire()
    shutil.copyfile(backup, database.file)
    with pytest.raises(FileLostError, match="overwritten"):
        lease.try_acquire()
    with pytest.raises(FileLostError):
        write_marker(database, "later")
    assert database.recover_file() is None


def test_backup_vacuum_and_checkpoint_are_not_reported_as_loss(database):
    lease = create_lease(database)
    create_backup(database.file)
    with closing(sqlite3.connect(database.file)) as other:
        other.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    assert lease.try_acquire()
