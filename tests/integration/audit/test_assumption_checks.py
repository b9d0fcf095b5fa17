"""The assumption checker reports how a provider differs from the expected behaviour."""

import pytest

from monitor.audit.probe_client import ProbeClient
from monitor.providers.errors import ProviderError
from monitor.setup.provider_assumptions import AssumptionChecker
from monitor.simulation.matching import QueryDialect
from monitor.simulation.providers.base import Faults
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.simulation.quirks import Quirks


def check_assumptions(simulation):
    simulation.start_daemon()
    probe_client = ProbeClient(simulation.database, simulation.metered_client, simulation.clock)
    checker = AssumptionChecker(simulation.metered_client, probe_client, simulation.clock)
    assumptions = {assumption.name: assumption for assumption in checker.run()}
    assert simulation.provider.billed_credits < 5000
    return assumptions


def test_checker_raises_when_the_key_has_no_credits(simulation):
    simulation.provider.error_hook = lambda query: FakeTwitterApi.no_credits_reply
    with pytest.raises(ProviderError, match="credit"):
        check_assumptions(simulation)


def test_checker_confirms_every_assumption_of_a_correct_provider(simulation):
    assumptions = check_assumptions(simulation)
    assert [name for name, assumption in assumptions.items() if not assumption.holds] == []
    assert assumptions["bytes in a query"].found == "512 or more"
    assert assumptions["a OR b c"].found == "a OR (b c)"


def test_checker_reports_each_deviation(simulation):
    dialect = QueryDialect(or_binds_first=True, ignores_nested_conditions=True)
    simulation.provider.quirks = Quirks(
        max_terms=23, max_bytes=400, empty_price=26, dialect=dialect
    )
    simulation.provider.faults = Faults(min_spacing=5)
    assumptions = check_assumptions(simulation)
    assert {
        name: assumption.found
        for name, assumption in assumptions.items()
        if not assumption.holds and name != "rate limit"
    } == {
        "price of an empty search": "26 credits, if nothing else used the key",
        "bytes in a query": "400",
        "accounts in a query": "at most 20",
        "keywords in a query": "at most 19",
        "an operator inside OR": "ignored",
        "a negation inside OR": "ignored",
    }
    assert assumptions["a OR b c"].found == "(a OR b) c"
    assert "one request every 5.2 s" in assumptions["rate limit"].found
