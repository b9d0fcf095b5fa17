"""Orphaned watches: those that have stored posts but are not in the config."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, select

from monitor.config.settings import Watch
from monitor.store import tables
from monitor.store.db.query_cache import fetch_cached
from monitor.store.ingest import sources
from monitor.times import HOUR

_MAX_RENAME_OVERLAP_SECONDS = HOUR  # two watches that ran concurrently for longer are distinct
_columns = tables.watches.c["watch", "client", "started_at", "stored_count"]
_SELECT_WATCHES = select(*_columns).order_by(_columns.watch)


@dataclass(frozen=True)
class OrphanedWatch:
    watch: str
    stored_count: int
    polled_at: int  # 0 if it was never polled
    renamed_to: str | None  # the configured watch that appears to have replaced it


def find_orphans(connection: Connection, configured: Mapping[str, Watch]) -> list[OrphanedWatch]:
    """Return the watches that have stored posts and are not in `configured`, sorted by name."""
    states = {state.watch: state for state in fetch_cached(connection, _SELECT_WATCHES)}
    orphans = [
        state for state in states.values() if state.stored_count and state.watch not in configured
    ]
    if not orphans:
        return []
    polled_at = sources.get_check_times(connection)
    terms = _get_terms(connection)
    watches_by_term = defaultdict(list)
    for watch in configured.values():
        for term in watch.terms:
            watches_by_term[term].append(watch)

    def find_successor(name: str) -> str | None:
        """Find a watch with similar terms and the same client that started when `name` ended."""
        candidates = {watch.name: watch for term in terms[name] for watch in watches_by_term[term]}
        for watch in sorted(candidates.values(), key=lambda watch: watch.name):
            has_run = watch.name in states
            overlap_seconds = polled_at[name] - states[watch.name].started_at if has_run else 0
            if (
                overlap_seconds < _MAX_RENAME_OVERLAP_SECONDS
                and (watch.client or "") == states[name].client
                and _are_similar(terms[name], set(watch.terms))
            ):
                return watch.name
        return None

    return [
        OrphanedWatch(
            watch=state.watch,
            stored_count=state.stored_count,
            polled_at=polled_at.get(state.watch, 0),
            renamed_to=find_successor(state.watch),
        )
        for state in orphans
    ]


def _get_terms(connection: Connection) -> dict[str, set[str]]:
    terms_by_watch = defaultdict(set)
    for source in connection.execute(select(*tables.sources.c["watch", "term"])):
        terms_by_watch[source.watch].add(source.term)
    return terms_by_watch


def _are_similar(terms: set[str], other_terms: set[str]) -> bool:
    """Return whether the Jaccard index of the two sets exceeds 0.5."""
    return 2 * len(terms & other_terms) > len(terms | other_terms)
