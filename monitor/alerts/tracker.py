"""Runs the detector on the new posts of one alert."""

from dataclasses import asdict, dataclass

from monitor.alerts import deduplication, recount, volume
from monitor.alerts.count_series import CountSeries
from monitor.alerts.detector import WARMUP_SECONDS, Detector
from monitor.alerts.history import HISTORY_SECONDS, CountHistory
from monitor.alerts.notifier import IncidentNotifier
from monitor.alerts.thresholds import Thresholds
from monitor.alerts.triggers import AdaptiveThresholds, FixedThresholds, get_trigger
from monitor.config.fields import CountRule
from monitor.config.watch_alerts import WatchAlert
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import coverage
from monitor.store.ingest.gaps import GapCause
from monitor.store.pipeline import detector_store, incident_store, readiness
from monitor.store.pipeline.alert_store import AlertState
from monitor.store.pipeline.detector_store import DetectorState
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.watch_store import WatchState
from monitor.times import ALL_TIME, HOUR, MINUTE, TimeRange
from monitor.topics.tracker import TopicTracker

# Minutes this recent are evaluated again, for posts that are indexed or attributed late.
_LATE_POST_SECONDS = 10 * MINUTE
# So is the time since a new post, if it is recent enough to come from a rescan.
_MAX_LATE_POST_SECONDS = 5 * HOUR
_BACKLOG_EVALUATION_SECONDS = 3 * HOUR


@dataclass(frozen=True)
class AlertSnapshot:
    """The stored state of an alert and of its watch."""

    watch: WatchState
    alert: AlertState
    detector: DetectorState


class AlertTracker:
    def __init__(
        self,
        database: Database,
        alert: WatchAlert,
        notifier: IncidentNotifier,
        topic_tracker: TopicTracker | None,
    ) -> None:
        self.alert = alert
        self._database = database
        self._notifier = notifier
        self._topic_tracker = topic_tracker
        self._trigger = get_trigger(alert)
        self._adaptive_thresholds: AdaptiveThresholds | None = None  # a cache
        self._read_until = 0

    def evaluate_alert(self, snapshot: AlertSnapshot, now: int) -> None:
        alert = self.alert
        watch_name = alert.watch.name
        with self._database.read() as connection:
            max_match_id = readiness.get_alert_offset(connection, alert)
            pending_range = TimeRange(snapshot.detector.evaluated_until, ALL_TIME.end)
            watch_coverage = coverage.get_coverage(connection, watch_name, pending_range)
            read_until = readiness.get_ready_until(
                connection, watch_name, max_match_id, watch_coverage.read_until
            )
        state = self._refresh_counts(snapshot, max_match_id, now)
        state, changed_at = deduplication.count_new_matches(
            self._database, alert, state, max_match_id
        )
        history_since = max(snapshot.watch.baseline_since, state.counted_since)
        thresholds = self._get_thresholds(history_since, changed_at or now, read_until)
        started_at = (
            max(snapshot.watch.started_at, snapshot.alert.started_at) - alert.watch.read_age_seconds
        )
        evaluated_until = max(state.evaluated_until, started_at)
        # A backlog is read newest first, so it is evaluated once it is complete.
        has_backlog = any(
            gap.should_refill and gap.cause is GapCause.BACKLOG and gap.until > evaluated_until
            for gap in watch_coverage.gaps
        )
        with self._database.read() as connection:
            since = evaluated_until
            if has_backlog:
                since = max(since, read_until - _BACKLOG_EVALUATION_SECONDS)
            elif changed_at:
                since = min(since, max(changed_at, started_at, now - _MAX_LATE_POST_SECONDS))
            since = since // MINUTE * MINUTE
            history_range = TimeRange(since - HISTORY_SECONDS, now + MINUTE)
            incidents = incident_store.list_overlapping(
                connection, watch_name, history_range, alert.name
            )
            first_needed_at = min(
                [since, *(incident.ended_at for incident in incidents if not incident.is_resolved)]
            )
            evaluated_range = TimeRange(first_needed_at, now + MINUTE)
            counts = self._load_live_counts(
                connection, started_at, evaluated_range, read_until, max_match_id
            )
        if not isinstance(self._trigger, CountRule):
            self._abandon_incidents(incidents, snapshot.watch.baseline_since)
        previous_states = {incident.id: asdict(incident) for incident in incidents}
        fired_incidents = {
            firing.incident
            for firing in Detector(counts, thresholds, incidents).iter_firings(since)
        }
        if self._topic_tracker:
            for incident in fired_incidents:
                self._topic_tracker.evaluate_spike(incident.time_range)
        state = _replace_window(state, thresholds.get_thresholds(now, incidents))._replace(
            evaluated_until=evaluated_until
            if has_backlog
            else max(evaluated_until, read_until - _LATE_POST_SECONDS),
            awaits_backlog=has_backlog,
            checked_at=now,
            total_match_count=snapshot.watch.total_match_count,
        )
        snoozed_until = max(snapshot.watch.snoozed_until, snapshot.alert.snoozed_until)
        with self._database.write() as tx:
            for incident in incidents:
                if has_backlog and incident.is_resolved and incident.id is None:
                    continue
                has_changed = asdict(incident) != previous_states.get(incident.id)
                if has_changed or not incident.is_resolved:
                    incident.watch = watch_name
                    incident.alert = alert.name
                    self._notifier.record_incident(
                        tx,
                        alert,
                        incident,
                        counts,
                        has_fired=incident in fired_incidents,
                        snoozed_until=snoozed_until,
                    )
            detector_store.save_state(tx, state)

    def _abandon_incidents(self, incidents: list[Incident], baseline_since: int) -> None:
        """Close the open `incidents` that an edit of the watch has left without a baseline."""
        for incident in incidents:
            if not incident.is_resolved and incident.opened_at < baseline_since:
                with self._database.write() as tx:
                    self._notifier.abandon_incident(tx, incident)

    def _refresh_counts(
        self, snapshot: AlertSnapshot, max_match_id: int, now: int
    ) -> DetectorState:
        state = snapshot.detector
        if state.definition == self.alert.definition:
            return state
        was_created_with_watch = snapshot.alert.started_at <= snapshot.watch.started_at
        return recount.recount_history(
            self._database,
            self.alert,
            state,
            baseline_range=TimeRange(snapshot.watch.baseline_since, now),
            max_match_id=max_match_id,
            is_first_start=was_created_with_watch and not state.definition,
        )

    def _get_thresholds(
        self, since: int, changed_at: int, read_until: int
    ) -> FixedThresholds | AdaptiveThresholds:
        if isinstance(self._trigger, CountRule):
            return FixedThresholds(self._trigger)
        if self._adaptive_thresholds is None or self._adaptive_thresholds.since != since:
            self._adaptive_thresholds = AdaptiveThresholds(self._trigger, since, self._load_history)
        # Time after the previous `read_until` was unknown, and may have been read since.
        self._adaptive_thresholds.invalidate_baselines(min(changed_at, self._read_until))
        self._read_until = read_until
        return self._adaptive_thresholds

    def _load_history(self, time_range: TimeRange) -> CountHistory:
        with self._database.read() as connection:
            return CountHistory(
                volume.load_count_series(
                    connection,
                    self.alert.watch.name,
                    time_range,
                    self._read_until,
                    alert=self.alert.name,
                )
            )

    def _load_live_counts(
        self,
        connection: Connection,
        started_at: int,
        evaluated_range: TimeRange,
        read_until: int,
        max_match_id: int,
    ) -> CountSeries:
        """Return the counts for `evaluated_range`, without posts from before `started_at`."""
        rule_seconds = self._trigger.window_seconds if isinstance(self._trigger, CountRule) else 0
        first_minute = started_at // MINUTE * MINUTE
        time_range = TimeRange(
            max(first_minute, evaluated_range.start - WARMUP_SECONDS - rule_seconds),
            evaluated_range.end,
        )
        overrides = {}
        if time_range.start == first_minute:
            rest_of_minute = TimeRange(started_at, first_minute + MINUTE)
            minute_counts = deduplication.count_unique_posts(
                connection, self.alert, rest_of_minute, max_match_id
            )
            overrides[first_minute] = minute_counts[first_minute]
        return volume.load_count_series(
            connection, self.alert.watch.name, time_range, read_until, overrides, self.alert.name
        )


def _replace_window(state: DetectorState, thresholds: Thresholds | None) -> DetectorState:
    if thresholds is None:
        return state._replace(window_seconds=0, window_threshold=0)
    seconds = min(thresholds.by_window)
    return state._replace(
        window_seconds=seconds, window_threshold=thresholds.by_window[seconds].limit
    )
