"""A source is the unit of collection that has a cursor: a watch's query, or one of its accounts."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from monitor.config.settings import Watch
from monitor.store.ingest.decay import ExponentialDecay
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import DAY, HOUR, MINUTE, MONTH, TimeRange

# The fields of `Source` that hold the progress of an audit.
type ProgressField = Literal[
    "rescanned_until", "verified_until", "silence_checked_until", "sampled_until"
]

_BASELINE_DECAY = ExponentialDecay(3 * DAY)
_SURGE_DECAY = ExponentialDecay(MONTH)
# The recent rate decays over ten polls, with a cap so that throttling ends soon after a surge.
_RECENT_INTERVALS = 10
_MIN_RECENT_INTERVALS = 3
_MAX_RECENT_SECONDS = 20 * MINUTE
# A surge is a recent count above this multiple of the baseline, plus this margin.
_SURGE_MULTIPLIER = 3
_SURGE_MARGIN_POSTS = 5
_MAX_SURGE_SECONDS = 6 * HOUR  # a longer surge counts towards the baseline
_MIN_HISTORY_SECONDS = HOUR
_LONG_HISTORY_SECONDS = 10 * _BASELINE_DECAY.time_constant


class SourceKey(NamedTuple):
    watch: str
    term: str


class Source(NamedTuple):
    """A row of `sources`. Save a modified copy in the same transaction that read the row.

    Thousands are loaded and copied for each plan, and a frozen dataclass is five times slower.
    """

    watch: Watch
    term: str
    started_at: int
    cursor: int  # every post from `read_since` to this time is stored or is inside a gap
    read_since: int
    checked_at: int = 0  # when a poll last succeeded
    read_until: int = 0  # polls cover this time, and a later post shows that search was working
    empty_since: int = 0  # the start of the current run of empty results
    overlap_post_id: int = 0  # the oldest post seen at or after the cursor
    decayed_posts: float = 0  # the post count at `decayed_at`, decayed over days, without surges
    decayed_recent_posts: float = 0  # the post count decayed over a few polls
    decayed_surge_posts: float = 0  # the count of posts in surges, decayed over a month
    decayed_at: int = 0
    surging_since: int = 0
    last_post_at: int = 0
    looked_up_at: int = 0
    # Whether the last lookup found no such account or list. Only a missing list stops polling.
    is_missing: bool = False
    polled_at: float = 0  # the interval until the next poll is counted from this time
    is_high_volume: bool = False  # whether it has too many posts for a batched keyword search
    ranked_rate: float = 0  # the post rate when sources were last grouped by rate
    batched_at: int = 0  # when it was last polled in a batched search
    verified_until: int = 0  # the progress of the final rescan, where rescans are free
    silence_checked_until: int = 0  # the end of the last audit of a period with no posts
    sampled_until: int = 0  # the end of the last window that an audit sampled
    rescanned_until: int = 0  # the progress of the first rescan, while it is enabled
    audited_post_count: int = 0
    late_post_count: int = 0  # audited posts that the original poll did not return

    def __hash__(self) -> int:
        return hash(self.key)  # `watch` is not hashable

    @classmethod
    def create_initial(cls, watch: Watch, term: str, now: int) -> Source:
        start = now - watch.read_age_seconds - watch.lookback
        return cls(watch, term, started_at=now, cursor=start, read_since=start, read_until=start)

    @property
    def key(self) -> SourceKey:
        return SourceKey(self.watch.name, self.term)

    @property
    def handle(self) -> str:
        """The account name, if this is an account source."""
        return self.term.removeprefix("from:")

    @property
    def failure_key(self) -> FailureKey:
        return FailureKey(FailureSubject.SEARCH, self.watch.name, self.term)

    @property
    def live_since(self) -> int:
        """Posts created before this time are history, and trigger no notices."""
        return self.started_at - self.watch.read_age_seconds

    def get_rate(self, now: float) -> float:
        """Return the posts per second over the last few days.

        Surges are averaged over a month, so one has little effect and regular ones count fully.
        """
        baseline_rate = self._compute_rate(self.decayed_posts, _BASELINE_DECAY, now)
        return baseline_rate + self.decayed_surge_posts / MONTH

    def get_recent_rate(self, now: float) -> float:
        """Return the posts per second over the last few polls."""
        return self._compute_rate(self.decayed_recent_posts, self._recent_decay, now)

    def is_new(self, now: float) -> bool:
        return now - self.started_at < _MIN_HISTORY_SECONDS

    def get_observed_seconds(self, now: float) -> float:
        """Return the length of the period over which posts have been counted."""
        return max(now - self.started_at + self.watch.lookback, self.watch.interval)

    def add_posts(self, batches: Collection[tuple[float, TimeRange]], now: float) -> Source:
        """Return a copy whose rates include `batches`: post counts, each with its time range."""
        if not batches:
            return self
        elapsed = now - self.decayed_at
        baseline_count = _BASELINE_DECAY.decay_count(self.decayed_posts, elapsed)
        recent_count = self._recent_decay.decay_count(self.decayed_recent_posts, elapsed)
        surge_count = _SURGE_DECAY.decay_count(self.decayed_surge_posts, elapsed)
        # The first posts of a surge are counted in the baseline until the surge is detected.
        onset_count = 0 if self.surging_since else min(recent_count, baseline_count)
        read_until = now - self.watch.read_age_seconds
        recent_count += sum(
            self._recent_decay.compute_weight(*batch, read_until) for batch in batches
        )
        surging_since = 0
        is_live = any(time_range.start >= self.live_since for _, time_range in batches)
        if is_live and self._is_surge(recent_count, baseline_count - onset_count, now):
            surging_since = self.surging_since or int(now)
        if surging_since and now - surging_since < _MAX_SURGE_SECONDS:
            baseline_count -= onset_count
            surge_count += onset_count + sum(count for count, _ in batches)
        else:
            baseline_count += sum(
                _BASELINE_DECAY.compute_weight(*batch, read_until) for batch in batches
            )
        return self._replace(
            decayed_posts=max(0.0, baseline_count),
            decayed_recent_posts=max(0.0, recent_count),
            decayed_surge_posts=surge_count,
            decayed_at=int(now),
            surging_since=surging_since,
            last_post_at=max(self.last_post_at, *(time_range.end - 1 for _, time_range in batches)),
        )

    def to_steady_rate(
        self, rate: float, now: float, *, age_seconds: float | None = None
    ) -> Source:
        """Return a copy with a history of `rate` posts per second, for forecasts.

        The history is long by default. An adaptive source keeps its age, on which its interval
        depends.
        """
        if age_seconds is None:
            is_adaptive = self.watch.max_interval is not None
            age_seconds = now - self.started_at if is_adaptive else _LONG_HISTORY_SECONDS
        source = self._replace(
            started_at=int(now - age_seconds), decayed_at=max(int(now), self.checked_at)
        )
        observed_seconds = source.get_observed_seconds(source.decayed_at)
        return source._replace(
            decayed_posts=rate * _BASELINE_DECAY.get_effective_seconds(observed_seconds),
            decayed_recent_posts=rate * self._recent_decay.get_effective_seconds(observed_seconds),
            decayed_surge_posts=0,
            ranked_rate=rate,
        )

    @property
    def _recent_decay(self) -> ExponentialDecay:
        interval = self.watch.interval
        max_seconds = max(_MAX_RECENT_SECONDS, _MIN_RECENT_INTERVALS * interval)
        return ExponentialDecay(min(_RECENT_INTERVALS * interval, max_seconds))

    def _is_surge(self, recent_count: float, earlier_count: float, now: float) -> bool:
        recent_seconds = self._recent_decay.time_constant
        earlier_seconds = self.get_observed_seconds(now) - recent_seconds
        if earlier_seconds < _MIN_HISTORY_SECONDS:
            return False
        earlier_rate = earlier_count / _BASELINE_DECAY.get_effective_seconds(earlier_seconds)
        threshold = _SURGE_MULTIPLIER * earlier_rate * recent_seconds + _SURGE_MARGIN_POSTS
        return recent_count > threshold

    def _compute_rate(self, decayed_count: float, decay: ExponentialDecay, now: float) -> float:
        if not decayed_count:
            return 0
        # The time since the last poll has an unknown post count, so it does not lower the rate.
        read_at = max(self.checked_at, self.decayed_at) or now
        count = decay.decay_count(decayed_count, read_at - self.decayed_at)
        return count / decay.get_effective_seconds(self.get_observed_seconds(read_at))


def group_by_watch(sources: Iterable[Source]) -> dict[str, list[Source]]:
    groups: dict[str, list[Source]] = {}
    for source in sources:
        groups.setdefault(source.watch.name, []).append(source)
    return groups
