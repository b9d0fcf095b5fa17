"""Topics. A topic is a set of terms whose use by distinct authors has risen sharply."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, delete, exists, func, insert, select, update

from monitor.post import MAX_POST_ID, get_creation_time, get_min_id_at
from monitor.store.db.query_cache import fetch_cached
from monitor.store.pipeline.offset_store import Consumer, select_offset
from monitor.store.tables.archive import matches, posts
from monitor.store.tables.topics import topic_posts, topics
from monitor.store.tables.watch_states import watches as watch_states
from monitor.times import MINUTE, TimeRange

BUCKET_SECONDS = 5 * MINUTE
MAX_TOPICS_PER_WATCH = 500
MAX_POSTS_PER_TOPIC = 10_000  # later posts are counted, but not listed


class CandidatePost(NamedTuple):
    """The fields of an unmuted match that topic detection uses."""

    id: int
    created_at: int
    author: str  # lowercase
    text: str
    is_notifiable: bool = True
    is_labelled: bool = False


@dataclass(slots=True, kw_only=True, eq=False)
class Topic:
    id: int | None = None  # None until it is saved
    watch: str = ""
    terms: tuple[str, ...]  # the most significant first
    started_at: int  # when its first post was created
    detected_at: int
    ended_at: int  # one second after its latest post was created
    window_seconds: int  # the window in which it was detected
    author_count: int  # the distinct authors in that window
    baseline_count: float  # the expected authors in that window
    # Posts per `BUCKET_SECONDS` from `started_at`. Retention does not change them.
    bucket_counts: list[int] = field(default_factory=list)
    is_pending: bool = False  # whether it has yet to be named in a notice
    is_ended: bool = False

    @property
    def time_range(self) -> TimeRange:
        return TimeRange(self.started_at, self.ended_at)

    @property
    def post_count(self) -> int:
        return sum(self.bucket_counts)

    @property
    def title(self) -> str:
        return ", ".join(self.terms)


_columns = topics.c
_match = matches.c
_SELECT_OPEN = select(topics).where(~_columns.is_ended).order_by(_columns.id)
_SELECT_WATCHES_WITH_NEW_MATCHES = select(watch_states.c.watch).where(
    exists().where(
        _match.watch == watch_states.c.watch,
        _match.id > select_offset(Consumer.TOPICS, watch_states.c.watch),
    )
)
# With `+ 0`, the planner follows the index on match ids.
_SELECT_NEW_POST_IDS = select(_match.post_id).where(
    _match.watch == bindparam("name"),
    _match.id > select_offset(Consumer.TOPICS, bindparam("name")),
    _match.id <= bindparam("max_match_id"),
    _match.post_id + 0 >= bindparam("min_post_id", type_=_match.post_id.type),
    _match.is_notifiable,
)
_SELECT_CANDIDATE_POSTS = (
    select(*posts.c["id", "author", "text"], *_match["is_notifiable", "is_relevant"])
    .join_from(matches, posts, posts.c.id == _match.post_id)
    .where(
        _match.watch == bindparam("watch"),
        _match.post_id >= bindparam("start_post_id"),
        _match.post_id < bindparam("end_post_id"),
        _match.id + 0 <= bindparam("max_match_id", type_=_match.post_id.type),
        ~_match.is_muted,
    )
    .order_by(_match.post_id.desc())
    .limit(bindparam("limit"))
)


def get_topic(connection: Connection, topic_id: int) -> Topic | None:
    return next(iter(_load_topics(connection, select(topics).filter_by(id=topic_id))), None)


def list_topics(
    connection: Connection,
    watches: Sequence[str] | None,
    time_range: TimeRange,
    limit: int | None = None,
    before_id: int | None = None,
) -> list[Topic]:
    """Return the topics of `watches` (None for all) that overlap `time_range`, highest id first."""
    query = select(topics).where(
        _columns.started_at < time_range.end, _columns.ended_at > time_range.start
    )
    if watches is not None:
        query = query.where(_columns.watch.in_(watches))
    if before_id is not None:
        query = query.where(_columns.id < before_id)
    return _load_topics(connection, query.order_by(_columns.id.desc()).limit(limit))


def list_open(connection: Connection) -> list[Topic]:
    return [Topic(**row._asdict()) for row in fetch_cached(connection, _SELECT_OPEN)]


def list_current(connection: Connection, watch: str, since: int) -> list[Topic]:
    """Return the topics of `watch` that are open or ended after `since`, lowest id first."""
    is_current = ~_columns.is_ended | (_columns.ended_at > since)
    query = select(topics).filter_by(watch=watch).where(is_current)
    return _load_topics(connection, query.order_by(_columns.id))


def get_latest_detection_times(connection: Connection) -> dict[str, int]:
    """Return when the latest ongoing topic was detected, for each watch that has one."""
    query = select(_columns.watch, func.max(_columns.detected_at)).filter_by(is_ended=False)
    return dict(connection.execute(query.group_by(_columns.watch)).all())


def list_post_ids(connection: Connection, topic: Topic) -> list[int]:
    """Return the ids of the stored posts of `topic`, oldest first."""
    query = select(topic_posts.c.post_id).filter_by(topic_id=topic.id)
    return list(connection.scalars(query.order_by(topic_posts.c.post_id)))


def save_topic(tx: Connection, topic: Topic) -> None:
    """Insert or update `topic`. An insert sets `topic.id`, and deletes the oldest excess topic."""
    values = asdict(topic)
    del values["id"]
    if topic.id is not None:
        tx.execute(update(topics).filter_by(id=topic.id).values(values))
        return
    topic.id = tx.scalar(insert(topics).values(values).returning(_columns.id))
    newest_first = select(_columns.id).filter_by(watch=topic.watch).order_by(_columns.id.desc())
    if excess_ids := tx.scalars(newest_first.offset(MAX_TOPICS_PER_WATCH)).all():
        tx.execute(delete(topic_posts).where(topic_posts.c.topic_id.in_(excess_ids)))
        tx.execute(delete(topics).where(_columns.id.in_(excess_ids)))


def add_posts(tx: Connection, topic: Topic, post_ids: Iterable[int]) -> None:
    """Add the `post_ids` that `topic` lacks, oldest first, up to `MAX_POSTS_PER_TOPIC`."""
    stored_ids = list_post_ids(tx, topic)
    new_ids = sorted(set(post_ids).difference(stored_ids))[: MAX_POSTS_PER_TOPIC - len(stored_ids)]
    if new_ids:
        rows = [{"topic_id": topic.id, "post_id": post_id} for post_id in new_ids]
        tx.execute(insert(topic_posts), rows)


def clear_pending(tx: Connection, named_topics: Iterable[Topic]) -> None:
    """Record that `named_topics` need no further notice."""
    if topic_ids := [topic.id for topic in named_topics if topic.is_pending]:
        tx.execute(update(topics).where(_columns.id.in_(topic_ids)).values(is_pending=False))


def end_topics(tx: Connection, watch: str) -> None:
    tx.execute(update(topics).filter_by(watch=watch).values(is_ended=True, is_pending=False))


def find_watches_with_new_matches(connection: Connection) -> set[str]:
    """Return the watches that have a match after the topic detector's offset."""
    return {row.watch for row in fetch_cached(connection, _SELECT_WATCHES_WITH_NEW_MATCHES)}


def list_new_minutes(connection: Connection, watch: str, since: int, max_match_id: int) -> set[int]:
    """Return the minutes from `since` that have a notifiable match after the detector's offset."""
    parameters = {"name": watch, "max_match_id": max_match_id, "min_post_id": get_min_id_at(since)}
    post_ids = connection.scalars(_SELECT_NEW_POST_IDS, parameters)
    return {get_creation_time(post_id) // MINUTE * MINUTE for post_id in post_ids}


def list_candidate_posts(
    connection: Connection,
    watch: str,
    time_range: TimeRange,
    limit: int,
    max_match_id: int = MAX_POST_ID,
) -> list[CandidatePost]:
    """Return the latest `limit` unmuted posts of `watch` in `time_range`, oldest first."""
    parameters = {
        "watch": watch,
        "start_post_id": get_min_id_at(time_range.start),
        "end_post_id": get_min_id_at(time_range.end),
        "max_match_id": max_match_id,
        "limit": limit,
    }
    rows = connection.execute(_SELECT_CANDIDATE_POSTS, parameters).all()
    return [
        CandidatePost(
            id=post_id,
            created_at=get_creation_time(post_id),
            author=author.lower(),
            text=text,
            is_notifiable=is_notifiable,
            is_labelled=is_relevant is not None,
        )
        for post_id, author, text, is_notifiable, is_relevant in reversed(rows)
    ]


def _load_topics(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[Topic]:
    return [Topic(**row) for row in connection.execute(query).mappings()]
