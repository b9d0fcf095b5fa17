"""The job that detects topics in each watch with new posts, and announces them."""

from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.notify.outbox import Outbox
from monitor.store.db.database import Database
from monitor.store.ingest import coverage
from monitor.store.pipeline import topic_store
from monitor.times import MINUTE
from monitor.topics.notifier import TopicNotifier
from monitor.topics.tracker import TopicTracker

_IDLE_CHECK_SECONDS = 5 * MINUTE  # an open topic can end without a new post


class TopicJob:
    def __init__(
        self, database: Database, settings: Settings, outbox: Outbox, clock: Clock
    ) -> None:
        self._database = database
        self._settings = settings
        self._clock = clock
        self._notifier = TopicNotifier(database, settings, outbox)
        self._trackers = create_trackers(database, settings)
        self._idle_checked_at = 0

    def run(self) -> None:
        now = int(self._clock.now())
        with self._database.read() as connection:
            due_watches = topic_store.find_watches_with_new_matches(connection)
            due_watches.intersection_update(self._trackers)
            open_topics = topic_store.list_open(connection)
            if now >= self._idle_checked_at + _IDLE_CHECK_SECONDS:
                self._idle_checked_at = now
                due_watches |= {topic.watch for topic in open_topics}
            if not due_watches and not open_topics:
                return
            coverage_by_watch = coverage.load_coverage(connection, due_watches)
        for watch in {topic.watch for topic in open_topics} - self._trackers.keys():
            with self._database.write() as tx:
                topic_store.end_topics(tx, watch)
        for watch in sorted(due_watches & self._trackers.keys()):
            self._trackers[watch].evaluate_new_posts(coverage_by_watch[watch].polled_until)
        with self._database.read() as connection:
            open_topics = topic_store.list_open(connection)
        for topic in open_topics:
            if topic.id and topic.is_pending:
                self._notifier.announce_topic(topic.id, now)


def create_trackers(database: Database, settings: Settings) -> dict[str, TopicTracker]:
    """Return a tracker for each watch that has topics enabled."""
    return {
        watch.name: TopicTracker(database, watch)
        for watch in settings.watch
        if watch.topics.enabled
    }
