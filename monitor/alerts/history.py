"""A watch's past counts, cut into half-hour slots."""

from statistics import median_low

from monitor.alerts.count_series import CountSeries
from monitor.times import DAY, MINUTE

HISTORY_SECONDS = 28 * DAY
SLOT_SECONDS = 30 * MINUTE  # a slot is identified by its index since the epoch
SLOTS_PER_DAY = DAY // SLOT_SECONDS


class CountHistory:
    """A watch's counts, with each slot's peaks cached for all baselines."""

    def __init__(self, counts: CountSeries) -> None:
        self.counts = counts
        self._peaks: dict[tuple[int, int], float] = {}

    def get_peak(self, slot: int, seconds: int) -> float:
        """Return the highest count of a window of `seconds` that ends in `slot`."""
        if (slot, seconds) not in self._peaks:
            # A row that is longer than a slot counts for each slot that it covers.
            overlap_seconds = max(0, self.counts.step - SLOT_SECONDS)
            timestamps = self.counts.list_timestamps(
                slot * SLOT_SECONDS - overlap_seconds, (slot + 1) * SLOT_SECONDS
            )
            ends = (timestamp + self.counts.step for timestamp in timestamps)
            totals = (self.counts.sum_counts(end - seconds, end) for end in ends)
            self._peaks[slot, seconds] = max(totals, default=0)
        return self._peaks[slot, seconds]

    def get_median_daily_peak(self, seconds: int, before: int) -> float:
        """Return the median of each day's highest count in a window of `seconds`."""
        end = before // SLOT_SECONDS
        first = max(self.counts.time_range.start, before - HISTORY_SECONDS) // SLOT_SECONDS
        day_ends = range(end, first, -SLOTS_PER_DAY)
        days = (range(max(first, until - SLOTS_PER_DAY), until) for until in day_ends)
        peaks = [max(self.get_peak(slot, seconds) for slot in day) for day in days]
        return median_low(peaks or [0])

    def get_rate(self, first_slot: int, slot_count: int = 1) -> float:
        since = first_slot * SLOT_SECONDS
        return self.counts.sum_counts(since, since + slot_count * SLOT_SECONDS) / (
            slot_count * SLOT_SECONDS
        )

    def is_known(self, slot: int) -> bool:
        return (
            self.counts.count_known_seconds(slot * SLOT_SECONDS, (slot + 1) * SLOT_SECONDS)
            > 0.9 * SLOT_SECONDS
        )
