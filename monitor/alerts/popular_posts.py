"""Fires each `likes_above` alert once for each post whose stored likes exceed its threshold."""

from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.config.watch_alerts import WatchAlert
from monitor.notify.formatting import build_posts_notice
from monitor.notify.notice import Notice
from monitor.notify.outbox import MAX_BACKLOG_POST_COUNT, Outbox
from monitor.post import Post, get_creation_time
from monitor.store.archive import post_search
from monitor.store.archive.filters import PostFilter
from monitor.store.db.database import Database
from monitor.store.pipeline import alert_store, label_store, popular_store, readiness
from monitor.times import DAY, HOUR

# Includes a margin for a post that was found just before it was one day old.
_MAX_AGE_SECONDS = DAY + HOUR


def announce_popular_posts(
    database: Database, settings: Settings, outbox: Outbox, clock: Clock
) -> None:
    for watch in settings.watch:
        for alert in watch.alert:
            if alert.likes_above:
                _evaluate_alert(database, outbox, WatchAlert(watch, alert), int(clock.now()))


def _evaluate_alert(database: Database, outbox: Outbox, alert: WatchAlert, now: int) -> None:
    """Each post is evaluated once. One that passes during a snooze is not announced later."""
    since = now - _MAX_AGE_SECONDS
    with database.read() as connection:
        state = alert_store.get_states(connection).get(alert_store.get_alert_key(alert))
        max_match_id = readiness.get_alert_offset(connection, alert)
        post_ids = popular_store.list_unannounced_ids(connection, alert, since, max_match_id)
    if state is None or not post_ids:
        return
    posts = [] if now < state.snoozed_until else _load_matching_posts(database, alert, post_ids)
    with database.write() as tx:
        popular_store.mark_announced(tx, alert, post_ids, since)
        if posts:
            post_labels = label_store.get_match_labels(tx, alert.watch.name, post_ids)
            outbox.enqueue_notice(tx, _build_notice(alert, posts, post_labels))


def _load_matching_posts(database: Database, alert: WatchAlert, post_ids: list[int]) -> list[Post]:
    """Return the posts of `post_ids` that pass the other filters of `alert`, most liked first."""
    posts = []
    for post_id in post_ids:
        created_at = get_creation_time(post_id)
        post_filter = PostFilter((alert.watch.name,), since=created_at, until=created_at + 1)
        posts += [
            match.post
            for match in post_search.find_posts(database, post_filter)
            if match.post.id == post_id
            and alert.matches_post(match.post, match.sentiment, match.labels)
        ]
    return sorted(posts, key=lambda post: -post.likes)


def _build_notice(
    alert: WatchAlert, posts: list[Post], post_labels: dict[int, label_store.PostLabels]
) -> Notice:
    template = Notice(
        kind="posts",
        title="",
        body="",
        watch=alert.watch.name,
        alert=alert.name,
        destinations=alert.settings.notify,
        counts={"likes_above": alert.settings.likes_above or 0},
        post_labels=post_labels,
    )
    included = posts[:MAX_BACKLOG_POST_COUNT]
    return build_posts_notice(template, included, len(posts) - len(included))
