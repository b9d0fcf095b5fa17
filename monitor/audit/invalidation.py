"""Restricts batching after a batched search missed posts."""

from dataclasses import replace

import structlog

from monitor.config.settings import Settings
from monitor.store.db.database import Connection
from monitor.store.ingest import plan, sources
from monitor.store.ingest.audit_state import BATCHING_STATE, BatchingState
from monitor.store.ingest.gaps import GapCause
from monitor.store.ingest.invalidated_ranges import invalidate_ranges
from monitor.times import TimeRange

log = structlog.get_logger()


def restrict_batching(
    tx: Connection,
    settings: Settings,
    batching: BatchingState,
    now: int,
    *,
    is_keyword: bool,
    since: int = 0,
) -> None:
    """Store `batching`, and invalidate what batched searches have read from `since` on.

    `is_keyword` selects whether keyword sources or account sources are affected.
    """
    log.warning("batched searches missed posts; restricting them and rereading their time ranges")
    BATCHING_STATE.write(tx, replace(batching, fault_found_at=now))
    plan.mark_outdated(tx)
    suspect_ranges = [
        (source, TimeRange(since, min(source.cursor, source.batched_at)))
        for source in sources.load_sources(tx, settings, now)
        if bool(source.watch.query) == is_keyword
    ]
    invalidate_ranges(tx, settings, suspect_ranges, GapCause.HIDDEN, now)
