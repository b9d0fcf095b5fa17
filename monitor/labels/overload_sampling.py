"""Samples each minute's posts when they arrive faster than they can be labelled."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.labels.classifier import MAX_BATCH_POSTS, ClassifiedGroup
from monitor.labels.deduplication import DuplicateGroup
from monitor.store.pipeline.label_store import SampleCounts
from monitor.times import MINUTE


class Selection(NamedTuple):
    selected: list[DuplicateGroup]
    skipped: list[DuplicateGroup]


def select_groups(groups: Iterable[DuplicateGroup]) -> Selection:
    """Select at most one batch of `groups` from each minute, and skip the others."""
    by_minute: dict[int, list[DuplicateGroup]] = defaultdict(list)
    for group in groups:
        by_minute[_get_minute(group)].append(group)
    selection = Selection(selected=[], skipped=[])
    for minute_groups in by_minute.values():
        # Large groups label more posts at once. The fingerprint is a pseudorandom tie-breaker.
        minute_groups.sort(key=lambda group: (-len(group.match_ids), group.fingerprint))
        selection.selected.extend(minute_groups[:MAX_BATCH_POSTS])
        selection.skipped.extend(minute_groups[MAX_BATCH_POSTS:])
    return selection


def count_samples(
    classified: Sequence[ClassifiedGroup], skipped: Sequence[DuplicateGroup]
) -> dict[int, SampleCounts]:
    """Return the counts of classified, irrelevant and skipped groups for each minute."""
    by_minute: dict[int, SampleCounts] = defaultdict(SampleCounts)
    for group, classification in classified:
        by_minute[_get_minute(group)].classified_count += 1
        if not classification.is_relevant:
            by_minute[_get_minute(group)].irrelevant_count += 1
    for group in skipped:
        by_minute[_get_minute(group)].skipped_count += 1
    return by_minute


def _get_minute(group: DuplicateGroup) -> int:
    return group.post.created_at // MINUTE * MINUTE
