"""The transactional outbox: a notice commits with the change that caused it, and is sent later."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from textwrap import indent

import structlog
from pydantic import TypeAdapter

from monitor.config.settings import Settings
from monitor.notify import formatting
from monitor.notify.notice import Notice
from monitor.notify.routing import route_notice
from monitor.post import Post
from monitor.store.db.database import Connection
from monitor.store.outbox import forward_store, notice_store
from monitor.store.outbox.notice_store import StoredNotice
from monitor.store.pipeline.label_store import PostLabels

log = structlog.get_logger()
MAX_BACKLOG_POST_COUNT = 120  # older posts are only counted, so that no backlog floods a channel
_NOTICE_ADAPTER = TypeAdapter(Notice)
_COLUMNS = {"kind", "title", "body", "watch", "client", "incident", "state"}


@dataclass(frozen=True)
class PendingNotice:
    id: int
    created_at: int
    notice: Notice
    sent_post_count: int = 0  # the leading forwarded posts that the recipient already has

    @property
    def unsent_posts(self) -> tuple[Post, ...]:
        return self.notice.posts[self.sent_post_count :] if self.notice.has_forwarded_posts else ()

    @property
    def unreported_count(self) -> int:
        """The number of omitted posts that no message has reported yet."""
        return 0 if self.sent_post_count else self.notice.counts.get("left_out", 0)


class Outbox:
    def __init__(self, settings: Settings, now: Callable[[], float]) -> None:
        self._settings = settings
        self._now = now
        self.zone = settings.timezone

    def enqueue_notice(
        self, tx: Connection, notice: Notice, *, excluded_destination: str = ""
    ) -> None:
        """Store `notice` in `tx` for each routed destination except `excluded_destination`."""
        earlier_notices = (
            notice_store.list_for_incident(tx, notice.incident) if notice.is_resolution else []
        )
        notice = self._assign_client(notice, earlier_notices)
        names = route_notice(self._settings, notice)
        notified = {name for stored in earlier_notices for name in stored.routed_to}
        if notified:
            # Resolve an incident at the destinations that opened it, even if routing changed.
            if missing := notified - self._settings.notify.keys():  # they may have been renamed
                notified = (notified - missing).union(names)
            notice = replace(notice, destinations=tuple(sorted(notified)))
            names = route_notice(self._settings, notice)
        self._store_notice(tx, notice, [name for name in names if name != excluded_destination])

    def enqueue_posts(
        self,
        tx: Connection,
        watch: str,
        posts: Sequence[Post],
        *,
        post_labels: Mapping[int, PostLabels] = frozendict(),
        omitted_count: int = 0,
        alert: str = "",
        destinations: tuple[str, ...] | None = None,
    ) -> None:
        """Queue `posts`, oldest first, for each routed destination that has not had them.

        A post and its reposts count as the same post.
        """
        template = Notice(
            "posts",
            "",
            "",
            watch,
            alert=alert,
            destinations=destinations,
            post_labels=dict(post_labels),
        )
        template = self._assign_client(template, [])
        posts_by_original: dict[int, Post] = {}
        for post in sorted(posts, key=lambda post: post.id):
            posts_by_original.setdefault(_get_original_id(post), post)
        names = route_notice(self._settings, template)
        if not names:
            notice = _build_posts_notice(template, list(posts_by_original.values()), omitted_count)
            self._store_notice(tx, notice, [])
        names_by_ids: dict[tuple[int, ...], list[str]] = {}
        for name in names:
            forwarded_ids = forward_store.find_forwarded_ids(tx, name, list(posts_by_original))
            if new_ids := tuple(key for key in posts_by_original if key not in forwarded_ids):
                names_by_ids.setdefault(new_ids, []).append(name)
        for new_ids, destination_names in names_by_ids.items():
            new_posts = [posts_by_original[original_id] for original_id in new_ids]
            notice = _build_posts_notice(template, new_posts, omitted_count)
            self._store_notice(tx, notice, destination_names)
            original_ids = [_get_original_id(post) for post in notice.posts]
            forward_store.record_forwarded(tx, destination_names, original_ids, int(self._now()))

    def _assign_client(self, notice: Notice, earlier_notices: Sequence[StoredNotice]) -> Notice:
        if notice.client:
            return notice
        if earlier_notices:  # the watch may have been removed or reassigned since
            return replace(notice, client=earlier_notices[-1].client)
        watch = self._settings.watches.get(notice.watch)
        return replace(notice, client=watch.client or "") if watch else notice

    def _store_notice(self, tx: Connection, notice: Notice, names: list[str]) -> None:
        notice_store.insert_notice(tx, _serialize_notice(notice, int(self._now()), names))
        if names:
            log.info(notice.title, to=", ".join(names))
        else:
            log.info(f"{notice.title}\n{indent(notice.body, '    ')}")


def list_pending_notices(
    connection: Connection, destination: str, recipient: str, excluded_kinds: Collection[str] = ()
) -> list[PendingNotice]:
    """Return the notices that `recipient` of `destination` has not received, oldest first."""
    return [
        PendingNotice(notice_id, stored.created_at, _deserialize_notice(stored), sent_post_count)
        for notice_id, stored, sent_post_count in notice_store.list_pending(
            connection, destination, recipient, excluded_kinds
        )
    ]


def _get_original_id(post: Post) -> int:
    return post.reposted_id or post.id


def _build_posts_notice(template: Notice, posts: Sequence[Post], omitted_count: int) -> Notice:
    included = posts[-MAX_BACKLOG_POST_COUNT:]
    return formatting.build_posts_notice(
        template, included, omitted_count + len(posts) - len(included)
    )


def _serialize_notice(notice: Notice, created_at: int, routed_to: list[str]) -> StoredNotice:
    notice = replace(notice, posts=tuple(replace(post, raw=b"") for post in notice.posts))
    return StoredNotice(
        created_at=created_at,
        kind=notice.kind,
        title=notice.title,
        body=notice.body,
        watch=notice.watch,
        client=notice.client,
        incident=notice.incident,
        state=notice.state,
        routed_to=routed_to,
        details=_NOTICE_ADAPTER.dump_python(notice, mode="json", exclude=_COLUMNS),
    )


def _deserialize_notice(stored: StoredNotice) -> Notice:
    columns = {name: getattr(stored, name) for name in _COLUMNS}
    return _NOTICE_ADAPTER.validate_python(stored.details | columns)
