"""Resolves the conflicting rows of two watches, so that `old_name` can be renamed to `new_name`.

Counts and costs are summed. Of two cursors, the later is kept. In every other table, the row of
`new_name` is kept.
"""

from collections.abc import Sequence

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Table,
    and_,
    delete,
    exists,
    func,
    select,
    true,
    update,
)

from monitor.store import tables
from monitor.store.archive import match_updates
from monitor.store.archive.match_updates import Classification
from monitor.store.ingest import gaps
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.pipeline import detector_store, label_store, snooze_store, watch_store
from monitor.store.tables.archive import day_counts, matches, minute_counts, quarter_counts

_SUMMED_TABLES = (minute_counts, tables.ledger, quarter_counts, day_counts)


def resolve_conflicts(tx: Connection, old_name: str, new_name: str) -> None:
    """Merge or delete the rows of `old_name` whose key also exists under `new_name`.

    The caller must first remove the matches that both watches have.
    """
    # Otherwise the offsets of `new_name` would send notices for the old watch's posts again.
    is_notifiable = (matches.c.watch == old_name) & matches.c.is_notifiable
    tx.execute(update(matches).where(is_notifiable).values(is_notifiable=False))
    _merge_expired_minutes(tx, old_name, new_name)
    _merge_states(tx, old_name, new_name)
    _merge_sources(tx, old_name, new_name)
    _merge_detectors(tx, old_name, new_name)
    _merge_revisions(tx, old_name, new_name)
    snooze_store.delete_snoozes(tx, watch=old_name)
    # An alert can have only one open incident.
    tx.execute(update(tables.incidents).filter_by(watch=old_name).values(is_resolved=True))
    for table in _SUMMED_TABLES:
        _sum_rows(tx, table, old_name, new_name)
    for table in tables.metadata.sorted_tables:
        if "watch" in table.primary_key.columns:
            other = table.alias("other")
            has_conflict = exists().where(other.c.watch == new_name, _has_same_key(table, other))
            tx.execute(delete(table).where(table.c.watch == old_name, has_conflict))


def transfer_classifications(tx: Connection, match_ids: Sequence[int], new_name: str) -> None:
    """Copy the classifications and reviews of `match_ids` to the same posts in `new_name`.

    A match of `new_name` keeps its own review, and otherwise its own classification.
    """
    target = matches.alias("target").c
    query = select(
        target.id,
        target.is_relevant.is_(None).label("is_target_unlabelled"),
        target.review.label("target_review"),
        *matches.c["is_relevant", "sentiment", "labels", "review", "corrected_at"],
    ).where(
        matches.c.id.in_(match_ids),
        matches.c.is_relevant.is_not(None),
        target.watch == new_name,
        target.post_id == matches.c.post_id,
    )
    rows = tx.execute(query).all()
    classifications = {
        row.id: Classification(row.is_relevant, row.sentiment or None, row.labels)
        for row in rows
        if row.is_target_unlabelled
    }
    match_updates.set_classifications(tx, classifications)
    reviewed_rows = [row for row in rows if row.review and not row.target_review]
    for row in reviewed_rows:
        match_updates.set_review(tx, row.id, row.review, row.corrected_at)
        tx.execute(update(matches).filter_by(id=row.id).values(corrected_at=row.corrected_at))
    if changed_ids := [*classifications, *(row.id for row in reviewed_rows)]:
        label_store.record_revision(tx, new_name, min(changed_ids))


def _merge_expired_minutes(tx: Connection, old_name: str, new_name: str) -> None:
    """Keep the higher count of each minute whose posts are deleted, as the overlap is unknown."""
    row = minute_counts.c
    other = minute_counts.alias("other").c
    is_expired = row.minute < watch_store.get_retained_since(tx, [old_name, new_name])
    # Two separate passes, so that one of two equal counts remains.
    for watch, other_watch in ((old_name, new_name), (new_name, old_name)):
        is_superseded = exists().where(
            other.watch == other_watch,
            other.minute == row.minute,
            other.post_count >= row.post_count,
        )
        tx.execute(delete(minute_counts).where(row.watch == watch, is_expired, is_superseded))


def _merge_states(tx: Connection, old_name: str, new_name: str) -> None:
    old_state = watch_store.get_state(tx, old_name)
    new_state = watch_store.get_state(tx, new_name)
    baseline_since = new_state.baseline_since
    if old_state.definition == new_state.definition:
        baseline_since = min(baseline_since, old_state.baseline_since)
    tx.execute(
        update(tables.watches)
        .filter_by(watch=new_name)
        .values(
            total_match_count=new_state.total_match_count + old_state.total_match_count,
            stored_count=new_state.stored_count + old_state.stored_count,
            baseline_since=baseline_since,
            retained_since=max(new_state.retained_since, old_state.retained_since),
        )
    )


def _merge_sources(tx: Connection, old_name: str, new_name: str) -> None:
    """Keep the later cursor of each term, and record the time between the histories as a gap."""
    histories = [
        tx.execute(select(tables.sources).filter_by(watch=name)).all()
        for name in (old_name, new_name)
    ]
    if not all(histories):
        return
    earlier, later = sorted(histories, key=lambda rows: max(source.cursor for source in rows))
    earlier_by_term = {source.term: source for source in earlier}
    earlier_end = max(source.cursor for source in earlier)
    for source in later:
        predecessor = earlier_by_term.get(source.term)
        polled_until = predecessor.cursor if predecessor else earlier_end
        if polled_until < source.read_since:
            gap = Gap(
                watch=new_name,
                term=source.term,
                since=polled_until,
                until=source.read_since,
                cause=GapCause.LOOKBACK,
            )
            gaps.insert_gaps(tx, [gap])
        if predecessor:
            tx.execute(delete(tables.sources).filter_by(watch=predecessor.watch, term=source.term))
            statement = update(tables.sources).filter_by(watch=source.watch, term=source.term)
            tx.execute(statement.values(read_since=min(predecessor.read_since, source.read_since)))


def _merge_detectors(tx: Connection, old_name: str, new_name: str) -> None:
    """Keep the later `evaluated_until` of each alert, so that no spike is announced twice."""
    states = detector_store.get_states(tx)
    for (watch, alert), new_state in states.items():
        old_state = states.get((old_name, alert))
        if watch != new_name or old_state is None:
            continue
        evaluated_until = max(new_state.evaluated_until, old_state.evaluated_until)
        counted_since = new_state.counted_since
        if old_state.definition == new_state.definition:
            counted_since = min(counted_since, old_state.counted_since)
        detector_store.save_state(
            tx, new_state._replace(evaluated_until=evaluated_until, counted_since=counted_since)
        )


def _merge_revisions(tx: Connection, old_name: str, new_name: str) -> None:
    """Keep the lower match id, so that the recount covers both revisions."""
    columns = tables.revisions.c
    is_either_watch = columns.watch.in_([old_name, new_name])
    match_id = tx.scalar(select(func.min(columns.match_id)).where(is_either_watch))
    if match_id is not None:
        tx.execute(update(tables.revisions).where(is_either_watch).values(match_id=match_id))


def _sum_rows(tx: Connection, table: Table, old_name: str, new_name: str) -> None:
    other = table.alias("other")
    sums = {
        column.name: column + other.c[column.name] for column in table.c if not column.primary_key
    }
    statement = update(table).where(
        table.c.watch == new_name, other.c.watch == old_name, _has_same_key(table, other)
    )
    tx.execute(statement.values(sums))


def _has_same_key(table: Table, other: FromClause) -> ColumnElement[bool]:
    """Compare the primary key columns of `table` and `other`, except `watch`."""
    key_columns = [column for column in table.primary_key if column.name != "watch"]
    return and_(true(), *(column == other.c[column.name] for column in key_columns))
