"""Queues new posts for per-post alerts, including the `forward` option of a watch."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import count

from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.config.watch_alerts import WatchAlert, list_watch_alerts
from monitor.notify.outbox import Outbox
from monitor.store.archive import post_search
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database
from monitor.store.outbox import forward_holds
from monitor.store.pipeline import alert_store, readiness, watch_store
from monitor.store.pipeline.alert_store import AlertState
from monitor.store.pipeline.label_store import PostLabels

_MAX_POSTS_PER_RUN = 2000  # the rest of a larger backlog is only counted


def forward_posts(database: Database, settings: Settings, outbox: Outbox, clock: Clock) -> None:
    # One snapshot, so that all alerts of a watch see the same posts.
    with database.read() as connection:
        watches = alert_store.get_unforwarded_watches(connection)
        if not watches:
            return
        watches -= forward_holds.get_held_watches(connection, clock.now())
        states = alert_store.get_states(connection)
        alerts = [
            alert
            for watch in settings.watch
            if watch.name in watches
            for alert in list_watch_alerts(watch)
            if alert.kind == "posts"
        ]
        max_match_ids = [
            watch_store.get_last_watch_match_id(
                connection, alert.watch.name, readiness.get_alert_offset(connection, alert)
            )
            for alert in alerts
        ]
    for alert, max_match_id in zip(alerts, max_match_ids, strict=True):
        state = states.get(alert_store.get_alert_key(alert))
        if not state or max_match_id <= state.forwarded_offset:
            continue
        matches, omitted_count = _select_newest(
            _iter_new_matches(database, alert, state, max_match_id, clock.now())
        )
        with database.write() as tx:
            if matches:
                outbox.enqueue_posts(
                    tx,
                    alert.watch.name,
                    [match.post for match in matches],
                    post_labels=_get_post_labels(matches),
                    omitted_count=omitted_count,
                    alert=alert.name,
                    destinations=alert.settings.notify,
                )
            alert_store.mark_forwarded(tx, alert, max_match_id)
            forward_holds.delete_expired_hold(tx, alert.watch.name, clock.now())


def _get_post_labels(matches: Iterable[MatchedPost]) -> dict[int, PostLabels]:
    """Return the labels of each of `matches` that is labelled, by post id."""
    return {
        match.post.id: PostLabels(match.sentiment, match.labels)
        for match in matches
        if match.sentiment or match.labels
    }


def _select_newest(matches: Iterable[MatchedPost]) -> tuple[list[MatchedPost], int]:
    """Return the newest _MAX_POSTS_PER_RUN of `matches`, and the number of the others."""
    counter = count()
    counted_matches = (match for match, _ in zip(matches, counter, strict=False))
    newest = heapq.nlargest(_MAX_POSTS_PER_RUN, counted_matches, key=lambda match: match.post.id)
    return newest, next(counter) - len(newest)


def _iter_new_matches(
    database: Database, alert: WatchAlert, state: AlertState, max_match_id: int, now: float
) -> Iterator[MatchedPost]:
    """Yield the new matches for `alert`, except those from before its start or during a snooze."""
    if alert.settings.likes_above:  # its offset still advances, in case that filter is removed
        return
    post_filter = post_search.PostFilter(
        watches=(alert.watch.name,),
        notifiable_only=True,
        after_match_id=state.forwarded_offset,
        max_match_id=max_match_id,
    )
    for match in post_search.find_posts(database, post_filter, "inserted"):
        due_at = min(now, match.post.created_at + alert.watch.read_age_seconds)
        is_suppressed = (
            due_at < state.started_at or state.snoozed_since <= due_at < state.snoozed_until
        )
        if not is_suppressed and alert.matches_post(match.post, match.sentiment, match.labels):
            yield match
