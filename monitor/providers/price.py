"""A provider's price list. One credit is $0.00001 at every provider."""

from dataclasses import dataclass

CREDITS_PER_USD = 100_000
_EXPENSIVE_POST_CREDITS = 200


@dataclass(frozen=True, kw_only=True)
class Price:
    credits_per_post: int
    credits_per_profile: int
    minimum_credits: int = 0  # the cost of a request that returns nothing
    free_requests_per_minute: int = 0  # requests that are exempt from `minimum_credits`
    bills_failed_requests: bool = False  # whether rejected requests and missing ids are billed
    has_free_repeats: bool = False  # whether a post is billed only once per UTC day
    min_page_size: int = 0  # the smallest page that a search can request, or 0 if any is accepted
    author_price_ratio: int = 0  # an author's price in posts, or 0 if posts include their authors
    credits_per_count: int = 0  # of one request for post counts, or 0 if there is no such request

    @property
    def credits_per_author(self) -> int:
        return self.author_price_ratio * self.credits_per_post

    @property
    def has_free_empty_pages(self) -> bool:
        return self.minimum_credits == 0

    @property
    def is_billed_per_match(self) -> bool:
        """Whether requests are free, and a post is billed each time that a search returns it."""
        return self.has_free_empty_pages and not self.has_free_repeats

    @property
    def is_expensive(self) -> bool:
        """Whether a few pages can use up the default daily cap, or one page an audit quota."""
        return self.credits_per_post >= _EXPENSIVE_POST_CREDITS

    def get_page_credits(self, post_count: int) -> int:
        """Return the cost of a page of `post_count` posts, outside any free allowance."""
        return max(self.minimum_credits, self.credits_per_post * post_count)

    def get_new_post_credits(self, with_author: bool) -> int:
        """Return the cost of a post that was not read before, and optionally of its author."""
        return self.credits_per_post + with_author * self.credits_per_author

    def get_max_credits(self, page_size: int, *, with_authors: bool = True) -> int:
        """Return the worst-case cost of a search for `page_size` posts by unknown authors."""
        author_credits = self.credits_per_author * page_size if with_authors else 0
        return self.get_page_credits(max(page_size, self.min_page_size)) + author_credits

    def get_mean_minimum_credits(self, requests_per_second: float) -> float:
        """Return the mean cost of an empty page when requests arrive evenly at this rate."""
        if not requests_per_second:
            return 0
        free_fraction = self.free_requests_per_minute / (60 * requests_per_second)
        return self.minimum_credits * max(0, 1 - free_fraction)

    def format_rates(self) -> str:
        """Return the price of posts and of empty searches, in dollars."""
        posts = f"${1000 * self.credits_per_post / CREDITS_PER_USD:.2f} per 1,000 posts"
        if self.credits_per_author:
            posts += (
                f" and ${1000 * self.credits_per_author / CREDITS_PER_USD:.2f} per 1,000 authors"
            )
        if self.has_free_empty_pages:
            return f"{posts}; empty searches are free"
        empty = f"${1000 * self.minimum_credits / CREDITS_PER_USD:.2f} per 1,000 empty searches"
        if self.free_requests_per_minute:
            empty += f", after {self.free_requests_per_minute} free requests a minute"
        return f"{posts} and {empty}"
