"""Finds config errors, and formats each with its location and a remedy."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.config.client_validation import iter_routes
from monitor.config.inheritance import INLINE_SUMMARY_KEYS
from monitor.config.raw_table import RawTable, filter_tables, get_section
from monitor.config.settings import Budget, Defaults, FallbackProvider, Settings, Watch
from monitor.providers import registry
from monitor.providers.base import get_min_reservation
from monitor.providers.price import CREDITS_PER_USD
from monitor.suggestions import format_suggestion
from monitor.tabular.account_list import MAX_ACCOUNTS

KeyPath = tuple[int | str, ...]  # the keys and list indexes of a value
# The number of keys that precede the setting's name in a KeyPath, for sections that inherit.
_SECTION_PREFIX_LENGTHS = {"defaults": 1, "client": 2, "watch": 2}
_INHERITED_SECTIONS = ("summary", "spike", "topics", "defaults", "client")
_TABLE_ARRAY_HEADERS = {
    "fallback": "[[provider.fallback]]",
    "watch": "[[watch]]",
    "alert": "[[watch.alert]]",
}
_NUMBER_TYPE_ERRORS = ("int_type", "float_type")
_MESSAGES_BY_ERROR_TYPE = {
    "missing": "it is required",
    "model_type": "it must be a table of settings",
    "dict_type": "it must be a table of settings",
}


def format_syntax_error(error: tomllib.TOMLDecodeError, text: str) -> str:
    hint = ""
    if re.search("= ?[“”‘’„]", text):
        hint = "; put values between plain quotation marks, not typographic ones"
    elif re.search("^```", text, re.MULTILINE):
        hint = "; remove the lines of ```, which are Markdown code fences"
    elif "\xa0" in text:
        hint = "; the file has non-breaking spaces, which TOML does not accept"
    elif "\\" in str(error) or "hex value" in str(error):
        hint = "; put a value with backslashes between single quotation marks"
    return f"this is not valid TOML: {error}{hint}"


def find_cross_section_errors(table: RawTable) -> Iterator[str]:
    """Yield errors that involve several sections. `table` is raw, so invalid values hide none."""
    watches = filter_tables(table.get("watch"))
    destinations = get_section(table, "notify")
    if not table.get("watch"):
        yield "there is no [[watch]]; add one with a name and a query"
    name_counts = Counter(str(watch["name"]) for watch in watches if "name" in watch)
    for name, count in name_counts.items():
        if count > 1:
            yield f"{count} watches are named {name!r}; give each its own name"
    for watch in watches:
        location = f"watch {watch.get('name')!r}"
        has_query = "query" in watch
        has_accounts = bool(watch.get("accounts") or watch.get("accounts_file"))
        if has_query == has_accounts:
            yield f"{location}: give either a query, or accounts or accounts_file"
    for route in iter_routes(table):
        if route.destination not in destinations:
            hint = format_suggestion(route.destination, destinations)
            yield (
                f"{route.location}: notify: there is no destination {route.destination!r} "
                f"under [notify]{hint}"
            )


def format_validation_errors(error: ValidationError, table: RawTable) -> Iterator[str]:
    """Yield a message per pydantic error. An inherited error is reported only at its source."""
    inherited_errors = set()
    for detail in error.errors():
        key_path = detail["loc"]
        setting = key_path[_SECTION_PREFIX_LENGTHS.get(str(key_path[0]), 0) :]
        for reason in _format_reasons(detail):
            error_key = (setting, reason, repr(detail["input"]))
            if error_key not in inherited_errors:
                yield f"{_format_location(key_path, table)}: {reason}"
            if key_path[0] in _INHERITED_SECTIONS:
                inherited_errors.add(error_key)


def find_limit_errors(settings: Settings) -> Iterator[str]:
    account_count = sum(len(set(watch.accounts)) for watch in settings.watch)
    if account_count > MAX_ACCOUNTS:
        yield f"it has {account_count:,} accounts, and the limit is {MAX_ACCOUNTS:,}"
    budgets: dict[str, Budget] = {"budget": settings.budget}
    budgets |= {f"client.{name}": budget for name, budget in settings.client.items()}
    budgets |= {f"watch {watch.name!r}: budget": watch.budget for watch in settings.watch}
    budgets |= {f"fallback {fallback.name!r}": fallback for fallback in settings.provider.fallback}
    for location, budget in budgets.items():
        provider = budget if isinstance(budget, FallbackProvider) else settings.provider
        request_usd = get_min_reservation(provider.price) / CREDITS_PER_USD
        cap_usd = min(budget.daily_cap_usd or request_usd, budget.monthly_usd or request_usd)
        if cap_usd < request_usd:
            yield (
                f"{location}: ${cap_usd:g} a day is too small for one request, "
                f"which can cost ${request_usd:g}"
            )


def find_provider_errors(settings: Settings) -> Iterator[str]:
    """Yield what the primary provider or a fallback cannot do for a watch."""
    bills_authors = any(
        provider.price.credits_per_author for provider in settings.providers.values()
    )
    for watch in settings.watch:
        for name in settings.providers if watch.query else ():
            try:
                registry.validate_query(
                    name, watch.terms[0], includes_reposts=watch.includes_reposts
                )
            except ValueError as error:
                yield f"watch {watch.name!r}: query: {error}"
        filters_authors = (
            watch.mute.authors
            or watch.mute.followers_below
            or any(alert.authors or alert.followers_above for alert in watch.alert)
        )
        if bills_authors and filters_authors and not watch.needs_authors:
            yield (
                f"watch {watch.name!r}: a mute or an alert filters by author or followers, "
                "which needs look_up_authors = true"
            )


def _format_reasons(detail: ErrorDetails) -> list[str]:
    if detail["type"] == "extra_forbidden":
        return [f"unknown setting{_format_unknown_key_hint(detail['loc'])}"]
    if detail["type"] == "value_error":
        return list(detail["ctx"]["error"].args)
    if detail["type"] == "tuple_type":
        name = str(detail["loc"][-1])
        return [f"write each {name} under {_TABLE_ARRAY_HEADERS[name]}, with two brackets"]
    if detail["type"] == "dict_type" and detail["loc"][-1] == "labels":
        return ['write each with its meaning, as in labels = { bug = "reports a bug" }']
    if detail["type"] in _NUMBER_TYPE_ERRORS and _is_quoted_number(detail["input"]):
        return ["write it without quotation marks"]
    if detail["type"] == "too_long":
        return [f"it has more than the limit of {detail['ctx']['max_length']} entries"]
    return [_MESSAGES_BY_ERROR_TYPE.get(detail["type"], detail["msg"].replace("Input", "it"))]


def _is_quoted_number(value: object) -> bool:
    return isinstance(value, str) and value.replace(".", "", 1).isdecimal()


def _format_location(key_path: KeyPath, table: RawTable) -> str:
    """Return `key_path` in a form such as `watch 'acme': alert 'down': when`."""
    if key_path[0] not in _TABLE_ARRAY_HEADERS or len(key_path) < 2 or isinstance(key_path[1], str):
        return ".".join(part for part in key_path if isinstance(part, str) and part != "[key]")
    kind = str(key_path[0])
    index = key_path[1]
    entry = table[kind][index]
    has_name = isinstance(entry, dict) and "name" in entry
    name = repr(entry["name"])[:70] if has_name else f"number {index + 1}"
    remaining_path = key_path[2:]
    return (
        f"{kind} {name}: {_format_location(remaining_path, entry)}"
        if remaining_path
        else f"{kind} {name}"
    )


def _format_unknown_key_hint(key_path: KeyPath) -> str:
    """Return the correct section or spelling for the unknown setting at `key_path`."""
    key = str(key_path[-1])
    model = _get_model_at(key_path[:-1])
    is_watch_setting = key in Watch.model_fields or key in INLINE_SUMMARY_KEYS
    if model is Settings and key == "alert":
        return "; write [[watch.alert]], below its [[watch]]"
    if key_path[0] == "watch" and model is not Watch and is_watch_setting:
        return "; it belongs to the watch, so put it directly under [[watch]]"
    if key_path[0] in ("defaults", "client") and key in Watch.model_fields:
        return "; set it on each watch"
    if key in Settings.model_fields:
        return "; it belongs at the top of the file, above every [section]"
    valid_keys = list(model.model_fields)
    if issubclass(model, Defaults):
        valid_keys += INLINE_SUMMARY_KEYS
    return format_suggestion(key, valid_keys)


def _get_model_at(key_path: KeyPath) -> type[BaseModel]:
    model: type[BaseModel] = Settings
    for part in key_path:
        field = model.model_fields.get(str(part))
        if field is None:  # a list index or a user-defined name
            continue
        for annotation in (field.annotation, *get_args(field.annotation)):
            if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                model = annotation
    return model
