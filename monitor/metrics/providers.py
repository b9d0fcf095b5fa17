"""Which provider is in use, and each provider's spend and balance."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import Metric

from monitor.config.settings import Settings
from monitor.metrics.family import build_metric
from monitor.providers.price import CREDITS_PER_USD
from monitor.spend.money import MICROS_PER_USD
from monitor.spend.totals_cache import LedgerAccount
from monitor.store.db.database import Connection
from monitor.store.state import providers


def build_provider_metrics(
    connection: Connection, settings: Settings, totals: Mapping[LedgerAccount, int]
) -> Iterator[Metric]:
    active = providers.get_active_provider(connection, settings)
    roles = {
        (name, "primary" if provider is settings.provider else "fallback"): provider is active
        for name, provider in settings.providers.items()
    }
    yield build_metric("provider_active", "1 for the provider in use.", roles, "provider", "role")
    micros = Counter(dict.fromkeys(settings.providers, 0))
    for account, amount in totals.items():
        if account.provider and account.is_settled:
            micros[account.provider] += amount
    spend = {name: amount / MICROS_PER_USD for name, amount in micros.items()}
    yield build_metric(
        "provider_spend_dollars_total", "Settled spend by provider.", spend, "provider"
    )
    post_credits = providers.get_price(connection, active).credits_per_post
    yield build_metric(
        "post_price_credits", "The price of a post at the provider in use.", post_credits
    )
    balance = providers.BALANCE.read(connection, active.name)
    if balance.is_known:
        usd = balance.credits / CREDITS_PER_USD
        yield build_metric("balance_dollars", "The balance at the provider in use.", usd)
