"""Checks the services that a config depends on, and reports a remedy for each failure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from pydantic import BaseModel

from monitor.audit.probe_client import ProbeClient
from monitor.clock import Clock
from monitor.config.loader import Config
from monitor.config.settings import ProviderSettings
from monitor.errors import TweetwatchError
from monitor.llm.model_runner import ModelRunner
from monitor.providers.clock import ProviderClock
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.price import CREDITS_PER_USD
from monitor.setup.provider_assumptions import AssumptionChecker
from monitor.spend.ledger import Ledger
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.store.db.database import Database
from monitor.text import format_usd
from monitor.times import format_duration


class _Reply(BaseModel):
    ok: bool


@dataclass(frozen=True)
class CheckResult:
    check: str
    ok: bool
    detail: str


class Doctor:
    def __init__(self, config: Config, *, should_check_handles: bool = False) -> None:
        self._config = config
        self._settings = config.settings
        self._clock = ProviderClock(Clock())
        watches = config.settings.watch if should_check_handles else ()
        self._watch_by_handle = {
            handle: watch.name for watch in watches for handle in watch.accounts
        }

    @property
    def estimated_credits(self) -> int:
        lookup_credits = self._settings.provider.price.credits_per_profile * len(
            self._watch_by_handle
        )
        return lookup_credits + sum(
            provider.price.minimum_credits for provider in self._settings.providers.values()
        )

    def run_checks(self) -> Iterator[CheckResult]:
        """Yield the result of each check, skipping those whose prerequisite failed."""
        database = run_check("database", self._check_schema)
        yield database
        if not database.ok:
            return
        for provider in self._settings.providers.values():
            yield from self._check_provider(provider)
        for model in self._list_models():
            yield run_check(f"model {model}", partial(self._check_model, model))

    def create_assumption_checker(self, name: str) -> AssumptionChecker:
        metered_client = self._metered_client.pin_provider(name)
        probe_client = ProbeClient(self._database, metered_client, self._clock, Purpose.RESEARCH)
        return AssumptionChecker(metered_client, probe_client, self._clock)

    def _check_provider(self, provider: ProviderSettings) -> Iterator[CheckResult]:
        is_primary = provider is self._settings.provider
        prefix = "" if is_primary else f"fallback {provider.name}: "
        balance = run_check(f"{prefix}key and balance", partial(self._check_balance, provider))
        yield balance
        if not balance.ok:
            return
        yield run_check(f"{prefix}search", partial(self._check_search, provider))
        if is_primary:
            yield run_check("clock", self._check_clock)
        if is_primary and self._watch_by_handle:
            yield run_check("handles", self._check_handles)

    def _list_models(self) -> list[str]:
        """Return the distinct models that the config uses."""
        models = []
        for watch in self._settings.watch:
            if watch.summary.enabled:
                models += [watch.summary.model, watch.summary.fallback_model]
            if watch.is_labelled:
                models.append(self._settings.labelling.model)
        models.append(self._settings.ask.model)
        return [model for model in dict.fromkeys(models) if model]

    @cached_property
    def _database(self) -> Database:
        database = Database(self._settings.database)
        with database.write():  # verifies that it is writable
            return database

    @cached_property
    def _metered_client(self) -> MeteredClient:
        return MeteredClient(
            self._config.create_providers(self._clock), self._database, self._settings, self._clock
        )

    def _check_schema(self) -> str:
        return f"{self._database.engine.name}, with the current schema"

    def _check_balance(self, provider: ProviderSettings) -> str:
        spec = provider.spec
        try:
            credits = self._metered_client.clients[provider.name].fetch_balance()
        except ProviderError as error:
            if error.kind is not ErrorKind.BAD_REQUEST:
                raise
            return f"{spec.title} does not let this key read the balance ({error.detail})"
        if credits <= 0:
            raise TweetwatchError(f"the balance is empty. Buy credits at {spec.dashboard_url}.")
        return f"{format_usd(credits / CREDITS_PER_USD)} at {spec.title}"

    def _check_search(self, provider: ProviderSettings) -> str:
        self._metered_client.pin_provider(provider.name).send_probe()
        return "the request succeeded"

    def _check_clock(self) -> str:
        skew = self._clock.skew
        if skew:
            raise TweetwatchError(
                f"it is {format_duration(abs(skew))} off the provider's. Turn on NTP."
            )
        return "it agrees with the provider's"

    def _check_handles(self) -> str:
        unavailable_handles = [
            handle
            for handle, watch in self._watch_by_handle.items()
            if not (
                profile := self._metered_client.fetch_profile(handle, {watch: 1}, Purpose.RESEARCH)
            )
            or profile.is_protected
        ]
        if unavailable_handles:
            raise TweetwatchError(
                f"renamed, suspended, protected or mistyped: {', '.join(unavailable_handles)}. "
                "Correct or remove them."
            )
        return f"all {len(self._watch_by_handle):,} exist"

    def _check_model(self, model: str) -> str:
        runner = ModelRunner(
            self._database,
            Ledger(self._database, self._settings, self._clock.now),
            self._config.keys.get_model_environment(),
        )
        if not runner.is_available:
            return "not tried: with no ANTHROPIC_API_KEY, summaries are plain lists"
        runner.request_structured_output(
            model, "This is a connection test.", "Answer that all is ok.", _Reply, {}
        )
        return "the request succeeded"


def run_check(check: str, action: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(check=check, ok=True, detail=action())
    except TweetwatchError as error:
        return CheckResult(check=check, ok=False, detail=str(error))
