"""Replaces the backlog after a long outage with one catch-up notice.

Notices that open or resolve an incident are still delivered individually.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import tzinfo

from monitor.notify.notice import Notice
from monitor.notify.outbox import PendingNotice
from monitor.text import format_count
from monitor.times import DAY, MINUTE, format_timestamp

STALE_AFTER_SECONDS = 15 * MINUTE
_MAX_INDIVIDUAL_NOTICES = 5
_MAX_LISTED_NOTICES = 15


def is_catchup_needed(pending: Sequence[PendingNotice], now: float, *, is_failing: bool) -> bool:
    """Unless a delivery `is_failing`, the notices only wait for a rate limit, and may for a day."""
    max_age = STALE_AFTER_SECONDS if is_failing else DAY
    stale_entries = [entry for entry in pending if now - entry.created_at > max_age]
    return len(stale_entries) > _MAX_INDIVIDUAL_NOTICES


def select_missed_notices(
    pending: Sequence[PendingNotice], notified_incidents: Collection[str]
) -> list[PendingNotice]:
    """Return the `pending` notices that the catch-up replaces.

    `notified_incidents` are the incidents for which an earlier notice was delivered.
    """
    latest_by_incident = {
        entry.notice.incident: entry for entry in pending if entry.notice.incident
    }
    individual_ids = {
        entry.id
        for incident, entry in latest_by_incident.items()
        if not entry.notice.is_resolution or incident in notified_incidents
    }
    return [entry for entry in pending if entry.id not in individual_ids]


def add_original_time(entry: PendingNotice, now: float, zone: tzinfo) -> Notice:
    """Return the notice of `entry`. A stale one says when it was due, so that it is not misread."""
    if now - entry.created_at <= STALE_AFTER_SECONDS:
        return entry.notice
    preamble = f"Delayed: this notice is from {format_timestamp(entry.created_at, zone)}."
    return replace(entry.notice, body=f"{preamble}\n{entry.notice.body}")


def build_catchup_notice(missed: Sequence[PendingNotice], client: str, zone: tzinfo) -> Notice:
    listed = missed[-_MAX_LISTED_NOTICES:]
    lines = ["These could not be delivered at the time. Newest first:"]
    lines += [
        f"{format_timestamp(entry.created_at, zone)} {entry.notice.title}"
        for entry in reversed(listed)
    ]
    if len(missed) > len(listed):
        lines.append(f"and {len(missed) - len(listed):,} earlier")
    return Notice(
        kind="summary",
        title=f"Summary: {format_count(len(missed), 'missed notice')}",
        body="\n".join(lines),
        client=client,
        counts={"missed_notices": len(missed)},
    )
