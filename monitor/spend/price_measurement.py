"""Measures a provider's prices from the change in its balance."""

import math

from monitor.clock import Clock
from monitor.providers.base import SearchRequest
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.times import HOUR, TimeRange

BALANCE_DELAY_SECONDS = 90  # the longest that a charge takes to appear in the balance
_EMPTY_SEARCH_COUNT = 10
_BALANCE_POLL_SECONDS = 3


class PriceMeasurement:
    """Valid only while nothing else spends the balance."""

    def __init__(self, metered_client: MeteredClient, clock: Clock) -> None:
        self._metered_client = metered_client
        self._clock = clock
        self._client = metered_client.clients[metered_client.get_provider().name]
        self.credits = 0  # booked by the measurement so far

    def measure_minimum_credits(self) -> int:
        """Return the cost of an empty search outside the free allowance."""
        for _ in range(self._client.price.free_requests_per_minute):
            self.credits += self._metered_client.send_probe().credits
        balance = self._client.fetch_balance()
        booked = [self._metered_client.send_probe().credits for _ in range(_EMPTY_SEARCH_COUNT)]
        self.credits += sum(booked)
        billed_count = sum(map(bool, booked)) or _EMPTY_SEARCH_COUNT
        return round(self._wait_for_charge(balance, sum(booked)) / billed_count)

    def measure_post_credits(self) -> int | None:
        """Return the cost of one post, or None if too few came back to exceed the minimum."""
        balance = self._client.fetch_balance()
        until = int(self._clock.now()) - HOUR // 4
        page = self._metered_client.search_posts(
            SearchRequest("(the)", TimeRange(until - HOUR, until), page_size=5), {}, Purpose.AUDIT
        )
        self.credits += page.credits
        charge = self._wait_for_charge(balance, page.credits)
        if resolution := self._client.spec.balance_resolution_credits:
            # Only the ratio is known, because the page may include authors and free repeats.
            if not page.credits or charge <= 0:
                return None
            post_credits = self._metered_client.get_price().credits_per_post
            if abs(charge - page.credits) < resolution:
                return post_credits
            # The balance is rounded, so take the highest round price that agrees with it.
            error = post_credits * resolution / page.credits
            step: int = 10 ** max(0, int(math.log10(2 * error)))
            return post_credits * (charge + resolution) // page.credits // step * step
        return round(charge / page.item_count) if page.item_count > 2 and charge > 0 else None

    def _wait_for_charge(self, balance: int, expected_credits: int) -> int:
        """Return the fall from `balance`, once it is stable at `expected_credits` or more."""
        resolution = self._client.spec.balance_resolution_credits
        deadline = self._clock.monotonic() + BALANCE_DELAY_SECONDS
        charge = balance - self._client.fetch_balance()
        while self._clock.monotonic() < deadline and not self._clock.stop_event.is_set():
            self._clock.sleep(_BALANCE_POLL_SECONDS)
            previous_charge, charge = charge, balance - self._client.fetch_balance()
            if charge == previous_charge >= expected_credits - resolution:
                break
        return charge
