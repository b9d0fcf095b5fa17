"""Fingerprints of recently classified texts, so that duplicates reuse the classification."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, delete, select

from monitor.store.archive.match_updates import Classification
from monitor.store.db.database import upsert_rows
from monitor.store.tables import labelling, matches

_table = labelling.fingerprints


def get_classifications(
    connection: Connection, watch: str, fingerprints: Collection[int]
) -> dict[int, Classification]:
    """Return the classification of each of `fingerprints` that is stored for `watch`."""
    query = (
        select(_table.c.fingerprint, *matches.c["is_relevant", "sentiment", "labels"])
        .join_from(_table, matches, matches.c.id == _table.c.match_id)
        .where(_table.c.watch == watch, _table.c.fingerprint.in_(fingerprints))
        # A correction applies to one match only, and removing it leaves the match unlabelled.
        .where(matches.c.corrected_at == 0, matches.c.is_relevant.is_not(None))
    )
    return {
        row.fingerprint: Classification(row.is_relevant, row.sentiment or None, row.labels)
        for row in connection.execute(query)
    }


def save_fingerprints(tx: Connection, watch: str, match_ids: Mapping[int, int], now: int) -> None:
    """Store `match_ids`, which maps each fingerprint to a match that has its classification."""
    rows = [
        {"watch": watch, "fingerprint": fingerprint, "match_id": match_id, "classified_at": now}
        for fingerprint, match_id in match_ids.items()
    ]
    upsert_rows(tx, _table, rows)


def delete_fingerprints(tx: Connection, watch: str, match_ids: Collection[int]) -> None:
    """Delete the fingerprints that refer to `match_ids`, whose classifications are replaced."""
    tx.execute(delete(_table).where(_table.c.watch == watch, _table.c.match_id.in_(match_ids)))


def prune_fingerprints(tx: Connection, before: int) -> None:
    tx.execute(delete(_table).where(_table.c.classified_at < before))
