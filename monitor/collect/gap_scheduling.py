"""Selects the gaps that the daemon reads automatically, when the budgets have a surplus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import override

from monitor.backoff import Backoff
from monitor.collect.gap_reads import GapBatch, build_gap_batches, read_gap_chunk
from monitor.collect.range_reader import RangeReader
from monitor.collect.read_queue import ReadTask
from monitor.providers.base import PAGE_SIZE
from monitor.providers.price import Price
from monitor.spend import statement
from monitor.spend.money import MICROS_PER_CREDIT, Purpose, to_micros
from monitor.spend.throttling import limit_read_size
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps, plan, sources
from monitor.store.ingest.audit_state import BATCHING_STATE, LIVENESS
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.state import failures, providers
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import HOUR, MINUTE, get_day_range

_CHUNK_POST_COUNT = 10 * PAGE_SIZE
_CHUNK_OVERRUN_POST_COUNT = 2 * PAGE_SIZE
_LOOKBACK_BUDGET_FRACTION = 0.1  # of the daily budget, for all lookbacks together
_BACKOFF = Backoff(initial_seconds=MINUTE, max_seconds=4 * HOUR)


@dataclass(frozen=True)
class _GapRead(ReadTask):
    """Reads one chunk of `gaps`, or leaves them to `backfill` if the budget does not allow it."""

    gaps: list[Gap]
    is_sampled: bool

    @property
    @override
    def failure_keys(self) -> Sequence[FailureKey]:
        return [gap.failure_key for gap in self.gaps]

    @override
    def run(self, reader: RangeReader) -> bool:
        price = reader.client.get_price()
        purpose = Purpose.AUDIT if self.gaps[0].cause is GapCause.RESCAN else Purpose.NEW
        max_post_count = _CHUNK_POST_COUNT
        if self.gaps[0].cause is GapCause.LOOKBACK:
            purpose = Purpose.LOOKBACK
            max_post_count = min(max_post_count, _get_lookback_post_allowance(reader, price))
        if self.is_sampled or max_post_count <= 0:
            with reader.database.write() as tx:
                gaps.abandon_gaps(tx, self.gaps, GapCause.BUDGET if self.is_sampled else None)
        else:
            max_post_count = limit_read_size(max_post_count, reader.settings, price)
            read_gap_chunk(reader, GapBatch(self.search, self.gaps), purpose, max_post_count)
        return True


def list_gap_reads(reader: RangeReader, connection: Connection) -> Iterator[ReadTask]:
    """Yield a task for each batch of gaps of sampled watches, and for the next batch to read."""
    now = reader.clock.now()
    due_gaps = [gap for gap in gaps.list_refillable_gaps(connection) if gap.is_retry_due(now)]
    if not due_gaps:
        return
    liveness = LIVENESS.read(connection)
    limits = BATCHING_STATE.read(connection).limits
    price = providers.get_active_price(connection, reader.settings)
    throttles = plan.get_throttle_policies(connection)
    failure_states = failures.list_failures(connection, FailureSubject.GAP)
    failing_searches = failures.list_failures(connection, FailureSubject.SEARCH)
    gap_sources = sources.get_sources(connection, reader.settings, {gap.source for gap in due_gaps})
    sources_by_key = {
        source.key: source for source in gap_sources if source.failure_key not in failing_searches
    }
    sampled_gaps = []
    ready_gaps = []
    for gap in sorted(due_gaps, key=lambda gap: gap.read_at):  # so that no gap blocks the others
        throttle = throttles.get(gap.watch)
        if throttle is None or gap.needs_liveness_check(liveness, now):
            continue
        if throttle.sample_interval and not gap.policy.is_reread:
            sampled_gaps.append(gap)
        elif throttle.has_spare_budget and not failures.is_backing_off(
            failure_states, gap.failure_key, _BACKOFF, now
        ):
            ready_gaps.append(gap)
    for batch in build_gap_batches(sampled_gaps, sources_by_key, limits, price, now):
        yield _GapRead(batch.search, batch.gaps[0].time_range, batch.gaps, is_sampled=True)
    for batch in build_gap_batches(ready_gaps, sources_by_key, limits, price, now)[:1]:
        yield _GapRead(batch.search, batch.gaps[0].time_range, batch.gaps, is_sampled=False)


def _get_lookback_post_allowance(reader: RangeReader, price: Price) -> int:
    zone = reader.settings.timezone
    with reader.database.read() as connection:
        daily_totals = statement.get_breakdown(
            connection, get_day_range(reader.clock.now(), zone), ["purpose"], zone
        )
    spent_credits = daily_totals.get((Purpose.LOOKBACK,), statement.SpendTotal()).credits
    allowed_usd = _LOOKBACK_BUDGET_FRACTION * (reader.settings.budget.daily_cap_usd or 0)
    remaining_credits = to_micros(allowed_usd) // MICROS_PER_CREDIT - spent_credits
    return (
        remaining_credits // price.get_new_post_credits(with_author=True)
        - _CHUNK_OVERRUN_POST_COUNT
    )
