"""Detects invalid list ids, for which the provider returns and bills unrelated posts."""

from monitor.audit.canary_queries import get_post_time_range
from monitor.audit.probe_client import ProbeClient
from monitor.clock import Clock
from monitor.collect.failure_tracking import FailureTracker
from monitor.collect.read_queue import AUDIT_BACKOFF
from monitor.config.settings import Settings, Watch
from monitor.providers.base import SearchRequest
from monitor.query.syntax import format_account_term
from monitor.spend.metered_client import MeteredClient
from monitor.store.db.database import Database
from monitor.store.ingest import plan, sources
from monitor.store.ingest.source import SourceKey
from monitor.store.state import failures
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import DAY, MONTH


def detect_invalid_list(probe_client: ProbeClient, watch: Watch) -> bool:
    """Query each list of `watch` for an arbitrary post, and return whether any returns it.

    An arbitrary author is on no real list, so only an invalid id returns the post.
    """
    list_ids = watch.parsed_query.list_ids if watch.parsed_query else []
    if not list_ids:
        return False
    arbitrary_post = probe_client.fetch_arbitrary_post()
    time_range = get_post_time_range(arbitrary_post.post_id)
    queries = [
        f"(list:{list_id}) {format_account_term(arbitrary_post.author)}" for list_id in list_ids
    ]
    return any(
        probe_client.probe_with_retries(SearchRequest(query, time_range), arbitrary_post.post_id)
        for query in queries
    )


def get_list_source_keys(settings: Settings) -> list[SourceKey]:
    """Return the source keys of the watches whose query has a `list:` operator."""
    return [
        SourceKey(watch.name, watch.parsed_query.text)
        for watch in settings.watch
        if watch.parsed_query and watch.parsed_query.list_ids
    ]


def check_lists(
    database: Database,
    settings: Settings,
    client: MeteredClient,
    failure_tracker: FailureTracker,
    clock: Clock,
) -> None:
    """Validate the lists that are due: invalid ones daily, valid ones monthly.

    A source with an invalid list is not polled.
    """
    keys = get_list_source_keys(settings)
    if not keys:
        return
    now = int(clock.now())
    with database.read() as connection:
        if failures.is_search_down(connection):
            return
        failure_states = failures.list_failures(connection, FailureSubject.AUDIT)
        list_sources = sources.get_sources(connection, settings, keys)
    probe_client = ProbeClient(database, client, clock)
    for source in list_sources:
        key = FailureKey(FailureSubject.AUDIT, source.watch.name, "list")
        is_due = now - source.looked_up_at >= (DAY if source.is_missing else MONTH)
        if not is_due or failures.is_backing_off(failure_states, key, AUDIT_BACKOFF, now):
            continue
        with failure_tracker.track_attempt([key], failure_states):
            is_invalid = detect_invalid_list(probe_client, source.watch)
            with database.write() as tx:
                sources.record_lookup(tx, source.key, now, is_missing=is_invalid)
                plan.mark_outdated(tx)
