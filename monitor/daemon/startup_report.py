"""The report that the daemon logs after its first collection pass."""

from collections.abc import Iterator

from monitor.config.settings import Watch
from monitor.daemon.job_pipeline import Pipeline
from monitor.health.balance import estimate_seconds_until_depleted
from monitor.providers.price import CREDITS_PER_USD
from monitor.spend.money import MICROS_PER_USD
from monitor.store.ingest import gaps, plan, sources
from monitor.store.pipeline import watch_store
from monitor.store.pipeline.watch_store import WatchState
from monitor.store.state import providers
from monitor.text import format_count, format_usd
from monitor.times import MONTH, WEEK, format_duration

_MAX_LISTED_WATCHES = 10
_MAX_BALANCE_SECONDS = 120 * MONTH


def is_first_pass_complete(pipeline: Pipeline, since: float) -> bool:
    with pipeline.database.read() as connection:
        check_times = sources.get_check_times(connection)
        is_reading_gaps = any(not gap.read_at for gap in gaps.list_refillable_gaps(connection))
    is_polled = all(check_times.get(name, 0) >= int(since) for name in pipeline.settings.watches)
    return is_polled and not is_reading_gaps


def format_startup_report(pipeline: Pipeline) -> Iterator[str]:
    settings = pipeline.settings
    with pipeline.database.read() as connection:
        states = watch_store.get_states(connection)
        plans = plan.get_watch_plans(connection)
        balance = providers.BALANCE.read(connection)
        balance_seconds = min(
            estimate_seconds_until_depleted(connection, settings, balance.credits),
            _MAX_BALANCE_SECONDS,
        )
    for watch in settings.watch[:_MAX_LISTED_WATCHES]:
        state = states[watch.name]
        stored_text = f"{watch.name} has {format_count(state.stored_count, 'post')}."
        next_summary = _describe_next_summary(watch, state, plans[watch.name].post_rate)
        yield f"{stored_text} {next_summary}".strip()
    if len(settings.watch) > _MAX_LISTED_WATCHES:
        unlisted_count = len(settings.watch) - _MAX_LISTED_WATCHES
        yield f"`tweetwatch status` shows the other {unlisted_count:,} watches."
    idle_usd = sum(watch_plan.idle_cost for watch_plan in plans.values()) * MONTH / MICROS_PER_USD
    budget = format_usd(settings.budget.monthly_usd)
    yield f"Idle polling costs {format_usd(idle_usd)} a month, and the budget is {budget}."
    if balance.is_known:
        usd = format_usd(balance.credits / CREDITS_PER_USD)
        yield f"The balance of {usd} lasts about {format_duration(balance_seconds)}."
    if not pipeline.runner.is_available:
        yield "With no ANTHROPIC_API_KEY, a summary is a plain list of the top posts."


def _describe_next_summary(watch: Watch, state: WatchState, rate: float) -> str:
    if not watch.summary.enabled:
        return ""
    if watch.summary.digest and (not rate or watch.summary.threshold / rate > WEEK):
        return "Summaries come at its digest times."
    remaining_count = max(0, watch.summary.threshold - state.pending_count)
    estimate = (
        f", in about {format_duration(remaining_count / rate)} at this rate"
        if rate and remaining_count
        else ""
    )
    return f"A summary comes after {format_count(remaining_count, 'more new post')}{estimate}."
