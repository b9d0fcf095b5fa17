"""Cost forecasts for a config, from the same search plan and cost model as the daemon uses."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from monitor.audit.failover import get_canary_interval
from monitor.batching.query_size import DEFAULT_LIMITS, BatchLimits
from monitor.collect import popular_search
from monitor.collect.plan_builder import choose_throttles, estimate_loads, plan_searches
from monitor.config.settings import Settings, Summary, Watch
from monitor.labels.cost_estimates import estimate_daily_cost
from monitor.llm.prices import get_token_price
from monitor.providers.price import CREDITS_PER_USD, Price
from monitor.spend.budgets import (
    BudgetUsage,
    get_budget_usage,
    get_lowest_daily_cap,
    get_watch_scopes,
    get_zero_usage,
)
from monitor.spend.cost_model import WatchLoad
from monitor.spend.money import MICROS_PER_USD, to_micros
from monitor.store.db.database import Database, DatabaseNotFoundError
from monitor.store.ingest import plan
from monitor.store.ingest import sources as stored_sources
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.index_lag import LAG_STATE, LagState
from monitor.store.ingest.plan import ThrottlePolicy, ThrottleReason
from monitor.store.ingest.source import Source, group_by_watch
from monitor.store.pipeline import popular_store
from monitor.store.state.ledger import BudgetScope
from monitor.store.state.providers import get_price
from monitor.summaries.digest_schedule import MAX_WATCH_SECTIONS, list_digests
from monitor.summaries.scheduling import get_max_spacing
from monitor.times import DAY, HOUR, MINUTE, MONTH, get_day_range, get_month_range

_CANDIDATE_INTERVALS = [
    *(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 20, 30, 45)),
    *(hours * HOUR for hours in (1, 2, 3, 6, 12, 24)),
]
_AUDIT_OVERHEAD_FACTOR = 1.02
_MIN_LIST_ACCOUNT_COUNT = 30
_MIN_LIST_SAVINGS_RATIO = 0.25
_LIVE_POLLING_MARGIN = 1.25
# Token estimates for one summary.
_PROMPT_TOKENS = 800
_TOKENS_PER_POST = 50
_MAX_POST_TOKENS = 7000
_OUTPUT_TOKENS = 500


@dataclass(frozen=True)
class WatchForecast:
    """The forecast for one watch. USD amounts are for 30 days."""

    watch: str
    posts_per_day: float
    summaries_per_day: float
    idle_usd: float
    data_usd: float
    engagement_usd: float  # for `likes_above` and digests, included in `data_usd`
    model_usd: float
    labels_usd: float  # the labelling cost, included in `model_usd`

    @property
    def total_usd(self) -> float:
        return self.data_usd + self.model_usd


@dataclass(frozen=True)
class Forecast:
    watches: list[WatchForecast]
    search_count: int
    canary_usd: float  # for the canary queries that trigger a failover

    @property
    def idle_usd(self) -> float:
        return sum(forecast.idle_usd for forecast in self.watches)

    @property
    def total_usd(self) -> float:
        return self.canary_usd + sum(forecast.total_usd for forecast in self.watches)


@dataclass(frozen=True)
class ForecastInputs:
    """Post rates of the sources, measured provider behaviour, and spend so far."""

    sources: Sequence[Source]
    price: Price | None = None  # None for the configured price of the primary provider
    limits: BatchLimits = DEFAULT_LIMITS
    lag_state: LagState = field(default_factory=LagState)
    budgets: Mapping[BudgetScope, BudgetUsage] | None = None  # None before the first start
    throttle_policies: Mapping[str, ThrottlePolicy] = field(default_factory=dict)
    # By watch, the posts of the last day above each of its `likes_above` thresholds.
    popular_counts: Mapping[str, int] = field(default_factory=dict)


def load_forecast_inputs(settings: Settings, now: int) -> ForecastInputs:
    """Return the inputs stored in the database, or defaults if no database exists."""
    try:
        with Database(settings.database, create=False).read() as connection:
            policies = plan.get_throttle_policies(connection)
            return ForecastInputs(
                sources=stored_sources.load_sources(connection, settings, now),
                price=get_price(connection, settings.provider),
                limits=BATCHING_STATE.read(connection, settings.provider.name).limits,
                lag_state=LAG_STATE.read(connection, settings.provider.name),
                budgets=get_budget_usage(connection, settings, now) if policies else None,
                throttle_policies=policies,
                popular_counts={
                    watch.name: sum(
                        len(
                            popular_store.list_popular_ids(connection, watch.name, likes, now - DAY)
                        )
                        for likes in watch.like_thresholds
                    )
                    for watch in settings.watch
                },
            )
    except DatabaseNotFoundError:
        return ForecastInputs(stored_sources.create_initial_sources(settings, now))


def compute_forecast(
    settings: Settings, inputs: ForecastInputs, now: float, *, volume_multiplier: float = 1
) -> Forecast:
    """Return the forecast with each source's post rate multiplied by `volume_multiplier`."""
    steady_sources = [
        source.to_steady_rate(
            volume_multiplier * source.get_rate(now), now, age_seconds=_get_mean_age(source, now)
        )
        for source in inputs.sources
    ]
    search_count, loads = _plan_loads(
        settings, replace(inputs, sources=steady_sources, throttle_policies={}), now
    )
    engagement_usd = _estimate_engagement_usd(settings, inputs, loads)
    forecasts = [
        _compute_watch_forecast(
            loads[watch.name], settings.labelling.model, engagement_usd.get(watch.name, 0)
        )
        for watch in settings.watch
    ]
    return Forecast(
        watches=forecasts,
        search_count=search_count,
        canary_usd=_estimate_canary_usd(settings, inputs, now),
    )


def estimate_cost_range(
    settings: Settings, inputs: ForecastInputs, now: float, error_factor: float
) -> tuple[float, float]:
    """Return the lowest and highest monthly USD for volumes within `error_factor` of the estimate.

    The extremes need not be at the ends. Cost falls where a higher rate changes the plan, as when a
    busy search stops overlapping its polls, or leaves a batch.
    """
    totals = [
        compute_forecast(settings, inputs, now, volume_multiplier=error_factor**exponent).total_usd
        for exponent in (-1, -0.5, 0, 0.5, 1)
    ]
    return min(totals), max(totals)


def estimate_current_idle_usd(settings: Settings, inputs: ForecastInputs, now: float) -> float:
    """Return the monthly cost of idle polling at today's intervals, as the daemon plans them."""
    _, loads = _plan_loads(settings, replace(inputs, throttle_policies={}), now)
    return _to_monthly_usd(sum(load.idle_cost for load in loads.values()))


def _get_mean_age(source: Source, now: float) -> float | None:
    """Return the age at which an adaptive `source` is polled at its mean rate for the next month.

    The polling rate of a source without posts is proportional to 1 / sqrt(age).
    """
    if not source.watch.max_interval:
        return None
    observed_seconds = source.get_observed_seconds(now)
    mean_root = (math.sqrt(observed_seconds) + math.sqrt(observed_seconds + MONTH)) / 2
    return mean_root**2 - source.watch.lookback


def _estimate_engagement_usd(
    settings: Settings, inputs: ForecastInputs, loads: Mapping[str, WatchLoad]
) -> dict[str, float]:
    """Return the monthly cost of minimum-likes searches, for each watch that has any."""
    digests_per_day: dict[str, float] = defaultdict(float)
    for digest in list_digests(settings):
        watches_by_rate = sorted(digest.watches, key=lambda watch: -loads[watch.name].rate)
        for watch in watches_by_rate[:MAX_WATCH_SECTIONS]:
            digests_per_day[watch.name] += sum(time.runs_per_day for time in digest.times)
    monthly_usd = {}
    for name, watch_sources in group_by_watch(inputs.sources).items():
        load = loads[name]
        if load.watch.like_thresholds or digests_per_day[name]:
            daily_credits = popular_search.estimate_daily_credits(
                load.watch,
                load.price,
                search_count=len(popular_search.build_searches(watch_sources, inputs.limits)),
                popular_count=inputs.popular_counts.get(name, 0),
                posts_per_day=load.rate * DAY,
                digests_per_day=digests_per_day[name],
                empty_page_credits=load.empty_page_credits,
            )
            monthly_usd[name] = daily_credits * MONTH / DAY / CREDITS_PER_USD
    return monthly_usd


def _estimate_canary_usd(settings: Settings, inputs: ForecastInputs, now: float) -> float:
    """Return the monthly cost of a canary query after each interval that has no post."""
    if not settings.provider.fallback:
        return 0
    price = inputs.price or settings.provider.price
    poll_interval = min(watch.interval for watch in settings.watch)
    interval = max(poll_interval, get_canary_interval(settings, price))
    empty_probability = math.exp(-interval * sum(source.get_rate(now) for source in inputs.sources))
    check_credits = price.get_page_credits(1) + price.credits_per_author
    return empty_probability * check_credits * MONTH / interval / CREDITS_PER_USD


def fits_budgets(settings: Settings, inputs: ForecastInputs, now: float) -> bool:
    """Return whether no budget throttles `inputs.sources`, by the rule that `status` shows."""
    _, loads = _plan_loads(settings, inputs, now)
    if inputs.budgets:
        policies = choose_throttles(loads, inputs.budgets, now, (), inputs.throttle_policies)
    else:  # no spend is recorded: evaluate a full month, including model costs
        month_start = get_month_range(now, settings.timezone).start
        policies = choose_throttles(
            loads, get_zero_usage(settings, month_start), month_start, (), {}
        )
        if compute_forecast(settings, inputs, now).total_usd > settings.budget.monthly_cap_usd:
            return False
    return all(policy.reason is ThrottleReason.WITHIN_BUDGET for policy in policies.values())


def find_affordable_interval(
    settings: Settings, inputs: ForecastInputs, now: float, min_interval: int = 0
) -> int | None:
    """Return the shortest poll interval at which all watches together fit the budgets.

    Candidates below `min_interval` are skipped. The result is None if no interval fits.
    """
    configured_intervals = {(watch.interval, watch.max_interval) for watch in settings.watch}
    steady_sources = [source.to_steady_rate(source.get_rate(now), now) for source in inputs.sources]
    candidates = _CANDIDATE_INTERVALS
    if len(configured_intervals) == 1 and not settings.watch[0].max_interval:
        # The configured interval is evaluated with the daemon's actual rates and throttles.
        current_interval = settings.watch[0].interval
        if fits_budgets(settings, inputs, now):
            candidates = [
                interval for interval in _CANDIDATE_INTERVALS if interval < current_interval
            ]
            return (
                _find_min_interval(settings, inputs, steady_sources, candidates, now, min_interval)
                or current_interval
            )
        candidates = [interval for interval in _CANDIDATE_INTERVALS if interval > current_interval]
    return _find_min_interval(settings, inputs, steady_sources, candidates, now, min_interval)


def _find_min_interval(
    settings: Settings,
    inputs: ForecastInputs,
    steady_sources: Sequence[Source],
    intervals: Sequence[int],
    now: float,
    min_interval: int,
) -> int | None:
    for interval in (candidate for candidate in intervals if candidate >= min_interval):
        overrides = {"interval": interval, "max_interval": None}
        watches = {watch.name: watch.model_copy(update=overrides) for watch in settings.watch}
        updated_sources = [
            source._replace(watch=watches[source.watch.name]).to_steady_rate(
                source.get_rate(now), now
            )
            for source in steady_sources
        ]
        if fits_budgets(
            settings, replace(inputs, sources=updated_sources, throttle_policies={}), now
        ):
            return interval
    return None


def _plan_loads(
    settings: Settings, inputs: ForecastInputs, now: float
) -> tuple[int, dict[str, WatchLoad]]:
    """Return the number of planned searches, and the load of each watch by name."""
    lag = inputs.lag_state.get_allowance(settings.provider)
    price = inputs.price or settings.provider.price
    searches = plan_searches(
        inputs.sources, price, now, lag, inputs.throttle_policies, inputs.limits
    )
    is_rescanning = bool(inputs.lag_state.rescan_age)
    return len(searches), estimate_loads(searches, price, now, lag, is_rescanning=is_rescanning)


def estimate_list_savings(
    settings: Settings, inputs: ForecastInputs, now: float
) -> dict[str, float]:
    """Return the monthly USD that each account watch would save as one X list.

    Watches with few accounts or small savings are omitted.
    """
    savings = {}
    forecasts = {
        forecast.watch: forecast for forecast in compute_forecast(settings, inputs, now).watches
    }
    for name, watch_sources in group_by_watch(inputs.sources).items():
        watch = settings.watches[name]
        if watch.query or len(watch_sources) < _MIN_LIST_ACCOUNT_COUNT:
            continue
        list_watch = Watch.model_validate(
            {"name": name, "query": "list:1", "interval": f"{watch.interval}s"}
        )
        rate = sum(source.get_rate(now) for source in watch_sources)
        source = Source.create_initial(list_watch, "list:1", int(now)).to_steady_rate(rate, now)
        _, loads = _plan_loads(
            settings, replace(inputs, sources=[source], throttle_policies={}), now
        )
        saved_usd = (
            forecasts[name].data_usd
            - forecasts[name].engagement_usd
            - _to_monthly_usd(_AUDIT_OVERHEAD_FACTOR * loads[name].get_total_cost())
        )
        if saved_usd > max(1, _MIN_LIST_SAVINGS_RATIO * forecasts[name].data_usd):
            savings[name] = saved_usd
    return savings


def estimate_polling_reserve(settings: Settings, watch: Watch, now: int) -> int:
    """Return the micros to reserve for live polling until midnight.

    The reserve applies to the lowest daily cap of `watch`, and is at most half of that cap.
    """
    cap = get_lowest_daily_cap(settings, watch, now)
    forecasts = compute_forecast(settings, load_forecast_inputs(settings, now), now).watches
    monthly_usd = sum(
        forecast.total_usd
        for forecast in forecasts
        if cap.scope in get_watch_scopes(settings.watches[forecast.watch])
    )
    remaining_seconds = get_day_range(now, settings.timezone).end - now
    needed_usd = _LIVE_POLLING_MARGIN * monthly_usd * remaining_seconds / MONTH
    return min(to_micros(needed_usd), cap.limit // 2)


def _compute_watch_forecast(
    load: WatchLoad, labelling_model: str, engagement_usd: float
) -> WatchForecast:
    posts_per_day = load.rate * DAY
    summary = load.watch.summary
    # Threshold summaries cover each post once, and so do digests.
    run_rates = _estimate_summary_rates(summary, posts_per_day)
    summaries_per_day = sum(run_rates)
    model_cost = sum(
        rate * _estimate_summary_micros(summary, posts_per_day / rate) / DAY
        for rate in run_rates
        if rate
    )
    labels_cost = estimate_daily_cost(load.watch, labelling_model, posts_per_day) / DAY
    return WatchForecast(
        watch=load.watch.name,
        posts_per_day=posts_per_day,
        summaries_per_day=summaries_per_day,
        idle_usd=_to_monthly_usd(load.idle_cost),
        data_usd=_to_monthly_usd(_AUDIT_OVERHEAD_FACTOR * load.get_total_cost()) + engagement_usd,
        engagement_usd=engagement_usd,
        model_usd=_to_monthly_usd(model_cost + labels_cost),
        labels_usd=_to_monthly_usd(labels_cost),
    )


def _estimate_summary_rates(summary: Summary, posts_per_day: float) -> tuple[float, float]:
    """Return the threshold summaries and the digests per day."""
    if not summary.enabled:
        return 0, 0
    digests_per_day = sum(time.runs_per_day for time in summary.digest)
    by_threshold = min(
        posts_per_day / summary.threshold, DAY / max(get_max_spacing(summary), MINUTE)
    )
    if by_threshold < digests_per_day:  # each digest resets the count before the threshold
        by_threshold = 0
    return by_threshold, min(digests_per_day, posts_per_day)


def _estimate_summary_micros(summary: Summary, post_count: float) -> int:
    tokens = _PROMPT_TOKENS + min(_TOKENS_PER_POST * post_count, _MAX_POST_TOKENS)
    return get_token_price(summary.model, tokens).get_request_cost(tokens, _OUTPUT_TOKENS)


def _to_monthly_usd(micros_per_second: float) -> float:
    return micros_per_second * MONTH / MICROS_PER_USD
