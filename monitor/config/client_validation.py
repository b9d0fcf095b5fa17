"""Validates which client owns each destination and budget. Ownership is never inferred."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from monitor.config.raw_table import RawTable, ensure_list, filter_tables, get_section
from monitor.suggestions import format_suggestion


class Route(NamedTuple):
    """One entry of a `notify` list."""

    location: str
    client: object  # the client whose notices are routed, or None
    destination: str


def iter_routes(table: RawTable) -> Iterator[Route]:
    yield from _iter_entry_routes(get_section(table, "defaults"), "defaults", client=None)
    clients = get_section(table, "client")
    for name in clients:
        yield from _iter_entry_routes(get_section(clients, name), f"client.{name}", name)
    for watch in filter_tables(table.get("watch")):
        location = f"watch {watch.get('name')!r}"
        yield from _iter_entry_routes(watch, location, watch.get("client"))
        for alert in filter_tables(watch.get("alert")):
            alert_location = f"{location}: alert {alert.get('name')!r}"
            yield from _iter_entry_routes(alert, alert_location, watch.get("client"))


def find_client_errors(table: RawTable) -> Iterator[str]:
    watches = filter_tables(table.get("watch"))
    destinations = {
        name: entry
        for name, entry in get_section(table, "notify").items()
        if isinstance(entry, dict)
    }
    owners = {
        name: entry["client"]
        for name, entry in destinations.items()
        if isinstance(entry.get("client"), str)
    }
    clients = {str(watch["client"]) for watch in watches if "client" in watch}
    for client in get_section(table, "client"):
        if client not in clients:
            yield f"client.{client}: {_format_unknown_client(client, clients)}"
    for name, owner in owners.items():
        if owner not in clients:
            yield f"notify.{name}: {_format_unknown_client(owner, clients)}"
    if clients or owners or get_section(table, "client"):
        for name, entry in destinations.items():
            if "client" not in entry:
                yield f"notify.{name}: {_format_missing_client(name, entry)}"
    for route in iter_routes(table):
        owner = owners.get(route.destination)
        if owner is not None and owner != route.client:
            yield (
                f"{route.location}: notify: {route.destination!r} belongs to the client {owner!r}, "
                "and is only for that client's watches"
            )


def _iter_entry_routes(entry: RawTable, location: str, client: object) -> Iterator[Route]:
    for name in ensure_list(entry.get("notify", [])):
        yield Route(location=location, client=client, destination=str(name))


def _format_unknown_client(client: str, clients: set[str]) -> str:
    hint = format_suggestion(client, clients) or "; if the client has left, remove this too"
    return f"no watch has client = {client!r}{hint}"


def _format_missing_client(name: str, entry: RawTable) -> str:
    client_example = _format_destination_toml(name, entry, '"NAME"')
    operator_example = _format_destination_toml(name, entry, "false")
    return (
        "the config has clients, so this destination needs `client`. "
        f"For a client, write {client_example} with the client's name. "
        f"For your own, which gets all clients' notices, write {operator_example}"
    )


def _format_destination_toml(name: str, entry: RawTable, client: str) -> str:
    """Return the destination as TOML. The URL is secret, so only a `${NAME}` is shown."""
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
    url = str(entry.get("url"))
    display_url = url if re.fullmatch(r"\$\{\w+\}", url) else "ITS URL"
    values = [f'url = "{display_url}"', f"client = {client}"]
    if "kinds" in entry:
        values.append(f"kinds = {json.dumps(entry['kinds'], default=str)}")
    return f"{key} = {{ {', '.join(values)} }}"
