"""The schema. Times are Unix seconds and money is millionths of a dollar, both as integers.

Every module of tables is imported here, so that `metadata` is complete.
"""

from monitor.store.tables.alerting import detectors, incidents, unique_post_counts
from monitor.store.tables.archive import matches, minute_counts, posts, raw_posts
from monitor.store.tables.collection import candidates, gaps, searches, sources, watch_plans
from monitor.store.tables.columns import metadata
from monitor.store.tables.daemon import failures, invalid_responses, lease, problems, stored_values
from monitor.store.tables.labelling import revisions
from monitor.store.tables.outbox import deliveries, forwarded_posts, notices, receipts
from monitor.store.tables.reporting import summaries
from monitor.store.tables.spend import deferred_costs, ledger, running_totals
from monitor.store.tables.topics import topic_posts
from monitor.store.tables.watch_states import watches

__all__ = [
    "REVISION",
    "candidates",
    "deferred_costs",
    "deliveries",
    "detectors",
    "failures",
    "forwarded_posts",
    "gaps",
    "incidents",
    "invalid_responses",
    "lease",
    "ledger",
    "matches",
    "metadata",
    "minute_counts",
    "notices",
    "posts",
    "problems",
    "raw_posts",
    "receipts",
    "revisions",
    "running_totals",
    "searches",
    "sources",
    "stored_values",
    "summaries",
    "topic_posts",
    "unique_post_counts",
    "watch_plans",
    "watches",
]

REVISION = "0018"  # the newest migration
