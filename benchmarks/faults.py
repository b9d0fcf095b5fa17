"""Measures the lost posts, time to detection and cost of silent provider faults."""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks import harness
from monitor.batching.query_size import DEFAULT_LIMITS
from monitor.simulation.providers import FAKE_PROVIDERS
from monitor.simulation.quirks import Quirks
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.index_lag import LAG_STATE
from monitor.store.state import failures
from monitor.store.state.failures import EMPTY_RESULTS
from monitor.times import HOUR, MINUTE, format_duration
from testbed import provider_faults
from testbed.provider_faults import FAULTY_PROVIDERS
from testbed.workloads import START

NO_FAULT = "no fault"
EMPTY_PERIOD = "empty for six hours"
LATE_INDEX = "indexes 1 in 20 up to 10 minutes late"
CASES = [NO_FAULT, *FAULTY_PROVIDERS, EMPTY_PERIOD, LATE_INDEX]


def has_detected_fault(simulation):
    with simulation.database.read() as connection:
        is_restricted = BATCHING_STATE.read(connection).limits != DEFAULT_LIMITS
        rescan_age = LAG_STATE.read(connection).rescan_age
        return bool(is_restricted or rescan_age or failures.get_failure(connection, EMPTY_RESULTS))


def run_case(case, provider, seed, onset, hours):
    """Inject the fault `onset` hours after the start, then simulate `hours` more hours."""
    onset_at = START + onset * HOUR
    end_at = onset_at + hours * HOUR
    workload = provider_faults.build_batched_workload(end_at - START, seed)
    if case == LATE_INDEX:
        affected_posts = [post for post in workload.posts if post.created_at >= onset_at]
        provider_faults.delay_indexing(affected_posts, 0.05, 10 * MINUTE, random.Random(seed))
    quirks = FAULTY_PROVIDERS.get(case, Quirks())
    if case == EMPTY_PERIOD:
        quirks = Quirks(empty_results_range=(onset_at, onset_at + 6 * HOUR))
    detection_seconds = None
    with harness.create_simulation(workload, seed, provider) as simulation:
        simulation.run(onset_at - START, min_report_interval=HOUR)
        billed_before = simulation.provider.billed_credits
        simulation.provider.quirks = quirks
        while simulation.clock.time < end_at:
            simulation.run(2 * MINUTE, min_report_interval=HOUR)
            if detection_seconds is None and has_detected_fault(simulation):
                detection_seconds = simulation.clock.time - onset_at
        outcome = harness.score_outcome(
            workload, simulation.provider, simulation.list_stored_matches(), end_at - 3 * HOUR
        )
        detection_time = "" if detection_seconds is None else format_duration(detection_seconds)
        return (
            f"{case:40} lost {outcome.missed_count:3} of {outcome.expected_count}  "
            f"misattributed {outcome.misattributed_count}  "
            f"detected after {detection_time:6}  "
            f"{simulation.provider.billed_credits - billed_before:8,} credits"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES, metavar="CASE", help="%(choices)s")
    parser.add_argument("--provider", choices=FAKE_PROVIDERS, default="twitterapi")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--onset", type=int, default=0, help="hours after the first start")
    parser.add_argument("--hours", type=int, default=9)
    options = vars(parser.parse_args())
    cases = options.pop("cases") or CASES
    with ProcessPoolExecutor() as pool:
        for line in pool.map(partial(run_case, **options), cases):
            print(line, flush=True)


if __name__ == "__main__":
    main()
