"""Computes when a search is next polled."""

from collections.abc import Mapping, Sequence

from monitor.backoff import Backoff
from monitor.store.ingest.source import Source
from monitor.store.state.failures import FailureKey, FailureState
from monitor.times import HOUR

QUICK_RETRY_SECONDS = 5
_CLOCK_STEP_SECONDS = 30
_MIN_FOLLOW_UP_SECONDS = 30


def get_next_poll_at(
    sources: Sequence[Source],
    interval: float,
    failure_states: Mapping[FailureKey, FailureState],
    now: float,
) -> float:
    """Return the time `interval` after the last poll, or later if a failure is backing off."""
    last_polled_at = min(source.polled_at for source in sources)
    was_clock_ahead = last_polled_at > now + _CLOCK_STEP_SECONDS
    due_at = 0 if was_clock_ahead else last_polled_at + interval
    if not failure_states:
        return due_at
    retry_times = [
        _get_retry_at(failure_states[source.failure_key], interval, now)
        for source in sources
        if source.failure_key in failure_states
    ]
    return max([due_at, *retry_times])


def get_follow_up_advance(interval: float) -> float:
    """Return the seconds to subtract from `interval` after a poll that found new posts.

    Posts arrive in bursts, so another one is then more likely.
    """
    return max(0, min(interval / 2, interval - _MIN_FOLLOW_UP_SECONDS))


def _get_retry_at(failure_state: FailureState, interval: float, now: float) -> float:
    if failure_state.is_persistent:
        # The delay has doubled three times by now, so it starts at two intervals.
        return failure_state.get_retry_time(
            Backoff(initial_seconds=interval / 4, max_seconds=max(interval, HOUR)), now
        )
    delay = min(interval, QUICK_RETRY_SECONDS)
    return failure_state.get_retry_time(Backoff(initial_seconds=delay, max_seconds=delay), now)
