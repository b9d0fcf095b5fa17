"""The caps on the cost of one draft, which add up to under five cents."""

from collections.abc import Callable
from typing import override

from monitor.config.settings import Settings
from monitor.errors import TweetwatchError
from monitor.llm.prices import get_token_price
from monitor.spend.ledger import Charges, Ledger, Payers, Reservation
from monitor.spend.money import MICROS_PER_USD, Purpose
from monitor.store.db.database import Connection, Database
from monitor.text import format_usd

MAX_SEARCH_CREDITS = 1800
_MAX_MODEL_MICROS = 30_000


class DraftCapError(TweetwatchError):
    """The next model request could exceed the cap of the draft."""


class DraftLedger(Ledger):
    """A ledger for model requests that also enforces _MAX_MODEL_MICROS on their total."""

    def __init__(self, database: Database, settings: Settings, now: Callable[[], float]) -> None:
        super().__init__(database, settings, now)
        self.spent_micros = 0  # includes reservations that were not settled

    @override
    def reserve_cost(
        self, tx: Connection, amount: int, payers: Payers, purpose: Purpose, provider: str = ""
    ) -> Reservation:
        if self.spent_micros + amount > _MAX_MODEL_MICROS:
            cap = format_usd(_MAX_MODEL_MICROS / MICROS_PER_USD)
            raise DraftCapError(f"another model request could exceed the draft's cap of {cap}")
        reservation = super().reserve_cost(tx, amount, payers, purpose, provider)
        self.spent_micros += amount
        return reservation

    @override
    def settle_reservation(
        self,
        tx: Connection,
        reservation: Reservation,
        charges: Charges,
        unconfirmed_charges: Charges | None = None,
    ) -> None:
        super().settle_reservation(tx, reservation, charges, unconfirmed_charges)
        cost = sum(charges.values()) + sum((unconfirmed_charges or {}).values())
        self.spent_micros += cost - reservation.amount


def select_draft_model(settings: Settings) -> str:
    """Return the cheapest configured model. One request to a large model can exceed the cap."""
    models = [settings.labelling.model, settings.summary.model, settings.ask.model]
    return min(models, key=lambda model: get_token_price(model, 0))
