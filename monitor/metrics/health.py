"""Metrics for collection freshness and completeness, pending notices and open problems."""

from collections.abc import Iterator

from prometheus_client import Metric

from monitor.config.settings import Settings
from monitor.metrics.family import build_metric
from monitor.store.db.database import Connection
from monitor.store.ingest import coverage, gaps, plan
from monitor.store.ingest.index_lag import LAG_STATE
from monitor.store.outbox import notice_store
from monitor.store.state import failures, problems
from monitor.store.state.failures import FailureSubject
from monitor.store.state.providers import get_active_provider


def build_collection_metrics(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Metric]:
    coverages = coverage.load_coverage(connection, settings.watches).values()
    cursor_ages = {item.watch: max(0, now - item.polled_until) for item in coverages}
    yield build_metric(
        "cursor_age_seconds", "Seconds between the watch's cursor and now.", cursor_ages, "watch"
    )
    intervals = {
        name: watch_plan.interval + settings.watches[name].read_age_seconds
        for name, watch_plan in plan.get_watch_plans(connection).items()
        if name in settings.watches
    }
    description = "The longest planned interval, plus read_age."
    yield build_metric("poll_interval_seconds", description, intervals, "watch")
    lag_state = LAG_STATE.read(connection)
    lag_seconds = lag_state.get_allowance(get_active_provider(connection, settings))
    yield build_metric("lag_allowance_seconds", "The index lag that polls allow for.", lag_seconds)
    audited_counts = {
        "on_time": lag_state.audited_post_count - lag_state.late_post_count,
        "late": lag_state.late_post_count,
    }
    yield build_metric(
        "audited_posts_total", "Posts that audits read again.", audited_counts, "result"
    )
    verified_times = {item.watch: item.verified_until for item in coverages if item.verified_until}
    description = "The time up to which audits have verified completeness."
    yield build_metric("verified_timestamp_seconds", description, verified_times, "watch")
    late_fractions = {item.watch: item.late_fraction or 0 for item in coverages}
    yield build_metric(
        "late_posts_ratio", "The fraction of audited posts that were late.", late_fractions, "watch"
    )
    description = "The age at which every time range is rescanned, or 0."
    yield build_metric("second_read_age_seconds", description, lag_state.rescan_age)
    open_gaps = dict.fromkeys(settings.watches, 0)
    open_gaps |= {name: by_cause.total() for name, by_cause in gaps.count_gaps(connection).items()}
    yield build_metric("open_gaps", "Time ranges that have not been read.", open_gaps, "watch")


def build_notice_metrics(connection: Connection, settings: Settings) -> Iterator[Metric]:
    backlog = notice_store.count_pending(connection)
    pending_counts = {name: backlog.get(name, 0) for name in settings.notify}
    yield build_metric(
        "deliveries_waiting", "Notices not yet delivered.", pending_counts, "destination"
    )
    failing_names = {
        key.name for key in failures.list_failures(connection, FailureSubject.DESTINATION)
    }
    failing = {name: name in failing_names for name in settings.notify}
    yield build_metric("destination_failing", "1 while deliveries fail.", failing, "destination")
    count = len(problems.list_open_problems(connection))
    yield build_metric("open_problems", "Problems not yet resolved.", count)
