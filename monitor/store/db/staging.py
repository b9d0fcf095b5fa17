"""A database for a command that must create no file unless it succeeds."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.store.db.database import Database


@contextmanager
def open_staged_database(url: str) -> Iterator[Database]:
    """Yield the database at `url`.

    A new SQLite file is temporary, and is moved to its path only if the block raises nothing.
    """
    path = Path(url.removeprefix("sqlite:///"))
    if not url.startswith("sqlite:///") or path.exists():
        yield Database(url)
        return
    with tempfile.TemporaryDirectory(prefix="tweetwatch-") as directory:
        staged_path = Path(directory) / path.name
        database = Database(f"sqlite:///{staged_path}")
        try:
            yield database
        finally:
            database.engine.dispose()  # checkpoints the write-ahead log
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staged_path, path)
