"""The job that runs the spike detector for each alert whose input has changed."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from monitor.alerts.notifier import IncidentNotifier
from monitor.alerts.tracker import AlertSnapshot, AlertTracker
from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.config.watch_alerts import BUILTIN_ALERT_NAME, WatchAlert, list_alerts
from monitor.notify.outbox import Outbox
from monitor.store.db.database import Connection, Database
from monitor.store.pipeline import (
    alert_store,
    detector_store,
    incident_store,
    label_store,
    watch_store,
)
from monitor.store.pipeline.detector_store import DetectorState
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.label_store import LabelState
from monitor.times import HOUR, MINUTE
from monitor.topics.topic_job import create_trackers

_Key = tuple[str, str]  # a watch, and one of its alerts
_IDLE_CHECK_SECONDS = 6 * HOUR  # refreshes the stored threshold of a watch without posts


class SpikeJob:
    def __init__(
        self, database: Database, settings: Settings, outbox: Outbox, clock: Clock
    ) -> None:
        self._database = database
        self._settings = settings
        self._clock = clock
        self._notifier = IncidentNotifier(database, settings, outbox, clock)
        topic_trackers = create_trackers(database, settings)
        self._trackers = {
            (alert.watch.name, alert.name): AlertTracker(
                database, alert, self._notifier, topic_trackers.get(alert.watch.name)
            )
            for alert in list_alerts(settings, "spike")
        }

    def run(self) -> None:
        self._apply_revisions()
        now = int(self._clock.now())
        with self._database.read() as connection:
            states = detector_store.get_states(connection)
            open_incidents = incident_store.list_open(connection)
            open_keys = {(incident.watch, incident.alert) for incident in open_incidents}
            snapshots = self._load_snapshots(
                connection, self._list_due_detectors(connection, states, open_keys, now)
            )
        self._drop_removed_alerts(states, open_incidents)
        for snapshot in snapshots:
            self._trackers[snapshot.alert.watch, snapshot.alert.alert].evaluate_alert(snapshot, now)

    def _drop_removed_alerts(
        self, states: Iterable[_Key], open_incidents: Iterable[Incident]
    ) -> None:
        for incident in open_incidents:
            if (incident.watch, incident.alert) not in self._trackers:
                with self._database.write() as tx:  # otherwise its pager alert would stay open
                    self._notifier.abandon_incident(tx, incident)
        for watch, alert in states:
            is_removed = watch in self._settings.watches and (watch, alert) not in self._trackers
            # The built-in alert's counts include expired posts, so they cannot be recomputed.
            if is_removed and alert != BUILTIN_ALERT_NAME:
                with self._database.write() as tx:
                    detector_store.delete_state(tx, watch, alert)

    def _apply_revisions(self) -> None:
        """Rewind the detectors of matches that were reclassified or muted after being counted."""
        with self._database.read() as connection:
            has_revisions = bool(label_store.get_revisions(connection))
        if has_revisions:
            with self._database.write() as tx:
                for watch, match_id in label_store.pop_revisions(tx).items():
                    detector_store.rewind_offsets(tx, watch, match_id)

    def _list_due_detectors(
        self,
        connection: Connection,
        states: Mapping[_Key, DetectorState],
        open_keys: Collection[_Key],
        now: int,
    ) -> list[DetectorState]:
        match_counts = watch_store.get_match_counts(connection)
        label_states = label_store.get_states(connection)
        due_states = []
        for (watch, name), tracker in self._trackers.items():
            state = states.get((watch, name)) or DetectorState(watch=watch, alert=name)
            if (
                state.total_match_count != match_counts[watch]
                or state.definition != tracker.alert.definition
                or _has_new_labels(tracker.alert, state, label_states.get(watch))
                or _is_stale(state, now, is_spiking=(watch, name) in open_keys)
            ):
                due_states.append(state)
        return due_states

    def _load_snapshots(
        self, connection: Connection, due_states: Sequence[DetectorState]
    ) -> list[AlertSnapshot]:
        if not due_states:
            return []
        alert_states = alert_store.get_states(connection)
        return [
            AlertSnapshot(
                watch=watch_store.get_state(connection, state.watch),
                alert=alert_states[state.watch, state.alert, "spike"],
                detector=state,
            )
            for state in due_states
            if (state.watch, state.alert, "spike") in alert_states
        ]


def _has_new_labels(
    alert: WatchAlert, state: DetectorState, label_state: LabelState | None
) -> bool:
    if label_state is None:
        return False
    offset = (
        label_state.labelled_offset if alert.settings.needs_labels else label_state.ready_offset
    )
    return offset > state.counted_offset


def _is_stale(state: DetectorState, now: int, *, is_spiking: bool) -> bool:
    """Whether `state` is due for a check. Incidents and backlogs can end without a new post."""
    period = MINUTE if is_spiking or state.awaits_backlog else _IDLE_CHECK_SECONDS
    return now // period != state.checked_at // period
