"""The baseline share of each term, estimated from a bounded sample of earlier posts."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from monitor.store.pipeline.topic_store import CandidatePost
from monitor.times import DAY, HOUR, TimeRange
from monitor.topics.terms import extract_terms

HISTORY_SECONDS = 7 * DAY
_MAX_SAMPLE_SIZE = 8000  # posts, divided evenly among the hours so that no incident dominates
_OLDER_SAMPLE_SIZE = 300  # posts from before `HISTORY_SECONDS`, which a quiet watch needs
_MAX_TERM_COUNT = 4000
_MAX_GROWTH_FACTOR = 1.25

# Takes a time range and a limit, and returns the latest posts in that range.
type PostLoader = Callable[[TimeRange, int], Sequence[CandidatePost]]


class Baseline:
    """Term shares for the hour from `hour_start`. It takes 12 bytes per term."""

    def __init__(self, load_posts: PostLoader, since: int, hour_start: int) -> None:
        """Sample the posts from `since` until an hour before `hour_start`."""
        self.since = since
        self.hour_start = hour_start
        overall = _TermCounter()
        time_of_day = _TermCounter()
        history_start = max(since, hour_start - HISTORY_SECONDS - HOUR)
        hour_ends = range(hour_start - HOUR, history_start, -HOUR)
        for end in hour_ends:
            hour = TimeRange(max(since, end - HOUR), end)
            posts = load_posts(hour, _MAX_SAMPLE_SIZE // len(hour_ends))
            overall.add_posts(posts)
            if (end - hour_start) % DAY <= 2 * HOUR:  # this hour of the day, or an adjacent one
                time_of_day.add_posts(posts)
        if since < history_start:
            overall.add_posts(load_posts(TimeRange(since, history_start), _OLDER_SAMPLE_SIZE))

        self.post_count = overall.post_count
        shares = Counter(
            {
                hash(term): max(overall.get_share(term, 0.5), time_of_day.get_share(term, -2))
                for term in overall.author_counts
            }
        )
        retained = shares.most_common(_MAX_TERM_COUNT)
        is_truncated = len(retained) < len(shares)
        self._default_share = retained[-1][1] if is_truncated else overall.get_share("", 0.5)
        retained.sort()
        self._hashes = array("q", (term_hash for term_hash, _ in retained))
        self._shares = array("f", (share for _, share in retained))

    def get_share(self, term: str) -> float:
        """Return the expected authors of `term` per post, which is always positive."""
        index = bisect_left(self._hashes, hash(term))
        is_known = index < len(self._hashes) and self._hashes[index] == hash(term)
        return self._shares[index] if is_known else self._default_share


class BaselineCache:
    """Rebuilds the baseline once an hour, `offset_seconds` past the hour, or as history grows."""

    def __init__(self, load_posts: PostLoader, offset_seconds: int = 0) -> None:
        self._load_posts = load_posts
        self._offset_seconds = offset_seconds
        self._baseline: Baseline | None = None
        self._stored_count = 0

    def discard_if_outgrown(self, stored_count: int) -> None:
        """Discard the baseline if `stored_count` has grown much, as during a lookback."""
        if stored_count > _MAX_GROWTH_FACTOR * self._stored_count:
            self._stored_count = stored_count
            self._baseline = None

    def get_baseline(self, since: int, timestamp: int) -> Baseline:
        hour_start = timestamp - (timestamp - self._offset_seconds) % HOUR
        cached = self._baseline
        # A late post is evaluated against the current baseline.
        if cached and cached.since == since and cached.hour_start >= hour_start:
            return cached
        self._baseline = Baseline(self._load_posts, since, hour_start)
        return self._baseline


class _TermCounter:
    def __init__(self) -> None:
        self.post_count = 0
        self.author_counts: Counter[str] = Counter()

    def add_posts(self, posts: Iterable[CandidatePost]) -> None:
        """Count each term once per author of `posts`."""
        terms_by_author: dict[str, set[str]] = {}
        for post in posts:
            self.post_count += 1
            terms_by_author.setdefault(post.author, set()).update(extract_terms(post.text))
        for terms in terms_by_author.values():
            self.author_counts.update(terms)

    def get_share(self, term: str, pseudocount: float) -> float:
        """Return the share of `term`. A negative `pseudocount` discounts chance occurrences."""
        return (self.author_counts[term] + pseudocount) / (self.post_count + 1)
