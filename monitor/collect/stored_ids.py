"""Prepares scans that request only the id intervals between stored posts.

Where empty responses are free, such a scan rereads a time range without buying any post twice.
"""

from monitor.batching.query_size import ID_BOUNDS_SIZE
from monitor.collect.search import Search
from monitor.config.settings import Settings
from monitor.query.syntax import format_account_term
from monitor.store.db.database import Connection
from monitor.store.ingest import candidates
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.source import SourceKey
from monitor.store.state import billed_posts, providers
from monitor.times import DAY, HOUR, TimeRange

# In posts per second. Each stored post adds one request to a scan.
MAX_SKIPPED_RATE = 0.5
_MAX_SKIPPED_POST_COUNT = MAX_SKIPPED_RATE * HOUR


def find_skippable_posts(
    connection: Connection, settings: Settings, search: Search, time_range: TimeRange, now: float
) -> dict[int, SourceKey] | None:
    """Return an owner for each stored post id that a scan of `time_range` must skip to be free.

    Returns None if the range cannot be reread for free.
    """
    provider = providers.get_active_provider(connection, settings)
    price = providers.get_price(connection, provider)
    if not price.has_free_empty_pages:
        return None
    owners_by_id = _find_attributed_posts(connection, search, time_range)
    if price.has_free_repeats:
        for post_id in billed_posts.list_paid_ids(connection, provider.name, time_range, now):
            owners_by_id.pop(post_id, None)
        if not owners_by_id:
            return {}
    are_ids_ignored = now - BATCHING_STATE.read(connection).ids_ignored_at < DAY
    if are_ids_ignored or not (search.composed.size + ID_BOUNDS_SIZE).fits(search.limit):
        return None
    return owners_by_id if len(owners_by_id) <= _MAX_SKIPPED_POST_COUNT else None


def _find_attributed_posts(
    connection: Connection, search: Search, time_range: TimeRange
) -> dict[int, SourceKey]:
    """Return an owner for each stored post from which `search` could add no match."""
    handles = [] if search.is_keyword else [source.handle for source in search.sources]
    stored_posts = candidates.list_matched_posts(
        connection, search.watch_names, handles, time_range
    )
    looked_up = (
        candidates.list_lookups(connection, time_range) if search.needs_attribution else set()
    )
    owners_by_id = {}
    for post_id, (author, watches) in stored_posts.items():
        possible_owners = search.sources_by_term.get(format_account_term(author), search.sources)
        owners = [source for source in possible_owners if source.watch.name in watches]
        if owners and all(
            source.watch.name in watches or (post_id, source.key) in looked_up
            for source in possible_owners
        ):
            owners_by_id[post_id] = owners[0].key
    return owners_by_id
