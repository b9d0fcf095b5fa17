"""Which matches of a watch are ready, meaning that they no longer wait for labels."""

from sqlalchemy import Connection, and_, bindparam, func, select

from monitor.config.watch_alerts import WatchAlert
from monitor.post import get_creation_time
from monitor.store.pipeline import label_store
from monitor.store.tables.archive import matches

_IS_WAITING = and_(
    matches.c.watch == bindparam("watch"),
    matches.c.id > bindparam("offset"),
    matches.c.is_notifiable,
)
_COUNT_WAITING = select(func.count()).where(_IS_WAITING)
# With `+ 0`, the planner does not scan the watch's whole post id index for the minimum.
_SELECT_OLDEST_WAITING = select(func.min(matches.c.post_id + 0)).where(_IS_WAITING)


def get_alert_offset(connection: Connection, alert: WatchAlert) -> int:
    """Return the highest match id that `alert` may use."""
    if alert.settings.needs_labels:
        return label_store.get_labelled_offset(connection, alert.watch)
    return label_store.get_ready_offset(connection, alert.watch)


def count_waiting(connection: Connection, watch: str, ready_offset: int) -> int:
    """Count the notifiable matches of `watch` after `ready_offset`."""
    return connection.scalar(_COUNT_WAITING, {"watch": watch, "offset": ready_offset}) or 0


def get_ready_until(
    connection: Connection, watch: str, ready_offset: int, polled_until: int
) -> int:
    """Return the time before which every notifiable post of `watch` is stored and ready."""
    post_id = connection.scalar(_SELECT_OLDEST_WAITING, {"watch": watch, "offset": ready_offset})
    return polled_until if post_id is None else min(polled_until, get_creation_time(post_id))
