"""Common polling strategies, as baselines for the cost benchmark.

tutorial: one search for each query or account. Follows page tokens.
thrifty:  accounts ORed together. Treats a short page as the last.
careful:  accounts ORed together. Reads the last minute again, and follows page tokens.
"""

from dataclasses import dataclass, replace

from monitor.config.settings import Watch
from monitor.providers.base import PAGE_SIZE, SearchRequest
from monitor.providers.errors import ProviderError
from monitor.query.syntax import MAX_QUERY_BYTES, TIME_BOUNDS_BYTES
from monitor.times import MINUTE, TimeRange
from testbed.workloads import START


@dataclass(frozen=True)
class Poller:
    name: str
    joins_accounts: bool = True
    stops_at_short_page: bool = False
    overlap_seconds: int = 0

    def run(self, workload, client, clock, seconds):
        """Return the (watch, post id) pairs that polling through the adapter `client` finds."""
        watches = [Watch.model_validate(watch) for watch in workload.watches]
        queries = {watch.name: self._build_queries(watch) for watch in watches}
        matches = set()
        for now in range(START + 1, START + seconds):
            clock.time = max(clock.time, now)  # the rate limit may have delayed the last poll
            for watch in watches:
                if (now - START) % watch.interval:
                    continue
                since = now - watch.interval - self.overlap_seconds
                for query in queries[watch.name]:
                    request = SearchRequest(f"({query})", TimeRange(since, now))
                    matches |= {
                        (watch.name, post_id) for post_id in self._read_pages(client, request)
                    }
        return matches

    def _build_queries(self, watch):
        if watch.query:
            return [watch.query]
        terms = [f"from:{handle}" for handle in watch.accounts]
        if not self.joins_accounts:
            return terms
        groups = terms[:1]
        for term in terms[1:]:
            joined = f"{groups[-1]} OR {term}"
            if len(f"({joined})") + TIME_BOUNDS_BYTES <= MAX_QUERY_BYTES:
                groups[-1] = joined
            else:
                groups.append(term)
        return groups

    def _read_pages(self, client, request):
        while True:
            try:
                page = client.search_posts(request)
            except ProviderError:
                continue
            yield from (post.id for post in page.posts)
            if not page.next_token or (self.stops_at_short_page and len(page.posts) < PAGE_SIZE):
                return
            request = replace(request, page_token=page.next_token)


POLLERS = (
    Poller("tutorial", joins_accounts=False),
    Poller("thrifty", stops_at_short_page=True),
    Poller("careful", overlap_seconds=MINUTE),
)
