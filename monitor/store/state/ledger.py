"""Ledger entries, and the running totals that caps are checked against. Amounts are in micros."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from sqlalchemy import Connection, Select, bindparam, delete, func, insert, select, update

from monitor.store import tables
from monitor.store.db.database import increment_rows
from monitor.store.db.query_cache import fetch_cached
from monitor.times import TimeRange

Grouping = Literal["hour", "watch", "client", "provider"]


@dataclass(frozen=True, slots=True)
class BudgetScope:
    """The part of the spend that a budget limits."""

    kind: Literal["daemon", "client", "watch", "provider"]
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()


@dataclass(frozen=True, slots=True)
class Cap:
    """The spending limit of one scope for one calendar day or month."""

    scope: BudgetScope
    period: Literal["day", "month"]
    time_range: TimeRange
    limit: int


@dataclass(frozen=True, kw_only=True)
class LedgerEntry:
    purpose: str
    settled: int
    unconfirmed: int  # reserved for requests whose cost is not known
    hour: int = 0
    watch: str = ""
    client: str = ""
    provider: str = ""


@dataclass(frozen=True)
class DeferredCost:
    """A cost of a post that has not been attributed to a watch yet."""

    hour: int
    purpose: str
    provider: str
    amount: int


_entries = tables.ledger.c
_totals = tables.running_totals.c
_deferred = tables.deferred_costs.c
_SELECT_RUNNING_TOTAL = select(_totals.used).where(
    _totals.scope == bindparam("scope"),
    _totals.since == bindparam("since"),
    _totals.until == bindparam("until"),
)
# Updates both the daily and the monthly total of a scope.
_INCREMENT_RUNNING_TOTALS = (
    update(tables.running_totals)
    .where(
        _totals.scope == bindparam("scope_name"),
        _totals.since <= bindparam("hour"),
        _totals.until > bindparam("hour"),
    )
    .values(used=_totals.used + bindparam("amount"))
)
_SUM_DEFERRED_COSTS = select(func.sum(_deferred.amount))
_POP_DEFERRED_COSTS = (
    delete(tables.deferred_costs)
    .where(_deferred.post_id == bindparam("post_id"))
    .returning(tables.deferred_costs)
)


def defer_cost(tx: Connection, post_id: int, cost: DeferredCost) -> None:
    increment_rows(tx, tables.deferred_costs, [{"post_id": post_id, **vars(cost)}])


def pop_deferred_costs(tx: Connection, post_id: int) -> list[DeferredCost]:
    """Delete and return the deferred costs of `post_id`."""
    rows = tx.execute(_POP_DEFERRED_COSTS, {"post_id": post_id})
    return [DeferredCost(row.hour, row.purpose, row.provider, row.amount) for row in rows]


def sum_deferred_costs(connection: Connection) -> int:
    [(amount,)] = fetch_cached(connection, _SUM_DEFERRED_COSTS)
    return int(amount or 0)


def get_earliest_deferred_hour(connection: Connection) -> int | None:
    hour: int | None = connection.scalar(select(func.min(_deferred.hour)))
    return hour


def book_entries(tx: Connection, entries: Iterable[LedgerEntry]) -> None:
    """Add the amounts of `entries` to the ledger."""
    increment_rows(tx, tables.ledger, [vars(entry) for entry in entries])


def increment_running_totals(tx: Connection, hour: int, changes: Mapping[BudgetScope, int]) -> None:
    """Add each amount in `changes` to its scope's running totals that include `hour`."""
    rows = [
        {"scope_name": str(scope), "hour": hour, "amount": amount}
        for scope, amount in changes.items()
        if amount
    ]
    if rows:
        tx.execute(_INCREMENT_RUNNING_TOTALS, rows)


def get_cap_usage(connection: Connection, cap: Cap) -> int:
    """Return the spend against `cap`, from its running total or else from the ledger."""
    total = connection.scalar(_SELECT_RUNNING_TOTAL, _get_running_total_key(cap))
    return _sum_cap_entries(connection, cap) if total is None else int(total)


def ensure_running_total(tx: Connection, cap: Cap) -> int:
    """Return the running total of `cap`, and create it from the ledger if it is missing."""
    stored_total = tx.scalar(_SELECT_RUNNING_TOTAL, _get_running_total_key(cap))
    if stored_total is not None:
        return int(stored_total)
    total = _sum_cap_entries(tx, cap)
    is_expired = _totals.until < cap.time_range.start
    tx.execute(delete(tables.running_totals).where(_totals.scope == str(cap.scope), is_expired))
    tx.execute(insert(tables.running_totals), _get_running_total_key(cap) | {"used": total})
    return total


def delete_running_totals(tx: Connection) -> None:
    """Delete all running totals, which are rebuilt on demand. Call this when budgets change."""
    tx.execute(delete(tables.running_totals))


def sum_entries(
    connection: Connection,
    time_range: TimeRange,
    group_by: Sequence[Grouping] = (),
    *,
    watch: str | None = None,
    client: str | None = None,
    provider: str | None = None,
) -> Iterator[LedgerEntry]:
    """Sum the hours that start in `time_range`, grouped by purpose and by `group_by`."""
    filters = {"watch": watch, "client": client, "provider": provider}
    filters = {name: value for name, value in filters.items() if value is not None}
    query = _build_sum_query(tuple(group_by), tuple(filters))
    for row in connection.execute(query, filters | time_range._asdict()).mappings():
        yield LedgerEntry(
            purpose=row["purpose"],
            settled=int(row["settled"]),
            unconfirmed=int(row["unconfirmed"]),
            **{name: row[name] for name in group_by},
        )


@cache
def _build_sum_query(
    group_by: tuple[Grouping, ...], filter_names: tuple[str, ...]
) -> Select[*tuple[Any, ...]]:
    keys = [_entries.purpose, *(_entries[name] for name in group_by)]
    sums = [func.sum(_entries[name]).label(name) for name in ("settled", "unconfirmed")]
    return (
        select(*keys, *sums)
        .where(_entries.hour >= bindparam("start"), _entries.hour < bindparam("end"))
        .where(*(_entries[name] == bindparam(name) for name in filter_names))
        .group_by(*keys)
    )


def _get_running_total_key(cap: Cap) -> dict[str, str | int]:
    return {"scope": str(cap.scope), "since": cap.time_range.start, "until": cap.time_range.end}


def _sum_cap_entries(connection: Connection, cap: Cap) -> int:
    filters = {} if cap.scope.kind == "daemon" else {cap.scope.kind: cap.scope.name}
    entries = sum_entries(connection, cap.time_range, (), **filters)
    return sum(entry.settled + entry.unconfirmed for entry in entries)
