"""Canary queries for a common word, which show how recent and how old a provider's index is."""

import math
import threading
from collections.abc import Hashable, Iterable
from dataclasses import replace

from monitor.audit import canary_queries
from monitor.audit.probe_client import EmptyResultsError, ProbeClient, StaleIndexError
from monitor.clock import Clock
from monitor.post import get_creation_time
from monitor.providers.price import CREDITS_PER_USD, Price
from monitor.query.syntax import SearchKind
from monitor.spend.metered_client import MeteredClient
from monitor.store.db.database import Database
from monitor.store.ingest.audit_state import AUDIT_TARGETS, LIVENESS, CanaryPost, Liveness
from monitor.times import DAY, HOUR, MINUTE, MONTH

_MIN_ROUTINE_INTERVAL_SECONDS = 2 * HOUR
_MAX_MONTHLY_USD = 0.4
_POSTS_PER_CHECK = 2
_MIN_UNCONFIRMED_SECONDS = 2 * MINUTE  # a shorter range may have no post with the common word


def get_routine_interval(price: Price) -> float:
    """Return the seconds without a new post after which a liveness check is always sent."""
    check_credits = price.get_page_credits(_POSTS_PER_CHECK) + price.credits_per_author
    check_usd = check_credits / CREDITS_PER_USD
    return max(_MIN_ROUTINE_INTERVAL_SECONDS, MONTH * check_usd / _MAX_MONTHLY_USD)


def verify_liveness(
    database: Database, probe_client: ProbeClient, kinds: Iterable[SearchKind], now: int
) -> None:
    """Record that searches of each of `kinds` return recent posts, or raise EmptyResultsError."""
    provider = probe_client.get_provider()
    with database.read() as connection:
        liveness = LIVENESS.read(connection, provider.name)
    until = now - provider.index_lag
    stale_times = {
        kind: indexed_until
        for kind in kinds
        if (indexed_until := liveness.get_evidence(kind).indexed_until)
        <= until - _MIN_UNCONFIRMED_SECONDS
    }
    if not stale_times:
        return
    since = min(stale_times.values())
    recent_post = probe_client.find_common_post(until, since)
    if recent_post:
        until = get_creation_time(recent_post.post_id) + 1
    elif since and probe_client.find_common_post(since):
        raise StaleIndexError
    # The provider may ignore common words. The only evidence left is that a known post is found.
    post = recent_post or liveness.canary_post
    for kind in stale_times:
        if recent_post and kind is SearchKind.KEYWORD:
            continue  # finding it was a search of that kind
        if not (post and _verify_kind(probe_client, kind, post, liveness)):
            raise EmptyResultsError
        with database.write() as tx:
            current = LIVENESS.read(tx, provider.name)
            LIVENESS.write(tx, current.add_evidence(kind, until, now), provider.name)


def _verify_kind(
    probe_client: ProbeClient, kind: SearchKind, post: CanaryPost, liveness: Liveness
) -> bool:
    """Return whether a search of `kind` finds `post`.

    A list cannot find an arbitrary post, so `from:` does. The list must still return its own latest
    post, unless that was deleted.
    """
    if kind is SearchKind.LIST and (list_post := liveness.list_post):
        author_request = canary_queries.build_author_query(list_post)
        list_request = replace(author_request, query=liveness.list_query)
        is_listed = probe_client.probe_with_retries(list_request, list_post.post_id)
        if not is_listed and probe_client.probe_with_retries(author_request, list_post.post_id):
            return False
    return probe_client.probe_with_retries(
        canary_queries.build_kind_query(post, kind), post.post_id
    )


class ExpiryProbe:
    """Tests whether search still returns old posts. Concurrent polls share one test."""

    def __init__(self, database: Database, client: MeteredClient, clock: Clock) -> None:
        self._database = database
        self._probe_client = ProbeClient(database, client, clock)
        self._clock = clock
        self._lock = threading.Lock()
        self._day = 0
        self._results: dict[tuple[str, int], bool] = {}  # of `_day`, by provider and age in hours
        self._inconclusive_tests: set[Hashable] = set()

    def probe_expiry(self, timestamp: int, kind: SearchKind) -> bool:
        """Send canary queries, and return whether they find recent posts but none at `timestamp`.

        An inconclusive test is repeated once a search of `kind` has returned a later post.
        """
        now = int(self._clock.now())
        provider = self._probe_client.get_provider()
        key = (provider.name, math.ceil((now - timestamp) / HOUR))
        with self._lock:
            if self._day != now // DAY:
                self._day, self._results, self._inconclusive_tests = now // DAY, {}, set()
            with self._database.read() as connection:
                test_key = (key, LIVENESS.read(connection).get_evidence(kind))
            if key not in self._results and test_key not in self._inconclusive_tests:
                try:
                    self._results[key] = self._search_old_and_recent(timestamp, now)
                except EmptyResultsError:
                    self._inconclusive_tests.add(test_key)
            return self._results.get(key, False)

    def _search_old_and_recent(self, timestamp: int, now: int) -> bool:
        """Raise EmptyResultsError if search finds neither an old post nor a recent one."""
        with self._database.read() as connection:
            kinds = AUDIT_TARGETS.read(connection).post_rates
        # This also advances `indexed_until`, up to which the catch-up poll counts as read.
        verify_liveness(self._database, self._probe_client, kinds, now)
        if self._probe_client.find_common_post(timestamp):
            return False
        lag = self._probe_client.get_provider().index_lag
        if self._probe_client.find_common_post(now - lag):
            return True
        raise EmptyResultsError
