"""Canary queries measure the provider's query size limit."""

from monitor.audit.canary_checks import CanaryChecks
from monitor.audit.probe_client import ProbeClient
from monitor.batching.query_size import QuerySize
from monitor.simulation.quirks import Quirks
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.times import HOUR, MINUTE

WITHOUT_SPIKES = {"spike": {"enabled": False}}
INFREQUENT_REPORTS = {"min_report_interval": 10 * MINUTE}
HANDLES = [f"account_{index}" for index in range(20)]
PEOPLE = {"name": "people", "accounts": HANDLES, "interval": "10m"}


def test_measured_limit_invalidates_batched_ranges(simulation):
    simulation.publish_posts([-60], "hello", HANDLES[0])
    simulation.start_daemon(PEOPLE, **WITHOUT_SPIKES)
    simulation.run_until(HOUR, **INFREQUENT_REPORTS)
    simulation.provider.quirks = Quirks(max_terms=13)
    probe_client = ProbeClient(simulation.database, simulation.metered_client, simulation.clock)
    checks = CanaryChecks(simulation.database, simulation.settings, probe_client, simulation.clock)
    checks.measure_size_limit(target_size=QuerySize(terms=22, bytes=500), is_keyword=False, since=0)
    hidden = {gap.term for gap in simulation.read_rows("gaps") if gap.cause == "hidden"}
    assert f"from:{HANDLES[-1]}" in hidden


def test_unsearchable_canary_word_is_not_mistaken_for_a_limit(simulation):
    simulation.publish_posts([-60], "brand0", extra={"text": "unfindableword brand0 today"})
    simulation.start_daemon(
        *({"name": f"brand{index}", "query": f"brand{index}"} for index in range(12)),
        **WITHOUT_SPIKES,
    )
    simulation.run_until(10 * MINUTE)
    assert simulation.call_with_connection(BATCHING_STATE.read).keywords.verified_at
    assert len(simulation.list_searches()) == 1
