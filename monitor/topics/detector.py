"""Groups bursts into topics, and ends the topics that have returned to their baseline."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from monitor.store.pipeline.topic_store import BUCKET_SECONDS, CandidatePost, Topic
from monitor.times import DAY, MINUTE, TimeRange
from monitor.topics.baseline import Baseline
from monitor.topics.bursts import WINDOW_SECONDS, Burst, BurstParameters, PostIndex, find_burst
from monitor.topics.terms import extract_terms, restore_spelling

_MAX_TERM_COUNT = 5
_MAX_OPEN_TOPIC_COUNT = 20
_MAX_TOPIC_SECONDS = DAY
_MIN_OVERLAP = 0.5  # a burst belongs to a topic that has this fraction of its posts
_FORMATION_SECONDS = 30 * MINUTE  # a burst that starts later than this can be a new subject
# A topic ends when the last hour has fewer authors than either of these.
_MIN_ONGOING_AUTHOR_COUNT = 2
_MIN_ONGOING_RATIO = 3


class Detector:
    """Updates `topics` in place. Evaluating the same posts again creates no second topic."""

    def __init__(
        self,
        index: PostIndex,
        topics: list[Topic],
        get_baseline: Callable[[int], Baseline],
        parameters: BurstParameters,
    ) -> None:
        """`get_baseline` takes a timestamp."""
        self.topics = topics
        self._index = index
        self._get_baseline = get_baseline
        self._parameters = parameters

    def evaluate_minute(self, minute: int) -> None:
        """Test the terms of the posts created in the minute that starts at `minute`."""
        posts = self._index.list_posts(TimeRange(minute, minute + MINUTE))
        if not posts:
            return
        end = posts[-1].created_at + 1
        self.update_open_topics(end)
        for burst in sorted(self._iter_bursts(posts, end), reverse=True):
            self._assign_burst(burst, end)

    def update_open_topics(self, end: int) -> None:
        """Extend or end each open topic, according to the hour before `end`."""
        window = TimeRange(end - WINDOW_SECONDS, end)
        for topic in self.topics:
            if topic.is_ended or end < topic.ended_at:
                continue
            posts = self._find_posts(topic, window)
            if end - topic.started_at > _MAX_TOPIC_SECONDS or self._has_subsided(
                topic, posts, window
            ):
                topic.is_ended = True
                topic.is_pending = False  # a notice would come too late
            else:
                topic.ended_at = max(topic.ended_at, posts[-1].created_at + 1)

    def collect_posts(self, topic: Topic) -> list[CandidatePost]:
        """Return the indexed posts of `topic`, and raise its bucket counts to include them."""
        posts = self._find_posts(topic, topic.time_range)
        counts = Counter((post.created_at - topic.started_at) // BUCKET_SECONDS for post in posts)
        new_counts = [counts[index] for index in range(max(counts, default=-1) + 1)]
        pairs = zip_longest(topic.bucket_counts, new_counts, fillvalue=0)
        topic.bucket_counts = [max(pair) for pair in pairs]
        return posts

    def _find_posts(self, topic: Topic, time_range: TimeRange) -> list[CandidatePost]:
        """Return the posts in `time_range` that contain a term of `topic`, oldest first."""
        posts: set[CandidatePost] = set()
        for phrase in topic.terms:
            matches = [self._index.find_posts(term, time_range) for term in extract_terms(phrase)]
            posts |= set(matches[0]).intersection(*matches[1:]) if matches else set()
        return sorted(posts)

    def _iter_bursts(self, new_posts: Sequence[CandidatePost], end: int) -> Iterator[Burst]:
        window = TimeRange(end - WINDOW_SECONDS, end)
        terms = {term for post in new_posts for term in extract_terms(post.text)}
        open_topics = [topic for topic in self.topics if not topic.is_ended]
        for term in terms - _extract_topic_terms(open_topics):
            # This test comes first so that a quiet watch never builds a baseline.
            if len(self._index.find_posts(term, window)) < self._parameters.min_author_count:
                continue
            if burst := find_burst(
                self._index, term, end, self._get_baseline(end), self._parameters
            ):
                yield burst

    def _assign_burst(self, burst: Burst, end: int) -> None:
        """Add the term of `burst` to the topic that it belongs to, or start a topic."""
        started_at = burst.posts[0].created_at
        phrase = restore_spelling(burst.term, [post.text for post in burst.posts])
        current = [
            topic for topic in self.topics if not topic.is_ended or topic.ended_at > started_at
        ]
        if burst.term in _extract_topic_terms(current):
            return
        window = TimeRange(started_at, end)
        for topic in current:
            if self._belongs_to_topic(burst, topic, window):
                if not topic.is_ended and len(topic.terms) < _MAX_TERM_COUNT:
                    topic.terms += (phrase,)
                return
        if len(current) < _MAX_OPEN_TOPIC_COUNT:
            topic = Topic(
                terms=(phrase,),
                started_at=started_at,
                detected_at=end - 1,
                ended_at=burst.posts[-1].created_at + 1,
                window_seconds=-(-window.duration // MINUTE) * MINUTE,
                author_count=len(burst.posts),
                baseline_count=burst.expected_count,
                is_pending=True,
            )
            self.topics.append(topic)

    def _belongs_to_topic(self, burst: Burst, topic: Topic, window: TimeRange) -> bool:
        """Return whether `topic` has most of the posts of `burst`.

        A later burst must also have most of the posts of `topic`. Otherwise an outage that posts
        mention together with an ongoing subject would be absorbed by it.
        """
        topic_posts = self._find_posts(topic, window)
        shared_count = len(set(burst.posts).intersection(topic_posts))
        is_later = window.start > topic.started_at + _FORMATION_SECONDS
        post_count = max(len(burst.posts), len(topic_posts) if is_later else 0)
        return shared_count >= _MIN_OVERLAP * post_count

    def _has_subsided(
        self, topic: Topic, posts: Sequence[CandidatePost], window: TimeRange
    ) -> bool:
        author_count = len({post.author for post in posts})
        if author_count < _MIN_ONGOING_AUTHOR_COUNT:
            return True
        if window.start < topic.detected_at:  # the window is longer than the topic
            return False
        baseline = self._get_baseline(window.end)
        share = sum(
            min(map(baseline.get_share, extract_terms(phrase)), default=0) for phrase in topic.terms
        )
        return author_count < _MIN_ONGOING_RATIO * share * self._index.count_posts(window)


def _extract_topic_terms(topics: Sequence[Topic]) -> set[str]:
    return {term for topic in topics for phrase in topic.terms for term in extract_terms(phrase)}
