"""Stores classifications, and reuses them for later duplicates."""

from collections.abc import Sequence

from monitor.clock import Clock
from monitor.labels.classifier import ClassifiedGroup
from monitor.labels.deduplication import DuplicateGroup
from monitor.store.archive import match_updates
from monitor.store.db.database import Database
from monitor.store.pipeline import fingerprint_store, label_store
from monitor.times import DAY

_FINGERPRINT_TTL_SECONDS = 7 * DAY  # since the latest duplicate


class ClassificationRecorder:
    def __init__(self, database: Database, watch: str, clock: Clock) -> None:
        self._database = database
        self._watch = watch
        self._clock = clock

    def reuse_classifications(self, groups: Sequence[DuplicateGroup]) -> list[DuplicateGroup]:
        """Label the `groups` whose fingerprint was classified before, and return the others."""
        with self._database.read() as connection:
            fingerprints = [group.fingerprint for group in groups]
            stored = fingerprint_store.get_classifications(connection, self._watch, fingerprints)
        reusable = [group for group in groups if group.fingerprint in stored]
        self.save_classifications(
            [ClassifiedGroup(group, stored[group.fingerprint]) for group in reusable]
        )
        return [group for group in groups if group.fingerprint not in stored]

    def save_classifications(self, classified: Sequence[ClassifiedGroup]) -> None:
        if not classified:
            return
        by_match_id = {
            match_id: result for group, result in classified for match_id in group.match_ids
        }
        latest_match_ids = {group.fingerprint: group.match_ids[-1] for group, _ in classified}
        now = int(self._clock.now())
        with self._database.write() as tx:
            match_updates.set_classifications(tx, by_match_id)
            state = label_store.get_state(tx, self._watch)
            if state is None or min(by_match_id) <= state.ready_offset:
                label_store.record_revision(tx, self._watch, min(by_match_id))
                fingerprint_store.delete_fingerprints(tx, self._watch, list(by_match_id))
            fingerprint_store.save_fingerprints(tx, self._watch, latest_match_ids, now)
            fingerprint_store.prune_fingerprints(tx, before=now - _FINGERPRINT_TTL_SECONDS)
