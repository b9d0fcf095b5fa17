"""The spend ledger: each paid call reserves its maximum cost first, and is settled afterwards.

A reservation is booked immediately as unconfirmed spend. It therefore survives a crash, and the
ledger total is never below the provider's bill. Amounts are in micros.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from monitor.config.settings import Settings, Watch
from monitor.spend.budgets import (
    DAEMON_SCOPE,
    OverBudgetError,
    get_budgets,
    get_caps,
    get_watch_scopes,
)
from monitor.spend.money import MICROS_PER_CREDIT, Purpose, split_by_weight
from monitor.store.db.database import Connection, Database
from monitor.store.state import ledger as ledger_store
from monitor.store.state.ledger import BudgetScope, Cap, DeferredCost, LedgerEntry
from monitor.times import get_hour_start

Charges = Mapping[tuple[str, Purpose], int]  # micros for each watch and purpose; "" is no watch
_PAYER_KINDS = ("client", "watch")
Payers = Mapping[str, int]  # the weight of each watch in a batched request


@dataclass(frozen=True, slots=True)
class Reservation:
    hour: int
    amount: int
    charges: Charges
    # The full amount counts against each scope, because any one payer may owe all of it.
    scopes: Sequence[BudgetScope]
    provider: str = ""  # empty for the model


class Ledger:
    def __init__(self, database: Database, settings: Settings, now: Callable[[], float]) -> None:
        self._database = database
        self._settings = settings
        self._now = now
        self._random = random.Random(now())
        self._budgets = get_budgets(settings)
        self._scopes = {
            watch.name: [scope for scope in get_watch_scopes(watch) if scope in self._budgets]
            for watch in settings.watch
        }

    def split_cost(
        self, amount: int, payers: Payers, purpose: Purpose
    ) -> Counter[tuple[str, Purpose]]:
        """Split `amount` among `payers` by weight, in whole credits unless it is a model cost."""
        unit = 1 if purpose.is_model else MICROS_PER_CREDIT
        parts = split_by_weight(amount // unit, payers or {"": 1}, self._random.getrandbits(32))
        return Counter({(watch, purpose): part * unit for watch, part in parts.items() if part})

    def reserve_cost(
        self, tx: Connection, amount: int, payers: Payers, purpose: Purpose, provider: str = ""
    ) -> Reservation:
        """Reserve `amount`, or raise OverBudgetError if it would exceed any cap of any payer."""
        reservation = Reservation(
            hour=get_hour_start(self._now(), self._settings.timezone),
            amount=amount,
            charges=self.split_cost(amount, payers, purpose),
            scopes=self._list_scopes(payers, provider),
            provider=provider,
        )
        # Deferred costs are in the daemon's running totals, and may yet move to any payer.
        deferred_total = ledger_store.sum_deferred_costs(tx) if len(reservation.scopes) > 1 else 0
        for cap in self._get_caps(reservation.scopes, self._now()):
            used = ledger_store.ensure_running_total(tx, cap)
            if cap.scope.kind in _PAYER_KINDS:
                used += deferred_total
            if used + amount > cap.limit:
                raise OverBudgetError(cap)
        self._book_entries(tx, reservation, settled={}, unconfirmed=reservation.charges)
        ledger_store.increment_running_totals(
            tx, reservation.hour, dict.fromkeys(reservation.scopes, amount)
        )
        return reservation

    def settle_reservation(
        self,
        tx: Connection,
        reservation: Reservation,
        charges: Charges,
        unconfirmed_charges: Charges | None = None,
    ) -> None:
        """Replace `reservation` with settled `charges` and any `unconfirmed_charges`."""
        unconfirmed_charges = unconfirmed_charges or {}
        unconfirmed = Counter(unconfirmed_charges)
        unconfirmed.subtract(reservation.charges)
        self._book_entries(tx, reservation, settled=charges, unconfirmed=unconfirmed)
        changes = Counter(dict.fromkeys(reservation.scopes, -reservation.amount))
        changes.update(self._sum_by_scope(charges, reservation.provider))
        changes.update(self._sum_by_scope(unconfirmed_charges, reservation.provider))
        ledger_store.increment_running_totals(tx, reservation.hour, changes)

    def book_unconfirmed(self, tx: Connection, reservation: Reservation, charges: Charges) -> None:
        """Add unconfirmed `charges` for the hour and the provider of `reservation`."""
        self._book_entries(tx, reservation, settled={}, unconfirmed=charges)
        ledger_store.increment_running_totals(
            tx, reservation.hour, self._sum_by_scope(charges, reservation.provider)
        )

    def defer_cost(
        self, tx: Connection, reservation: Reservation, post_id: int, purpose: Purpose, amount: int
    ) -> None:
        """Book `amount` as unconfirmed until `post_id` is attributed to the watches that pay it."""
        self.book_unconfirmed(tx, reservation, {("", purpose): amount})
        ledger_store.defer_cost(
            tx, post_id, DeferredCost(reservation.hour, purpose, reservation.provider, amount)
        )

    def book_adjustment(self, tx: Connection, provider: str, amount: int) -> None:
        """Book `amount` that `provider` has already billed, regardless of the caps."""
        reservation = Reservation(
            get_hour_start(self._now(), self._settings.timezone), 0, {}, [], provider
        )
        self.settle_reservation(tx, reservation, {("", Purpose.ADJUSTMENT): amount})

    def find_exhausted_cap(self, connection: Connection, provider: str, amount: int) -> Cap | None:
        """Return a cap of the fallback `provider` that has less than `amount` left."""
        caps = self._get_caps(self._get_provider_scopes(provider), self._now())
        return next(
            (
                cap
                for cap in caps
                if ledger_store.get_cap_usage(connection, cap) + amount > cap.limit
            ),
            None,
        )

    def bill_deferred(self, tx: Connection, post_id: int, owners: Payers) -> None:
        """Bill the deferred costs of `post_id` to `owners`.

        The daemon pays if `owners` is empty, and for a share that would exceed an owner's cap.
        """
        for cost in ledger_store.pop_deferred_costs(tx, post_id):
            shares = self.split_cost(cost.amount, owners, Purpose(cost.purpose))
            for (watch, purpose), amount in shares.items():
                payer = watch if watch and self._can_afford(tx, watch, amount, cost.hour) else ""
                scopes = [DAEMON_SCOPE, *self._get_provider_scopes(cost.provider)]
                charges = {("", purpose): amount}
                reservation = Reservation(cost.hour, amount, charges, scopes, cost.provider)
                self.settle_reservation(tx, reservation, {(payer, purpose): amount})

    def get_remaining_budget(self, watch: Watch) -> int:
        """Return the smallest amount that remains under any cap of `watch`."""
        caps = self._get_caps(self._scopes[watch.name], self._now())
        with self._database.read() as connection:
            return min(cap.limit - ledger_store.get_cap_usage(connection, cap) for cap in caps)

    def get_headroom(self, connection: Connection, payers: Payers, provider: str) -> int:
        """Return the largest amount that `reserve_cost` would accept for `payers` now."""
        deferred_total = ledger_store.sum_deferred_costs(connection)
        return min(
            cap.limit
            - ledger_store.get_cap_usage(connection, cap)
            - (deferred_total if cap.scope.kind in _PAYER_KINDS else 0)
            for cap in self._get_caps(self._list_scopes(payers, provider), self._now())
        )

    def _list_scopes(self, payers: Payers, provider: str) -> list[BudgetScope]:
        scopes = [DAEMON_SCOPE, *(scope for watch in payers for scope in self._scopes[watch])]
        return list(dict.fromkeys(scopes + self._get_provider_scopes(provider)))

    def _get_provider_scopes(self, provider: str) -> list[BudgetScope]:
        scope = BudgetScope("provider", provider)
        return [scope] if scope in self._budgets else []

    def _can_afford(self, tx: Connection, watch: str, amount: int, timestamp: float) -> bool:
        own_scopes = [scope for scope in self._scopes[watch] if scope != DAEMON_SCOPE]
        return all(
            ledger_store.get_cap_usage(tx, cap) + amount <= cap.limit
            for cap in self._get_caps(own_scopes, timestamp)
        )

    def _get_caps(self, scopes: Iterable[BudgetScope], timestamp: float) -> list[Cap]:
        zone = self._settings.timezone
        return [
            cap
            for scope in scopes
            for cap in get_caps(scope, self._budgets[scope], timestamp, zone)
        ]

    def _sum_by_scope(self, charges: Charges, provider: str) -> Counter[BudgetScope]:
        amounts: Counter[BudgetScope] = Counter()
        provider_scopes = self._get_provider_scopes(provider)
        for (watch, _), amount in charges.items():
            for scope in self._scopes.get(watch, [DAEMON_SCOPE]) + provider_scopes:
                amounts[scope] += amount
        return amounts

    def _book_entries(
        self, tx: Connection, reservation: Reservation, *, settled: Charges, unconfirmed: Charges
    ) -> None:
        entries = [
            LedgerEntry(
                hour=reservation.hour,
                provider=reservation.provider,
                watch=watch,
                client=self._get_client(watch),
                purpose=purpose.value,
                settled=settled.get((watch, purpose), 0),
                unconfirmed=unconfirmed.get((watch, purpose), 0),
            )
            for watch, purpose in {**settled, **unconfirmed}
        ]
        ledger_store.book_entries(tx, entries)

    def _get_client(self, watch_name: str) -> str:
        watch = self._settings.watches.get(watch_name)
        return (watch.client or "") if watch else ""
