"""Deletes posts and renames watches. Ledger rows and summaries are never deleted."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from monitor.errors import InputError, TweetwatchError
from monitor.post import get_creation_time, get_min_id_at
from monitor.store import tables
from monitor.store.archive import post_store, rollups
from monitor.store.archive.post_store import CountChange
from monitor.store.archive.rollups import RollupEntry
from monitor.store.db.database import Database
from monitor.store.ingest import audit_state, sources
from monitor.store.maintenance import disk_space, redaction, watch_merge
from monitor.store.pipeline import incident_store, watch_store
from monitor.store.state import authors, forgotten_authors, invalid_responses
from monitor.store.tables.archive import match_changes, matches, posts, raw_posts, search_texts
from monitor.times import ALL_TIME

_BATCH_SIZE = 2000  # posts per transaction; small enough not to starve the daemon of the write lock
_REDACTION_BATCH_SIZE = 50  # each id adds a substring search of every notice


def expire_posts(database: Database, before: int) -> int:
    """Delete the posts created before `before`, and return their number."""
    is_expired = posts.c.id < get_min_id_at(before)
    deleted_count = _delete_in_batches(database, is_expired, _advance_retention)
    if deleted_count:
        disk_space.reclaim_space(database, deleted_count)
    return deleted_count


def forget_author(database: Database, handle: str) -> int:
    """Delete the posts by `handle` and the reposts of them, and return their number.

    They are also subtracted from the minute counts, and redacted from quote posts, plain lists and
    notices. The tombstone is written first, so that a running daemon cannot store them again.
    """
    _delete_invalid_responses(database)
    has_handle = func.lower(posts.c.author) == handle.lower()
    with database.read() as connection:
        author_ids = set(connection.scalars(select(posts.c.author_id).where(has_handle))) - {0}
    with database.write() as tx:
        author_ids.update(authors.delete_author(tx, handle))
        forgotten_authors.add_tombstone(tx, handle, author_ids)
        audit_state.clear_canary_posts(tx, handle)
    # A post can have an earlier handle of the account, or only its id.
    is_by_author = has_handle | posts.c.author_id.in_(author_ids)
    with database.read() as connection:
        stored_handles = connection.scalars(select(func.lower(posts.c.author)).where(is_by_author))
        handles = {handle.lower(), *stored_handles} - {""}
    is_repost = func.lower(posts.c.reposted_author).in_(handles)
    deleted_count = _delete_in_batches(database, is_by_author | is_repost, _decrement_minute_counts)
    for name in handles:
        redaction.redact_quote_posts(database, name)
        with database.write() as tx:
            redaction.redact_author(tx, name)
    return deleted_count


def forget_posts(database: Database, post_ids: Iterable[int]) -> int:
    """Delete and redact `post_ids` as `forget_author` does, and return the number deleted."""
    _delete_invalid_responses(database)
    deleted_count = 0
    for batch in batched(post_ids, _REDACTION_BATCH_SIZE, strict=False):
        with database.write() as tx:  # first, since a deleted post is not reported again
            redaction.redact_posts(tx, batch)
        is_listed = posts.c.id.in_(batch)
        deleted_count += _delete_in_batches(database, is_listed, _decrement_minute_counts)
    return deleted_count


def forget_watch(database: Database, watch: str) -> int:
    """Delete the matches of `watch`, and return their number. Posts of other watches are kept."""
    _delete_invalid_responses(database)
    is_in_watch = matches.c.watch == watch
    select_batch = select(matches.c.post_id).where(is_in_watch).limit(_BATCH_SIZE)
    deleted_count = 0
    while True:
        with database.write() as tx:
            post_ids = tx.scalars(select_batch).all()
            if not post_ids:
                return deleted_count
            entries = _delete_matches(tx, is_in_watch & matches.c.post_id.in_(post_ids))
            _advance_retention(tx, entries)
            sources.advance_cursors(tx, watch, get_creation_time(max(post_ids)) + 1)
            _delete_posts(tx, _find_unmatched_ids(tx, post_ids))
        deleted_count += len(post_ids)


def rename_watch(database: Database, old_name: str, new_name: str, *, merge: bool = False) -> None:
    """Rename a watch in every table that has a `watch` column.

    With `merge`, an existing watch named `new_name` also receives the history of `old_name`.
    """
    if old_name == new_name:
        raise InputError(f"the watch is already named {new_name!r}")
    with database.write() as tx:
        states = watch_store.get_states(tx)
        if new_name in states and not merge:
            raise InputError(
                f"the database already has a watch named {new_name!r}; "
                "to combine the two histories, add --merge"
            )
        _require_no_open_spike(tx, old_name)
        if new_name in states and old_name in states:
            _delete_duplicate_matches(tx, old_name, new_name)
            watch_merge.resolve_conflicts(tx, old_name, new_name)
        for table in tables.metadata.sorted_tables:
            if "watch" in table.c:
                tx.execute(update(table).filter_by(watch=old_name).values(watch=new_name))
        # Budget scopes contain the old name. Missing totals are recomputed from the ledger.
        tx.execute(delete(tables.running_totals))


def _require_no_open_spike(tx: Connection, watch: str) -> None:
    """Raise if `watch` has an announced incident, whose pager key contains the watch's name."""
    open_incidents = incident_store.list_open(tx)
    if any(incident.watch == watch and incident.is_announced for incident in open_incidents):
        raise TweetwatchError(
            f"{watch} has an open spike, which could not be resolved under another name. "
            "Run the daemon until it has sent the Resolved notice. It sends it immediately if you "
            "change the name in the config; after that, rename with --merge."
        )


def _delete_duplicate_matches(tx: Connection, old_name: str, new_name: str) -> None:
    """Delete and uncount the matches of `old_name` whose post also matches `new_name`."""
    other = matches.alias("other").c
    is_duplicate = exists().where(other.watch == new_name, other.post_id == matches.c.post_id)
    query = select(matches.c.id).where(matches.c.watch == old_name, is_duplicate)
    for match_ids in batched(tx.scalars(query).all(), _BATCH_SIZE, strict=False):
        watch_merge.transfer_classifications(tx, match_ids, new_name)
        _decrement_minute_counts(tx, _delete_matches(tx, matches.c.id.in_(match_ids)))


def _delete_invalid_responses(database: Database) -> None:
    """Delete the stored responses, which can contain forgotten posts."""
    with database.write() as tx:
        invalid_responses.delete_responses(tx, ALL_TIME.end)


def _advance_retention(tx: Connection, deleted: Sequence[RollupEntry]) -> None:
    """Move each watch's `retained_since` past `deleted`, which stay in the minute counts."""
    oldest_first = sorted(deleted, key=lambda entry: entry.post_id)
    last_post_ids = {entry.watch: entry.post_id for entry in oldest_first}
    for watch, post_id in last_post_ids.items():
        watch_store.advance_retained_since(tx, watch, post_id)


def _decrement_minute_counts(tx: Connection, deleted: Sequence[RollupEntry]) -> None:
    changes = [
        CountChange(entry.watch, entry.post_id, -1) for entry in deleted if not entry.is_muted
    ]
    post_store.adjust_minute_counts(tx, changes)


def _delete_in_batches(
    database: Database,
    condition: ColumnElement[bool],
    on_matches_deleted: Callable[[Connection, Sequence[RollupEntry]], None],
) -> int:
    """Delete the posts that satisfy `condition` with their matches, and return the post count."""
    select_batch = select(posts.c.id).where(condition).order_by(posts.c.id).limit(_BATCH_SIZE)
    deleted_count = 0
    last_id = -1
    while True:
        with database.read() as connection:
            post_ids = connection.scalars(select_batch.where(posts.c.id > last_id)).all()
        if not post_ids:
            return deleted_count
        with database.write() as tx:
            on_matches_deleted(tx, _delete_matches(tx, matches.c.post_id.in_(post_ids)))
            _delete_posts(tx, post_ids)
        deleted_count += len(post_ids)
        last_id = post_ids[-1]


def _delete_matches(tx: Connection, condition: ColumnElement[bool]) -> list[RollupEntry]:
    """Delete the matches that satisfy `condition`, and return their rollup entries."""
    entries = rollups.load_entries(tx, condition)
    rollups.update_rollups(tx, removed=entries)
    match_ids = select(matches.c.id).where(condition)
    tx.execute(delete(match_changes).where(match_changes.c.match_id.in_(match_ids)))
    tx.execute(delete(matches).where(condition))
    return entries


def _find_unmatched_ids(tx: Connection, post_ids: Sequence[int]) -> Sequence[int]:
    has_match = exists().where(matches.c.post_id == posts.c.id)
    return tx.scalars(select(posts.c.id).where(posts.c.id.in_(post_ids), ~has_match)).all()


def _delete_posts(tx: Connection, post_ids: Sequence[int]) -> None:
    for table in (tables.candidates, tables.topic_posts, raw_posts, search_texts):
        tx.execute(delete(table).where(table.c.post_id.in_(post_ids)))
    tx.execute(delete(posts).where(posts.c.id.in_(post_ids)))
