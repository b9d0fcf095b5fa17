"""Fetches one page of a search, to preview its posts and estimate its rate."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from monitor.collect.search import Search, pack_sources
from monitor.post import Post
from monitor.providers.base import PAGE_SIZE
from monitor.query.syntax import format_account_term
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.store.ingest.source import Source, group_by_watch
from monitor.times import DAY, HOUR, TimeRange

_SAMPLE_RANGE_SECONDS = 7 * DAY


@dataclass(frozen=True)
class SearchSample:
    posts: list[Post]
    billed_post_count: int
    credits: int
    covered_seconds: int  # the length of the time range that the page represents
    rate: float  # posts per second
    sources: list[Source]  # the search's sources, with the rates estimated from the page


def build_sample_searches(sources: Iterable[Source]) -> list[Search]:
    """Return searches for `sources` that never mix watches, so that no attribution is needed."""
    return [
        search
        for watch_sources in group_by_watch(sources).values()
        for search in pack_sources(watch_sources)
    ]


def fetch_sample(client: MeteredClient, search: Search, now: int) -> SearchSample:
    until = now - search.watch.read_age_seconds
    page = client.search_posts(
        search.build_request(TimeRange(until - _SAMPLE_RANGE_SECONDS, until)), {}, Purpose.RESEARCH
    )
    page_seconds = until - min((post.created_at for post in page.posts), default=until)
    # A few old posts are all that the range contains. A few recent posts are a short page.
    has_more = page.item_count >= PAGE_SIZE // 2 or (page.item_count > 2 and page_seconds < HOUR)
    covered_seconds = max(page_seconds, 1) if has_more else _SAMPLE_RANGE_SECONDS
    rate = page.item_count / covered_seconds
    authors = Counter(format_account_term(post.author) for post in page.posts)
    rated_sources = []
    for source in search.sources:
        fraction = 1 if source.watch.query else authors[source.term] / max(1, len(page.posts))
        rated_sources.append(source.to_steady_rate(rate * fraction, now))
    return SearchSample(
        posts=page.posts,
        billed_post_count=page.item_count,
        credits=page.credits,
        covered_seconds=covered_seconds,
        rate=rate,
        sources=rated_sources,
    )
