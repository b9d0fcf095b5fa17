"""Finds why a batched search missed a post. The resulting restriction applies to all searches."""

from dataclasses import replace

from monitor.audit.canary_queries import get_post_time_range
from monitor.audit.probe_client import ProbeClient
from monitor.audit.size_probe import SizeProbe
from monitor.batching.query_size import DOCUMENTED_LIMIT, MAX_ID_SIZE, SINGLE_TERM_LIMIT, QuerySize
from monitor.clock import Clock
from monitor.collect.search import Search
from monitor.post import Post
from monitor.store.db.database import Database
from monitor.store.ingest.audit_state import (
    BATCHING_STATE,
    BatchingState,
    MissedPost,
    SizeAudit,
    make_canary_post,
)
from monitor.store.ingest.source import Source

_MAX_UNBATCHED_TERM_COUNT = 3  # beyond this, unexplained misses disable batching
_MAX_STORED_MISS_COUNT = 10


def apply_measurement(
    previous: SizeAudit, target_size: QuerySize, max_size: QuerySize, now: int
) -> SizeAudit:
    """Return `previous` updated with `max_size`, which was verified at every position.

    A dimension becomes a limit only if it is smaller than in `target_size`.
    """
    limit = previous.measured_limit
    if max_size.terms < target_size.terms:
        limit = replace(limit, terms=max_size.terms)
    if max_size.bytes < target_size.bytes:
        limit = replace(limit, bytes=max_size.bytes)
    return replace(
        previous,
        measured_limit=limit,
        measured_at=now,
        verified_size=max_size,
        verified_at=now,
        swept_term_count=max_size.terms,
    )


class MissDiagnoser:
    def __init__(self, database: Database, probe_client: ProbeClient, clock: Clock) -> None:
        self._database = database
        self._probe_client = probe_client
        self._clock = clock

    def diagnose_missed_post(self, search: Search, source: Source, post: Post) -> BatchingState:
        """Return the batching state restricted so that `post` would be found. It is not stored.

        The query of `source` returns `post`, but the batched `search` that includes it does not.
        """
        with self._database.read() as connection:
            batching = BATCHING_STATE.read(connection)
        restricted = self._diagnose_size(batching, search, post)
        return restricted or self._diagnose_structure(batching, search, source, post)

    def _diagnose_size(
        self, batching: BatchingState, search: Search, post: Post
    ) -> BatchingState | None:
        """Return `batching` with a lower size limit, or None if `search` is within it."""
        is_usable = post.author and not post.is_repost
        canary_post = (
            make_canary_post(post) if is_usable else self._probe_client.fetch_canary_post()
        )
        if search.is_keyword:
            canary_post = self._probe_client.validate_canary_word(canary_post)
        size_probe = SizeProbe(self._probe_client, canary_post, is_keyword=search.is_keyword)
        target_size = (search.composed.size + MAX_ID_SIZE).clamp_to(DOCUMENTED_LIMIT)
        max_size = size_probe.find_max_size(target_size)
        if search.composed.size.fits(max_size):
            return None
        previous = batching.get_size_audit(is_keyword=search.is_keyword)
        size_audit = apply_measurement(previous, target_size, max_size, int(self._clock.now()))
        return batching.replace_size_audit(size_audit, is_keyword=search.is_keyword)

    def _diagnose_structure(
        self, batching: BatchingState, search: Search, source: Source, post: Post
    ) -> BatchingState:
        """Return `batching` with the mildest restriction for a miss unrelated to size."""
        miss = MissedPost(search.composed.text, post.id, search.watch.includes_reposts)
        misses = (*batching.missed_posts, miss)[-_MAX_STORED_MISS_COUNT:]
        batching = replace(batching, missed_posts=misses, misses_retested_at=int(self._clock.now()))
        if source.term in search.composed.nested_queries and batching.limits.allows_nesting:
            return replace(batching, has_nesting_miss=True)
        other_source = next(other for other in search.sources if other.term != source.term)
        pairs = [Search((source, other_source)), Search((other_source, source))]
        if all(self.verify_search(pair, source, post) for pair in pairs):
            term_count = max(search.composed.size.terms // 2, SINGLE_TERM_LIMIT.terms)
        elif len(batching.unbatched_terms) < _MAX_UNBATCHED_TERM_COUNT:
            return replace(batching, unbatched_terms=batching.unbatched_terms | {source.term})
        else:
            term_count = SINGLE_TERM_LIMIT.terms
        term_count = min(
            term_count, self._find_working_term_count(search, source, post, term_count)
        )
        size_audit = replace(
            batching.get_size_audit(is_keyword=search.is_keyword),
            forced_limit=QuerySize(term_count, DOCUMENTED_LIMIT.bytes),
        )
        return batching.replace_size_audit(size_audit, is_keyword=search.is_keyword)

    def _find_working_term_count(
        self, search: Search, source: Source, post: Post, term_count: int
    ) -> int:
        """Halve `term_count` until `search`, truncated to that many terms, returns `post`."""
        other_sources = [other for other in search.sources if other.term != source.term]
        while term_count > SINGLE_TERM_LIMIT.terms:
            while (
                other_sources and Search((*other_sources, source)).composed.size.terms > term_count
            ):
                other_sources.pop()
            if self.verify_search(Search((*other_sources, source)), source, post):
                break
            term_count = max(term_count // 2, SINGLE_TERM_LIMIT.terms)
        return term_count

    def verify_search(self, search: Search, source: Source, post: Post) -> bool:
        """Send `search`, and return whether it reliably returns `post`, which `source` owns."""
        post_range = get_post_time_range(post.id)
        reference_request = Search((source,)).build_request(post_range, post.id)
        return self._probe_client.verify_query(
            search.build_request(post_range), post.id, reference_request
        )
