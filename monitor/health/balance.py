"""Reconciles the provider's balance with the ledger, and warns when the balance runs low."""

import math
from dataclasses import replace

import structlog

from monitor.backoff import Backoff
from monitor.clock import Clock
from monitor.config.settings import ProviderSettings, Settings
from monitor.health.budget_notifier import BudgetNotifier
from monitor.notify.notice import Notice
from monitor.providers.errors import ProviderError
from monitor.providers.price import CREDITS_PER_USD, Price
from monitor.spend import pricing, statement
from monitor.spend.budgets import OverBudgetError
from monitor.spend.ledger import Ledger
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import MICROS_PER_CREDIT
from monitor.spend.price_measurement import BALANCE_DELAY_SECONDS, PriceMeasurement
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import plan
from monitor.store.state import failures, providers
from monitor.store.state.failures import OUTAGE
from monitor.store.state.providers import BALANCE, MEASURED_PRICE, Balance
from monitor.text import format_usd
from monitor.times import DAY, HOUR, MINUTE, TimeRange, format_duration, get_hour_start

log = structlog.get_logger()

_LOW_BALANCE_SECONDS = 3 * DAY
_READ_INTERVAL_SECONDS = 10 * MINUTE
_READ_AFTER_DAILY_CAP_FRACTION = 0.02  # bounds how far a price rise can exceed the daily cap
_MAX_DRIFT_CREDITS = 300
# The balance also falls when bonus credits expire, so one mismatch is not reported.
_MISMATCHES_TO_NOTIFY = 3
_MAX_ATTEMPT_COUNT = 3  # to measure the price of a post, since a result can be falsely empty
_MEASUREMENT_BACKOFF = Backoff(initial_seconds=HOUR, max_seconds=DAY)
_MEASURED_PRICE_TTL_SECONDS = 7 * DAY


class BalanceCheck:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        metered_client: MeteredClient,
        notifier: BudgetNotifier,
        clock: Clock,
    ) -> None:
        self._database = database
        self._settings = settings
        self._metered_client = metered_client
        self._notifier = notifier
        self._clock = clock

    def run(self) -> None:
        with self._database.read() as connection:
            provider = providers.get_active_provider(connection, self._settings)
            if failures.get_failure(connection, OUTAGE) or not self._is_check_due(
                connection, provider
            ):
                return
        try:
            with self._metered_client.serialize_requests(provider.name):
                balance = self._read_balance(provider)
            if _has_drifted(provider, balance) or self._is_price_stale(provider):
                balance = self._reconcile_drift(provider, balance)
        except (ProviderError, OverBudgetError) as error:
            log.debug("could not check the balance", error=str(error))
            return
        self._notifier.send_new_notices(self._build_notices(provider, balance))

    def _is_check_due(self, connection: Connection, provider: ProviderSettings) -> bool:
        balance = BALANCE.read(connection, provider.name)
        if abs(self._clock.now() - balance.read_at) >= _READ_INTERVAL_SECONDS:
            return True
        booked_credits = (
            self._sum_booked_credits(connection, provider, balance.hour) - balance.booked_credits
        )
        daily_credits = (self._settings.budget.daily_cap_usd or 0) * CREDITS_PER_USD
        return booked_credits >= _READ_AFTER_DAILY_CAP_FRACTION * daily_credits

    def _is_price_stale(self, provider: ProviderSettings) -> bool:
        """Whether a raised price is due to be measured again. A price cut causes no drift."""
        with self._database.read() as connection:
            is_changed = providers.get_price(connection, provider) != provider.price
            age = self._clock.now() - MEASURED_PRICE.read(connection, provider.name).measured_at
        return is_changed and age > _MEASURED_PRICE_TTL_SECONDS and not provider.spec.reports_cost

    def _read_balance(self, provider: ProviderSettings) -> Balance:
        """Fetch and store the balance, with its drift from the ledger."""
        credits = self._metered_client.clients[provider.name].fetch_balance()
        now = int(self._clock.now())
        hour = get_hour_start(now, self._settings.timezone)
        with self._database.write() as tx:
            previous = BALANCE.read(tx, provider.name)
            drift = 0
            if previous.read_at:
                booked_credits = (
                    self._sum_booked_credits(tx, provider, previous.hour) - previous.booked_credits
                )
                # The latest charges may reach the balance later. Any other surplus is a top-up.
                min_drift = -max(booked_credits, 0) - provider.spec.balance_resolution_credits
                drift = max(previous.drift + previous.credits - credits - booked_credits, min_drift)
            balance = replace(
                previous,
                credits=credits,
                read_at=now,
                hour=hour,
                booked_credits=self._sum_booked_credits(tx, provider, hour),
                drift=drift,
            )
            BALANCE.write(tx, balance, provider.name)
        return balance

    def _reconcile_drift(self, provider: ProviderSettings, balance: Balance) -> Balance:
        """Measure the price. If it has risen, book the drift; otherwise count a mismatch."""
        now = int(self._clock.now())
        mismatch_count = balance.mismatch_count if now - balance.mismatch_at < 2 * DAY else 0
        with self._database.read() as connection:
            old_price = providers.get_price(connection, provider)
            measured_at = MEASURED_PRICE.read(connection, provider.name).measured_at
        is_due = now - measured_at >= _MEASUREMENT_BACKOFF.get_delay(mismatch_count)
        price = old_price
        if (is_due or not mismatch_count) and not provider.spec.reports_cost:
            price = self._measure_price(provider, old_price)
            with self._metered_client.serialize_requests(provider.name):
                balance = self._read_balance(provider)
        with self._database.write() as tx:
            if price != old_price and balance.drift > 0:
                ledger = Ledger(self._database, self._settings, self._clock.now)
                # A rounded balance can understate the drift.
                credits = balance.drift + provider.spec.balance_resolution_credits
                ledger.book_adjustment(tx, provider.name, credits * MICROS_PER_CREDIT)
                balance = replace(balance, booked_credits=balance.booked_credits + credits)
            elif _has_drifted(provider, balance):
                balance = replace(balance, mismatch_count=mismatch_count + 1, mismatch_at=now)
            balance = replace(balance, drift=0)
            BALANCE.write(tx, balance, provider.name)
        return balance

    def _measure_price(self, provider: ProviderSettings, price: Price) -> Price:
        """Store and return the measured price, or `price` if something else uses the balance."""
        client = self._metered_client.clients[provider.name]
        measurement = PriceMeasurement(
            self._metered_client.pin_provider(provider.name), self._clock
        )
        with self._metered_client.block_other_threads():
            self._clock.sleep(BALANCE_DELAY_SECONDS)
            settled_credits = client.fetch_balance()
            self._clock.sleep(BALANCE_DELAY_SECONDS / 3)
            if client.fetch_balance() == settled_credits:
                minimum_credits = measurement.measure_minimum_credits()
                results = (measurement.measure_post_credits() for _ in range(_MAX_ATTEMPT_COUNT))
                post_credits = next(filter(None, results), price.credits_per_post)
                price = replace(
                    price,
                    minimum_credits=max(minimum_credits, provider.price.minimum_credits),
                    credits_per_post=max(post_credits, provider.price.credits_per_post),
                )
        with self._database.write() as tx:
            pricing.adopt_price(tx, provider, price, self._clock.now())
        return price

    def _sum_booked_credits(
        self, connection: Connection, provider: ProviderSettings, since: int
    ) -> int:
        time_range = TimeRange(since, int(self._clock.now()) + DAY)
        totals = statement.get_breakdown(
            connection, time_range, ["provider"], self._settings.timezone
        )
        return totals.get((provider.name,), statement.SpendTotal()).credits

    def _build_notices(self, provider: ProviderSettings, balance: Balance) -> dict[str, Notice]:
        spec = provider.spec
        with self._database.read() as connection:
            seconds = estimate_seconds_until_depleted(connection, self._settings, balance.credits)
        notices = {}
        if balance.credits > 0 and seconds < _LOW_BALANCE_SECONDS:
            notices[f"balance:{spec.name}"] = Notice(
                "budget",
                f"Budget: the balance at {spec.title} is running out",
                f"{format_usd(balance.credits / CREDITS_PER_USD)} is left, for about "
                f"{format_duration(seconds)}. Buy credits at {spec.dashboard_url}.",
            )
        is_recent = self._clock.now() - balance.mismatch_at < DAY
        if is_recent and balance.mismatch_count >= _MISMATCHES_TO_NOTIFY:
            notices[f"mismatch:{spec.name}"] = Notice(
                "budget",
                "Budget: the balance falls faster than the ledger explains",
                f"No change in the prices of {spec.title} accounts for it. Check what else uses "
                f"{spec.key_variable}; the budget does not limit that spend.",
            )
        return notices


def _has_drifted(provider: ProviderSettings, balance: Balance) -> bool:
    return balance.drift > _MAX_DRIFT_CREDITS + provider.spec.balance_resolution_credits


def estimate_seconds_until_depleted(
    connection: Connection, settings: Settings, credits: int
) -> float:
    """Return the seconds until `credits` are spent at the planned rate, limited by the budget."""
    planned_rate = sum(
        watch_plan.throttled_cost for watch_plan in plan.get_watch_plans(connection).values()
    )
    max_rate = (settings.budget.daily_cap_usd or 0) * CREDITS_PER_USD / DAY
    credits_per_second = min(planned_rate / MICROS_PER_CREDIT, max_rate)
    return credits / credits_per_second if credits_per_second else math.inf
