"""Loads a config file into settings, and reports all of its errors at once."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote
from zlib import crc32

from pydantic import ValidationError

from monitor.config import alert_validation, client_validation, validation
from monitor.config.apprise_services import validate_destination_url
from monitor.config.inheritance import apply_inheritance
from monitor.config.keys import Keys
from monitor.config.raw_table import RawTable, ensure_list, filter_tables, get_section
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.logs import register_secrets
from monitor.providers import registry
from monitor.providers.base import Provider
from monitor.providers.clock import ProviderClock
from monitor.tabular.account_list import read_accounts
from monitor.tabular.files import read_text, resolve_path
from monitor.text import split_words

MAX_WATCHES = 5000


@dataclass(frozen=True)
class Config:
    settings: Settings
    keys: Keys
    path: Path | None = None

    def get_provider_keys(self) -> dict[str, str]:
        """Return the key of each provider. Raises InputError if one is missing or malformed."""
        providers = self.settings.providers
        return {name: self.keys.get_provider_key(providers[name].spec) for name in providers}

    def create_providers(self, clock: ProviderClock) -> dict[str, Provider]:
        keys = self.get_provider_keys()
        return {
            name: registry.create_provider(name, provider.url, keys[name], provider.price, clock)
            for name, provider in self.settings.providers.items()
        }


def load_config(path: Path, *, resolve_destinations: bool = False) -> Config:
    """Return the config at `path`. Raises InputError with one argument per error.

    `resolve_destinations` expands and validates the destination URLs. Only commands that send
    notices set it, so other commands do not need those secrets.
    """
    if not path.exists():
        raise InputError(
            f"there is no config at {path}; write one with `tweetwatch init`, or name it with -c"
        )
    text = read_text(path, limit_mb=10)
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {validation.format_syntax_error(error, text)}") from None
    except RecursionError:
        raise InputError(f"{path}: its brackets are nested too deeply") from None
    keys = Keys(path.absolute().parent)
    try:
        settings = build_settings(table, keys, resolve_destinations=resolve_destinations)
    except InputError as error:
        raise InputError(*(f"{path}: {message}" for message in error.args)) from None
    return Config(settings=settings, keys=keys, path=path)


def create_query_config(query: str, watch_options: RawTable | None = None) -> Config:
    """Return a config with one watch, named after `query` so that each query has its own cursor."""
    slug = "-".join(split_words(query))[:30].strip("-") or "query"
    checksum = crc32(query.encode(errors="replace")) % 10000
    watch = {"name": f"{slug}-{checksum:04}", "query": query} | (watch_options or {})
    keys = Keys(Path.cwd())
    try:
        return Config(settings=build_settings({"watch": [watch]}, keys), keys=keys)
    except InputError as error:
        location = f"watch {watch['name']!r}: "  # a generated name means nothing to the user
        raise InputError(*(message.removeprefix(location) for message in error.args)) from None


def build_settings(table: RawTable, keys: Keys, *, resolve_destinations: bool = False) -> Settings:
    """Validate `table`, modifying it in place. Raises InputError with one argument per error."""
    watches = filter_tables(table.get("watch"))
    if len(watches) > MAX_WATCHES:
        raise InputError(f"it has {len(watches):,} watches, and the limit is {MAX_WATCHES:,}")
    _override_from_environment(table, keys)
    _set_default_provider(table, keys)
    _normalize_destinations(table)
    errors = [
        *validation.find_cross_section_errors(table),
        *client_validation.find_client_errors(table),
        *alert_validation.find_alert_errors(table),
    ]
    with _collect_errors(errors, "database"):
        _resolve_database_url(table, keys)
    with _collect_errors(errors if resolve_destinations else [], "heartbeat"):
        _expand_heartbeat(table, keys)
    if resolve_destinations:
        for name, destination in get_section(table, "notify").items():
            with _collect_errors(errors, f"notify.{name}"):
                _expand_destination(destination, keys)
    apply_inheritance(table)
    for watch in watches:
        with _collect_errors(errors, f"watch {watch.get('name')!r}: accounts_file"):
            _add_accounts_from_file(watch, keys.directory)
    try:
        settings = Settings.model_validate(table)
    except ValidationError as error:
        raise InputError(*errors, *validation.format_validation_errors(error, table)) from None
    errors += validation.find_limit_errors(settings)
    errors += validation.find_provider_errors(settings)
    if errors:
        raise InputError(*errors)
    return settings


@contextmanager
def _collect_errors(errors: list[str], location: str) -> Iterator[None]:
    """Catch an InputError and append its messages to `errors`, prefixed with `location`."""
    try:
        yield
    except InputError as error:
        errors += (f"{location}: {message}" for message in error.args)


def _override_from_environment(table: RawTable, keys: Keys) -> None:
    """Apply the TWEETWATCH_* variables, so that one config works locally and in a container."""
    for name in ("database", "listen", "trusted_proxies"):
        value = keys.get_value(f"TWEETWATCH_{name.upper()}")
        if value:
            table[name] = value
    for name, variable in (
        ("name", "TWEETWATCH_PROVIDER"),
        ("base_url", "TWEETWATCH_PROVIDER_URL"),
    ):
        if value := keys.get_value(variable):
            table["provider"] = get_section(table, "provider") | {name: value}


def _set_default_provider(table: RawTable, keys: Keys) -> None:
    """Set a missing provider name from `base_url`, or else from the first API key that is set."""
    provider = table.setdefault("provider", {})
    if not isinstance(provider, dict) or "name" in provider:
        return
    fallback_names = [fallback.get("name") for fallback in filter_tables(provider.get("fallback"))]
    specs_with_keys = (
        spec
        for spec in registry.SPECS.values()
        if keys.has_value(spec.key_variable) and spec.name not in fallback_names
    )
    if "base_url" in provider:
        provider["name"] = registry.UNNAMED_URL_SPEC.name
    else:
        provider["name"] = next(specs_with_keys, registry.DEFAULT_SPEC).name


def _normalize_destinations(table: RawTable) -> None:
    """Rewrite each `name = URL` under [notify] as a table."""
    destinations = get_section(table, "notify")
    for name, entry in destinations.items():
        if isinstance(entry, str):
            destinations[name] = {"url": entry}


def _resolve_database_url(table: RawTable, keys: Keys) -> None:
    raw_url = table.get("database", Settings.model_fields["database"].default)
    if not isinstance(raw_url, str):
        return
    table.pop("database", None)  # if expansion fails, report only that error
    url = keys.expand_variables(raw_url)
    file = url.removeprefix("sqlite:///")
    if url.startswith("sqlite:///") and file:
        url = f"sqlite:///{resolve_path(file, keys.directory)}"
    elif "@" in url:
        credentials = url.rpartition("@")[0].partition("://")[2]
        password = credentials.partition(":")[2]
        register_secrets([password, unquote(password)])
    table["database"] = url


def _expand_heartbeat(table: RawTable, keys: Keys) -> None:
    if isinstance(table.get("heartbeat"), str):
        table["heartbeat"] = keys.expand_variables(table.pop("heartbeat"))
        register_secrets([table["heartbeat"]])


def _expand_destination(destination: object, keys: Keys) -> None:
    if isinstance(destination, dict) and isinstance(destination.get("url"), str):
        destination["url"] = keys.expand_variables(destination["url"])
        register_secrets([destination["url"]])
        validate_destination_url(destination["url"])


def _add_accounts_from_file(watch: RawTable, directory: Path) -> None:
    file = watch.get("accounts_file")
    column_name = watch.get("accounts_column")
    if isinstance(file, str) and isinstance(column_name, str | None):
        handles = read_accounts(resolve_path(file, directory), column_name)
        watch["accounts"] = ensure_list(watch.get("accounts", [])) + handles
