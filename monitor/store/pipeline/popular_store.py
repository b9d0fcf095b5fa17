"""The state of `likes_above` alerts."""

from collections.abc import Collection

from sqlalchemy import Connection, Select, delete, exists, insert, select

from monitor.config.watch_alerts import WatchAlert
from monitor.post import get_min_id_at
from monitor.store.db.database import upsert_rows
from monitor.store.db.query_cache import fetch_cached
from monitor.store.tables.alerting import engagement_checks, popular_posts
from monitor.store.tables.archive import matches, posts

_SELECT_CHECKS = select(*engagement_checks.c["watch", "checked_at"])


def get_check_times(connection: Connection) -> dict[str, int]:
    """Return when each watch was last searched for popular posts."""
    return {row.watch: row.checked_at for row in fetch_cached(connection, _SELECT_CHECKS)}


def mark_checked(tx: Connection, watch: str, now: int) -> None:
    upsert_rows(tx, engagement_checks, [{"watch": watch, "checked_at": now}])


def list_popular_ids(connection: Connection, watch: str, likes_above: int, since: int) -> list[int]:
    """Return the ids of the posts from `since` whose stored likes exceed `likes_above`."""
    return list(connection.scalars(_select_popular_ids(watch, likes_above, since)))


def list_unannounced_ids(
    connection: Connection, alert: WatchAlert, since: int, max_match_id: int
) -> list[int]:
    """Return the ids of the unmuted popular posts from `since` for which `alert` has not fired."""
    is_announced = exists().where(
        popular_posts.c.watch == alert.watch.name,
        popular_posts.c.alert == alert.name,
        popular_posts.c.post_id == matches.c.post_id,
    )
    query = _select_popular_ids(alert.watch.name, alert.settings.likes_above or 0, since)
    query = query.where(~matches.c.is_muted, matches.c.id <= max_match_id, ~is_announced)
    return list(connection.scalars(query))


def mark_announced(
    tx: Connection, alert: WatchAlert, post_ids: Collection[int], since: int
) -> None:
    """Record `post_ids`, and delete the rows of the watch's posts from before `since`."""
    watch = alert.watch.name
    is_expired = popular_posts.c.post_id < get_min_id_at(since)
    tx.execute(delete(popular_posts).filter_by(watch=watch).where(is_expired))
    rows = [{"watch": watch, "alert": alert.name, "post_id": post_id} for post_id in post_ids]
    tx.execute(insert(popular_posts), rows)


def _select_popular_ids(watch: str, likes_above: int, since: int) -> Select[int]:
    match = matches.c
    return (
        select(match.post_id)
        .join(posts, posts.c.id == match.post_id)
        .where(match.watch == watch, match.post_id >= get_min_id_at(since))
        # Reach is never below likes, so this condition avoids the join for most matches.
        .where(match.reach > likes_above, posts.c.likes > likes_above)
        .order_by(match.post_id)
    )
