"""Ledger totals, separated into confirmed credits, unconfirmed credits and model cost."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import tzinfo
from typing import Literal, get_args

from monitor.config.settings import Settings
from monitor.providers.price import CREDITS_PER_USD
from monitor.providers.registry import SPECS
from monitor.spend.money import MICROS_PER_CREDIT, MICROS_PER_USD, Purpose
from monitor.store.db.database import Connection
from monitor.store.state import ledger, providers
from monitor.store.state.ledger import Grouping, LedgerEntry
from monitor.times import TimeRange, to_local_datetime

Dimension = Literal["day", "watch", "client", "purpose", "provider"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
_POST_PURPOSES = (Purpose.NEW, Purpose.LOOKBACK, Purpose.BACKFILL)


@dataclass(slots=True)
class SpendTotal:
    confirmed_credits: int = 0
    unconfirmed_credits: int = 0
    model_micros: int = 0
    unconfirmed_model_micros: int = 0

    def add_entry(self, entry: LedgerEntry) -> None:
        if Purpose(entry.purpose).is_model:
            self.model_micros += entry.settled
            self.unconfirmed_model_micros += entry.unconfirmed
        else:
            self.confirmed_credits += entry.settled // MICROS_PER_CREDIT
            self.unconfirmed_credits += entry.unconfirmed // MICROS_PER_CREDIT

    def __add__(self, other: SpendTotal) -> SpendTotal:
        return SpendTotal(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def confirmed_usd(self) -> float:
        return self.confirmed_credits / CREDITS_PER_USD

    @property
    def unconfirmed_usd(self) -> float:
        return self.unconfirmed_credits / CREDITS_PER_USD

    @property
    def credits(self) -> int:
        return self.confirmed_credits + self.unconfirmed_credits

    @property
    def model_usd(self) -> float:
        return (self.model_micros + self.unconfirmed_model_micros) / MICROS_PER_USD

    @property
    def usd(self) -> float:
        return round(self.credits / CREDITS_PER_USD + self.model_usd, 6)

    def as_dict(self) -> dict[str, float]:
        return {
            "credits": self.credits,
            "confirmed_credits": self.confirmed_credits,
            "unconfirmed_credits": self.unconfirmed_credits,
            "data_usd": self.credits / CREDITS_PER_USD,
            "model_usd": self.model_usd,
            "unconfirmed_model_usd": self.unconfirmed_model_micros / MICROS_PER_USD,
            "total_usd": self.usd,
        }


def get_breakdown(
    connection: Connection,
    time_range: TimeRange,
    dimensions: Sequence[Dimension],
    zone: tzinfo,
    *,
    watch: str | None = None,
    client: str | None = None,
) -> dict[tuple[str, ...], SpendTotal]:
    """Return the spend within `time_range`, grouped by `dimensions`."""
    groupings: list[Grouping] = [
        "hour" if name == "day" else name for name in dimensions if name != "purpose"
    ]
    totals: dict[tuple[str, ...], SpendTotal] = defaultdict(SpendTotal)
    for entry in ledger.sum_entries(connection, time_range, groupings, watch=watch, client=client):
        if entry.settled or entry.unconfirmed:
            key = tuple(_get_dimension_value(entry, name, zone) for name in dimensions)
            totals[key].add_entry(entry)
    return dict(sorted(totals.items()))


def get_total(
    connection: Connection,
    time_range: TimeRange,
    zone: tzinfo,
    *,
    watch: str | None = None,
    client: str | None = None,
) -> SpendTotal:
    totals = get_breakdown(connection, time_range, (), zone, watch=watch, client=client)
    return totals.get((), SpendTotal())


def get_mean_post_credits(
    connection: Connection, settings: Settings, time_range: TimeRange
) -> float:
    """Return the mean price of the posts bought in `time_range`, or else the current price."""
    credits = post_count = 0.0
    breakdown = get_breakdown(connection, time_range, ["provider", "purpose"], settings.timezone)
    for (name, purpose), total in breakdown.items():
        if purpose in _POST_PURPOSES and name in SPECS:
            provider = settings.providers.get(name)
            price = providers.get_price(connection, provider) if provider else SPECS[name].price
            credits += total.credits
            post_count += total.credits / price.credits_per_post
    if not post_count:
        return providers.get_active_price(connection, settings).credits_per_post
    return credits / post_count


def _get_dimension_value(entry: LedgerEntry, dimension: Dimension, zone: tzinfo) -> str:
    if dimension == "day":
        return str(to_local_datetime(entry.hour, zone).date())
    return str(getattr(entry, dimension))
