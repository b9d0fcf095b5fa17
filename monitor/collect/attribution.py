"""The queue of posts from batched searches whose owners (matching sources) are still unknown."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import structlog

from monitor.clock import Clock
from monitor.collect.failure_tracking import FailureTracker
from monitor.collect.ingestion import AttributedPost, PageIngester
from monitor.collect.owner_lookup import Origin, OwnerLookup, predict_owners
from monitor.config.settings import Settings
from monitor.jobs import Claims, Task
from monitor.post import Post
from monitor.spend.metered_client import MeteredClient
from monitor.store.archive import post_store
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import candidates, sources
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.candidates import CandidateSet
from monitor.store.ingest.source import Source, SourceKey
from monitor.store.state import failures
from monitor.store.state.failures import OUTAGE, FailureKey, FailureSubject
from monitor.times import DAY, HOUR, MINUTE

log = structlog.get_logger()
THREAD_COUNT = 4  # a kill leaves the reservation of each request in flight booked
_FAILURE_KEY = FailureKey(FailureSubject.ATTRIBUTION)
_MAX_GROUP_SECONDS = 10 * MINUTE
_MIN_RETRY_SECONDS = 15
_MAX_PENDING_SECONDS = DAY


@dataclass
class _PostGroup:
    """Consecutive posts with the same candidates and prediction, which one request can resolve."""

    posts: list[Post]
    candidate_set: CandidateSet
    sources: list[Source]  # the candidates that are still in the config
    predicted_owners: list[Source]

    @property
    def origin(self) -> Origin:
        if self.candidate_set.has_known_owner:
            return Origin.KNOWN_OWNER
        if len(self.sources) < len(self.candidate_set.live_by_source):
            return Origin.CANDIDATE_OR_REMOVED
        return Origin.CANDIDATE


class AttributionQueue:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        client: MeteredClient,
        ingester: PageIngester,
        failure_tracker: FailureTracker,
        clock: Clock,
    ) -> None:
        self._database = database
        self._settings = settings
        self._client = client
        self._ingester = ingester
        self._failure_tracker = failure_tracker
        self._clock = clock

    def get_due_tasks(self, claimed: Claims) -> Iterator[Task]:
        with self._database.read() as connection:
            candidate_sets = candidates.get_due_candidates(connection, self._clock.now())
            if not candidate_sets.keys() - claimed or failures.get_failure(connection, OUTAGE):
                return
            pending_posts = post_store.get_posts(connection, candidate_sets.keys() - claimed)
            keys = {
                key
                for candidate_set in candidate_sets.values()
                for key in candidate_set.live_by_source
            }
            sources_by_key = {
                source.key: source
                for source in sources.get_sources(connection, self._settings, keys)
            }
        for group in _group_posts(pending_posts, candidate_sets, sources_by_key):
            yield Task(
                frozenset(post.id for post in group.posts), partial(self._attribute_group, group)
            )

    def _attribute_group(self, group: _PostGroup) -> None:
        now = self._clock.now()
        with self._database.read() as connection:
            if failures.get_failure(connection, OUTAGE):  # it began while this group was queued
                return
            failure_states = failures.list_failures(connection, FailureSubject.ATTRIBUTION)
            limits = BATCHING_STATE.read(connection).limits
        lookup = OwnerLookup(self._client, limits, group.sources, group.predicted_owners, now)
        with self._failure_tracker.track_attempt([_FAILURE_KEY], failure_states):
            try:
                self._save_owners(group, lookup.find_owners(group.posts, group.origin), now)
            except Exception:
                self._postpone_group(group, now)
                raise

    def _postpone_group(self, group: _PostGroup, now: float) -> None:
        """Back off after a failed lookup, so that other groups run first."""
        with self._database.write() as tx:
            for post in group.posts:
                delay = min(max(now - post.counted_at, _MIN_RETRY_SECONDS), HOUR)
                candidates.postpone_lookup(tx, post.id, now + delay)

    def _save_owners(
        self, group: _PostGroup, owners: Mapping[int, list[Source]], now: float
    ) -> None:
        attributed_posts = [
            AttributedPost(source, post, is_live=group.candidate_set.live_by_source[source.key])
            for post in group.posts
            for source in owners[post.id]
        ]
        with self._database.write() as tx:
            for post in group.posts:
                self._record_owners(tx, group, post, owners[post.id], now)
            self._ingester.insert_matches(tx, attributed_posts)

    def _record_owners(
        self, tx: Connection, group: _PostGroup, post: Post, owners: list[Source], now: float
    ) -> None:
        """Bill `post` and its lookups to `owners`. Retry later if no owner was found."""
        age_seconds = now - post.counted_at
        if owners or group.origin is Origin.KNOWN_OWNER or age_seconds > _MAX_PENDING_SECONDS:
            candidates.mark_resolved(tx, post.id, group.candidate_set.live_by_source)
        else:
            log.warning("no query returns this post; it may have been deleted", post=post.url)
            candidates.postpone_lookup(tx, post.id, now + max(age_seconds, _MIN_RETRY_SECONDS))
        self._client.bill_owners(tx, post.id, self._select_payers(tx, group, post, owners))

    def _select_payers(
        self, tx: Connection, group: _PostGroup, post: Post, owners: list[Source]
    ) -> Counter[str]:
        """Return the watches that pay for `post`: its owners, or else all of its candidates.

        A watch remains a candidate after its query is edited. The result is empty if all
        candidates have been removed from the config.
        """
        if owners:
            return Counter(source.watch.name for source in owners)
        names = self._settings.watches.keys()
        matched_names = sorted(candidates.get_matched_watches(tx, post.id) & names)
        candidate_names = [key.watch for key in group.candidate_set.live_by_source]
        return Counter(matched_names or [name for name in candidate_names if name in names])


def _group_posts(
    pending_posts: list[Post],
    candidate_sets: Mapping[int, CandidateSet],
    sources_by_key: Mapping[SourceKey, Source],
) -> Iterator[_PostGroup]:
    """Yield `pending_posts` in groups that each span less than `_MAX_GROUP_SECONDS`."""
    group = None
    # Sorted by candidate set first, since the posts of one search are looked up together.
    for post in sorted(
        pending_posts, key=lambda post: (list(candidate_sets[post.id].live_by_source), post.id)
    ):
        candidate_set = candidate_sets[post.id]
        candidate_sources = [
            sources_by_key[key] for key in candidate_set.live_by_source if key in sources_by_key
        ]
        predicted_owners = predict_owners(post, candidate_sources)
        is_similar = (
            group
            and group.candidate_set == candidate_set
            and group.predicted_owners == predicted_owners
        )
        if (
            group
            and is_similar
            and post.created_at - group.posts[0].created_at < _MAX_GROUP_SECONDS
        ):
            group.posts.append(post)
            continue
        if group:
            yield group
        group = _PostGroup(
            posts=[post],
            candidate_set=candidate_set,
            sources=candidate_sources,
            predicted_owners=predicted_owners,
        )
    if group:
        yield group
