"""Undocumented provider behaviours that produce wrong results without an error."""

import math
from dataclasses import dataclass

from monitor.simulation.fake_post import FakePost
from monitor.simulation.matching import STANDARD_DIALECT, QueryDialect

_BATCHED_MIN_OR_COUNT = 4


@dataclass(frozen=True)
class Quirks:
    max_terms: int | None = None  # a query with more terms returns empty results
    complex_failure_rate: float = 1  # the probability that such a query fails
    rejects_complex: bool = False  # respond with HTTP 400 instead
    max_bytes: int = 512
    dialect: QueryDialect = STANDARD_DIALECT
    batched_omission_rate: float = 0  # the fraction of posts that long ORs omit
    empty_results_range: tuple[float, float] | None = None  # every search is empty
    keyword_empty_range: tuple[float, float] | None = None  # searches without `from:` are empty
    list_empty_range: tuple[float, float] | None = None  # searches with `list:` are empty
    frozen_range: tuple[float, float] | None = None  # no new post is indexed
    query_ignored_range: tuple[float, float] | None = None  # every search returns arbitrary posts
    reach_seconds: float = math.inf  # older posts are not returned
    empty_price: int = 15
    ignores_time_bounds: bool = False
    ignores_repost_filter: bool = False

    def should_omit(self, post: FakePost, query: str) -> bool:
        is_hidden = post.serial % 100 < 100 * self.batched_omission_rate
        return is_hidden and query.count(" OR ") >= _BATCHED_MIN_OR_COUNT

    def is_searchable(self, post: FakePost, now: float) -> bool:
        indexed_until = (
            self.frozen_range[0] if self.frozen_range and is_during(self.frozen_range, now) else now
        )
        return now - self.reach_seconds <= post.created_at <= indexed_until - post.index_lag

    def is_blank(self, query: str, now: float) -> bool:
        return (
            is_during(self.empty_results_range, now)
            or (is_during(self.keyword_empty_range, now) and "from:" not in query)
            or (is_during(self.list_empty_range, now) and "list:" in query)
        )


def is_during(time_range: tuple[float, float] | None, now: float) -> bool:
    return time_range is not None and time_range[0] <= now < time_range[1]
