"""Shared command options, and helpers that parse them and open the database."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from monitor.clock import Clock
from monitor.config.loader import Config
from monitor.config.settings import Settings
from monitor.errors import InputError, TweetwatchError
from monitor.times import TimeRange
from monitor.views import periods
lazy from monitor.llm.model_runner import ModelRunner
lazy from monitor.spend.ledger import Ledger
lazy from monitor.spend.metered_client import MeteredClient
lazy from monitor.store.db.database import Database
lazy from monitor.views import watch_selections
lazy from monitor.views.watch_selections import WatchSelection

DEFAULT_CONFIG = Path("tweetwatch.toml")
ConfigFile = Annotated[
    Path, typer.Option("--config", "-c", envvar="TWEETWATCH_CONFIG", help="The config file.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Since = Annotated[
    str | None, typer.Option(help='From this time: "24h", "yesterday", "2027-01-31 14:00".')
]
Until = Annotated[str | None, typer.Option(help="Up to, and not including, this time.")]
Month = Annotated[str | None, typer.Option(help='A calendar month: "2027-01", "this" or "last".')]
Watches = Annotated[
    list[str] | None, typer.Option("--watch", "-w", help="Only this watch. Can be repeated.")
]
Limit = Annotated[
    int, typer.Option("--limit", "-n", min=1, max=10**9, help="Show at most this many.")
]
Client = Annotated[str | None, typer.Option(help="Only this client's watches.")]


def get_current_time() -> int:
    return int(time.time())


def parse_month(settings: Settings, raw_value: str) -> TimeRange:
    return _create_period_parser(settings).parse_month(raw_value)


def parse_month_or_period(
    settings: Settings, raw_value: str | None, since: str | None, until: str | None
) -> TimeRange | None:
    return _create_period_parser(settings).parse_month_or_range(raw_value, since, until)


def parse_period(settings: Settings, since: str | None, until: str | None) -> TimeRange:
    return _create_period_parser(settings).parse_range(since, until)


def _create_period_parser(settings: Settings) -> periods.PeriodParser:
    return periods.PeriodParser(now=get_current_time(), zone=settings.timezone, prefix="--")


def open_database(config: Config) -> Database:
    return Database(config.settings.database, create=False)


def open_metered_client(config: Config) -> MeteredClient:
    """Return a client for billed requests. A missing key fails before a database is created."""
    config.get_provider_keys()
    return MeteredClient.from_config(config, Database(config.settings.database), Clock())


def create_model_runner(config: Config, database: Database) -> ModelRunner:
    ledger = Ledger(database, config.settings, get_current_time)
    return ModelRunner(database, ledger, config.keys.get_model_environment())


def select_watches(
    database: Database, settings: Settings, names: Iterable[str] | None, client: str | None = None
) -> WatchSelection:
    with database.read() as connection:
        return watch_selections.select_watches(connection, settings, names, client)


def require_confirmation(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError(f"{question} There is no terminal to ask on; add --yes.")
    if not typer.confirm(question, err=True):
        raise TweetwatchError("nothing was done")
