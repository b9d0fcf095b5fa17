"""Updates the classification and mute state of stored matches.

A match is muted if it matches its watch's mute or is classified as irrelevant. Muting clears
`is_notifiable` permanently, so removing a mute sends no notices for old posts. A match that a later
edit supersedes is muted too, but stays notifiable, so that no version's text is suppressed.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import batched
from typing import cast

from sqlalchemy import Connection, bindparam, select, update

from monitor.post import Sentiment
from monitor.store.archive import post_store, rollups
from monitor.store.archive.classification import Classification as Classification
from monitor.store.archive.classification import Review
from monitor.store.archive.post_store import CountChange
from monitor.store.pipeline import watch_store
from monitor.store.tables.archive import match_changes, matches

_BATCH_SIZE = 1000


@dataclass(frozen=True)
class _MatchState:
    id: int
    watch: str
    post_id: int
    is_muted: bool
    is_notifiable: bool
    matches_mute: bool
    is_superseded: bool
    is_relevant: bool | None
    sentiment: str
    labels: tuple[str, ...]
    review: Review | None
    corrected_at: int
    unlabelled_reason: str

    @property
    def classification(self) -> Classification:
        """An unlabelled match is relevant, and has no sentiment or labels."""
        sentiment = cast("Sentiment | None", self.sentiment or None)
        return Classification(self.is_relevant is not False, sentiment, self.labels)


_SELECT_STATES = select(*(matches.c[field.name] for field in fields(_MatchState)))
_UPDATE_MATCH = update(matches).where(matches.c.id == bindparam("match_id"))
_LOGGED_COLUMNS = ("is_muted", "is_relevant", "sentiment", "labels")
_MUTABLE_COLUMNS = (
    "is_muted",
    "is_notifiable",
    "matches_mute",
    "is_superseded",
    "is_relevant",
    "sentiment",
    "labels",
    "review",
    "corrected_at",
    "unlabelled_reason",
)


def set_classifications(tx: Connection, classifications: Mapping[int, Classification]) -> None:
    """Store `classifications`, which is keyed by match id. Reviewed fields keep their values."""
    _update_matches(
        tx, classifications, lambda match: _apply_classification(match, classifications[match.id])
    )


def set_review(tx: Connection, match_id: int, review: Review | None, now: int) -> None:
    """Store `review`. None removes the review and leaves the match unlabelled."""

    def apply_review(match: _MatchState) -> _MatchState:
        if review is None:
            return replace(
                match, review=None, corrected_at=0, is_relevant=None, sentiment="", labels=()
            )
        reviewed = _apply_classification(replace(match, review=review), match.classification)
        is_changed = reviewed.classification != match.classification
        return replace(reviewed, corrected_at=now) if is_changed else reviewed

    _update_matches(tx, [match_id], apply_review)


def set_mutes(tx: Connection, matches_mute: Mapping[int, bool]) -> None:
    """Store, for each match id in `matches_mute`, whether it matches its watch's mute."""
    _update_matches(
        tx, matches_mute, lambda match: replace(match, matches_mute=matches_mute[match.id])
    )


def set_superseded(tx: Connection, match_ids: Collection[int]) -> None:
    _update_matches(tx, match_ids, lambda match: replace(match, is_superseded=True))


def _update_matches(
    tx: Connection, match_ids: Collection[int], transform: Callable[[_MatchState], _MatchState]
) -> None:
    """Apply `transform` to each of `match_ids`, skipping those that have been deleted."""
    for batch in batched(sorted(match_ids), _BATCH_SIZE, strict=False):
        rows = tx.execute(_SELECT_STATES.where(matches.c.id.in_(batch))).mappings()
        old_states = [_MatchState(**row) for row in rows]
        pairs = [(old, _derive_flags(transform(old))) for old in old_states]
        if changes := [(old, new) for old, new in pairs if old != new]:
            _save_changes(tx, changes)


def _apply_classification(match: _MatchState, classification: Classification) -> _MatchState:
    if match.review:
        classification = match.review.override_classification(classification)
    return replace(
        match,
        is_relevant=classification.is_relevant,
        sentiment=classification.sentiment or "",
        labels=tuple(sorted(set(classification.labels))),
        unlabelled_reason="",
    )


def _derive_flags(match: _MatchState) -> _MatchState:
    is_excluded = match.matches_mute or match.is_relevant is False
    return replace(
        match,
        is_muted=is_excluded or match.is_superseded,
        is_notifiable=match.is_notifiable and not is_excluded,
    )


def _save_changes(tx: Connection, changes: Sequence[tuple[_MatchState, _MatchState]]) -> None:
    rows = [
        {"match_id": new.id} | {name: getattr(new, name) for name in _MUTABLE_COLUMNS}
        for _, new in changes
    ]
    is_changed = matches.c.id.in_([new.id for _, new in changes])
    old_entries = rollups.load_entries(tx, is_changed)
    tx.execute(_UPDATE_MATCH, rows)
    _log_previous_states(tx, [old for old, _ in changes])
    rollups.update_rollups(tx, removed=old_entries, added=rollups.load_entries(tx, is_changed))
    toggled = [new for old, new in changes if old.is_muted != new.is_muted]
    post_store.adjust_minute_counts(
        tx, [CountChange(new.watch, new.post_id, -1 if new.is_muted else 1) for new in toggled]
    )


def _log_previous_states(tx: Connection, states: Sequence[_MatchState]) -> None:
    last_match_id = watch_store.get_last_match_id(tx)
    rows = [
        {"match_id": state.id, "last_match_id": last_match_id}
        | {name: getattr(state, name) for name in _LOGGED_COLUMNS}
        for state in states
    ]
    tx.execute(match_changes.insert(), rows)
