"""Counts unique posts: those that do not repeat a recent author or text.

A minute's count depends only on the stored posts, and is recomputed when one is added, so the
order of arrival does not matter.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from monitor.alerts import unlabelled
from monitor.config.watch_alerts import WatchAlert
from monitor.duplicates import is_distinctive, normalize_text
from monitor.post import MAX_POST_ID, Post
from monitor.store.db.database import Connection, Database
from monitor.store.pipeline import detector_store, label_store, unique_post_store
from monitor.store.pipeline.detector_store import DetectorState
from monitor.store.pipeline.label_store import SampleCounts
from monitor.store.pipeline.unique_post_store import CountablePost, LabelledDay, MatchTime
from monitor.times import DAY, MINUTE, TimeRange, merge_ranges

_DUPLICATE_WINDOW_SECONDS = 30 * MINUTE  # the maximum time between a post and its duplicate
_BATCH_SIZE = 10_000  # matches per transaction


def count_new_matches(
    database: Database, alert: WatchAlert, state: DetectorState, max_match_id: int
) -> tuple[DetectorState, int | None]:
    """Count the matches after `state.counted_offset`.

    Return the new state, and the first recounted minute or None.
    """
    watch_name = alert.watch.name
    first_recounted_minute = None
    while True:
        with database.read() as connection:
            new_matches = unique_post_store.list_matches_after(
                connection,
                watch_name,
                state.counted_offset,
                max_match_id=max_match_id,
                limit=_BATCH_SIZE,
            )
            ranges = _get_affected_ranges(new_matches)
            counts = {
                time_range: count_unique_posts(connection, alert, time_range, max_match_id)
                for time_range in ranges
            }
        if not new_matches:
            return state._replace(
                counted_offset=max(state.counted_offset, max_match_id)
            ), first_recounted_minute
        is_last_batch = len(new_matches) < _BATCH_SIZE
        state = state._replace(
            counted_offset=max_match_id if is_last_batch else new_matches[-1].match_id
        )
        first_recounted_minute = min(ranges[0].start, first_recounted_minute or ranges[0].start)
        with database.write() as tx:
            for time_range, by_minute in counts.items():
                unique_post_store.replace_minute_counts(
                    tx, watch_name, time_range, by_minute, alert.name
                )
            detector_store.save_state(tx, state)
        if is_last_batch:
            return state, first_recounted_minute


def count_unique_posts(
    connection: Connection, alert: WatchAlert, time_range: TimeRange, max_match_id: int
) -> Counter[int]:
    """Return unique posts per minute, from the matches up to `max_match_id`."""
    watch = alert.watch
    extended_range = TimeRange(time_range.start - _DUPLICATE_WINDOW_SECONDS, time_range.end)
    records = unique_post_store.list_countable_posts(
        connection, watch.name, extended_range, max_match_id
    )
    samples: dict[int, SampleCounts] = {}
    if watch.is_labelled and not all(record.is_labelled for record in records):
        samples = label_store.get_sampled_minutes(connection, watch.name, extended_range)
        if watch.about and not alert.settings.needs_labels:
            baseline = _get_relevance_baseline(connection, alert, time_range)
            records = list(unlabelled.filter_likely_relevant(records, samples, baseline))
    unique_posts = _drop_repeats(
        _filter_posts(alert, records), is_author_based=_is_author_based(alert)
    )
    by_minute = Counter(
        post.created_at // MINUTE * MINUTE
        for post in unique_posts
        if post.created_at >= time_range.start
    )
    if alert.settings.needs_labels:
        for minute in samples.keys() & by_minute.keys():
            by_minute[minute] = round(by_minute[minute] * samples[minute].scale)
    return by_minute


def count_unique_posts_in_batches(
    database: Database, alert: WatchAlert, time_range: TimeRange, max_match_id: int
) -> Counter[int]:
    """Return the same as `count_unique_posts`, loading one day of posts at a time."""
    by_minute: Counter[int] = Counter()
    for since in range(time_range.start, time_range.end, DAY):
        day = TimeRange(since, min(since + DAY, time_range.end))
        with database.read() as connection:
            by_minute.update(count_unique_posts(connection, alert, day, max_match_id))
    return by_minute


def list_matching_posts(
    connection: Connection,
    alert: WatchAlert,
    time_range: TimeRange,
    max_match_id: int = MAX_POST_ID,
) -> list[Post]:
    """Return the posts that pass the filters of `alert`, oldest first, without engagement."""
    return list(
        _filter_posts(
            alert,
            unique_post_store.list_countable_posts(
                connection, alert.watch.name, time_range, max_match_id
            ),
        )
    )


def _get_relevance_baseline(
    connection: Connection, alert: WatchAlert, time_range: TimeRange
) -> LabelledDay | None:
    """Return the last labelled day, or None for a fixed rule, which counts unlabelled posts."""
    if alert.settings.when != "spike":
        return None
    return unique_post_store.get_last_labelled_day(connection, alert.watch.name, time_range.end)


def _filter_posts(alert: WatchAlert, records: Iterable[CountablePost]) -> Iterator[Post]:
    return (
        record.post
        for record in records
        if alert.matches_post(record.post, record.sentiment, record.labels)
    )


def _drop_repeats(posts: Iterable[Post], *, is_author_based: bool) -> Iterator[Post]:
    last_seen_at: dict[Hashable, int] = {}
    for post in posts:
        created_at = post.created_at
        is_repeat = False
        for key in _iter_duplicate_keys(post, is_author_based=is_author_based):
            if key in last_seen_at and created_at - last_seen_at[key] <= _DUPLICATE_WINDOW_SECONDS:
                is_repeat = True
            last_seen_at[key] = created_at
        if not is_repeat:
            yield post


def _iter_duplicate_keys(post: Post, *, is_author_based: bool) -> Iterator[Hashable]:
    """Yield the keys of `post`. Two posts with a common key are duplicates."""
    author = post.author.lower()
    text = normalize_text(post.text)
    if is_author_based:
        # The authors were selected explicitly, so each of their distinct posts counts.
        if text or post.context:
            yield ("repeated text", author, text or post.context)
        if post.conversation_id:
            yield ("thread", author, post.conversation_id)
        return
    if author:
        yield ("author", author)
    if is_distinctive(text) and not post.is_repost:
        yield ("copied text", text)


def _is_author_based(alert: WatchAlert) -> bool:
    query = alert.watch.query
    if query is None or alert.settings.authors:
        return True
    return re.search(r"(?<![-\w])from:", query.lower()) is not None


def _get_affected_ranges(matches: Iterable[MatchTime]) -> list[TimeRange]:
    """Return the minutes whose counts can change when `matches` supersede or repeat other posts."""
    minutes = {(match.first_created_at // MINUTE, match.created_at // MINUTE) for match in matches}
    return merge_ranges(
        TimeRange(first * MINUTE, (last + 1) * MINUTE + _DUPLICATE_WINDOW_SECONDS)
        for first, last in minutes
    )
