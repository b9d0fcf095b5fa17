"""Stored summaries. The field names of these dataclasses are public JSON keys."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Connection, Select, bindparam, func, insert, select

from monitor.store.pipeline.digest_store import DigestKey
from monitor.store.tables.reporting import summaries
from monitor.text import format_count
from monitor.times import TimeRange, format_iso


@dataclass(frozen=True)
class Theme:
    text: str
    links: list[str]
    posts: int | None = None  # its size; None in a plain list, or if it cites no post
    estimated: bool = False  # whether `posts` is extrapolated from a sample

    @property
    def size_text(self) -> str:
        if self.posts is None:
            return ""
        return f"{'an estimated ' if self.estimated else ''}{format_count(self.posts, 'post')}"


@dataclass(frozen=True)
class SummaryContent:
    headline: str
    themes: list[Theme] = field(default_factory=list)
    tone: str = ""
    change: str = ""


@dataclass(frozen=True)
class Summary:
    watch: str  # empty for a digest across watches
    created: int
    posts: int
    posts_read: int
    model: str  # empty for a plain list of top posts, which no model generated
    content: SummaryContent
    since: int | None = None  # the time of the first post; format 0001 did not record it
    until: int | None = None  # one second after the last post
    incident_id: int | None = None  # the spike that it describes
    client: str = ""  # set only for a digest across the watches of one client
    digest: str = ""  # the schedule of a digest: "daily" or "weekly"

    @property
    def subject(self) -> str:
        return self.watch or self.client or "all watches"

    @property
    def period(self) -> TimeRange | None:
        if self.since is None or self.until is None:
            return None
        return TimeRange(self.since, self.until)

    def to_json(self) -> dict[str, Any]:
        timestamps = {"created": self.created, "since": self.since, "until": self.until}
        return asdict(self) | {
            name: format_iso(value) for name, value in timestamps.items() if value is not None
        }


class StoredSummary(NamedTuple):
    id: int  # increases in insertion order
    summary: Summary


_ADAPTER = TypeAdapter(Summary)
_columns = summaries.c
_IS_GENERATED_FOR_WATCH = (_columns.watch == bindparam("watch")) & (_columns.model != "")
# Format 0001 recorded no period, so the creation time is used instead.
_since = func.coalesce(_columns.since, _columns.created)
_until = func.coalesce(_columns.until, _columns.created)
_start = bindparam("start", type_=_columns.created.type)
_end = bindparam("end", type_=_columns.created.type)
# A summary belongs to a time range that contains its midpoint, or that its period contains. One
# that crosses a month boundary thus belongs to the month with most of its period.
_IS_IN_RANGE = (_since + _until).between(2 * _start, 2 * _end - 1) | (
    (_since <= _start) & (_until >= _end)
)
_COUNT_GENERATED = select(func.count()).where(_IS_GENERATED_FOR_WATCH, _IS_IN_RANGE)
_SELECT_LARGEST = (
    select(summaries)
    .where(_IS_GENERATED_FOR_WATCH, _IS_IN_RANGE)
    .order_by(_columns.posts.desc(), _columns.id.desc())
    .limit(bindparam("limit"))
)


def insert_summary(tx: Connection, summary: Summary) -> None:
    tx.execute(insert(summaries), asdict(summary))


def list_newest(
    connection: Connection,
    watches: Sequence[str] | None,
    time_range: TimeRange,
    limit: int,
    before_id: int | None = None,
    *,
    client: str | None = None,
) -> list[StoredSummary]:
    """Return the summaries of `watches` (None for all) for `time_range`, newest first.

    `client` adds that client's digests across watches.
    """
    query = select(summaries).where(_IS_IN_RANGE)
    if watches is not None:
        is_selected = _columns.watch.in_(watches)
        query = query.where(is_selected | (_columns.client == client) if client else is_selected)
    if before_id is not None:
        query = query.where(_columns.id < before_id)
    query = query.order_by(_columns.id.desc()).limit(limit)
    rows = connection.execute(query, time_range._asdict()).mappings()
    return [StoredSummary(row["id"], _ADAPTER.validate_python(dict(row))) for row in rows]


def get_latest_generated(connection: Connection, watch: str) -> Summary | None:
    """Return the latest model-generated summary of `watch`."""
    query = select(summaries).where(_IS_GENERATED_FOR_WATCH)
    query = query.order_by(_columns.created.desc(), _columns.id.desc()).limit(1)
    return next(iter(_load_summaries(connection, query, watch=watch)), None)


def get_latest_digest(connection: Connection, key: DigestKey) -> Summary | None:
    """Return the latest model-generated digest for `key`."""
    query = select(summaries).filter_by(client=key.client, digest=key.schedule)
    query = query.where(_IS_GENERATED_FOR_WATCH).order_by(_columns.id.desc())
    return next(iter(_load_summaries(connection, query.limit(1), watch=key.watch)), None)


def list_largest_generated(
    connection: Connection, watch: str, time_range: TimeRange, limit: int
) -> list[Summary]:
    """Return the model-generated summaries for `time_range` that cover the most posts."""
    return _load_summaries(
        connection, _SELECT_LARGEST, watch=watch, limit=limit, **time_range._asdict()
    )


def count_generated(connection: Connection, watch: str, time_range: TimeRange) -> int:
    return connection.scalar(_COUNT_GENERATED, {"watch": watch, **time_range._asdict()}) or 0


def list_for_incident(connection: Connection, watch: str, incident_id: int) -> list[Summary]:
    """Return the summaries of `incident_id`, oldest first."""
    query = select(summaries).filter_by(watch=watch, incident_id=incident_id)
    return _load_summaries(connection, query.order_by(_columns.created, _columns.id))


def _load_summaries(
    connection: Connection, query: Select[*tuple[Any, ...]], **parameters: object
) -> list[Summary]:
    rows = connection.execute(query, parameters).mappings()
    return [_ADAPTER.validate_python(dict(row)) for row in rows]
