"""Selects the posts that go into a summary prompt.

Each thread and each set of near-duplicates counts as one group. A large batch is sampled by
interleaving three orders: reach, term coverage and time. A quota of the sample is first filled
from the detected topics.
"""

import heapq
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

from monitor.duplicates import are_near_duplicates, extract_terms
from monitor.post import Post
from monitor.times import TimeRange

_MAX_UNIFORM_POSTS = 10_000  # bounds memory use for any number of pending posts
_MAX_TOP_POSTS = 200
_SIMILARITY_THRESHOLD = 0.8
_MAX_COMPARISONS = 30
_MAX_CANDIDATES_PER_TERM = 50


@dataclass(eq=False)
class PostGroup:
    """A post or a thread, with its near-duplicates."""

    post: Post
    terms: frozenset[str]
    continuation: Sequence[Post] = ()  # the later posts of its thread
    copy_count: int = 1
    post_count: int = 1  # including thread continuations and duplicates
    topic_index: int | None = None  # its position in `TopicQuota.post_ids`

    @property
    def reach(self) -> float:
        return max(post.reach for post in (self.post, *self.continuation))


class TopicQuota(NamedTuple):
    post_ids: Sequence[Set[int]]  # of each topic
    fraction: float  # of the sample's capacity


NO_TOPICS = TopicQuota(post_ids=(), fraction=0)


@dataclass(frozen=True)
class PostSample:
    groups: list[PostGroup]  # oldest first
    unsampled_counts: Counter[int | None]  # the posts left out of `groups`, by `topic_index`
    post_count: int  # before sampling
    period: TimeRange  # of all posts, before sampling

    @property
    def is_complete(self) -> bool:
        return sum(group.post_count for group in self.groups) >= self.post_count

    def compute_weights(self) -> list[float]:
        """Return the posts that each of `groups` represents. They sum to `post_count`.

        Topics are oversampled, so the unsampled posts of each count only toward its own groups.
        """
        group_counts = Counter(group.topic_index for group in self.groups)
        shares = [
            self.unsampled_counts[group.topic_index] / group_counts[group.topic_index]
            for group in self.groups
        ]
        if not any(shares):
            shares = [1] * len(shares)
        unsampled_count = self.post_count - sum(group.post_count for group in self.groups)
        total_share = sum(shares)
        return [
            group.post_count + unsampled_count * share / total_share
            for group, share in zip(self.groups, shares, strict=True)
        ]


def sample_posts(
    posts: Iterable[Post],
    capacity: int,
    get_size: Callable[[PostGroup], int],
    quota: TopicQuota = NO_TOPICS,
) -> PostSample:
    """Return groups whose total `get_size` is within `capacity`, and always at least one."""
    reservoir = _Reservoir()
    for post in posts:
        reservoir.add_post(post)
    groups = _merge_duplicates(_group_threads(reservoir.list_posts()))
    selected: set[PostGroup] = set()
    covered_terms: set[str] = set()

    def select_groups(candidates: Iterable[PostGroup], max_size: float) -> int:
        """Add `candidates` to `selected` until `max_size` is reached, and return their size."""
        total_size = 0
        for group in candidates:
            if group in selected:
                continue
            size = get_size(group)
            if total_size + size > max_size and selected:
                break
            total_size += size
            selected.add(group)
            covered_terms.update(group.terms)
        return total_size

    topic_orders = [
        _iter_diverse(topic_groups, covered_terms)
        for topic_groups in _assign_topics(groups, quota.post_ids)
    ]
    capacity -= select_groups(_interleave(*topic_orders), quota.fraction * capacity)
    select_groups(_iter_diverse(groups, covered_terms), capacity)
    unsampled_counts: Counter[int | None] = Counter()
    for group in groups:
        if group not in selected:
            unsampled_counts[group.topic_index] += group.post_count
    return PostSample(
        groups=sorted(selected, key=lambda group: group.post.id),
        unsampled_counts=unsampled_counts,
        post_count=reservoir.post_count,
        period=reservoir.period,
    )


def _assign_topics(groups: list[PostGroup], post_ids: Sequence[Set[int]]) -> list[list[PostGroup]]:
    """Set `topic_index` to each group's smallest topic, and return the groups of each topic."""
    indexes = sorted(range(len(post_ids)), key=lambda index: len(post_ids[index]))
    groups_by_topic: list[list[PostGroup]] = [[] for _ in post_ids]
    for group in groups:
        group_ids = {post.id for post in (group.post, *group.continuation)}
        for index in indexes:
            if not group_ids.isdisjoint(post_ids[index]):
                group.topic_index = index
                groups_by_topic[index].append(group)
                break
    return groups_by_topic


def _iter_diverse(groups: list[PostGroup], covered_terms: set[str]) -> Iterator[PostGroup]:
    """Yield `groups` alternately by reach, term coverage and time. A group can repeat."""
    by_reach = sorted(groups, key=lambda group: (-group.copy_count, -group.reach))
    by_coverage = _iter_by_coverage(groups, covered_terms)
    return _interleave(by_reach, by_coverage, _order_by_time(groups), by_coverage)


def _interleave(*orders: Iterable[PostGroup]) -> Iterator[PostGroup]:
    return filter(None, chain.from_iterable(zip_longest(*orders)))


class _Reservoir:
    """Keeps a uniform sample of a stream of posts, plus those with the highest reach."""

    def __init__(self) -> None:
        self.post_count = 0
        self.period = TimeRange(0, 0)
        self._uniform: list[Post] = []
        self._stride = 1
        self._top: list[tuple[float, int, Post]] = []

    def add_post(self, post: Post) -> None:
        created_at = post.created_at
        start = min(self.period.start, created_at) if self.post_count else created_at
        self.period = TimeRange(start, max(self.period.end, created_at + 1))
        heapq.heappush(self._top, (post.reach, self.post_count, post))
        if len(self._top) > _MAX_TOP_POSTS:
            heapq.heappop(self._top)
        if self.post_count % self._stride == 0:
            self._uniform.append(post)
        if len(self._uniform) > _MAX_UNIFORM_POSTS:
            self._uniform = self._uniform[::2]
            self._stride *= 2
        self.post_count += 1

    def list_posts(self) -> list[Post]:
        top = [post for _, _, post in self._top]
        return list({post.id: post for post in self._uniform + top}.values())


def _extract_post_terms(post: Post) -> frozenset[str]:
    """Return the terms of `post`, or its whole text if it has none."""
    terms = extract_terms(f"{post.text[:600]} {post.context[:300]}")
    return terms or frozenset([post.text + post.context])


def _group_threads(posts: list[Post]) -> list[PostGroup]:
    """Group posts by author and conversation. Reposts and replies to others stay separate."""
    by_thread: dict[Hashable, list[Post]] = defaultdict(list)
    for post in sorted(posts, key=lambda post: post.id):
        author = post.author.lower()
        replies_to_other = post.reply_to_author.lower() not in ("", author)
        can_be_in_thread = author and post.conversation_id and not post.is_repost
        is_standalone = replies_to_other or not can_be_in_thread
        by_thread[post.id if is_standalone else (author, post.conversation_id)].append(post)
    return [
        PostGroup(
            post=thread[0],
            terms=frozenset().union(*map(_extract_post_terms, thread)),
            continuation=thread[1:],
            post_count=len(thread),
        )
        for thread in by_thread.values()
    ]


def _merge_duplicates(threads: list[PostGroup]) -> list[PostGroup]:
    """Merge near-duplicates into the group with the highest reach.

    Only groups that share their two lowest term hashes are compared (MinHash), since
    near-duplicates very likely do.
    """
    by_hashes: dict[tuple[int, ...], list[PostGroup]] = defaultdict(list)
    for thread in sorted(threads, key=lambda thread: -thread.reach):
        terms = thread.terms
        hashes = sorted(zlib.crc32(term.encode()) for term in terms)
        candidates = by_hashes[tuple(hashes[:2])]
        for group in candidates[-_MAX_COMPARISONS:]:
            if are_near_duplicates(group.terms, terms, _SIMILARITY_THRESHOLD):
                group.copy_count += 1
                group.post_count += thread.post_count
                break
        else:
            candidates.append(thread)
    return list(chain.from_iterable(by_hashes.values()))


def _order_by_time(groups: list[PostGroup]) -> list[PostGroup]:
    """Return `groups` in bisection order by time: the middle, the quarters, the eighths."""
    numbered = enumerate(sorted(groups, key=lambda group: group.post.id), start=1)
    # n & -n is the largest power of two that divides n.
    return [group for _, group in sorted(numbered, key=lambda pair: -(pair[0] & -pair[0]))]


def _iter_by_coverage(groups: list[PostGroup], covered_terms: set[str]) -> Iterator[PostGroup]:
    """For each uncovered term, most frequent first, yield the group that adds most coverage.

    The caller extends `covered_terms` between iterations.
    """
    groups_by_term = defaultdict(list)
    frequency: Counter[str] = Counter()
    for group in groups:
        for term in sorted(group.terms):
            groups_by_term[term].append(group)
            frequency[term] += group.copy_count

    def get_coverage_gain(group: PostGroup) -> int:
        return sum(frequency[term] - 1 for term in group.terms - covered_terms)

    for term, _ in frequency.most_common():
        if term not in covered_terms:
            yield max(groups_by_term[term][:_MAX_CANDIDATES_PER_TERM], key=get_coverage_gain)
