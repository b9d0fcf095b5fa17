"""Finds bursts: windows in which far more authors use a term than its baseline predicts."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from math import log
from typing import NamedTuple

from monitor.config.settings import Sensitivity
from monitor.duplicates import are_near_duplicates, normalize_text
from monitor.store.pipeline.topic_store import CandidatePost
from monitor.times import HOUR, TimeRange
from monitor.topics.baseline import Baseline
from monitor.topics.terms import extract_terms

WINDOW_SECONDS = HOUR  # the longest window
CONTEXT_SECONDS = 2 * HOUR  # the window and the hour before, whose share a burst must exceed too
_MIN_HISTORY_POST_COUNT = 50
_MIN_WINDOW_SHARE = 0.02  # on a busy watch, a few authors share some rare term at any time
_IGNORED_EARLIER_AUTHOR_COUNT = 2  # before the window; they do not raise the expected share
_MIN_NEAR_DUPLICATE_TERM_COUNT = 5  # shorter texts are duplicates only if identical
_MAX_SIMILARITY = 0.6
_MAX_COMPARED_TEXT_COUNT = 30


class BurstParameters(NamedTuple):
    min_author_count: int
    min_ratio: float  # of the authors to the expected authors
    min_score: float  # the G statistic


BURST_PARAMETERS: dict[Sensitivity, BurstParameters] = {
    "low": BurstParameters(min_author_count=8, min_ratio=10, min_score=40),
    "normal": BurstParameters(min_author_count=5, min_ratio=8, min_score=28),
    "high": BurstParameters(min_author_count=4, min_ratio=6, min_score=22),
}


class Burst(NamedTuple):
    score: float
    term: str
    posts: list[CandidatePost]  # one per author, oldest first
    expected_count: float


class PostIndex:
    """An inverted index of posts, which must be sorted by time."""

    def __init__(self, posts: Sequence[CandidatePost]) -> None:
        self._posts = posts
        self._times = [post.created_at for post in posts]
        self._indexes_by_term: defaultdict[str, list[int]] = defaultdict(list)
        for index, post in enumerate(posts):
            for term in extract_terms(post.text):
                self._indexes_by_term[term].append(index)

    def list_posts(self, time_range: TimeRange) -> Sequence[CandidatePost]:
        return self._posts[slice(*self._get_bounds(time_range))]

    def count_posts(self, time_range: TimeRange) -> int:
        start, end = self._get_bounds(time_range)
        return end - start

    def find_posts(self, term: str, time_range: TimeRange) -> list[CandidatePost]:
        indexes = self._indexes_by_term.get(term, [])
        start, end = (bisect_left(indexes, bound) for bound in self._get_bounds(time_range))
        return [self._posts[index] for index in indexes[start:end]]

    def _get_bounds(self, time_range: TimeRange) -> tuple[int, int]:
        return bisect_left(self._times, time_range.start), bisect_left(self._times, time_range.end)


def find_burst(
    index: PostIndex, term: str, end: int, baseline: Baseline, parameters: BurstParameters
) -> Burst | None:
    """Return the most significant burst of `term` in a window that ends at `end`, if any."""
    if baseline.post_count < _MIN_HISTORY_POST_COUNT:
        return None
    posts = index.find_posts(term, TimeRange(end - CONTEXT_SECONDS, end))
    # Dropping duplicates is slow, so only a term that passes with them is retested.
    if not _scan_windows(index, term, posts, end, baseline, parameters):
        return None
    return _scan_windows(index, term, _drop_duplicates(posts), end, baseline, parameters)


def _drop_duplicates(posts: Iterable[CandidatePost]) -> list[CandidatePost]:
    """Return the `posts` whose text neither equals nor closely resembles a recent one."""
    originals = []
    texts: set[str] = set()
    term_sets: deque[frozenset[str]] = deque(maxlen=_MAX_COMPARED_TEXT_COUNT)
    for post in posts:
        text = normalize_text(post.text)
        if text in texts:
            continue
        texts.add(text)
        terms = frozenset(extract_terms(post.text))
        if len(terms) >= _MIN_NEAR_DUPLICATE_TERM_COUNT:
            if any(are_near_duplicates(terms, other, _MAX_SIMILARITY) for other in term_sets):
                continue
            term_sets.append(terms)
        originals.append(post)
    return originals


def _scan_windows(
    index: PostIndex,
    term: str,
    posts: Sequence[CandidatePost],
    end: int,
    baseline: Baseline,
    parameters: BurstParameters,
) -> Burst | None:
    """Score each window that starts at one of `posts`, and return the best one that passes."""
    baseline_share = baseline.get_share(term)
    if baseline_share * parameters.min_ratio > 1:
        return None
    context_post_count = index.count_posts(TimeRange(end - CONTEXT_SECONDS, end))
    context_author_count = len({post.author for post in posts})
    by_author: dict[str, CandidatePost] = {}
    best = None
    for post in reversed(posts):
        if post.created_at < end - WINDOW_SECONDS:
            break
        if not post.is_notifiable or post.author in by_author:
            continue
        by_author[post.author] = post
        author_count = len(by_author)
        if author_count < parameters.min_author_count:
            continue
        post_count = index.count_posts(TimeRange(post.created_at, end))
        earlier_author_count = context_author_count - author_count - _IGNORED_EARLIER_AUTHOR_COUNT
        share = max(baseline_share, earlier_author_count / (context_post_count - post_count + 1))
        if author_count < post_count * max(parameters.min_ratio * share, _MIN_WINDOW_SHARE):
            continue
        score = _compute_g_statistic(author_count, post_count, share, baseline.post_count)
        if score >= (best.score if best else parameters.min_score):
            best = Burst(score, term, list(reversed(by_author.values())), share * post_count)
    return best


def _compute_g_statistic(count: int, total: int, share: float, sample_size: int) -> float:
    """Compare `count` of `total` with a `share` of `sample_size`, as two Poisson rates."""
    sample_count = share * sample_size
    pooled_share = (count + sample_count) / (total + sample_size)
    return 2 * (
        count * log(count / total / pooled_share) + sample_count * log(share / pooled_share)
    )
