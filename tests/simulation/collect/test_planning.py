"""The plan job across a reload."""

from monitor.jobs import run_iteration
from tests.support.harness import ACME


def test_plan_that_the_previous_config_saved_last_is_replaced(simulation):
    simulation.start_daemon()
    previous_job = simulation.get_job("planning")
    simulation.start_daemon(ACME, {"name": "globex", "query": "globex", "share": False})
    run_iteration(previous_job)
    assert len(simulation.list_searches()) == 1
    run_iteration(simulation.get_job("planning"))
    assert len(simulation.list_searches()) == 2
