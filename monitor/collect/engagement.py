"""Fetches current engagement counts (likes, views) for stored posts."""

from monitor.providers.base import PAGE_SIZE
from monitor.spend.metered_client import MeteredClient
from monitor.store.archive import post_search
from monitor.store.db.database import Database
from monitor.times import TimeRange

REFRESH_POST_COUNT = 3 * PAGE_SIZE  # per watch


def refresh_top_posts(
    database: Database, client: MeteredClient, watch: str, time_range: TimeRange
) -> None:
    """Refresh the counts of the posts of `watch` in `time_range` that are most likely to rank."""
    post_filter = post_search.PostFilter(
        (watch,), since=time_range.start, until=time_range.end, include_muted=False
    )
    post_ids = [
        matched.post.id
        for matched in post_search.list_by_reach(database, post_filter, REFRESH_POST_COUNT)
    ]
    for start in range(0, len(post_ids), PAGE_SIZE):
        client.refresh_engagement(post_ids[start : start + PAGE_SIZE], {watch: 1})
