"""Warnings and notes about a config that is valid but may not behave as intended."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from monitor.batching.batch_keys import BatchKey, get_batch_key
from monitor.batching.packing import pack_terms, sort_for_packing
from monitor.batching.query_size import DOCUMENTED_LIMIT
from monitor.config.file_warnings import find_file_warnings
from monitor.config.keys import MODEL_KEY_VARIABLE
from monitor.config.loader import Config
from monitor.config.settings import Budget, Settings, Watch
from monitor.errors import InputError
from monitor.providers.price import CREDITS_PER_USD
from monitor.providers.registry import format_switch_instructions
from monitor.query.query_warnings import find_query_warnings
from monitor.text import format_usd
from monitor.times import MONTH


def iter_warnings(config: Config) -> Iterator[str]:
    yield from iter_settings_warnings(config.settings)
    yield from find_file_warnings(config)


def iter_settings_warnings(settings: Settings) -> Iterator[str]:
    for provider in settings.providers.values():
        if provider.spec.is_discontinued and provider.url == provider.spec.base_url:
            instructions = format_switch_instructions(provider.spec)
            yield f"{provider.spec.title} has been discontinued. {instructions}"
    yield from _iter_idle_cost_warnings(settings)
    for watch in settings.watch:
        if watch.parsed_query:
            yield from (
                f"in {watch.name}, {warning}" for warning in find_query_warnings(watch.parsed_query)
            )
    yield from _iter_client_name_warnings(settings)
    if settings.notify and all(destination.client for destination in settings.notify.values()):
        yield (
            "no destination is yours, so budgets and problems go only to the log; "
            "give one client = false"
        )


def iter_notes(config: Config) -> Iterator[str]:
    """Yield notes on unset keys and on routing. Raise InputError if a key is malformed."""
    settings = config.settings
    has_model = bool(config.keys.get_model_environment())
    for provider in settings.providers.values():
        try:
            config.keys.get_provider_key(provider.spec)
        except InputError as error:
            if config.keys.get_secret(provider.spec.key_variable):
                raise
            yield str(error)
    if not has_model and any(watch.summary.enabled for watch in settings.watch):
        yield f"{MODEL_KEY_VARIABLE} is not set, so summaries are plain lists of the top posts"
    if any(watch.client for watch in settings.watch):
        for name, destination in settings.notify.items():
            owner = destination.client or "every client, as yours"
            yield f"the destination {name} gets the notices of {owner}"


def _iter_client_name_warnings(settings: Settings) -> Iterator[str]:
    clients = {watch.client for watch in settings.watch if watch.client}
    clients_without_budget = clients - settings.client.keys()
    for client in sorted(clients_without_budget):
        case_variants = [other for other in clients - {client} if other.lower() == client.lower()]
        for other in case_variants or get_close_matches(client, settings.client, n=1, cutoff=0.85):
            yield (
                f"{client!r} and {other!r} are two clients, with their own bills; is one mistyped?"
            )


def _iter_idle_cost_warnings(settings: Settings) -> Iterator[str]:
    for name, budget, watches in _iter_budgets(settings):
        if not budget.daily_cap_usd:
            continue
        idle_usd = _compute_min_idle_usd(settings, watches)
        if idle_usd > budget.monthly_cap_usd:
            yield (
                f"idle polling alone costs at least {format_usd(idle_usd)} a month, and {name} is "
                f"{format_usd(budget.monthly_cap_usd)}, so intervals will be lengthened; "
                "see `tweetwatch forecast`"
            )


def _iter_budgets(settings: Settings) -> Iterator[tuple[str, Budget, Sequence[Watch]]]:
    """Yield the name, the limits and the covered watches of each budget."""
    yield "the budget", settings.budget, settings.watch
    for client, budget in settings.client.items():
        client_watches = [watch for watch in settings.watch if watch.client == client]
        yield f"the budget of client {client}", budget, client_watches
    for watch in settings.watch:
        yield f"the budget of {watch.name}", watch.budget, [watch]


def _compute_min_idle_usd(settings: Settings, watches: Sequence[Watch]) -> float:
    """Return the monthly cost of polling `watches` with no results and maximal batching."""
    intervals: dict[BatchKey, dict[str, float]] = defaultdict(dict)
    for watch in watches:
        interval = watch.max_interval or watch.interval
        for term in watch.terms:
            interval_by_term = intervals[get_batch_key(watch, term)]
            interval_by_term[term] = min(interval_by_term.get(term, interval), interval)
    request_count = sum(
        MONTH / min(interval_by_term[term] for term in terms)
        for interval_by_term in intervals.values()
        for terms in pack_terms(
            sort_for_packing(frozendict(interval_by_term)), DOCUMENTED_LIMIT, allow_nesting=True
        )
    )
    mean_credits = settings.provider.price.get_mean_minimum_credits(request_count / MONTH)
    return request_count * mean_credits / CREDITS_PER_USD
