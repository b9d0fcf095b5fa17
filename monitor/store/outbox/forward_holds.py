"""Holds that delay the forwarding of a watch while a poll reads further pages.

Pages arrive newest first, so forwarding each one at once would reverse the order of the posts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from monitor.store.db.events import Event, publish_event
from monitor.store.ingest.source import Source
from monitor.store.state.stored_values import StoredValue

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class _Hold:
    started_at: float
    terms: frozenset[str]  # of the watch's sources whose polls are in progress

    def is_active(self, now: float) -> bool:
        return abs(now - self.started_at) < _TIMEOUT_SECONDS  # the clock may have been set back


_HOLDS: StoredValue[dict[str, _Hold]] = StoredValue("forward_holds", dict[str, _Hold], {})


def hold_sources(tx: Connection, sources: Sequence[Source], now: float) -> None:
    """Hold the watches of `sources`. An existing hold keeps its start, so that it times out."""
    stored = _HOLDS.read(tx)
    holds = dict(stored)
    for source in sources:
        if source.watch.forward or source.watch.alert:
            hold = holds.get(source.watch.name, _Hold(now, frozenset()))
            holds[source.watch.name] = replace(hold, terms=hold.terms | {source.key.term})
    if holds != stored:
        _HOLDS.write(tx, holds)


def release_sources(tx: Connection, sources: Sequence[Source]) -> None:
    """End the hold of each of `sources`. A watch is released with the last of its sources."""
    stored = _HOLDS.read(tx)
    holds = dict(stored)
    for source in sources:
        hold = holds.pop(source.watch.name, None)
        if hold and (terms := hold.terms - {source.key.term}):
            holds[source.watch.name] = replace(hold, terms=terms)
    if holds != stored:
        _HOLDS.write(tx, holds)
        publish_event(tx, Event.MATCHES_READY)


def get_held_watches(connection: Connection, now: float) -> set[str]:
    return {watch for watch, hold in _HOLDS.read(connection).items() if hold.is_active(now)}


def delete_expired_hold(tx: Connection, watch: str, now: float) -> None:
    """Delete any expired hold of `watch`, so that its next poll can hold it again."""
    holds = dict(_HOLDS.read(tx))
    hold = holds.pop(watch, None)
    if hold and not hold.is_active(now):
        _HOLDS.write(tx, holds)
