"""Queries the provider for the owners of posts, since X matches on text that responses omit.

An empty result may be false. A post is therefore attributed by elimination only if its text matches
exactly one query and no other query returns it. Otherwise attribution requires a response that
contains the post.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import accumulate

from monitor.batching.query_size import BatchLimits
from monitor.collect.pagination import ScanState, scan_pages
from monitor.collect.search import Search, pack_sources
from monitor.post import Post
from monitor.providers.base import Page, SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.spend.metered_client import MeteredClient
from monitor.store.ingest.source import Source
from monitor.text import normalize_phrase
from monitor.times import TimeRange

_MAX_ATTEMPT_COUNT = 4  # empty results that it takes to reject a predicted owner


class Origin(Enum):
    """Why a batched search returned the posts."""

    CANDIDATE = "A candidate's query matches them"
    CANDIDATE_OR_REMOVED = "They match a candidate's query, or one that has since been removed"
    KNOWN_OWNER = "They belong to another source of that search, and perhaps to these too"


def predict_owners(post: Post, candidates: Iterable[Source]) -> list[Source]:
    """Return the `candidates` whose query appears to match `post`.

    The prediction only decides which requests are sent.
    """
    text = normalize_phrase(f"{post.text}\n{post.context}")
    attributes = {
        "from": post.author.lower(),
        "lang": post.lang,
        "to": post.reply_to_author.lower(),
    }
    return [
        source
        for source in candidates
        if source.watch.parsed_query and source.watch.parsed_query.matches_post(text, attributes)
    ]


class OwnerLookup:
    def __init__(
        self,
        client: MeteredClient,
        limits: BatchLimits,
        candidates: Sequence[Source],
        predicted_owners: Sequence[Source],
        now: float,
    ) -> None:
        """`predicted_owners` are the `candidates` whose query matches the text of the posts."""
        self._client = client
        self._limits = limits
        self._candidates = candidates
        self._predicted_owners = predicted_owners
        self._likelihoods = {source: _estimate_likelihood(source, now) for source in candidates}
        other_sources = [source for source in candidates if source not in predicted_owners]
        self._other_sources = sorted(other_sources, key=lambda source: -self._likelihoods[source])

    def find_owners(self, posts: list[Post], origin: Origin) -> dict[int, list[Source]]:
        """Return the owners of `posts` by post id. `posts` must be sorted oldest first."""
        owners: dict[int, list[Source]] = {post.id: [] for post in posts}
        if self._predicted_owners or origin is Origin.KNOWN_OWNER:
            unpredicted_posts = self._query_sources(self._other_sources, posts)
        else:
            unpredicted_posts = posts
        unresolved_posts = posts
        # The batched search returned the posts, so any that no other query returns belongs to the
        # predicted owner.
        if origin is Origin.CANDIDATE and self._has_single_trusted_prediction():
            owners |= {
                post.id: list(self._predicted_owners)
                for post in posts
                if post not in unpredicted_posts
            }
            unresolved_posts = unpredicted_posts
        for source in self._predicted_owners:
            for post in self._query_with_retries(source, unresolved_posts):
                owners[post.id].append(source)
        for post in unpredicted_posts:
            owners[post.id] += self._find_unpredicted_owners(post)
        return owners

    def _has_single_trusted_prediction(self) -> bool:
        """Return whether exactly one query is predicted, and it needs no separate verification.

        A provider might ignore a rare operator inside an OR, so such a query is sent by itself.
        """
        terms = {source.term for source in self._predicted_owners}
        return len(terms) == 1 and terms.isdisjoint(
            Search(tuple(self._candidates)).composed.unverified_queries
        )

    def _find_unpredicted_owners(self, post: Post) -> list[Source]:
        """Return the owners of `post` that were not predicted. At least one is expected."""
        remaining = list(self._other_sources)
        owners = []
        miss_count = 0
        while remaining and miss_count < _MAX_ATTEMPT_COUNT:
            owner = self._bisect_sources(remaining, post)
            if owner:
                owners += [source for source in remaining if source.term == owner.term]
                remaining = [source for source in remaining if source.term != owner.term]
            else:
                miss_count += 1
            if not self._query_sources(remaining, [post]):
                break
        return owners

    def _bisect_sources(self, sources: list[Source], post: Post) -> Source | None:
        """Return one of `sources` that owns `post`, or None.

        The split is weighted by likelihood, so that likely owners take the fewest requests.
        """
        was_returned = False
        while len(sources) > 1:
            totals = list(accumulate(self._likelihoods[source] for source in sources))
            imbalances = [abs(total - totals[-1] / 2) for total in totals[:-1]]
            split_index = 1 + imbalances.index(min(imbalances))
            was_returned = bool(self._query_sources(sources[:split_index], [post]))
            sources = sources[:split_index] if was_returned else sources[split_index:]
        return sources[0] if was_returned or self._query_sources(sources, [post]) else None

    def _query_with_retries(self, source: Source, posts: list[Post]) -> list[Post]:
        returned_posts: list[Post] = []
        for _ in range(_MAX_ATTEMPT_COUNT):
            returned_posts += self._query_sources(
                [source], [post for post in posts if post not in returned_posts]
            )
        return returned_posts

    def _query_sources(self, sources: Sequence[Source], posts: list[Post]) -> list[Post]:
        """Return the `posts` that a search for `sources` returns."""
        if not posts:
            return []
        returned_ids: set[int] = set()
        for includes_reposts in (False, True):
            compatible_sources = [
                source for source in sources if source.watch.includes_reposts == includes_reposts
            ]
            for search in pack_sources(compatible_sources, self._limits):
                returned_ids |= self._fetch_post_ids(search, posts)
        return [post for post in posts if post.id in returned_ids]

    def _fetch_post_ids(self, search: Search, posts: list[Post]) -> set[int]:
        payers = Counter(source.watch.name for source in self._predicted_owners) or search.payers
        oldest_post = posts[0]
        newest_post = posts[-1]

        def fetch_page(request: SearchRequest) -> Page:
            return self._client.search_for_attribution(oldest_post.id, request, payers)

        def has_reached_oldest(scan: ScanState) -> bool:
            return bool(scan.posts) and scan.oldest_id <= oldest_post.id

        scan = ScanState(
            TimeRange(oldest_post.created_at, newest_post.created_at + 1), max_id=newest_post.id
        )
        scan_pages(search, scan, fetch_page, has_reached_oldest)
        if scan.is_stalled:
            raise ProviderError(
                self._client.get_provider().spec, ErrorKind.UNAVAILABLE, "its pages repeat"
            )
        return set(scan.posts)


def _estimate_likelihood(source: Source, now: float) -> float:
    """Return a weight for `source` as an owner. It is positive even for a source without posts."""
    return (
        source.get_rate(now)
        + source.get_recent_rate(now) / 4
        + 0.5 / source.get_observed_seconds(now)
    )
