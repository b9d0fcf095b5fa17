"""Finds the provider's query size limit by bisection."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from monitor.audit import canary_queries
from monitor.audit.canary_queries import count_positions
from monitor.audit.probe_client import ProbeClient
from monitor.batching.query_size import SINGLE_TERM_LIMIT, QuerySize
from monitor.store.ingest.audit_state import CanaryPost

_BYTES_STEP = 8


class SizeProbe:
    def __init__(
        self, probe_client: ProbeClient, canary_post: CanaryPost, *, is_keyword: bool
    ) -> None:
        self._probe_client = probe_client
        self._canary_post = canary_post
        self._is_keyword = is_keyword

    def verify_size(self, size: QuerySize, position: int) -> bool:
        request = canary_queries.build_sized_query(
            self._canary_post, size, position, is_keyword=self._is_keyword
        )
        return self._probe_client.verify_canary(request, self._canary_post)

    def find_max_size(self, target_size: QuerySize) -> QuerySize:
        """Return the largest size up to `target_size` that finds the post at every position."""
        position = self._find_failing_position(target_size)
        if position is None:
            return target_size
        size = self.find_max_size_at(target_size, position)
        # A provider that ignores, for example, the middle of an OR fails at another position.
        while (
            size.terms > SINGLE_TERM_LIMIT.terms and self._find_failing_position(size) is not None
        ):
            size = replace(size, terms=max(size.terms // 2, SINGLE_TERM_LIMIT.terms))
        return size

    def find_max_size_at(self, target_size: QuerySize, position: int) -> QuerySize:
        """Return the largest size up to `target_size` that finds the post at `position`.

        The term count is bisected first, with the shortest words, and then the byte count.
        """
        term_count = find_last_passing(
            range(SINGLE_TERM_LIMIT.terms, target_size.terms + 1),
            lambda term_count: self.verify_size(QuerySize(term_count, bytes=0), position),
        )
        if term_count == SINGLE_TERM_LIMIT.terms:
            return QuerySize(term_count, target_size.bytes)
        max_bytes = find_last_passing(
            range(target_size.bytes % _BYTES_STEP, target_size.bytes + 1, _BYTES_STEP),
            lambda byte_count: self.verify_size(QuerySize(term_count, byte_count), position),
        )
        return QuerySize(term_count, max_bytes)

    def _find_failing_position(self, size: QuerySize) -> int | None:
        positions = reversed(range(count_positions(size)))
        return next(
            (position for position in positions if not self.verify_size(size, position)), None
        )


def find_last_passing(values: range, check: Callable[[int], bool]) -> int:
    """Return the last of `values` that passes `check`, assuming that the first one does.

    The last value is tried first, since it usually passes.
    """
    if len(values) == 1 or check(values[-1]):
        return values[-1]
    first_failing = bisect_left(
        values, True, lo=1, hi=len(values) - 1, key=lambda value: not check(value)
    )
    return values[first_failing - 1]
