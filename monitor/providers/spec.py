"""What a provider declares about itself, apart from its protocol."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from monitor.providers.price import Price


class RequestLimit(NamedTuple):
    requests_per_second: float
    burst_count: int = 0  # requests that may be sent ahead of that rate


@dataclass(frozen=True, kw_only=True)
class ProviderSpec:
    name: str  # in the config, the ledger and the metrics
    title: str  # in messages
    reliability_note: str  # how much is known about its reliability
    base_url: str
    dashboard_url: str  # where users get a key and add funds
    key_variable: str
    auth_header: str
    auth_prefix: str = ""
    extra_headers: Mapping[str, str] = frozendict()
    price: Price
    max_requests_per_second: float
    rate_limits: Mapping[str, RequestLimit] = frozendict()  # of endpoints with their own, by path
    # Whether paid requests are sent one at a time, since a few reservations would fill a daily cap.
    is_serial: bool = False
    min_index_lag_seconds: int = 0  # searches may not cover this many of the latest seconds
    balance_resolution_credits: int = 0  # the balance is rounded to a multiple of this
    timeout_seconds: int = 30  # for each socket operation
    reports_cost: bool = False  # whether each response states what it cost
    is_discontinued: bool = False  # true if only a compatible `base_url` can work
