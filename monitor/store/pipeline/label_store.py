"""Each watch's labelling progress, which limits the matches that later stages may process."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Update,
    bindparam,
    case,
    delete,
    func,
    insert,
    select,
    update,
)

from monitor.config.settings import Watch
from monitor.post import get_min_id_at
from monitor.store.archive.classification import UnlabelledReason
from monitor.store.db.database import increment_rows, upsert_rows
from monitor.store.db.events import Event, publish_event
from monitor.store.db.query_cache import fetch_cached
from monitor.store.pipeline import offset_store, watch_store
from monitor.store.pipeline.offset_store import Consumer, select_offset
from monitor.store.tables.archive import matches
from monitor.store.tables.labelling import label_samples, label_states, revisions
from monitor.times import TimeRange


@dataclass(frozen=True, slots=True)
class LabelState:
    watch: str
    labelled_offset: int  # every match up to this id is labelled or permanently skipped
    ready_offset: int  # matches up to this id no longer wait for labels
    waiting_since: int  # when the first match after `ready_offset` was seen, or 0
    requested_at: int  # when the latest labelling round started
    last_match_id: int

    @property
    def has_unlabelled(self) -> bool:
        return self.last_match_id > self.labelled_offset

    @property
    def has_waiting(self) -> bool:
        return self.last_match_id > self.ready_offset


@dataclass(slots=True)
class SampleCounts:
    """Counts of the distinct texts in one minute."""

    classified_count: int = 0
    irrelevant_count: int = 0  # a subset of the classified texts
    skipped_count: int = 0

    @property
    def scale(self) -> float:
        """The number of texts that each classified text represents."""
        return (self.classified_count + self.skipped_count) / max(self.classified_count, 1)

    @property
    def estimated_irrelevant_skipped_count(self) -> int:
        return round(self.skipped_count * self.irrelevant_count / max(self.classified_count, 1))


class PostLabels(NamedTuple):
    sentiment: str = ""
    labels: tuple[str, ...] = ()


class ClassificationCounts(NamedTuple):
    labelled_count: int
    irrelevant_count: int


_CONSUMERS = (Consumer.LABELLER, Consumer.READY)
_state = label_states.c
_sample = label_samples.c
_LAST_MATCH_ID = (
    select(func.coalesce(func.max(matches.c.id), 0))
    .where(matches.c.watch == _state.watch)
    .scalar_subquery()
)
_READY_OFFSET = select_offset(Consumer.READY, _state.watch)
_SELECT_STATES = select(
    label_states,
    select_offset(Consumer.LABELLER, _state.watch).label("labelled_offset"),
    _READY_OFFSET.label("ready_offset"),
    _LAST_MATCH_ID.label("last_match_id"),
)
_SELECT_STATE = _SELECT_STATES.where(_state.watch == bindparam("name"))
_SELECT_REVISIONS = select(revisions)


def get_ready_offset(connection: Connection, watch: Watch) -> int:
    """Return the highest match id of `watch` that spikes, forwarding and summaries may use.

    Matches up to it are labelled, have timed out, or cannot be labelled now. It never decreases.
    """
    state = get_state(connection, watch.name) if watch.is_labelled else None
    return state.ready_offset if state else watch_store.get_last_match_id(connection)


def get_labelled_offset(connection: Connection, watch: Watch) -> int:
    """Like `get_ready_offset`, for consumers that require labels. It stalls if the model fails."""
    state = get_state(connection, watch.name) if watch.is_labelled else None
    return state.labelled_offset if state else watch_store.get_last_match_id(connection)


def get_state(connection: Connection, watch: str) -> LabelState | None:
    row = connection.execute(_SELECT_STATE, {"name": watch}).mappings().first()
    return LabelState(**row) if row else None


def get_states(connection: Connection) -> dict[str, LabelState]:
    rows = [row._asdict() for row in fetch_cached(connection, _SELECT_STATES)]
    return {row["watch"]: LabelState(**row) for row in rows}


def register_watches(tx: Connection, labelled_watches: Collection[str]) -> None:
    """Keep a state for exactly `labelled_watches`. A new one starts at the next match."""
    stored_watches = get_states(tx).keys()
    for watch in stored_watches - labelled_watches:
        tx.execute(delete(label_states).filter_by(watch=watch))
        for consumer in _CONSUMERS:
            offset_store.delete_offset(tx, consumer, watch)
    last_match_id = watch_store.get_last_match_id(tx)
    for watch in set(labelled_watches) - stored_watches:
        tx.execute(insert(label_states), {"watch": watch, "waiting_since": 0, "requested_at": 0})
        for consumer in _CONSUMERS:
            offset_store.set_offset(tx, consumer, watch, last_match_id)


def find_notifiable_ids(
    connection: Connection, watch: str, after_match_id: int, max_match_id: int
) -> set[int]:
    """Return the ids of the notifiable matches in (`after_match_id`, `max_match_id`]."""
    query = select(matches.c.id).where(
        matches.c.watch == watch,
        matches.c.id.between(after_match_id + 1, max_match_id),
        matches.c.is_notifiable,
    )
    return set(connection.scalars(query))


def count_classifications(
    connection: Connection, watch: str, time_range: TimeRange
) -> ClassificationCounts:
    """Count the labelled and the irrelevant posts of `watch` created in `time_range`."""
    query = select(
        func.count(matches.c.is_relevant), func.count().filter(matches.c.is_relevant.is_(False))
    ).where(
        matches.c.watch == watch,
        matches.c.post_id >= get_min_id_at(time_range.start),
        matches.c.post_id < get_min_id_at(time_range.end),
    )
    return ClassificationCounts(*connection.execute(query).one())


def get_match_labels(
    connection: Connection, watch: str, post_ids: Collection[int]
) -> dict[int, PostLabels]:
    """Return the labels of each of `post_ids` that is labelled for `watch`."""
    query = select(*matches.c["post_id", "sentiment", "labels"]).where(
        matches.c.watch == watch, matches.c.post_id.in_(post_ids), matches.c.sentiment != ""
    )
    return {row.post_id: PostLabels(row.sentiment, row.labels) for row in connection.execute(query)}


def mark_requested(tx: Connection, watch: str, requested_at: int) -> None:
    tx.execute(_build_update(watch).values(requested_at=requested_at))


def mark_labelled(tx: Connection, watch: str, match_id: int, *, waiting_since: int) -> None:
    """Record that matches up to `match_id` are labelled. `waiting_since` applies to later ones."""
    offset_store.advance_offset(tx, Consumer.LABELLER, watch, match_id)
    publish_event(tx, Event.MATCHES_READY)
    release_matches(tx, watch, match_id)
    start_wait(tx, watch, waiting_since)


def start_wait(tx: Connection, watch: str, waiting_since: int) -> None:
    """Set `waiting_since` if it is unset and a match is waiting for labels."""
    statement = _build_update(watch).where(
        _LAST_MATCH_ID > _READY_OFFSET, _state.waiting_since == 0
    )
    tx.execute(statement.values(waiting_since=waiting_since))


def release_matches(tx: Connection, watch: str, match_id: int) -> None:
    """Mark the matches up to `match_id` as ready, whether or not they are labelled."""
    if offset_store.advance_offset(tx, Consumer.READY, watch, match_id):
        tx.execute(_build_update(watch).values(waiting_since=0))
        publish_event(tx, Event.MATCHES_READY)


def set_unlabelled_reason(
    tx: Connection, match_ids: Collection[int], reason: UnlabelledReason
) -> None:
    """Store `reason` for those of `match_ids` that have no classification."""
    if match_ids:
        _update_unlabelled_reason(tx, matches.c.id.in_(match_ids), reason)


def set_pending_reason(
    tx: Connection, watch: str, after_match_id: int, max_match_id: int, reason: UnlabelledReason
) -> None:
    """Store `reason` for the unlabelled matches in (`after_match_id`, `max_match_id`]."""
    is_in_range = matches.c.id.between(after_match_id + 1, max_match_id)
    _update_unlabelled_reason(tx, (matches.c.watch == watch) & is_in_range, reason)


def record_revision(tx: Connection, watch: str, match_id: int) -> None:
    """Record that counts which include `match_id` or later matches are stale."""
    first_match_id = min(match_id, get_revisions(tx).get(watch, match_id))
    upsert_rows(tx, revisions, [{"watch": watch, "match_id": first_match_id}])


def get_revisions(connection: Connection) -> dict[str, int]:
    """Return each watch's first match id whose classification or mute changed once ready."""
    return {row.watch: row.match_id for row in fetch_cached(connection, _SELECT_REVISIONS)}


def pop_revisions(tx: Connection) -> dict[str, int]:
    match_id_by_watch = get_revisions(tx)
    tx.execute(delete(revisions))
    return match_id_by_watch


def add_samples(tx: Connection, watch: str, by_minute: Mapping[int, SampleCounts]) -> None:
    rows = [
        {"watch": watch, "minute": minute} | asdict(counts) for minute, counts in by_minute.items()
    ]
    increment_rows(tx, label_samples, rows)


def get_sampled_minutes(
    connection: Connection, watch: str, time_range: TimeRange
) -> dict[int, SampleCounts]:
    """Return the counts of the minutes in `time_range` in which only a sample was labelled."""
    query = select(
        *_sample["minute", "classified_count", "irrelevant_count", "skipped_count"]
    ).where(
        _sample.watch == watch,
        _sample.minute >= time_range.start,
        _sample.minute < time_range.end,
        _sample.skipped_count > 0,
    )
    return {minute: SampleCounts(*counts) for minute, *counts in connection.execute(query)}


def delete_samples(tx: Connection, watch: str, time_range: TimeRange) -> None:
    """Delete the sample counts in `time_range`, after its skipped posts have been labelled."""
    is_in_range = (_sample.minute >= time_range.start) & (_sample.minute < time_range.end)
    tx.execute(delete(label_samples).where(_sample.watch == watch, is_in_range))


def delete_unsampled_minutes(tx: Connection, watch: str, before: int) -> None:
    """Delete the counts of minutes before `before` in which no text was skipped.

    Those counts are needed only while more posts of the minute may arrive.
    """
    is_obsolete = (_sample.minute < before) & (_sample.skipped_count == 0)
    tx.execute(delete(label_samples).where(_sample.watch == watch, is_obsolete))


def _update_unlabelled_reason(
    tx: Connection, condition: ColumnElement[bool], reason: UnlabelledReason
) -> None:
    value = case(
        (matches.c.matches_mute, UnlabelledReason.MUTED.value),
        (matches.c.is_superseded, UnlabelledReason.SUPERSEDED.value),
        else_=reason.value,
    )
    statement = update(matches).where(
        condition, matches.c.is_relevant.is_(None), matches.c.unlabelled_reason != value
    )
    tx.execute(statement.values(unlabelled_reason=value))


def _build_update(watch: str) -> Update:
    return update(label_states).filter_by(watch=watch)
