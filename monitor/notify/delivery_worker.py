"""Delivers the notices of one destination to each of its recipients, within its rate limits.

Delivery is at least once: a message is recorded after it is sent, so a crash can repeat it.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property

import structlog

from monitor import telemetry
from monitor.backoff import Backoff
from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.notify.delivery_queue import DeliveryQueue, PendingDelivery, find_independent_delivery
from monitor.notify.errors import (
    DeliveryError,
    DestinationGoneError,
    MessageRejectedError,
    ServiceUnavailableError,
)
from monitor.notify.merging import advance_entries
from monitor.notify.outbox import PendingNotice
from monitor.notify.rate_limiter import RateLimiter
from monitor.notify.recipients import Recipient
from monitor.store.db.database import Connection, Database
from monitor.store.outbox import endpoint_store, notice_store, receipt_store
from monitor.store.state import failures
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import MINUTE
lazy from monitor.notify.sender import Sender  # Apprise is slow to import

log = structlog.get_logger()
PARTIAL_FAILURE_CAUSE = "some_recipients"  # recorded when only some recipients are failing
_BACKOFF = Backoff(initial_seconds=2, max_seconds=2 * MINUTE)
_PROBE_AFTER_SECONDS = 2 * MINUTE
_WAIT_TIMEOUT_SECONDS = 3  # longer than the job's interval, so that no permitted time is missed
_MAX_OVERRUN_SECONDS = MINUTE  # ends a run that never catches up, so that a reload takes effect
_MIN_SLEEP_SECONDS = 0.01
_MAX_SLEEP_SECONDS = 1  # bounds the delay of an urgent notice that is queued meanwhile


class DeliveryWorker:
    def __init__(self, database: Database, settings: Settings, name: str, clock: Clock) -> None:
        self.name = name
        self._database = database
        self._destination = settings.notify[name]
        self._queue = DeliveryQueue(database, settings, name)
        self._clock = clock
        self._failure_key = FailureKey(FailureSubject.DESTINATION, name=name)

    @cached_property
    def _sender(self) -> Sender:
        return Sender(self._destination.url)

    def deliver_pending(self, wait_timeout_seconds: float = _WAIT_TIMEOUT_SECONDS) -> None:
        """Send what the rate limits permit within `wait_timeout_seconds`."""
        with self._database.read() as connection:
            failure_state = failures.get_failure(connection, self._failure_key)
            if failure_state is None and self.name not in notice_store.count_pending(connection):
                return
            gone_ids = endpoint_store.get_gone_endpoints(connection, self.name)
            recipients = [
                recipient
                for recipient in self._sender.recipients
                if self._sender.get_endpoint_id(recipient) not in gone_ids
            ]
            failing_keys: set[str] = set()
            if failure_state and recipients:
                failing_keys = receipt_store.get_failing_recipients(connection, self.name)
        now = self._clock.now()
        if failure_state and failure_state.is_backing_off(_BACKOFF, now):
            recipients = [entry for entry in recipients if entry.key not in failing_keys]
        should_probe = failure_state and now - failure_state.first_failed_at >= _PROBE_AFTER_SECONDS
        probed_keys = failing_keys if should_probe else set()
        errors = self._deliver_in_rounds(recipients, probed_keys, wait_timeout_seconds)
        if errors:
            self._record_failure(errors[-1])
        elif len(recipients) == len(self._sender.recipients):
            # A config edit may have removed the only recipient with incomplete deliveries.
            with self._database.write() as tx:
                self._finalize_deliveries(tx)

    def _deliver_in_rounds(
        self, recipients: Sequence[Recipient], probed_keys: Collection[str], timeout: float
    ) -> list[DeliveryError]:
        """Serve `recipients` round-robin until each is done, fails, or would exceed `timeout`."""
        deadline = self._clock.monotonic() + timeout
        is_congested = False
        errors = []
        while recipients and not self._clock.stop_event.is_set():
            if self._clock.monotonic() > deadline + _MAX_OVERRUN_SECONDS:
                break
            delays = []
            for recipient in recipients:
                try:
                    delay = self._deliver_to_recipient(
                        recipient,
                        should_probe=recipient.key in probed_keys,
                        is_congested=is_congested,
                    )
                except DeliveryError as error:
                    errors.append(error)
                    continue
                if delay is not None and delay <= max(0, deadline - self._clock.monotonic()):
                    delays.append((delay, recipient))
            recipients = [recipient for _, recipient in delays]
            if shortest_delay := min((delay for delay, _ in delays), default=0):
                self._clock.sleep(min(max(shortest_delay, _MIN_SLEEP_SECONDS), _MAX_SLEEP_SECONDS))
                is_congested = True
            probed_keys = ()
        return errors

    def _deliver_to_recipient(
        self, recipient: Recipient, *, should_probe: bool, is_congested: bool
    ) -> float | None:
        """Send messages until the queue must be reloaded.

        Return the seconds until another message is permitted, or None if nothing is pending.
        """
        limiter = self._create_limiter(recipient)
        if urgent_delay := limiter.get_delay(is_urgent=True):
            return urgent_delay if self._has_pending(recipient) else None
        routine_delay = limiter.get_delay(is_urgent=False)
        deliveries = self._queue.load_deliveries(
            recipient.key,
            self._clock.now(),
            urgent_only=routine_delay > 0,
            should_merge=not should_probe,
        )
        if not deliveries:
            return routine_delay if routine_delay and self._has_pending(recipient) else None
        if is_congested:
            deliveries.sort(key=lambda delivery: not delivery.notice.is_urgent)
        while deliveries and not self._clock.stop_event.is_set():
            delivery = deliveries.pop(0)
            if not limiter.try_acquire(is_urgent=delivery.notice.is_urgent):
                break
            try:
                self._send_delivery(delivery, recipient)
            except ServiceUnavailableError, DestinationGoneError:
                raise
            except DeliveryError as error:
                # If a later notice succeeds and this one fails again, this notice is the cause.
                probe = find_independent_delivery(delivery, deliveries)
                if probe is None or not should_probe or not self._try_probe(probe, recipient):
                    raise
                if not self._wait_for_permit(limiter):
                    raise
                self._send_delivery(delivery, recipient, previous_error=error)
                break
            if delivery.notice.has_forwarded_posts:
                self._queue.record_served(recipient.key, delivery)
                break
        return 0

    def _try_probe(self, probe: PendingDelivery, recipient: Recipient) -> bool:
        if self._wait_for_permit(self._create_limiter(recipient)):
            with suppress(DeliveryError):
                return self._send_delivery(probe, recipient)
        return False

    def _wait_for_permit(self, limiter: RateLimiter) -> bool:
        """Acquire an urgent request, after a short wait if necessary."""
        if delay := limiter.get_delay(is_urgent=True):
            self._clock.sleep(min(delay + _MIN_SLEEP_SECONDS, _WAIT_TIMEOUT_SECONDS))
        return limiter.try_acquire(is_urgent=True)

    def _send_delivery(
        self,
        delivery: PendingDelivery,
        recipient: Recipient,
        previous_error: DeliveryError | None = None,
    ) -> bool:
        """Send the next message of `delivery`, and return whether it was accepted.

        Its notices become dead letters if it is rejected, or fails again with `previous_error`.
        """
        message = self._sender.pack_message(delivery.notice)
        limiter = self._create_limiter(recipient)
        rejection_reason = ""
        try:
            self._sender.send_message(message, recipient)
        except DeliveryError as error:
            telemetry.DELIVERIES.labels("failed").inc()
            limiter.record_response(error.retry_after_seconds)
            is_same_error = previous_error is not None and str(error) == str(previous_error)
            if not (isinstance(error, MessageRejectedError) or is_same_error):
                self._mark_failing(delivery.entries[0], recipient, error)
                raise
            log.warning(
                "a notice was rejected, and is now a dead letter",
                destination=self.name,
                error=str(error),
            )
            rejection_reason = str(error)
        else:
            telemetry.DELIVERIES.labels("sent").inc()
            limiter.record_response()
        with self._database.write() as tx:
            for entry in advance_entries(delivery.entries, len(message.posts)):
                receipt_store.record_progress(
                    tx,
                    receipt_store.ReceiptKey(self.name, entry.id, recipient.key),
                    int(self._clock.now()),
                    sent_post_count=entry.sent_post_count,
                    is_done=not entry.unsent_posts,
                    rejection_reason=rejection_reason,
                )
            self._finalize_deliveries(tx)
        return not rejection_reason

    def _mark_failing(
        self, entry: PendingNotice, recipient: Recipient, error: DeliveryError
    ) -> None:
        key = receipt_store.ReceiptKey(self.name, entry.id, recipient.key)
        with self._database.write() as tx:
            receipt_store.mark_failing(tx, key, int(self._clock.now()))
            if isinstance(error, DestinationGoneError):
                endpoint_id = self._sender.get_endpoint_id(recipient)
                endpoint_store.mark_gone(tx, self.name, endpoint_id, str(error))
                self._store_failure(tx, error)  # no later attempt would record it after a crash

    def _has_pending(self, recipient: Recipient) -> bool:
        with self._database.read() as connection:
            return notice_store.has_pending(connection, self.name, recipient.key)

    def _create_limiter(self, recipient: Recipient) -> RateLimiter:
        limits = self._destination.rate_limit
        if limits is None:
            limits = self._sender.get_default_limits(recipient)
        scope = self._sender.get_limit_scope(recipient)
        return RateLimiter(self._database, self._clock, scope, limits)

    def _finalize_deliveries(self, tx: Connection) -> None:
        """Delete deliveries completed for every recipient, and clear a resolved failure."""
        keys = [recipient.key for recipient in self._sender.recipients]
        notice_store.delete_completed_deliveries(tx, self.name, keys)
        is_failing = failures.get_failure(tx, self._failure_key) is not None
        if is_failing and receipt_store.get_failing_recipients(tx, self.name).isdisjoint(keys):
            failures.clear_failures(tx, [self._failure_key])

    def _record_failure(self, error: DeliveryError) -> None:
        if isinstance(error, DestinationGoneError):
            log.error("delivery has stopped", destination=self.name, error=str(error))
            return
        with self._database.write() as tx:
            self._store_failure(tx, error)
        log.warning("delivery failed, and will be retried", destination=self.name, error=str(error))

    def _store_failure(self, tx: Connection, error: DeliveryError) -> None:
        """Record `error`, or the reason of a recipient that is gone, which needs the user."""
        recipients = self._sender.recipients
        gone = endpoint_store.get_gone_endpoints(tx, self.name)
        endpoint_ids = map(self._sender.get_endpoint_id, recipients)
        gone_reasons = [gone[endpoint_id] for endpoint_id in endpoint_ids if endpoint_id in gone]
        reason = gone_reasons[0] if gone_reasons else str(error)
        keys = {recipient.key for recipient in recipients}
        failing_keys = receipt_store.get_failing_recipients(tx, self.name) & keys
        cause = ""
        if failing_keys != keys:
            reason += f" for {len(failing_keys)} of its {len(keys)} recipients"
            cause = PARTIAL_FAILURE_CAUSE
        now = self._clock.now()
        needs_user = bool(gone_reasons)
        failures.record_failure(
            tx, self._failure_key, now, reason, cause=cause, needs_user=needs_user
        )
