"""Estimates a watch's cost per second from its post rate and the searches that include it."""

import math
from dataclasses import dataclass, field

from monitor.config.settings import Watch
from monitor.providers.price import Price
from monitor.spend.money import MICROS_PER_CREDIT

# Requests to attribute one post from a batched keyword search, as measured by `make bench`.
_ATTRIBUTION_REQUESTS_PER_POST = 1.3
# The day-night cycle can explain a baseline rate of up to this multiple of the recent rate.
MAX_DIURNAL_RATIO = 3


@dataclass(frozen=True, kw_only=True)
class SearchShare:
    """A watch's share of one search."""

    fraction: float  # of the search's requests, from 0 to 1
    interval: float
    rate: float  # of the whole search, in posts per second
    overlap: float  # seconds by which each poll overlaps the previous one

    def get_overhead_credits(
        self, interval_multiplier: float, empty_credits: float, post_credits: int
    ) -> float:
        """Return the watch's share of the cost beyond each post once, in credits per second."""
        interval = self.interval * interval_multiplier
        post_count = self.rate * interval
        # A poll pays for one empty page, unless a single post comes back and covers the minimum.
        single_post_probability = post_count * math.exp(-2 * post_count)
        empty_cost = empty_credits * (1 - single_post_probability)
        # Likewise, a repeated post in an otherwise empty page costs only its excess over that.
        discount = math.exp(-post_count) * min(empty_credits, post_credits)
        repeat_cost = self.rate * self.overlap * (post_credits - discount)
        return self.fraction * (empty_cost + repeat_cost) / interval


@dataclass(eq=False)
class WatchLoad:
    """The demand of one watch. Costs are in micros per second, and rates in posts per second."""

    watch: Watch
    price: Price
    empty_page_credits: float  # the mean, given the provider's free allowance
    rate: float = 0
    recent_rate: float = 0
    is_new: bool = False  # has too little history to distinguish a burst from its baseline rate
    needs_attribution: bool = False
    is_rescanned: bool = False  # each post is fetched twice, because of index lag
    search_shares: list[SearchShare] = field(default_factory=list)

    @property
    def posts_cost(self) -> float:
        """The cost of the posts themselves, which is independent of the poll interval."""
        return self.rate * self._post_price

    @property
    def recent_posts_cost(self) -> float:
        return self.recent_rate * self._post_price

    @property
    def idle_cost(self) -> float:
        """The cost of polling if every page is empty."""
        return self._request_price * sum(
            share.fraction / share.interval for share in self.search_shares
        )

    def get_polling_cost(self, interval_multiplier: float = 1) -> float:
        """Return the cost of empty polls, trailing pages and repeated posts.

        Each poll interval is multiplied by `interval_multiplier`.
        """
        repeat_credits = 0 if self.price.has_free_repeats else self.price.credits_per_post
        return MICROS_PER_CREDIT * sum(
            share.get_overhead_credits(interval_multiplier, self.empty_page_credits, repeat_credits)
            for share in self.search_shares
        )

    def get_total_cost(self, interval_multiplier: float = 1) -> float:
        return self.posts_cost + self.get_polling_cost(interval_multiplier)

    @property
    def post_credits(self) -> int:
        """The price of one new post."""
        return self.price.get_new_post_credits(self.watch.expects_new_authors)

    @property
    def _request_price(self) -> float:
        return self.empty_page_credits * MICROS_PER_CREDIT

    @property
    def _post_price(self) -> float:
        attribution_requests = _ATTRIBUTION_REQUESTS_PER_POST if self.needs_attribution else 0
        fetch_count = 2 if self.is_rescanned and not self.price.has_free_repeats else 1
        return (
            fetch_count * self.post_credits * MICROS_PER_CREDIT
            + attribution_requests * self.price.minimum_credits * MICROS_PER_CREDIT
        )
