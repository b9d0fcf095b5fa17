"""The cost of each page, and the price that responses reveal."""

import math
from collections import Counter
from dataclasses import replace

from monitor.config.settings import ProviderSettings
from monitor.providers.base import Page
from monitor.providers.price import Price
from monitor.store.db.database import Connection
from monitor.store.ingest import plan
from monitor.store.state import billed_posts, providers
from monitor.store.state.providers import MEASURED_PRICE, REQUESTS_IN_MINUTE, MeasuredPrice
from monitor.times import MINUTE


def record_page_cost(tx: Connection, provider: ProviderSettings, price: Price, page: Page) -> Page:
    """Return `page` with its final cost, and store what it changes about later costs."""
    if not price.has_free_repeats:
        return replace(page, credits=_record_uniform_cost(tx, provider, price, page))
    valid_ids = set(page.item_ids) - {0}
    billed_ids = billed_posts.record_reads(tx, provider.name, valid_ids, page.served_at)
    credits_by_post = Counter(page.credits_by_post)  # the cost of any authors
    author_credits = credits_by_post.total()
    credits_by_post.update(dict.fromkeys(billed_ids, price.credits_per_post))
    credits = price.get_page_credits(len(billed_ids) + page.item_ids.count(0)) + author_credits
    return replace(page, credits=credits, credits_by_post=credits_by_post)


def _record_uniform_cost(
    tx: Connection, provider: ProviderSettings, price: Price, page: Page
) -> int:
    """Return the credits that `page` cost, and update the stored price and free allowance."""
    if page.is_cost_reported:
        reported_price = _infer_price(provider.price, price, page)
        if reported_price != price:
            adopt_price(tx, provider, reported_price, page.served_at)
        return page.credits
    if price.free_requests_per_minute:
        request_number = _count_request(tx, provider.name, page.served_at)
        if request_number + page.overtaken_count <= price.free_requests_per_minute:
            return price.credits_per_post * page.item_count
    return price.get_page_credits(page.item_count)


def adopt_price(tx: Connection, provider: ProviderSettings, price: Price, now: float) -> None:
    """Use `price` for the ledger, the caps and the plan, until the configured price changes."""
    if price != providers.get_price(tx, provider):
        plan.mark_outdated(tx)
    MEASURED_PRICE.write(tx, MeasuredPrice(provider.price, price, int(now)), provider.name)


def _infer_price(configured: Price, current: Price, page: Page) -> Price:
    """Return the price that explains the cost of `page`, ignoring discounts such as replays."""
    if not page.item_count:
        return replace(current, minimum_credits=max(configured.minimum_credits, page.credits))
    if page.credits <= current.minimum_credits:
        return current
    post_credits = max(configured.credits_per_post, math.ceil(page.credits / page.item_count))
    return replace(current, credits_per_post=post_credits)


def _count_request(tx: Connection, provider_name: str, served_at: float) -> int:
    """Count a request, and return its 1-based position within its minute.

    A response dated in a minute's first second may have been billed in the previous minute, so it
    gets the later of its two possible positions.
    """
    minute, second = divmod(int(served_at), MINUTE)
    last_minute, last_count = REQUESTS_IN_MINUTE.read(tx, provider_name)
    if minute == last_minute - 1:  # it completed after a later request
        return MINUTE
    count = last_count + 1 if minute == last_minute else 1
    REQUESTS_IN_MINUTE.write(tx, (minute, count), provider_name)
    return last_count + 1 if minute == last_minute + 1 and not second else count
