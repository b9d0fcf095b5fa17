"""The attribution queue: posts from batched searches, with the sources that each may match."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, delete, func, select, update

from monitor.post import get_min_id_at
from monitor.store import tables
from monitor.store.db.database import insert_missing_rows
from monitor.store.db.events import Event, publish_event
from monitor.store.db.query_cache import fetch_cached
from monitor.store.ingest.source import SourceKey
from monitor.times import TimeRange


@dataclass
class CandidateSet:
    """The unresolved candidate sources of one post."""

    # For each candidate, whether the post came from a live poll and not from a backfill.
    live_by_source: dict[SourceKey, bool] = field(default_factory=dict)
    # Whether the post is known to match another source, so that it may match no candidate.
    has_known_owner: bool = False


_MAX_ROWS = 20_000  # for one query
_columns = tables.candidates.c
_SELECT_FIRST_DUE_TIME = select(func.min(_columns.due_at)).where(_columns.is_resolved.is_(False))
_SELECT_DUE = (
    select(tables.candidates)
    .where(_columns.is_resolved.is_(False), _columns.due_at <= bindparam("now"))
    .order_by(_columns.post_id, _columns.watch, _columns.term)
    .limit(_MAX_ROWS)
)
_UPDATE_BY_POST = update(tables.candidates).where(_columns.post_id == bindparam("key_post_id"))
_MARK_RESOLVED = _UPDATE_BY_POST.where(
    _columns.watch.in_(bindparam("watches", expanding=True))
).values(is_resolved=True)
_SELECT_MATCHED_POSTS = (
    select(tables.matches.c.post_id, tables.posts.c.author, tables.matches.c.watch)
    .join(tables.posts, tables.posts.c.id == tables.matches.c.post_id)
    .where(
        tables.matches.c.watch.in_(bindparam("watches", expanding=True)),
        tables.matches.c.post_id >= bindparam("min_id"),
        tables.matches.c.post_id < bindparam("end_id"),
    )
)
_SELECT_BY_AUTHORS = _SELECT_MATCHED_POSTS.where(
    func.lower(tables.posts.c.author).in_(bindparam("handles", expanding=True))
)
_SELECT_LOOKUPS = select(*_columns["post_id", "watch", "term"]).where(
    _columns.post_id >= bindparam("min_id"), _columns.post_id < bindparam("end_id")
)
_SELECT_MATCHED_WATCHES = select(tables.matches.c.watch).where(
    tables.matches.c.post_id == bindparam("post_id")
)


def enqueue_candidates(
    tx: Connection, post_id: int, keys: Iterable[SourceKey], *, is_live: bool, has_known_owner: bool
) -> None:
    """Queue a lookup of `post_id` for each source in `keys` that has not had one."""
    values = {
        "post_id": post_id,
        "is_live": is_live,
        "has_known_owner": has_known_owner,
        "due_at": 0,
        "is_resolved": False,
    }
    insert_missing_rows(tx, tables.candidates, [key._asdict() | values for key in keys])
    publish_event(tx, Event.CANDIDATES_QUEUED)


def get_matched_watches(connection: Connection, post_id: int) -> set[str]:
    return set(connection.scalars(_SELECT_MATCHED_WATCHES, {"post_id": post_id}))


def get_due_candidates(connection: Connection, now: float) -> dict[int, CandidateSet]:
    """Return the candidates whose lookup is due at `now`, by post ID, oldest first."""
    [(first_due_at,)] = fetch_cached(connection, _SELECT_FIRST_DUE_TIME)
    if first_due_at is None or first_due_at > now:
        return {}
    rows = connection.execute(_SELECT_DUE, {"now": int(now)}).all()
    sets_by_post: dict[int, CandidateSet] = {}
    for row in rows:
        candidate_set = sets_by_post.setdefault(row.post_id, CandidateSet(has_known_owner=True))
        candidate_set.live_by_source[SourceKey(row.watch, row.term)] = row.is_live
        candidate_set.has_known_owner &= row.has_known_owner
    if len(rows) == _MAX_ROWS:
        sets_by_post.popitem()  # the limit may have truncated the last set
    return sets_by_post


def mark_resolved(tx: Connection, post_id: int, keys: Collection[SourceKey]) -> None:
    watches = list({key.watch for key in keys})
    tx.execute(_MARK_RESOLVED, {"key_post_id": post_id, "watches": watches})


def postpone_lookup(tx: Connection, post_id: int, until: float) -> None:
    tx.execute(_UPDATE_BY_POST, {"key_post_id": post_id, "due_at": int(until)})


def prune_resolved(tx: Connection, before: int) -> None:
    """Delete the resolved candidates of posts that were created before `before`."""
    is_old = _columns.post_id < get_min_id_at(before)
    tx.execute(delete(tables.candidates).where(_columns.is_resolved.is_(True), is_old))


def list_lookups(connection: Connection, time_range: TimeRange) -> set[tuple[int, SourceKey]]:
    """Return the post id and the source of each pending or resolved lookup in `time_range`."""
    min_id, end_id = map(get_min_id_at, time_range)
    rows = connection.execute(_SELECT_LOOKUPS, {"min_id": min_id, "end_id": end_id})
    return {(post_id, SourceKey(watch, term)) for post_id, watch, term in rows}


def list_matched_posts(
    connection: Connection, watches: Iterable[str], handles: Collection[str], time_range: TimeRange
) -> dict[int, tuple[str, set[str]]]:
    """Return, by post id, the author and which of `watches` have matched it, within `time_range`.

    If `handles` is not empty, only their posts are listed.
    """
    parameters = {
        "watches": list(watches),
        "min_id": get_min_id_at(time_range.start),
        "end_id": get_min_id_at(time_range.end),
    }
    if handles:
        result = connection.execute(_SELECT_BY_AUTHORS, parameters | {"handles": list(handles)})
    else:
        result = connection.execute(_SELECT_MATCHED_POSTS, parameters)
    matched_posts: dict[int, tuple[str, set[str]]] = {}
    for post_id, author, watch in result:
        matched_posts.setdefault(post_id, (author, set()))[1].add(watch)
    return matched_posts
