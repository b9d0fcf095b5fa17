"""Reads and saves the sources of the configured watches."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from sqlalchemy import Connection, Result, Update, bindparam, delete, func, select, update

from monitor.config.settings import Settings, Watch
from monitor.store import tables
from monitor.store.db.database import insert_rows
from monitor.store.db.query_cache import fetch_cached
from monitor.store.ingest import gaps
from monitor.store.ingest.source import ProgressField, Source, SourceKey, group_by_watch

_MAX_KEYS_PER_QUERY = 500  # above this, the whole table is read
_ROWS_PER_FETCH = 500
_VALUE_FIELDS = Source._fields[len(SourceKey._fields) :]

_columns = tables.sources.c
_HAS_KEY = (_columns.watch == bindparam("key_watch")) & (_columns.term == bindparam("key_term"))
_UPDATE_BY_KEY = update(tables.sources).where(_HAS_KEY)
_SELECT_ALL = select(_columns.watch, _columns.term, *(_columns[name] for name in _VALUE_FIELDS))
_SELECT_BY_KEY = _SELECT_ALL.where(_HAS_KEY)
_SELECT_BY_KEYS = _SELECT_ALL.where(
    _columns.watch.in_(bindparam("watches", expanding=True)),
    _columns.term.in_(bindparam("terms", expanding=True)),
)
_SELECT_CHECK_TIMES = select(_columns.watch, func.min(_columns.checked_at)).group_by(_columns.watch)


def create_initial_sources(settings: Settings, now: int) -> list[Source]:
    """Return the configured sources as they would be after a first start at `now`."""
    return [
        Source.create_initial(watch, term, now) for watch in settings.watch for term in watch.terms
    ]


def load_sources(connection: Connection, settings: Settings, now: int) -> list[Source]:
    """Return all sources in config order. One that is not stored yet starts at `now`."""
    stored_sources = _parse_rows(connection.execute(_SELECT_ALL), settings)
    return [
        stored_sources.get((watch.name, term)) or Source.create_initial(watch, term, now)
        for watch in settings.watch
        for term in watch.terms
    ]


def get_sources(
    connection: Connection, settings: Settings, keys: Collection[SourceKey]
) -> list[Source]:
    """Return the sources of `keys` in the same order, omitting any that a reload removed."""
    if len(keys) > _MAX_KEYS_PER_QUERY:
        result = connection.execute(_SELECT_ALL)
    elif len(keys) == 1:  # most polls; an IN list is compiled on each execution
        result = connection.execute(_SELECT_BY_KEY, _to_key_parameters(*keys))
    else:
        watches = list({key.watch for key in keys})
        terms = [key.term for key in keys]
        result = connection.execute(_SELECT_BY_KEYS, {"watches": watches, "terms": terms})
    stored_sources = _parse_rows(result, settings)
    return [stored_sources[key] for key in keys if key in stored_sources]


def save_sources(tx: Connection, sources: Iterable[Source]) -> None:
    if rows := [_to_key_parameters(source.key) | _to_values(source) for source in sources]:
        tx.execute(_UPDATE_BY_KEY, rows)


def update_sources(
    tx: Connection,
    settings: Settings,
    keys: Collection[SourceKey],
    transform: Callable[[Source], Source],
) -> None:
    """Replace each stored source of `keys` with the result of `transform`."""
    if keys:
        save_sources(tx, map(transform, get_sources(tx, settings, keys)))


def advance_progress(
    tx: Connection, keys: Iterable[SourceKey], field: ProgressField, until: int
) -> None:
    """Set `field` to `until` in each source of `keys` where it is earlier."""
    tx.execute(_build_advance(field), [_to_key_parameters(key) | {"until": until} for key in keys])


@cache
def _build_advance(field: ProgressField) -> Update:
    until = bindparam("until", type_=_columns[field].type)
    return _UPDATE_BY_KEY.where(_columns[field] < until).values({field: until})


def advance_cursors(tx: Connection, watch: str, until: int) -> None:
    """Set the cursor to `until` in each source of `watch` where it is earlier."""
    is_earlier = (_columns.watch == watch) & (_columns.cursor < until)
    tx.execute(update(tables.sources).where(is_earlier).values(cursor=until))


def record_lookup(tx: Connection, key: SourceKey, looked_up_at: int, *, is_missing: bool) -> None:
    """Store whether a lookup found that the account or list of `key` does not exist."""
    values = {"looked_up_at": looked_up_at, "is_missing": is_missing}
    tx.execute(_UPDATE_BY_KEY, _to_key_parameters(key) | values)


def register_sources(tx: Connection, settings: Settings, now: int) -> None:
    """Insert each configured watch's new sources, and delete those that it no longer has.

    The sources of a watch that was removed from the config are kept.
    """
    sources_by_watch = group_by_watch(_parse_rows(tx.execute(_SELECT_ALL), settings).values())
    for watch in settings.watch:
        _register_watch(tx, watch, sources_by_watch.get(watch.name, []), now)


def _register_watch(tx: Connection, watch: Watch, old_sources: list[Source], now: int) -> None:
    terms = set(watch.terms)
    kept_terms = {source.term for source in old_sources} & terms
    added = [
        Source.create_initial(watch, term, now) for term in watch.terms if term not in kept_terms
    ]
    is_edit = bool(old_sources) and not kept_terms
    if is_edit:
        added = [_copy_progress(source, old_sources) for source in added]
    insert_rows(tx, tables.sources, [source.key._asdict() | _to_values(source) for source in added])
    removed = [_to_key_parameters(source.key) for source in old_sources if source.term not in terms]
    if removed:
        tx.execute(delete(tables.sources).where(_HAS_KEY), removed)
    # An edited query inherits the gaps of the old one. The gaps of a removed account are deleted.
    orphaned_gaps = [
        gap
        for gap in gaps.list_watch_gaps(tx, watch.name, include_rescans=True)
        if gap.term not in terms
    ]
    if orphaned_gaps:
        new_terms = watch.terms if is_edit or watch.query else []
        unique_gaps = {
            gap.time_range: replace(gap, max_id=0, empty_read_count=0) for gap in orphaned_gaps
        }.values()
        gaps.delete_gaps(tx, orphaned_gaps)
        gaps.insert_gaps(tx, [replace(gap, term=term) for gap in unique_gaps for term in new_terms])


def _copy_progress(source: Source, old_sources: list[Source]) -> Source:
    """Return `source`, rewound to where `old_sources` stopped, so that downtime is collected."""
    cursor = min(source.cursor, *(max(old.cursor, old.read_until) for old in old_sources))
    started_at = min(source.started_at, *(old.checked_at or old.started_at for old in old_sources))
    return source._replace(
        started_at=started_at, cursor=cursor, read_since=cursor, read_until=cursor
    )


def get_first_start_time(connection: Connection) -> int:
    return connection.scalar(select(func.min(_columns.started_at))) or 0


def schedule_immediate_poll(tx: Connection, watches: Iterable[str]) -> None:
    tx.execute(update(tables.sources).where(_columns.watch.in_(list(watches))).values(polled_at=0))


def get_check_times(connection: Connection) -> dict[str, int]:
    """Return the earliest `checked_at` of each watch's sources, which is 0 before a first poll."""
    return dict(fetch_cached(connection, _SELECT_CHECK_TIMES))


def _parse_rows(
    result: Result[*tuple[Any, ...]], settings: Settings
) -> dict[tuple[str, str], Source]:
    """Return the sources of the configured watches in `result`, by key."""
    watches = settings.watches
    return {
        (name, term): Source(watches[name], term, *values)
        for rows in result.partitions(_ROWS_PER_FETCH)
        for name, term, *values in rows
        if name in watches
    }


def _to_key_parameters(key: SourceKey) -> dict[str, object]:
    return {"key_watch": key.watch, "key_term": key.term}


def _to_values(source: Source) -> dict[str, object]:
    return dict(zip(_VALUE_FIELDS, source[len(SourceKey._fields) :], strict=True))
