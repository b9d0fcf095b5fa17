"""Pure functions that find, from a poll's result, time ranges whose posts may be indexed late."""

from collections.abc import Iterator, Sequence

from monitor.store.ingest.source import Source
from monitor.times import HOUR, MINUTE, TimeRange

_MAX_LAG_SECONDS = 2 * HOUR
_MIN_SILENCE_SECONDS = 30 * MINUTE
_IMPROBABLE_MISSING_POST_COUNT = 10


def find_late_ranges(
    sources: Sequence[Source], new_post_times: Sequence[int], poll_delay: float, now: int
) -> Iterator[TimeRange]:
    """Yield the ranges to rescan after a poll returned posts created at `new_post_times`.

    `sources` have their state from before the poll. `poll_delay` is the index lag plus the polling
    interval, so two polls have missed a post that was that old at the previous one.
    """
    live_since = max(source.live_since for source in sources)
    post_times = sorted(created_at for created_at in new_post_times if created_at >= live_since)
    if not post_times:
        return
    checked_at = min(source.checked_at for source in sources)
    # After an outage the newest post is recent. If the index lags, even that one is old.
    has_outage_ended = post_times[-1] >= checked_at - poll_delay
    read_until = min(source.read_until for source in sources)
    if post_times[0] < (read_until if has_outage_ended else checked_at) - poll_delay:
        lag = min(now - post_times[0], _MAX_LAG_SECONDS)
        yield TimeRange(post_times[0] - lag, now + lag)
    last_post_at = max(source.last_post_at for source in sources)
    silence = TimeRange(max(last_post_at + 1, live_since), min(post_times[0], checked_at))
    rate = sum({source.term: source.get_rate(now) for source in sources}.values())
    if (
        silence.duration >= _MIN_SILENCE_SECONDS
        and rate * silence.duration >= _IMPROBABLE_MISSING_POST_COUNT
    ):
        yield silence
