"""Measures how late the provider indexes posts, and adapts collection to it.

If a few posts are late, polls keep their latency and every window is rescanned later. If many are,
the lag allowance grows instead, which delays polls but costs nothing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from monitor.audit import quotas
from monitor.audit.spot_check_selection import MAX_AUDIT_AGE_SECONDS, MIN_AUDIT_AGE_SECONDS
from monitor.collect.ingestion import FetchedPost, IngestResult
from monitor.config.settings import ProviderSettings, Settings
from monitor.store.db.database import Connection
from monitor.store.ingest import plan, sources
from monitor.store.ingest.gaps import GapCause
from monitor.store.ingest.index_lag import LAG_STATE, LagState
from monitor.store.ingest.invalidated_ranges import invalidate_ranges
from monitor.store.ingest.source import SourceKey
from monitor.store.state.providers import get_active_provider
from monitor.times import HOUR, TimeRange

_RESCAN_LATE_POST_COUNT = 2  # late posts in samples that start or delay rescans
_LATE_POST_GRANT_CREDITS = 1500  # for more samples after a single late post
_CHECKPOINT_POST_COUNT = 100  # consecutive on-time posts after which earlier time is trusted
_LATE_COUNT_RESET_POST_COUNT = 300
_RECOVERY_POST_COUNT = 1000  # on-time posts after which rescans end or the allowance is halved
_MIN_POSTS_FOR_FRACTION = 20
_MAX_LATE_FRACTION = 0.2


def get_sample_age(lag_state: LagState, watched_seconds: int) -> int:
    """Return the sampling age: low at first for early results, then higher to detect long lags."""
    age = min(max(watched_seconds // 3, MIN_AUDIT_AGE_SECONDS), MAX_AUDIT_AGE_SECONDS)
    return max(age, lag_state.rescan_age + HOUR) if lag_state.rescan_age else age


def record_sample(tx: Connection, settings: Settings, result: IngestResult, now: int) -> None:
    """Count the late posts in the sample `result`, and start or delay rescans if needed."""
    previous = LAG_STATE.read(tx)
    # A post that a pending poll or rescan would have found is not late.
    final_posts = [
        fetched for fetched in result.fetched_posts if _is_past_last_read(fetched, previous)
    ]
    if not final_posts:
        return
    late_count = sum(fetched.is_first_read for fetched in final_posts)
    lag_state = record_counts(tx, settings, final_posts, {})
    if late_count:
        lag_state = replace(
            lag_state,
            pending_late_count=lag_state.pending_late_count + late_count,
            consecutive_on_time_count=0,
        )
    else:
        lag_state = _add_on_time_posts(
            lag_state, len(final_posts), get_active_provider(tx, settings), now
        )
    if lag_state.pending_late_count >= _RESCAN_LATE_POST_COUNT:
        lag_state = _increase_rescan_age(tx, settings, lag_state, now)
    elif late_count:
        quotas.charge_quota(tx, "samples", -_LATE_POST_GRANT_CREDITS)
    LAG_STATE.write(tx, lag_state)


def record_rescan(
    tx: Connection, settings: Settings, result: IngestResult, skipped_posts: Mapping[int, SourceKey]
) -> None:
    """Count the late posts in the rescan `result`; widen the allowance or end rescans if due.

    `skipped_posts` has the owner of each stored post that the rescan did not request.
    """
    lag_state = record_counts(tx, settings, result.fetched_posts, skipped_posts)
    post_count = lag_state.rescanned_post_count + len(result.fetched_posts) + len(skipped_posts)
    late_count = lag_state.late_rescanned_count + sum(
        fetched.is_first_read for fetched in result.fetched_posts
    )
    provider = get_active_provider(tx, settings)
    lag = lag_state.get_allowance(provider)
    reset_state = replace(lag_state, rescanned_post_count=0, late_rescanned_count=0)
    if post_count >= _MIN_POSTS_FOR_FRACTION and late_count > _MAX_LATE_FRACTION * post_count:
        lag_state = replace(
            reset_state, widened_allowance=min(max(2 * lag, 1), provider.max_index_lag)
        )
    elif post_count < _RECOVERY_POST_COUNT:
        lag_state = replace(
            lag_state, rescanned_post_count=post_count, late_rescanned_count=late_count
        )
    elif late_count:
        lag_state = reset_state
    else:
        lag_state = replace(
            reset_state, rescan_age=0, exceeds_rescan_age=False, consecutive_on_time_count=0
        )
        plan.mark_outdated(tx)
    LAG_STATE.write(tx, lag_state)


def _is_past_last_read(fetched: FetchedPost, lag_state: LagState) -> bool:
    """Return whether no pending poll or rescan would have fetched the post."""
    source = fetched.source
    # With operators such as min_faves:, posts start to match late.
    if source.watch.read_age_seconds:
        return False
    if lag_state.rescan_age:
        return fetched.post.created_at < source.rescanned_until
    return not fetched.is_first_read or fetched.post.created_at < source.cursor


def record_counts(
    tx: Connection,
    settings: Settings,
    fetched_posts: Sequence[FetchedPost],
    skipped_posts: Mapping[int, SourceKey],
) -> LagState:
    """Add posts to the audit counts of their sources and the provider, and return the lag state.

    `skipped_posts` has the owner of each stored post that the audit did not request.
    """
    attributed_posts = [fetched for fetched in fetched_posts if fetched.is_owner_known]
    audited_counts = Counter(skipped_posts.values())
    audited_counts.update(fetched.source.key for fetched in attributed_posts)
    late_counts = Counter(
        fetched.source.key for fetched in attributed_posts if fetched.is_first_read
    )
    sources.update_sources(
        tx,
        settings,
        audited_counts,
        lambda source: source._replace(
            audited_post_count=source.audited_post_count + audited_counts[source.key],
            late_post_count=source.late_post_count + late_counts[source.key],
        ),
    )
    late_count = sum(fetched.is_first_read for fetched in fetched_posts)
    lag_state = LAG_STATE.read(tx)
    if audited_count := len(fetched_posts) + len(skipped_posts):
        lag_state = replace(
            lag_state,
            audited_post_count=lag_state.audited_post_count + audited_count,
            late_post_count=lag_state.late_post_count + late_count,
        )
        LAG_STATE.write(tx, lag_state)
    return lag_state


def _add_on_time_posts(
    lag_state: LagState, post_count: int, provider: ProviderSettings, now: int
) -> LagState:
    on_time_count = lag_state.consecutive_on_time_count + post_count
    if (
        on_time_count // _CHECKPOINT_POST_COUNT
        > lag_state.consecutive_on_time_count // _CHECKPOINT_POST_COUNT
    ):
        checkpoint = now - 2 * MAX_AUDIT_AGE_SECONDS
        lag_state = replace(
            lag_state, trusted_until=lag_state.next_trusted_until, next_trusted_until=checkpoint
        )
    if on_time_count >= _LATE_COUNT_RESET_POST_COUNT:
        lag_state = replace(lag_state, pending_late_count=0, exceeds_rescan_age=False)
    if on_time_count >= _RECOVERY_POST_COUNT and not lag_state.rescan_age:
        return replace(
            lag_state,
            widened_allowance=lag_state.get_allowance(provider) // 2,
            consecutive_on_time_count=0,
        )
    return replace(lag_state, consecutive_on_time_count=on_time_count)


def _increase_rescan_age(
    tx: Connection, settings: Settings, lag_state: LagState, now: int
) -> LagState:
    """Start rescans or double their age, and invalidate the time since the last checkpoint."""
    age = min(max(2 * lag_state.rescan_age, MIN_AUDIT_AGE_SECONDS), MAX_AUDIT_AGE_SECONDS)
    exceeds_rescan_age = lag_state.rescan_age == MAX_AUDIT_AGE_SECONDS
    if not exceeds_rescan_age:
        current_sources = [
            source
            for source in sources.load_sources(tx, settings, now)
            if not source.watch.read_age_seconds
        ]
        rescan_ends = {source: min(source.cursor, now - age) for source in current_sources}
        time_ranges = [
            (
                source,
                TimeRange(
                    max(lag_state.trusted_until, source.live_since - age), rescan_ends[source]
                ),
            )
            for source in current_sources
        ]
        invalidate_ranges(tx, settings, time_ranges, GapCause.LATE, now)
        sources.save_sources(
            tx, [source._replace(rescanned_until=rescan_ends[source]) for source in current_sources]
        )
        plan.mark_outdated(tx)
    return replace(
        lag_state, rescan_age=age, exceeds_rescan_age=exceeds_rescan_age, pending_late_count=0
    )
