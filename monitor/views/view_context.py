"""The inputs that all views share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.store.db.database import Database
from monitor.store.ingest.coverage import Coverage, get_coverage
from monitor.store.pipeline import watch_store
from monitor.times import TimeRange


@dataclass(frozen=True)
class ViewContext:
    """The database, the settings and the current time for one command or request."""

    database: Database
    settings: Settings
    now: int

    @property
    def zone(self) -> tzinfo:
        return self.settings.timezone

    def get_retention_cutoff(self, watches: Sequence[str], time_range: TimeRange) -> int | None:
        """Return the time before which posts of `watches` were deleted, by retention or `forget`.

        The result is None if the deletion does not affect `time_range`.
        """
        with self.database.read() as connection:
            retained_since = watch_store.get_retained_since(connection, watches)
        return retained_since if time_range.start < retained_since else None

    def load_coverage(self, watch: str, time_range: TimeRange) -> Coverage:
        with self.database.read() as connection:
            return get_coverage(connection, watch, time_range)

    def clamp_to_now(self, time_range: TimeRange) -> TimeRange:
        """Return the elapsed part of `time_range`. Raise `InputError` if none has elapsed."""
        if time_range.start > self.now:
            raise InputError("that period has not begun yet")
        return TimeRange(time_range.start, min(time_range.end, self.now + 1))
