"""All-time ledger totals, updated incrementally."""

from collections import Counter
from typing import NamedTuple

from monitor.store.db.database import Connection
from monitor.store.state import ledger
from monitor.times import HOUR, TimeRange

_MAX_SETTLEMENT_DELAY_SECONDS = 3 * HOUR  # no reservation is settled later than this
_MAX_TIMESTAMP = 2**40


class LedgerAccount(NamedTuple):
    watch: str
    client: str
    purpose: str
    provider: str
    is_settled: bool


class LedgerTotalsCache:
    def __init__(self) -> None:
        # The totals of the hours before `_final_until`, which can no longer change.
        self._final_totals: Counter[LedgerAccount] = Counter()
        self._final_until = 0

    def get_totals(self, connection: Connection, now: float) -> Counter[LedgerAccount]:
        """Return the all-time total of each account, in micros."""
        cutoff = int(now) // HOUR * HOUR - _MAX_SETTLEMENT_DELAY_SECONDS
        # A deferred cost is billed to its original hour, however late its post is attributed.
        cutoff = min(cutoff, ledger.get_earliest_deferred_hour(connection) or cutoff)
        if cutoff > self._final_until:
            self._final_totals.update(
                _sum_by_account(connection, TimeRange(self._final_until, cutoff))
            )
            self._final_until = cutoff
        totals = self._final_totals.copy()
        totals.update(_sum_by_account(connection, TimeRange(self._final_until, _MAX_TIMESTAMP)))
        return totals


def _sum_by_account(connection: Connection, time_range: TimeRange) -> Counter[LedgerAccount]:
    totals: Counter[LedgerAccount] = Counter()
    for entry in ledger.sum_entries(connection, time_range, ["watch", "client", "provider"]):
        key = entry.watch, entry.client, entry.purpose, entry.provider
        totals[LedgerAccount(*key, is_settled=True)] = entry.settled
        totals[LedgerAccount(*key, is_settled=False)] = entry.unconfirmed
    return totals
