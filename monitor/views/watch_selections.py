"""Selection of watches by name or client, and of the ledger entries billed to them.

The commands and the report all use a `WatchSelection`, so a client gets the same data from each,
and never another client's data.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.spend import statement
from monitor.store.db.database import Connection
from monitor.store.pipeline import watch_store
from monitor.store.pipeline.watch_store import WatchState, get_definition
from monitor.suggestions import format_suggestion
from monitor.text import format_count
from monitor.times import ALL_TIME, TimeRange, get_hour_start

_MAX_TITLE_NAME_COUNT = 3
_MAX_HINT_CLIENT_COUNT = 20


@dataclass(frozen=True)
class WatchSelection:
    watches: tuple[str, ...]  # always listed in full: an empty tuple selects nothing
    client: str | None = None
    is_explicit: bool = False  # whether the user named the watches

    @property
    def is_unfiltered(self) -> bool:
        return self.client is None and not self.is_explicit

    @property
    def watch_filter(self) -> tuple[str, ...] | None:
        """The watch names for store queries, or None if no SQL condition is needed."""
        return None if self.is_unfiltered else self.watches

    @property
    def digest_client(self) -> str | None:
        """The client whose digests across watches are selected too."""
        return None if self.is_explicit else self.client

    @property
    def title(self) -> str:
        if self.client:
            return self.client
        if len(self.watches) <= _MAX_TITLE_NAME_COUNT:
            return ", ".join(self.watches)
        return format_count(len(self.watches), "watch")

    def get_spend_breakdown(
        self,
        connection: Connection,
        time_range: TimeRange,
        dimensions: Sequence[statement.Dimension],
        zone: tzinfo,
    ) -> dict[tuple[str, ...], statement.SpendTotal]:
        """Return the spend in `time_range`, grouped by `dimensions`.

        A client's spend is everything booked to it, including for watches that it no longer has.
        """
        watch_filters: Sequence[str | None] = self.watches if self.is_explicit else [None]
        breakdown: dict[tuple[str, ...], statement.SpendTotal] = {}
        for watch in watch_filters:
            totals = statement.get_breakdown(
                connection, time_range, dimensions, zone, watch=watch, client=self.client
            )
            for key, total in totals.items():
                breakdown[key] = breakdown.get(key, statement.SpendTotal()) + total
        return dict(sorted(breakdown.items()))

    def get_total_spend(
        self, connection: Connection, time_range: TimeRange, zone: tzinfo
    ) -> statement.SpendTotal:
        return sum(
            self.get_spend_breakdown(connection, time_range, (), zone).values(),
            statement.SpendTotal(),
        )


def select_watches(
    connection: Connection,
    settings: Settings,
    names: Iterable[str] | None = None,
    client: str | None = None,
) -> WatchSelection:
    """Return the watches selected by `names` and `client`. None does not filter.

    An orphaned watch can be selected, and belongs to its last client.
    """
    clients = get_clients_by_watch(connection, settings)
    watch_selection = _build_selection(clients, names, client)
    _validate_client(watch_selection, set(clients.items()))
    return watch_selection


def select_billed_watches(
    connection: Connection,
    settings: Settings,
    names: Iterable[str] | None = None,
    client: str | None = None,
) -> WatchSelection:
    """Like `select_watches`, but also accept clients and owners that are only in the ledger."""
    clients = get_clients_by_watch(connection, settings)
    watch_selection = _build_selection(clients, names, client)
    if client is not None:
        breakdown = statement.get_breakdown(
            connection, ALL_TIME, ["watch", "client"], settings.timezone
        )
        past_ownerships = {(watch, billed_client) for watch, billed_client in breakdown}
        _validate_client(watch_selection, set(clients.items()) | past_ownerships)
    return watch_selection


def select_report_watches(
    connection: Connection,
    settings: Settings,
    names: Iterable[str] | None = None,
    client: str | None = None,
) -> WatchSelection:
    """Like `select_watches`, but require `names` or `client` if the config has clients.

    Reports are sent to third parties, so one must not include several clients by default.
    """
    watch_selection = select_watches(connection, settings, names, client)
    if not watch_selection.is_unfiltered:
        return watch_selection
    if any(watch.client for watch in settings.watch):
        raise InputError("this config has clients, so a report needs --client or --watch")
    return WatchSelection(watches=tuple(settings.watches), is_explicit=True)


def reject_previous_client_data(
    connection: Connection,
    settings: Settings,
    watch_selection: WatchSelection,
    time_range: TimeRange,
) -> None:
    """Raise `InputError` if a selected watch has a previous client's data in `time_range`.

    Explicitly named watches are not checked.
    """
    if watch_selection.client is None or watch_selection.is_explicit:
        return
    for name, state in watch_store.get_states(connection).items():
        if name in watch_selection.watches and (
            client := find_previous_client(connection, settings, state, time_range)
        ):
            raise InputError(
                f"for part of this period, {name} was a watch of the client {client!r}. "
                "Start the report later, or name its watches with --watch to include that time."
            )


def find_previous_client(
    connection: Connection, settings: Settings, state: WatchState, time_range: TimeRange
) -> str | None:
    """Return another client that the watch of `state` belonged to during `time_range`, if any.

    This applies only if its query also changed, which suggests that the name was reused for an
    unrelated watch.
    """
    watch = settings.watches.get(state.watch)
    has_pending_change = watch is not None and get_definition(watch) != state.definition
    if not has_pending_change and state.started_at <= time_range.start:
        return None
    zone = settings.timezone
    # A post is billed when it is read, which for a lookback or a backfill is after its period.
    billing_range = TimeRange(get_hour_start(time_range.start, zone), ALL_TIME.end)
    breakdown = statement.get_breakdown(
        connection, billing_range, ["client"], zone, watch=state.watch
    )
    current_client = watch.client if watch else state.client
    return next((client for (client,) in breakdown if client not in ("", current_client)), None)


def get_clients_by_watch(connection: Connection, settings: Settings) -> dict[str, str]:
    """Return the client of each stored or configured watch, or "" if it has none."""
    stored_clients = {
        name: state.client for name, state in watch_store.get_states(connection).items()
    }
    return stored_clients | {watch.name: watch.client or "" for watch in settings.watch}


def matches_name_search(settings: Settings, watch: str, name_search: str) -> bool:
    """Return whether the name or title of `watch` contains `name_search`, ignoring case."""
    search_text = name_search.strip().casefold()
    return any(search_text in text.casefold() for text in (watch, settings.get_watch_title(watch)))


def _build_selection(
    clients: dict[str, str], names: Iterable[str] | None, client: str | None
) -> WatchSelection:
    # An unset shell variable gives "", which must not select every client.
    if client == "":
        raise InputError("the client's name is empty")
    if names is None:
        watches = tuple(name for name, owner in clients.items() if client in (None, owner))
        return WatchSelection(watches=watches, client=client)
    watches = tuple(dict.fromkeys(names))
    for name in watches:
        if name not in clients:
            raise InputError(f"there is no watch named {name!r}{format_suggestion(name, clients)}")
    return WatchSelection(watches=watches, client=client, is_explicit=True)


def _validate_client(watch_selection: WatchSelection, ownerships: set[tuple[str, str]]) -> None:
    """Raise `InputError` unless `ownerships` pairs every selected watch with the client."""
    if watch_selection.client is None:
        return
    clients = {client for _, client in ownerships}
    if watch_selection.client not in clients:
        client_names = sorted(clients - {""})
        hint = format_suggestion(watch_selection.client, client_names)
        if not hint and 0 < len(client_names) <= _MAX_HINT_CLIENT_COUNT:
            hint = f"; the clients are {', '.join(client_names)}"
        raise InputError(f"no watch has the client {watch_selection.client!r}{hint}")
    for name in watch_selection.watches:
        if (name, watch_selection.client) not in ownerships:
            raise InputError(
                f"the watch {name!r} does not belong to the client {watch_selection.client!r}"
            )
