"""Stored job failures across restarts."""

from monitor.store.state import failures
from monitor.store.state.failures import FailureKey, FailureSubject


def test_a_restart_clears_only_the_failures_of_jobs_that_no_longer_exist(simulation):
    simulation.start_daemon()
    with simulation.database.write() as tx:
        for name in ("maintenance", "polling queue", "renamed job", "delivery to removed"):
            key = FailureKey(FailureSubject.JOB, name=name)
            failures.record_failure(tx, key, simulation.clock.time, "the job raises ValueError")
    simulation.restart_daemon()
    keys = simulation.call_with_connection(failures.list_failures, FailureSubject.JOB)
    assert {key.name for key in keys} == {"maintenance", "polling queue"}
