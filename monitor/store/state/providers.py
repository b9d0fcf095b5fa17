"""Which provider is in use, and what has been learned about each provider."""

from dataclasses import dataclass
from zlib import crc32

from sqlalchemy import Connection

from monitor.config.settings import ProviderSettings, Settings
from monitor.providers.price import Price
from monitor.store.state.stored_values import StoredValue


@dataclass(frozen=True)
class ProviderSelection:
    name: str = ""  # of the provider in use
    config_hash: int = 0  # of the provider list that it was selected from
    selected_at: int = 0
    switch_count: int = 0  # recent switches, which delay the return to a preferred provider
    canary_sent_at: int = 0


SELECTION = StoredValue("provider", ProviderSelection, ProviderSelection())


class ProviderValue[T]:
    """A value that is stored separately for each provider. The default is the provider in use."""

    def __init__(self, name: str, value_type: type[T], default: T) -> None:
        self._value = StoredValue(name, value_type, default)

    def read(self, connection: Connection, provider: str = "") -> T:
        return self._value.read(connection, provider or SELECTION.read(connection).name)

    def write(self, tx: Connection, value: T, provider: str = "") -> None:
        self._value.write(tx, value, provider or SELECTION.read(tx).name)


@dataclass(frozen=True)
class MeasuredPrice:
    configured: Price | None = None  # the measurement applies only while this price is configured
    measured: Price | None = None
    measured_at: int = 0


@dataclass(frozen=True)
class Balance:
    """The provider's balance at its latest reading, and how it compares with the ledger."""

    credits: int = 0
    read_at: int = 0
    hour: int = 0  # the ledger hour in which it was read, or 0 if it never was
    booked_credits: int = 0  # the credits booked in that hour by then
    drift: int = 0  # the cumulative fall of the balance minus the cumulative booked credits
    mismatch_count: int = 0  # recent excesses of `drift` that no price change explained
    mismatch_at: int = 0

    @property
    def is_known(self) -> bool:
        return self.hour > 0


MEASURED_PRICE = ProviderValue("price", MeasuredPrice, MeasuredPrice())
BALANCE = ProviderValue("balance", Balance, Balance())
# The latest minute with a request, and the number of requests in it.
REQUESTS_IN_MINUTE = ProviderValue("requests_in_minute", tuple[int, int], (0, 0))


def hash_providers(settings: Settings) -> int:
    endpoints = [(provider.name, provider.url) for provider in settings.providers.values()]
    return crc32(repr(endpoints).encode())


def get_active_provider(connection: Connection, settings: Settings) -> ProviderSettings:
    """Return the provider in use. After a change to the provider list, that is the primary."""
    if not settings.provider.fallback:
        return settings.provider
    selection = SELECTION.read(connection)
    if selection.config_hash != hash_providers(settings):
        return settings.provider
    return settings.providers[selection.name]


def get_price(connection: Connection, provider: ProviderSettings) -> Price:
    """Return the measured price of `provider`, or else its configured price."""
    stored = MEASURED_PRICE.read(connection, provider.name)
    if stored.measured and stored.configured == provider.price:
        return stored.measured
    return provider.price


def get_active_price(connection: Connection, settings: Settings) -> Price:
    return get_price(connection, get_active_provider(connection, settings))
