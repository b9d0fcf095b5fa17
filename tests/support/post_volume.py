import random

from sqlalchemy import update

from monitor.store import tables
from monitor.store.pipeline import unique_post_store
from monitor.times import TimeRange
from testbed import traffic
from testbed.workloads import START


def generate_burst(start, post_count, seconds=600):
    """Return `post_count` evenly spaced times over `seconds` from `start`."""
    return [start + index * seconds / post_count for index in range(post_count)]


def seed_history(simulation, watch, rate, seconds):
    """Store per-minute counts for `watch` at `rate`, over the `seconds` before START."""
    minute_counts = traffic.sample_minute_counts(rate, -seconds, 0, random.Random(watch))
    rows = {START + offset: count for offset, count in minute_counts.items() if count}
    with simulation.database.write() as tx:
        unique_post_store.replace_minute_counts(tx, watch, TimeRange(START - seconds, START), rows)
        statement = update(tables.watches).where(tables.watches.c.watch == watch)
        tx.execute(statement.values(baseline_since=START - seconds))
