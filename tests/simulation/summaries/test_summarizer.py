"""Summaries without a model, in simulated time."""

from monitor.store.ingest import gaps
from monitor.times import MINUTE
from testbed.workloads import START


def test_summary_reports_a_gap_in_its_period(simulation):
    simulation.publish_posts([60, 20 * MINUTE])
    simulation.start_daemon(summary={"threshold": 2})
    gap = gaps.Gap(
        watch="acme", term="acme", since=START + 120, until=START + 720, cause=gaps.GapCause.STALLED
    )
    with simulation.database.write() as tx:
        gaps.insert_gaps(tx, [gap])
    simulation.run_until(25 * MINUTE, min_report_interval=300)
    simulation.run(1)
    assert "10m of this period was not read in full" in simulation.list_notices("Summary")[0].body
