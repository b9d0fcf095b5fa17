"""The cache of all-time ledger totals."""

from monitor.spend.ledger import Reservation
from monitor.spend.money import Purpose
from monitor.spend.totals_cache import LedgerAccount, LedgerTotalsCache
from monitor.times import HOUR
from testbed.workloads import START


def test_totals_include_a_deferred_cost_billed_hours_later(simulation):
    simulation.start_daemon()
    cache = LedgerTotalsCache()
    with simulation.database.write() as tx:
        simulation.ledger.defer_cost(
            tx, Reservation(START, 0, {}, []), post_id=1, purpose=Purpose.NEW, amount=150
        )
    simulation.clock.time += 10 * HOUR
    simulation.call_with_connection(cache.get_totals, simulation.clock.time)
    with simulation.database.write() as tx:
        simulation.ledger.bill_deferred(tx, post_id=1, owners={"acme": 1})
    totals = +simulation.call_with_connection(cache.get_totals, simulation.clock.time)
    assert totals == {
        LedgerAccount(watch="acme", client="", purpose="new", provider="", is_settled=True): 150
    }
