"""Requests from `tweetwatch reload`, and the daemon's result.

They are passed through the database because it reaches every standby and container, and because
its write permission then controls who may reload.
"""

from dataclasses import dataclass

from monitor.store.db.database import Connection
from monitor.store.state.stored_values import StoredValue


@dataclass(frozen=True)
class ReloadResult:
    request_id: int = 0  # the latest request that was handled
    config_path: str = ""
    watch_count: int = 0
    errors: tuple[str, ...] = ()  # empty if the config was accepted


LATEST_REQUEST_ID = StoredValue("reload_request", int, 0)
RELOAD_RESULT = StoredValue("reload_result", ReloadResult, ReloadResult())


def request_reload(tx: Connection) -> int:
    """Store a new reload request and return its ID."""
    request_id = LATEST_REQUEST_ID.read(tx) + 1
    LATEST_REQUEST_ID.write(tx, request_id)
    return request_id
