"""Budget notices: one for each throttling cause, however many watches it affects."""

from collections import defaultdict
from collections.abc import Mapping

from monitor.clock import Clock
from monitor.config.settings import ProviderSettings, Settings
from monitor.notify.notice import Notice
from monitor.notify.outbox import Outbox
from monitor.providers.price import CREDITS_PER_USD, Price
from monitor.spend.budgets import describe_cap
from monitor.store.db.database import Database
from monitor.store.ingest import plan
from monitor.store.ingest.index_lag import LAG_STATE, LagState
from monitor.store.ingest.plan import ThrottlePolicy, ThrottleReason
from monitor.store.state import providers, stored_values
from monitor.store.state.ledger import Cap
from monitor.text import format_one_line, format_usd
from monitor.times import DAY, HOUR, MONTH, format_duration, format_timestamp

_DEDUPLICATION_SECONDS = 2 * DAY  # a cause that recurs within this time is not announced again
_TIMESTAMP_UPDATE_SECONDS = HOUR  # the minimum time between writes for a cause that stays active
_REMEDY = "Raise the budget, or see `tweetwatch forecast`."


class BudgetNotifier:
    def __init__(
        self, database: Database, settings: Settings, outbox: Outbox, clock: Clock
    ) -> None:
        self._database = database
        self._settings = settings
        self._outbox = outbox
        self._clock = clock

    def notify_throttling(self) -> None:
        with self._database.read() as connection:
            plans = plan.get_watch_plans(connection)
            lag_state = LAG_STATE.read(connection)
            provider = providers.get_active_provider(connection, self._settings)
            price = providers.get_price(connection, provider)
        if price != provider.price:
            cause = f"price:{provider.name}:{price.format_rates()}"
            self.send_new_notices({cause: _build_price_notice(provider, price)})
        policies = {name: watch_plan.throttle for name, watch_plan in plans.items()}
        if lag_state.rescan_age:
            posts_per_second = sum(watch_plan.post_rate for watch_plan in plans.values())
            self.send_new_notices(
                {"late index": self._build_rescan_notice(lag_state, posts_per_second, price)}
            )
        names_by_cause: dict[str, list[str]] = defaultdict(list)
        for name, policy in policies.items():
            if policy.is_throttled:
                names_by_cause[_get_cause_key(policy)].append(name)
        self.send_new_notices(
            {
                cause: self._build_throttle_notice(watch_names, policies[watch_names[0]])
                for cause, watch_names in names_by_cause.items()
            }
        )

    def send_new_notices(self, notices: Mapping[str, Notice]) -> None:
        """Enqueue each of `notices`, keyed by cause, unless its cause was active recently."""
        if not notices:
            return
        now = int(self._clock.now())
        with self._database.read() as connection:
            last_active_at = stored_values.BUDGET_CAUSES.read(connection)
        if all(now - last_active_at.get(cause, 0) < _TIMESTAMP_UPDATE_SECONDS for cause in notices):
            return
        with self._database.write() as tx:
            last_active_at = stored_values.BUDGET_CAUSES.read(tx)
            recent_causes = {
                cause: timestamp
                for cause, timestamp in last_active_at.items()
                if now - timestamp < _DEDUPLICATION_SECONDS
            }
            for cause, notice in notices.items():
                if cause not in recent_causes:
                    self._outbox.enqueue_notice(tx, notice)
            stored_values.BUDGET_CAUSES.write(tx, recent_causes | dict.fromkeys(notices, now))

    def _build_throttle_notice(self, watch_names: list[str], policy: ThrottlePolicy) -> Notice:
        if policy.blocking_cap:
            return self._build_stopped_notice(policy.blocking_cap, watch_names)
        if policy.reason is ThrottleReason.TOO_MANY_POSTS:
            return _build_sampling_notice(watch_names, policy)
        body = (
            f"Polling {format_one_line(', '.join(watch_names), 300)} as often as configured would "
            f"exceed the budget, so {describe_policy(policy)}. No post is lost. {_REMEDY}"
        )
        return Notice("budget", "Budget: polling less often", body)

    def _build_rescan_notice(
        self, lag_state: LagState, posts_per_second: float, price: Price
    ) -> Notice:
        post_usd = price.credits_per_post / CREDITS_PER_USD
        monthly_cost = format_usd(posts_per_second * MONTH * post_usd)
        age = format_duration(lag_state.rescan_age)
        body = (
            f"{lag_state.late_post_count:,} of {lag_state.audited_post_count:,} audited posts were "
            f"indexed late. Each time range is now read a second time after {age}, as are past "
            f"ranges that may be incomplete. That adds about {monthly_cost} a month, and ends when "
            "posts are on time again. Spike alerts are not delayed."
        )
        return Notice("budget", "Budget: the provider indexes some posts late", body)

    def _build_stopped_notice(self, cap: Cap, watch_names: list[str]) -> Notice:
        until = format_timestamp(cap.time_range.end, self._settings.timezone)
        title = f"Budget: {describe_cap(cap)} is spent"
        body = f"Polling is stopped until {until}, and then catches up. {_REMEDY}"
        if cap.scope.kind == "client":
            return Notice("budget", title, body, client=cap.scope.name)
        return Notice("budget", title, body, watch_names[0] if cap.scope.kind == "watch" else "")


def _build_price_notice(provider: ProviderSettings, price: Price) -> Notice:
    body = (
        f"Now: {price.format_rates()}. Configured: {provider.price.format_rates()}. "
        "The ledger, the caps and the plan use the new price. See `tweetwatch forecast`."
    )
    return Notice("budget", f"Budget: {provider.spec.title} has raised its price", body)


def _build_sampling_notice(watch_names: list[str], policy: ThrottlePolicy) -> Notice:
    names_text = format_one_line(", ".join(watch_names), 300)
    body = (
        f"The posts of {names_text} cost more than the budget allows, "
        f"so there is only a sample every {format_duration(policy.sample_interval)}. The rest is "
        "recorded as gaps, which `tweetwatch backfill --gaps` can read. Narrow the query, or raise "
        "the budget. `tweetwatch status` shows which watches are sampled from now on."
    )
    if len(watch_names) == 1:
        return Notice("budget", f"Budget: {watch_names[0]} is being sampled", body, watch_names[0])
    return Notice("budget", f"Budget: {len(watch_names):,} watches are being sampled", body)


def describe_policy(policy: ThrottlePolicy) -> str:
    if policy.blocking_cap:
        return f"{describe_cap(policy.blocking_cap)} is spent"
    if policy.sample_interval:
        return f"it is sampled every {format_duration(policy.sample_interval)}"
    if policy.reason is ThrottleReason.OVER_FORECAST:
        return "its posts exceed the budget, so it is sampled once the day's share is spent"
    return f"intervals are {policy.interval_multiplier:g} times as long"


def _get_cause_key(policy: ThrottlePolicy) -> str:
    if policy.blocking_cap:
        return f"stopped:{policy.blocking_cap.scope}:{policy.blocking_cap.period}"
    return "sampled" if policy.sample_interval else "stretched"
