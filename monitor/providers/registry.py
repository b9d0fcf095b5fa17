"""The table of providers. To add one, write its module and list its class here."""

lazy import httpx

from monitor.providers.base import Provider
from monitor.providers.clock import ProviderClock
from monitor.providers.http import HttpClient
from monitor.providers.price import Price
from monitor.providers.socialdata import SocialData
from monitor.providers.spec import ProviderSpec
from monitor.providers.twitterapi import TwitterApi
from monitor.providers.x.adapter import XApi
from monitor.providers.xquik import Xquik

_ADAPTERS: dict[str, type[Provider]] = {
    adapter.spec.name: adapter for adapter in (Xquik, SocialData, TwitterApi, XApi)
}
SPECS = {name: adapter.spec for name, adapter in _ADAPTERS.items()}  # in order of preference
LIVE_SPECS = [spec for spec in SPECS.values() if not spec.is_discontinued]
DEFAULT_SPEC = Xquik.spec
# The protocol of a `base_url` that has no `name`, so that no other provider's key is sent to it.
UNNAMED_URL_SPEC = TwitterApi.spec


def create_provider(
    name: str,
    base_url: str,
    key: str,
    price: Price,
    clock: ProviderClock,
    transport: httpx.BaseTransport | None = None,
) -> Provider:
    adapter = _ADAPTERS[name]
    http = HttpClient(adapter.spec, base_url, key, adapter.classify_error, clock, transport)
    return adapter(http, price)


def validate_query(name: str, query: str, *, includes_reposts: bool) -> None:
    """Raise ValueError if the provider `name` cannot run `query`."""
    _ADAPTERS[name].validate_query(query, includes_reposts=includes_reposts)


def format_switch_instructions(current: ProviderSpec) -> str:
    """Return the config lines that replace the `current` provider with a live one."""
    preferred, *others = (spec for spec in LIVE_SPECS if spec is not current)
    alternatives = "".join(f'Or use name = "{s.name}" with {s.key_variable}. ' for s in others)
    return (
        f"To switch, get a key at {preferred.dashboard_url}, put {preferred.key_variable}=... in "
        f".env, and replace the config's provider section with:\n"
        f'[provider]\nname = "{preferred.name}"\n'
        f"{alternatives}Cursors, posts and history are kept."
    )
