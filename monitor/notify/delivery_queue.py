"""Builds the ordered deliveries for a recipient from its pending notices."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import structlog

from monitor.config.settings import Settings
from monitor.notify import catchup, merging, outbox
from monitor.notify.notice import ROUTINE_KINDS, Notice
from monitor.notify.outbox import PendingNotice
from monitor.notify.routing import is_allowed
from monitor.store.db.database import Database
from monitor.store.outbox import notice_store, receipt_store

log = structlog.get_logger()
type _StreamKey = tuple[str, str, str]  # the client, watch and alert of forwarded posts


@dataclass(frozen=True)
class PendingDelivery:
    """A notice to send, and the stored notices that it was built from, in order."""

    notice: Notice
    entries: Sequence[PendingNotice]


class DeliveryQueue:
    def __init__(self, database: Database, settings: Settings, name: str) -> None:
        self._database = database
        self._name = name
        self._destination = settings.notify[name]
        self._zone = settings.timezone
        self._sequence_numbers = count(1)
        self._last_served: dict[tuple[str, _StreamKey], int] = {}  # by recipient and stream

    def load_deliveries(
        self, recipient: str, now: float, *, urgent_only: bool = False, should_merge: bool = True
    ) -> list[PendingDelivery]:
        """Return the deliveries for `recipient`, in order.

        With `should_merge`, forwarded posts come last, as one delivery for each watch and alert.
        These are served round-robin, so that a busy watch does not delay a quiet one.
        """
        with self._database.read() as connection:
            pending = outbox.list_pending_notices(
                connection, self._name, recipient, ROUTINE_KINDS if urgent_only else ()
            )
            is_failing = recipient in receipt_store.get_failing_recipients(connection, self._name)
        pending = self._apply_routing(pending, now)
        non_post_entries = [entry for entry in pending if not entry.notice.has_forwarded_posts]
        missed = []
        if catchup.is_catchup_needed(non_post_entries, now, is_failing=is_failing):
            missed = self._select_missed(non_post_entries)
        missed_ids = {entry.id for entry in missed}
        deliveries = []
        if missed:
            client = self._destination.client or ""
            notice = catchup.build_catchup_notice(missed, client, self._zone)
            deliveries.append(PendingDelivery(notice, missed))
        streams: dict[_StreamKey, list[PendingNotice]] = defaultdict(list)
        for entry in pending:
            if not entry.notice.has_forwarded_posts:
                if entry.id not in missed_ids:
                    notice = catchup.add_original_time(entry, now, self._zone)
                    deliveries.append(PendingDelivery(notice, [entry]))
            elif should_merge:
                streams[_get_stream_key(entry.notice)].append(entry)
            else:
                deliveries.append(PendingDelivery(*merging.merge_notices([entry], now)))
        for key in sorted(streams, key=lambda key: self._last_served.get((recipient, key), 0)):
            deliveries.append(PendingDelivery(*merging.merge_notices(streams[key], now)))
        return deliveries

    def record_served(self, recipient: str, delivery: PendingDelivery) -> None:
        """Move the watch and alert of the forwarded posts in `delivery` behind the others."""
        self._last_served[recipient, _get_stream_key(delivery.notice)] = next(
            self._sequence_numbers
        )

    def _apply_routing(self, pending: Sequence[PendingNotice], now: float) -> list[PendingNotice]:
        """Return the `pending` notices that the config still allows, and cancel stale others.

        Cancellation is delayed so that a config edit that is soon reverted loses no notice.
        """
        allowed = []
        cancelled_ids = []
        for entry in pending:
            if is_allowed(self._destination, entry.notice):
                allowed.append(entry)
            elif now - entry.created_at > catchup.STALE_AFTER_SECONDS:
                cancelled_ids.append(entry.id)
        if cancelled_ids:
            with self._database.write() as tx:
                notice_store.cancel_deliveries(tx, self._name, cancelled_ids)
            log.warning(
                "cancelled notices that the config no longer allows for the destination",
                destination=self._name,
                notices=len(cancelled_ids),
            )
        return allowed

    def _select_missed(self, pending: Sequence[PendingNotice]) -> list[PendingNotice]:
        incidents = {entry.notice.incident for entry in pending if entry.notice.incident}
        with self._database.read() as connection:
            notified_incidents = notice_store.find_incidents_notified_before(
                connection, incidents, pending[0].id
            )
        return catchup.select_missed_notices(pending, notified_incidents)


def find_independent_delivery(
    first: PendingDelivery, later_deliveries: Sequence[PendingDelivery]
) -> PendingDelivery | None:
    """Return the newest delivery that can precede `first` without reordering an incident."""
    incidents = {first.notice.incident}
    newest = None
    for delivery in later_deliveries:
        if not delivery.notice.incident or delivery.notice.incident not in incidents:
            newest = delivery
        incidents.add(delivery.notice.incident)
    return newest


def _get_stream_key(notice: Notice) -> _StreamKey:
    return (notice.client, notice.watch, notice.alert)
