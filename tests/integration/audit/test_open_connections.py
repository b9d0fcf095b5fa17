"""No provider request is sent while a database connection is open.

A slow request would block other writers, and PostgreSQL would time out the idle transaction.
"""

import traceback

import pytest

from monitor.simulation.matching import QueryDialect
from monitor.simulation.quirks import Quirks
from monitor.times import DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME

GLOBEX = {"name": "globex", "query": "globex -giveaway"}
PEOPLE = {"name": "people", "accounts": [f"account_{index}" for index in range(8)]}


@pytest.fixture
def violations(simulation):
    """The call stack of each provider request that was sent with an open connection."""
    stacks = []
    handle_request = simulation.transport.handler

    def record_request(request):
        if simulation.database.engine.pool.checkedout():
            stacks.append("".join(traceback.format_stack()))
        return handle_request(request)

    simulation.transport.handler = record_request
    return stacks


def test_request_with_an_open_connection_is_detected(simulation, violations):
    simulation.start_daemon()
    with simulation.database.read():
        simulation.metered_client.send_probe()
    assert len(violations) == 1


def test_canary_checks_without_a_stored_post_hold_no_connection(simulation, violations):
    simulation.start_daemon(PEOPLE, {"name": "list", "query": "list:1234"})
    simulation.run_until(2 * MINUTE)
    assert simulation.get_spend("purpose")["audit"].credits
    assert violations == []


def test_collection_and_diagnosis_hold_no_connection(simulation, violations):
    simulation.publish_posts(range(-2 * HOUR, HOUR, 10 * MINUTE), "acme", hidden_text="globex")
    simulation.publish_posts([5 * MINUTE], "hello", "account_7")
    simulation.provider.quirks = Quirks(dialect=QueryDialect(ignored_term="from:account_7"))
    simulation.start_daemon(ACME, GLOBEX, PEOPLE)
    simulation.run_until(HOUR, min_report_interval=10 * MINUTE)
    list(simulation.create_backfill(START - DAY).run(reserved_micros=0))
    assert simulation.get_post_ids("people")
    assert simulation.get_spend("purpose").keys() >= {"attribution", "audit", "backfill"}
    assert violations == []


def test_failover_holds_no_connection(simulation, violations):
    simulation.start_daemon(provider={"fallback": [{"name": "socialdata"}]})
    simulation.provider.error_hook = lambda query: simulation.provider.unavailable_reply
    simulation.run_until(5 * MINUTE)
    assert simulation.fakes["socialdata"].request_count
    assert violations == []
