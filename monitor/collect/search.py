"""A search: one or more sources combined with OR into a query that the provider accepts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from monitor.batching import packing
from monitor.batching.composition import ComposedQuery, compose_queries
from monitor.batching.query_size import (
    DEFAULT_LIMITS,
    MAX_ID_SIZE,
    ZERO_SIZE,
    BatchLimits,
    QuerySize,
)
from monitor.config.settings import Watch
from monitor.providers.base import SearchRequest
from monitor.query.syntax import SearchKind
from monitor.store.ingest.source import Source, SourceKey
from monitor.times import DAY, TimeRange

_MAX_SAFE_SIZE = QuerySize(terms=7, bytes=223)  # users report failures from five ORs up
_compose_cached = lru_cache(maxsize=8192)(compose_queries)


@dataclass(frozen=True)
class Search:
    sources: tuple[Source, ...]
    limits: BatchLimits = DEFAULT_LIMITS

    @cached_property
    def watch(self) -> Watch:
        """The watch with the shortest interval. All watches agree on the other search settings."""
        return min((source.watch for source in self.sources), key=lambda watch: watch.interval)

    @cached_property
    def keys(self) -> list[SourceKey]:
        return [source.key for source in self.sources]

    @cached_property
    def sources_by_term(self) -> dict[str, list[Source]]:
        """The sources by term. A query or account that several watches have is requested once."""
        return _group_by_term(self.sources)

    @cached_property
    def payers(self) -> Counter[str]:
        """Cost weights by watch name, proportional to each source's polling frequency."""
        weights: Counter[str] = Counter()
        for source in self.sources:
            weights[source.watch.name] += max(1, DAY // source.watch.interval)
        return weights

    @property
    def watch_names(self) -> list[str]:
        return list(self.payers)

    @cached_property
    def composed(self) -> ComposedQuery:
        return _compose_cached(tuple(self.sources_by_term))

    @property
    def is_keyword(self) -> bool:
        return bool(self.watch.query)

    @cached_property
    def kind(self) -> SearchKind:
        return SearchKind.from_query(self.composed.text)

    @property
    def is_batched(self) -> bool:
        return len(self.sources_by_term) > 1

    @property
    def needs_attribution(self) -> bool:
        """Whether the provider must be queried for the owners of each post."""
        return self.is_batched and self.is_keyword

    @property
    def needs_size_check(self) -> bool:
        return self.is_batched or not self.composed.size.fits(_MAX_SAFE_SIZE)

    @cached_property
    def is_too_complex(self) -> bool:
        """Whether this is a single user-written query above the provider's measured limit."""
        if self.is_batched or not self.needs_size_check:
            return False
        size = QuerySize.from_text(self.composed.text, count_phrases_once=True)
        is_compound = " OR " in self.composed.text or size.terms > 2 * _MAX_SAFE_SIZE.terms
        # A canary query has one more term than its nominal size.
        return is_compound and not size.fits(self.limit + QuerySize(terms=1, bytes=0))

    @property
    def limit(self) -> QuerySize:
        return self.limits.get_max_size(is_keyword=self.is_keyword)

    def build_request(
        self, time_range: TimeRange, max_id: int = 0, since_id: int = 0
    ) -> SearchRequest:
        """Return the request for `time_range`. `max_id` is omitted if it exceeds the size limit."""
        fits_max_id = (self.composed.size + MAX_ID_SIZE).fits(self.limit)
        return SearchRequest(
            self.composed.text,
            time_range,
            since_id=since_id,
            max_id=max_id if fits_max_id else 0,
            includes_reposts=self.watch.includes_reposts,
        )


def pack_sources(
    sources: Iterable[Source],
    limits: BatchLimits = DEFAULT_LIMITS,
    *,
    preserve_order: bool = False,
    reserved_size: QuerySize = ZERO_SIZE,
) -> list[Search]:
    """Pack `sources`, which must have the same batch key, into as few searches as possible.

    `preserve_order` keeps adjacent sources together. `reserved_size` is left free in each query,
    for id bounds.
    """
    sources_by_term = _group_by_term(sources)
    if len(sources_by_term) <= 1:  # these would evict the large groups from the packing cache
        return [Search(tuple(term_sources), limits) for term_sources in sources_by_term.values()]
    watch = next(iter(sources_by_term.values()))[0].watch
    limit = limits.get_max_size(is_keyword=bool(watch.query))
    intervals = {
        term: min(source.watch.interval for source in term_sources)
        for term, term_sources in sources_by_term.items()
        if term not in limits.unbatched_terms
    }
    batches = packing.pack_terms(
        tuple(intervals) if preserve_order else packing.sort_for_packing(frozendict(intervals)),
        limit - reserved_size,
        allow_nesting=limits.allows_nesting,
        preserve_order=preserve_order,
    )
    unbatched = [[term] for term in sources_by_term if term in limits.unbatched_terms]
    return [
        Search(tuple(source for term in terms for source in sources_by_term[term]), limits)
        for terms in (*batches, *unbatched)
    ]


def _group_by_term(sources: Iterable[Source]) -> dict[str, list[Source]]:
    sources_by_term = defaultdict(list)
    for source in sources:
        sources_by_term[source.term].append(source)
    return dict(sources_by_term)
