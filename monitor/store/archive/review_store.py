"""Finds the matches that the user has reviewed, and those to offer for review."""

from typing import Any

from sqlalchemy import Select, func, select, text

from monitor.post import get_min_id_at
from monitor.store.archive import post_search
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database
from monitor.store.tables.archive import matches
from monitor.times import TimeRange

_match = matches.c
_IS_REVIEWED = func.length(_match.review) > 0
_IS_CORRECTED = text("corrected_at > 0")  # SQLite uses a partial index only for a literal


def list_post_matches(database: Database, post_id: int) -> list[MatchedPost]:
    query = select(matches).where(_match.post_id == post_id)
    return _load_matches(database, query.order_by(_match.watch))


def list_corrected(database: Database, watch: str, limit: int) -> list[MatchedPost]:
    """Return up to `limit` corrected matches of `watch`, most recently corrected first."""
    query = select(matches).where(_match.watch == watch, _IS_CORRECTED)
    newest_first = query.order_by(_match.corrected_at.desc(), _match.id.desc())
    return _load_matches(database, newest_first.limit(limit))


def list_reviewed(database: Database, watch: str, time_range: TimeRange) -> list[MatchedPost]:
    query = _select_matches(watch, time_range).where(_IS_REVIEWED)
    return _load_matches(database, query.order_by(_match.post_id))


def sample_unreviewed(
    database: Database, watch: str, time_range: TimeRange, limit: int
) -> list[MatchedPost]:
    """Return a uniform random sample of the unreviewed matches that no mute rule excludes."""
    query = _select_matches(watch, time_range).where(~_IS_REVIEWED, ~_match.matches_mute)
    return _load_matches(database, query.order_by(func.random()).limit(limit))


def _select_matches(watch: str, time_range: TimeRange) -> Select[*tuple[Any, ...]]:
    return select(matches).where(
        _match.watch == watch,
        _match.post_id >= get_min_id_at(time_range.start),
        _match.post_id < get_min_id_at(time_range.end),
    )


def _load_matches(database: Database, query: Select[*tuple[Any, ...]]) -> list[MatchedPost]:
    with database.read() as connection:
        rows = connection.execute(query).all()
    return list(post_search.iter_matched_posts(database, rows))
