"""Runs the real stages on a workload, and scores what they stored."""

import logging
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from monitor import logs
from monitor.simulation.providers.base import TYPICAL_FAULTS
from monitor.simulation.runner import Simulation
from testbed.workloads import START

# These runs measure cost, not disk speed, so the database is on tmpfs if available.
_TMPFS_DIRECTORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


@dataclass(frozen=True)
class Outcome:
    credits: int
    request_count: int
    expected_count: int
    missed_count: int
    misattributed_count: int
    mean_delay: float
    worst_delay: float


@contextmanager
def create_simulation(workload, seed, provider="twitterapi", **sections):
    logs.configure_logging(level=logging.ERROR)
    with tempfile.TemporaryDirectory(dir=_TMPFS_DIRECTORY) as directory:
        simulation = Simulation(
            Path(directory), START, workload.posts, TYPICAL_FAULTS, seed, provider
        )
        watches = [dict(watch) for watch in workload.watches]
        simulation.start_with_config(
            {"watch": watches, "budget": {"monthly_usd": 10**6}, "summary": {"enabled": False}}
            | sections
        )
        yield simulation


def score_outcome(workload, provider, stored_matches, due_before):
    """Score the posts created before `due_before`. A delay ends when a search returns the post."""
    created_at_by_id = {
        post.id: post.created_at for post in workload.posts if post.created_at < due_before
    }
    due_matches = {pair for pair in workload.expected_matches if pair[1] in created_at_by_id}
    delays = [
        provider.first_served_at[post_id] - created_at
        for post_id, created_at in created_at_by_id.items()
        if post_id in provider.first_served_at
    ]
    stored_matches = set(stored_matches)
    return Outcome(
        credits=provider.billed_credits,
        request_count=provider.request_count,
        expected_count=len(due_matches),
        missed_count=len(due_matches - stored_matches),
        misattributed_count=len(stored_matches - workload.expected_matches),
        mean_delay=mean(delays),
        worst_delay=max(delays),
    )
