"""Provider faults that omit results without an error, and a check for lost posts."""

import random

from monitor.simulation.matching import QueryDialect
from monitor.simulation.quirks import Quirks
from monitor.store.ingest import gaps
from testbed import workloads

FAULTY_PROVIDERS = {
    "empty past 22 terms": Quirks(max_terms=22),
    "empty past 9 terms": Quirks(max_terms=9),
    "HTTP 400 past 15 terms": Quirks(max_terms=15, rejects_complex=True),
    "past 15 terms, empty half the time": Quirks(max_terms=15, complex_failure_rate=0.5),
    "empty past 300 bytes": Quirks(max_bytes=300),
    "ignores all but 14 alternatives": Quirks(dialect=QueryDialect(max_alternatives=14)),
    "ignores the fourth alternative": Quirks(dialect=QueryDialect(ignored_alternative_index=3)),
    "drops an AND inside an OR": Quirks(dialect=QueryDialect(drops_nested_groups=True)),
    "ignores conditions inside an OR": Quirks(dialect=QueryDialect(ignores_nested_conditions=True)),
    "hides a fifth from long ORs": Quirks(batched_omission_rate=0.2),
    "binds OR first": Quirks(dialect=QueryDialect(or_binds_first=True)),
}


def build_batched_workload(seconds, seed, *, brand_count=24, handle_count=96):
    """Return enough keyword watches and accounts to fill several batched searches."""
    rng = random.Random(seed)
    keywords = workloads.build_keyword_workload([20] * brand_count, seconds, rng, interval=300)
    return keywords + workloads.build_account_workload(seconds, rng, count=handle_count, mean=12)


def delay_indexing(posts, fraction, max_lag, rng):
    for post in posts:
        if rng.random() < fraction:
            post.index_lag = rng.uniform(60, max_lag)


def list_lost_matches(simulation, workload, created_before):
    """Return the expected (watch, post id) pairs that are neither stored nor within a gap."""
    posts_by_id = {post.id: post for post in workload.posts}
    missing = [
        pair
        for pair in workload.expected_matches - set(simulation.list_stored_matches())
        if posts_by_id[pair[1]].created_at < created_before
    ]
    with simulation.database.read() as connection:
        return [
            (watch, post_id)
            for watch, post_id in missing
            if not any(
                gap.time_range.contains(posts_by_id[post_id].created_at)
                for gap in gaps.list_watch_gaps(connection, watch)
            )
        ]
