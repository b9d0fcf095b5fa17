"""Problems that have been announced and are not yet resolved."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, select

from monitor.store import tables
from monitor.store.db.database import upsert_rows
from monitor.store.db.query_cache import fetch_cached

_SELECT_ALL = select(tables.problems).order_by(tables.problems.c.opened_at)


@dataclass(frozen=True)
class Problem:
    key: str  # unique, and stable while the problem is open
    title: str
    detail: str  # the cause and the remedy
    watch: str = ""  # set if only one watch is affected
    destination: str = ""  # set if a destination is failing; it is not notified of the problem
    rule: str = ""  # the health rule that detected it
    opened_at: int = 0
    announced_at: int = 0


def list_open_problems(connection: Connection) -> dict[str, Problem]:
    """Return the open problems by key, oldest first."""
    return {row.key: Problem(**row._asdict()) for row in fetch_cached(connection, _SELECT_ALL)}


def save_problem(tx: Connection, problem: Problem) -> None:
    upsert_rows(tx, tables.problems, [asdict(problem)])


def delete_problem(tx: Connection, problem: Problem) -> None:
    tx.execute(delete(tables.problems).where(tables.problems.c.key == problem.key))
