"""Maintains the data derived from `matches`: facets, quarter and day counts, and watch counters.

Code that inserts, updates or deletes a match must call `update_rollups` in the same transaction.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Delete, Table, bindparam, delete, select, update

from monitor.post import SENTIMENTS, extract_domains, get_creation_time
from monitor.store.db.database import increment_rows, insert_rows
from monitor.store.pipeline.watch_store import build_pending_condition
from monitor.store.tables.archive import day_counts, facets, matches, posts, quarter_counts
from monitor.store.tables.watch_states import watches
from monitor.times import DAY, MINUTE

QUARTER_HOUR = 15 * MINUTE
ALL_LABELS = ""

type Rows = Sequence[Mapping[str, Any]]
type FacetKind = Literal["author", "domain", "label", "sentiment", "irrelevant"]


class MatchStatus(IntEnum):
    COUNTED = 0
    MUTED = 1  # matches the watch's mute or is superseded, and is not irrelevant
    IRRELEVANT = 2


class Facet(NamedTuple):
    kind: FacetKind
    value: str = ""


class RollupEntry(NamedTuple):
    """The fields of a match and its post that the rollups depend on."""

    watch: str
    post_id: int
    author: str
    links: tuple[str, ...]
    is_muted: bool
    is_pending: bool  # whether it counts toward the watch's next summary
    is_relevant: bool | None = None
    sentiment: str = ""
    labels: tuple[str, ...] = ()

    @property
    def status(self) -> MatchStatus:
        if self.is_relevant is False:
            return MatchStatus.IRRELEVANT
        return MatchStatus.MUTED if self.is_muted else MatchStatus.COUNTED


_SELECT_ENTRIES = select(
    *matches.c["watch", "post_id", "is_muted", "is_relevant", "sentiment", "labels"],
    *posts.c["author", "links"],
    build_pending_condition(matches.c.watch).label("is_pending"),
).join_from(matches, posts, posts.c.id == matches.c.post_id)
_UPDATE_WATCH_COUNTERS = (
    update(watches)
    .where(watches.c.watch == bindparam("name"))
    .values(
        total_match_count=watches.c.total_match_count + bindparam("inserted_count"),
        stored_count=watches.c.stored_count + bindparam("stored_delta"),
        pending_count=watches.c.pending_count + bindparam("pending_delta"),
    )
)


def load_entries(connection: Connection, condition: ColumnElement[bool]) -> list[RollupEntry]:
    """Return the entries of the stored matches that satisfy `condition`."""
    rows = connection.execute(_SELECT_ENTRIES.where(condition)).mappings()
    return [RollupEntry(**row) for row in rows]


def update_rollups(
    tx: Connection, *, removed: Sequence[RollupEntry] = (), added: Sequence[RollupEntry] = ()
) -> None:
    """Subtract `removed` from the rollups, then add `added`. An updated match is in both."""
    if facet_rows := _build_facet_rows(removed):
        tx.execute(_build_delete_by_key(facets), facet_rows)
    adjust_counts(tx, quarter_counts, _build_quarter_rows(removed, sign=-1))
    adjust_counts(tx, day_counts, _build_day_rows(removed, sign=-1))
    insert_rows(tx, facets, _build_facet_rows(added))
    increment_rows(tx, quarter_counts, _build_quarter_rows(added, sign=1))
    increment_rows(tx, day_counts, _build_day_rows(added, sign=1))
    if counter_rows := _build_counter_rows(removed, added):
        tx.execute(_UPDATE_WATCH_COUNTERS, counter_rows)


def adjust_counts(tx: Connection, table: Table, rows: Rows) -> None:
    """Add the signed deltas in `rows` to `table`, and delete rows whose `post_count` reaches 0."""
    if rows:
        increment_rows(tx, table, rows)
        tx.execute(_build_delete_by_key(table).where(table.c.post_count <= 0), rows)


@cache
def _build_delete_by_key(table: Table) -> Delete:
    return delete(table).where(*(column == bindparam(column.name) for column in table.primary_key))


def _iter_post_facets(entry: RollupEntry) -> Iterator[Facet]:
    if entry.author:
        yield Facet("author", entry.author.lower())
    for domain in extract_domains(entry.links):
        yield Facet("domain", domain)


def _iter_classification_facets(entry: RollupEntry) -> Iterator[Facet]:
    for label in entry.labels:
        yield Facet("label", label)
    if entry.sentiment:
        yield Facet("sentiment", entry.sentiment)
    if entry.is_relevant is False:
        yield Facet("irrelevant")


def _build_facet_rows(entries: Sequence[RollupEntry]) -> Rows:
    return [
        {
            "kind": facet.kind,
            "value": facet.value,
            "post_id": entry.post_id,
            "watch": entry.watch,
            "is_muted": entry.is_muted,
        }
        for entry in entries
        for facet in (*_iter_post_facets(entry), *_iter_classification_facets(entry))
    ]


def _build_quarter_rows(entries: Sequence[RollupEntry], sign: int) -> Rows:
    deltas: dict[tuple[str, str, int, int], Counter[str]] = defaultdict(Counter)
    for entry in entries:
        quarter = get_creation_time(entry.post_id) // QUARTER_HOUR * QUARTER_HOUR
        for label in (ALL_LABELS, *entry.labels):
            deltas[entry.watch, label, entry.status.value, quarter][entry.sentiment] += sign
    return [
        {
            "watch": watch,
            "label": label,
            "status": status,
            "quarter": quarter,
            "post_count": by_sentiment.total(),
            **{sentiment: by_sentiment[sentiment] for sentiment in SENTIMENTS},
        }
        for (watch, label, status, quarter), by_sentiment in deltas.items()
    ]


def _build_day_rows(entries: Sequence[RollupEntry], sign: int) -> Rows:
    counts = Counter(
        (entry.watch, facet, get_creation_time(entry.post_id) // DAY * DAY)
        for entry in entries
        if not entry.is_muted
        for facet in _iter_post_facets(entry)
    )
    return [
        {"watch": watch, "kind": kind, "day": day, "value": value, "post_count": sign * count}
        for (watch, (kind, value), day), count in counts.items()
    ]


def _build_counter_rows(removed: Sequence[RollupEntry], added: Sequence[RollupEntry]) -> Rows:
    stored_deltas = Counter(entry.watch for entry in added)
    stored_deltas.subtract(entry.watch for entry in removed)
    pending_deltas = Counter(entry.watch for entry in added if entry.is_pending)
    pending_deltas.subtract(entry.watch for entry in removed if entry.is_pending)
    return [
        {
            "name": watch,
            "inserted_count": max(stored_delta, 0),
            "stored_delta": stored_delta,
            "pending_delta": pending_deltas[watch],
        }
        for watch, stored_delta in stored_deltas.items()
        if stored_delta or pending_deltas[watch]
    ]
