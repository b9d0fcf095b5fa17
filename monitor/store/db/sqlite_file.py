"""Detects that an open SQLite file was deleted, moved, replaced or overwritten.

SQLite itself keeps writing to the inode that it opened, and those writes are lost at exit.
"""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from monitor.store.db.errors import FileLostError
from monitor.times import MINUTE

_VERSION_OFFSET = 60  # of `user_version` in SQLite's file header
_VERSION_BYTES = 4
_VERSION_INTERVAL_SECONDS = MINUTE


class FileIdentity:
    """The device and inode that a path referred to when it was opened."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._initial_stat = file.stat()
        self._loss_reason = ""

    def check_identity(self) -> None:
        """Raise FileLostError if the file was ever lost. A later file can reuse its inode."""
        try:
            if not os.path.samestat(self._initial_stat, self._file.stat()):
                self.mark_lost("was replaced by another file")
        except FileNotFoundError, NotADirectoryError:
            self.mark_lost("was deleted or moved")
        if self._loss_reason:
            raise FileLostError(f"{self._file} {self._loss_reason} while tweetwatch had it open")

    def mark_lost(self, reason: str) -> None:
        self._loss_reason = self._loss_reason or reason


class DatabaseFileMonitor:
    """Keeps the file open, to detect an overwrite and to recover the data of a deleted file.

    `cp` onto the file keeps its inode. To detect that, the monitor increments `user_version`
    periodically: a restored copy has a lower one.
    """

    def __init__(self, file: Path, identity: FileIdentity) -> None:
        self._file = file
        self._identity = identity
        self._connection = sqlite3.connect(
            file, timeout=0, isolation_level=None, check_same_thread=False
        )
        # Never closed: closing any descriptor of a file releases all of SQLite's locks on it.
        self._descriptor = os.open(file, os.O_RDONLY)
        self._max_version = 0
        self._is_overwritten = False
        self._increment_version()

    def check_file(self) -> None:
        """Raise FileLostError if the file was deleted, moved, replaced or overwritten."""
        self._identity.check_identity()
        version = self._read_version_from_disk()
        if version < self._max_version:
            self._is_overwritten = True
            self._identity.mark_lost("was overwritten")
            self._identity.check_identity()
        self._max_version = version
        if time.monotonic() - self._incremented_at > _VERSION_INTERVAL_SECONDS:
            self._increment_version()

    def recover_file(self) -> Path | None:
        """Copy the lost file's data to the same directory. Return the path, or None on failure."""
        if self._is_overwritten:
            return None
        copy_path = self._file.with_name(f"{self._file.name}.rescued-{int(time.time())}")
        partial_path = copy_path.with_name(f"{copy_path.name}.partial")
        try:
            self._connection.execute("PRAGMA busy_timeout = 10000")
            # A leftover write-ahead log would be applied to the next file at this path.
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._connection.execute("VACUUM INTO ?", [str(partial_path)])
            return partial_path.rename(copy_path)
        except sqlite3.Error, OSError:
            partial_path.unlink(missing_ok=True)
            return None
        finally:
            self.close()

    def close(self) -> None:
        self._connection.close()

    def _read_version_from_disk(self) -> int:
        return int.from_bytes(os.pread(self._descriptor, _VERSION_BYTES, _VERSION_OFFSET))

    def _increment_version(self) -> None:
        self._incremented_at = time.monotonic()
        with suppress(sqlite3.Error):  # a busy or full database is retried at the next interval
            (version,) = self._connection.execute("PRAGMA user_version").fetchone()
            self._connection.execute(f"PRAGMA user_version = {version + 1}")
            self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._max_version = max(self._max_version, self._read_version_from_disk())
