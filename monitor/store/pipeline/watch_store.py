"""Per-watch state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Update,
    and_,
    bindparam,
    func,
    insert,
    select,
    update,
)

from monitor.config.settings import Settings, Watch
from monitor.post import ID_EPOCH_MS, SEQUENCE_BITS, get_creation_time, get_min_id_at
from monitor.store.db.query_cache import fetch_cached
from monitor.store.pipeline import alert_store, offset_store, snooze_store
from monitor.store.pipeline.offset_store import Consumer, select_offset
from monitor.store.tables import matches, sources, watches
from monitor.store.tables.reporting import digests
from monitor.times import DAY, MINUTE

_STALE_AFTER_SECONDS = 7 * DAY
_MAX_ADDED_SOURCE_FRACTION = 0.2  # adding more accounts than this invalidates the spike baseline


@dataclass(frozen=True, slots=True)
class SummaryCheckpoint:
    """The position of a watch's latest summary, or of the latest plain list sent instead."""

    match_id: int  # the last match that it covers
    created_at: int
    interval_seconds: int  # the minimum spacing before the next summary
    alerted_at: int  # the time of the latest spike alert or topic that it covers


@dataclass(frozen=True, slots=True)
class WatchState:
    watch: str
    client: str
    definition: str  # a change resets the spike baseline
    started_at: int
    baseline_since: int
    total_match_count: int  # never decreases
    stored_count: int  # decreases when posts are deleted
    pending_count: int  # the matches that count toward the next summary
    snoozed_until: int
    summarized_offset: int  # the last match id that a summary covers
    summarized_at: int
    summarized_interval_seconds: int
    summarized_alerted_at: int
    digested_offset: int  # the last match id when the latest digest was made
    digested_until: int  # the end of that digest's period
    listed_offset: int  # the last match id that a plain list covers, after a model failure
    listed_at: int
    listed_interval_seconds: int
    listed_alerted_at: int
    retained_since: int  # the minute after the last post deleted by retention or `forget --watch`

    @property
    def summary_checkpoint(self) -> SummaryCheckpoint:
        return SummaryCheckpoint(
            match_id=self.summarized_offset,
            created_at=self.summarized_at,
            interval_seconds=self.summarized_interval_seconds,
            alerted_at=self.summarized_alerted_at,
        )

    @property
    def list_checkpoint(self) -> SummaryCheckpoint:
        return SummaryCheckpoint(
            match_id=self.listed_offset,
            created_at=self.listed_at,
            interval_seconds=self.listed_interval_seconds,
            alerted_at=self.listed_alerted_at,
        )


class PendingPosts(NamedTuple):
    """The posts that await a summary."""

    post_count: int
    since: int  # the creation time of the first


def _select_digested_until(watch: ColumnElement[str] | str) -> ColumnElement[int]:
    query = select(func.max(digests.c.covered_until)).where(digests.c.watch == watch)
    return func.coalesce(query.correlate_except(digests).scalar_subquery(), 0)


_columns = watches.c
_SELECT_STATES = select(
    watches,
    select_offset(Consumer.SUMMARY, _columns.watch).label("summarized_offset"),
    select_offset(Consumer.DIGEST, _columns.watch).label("digested_offset"),
    _select_digested_until(_columns.watch).label("digested_until"),
    select_offset(Consumer.LIST, _columns.watch).label("listed_offset"),
    snooze_store.select_snooze("until", _columns.watch).label("snoozed_until"),
)
_SELECT_STATE = _SELECT_STATES.where(_columns.watch == bindparam("name"))
_SELECT_MATCH_COUNTS = select(_columns.watch, _columns.total_match_count)
_SELECT_PENDING_COUNTS = select(_columns.watch, _columns.pending_count)
_SELECT_RETAINED_TIMES = select(_columns.watch, _columns.retained_since).where(
    _columns.retained_since > 0
)
_SELECT_RETAINED_SINCE = select(func.max(_columns.retained_since)).where(
    _columns.watch.in_(bindparam("names", expanding=True))
)
_SELECT_LAST_MATCH_ID = select(func.max(matches.c.id))


def get_states(connection: Connection) -> dict[str, WatchState]:
    rows = [row._asdict() for row in fetch_cached(connection, _SELECT_STATES)]
    return {row["watch"]: WatchState(**row) for row in rows}


def get_state(connection: Connection, watch: str) -> WatchState:
    return WatchState(**connection.execute(_SELECT_STATE, {"name": watch}).mappings().one())


def get_match_counts(connection: Connection) -> dict[str, int]:
    """Return each watch's `total_match_count`, which is much cheaper to load than its state."""
    return dict(fetch_cached(connection, _SELECT_MATCH_COUNTS))


def get_pending_counts(connection: Connection) -> dict[str, int]:
    return dict(fetch_cached(connection, _SELECT_PENDING_COUNTS))


def get_last_match_id(connection: Connection) -> int:
    [(match_id,)] = fetch_cached(connection, _SELECT_LAST_MATCH_ID)
    return match_id or 0


def get_last_watch_match_id(connection: Connection, watch: str, max_match_id: int) -> int:
    """Return the highest match id of `watch` that is at most `max_match_id`, or 0."""
    query = select(func.max(matches.c.id)).where(
        matches.c.watch == watch, matches.c.id <= max_match_id
    )
    return connection.scalar(query) or 0


def build_pending_condition(watch: ColumnElement[str] | str) -> ColumnElement[bool]:
    """Return the condition for a row of `matches` to count toward the next summary of `watch`."""
    is_unsummarized = matches.c.id > select_offset(Consumer.SUMMARY, watch)
    # Pages arrive newest first, so a digested post can have a later match than one that is not.
    end_post_id = (_select_digested_until(watch) * 1000 - ID_EPOCH_MS) * 2**SEQUENCE_BITS
    is_digested = and_(
        matches.c.id <= select_offset(Consumer.DIGEST, watch), matches.c.post_id < end_post_id
    )
    is_counted = matches.c.is_notifiable & ~matches.c.is_superseded
    return and_(matches.c.watch == watch, is_unsummarized, ~is_digested, is_counted)


def find_stale_pending(
    connection: Connection, settings: Settings, now: int
) -> dict[str, PendingPosts]:
    """Return the watches below their summary threshold with a post pending for over a week."""
    states = get_states(connection)
    stale_by_watch = {}
    for watch in settings.watch:
        state = states.get(watch.name)
        summary = watch.summary
        if not (state and summary.enabled and 0 < state.pending_count < summary.threshold):
            continue
        query = select(matches.c.post_id).where(build_pending_condition(watch.name))
        post_id = connection.scalar(query.order_by(matches.c.id).limit(1))
        if post_id is not None and now - get_creation_time(post_id) > _STALE_AFTER_SECONDS:
            stale_by_watch[watch.name] = PendingPosts(
                state.pending_count, since=get_creation_time(post_id)
            )
    return stale_by_watch


def mark_summarized(tx: Connection, watch: str, checkpoint: SummaryCheckpoint) -> None:
    """Save `checkpoint`. Matches inserted while the summary was being generated stay pending."""
    offset_store.set_offset(tx, Consumer.SUMMARY, watch, checkpoint.match_id)
    pending_count = select(func.count()).where(build_pending_condition(watch))
    tx.execute(
        _build_update(watch).values(
            pending_count=pending_count.scalar_subquery(),
            summarized_at=checkpoint.created_at,
            summarized_interval_seconds=checkpoint.interval_seconds,
            summarized_alerted_at=checkpoint.alerted_at,
        )
    )


def mark_digested(tx: Connection, watch: str, covered_until: int, max_match_id: int) -> None:
    """Advance the summary offset to `max_match_id`, or to the first post from `covered_until`."""
    offset_store.set_offset(tx, Consumer.DIGEST, watch, max_match_id)
    query = select(func.min(matches.c.id)).where(
        build_pending_condition(watch), matches.c.post_id >= get_min_id_at(covered_until)
    )
    if first_uncovered_id := tx.scalar(query):
        max_match_id = min(max_match_id, first_uncovered_id - 1)
    checkpoint = get_state(tx, watch).summary_checkpoint
    mark_summarized(tx, watch, replace(checkpoint, match_id=max(checkpoint.match_id, max_match_id)))


def mark_listed(tx: Connection, watch: str, checkpoint: SummaryCheckpoint) -> None:
    offset_store.set_offset(tx, Consumer.LIST, watch, checkpoint.match_id)
    tx.execute(
        _build_update(watch).values(
            listed_at=checkpoint.created_at,
            listed_interval_seconds=checkpoint.interval_seconds,
            listed_alerted_at=checkpoint.alerted_at,
        )
    )


def advance_retained_since(tx: Connection, watch: str, post_id: int) -> None:
    """Record that posts up to `post_id` were deleted, and remain only in the minute counts."""
    next_minute = (get_creation_time(post_id) // MINUTE + 1) * MINUTE
    statement = _build_update(watch).where(_columns.retained_since < next_minute)
    tx.execute(statement.values(retained_since=next_minute))


def get_retained_times(connection: Connection) -> dict[str, int]:
    """Return `retained_since` of each watch that has had a post deleted."""
    return dict(fetch_cached(connection, _SELECT_RETAINED_TIMES))


def get_retained_since(connection: Connection, names: Sequence[str]) -> int:
    """Return the time from which no watch in `names` has had a post deleted, or 0."""
    return connection.scalar(_SELECT_RETAINED_SINCE, {"names": list(names)}) or 0


def snooze_watch(tx: Connection, watch: str, until: int) -> None:
    """Snooze all spike alerts of `watch`. Spike alerts do not use a snooze's start time."""
    snooze_store.save_snooze(tx, watch, until=until, now=0)


def register_watches(tx: Connection, settings: Settings, now: int) -> None:
    """Insert the new watches of `settings`, and update the existing ones and all alerts."""
    states = get_states(tx)
    source_keys = {(row.watch, row.term) for row in tx.execute(select(*sources.c["watch", "term"]))}
    for watch in settings.watch:
        if watch.name in states:
            added_count = sum((watch.name, term) not in source_keys for term in watch.terms)
            _update_watch(tx, watch, states[watch.name], added_count, now)
        else:
            _insert_watch(tx, watch, now)
    alert_store.register_alerts(tx, settings, now, get_last_match_id(tx))


def get_definition(watch: Watch) -> str:
    """Return a string that changes when an edit to `watch` invalidates its spike baseline."""
    definition = watch.query or "accounts"
    if watch.reposts:
        definition += " with reposts"
    if watch.about:
        definition += " if relevant"
    return definition


def _insert_watch(tx: Connection, watch: Watch, now: int) -> None:
    row = {
        "watch": watch.name,
        "client": watch.client or "",
        "definition": get_definition(watch),
        "started_at": now,
        "baseline_since": now - watch.read_age_seconds - watch.lookback,
    }
    tx.execute(insert(watches), row)
    # These rows must exist, or a merge would adopt the other watch's offsets.
    for consumer in (Consumer.SUMMARY, Consumer.LIST):
        offset_store.set_offset(tx, consumer, watch.name, 0)


def _update_watch(
    tx: Connection, watch: Watch, state: WatchState, added_source_count: int, now: int
) -> None:
    statement = _build_update(watch.name)
    definition = get_definition(watch)
    has_many_new_sources = added_source_count > _MAX_ADDED_SOURCE_FRACTION * len(watch.terms)
    if state.definition != definition or has_many_new_sources:
        tx.execute(statement.values(definition=definition, started_at=now, baseline_since=now))
    if state.client != (watch.client or ""):
        tx.execute(statement.values(client=watch.client or ""))


def _build_update(watch: str) -> Update:
    return update(watches).filter_by(watch=watch)
