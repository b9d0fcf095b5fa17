"""The stored polling plan: the searches to poll, and how each watch is throttled."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

from pydantic import TypeAdapter
from sqlalchemy import Connection, Text, bindparam, cast, delete, func, select, update

from monitor.config.loader import MAX_WATCHES
from monitor.store import tables
from monitor.store.db.database import insert_rows
from monitor.store.db.events import Event, publish_event
from monitor.store.db.query_cache import fetch_cached
from monitor.store.ingest.source import SourceKey
from monitor.store.state.ledger import Cap
from monitor.store.state.stored_values import StoredValue


class ThrottleReason(StrEnum):
    """Why a watch has its throttle policy, from least to most restrictive."""

    WITHIN_BUDGET = "fits"
    OVER_FORECAST = "heavy"  # its usual volume exceeds the budget, but today's is not spent yet
    EMPTY_POLLS = "empty_polls"  # polling at the configured interval exceeds the budget
    TOO_MANY_POSTS = "too_many_posts"  # its posts exceed the budget at any interval
    CAP_REACHED = "cap_reached"


@dataclass(frozen=True, slots=True)
class ThrottlePolicy:
    """The limits that budgets impose on one watch."""

    interval_multiplier: float = 1
    sample_interval: float = 0  # seconds between samples, or 0 to fetch every post
    sample_size: int = 0  # the target number of posts in a sample
    has_spare_budget: bool = True  # for gaps and audits
    blocking_cap: Cap | None = None
    is_over_forecast: bool = False

    @property
    def is_throttled(self) -> bool:
        return self.reason not in (ThrottleReason.WITHIN_BUDGET, ThrottleReason.OVER_FORECAST)

    @property
    def reason(self) -> ThrottleReason:
        if self.blocking_cap:
            return ThrottleReason.CAP_REACHED
        if self.sample_interval:
            return ThrottleReason.TOO_MANY_POSTS
        if self.interval_multiplier > 1:
            return ThrottleReason.EMPTY_POLLS
        if self.is_over_forecast:
            return ThrottleReason.OVER_FORECAST
        return ThrottleReason.WITHIN_BUDGET


@dataclass(frozen=True, slots=True)
class WatchPlan:
    """The plan for one watch. Costs are in micros per second."""

    throttle: ThrottlePolicy
    is_polled: bool
    interval: float  # the longest interval among its searches, after throttling
    post_rate: float  # posts per second
    idle_cost: float  # with no posts
    full_cost: float  # with no throttling
    throttled_cost: float
    read_delay: int = 0  # the age in seconds at which a poll has covered a post
    has_billed_rescans: bool = False
    has_free_rescans: bool = False


@dataclass(frozen=True, slots=True)
class PlannedSearch:
    id: int
    sources: list[SourceKey]
    interval: float
    is_busy: bool
    sample_size: int  # 0 unless it is sampled
    due_at: float  # an index for finding due searches; the sources' rows are authoritative


@dataclass(frozen=True)
class PlanState:
    """The inputs that decide when the plan is rebuilt."""

    planned_at: float = 0
    ranked_at: float = 0
    spiking_watches: frozenset[str] = frozenset()  # as of `planned_at`
    posts_since_plan: int = 0
    is_outdated: bool = True


PLAN_STATE = StoredValue("plan_state", PlanState, PlanState())

_columns = tables.searches.c
_WATCH_PLAN_ADAPTER = TypeAdapter(WatchPlan)
_SELECT_DUE = (
    select(tables.searches)
    .where(_columns.due_at <= bindparam("due_by"))
    .order_by(_columns.due_at, _columns.id)
    .limit(bindparam("limit"))
)
_SELECT_WATCH_PLANS = select(tables.watch_plans.c.watch, cast(tables.watch_plans.c.plan, Text))
_SELECT_NEXT_DUE_TIME = select(func.min(_columns.due_at))
_UPDATE_BY_ID = update(tables.searches).where(_columns.id == bindparam("search_id"))


def save_plan(
    tx: Connection, searches: Iterable[PlannedSearch], plans: Mapping[str, WatchPlan]
) -> None:
    """Replace the stored plan with `searches` and `plans`."""
    search_rows = [
        {column.name: getattr(search, column.name) for column in _columns} for search in searches
    ]
    plan_rows = [
        {"watch": watch, "plan": _WATCH_PLAN_ADAPTER.dump_python(plan, mode="json")}
        for watch, plan in plans.items()
    ]
    for table, rows in ((tables.searches, search_rows), (tables.watch_plans, plan_rows)):
        tx.execute(delete(table))
        insert_rows(tx, table, rows)
    publish_event(tx, Event.PLAN_SAVED)


def mark_outdated(tx: Connection) -> None:
    plan_state = PLAN_STATE.read(tx)
    if not plan_state.is_outdated:
        PLAN_STATE.write(tx, replace(plan_state, is_outdated=True))
    publish_event(tx, Event.PLAN_OUTDATED)


def list_searches(
    connection: Connection, due_by: float = 2**40, limit: int = 2**30
) -> list[PlannedSearch]:
    """Return up to `limit` searches that are due by `due_by`, most overdue first."""
    if get_next_due_time(connection) > due_by:
        return []
    return [
        PlannedSearch(
            id=row.id,
            sources=[SourceKey(*key) for key in row.sources],
            interval=row.interval,
            is_busy=row.is_busy,
            sample_size=row.sample_size,
            due_at=row.due_at,
        )
        for row in connection.execute(_SELECT_DUE, {"due_by": due_by, "limit": limit})
    ]


def get_next_due_time(connection: Connection) -> float:
    """Return the earliest `due_at`, or infinity if no search is planned."""
    [(due_at,)] = fetch_cached(connection, _SELECT_NEXT_DUE_TIME)
    return math.inf if due_at is None else float(due_at)


def reschedule_search(tx: Connection, search_id: int, due_at: float) -> None:
    tx.execute(_UPDATE_BY_ID, {"search_id": search_id, "due_at": due_at})


def get_watch_plans(connection: Connection) -> dict[str, WatchPlan]:
    rows = fetch_cached(connection, _SELECT_WATCH_PLANS)
    return {watch: parse_watch_plan(json_text) for watch, json_text in rows}


def get_throttle_policies(connection: Connection) -> dict[str, ThrottlePolicy]:
    return {watch: plan.throttle for watch, plan in get_watch_plans(connection).items()}


@lru_cache(maxsize=MAX_WATCHES)  # plans are read every few seconds, and change every few minutes
def parse_watch_plan(json_text: str) -> WatchPlan:
    return _WATCH_PLAN_ADAPTER.validate_json(json_text)
