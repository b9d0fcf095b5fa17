"""Confines tool calls to one client. No error names another client or its watches."""

from dataclasses import dataclass

from monitor.errors import InputError
from monitor.times import TimeRange
from monitor.views import watch_selections
from monitor.views.view_context import ViewContext
from monitor.views.watch_selections import WatchSelection
from monitor.web.parameters import WatchQuery


@dataclass(frozen=True)
class ClientScope:
    context: ViewContext
    client: str | None  # None allows every watch

    def select_watches(self) -> WatchSelection:
        with self.context.database.read() as connection:
            try:
                return watch_selections.select_watches(
                    connection, self.context.settings, client=self.client
                )
            except InputError:
                raise InputError(f"no watch has the client {self.client!r}") from None

    def confine_query[Q: WatchQuery](self, query: Q) -> Q:
        """Return `query` limited to the client. Raise `InputError` if it asks for anything else."""
        if self.client is None:
            return query
        if query.client not in (None, self.client):
            raise InputError(f"client: only {self.client!r} is available")
        watches = self.select_watches().watches
        for name in query.watch:
            if name not in watches:
                raise InputError(f"there is no watch {name!r}; choose from {', '.join(watches)}")
        return query.model_copy(update={"client": self.client})

    def require_ownership(self, watches: tuple[str, ...], time_range: TimeRange) -> None:
        """Raise `InputError` if another client used a name in `watches` during `time_range`."""
        watch_selection = WatchSelection(watches, self.client)
        with self.context.database.read() as connection:
            try:
                watch_selections.reject_previous_client_data(
                    connection, self.context.settings, watch_selection, time_range
                )
            except InputError:
                raise InputError(
                    "since: a watch had another owner for part of this period; start later"
                ) from None
