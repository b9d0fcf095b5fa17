"""Pure functions that group sources into searches and choose each search's polling interval."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from monitor.batching.batch_keys import get_batch_key, is_cheaper_unbatched
from monitor.batching.query_size import (
    DEFAULT_LIMITS,
    ID_BOUNDS_SIZE,
    ZERO_SIZE,
    BatchLimits,
    QuerySize,
)
from monitor.collect.search import Search, pack_sources
from monitor.collect.stored_ids import MAX_SKIPPED_RATE
from monitor.providers.price import Price
from monitor.spend import throttling
from monitor.spend.budgets import BudgetUsage, get_watch_scopes
from monitor.spend.cost_model import MAX_DIURNAL_RATIO, SearchShare, WatchLoad
from monitor.store.ingest.plan import ThrottlePolicy
from monitor.store.ingest.source import Source, SourceKey
from monitor.store.state.ledger import BudgetScope
from monitor.times import DAY

# Expected posts per poll. Above this, attribution costs more than a separate search.
HIGH_VOLUME_POST_COUNT = 0.6
_LOW_VOLUME_POST_COUNT = 0.36  # hysteresis, since each regrouping refetches a few posts
_MIN_POSTS_FOR_RATE = 4
_RECENT_RATE_NOISE = 1.5
# Expected posts within the index lag. Above this, fetching the lag twice costs more than a trailing
# page.
_BUSY_POST_COUNT = 1.5
_UNTHROTTLED = ThrottlePolicy()


@dataclass(frozen=True)
class ScheduledSearch:
    search: Search
    base_interval: float  # before throttling
    rate: float  # posts per second
    recent_rate: float
    is_busy: bool
    throttle: ThrottlePolicy

    @property
    def interval(self) -> float:
        throttled_interval = max(
            self.throttle.sample_interval, self.base_interval * self.throttle.interval_multiplier
        )
        return min(throttled_interval, max(DAY, self.base_interval))


def plan_searches(
    sources: Sequence[Source],
    price: Price,
    now: float,
    lag: int,
    throttles: Mapping[str, ThrottlePolicy],
    limits: BatchLimits = DEFAULT_LIMITS,
    isolated_keys: Collection[SourceKey] = (),
) -> list[ScheduledSearch]:
    """Return the searches for `sources`, each with its interval.

    Each source in `isolated_keys` gets its own search, to find which one makes a batch fail.
    """
    groups: dict[Hashable, list[Source]] = defaultdict(list)
    for source in sources:
        watch = source.watch
        throttle = throttles.get(watch.name, _UNTHROTTLED)
        is_isolated = source.key in isolated_keys
        batch_key = get_batch_key(
            watch,
            source.term,
            isolate_term=is_isolated
            or is_cheaper_unbatched(watch, price)
            or is_high_volume(source, throttle, now),
            isolate_watch=is_isolated or bool(throttle.sample_interval),
        )
        # A watch can join a search with a shorter interval, unless its interval is adaptive.
        adaptive_bounds = (watch.interval, watch.max_interval) if watch.max_interval else None
        timing = (
            adaptive_bounds,
            throttle.interval_multiplier,
            throttle.sample_interval,
            throttle.blocking_cap,
        )
        groups[batch_key, timing].append(source)
    reserved_size = ID_BOUNDS_SIZE if price.has_free_empty_pages else ZERO_SIZE
    searches = [
        search for group in groups.values() for search in _pack_group(group, limits, reserved_size)
    ]
    # Skipping stored posts makes an overlap free, but takes a request for each of them.
    busy_rate = MAX_SKIPPED_RATE if price.has_free_empty_pages else _BUSY_POST_COUNT / max(lag, 1)
    return [
        _schedule_search(
            search, price, now, busy_rate, throttles.get(search.watch.name, _UNTHROTTLED)
        )
        for search in searches
    ]


def is_high_volume(source: Source, throttle: ThrottlePolicy, now: float) -> bool:
    """Return whether a keyword source has too many posts to batch. Accounts are always batched."""
    if not source.watch.query:
        return False
    interval = source.watch.interval
    post_count = source.get_recent_rate(now) * interval / _RECENT_RATE_NOISE
    if source.decayed_posts > _MIN_POSTS_FOR_RATE:
        baseline_rate = min(source.get_rate(now), MAX_DIURNAL_RATIO * source.get_recent_rate(now))
        post_count = max(post_count, baseline_rate * interval * throttle.interval_multiplier)
    threshold = _LOW_VOLUME_POST_COUNT if source.is_high_volume else HIGH_VOLUME_POST_COUNT
    return post_count > threshold


def estimate_loads(
    plan: Sequence[ScheduledSearch],
    price: Price,
    now: float,
    lag: int,
    *,
    is_rescanning: bool = False,
) -> dict[str, WatchLoad]:
    """Return the load that `plan` puts on the budget, by watch name."""
    loads: dict[str, WatchLoad] = {}
    request_rate = sum(1 / scheduled.base_interval for scheduled in plan)
    empty_page_credits = price.get_mean_minimum_credits(request_rate)
    for scheduled in plan:
        search = scheduled.search
        for term_sources in search.sources_by_term.values():
            for source in term_sources:
                initial_load = WatchLoad(
                    source.watch,
                    price,
                    empty_page_credits,
                    is_new=source.is_new(now),
                    needs_attribution=search.needs_attribution,
                    is_rescanned=is_rescanning,
                )
                load = loads.setdefault(source.watch.name, initial_load)
                load.rate += source.get_rate(now) / len(term_sources)
                load.recent_rate += source.get_recent_rate(now) / len(term_sources)
        # A forecast uses the baseline rate, whereas `is_busy` follows the recent rate.
        is_overlap_billed = not (search.watch.read_age_seconds or price.has_free_empty_pages)
        has_overlap = is_overlap_billed and scheduled.rate * lag <= _BUSY_POST_COUNT
        for name, weight in search.payers.items():
            share = SearchShare(
                fraction=weight / search.payers.total(),
                interval=scheduled.base_interval,
                rate=scheduled.rate,
                overlap=lag if has_overlap else 0,
            )
            loads[name].search_shares.append(share)
    return loads


def choose_throttles(
    loads: Mapping[str, WatchLoad],
    budgets: Mapping[BudgetScope, BudgetUsage],
    now: float,
    spiking_watches: Collection[str],
    previous_throttles: Mapping[str, ThrottlePolicy],
) -> dict[str, ThrottlePolicy]:
    """Return, by watch name, the strictest throttle that any of the watch's budgets requires."""
    loads_by_scope: dict[BudgetScope, list[WatchLoad]] = defaultdict(list)
    for load in loads.values():
        for scope in get_watch_scopes(load.watch):
            loads_by_scope[scope].append(load)
    throttles = dict.fromkeys(loads, ThrottlePolicy())
    for scope in budgets.keys() & loads_by_scope.keys():
        scope_throttles = throttling.compute_policies(
            loads_by_scope[scope], budgets[scope], now, spiking_watches, previous_throttles
        )
        for name, throttle in scope_throttles.items():
            throttles[name] = throttling.merge_policies(throttles[name], throttle)
    return throttles


def _pack_group(
    sources: list[Source], limits: BatchLimits, reserved_size: QuerySize
) -> list[Search]:
    if not sources[0].watch.max_interval:
        return pack_sources(sources, limits, reserved_size=reserved_size)
    # Sorted by rate, so that inactive sources are not polled as often as active ones.
    return pack_sources(
        sorted(sources, key=lambda source: -source.ranked_rate),
        limits,
        preserve_order=True,
        reserved_size=reserved_size,
    )


def _schedule_search(
    search: Search, price: Price, now: float, busy_rate: float, throttle: ThrottlePolicy
) -> ScheduledSearch:
    distinct_sources = [term_sources[0] for term_sources in search.sources_by_term.values()]
    rate = sum(source.get_rate(now) for source in distinct_sources)
    recent_rate = sum(source.get_recent_rate(now) for source in distinct_sources)
    interval: float = search.watch.interval
    # If only matches are billed, a longer interval does not lower the cost.
    if search.watch.max_interval and not price.is_billed_per_match:
        # One post is added, so that a search without posts has a nonzero rate.
        expected_rate = max(
            rate + 1 / min(source.get_observed_seconds(now) for source in distinct_sources),
            recent_rate,
        )
        # A polling frequency proportional to the square root of the rate minimizes delay per cost.
        interval = min(
            max(interval, math.sqrt(interval / expected_rate)), search.watch.max_interval
        )
    return ScheduledSearch(
        search=search,
        base_interval=interval,
        rate=rate,
        recent_rate=recent_rate,
        is_busy=recent_rate > busy_rate,
        throttle=throttle,
    )
