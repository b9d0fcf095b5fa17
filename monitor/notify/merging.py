"""Merges the waiting notices of one per-post alert, so that their posts share messages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor.notify.catchup import STALE_AFTER_SECONDS
from monitor.notify.notice import Notice
from monitor.notify.outbox import MAX_BACKLOG_POST_COUNT, PendingNotice


def merge_notices(
    pending: Sequence[PendingNotice], now: float
) -> tuple[Notice, list[PendingNotice]]:
    """Return a notice with the unsent posts of `pending`, oldest first, and the entries in it.

    A stale entry that has a full backlog after it is only counted, which bounds the delay of a
    destination that cannot keep up. Such an entry is returned without unsent posts. The notice's
    title and body are set when it is packed into a message.
    """
    backlog = sorted(pending, key=lambda entry: entry.unsent_posts[0].id)
    remaining_count = sum(len(entry.unsent_posts) for entry in backlog)
    entries: list[PendingNotice] = []
    omitted_count = 0
    has_posts = False
    for entry in backlog:
        if has_posts and entry.unreported_count:
            break  # its count belongs in the message that has its first post
        remaining_count -= len(entry.unsent_posts)
        omitted_count += entry.unreported_count
        is_stale = now - entry.created_at > STALE_AFTER_SECONDS
        if not has_posts and is_stale and remaining_count >= MAX_BACKLOG_POST_COUNT:
            omitted_count += len(entry.unsent_posts)
            entries.append(replace(entry, sent_post_count=len(entry.notice.posts)))
        else:
            has_posts = True
            entries.append(entry)
    notice = replace(
        entries[-1].notice,
        counts=entries[-1].notice.counts | {"left_out": omitted_count},
        posts=tuple(post for entry in entries for post in entry.unsent_posts),
        post_labels={
            post_id: labels
            for entry in entries
            for post_id, labels in entry.notice.post_labels.items()
        },
    )
    return notice, entries


def advance_entries(entries: Sequence[PendingNotice], post_count: int) -> Iterator[PendingNotice]:
    """Yield the `entries` that a message of their first `post_count` unsent posts covers."""
    for entry in entries:
        covered_count = min(post_count, len(entry.unsent_posts))
        if entry.unsent_posts and not covered_count:
            return
        post_count -= covered_count
        yield replace(entry, sent_post_count=entry.sent_post_count + covered_count)
