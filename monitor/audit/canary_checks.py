"""Runs each type of canary check, and stores its outcome."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from monitor.audit import canary_queries, invalidation
from monitor.audit.canary_queries import count_positions
from monitor.audit.diagnosis import apply_measurement
from monitor.audit.liveness import verify_liveness
from monitor.audit.probe_client import EmptyResultsError, ProbeClient
from monitor.audit.size_probe import SizeProbe
from monitor.batching.query_size import DOCUMENTED_LIMIT, QuerySize
from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.providers.base import SearchRequest
from monitor.query.syntax import SearchKind
from monitor.store.db.database import Database
from monitor.store.ingest import plan
from monitor.store.ingest.audit_state import (
    BATCHING_STATE,
    LIVENESS,
    BatchingState,
    CanaryPost,
    MissedPost,
)
from monitor.store.state import failures
from monitor.store.state.failures import EMPTY_RESULTS
from monitor.times import DAY, HOUR

# About as many short words as the byte limit allows.
_MAX_CANARY_SIZE = QuerySize(terms=64, bytes=DOCUMENTED_LIMIT.bytes)


def _build_request(miss: MissedPost) -> SearchRequest:
    time_range = canary_queries.get_post_time_range(miss.post_id)
    return SearchRequest(miss.query, time_range, includes_reposts=miss.includes_reposts)


class CanaryChecks:
    def __init__(
        self, database: Database, settings: Settings, probe_client: ProbeClient, clock: Clock
    ) -> None:
        self._database = database
        self._settings = settings
        self._probe_client = probe_client
        self._clock = clock
        self._random = random.Random(int(clock.now()))

    def check_liveness(self, kinds: Iterable[SearchKind]) -> None:
        """Record a failure unless searches of each of `kinds` return a recent post."""
        with self._record_empty_results():
            verify_liveness(self._database, self._probe_client, kinds, int(self._clock.now()))

    def replace_canary_post(self) -> None:
        """Store a newer canary post, or record a failure if search returns none."""
        with self._record_empty_results():
            self._probe_client.fetch_canary_post()

    def check_size(self, *, target_size: QuerySize, is_keyword: bool) -> None:
        """Verify `target_size` with one canary query, and measure the limit if it fails.

        Most limits truncate the query, so half of the checks put the canary term last.
        """
        last_position = count_positions(target_size) - 1
        position = self._random.choice([last_position, self._random.randint(0, last_position)])
        size_probe = SizeProbe(self._probe_client, self._get_canary_post(), is_keyword=is_keyword)
        size_audit = self._load_state().get_size_audit(is_keyword=is_keyword)
        if size_probe.verify_size(target_size, position):
            verified_audit = replace(
                size_audit, verified_size=target_size, verified_at=int(self._clock.now())
            )
            self._save_state(
                self._load_state().replace_size_audit(verified_audit, is_keyword=is_keyword)
            )
        else:  # a truncation limit began at most a few checks ago
            since = size_audit.verified_at - DAY if position == last_position else 0
            self.measure_size_limit(target_size=target_size, is_keyword=is_keyword, since=since)

    def measure_size_limit(self, *, target_size: QuerySize, is_keyword: bool, since: int) -> None:
        """Store the largest working size up to `target_size`.

        If it is smaller, the results of batched searches from `since` on are invalidated.
        """
        max_size = self._find_max_size(target_size, is_keyword=is_keyword)
        now = int(self._clock.now())
        with self._database.write() as tx:
            batching = BATCHING_STATE.read(tx)
            size_audit = apply_measurement(
                batching.get_size_audit(is_keyword=is_keyword), target_size, max_size, now
            )
            batching = batching.replace_size_audit(size_audit, is_keyword=is_keyword)
            if max_size == target_size:
                BATCHING_STATE.write(tx, batching)
            else:
                invalidation.restrict_batching(
                    tx, self._settings, batching, now, is_keyword=is_keyword, since=since
                )

    def try_larger_size(self, *, is_keyword: bool) -> None:
        """Try to raise the measured limit, using canary queries instead of real searches."""
        size_audit = self._load_state().get_size_audit(is_keyword=is_keyword)
        limit = size_audit.measured_limit
        target_size = QuerySize(2 * limit.terms, DOCUMENTED_LIMIT.bytes).clamp_to(_MAX_CANARY_SIZE)
        max_size = self._find_max_size(target_size, is_keyword=is_keyword)
        now = int(self._clock.now())
        if max_size == _MAX_CANARY_SIZE:
            max_size = DOCUMENTED_LIMIT
        new_limit = max_size if limit.clamp_to(target_size).fits(max_size) else limit
        size_audit = replace(size_audit, measured_limit=new_limit, measured_at=now)
        self._save_state(self._load_state().replace_size_audit(size_audit, is_keyword=is_keyword))

    def check_nesting(self) -> None:
        """Store whether the provider evaluates conditions inside an OR correctly."""
        canary_post = self._probe_client.validate_canary_word(self._get_canary_post())
        matching_conditions = " ".join(
            canary_queries.build_matching_conditions(canary_post).values()
        )
        is_found = self._probe_client.verify_canary(
            canary_queries.build_nested_query(canary_post, matching_conditions), canary_post
        )
        excluding_conditions = canary_queries.build_excluding_conditions(canary_post).values()
        is_enforced = not any(
            self._probe_client.probe_once(
                canary_queries.build_nested_query(canary_post, condition), canary_post.post_id
            )
            for condition in excluding_conditions
        )
        now = int(self._clock.now())
        with self._database.write() as tx:
            previous = BATCHING_STATE.read(tx)
            batching = replace(
                previous, supports_nesting=is_found and is_enforced, nesting_tested_at=now
            )
            if previous.supports_nesting and not is_found:
                since = max(0, previous.nesting_tested_at - HOUR)
                invalidation.restrict_batching(
                    tx, self._settings, batching, now, is_keyword=True, since=since
                )
            else:
                BATCHING_STATE.write(tx, batching)
                plan.mark_outdated(tx)

    def retry_missed_queries(self) -> None:
        """Lift the restrictions that missed posts caused, if the same queries now return them."""
        batching = replace(self._load_state(), misses_retested_at=int(self._clock.now()))
        if all(
            self._probe_client.probe_once(_build_request(miss), miss.post_id)
            for miss in batching.missed_posts * 3
        ):
            batching = replace(
                batching,
                accounts=replace(batching.accounts, forced_limit=DOCUMENTED_LIMIT),
                keywords=replace(batching.keywords, forced_limit=DOCUMENTED_LIMIT),
                has_nesting_miss=False,
                unbatched_terms=frozenset(),
                missed_posts=(),
            )
        self._save_state(batching)

    @contextmanager
    def _record_empty_results(self) -> Iterator[None]:
        now = self._clock.now()
        try:
            yield
        except EmptyResultsError as error:
            with self._database.write() as tx:
                failures.record_failure(tx, EMPTY_RESULTS, now, str(error), cause=error.cause)

    def _find_max_size(self, target_size: QuerySize, *, is_keyword: bool) -> QuerySize:
        canary_post = self._get_canary_post()
        if is_keyword:
            canary_post = self._probe_client.validate_canary_word(canary_post)
        size_probe = SizeProbe(self._probe_client, canary_post, is_keyword=is_keyword)
        return size_probe.find_max_size(target_size)

    def _get_canary_post(self) -> CanaryPost:
        with self._database.read() as connection:
            canary_post = LIVENESS.read(connection).canary_post
        return canary_post or self._probe_client.fetch_canary_post()

    def _load_state(self) -> BatchingState:
        with self._database.read() as connection:
            return BATCHING_STATE.read(connection)

    def _save_state(self, batching: BatchingState) -> None:
        with self._database.write() as tx:
            if batching.limits != BATCHING_STATE.read(tx).limits:
                plan.mark_outdated(tx)
            BATCHING_STATE.write(tx, batching)
