"""Computes the throttle policies that keep a group of watches within one budget.

The budget allows a sustainable spend rate. For each watch:

- If empty polls cost too much, its intervals are lengthened. No post is lost.
- If its posts cost too much (a heavy watch), a longer interval saves nothing. It is collected in
  full while the day's share of the budget lasts, and is then sampled.
- Polling stops only when a cap is reached.

Amounts are in micros. Costs and spend rates are in micros per second.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from monitor.config.settings import Settings
from monitor.providers.base import get_min_reservation
from monitor.providers.price import CREDITS_PER_USD, Price
from monitor.spend.budgets import BudgetUsage
from monitor.spend.cost_model import MAX_DIURNAL_RATIO, WatchLoad
from monitor.spend.money import MICROS_PER_CREDIT
from monitor.store.ingest.plan import ThrottlePolicy
from monitor.times import DAY, MINUTE

# Fractions of the sustainable rate.
_PLANNED_FRACTION = 0.93  # the remainder is reserved for the model and for variance
_MAX_POSTS_FRACTION = 0.85  # above this, longer intervals cannot meet the budget
_SAMPLING_FRACTION = 0.08
_MIN_POLLING_FRACTION = 0.05
_HEAVY_POLLING_FRACTION = 0.1  # for the polls of each permanently heavy watch
_MAX_RECOVERY_FRACTION = 0.25  # reserved for polling heavy watches after their rate falls
_MAX_URGENT_SAMPLING_FRACTION = 1  # borrowed in addition, to sample a surge or a spike

_MAX_READ_FRACTION = 0.1  # of the daily cap
_SURGE_COST_RATIO = 2  # a surge costs more than this multiple of the sustainable rate
_SURGE_RATE_RATIO = 3  # and its post rate exceeds this multiple of the baseline
_BORROWED_DAYS = 3  # a surge or a backlog may use this many days' shares of the monthly budget
_MIN_SAMPLE_POSTS = 4
_MAX_SAMPLE_POSTS = 10
_IDEAL_SAMPLE_SECONDS = 2 * MINUTE
_MAX_USEFUL_SAMPLE_SECONDS = 5 * MINUTE
_RECOVERY_SAMPLING_DIVISOR = 40  # gives a minimum-size sample about every 30 minutes
_COST_MARGIN = 1.15  # safety factor on the expected cost of the affordable watches
_MULTIPLIERS: list[float] = [step * 2**power for power in range(18) for step in (1, 1.25, 1.5)]
# Hysteresis: relaxing a policy needs more spare budget than keeping it relaxed does.
_RELAXATION_FACTOR = 0.9
_SPARE_DAYS_TO_CONTINUE = 0.05
_SPARE_DAYS_TO_RESUME = 0.15


@dataclass(frozen=True)
class _LoadClasses:
    affordable: list[WatchLoad]
    always_heavy: list[WatchLoad]  # their baseline post rate exceeds the budget
    surging: list[WatchLoad]  # their current post rate exceeds the budget

    @property
    def heavy(self) -> list[WatchLoad]:
        return self.always_heavy + self.surging


def compute_policies(
    loads: Sequence[WatchLoad],
    budget: BudgetUsage,
    now: float,
    spiking_watches: Collection[str],
    previous_policies: Mapping[str, ThrottlePolicy],
) -> dict[str, ThrottlePolicy]:
    """Return the policy of each watch in `loads`, by name.

    `previous_policies` provide hysteresis. Intervals of `spiking_watches` are never lengthened.
    """
    with_authors = any(load.watch.needs_authors for load in loads)
    page_price = get_min_reservation(loads[0].price, with_authors=with_authors) * MICROS_PER_CREDIT
    for usage in budget.caps:
        if usage.remaining < page_price:
            stopped = ThrottlePolicy(has_spare_budget=False, blocking_cap=usage.cap)
            return {load.watch.name: stopped for load in loads}

    sustainable_rate = get_sustainable_rate(budget, now)
    classes = _classify_loads(_discount_past_surges(loads), sustainable_rate)
    sampling_rate = _SAMPLING_FRACTION * sustainable_rate if classes.heavy else 0
    seconds_left_today = budget.day.cap.time_range.end - now
    planned_rate = _PLANNED_FRACTION * min(
        sustainable_rate, budget.day.remaining / seconds_left_today
    )
    polling_rate = (
        planned_rate - sampling_rate - sum(load.posts_cost for load in classes.affordable)
    )
    previous_multiplier = max(
        (_get_policy(load, previous_policies).interval_multiplier for load in classes.affordable),
        default=1,
    )
    multiplier = _find_min_multiplier(
        classes.affordable,
        max(polling_rate, _MIN_POLLING_FRACTION * sustainable_rate),
        previous_multiplier,
    )

    urgent = [
        load
        for load in classes.heavy
        if load in classes.surging or load.watch.name in spiking_watches
    ]
    urgent_sampling_rate = min(
        _get_ideal_sampling_cost(urgent), _MAX_URGENT_SAMPLING_FRACTION * sustainable_rate
    )
    # Heavy watches and gaps may spend only what the rest of the day does not require.
    required_rate = (
        _get_reserved_rate(classes, multiplier, sustainable_rate)
        + sampling_rate
        + urgent_sampling_rate
    )
    reserved = required_rate * seconds_left_today + 2 * page_price
    spare_today = _get_remaining_today(budget, days=1) - reserved
    spare_with_borrowing = _get_remaining_today(budget, days=_BORROWED_DAYS) - reserved

    policies = {
        load.watch.name: ThrottlePolicy(multiplier, has_spare_budget=spare_with_borrowing > 0)
        for load in classes.affordable
    }
    for load in classes.heavy:
        is_surge = load in classes.surging
        spare = spare_with_borrowing if is_surge else spare_today
        if not _can_read_all(spare, sustainable_rate, _get_policy(load, previous_policies)):
            spend_rate = sampling_rate / len(classes.heavy)
            if load in urgent:
                spend_rate += max(
                    0, urgent_sampling_rate + spare_with_borrowing / seconds_left_today
                ) / len(urgent)
            elif spare_with_borrowing > 0:  # only a sample can show that its rate has fallen
                spend_rate = max(
                    spend_rate, _get_ideal_sampling_cost([load]) / _RECOVERY_SAMPLING_DIVISOR
                )
            policies[load.watch.name] = _build_sampling_policy(load, spend_rate)
        elif is_surge:
            policies[load.watch.name] = ThrottlePolicy()
        else:
            heavy_multiplier = _find_min_multiplier(
                [load], _HEAVY_POLLING_FRACTION * sustainable_rate, 1
            )
            policies[load.watch.name] = ThrottlePolicy(heavy_multiplier, is_over_forecast=True)
    for name in policies.keys() & spiking_watches:
        policies[name] = replace(policies[name], interval_multiplier=1)
    return policies


def merge_policies(first: ThrottlePolicy, second: ThrottlePolicy) -> ThrottlePolicy:
    """Return the stricter value of each field, for a watch that is under two budgets."""
    slower = max(first, second, key=lambda policy: policy.sample_interval)
    return ThrottlePolicy(
        interval_multiplier=max(first.interval_multiplier, second.interval_multiplier),
        sample_interval=slower.sample_interval,
        sample_size=slower.sample_size,
        has_spare_budget=first.has_spare_budget and second.has_spare_budget,
        blocking_cap=first.blocking_cap or second.blocking_cap,
        is_over_forecast=first.is_over_forecast or second.is_over_forecast,
    )


def limit_read_size(post_count: int, settings: Settings, price: Price) -> int:
    """Return how many of `post_count` posts to read before the plan must be consulted again.

    At an expensive provider, one read of a surge would otherwise spend what sampling it needs.
    """
    if not price.is_expensive:
        return post_count
    credits = _MAX_READ_FRACTION * (settings.budget.daily_cap_usd or 0) * CREDITS_PER_USD
    affordable_count = int(credits / price.get_new_post_credits(with_author=True))
    return min(post_count, max(affordable_count, price.min_page_size, 1))


def get_sustainable_rate(budget: BudgetUsage, now: float) -> float:
    """Return the spend rate that `budget` allows from `now` until the end of the month."""
    daily = budget.day.cap.limit / DAY
    if not budget.month:
        return daily
    return min(daily, budget.month.remaining / (budget.month.cap.time_range.end - now))


def _get_policy(load: WatchLoad, policies: Mapping[str, ThrottlePolicy]) -> ThrottlePolicy:
    return policies.get(load.watch.name, ThrottlePolicy())


def _discount_past_surges(loads: Sequence[WatchLoad]) -> list[WatchLoad]:
    """Return `loads` with their baseline rates limited by their recent rates.

    The baseline of a new watch may consist mostly of one surge that has since ended.
    """
    baseline_cost = sum(load.posts_cost for load in loads)
    max_plausible_cost = MAX_DIURNAL_RATIO * sum(load.recent_posts_cost for load in loads)
    if baseline_cost <= max_plausible_cost:
        return list(loads)
    return [replace(load, rate=load.rate * max_plausible_cost / baseline_cost) for load in loads]


def _classify_loads(loads: Sequence[WatchLoad], sustainable_rate: float) -> _LoadClasses:
    """Classify the most expensive `loads` as heavy until the others' posts fit the budget."""
    remaining = sorted(loads, key=lambda load: load.posts_cost)
    cost = sum(load.posts_cost for load in remaining)
    always_heavy = []
    recovered = []
    new_loads = []
    while remaining and cost > _MAX_POSTS_FRACTION * sustainable_rate:
        load = remaining.pop()
        cost -= load.posts_cost
        if load.recent_posts_cost < load.posts_cost / 10 and load.posts_cost > sustainable_rate / 2:
            recovered.append(replace(load, rate=load.recent_rate))
        elif load.is_new:  # it may be a burst, so it may borrow like a surge
            new_loads.append(load)
        else:
            always_heavy.append(load)
    surging = _find_surging_loads(remaining, sustainable_rate)
    surging_names = {load.watch.name for load in surging}
    affordable = [load for load in remaining if load.watch.name not in surging_names]
    return _LoadClasses(affordable + recovered, always_heavy, surging + new_loads)


def _find_surging_loads(loads: Sequence[WatchLoad], sustainable_rate: float) -> list[WatchLoad]:
    """Return `loads` that are far above their baseline rate, most expensive first.

    The selection ends when the total cost of the others is below the surge threshold.
    """
    cost = sum(load.recent_posts_cost for load in loads)
    surging = []
    for load in sorted(loads, key=lambda load: -load.recent_posts_cost):
        if (
            cost > _SURGE_COST_RATIO * sustainable_rate
            and load.recent_rate > _SURGE_RATE_RATIO * load.rate
        ):
            surging.append(load)
            cost -= load.recent_posts_cost
    return surging


def _get_reserved_rate(classes: _LoadClasses, multiplier: float, sustainable_rate: float) -> float:
    """Return the spend rate for affordable watches, recovered heavy watches and the model."""
    affordable = sum(load.get_total_cost(multiplier) for load in classes.affordable)
    recovery_cost = min(
        sum(load.idle_cost for load in classes.heavy), _MAX_RECOVERY_FRACTION * sustainable_rate
    )
    return _COST_MARGIN * (affordable + recovery_cost) + (1 - _PLANNED_FRACTION) * sustainable_rate


def _get_ideal_sampling_cost(loads: Sequence[WatchLoad]) -> float:
    prices = (
        len(load.search_shares)
        * max(load.price.minimum_credits, load.post_credits * _MAX_SAMPLE_POSTS)
        for load in loads
    )
    return sum(prices) * MICROS_PER_CREDIT / _IDEAL_SAMPLE_SECONDS


def _build_sampling_policy(load: WatchLoad, spend_rate: float) -> ThrottlePolicy:
    """Return a policy that samples `load` within `spend_rate`.

    As `spend_rate` falls, the sample size reaches its minimum before the interval exceeds
    _MAX_USEFUL_SAMPLE_SECONDS.
    """
    if load.price.credits_per_count and load.watch.query:
        spend_rate /= 2  # the other half pays for counts
    posts_per_second = (
        spend_rate / len(load.search_shares) / (load.post_credits * MICROS_PER_CREDIT)
    )
    sample_size = int(posts_per_second * _MAX_USEFUL_SAMPLE_SECONDS)
    sample_size = min(max(sample_size, _MIN_SAMPLE_POSTS), _MAX_SAMPLE_POSTS)
    sample_interval = min(math.ceil(sample_size / posts_per_second / MINUTE) * MINUTE, DAY)
    return ThrottlePolicy(
        sample_interval=sample_interval, sample_size=sample_size, has_spare_budget=False
    )


def _can_read_all(spare: float, sustainable_rate: float, previous_policy: ThrottlePolicy) -> bool:
    """Return whether `spare` covers a full poll of a heavy watch, which can fetch many pages."""
    days = _SPARE_DAYS_TO_RESUME if previous_policy.sample_interval else _SPARE_DAYS_TO_CONTINUE
    return spare > days * DAY * sustainable_rate


def _find_min_multiplier(
    loads: Sequence[WatchLoad], max_cost: float, previous_multiplier: float
) -> float:
    """Return the smallest interval multiplier at which polling `loads` fits `max_cost`."""
    for multiplier in _MULTIPLIERS:
        limit = _RELAXATION_FACTOR * max_cost if multiplier < previous_multiplier else max_cost
        if sum(load.get_polling_cost(multiplier) for load in loads) <= limit:
            return multiplier
    return _MULTIPLIERS[-1]


def _get_remaining_today(budget: BudgetUsage, days: int) -> float:
    """Return the amount left today, given `days` daily shares of the remaining monthly budget."""
    day = budget.day
    month = budget.month
    if not month:
        return day.remaining
    month_left_at_midnight = month.remaining + day.used
    days_left = (month.cap.time_range.end - day.cap.time_range.start) / day.cap.time_range.duration
    share_left = days * month_left_at_midnight / days_left - day.used
    return min(day.remaining, month.remaining, share_left)
