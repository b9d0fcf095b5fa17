"""Renames the tables, columns, keys and JSON fields of collection, spend and daemon state."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_RENAMED_TABLES = {"facts": "stored_values", "tallies": "running_totals"}
_RENAMED_COLUMNS = {
    "sources": {
        "started": "started_at",
        "checked": "checked_at",
        "quiet_since": "empty_since",
        "anchor": "overlap_post_id",
        "posted_at": "last_post_at",
        "missing": "is_missing",
        "crowded": "is_high_volume",
        "shared_at": "batched_at",
        "verified_to": "verified_until",
        "asked_to": "silence_checked_until",
        "sampled_to": "sampled_until",
        "reread_to": "rescanned_until",
        "audited_posts": "audited_post_count",
        "late_posts": "late_post_count",
    },
    "gaps": {
        "refill": "should_refill",
        "empty_reads": "empty_read_count",
        "estimate": "estimated_posts",
    },
    "candidates": {
        "news": "is_live",
        "explained": "has_known_owner",
        "ask_at": "due_at",
        "answered": "is_resolved",
    },
    "searches": {"sample_posts": "sample_size"},
    "failures": {"since": "first_failed_at", "last_at": "last_failed_at"},
    "problems": {"opened": "opened_at"},
}
_VALUE_KEYS = {
    "told": "budget_causes",
    "reload_verdict": "reload_result",
    "planning": "plan_state",
    "sharing": "batching_state",
    "to_prove": "audit_targets",
    "audit purses": "audit_quotas",
    "audit": "lag_state",
}
# By old key. A field is renamed at any depth of the value.
_VALUE_FIELDS = {
    "reload_verdict": {
        "request": "request_id",
        "config": "config_path",
        "watches": "watch_count",
        "mistakes": "errors",
    },
    "balance": {"booked": "booked_credits"},
    "planning": {"spiking": "spiking_watches", "posts_since": "posts_since_plan"},
    "liveness": {"worked_at": "last_result_at", "witness": "canary_post"},
    "sharing": {
        "measured": "measured_limit",
        "forced": "forced_limit",
        "proven": "verified_size",
        "proven_at": "verified_at",
        "swept_terms": "swept_term_count",
        "nesting_works": "supports_nesting",
        "nesting_tried_at": "nesting_tested_at",
        "nesting_missed": "has_nesting_miss",
        "alone": "unbatched_terms",
        "misses": "missed_posts",
        "misses_tried_at": "misses_retested_at",
        "found_at": "fault_found_at",
    },
    "to_prove": {"rate": "post_rate", "doubted_at": "split_at"},
    "audit purses": {
        "controls": "canaries",
        "silences": "silence_checks",
        "spend_seen": "month_spend_micros",
    },
    "audit": {
        "posts": "audited_post_count",
        "late": "late_post_count",
        "lag": "widened_allowance",
        "second_read_age": "rescan_age",
        "is_beyond_reach": "exceeds_rescan_age",
        "late_run": "pending_late_count",
        "clean_run": "consecutive_on_time_count",
        "clean_since": "trusted_until",
        "next_clean_since": "next_trusted_until",
        "second_reads": "rescanned_post_count",
        "late_second_reads": "late_rescanned_count",
    },
}
_WATCH_PLAN_FIELDS = {
    "pace": "throttle",
    "rate": "post_rate",
    "paced_cost": "throttled_cost",
    "stretch": "interval_multiplier",
    "sample_every": "sample_interval",
    "sample_posts": "sample_size",
    "has_spare_money": "has_spare_budget",
    "stopped_by": "blocking_cap",
    "is_heavy": "is_over_forecast",
    "span": "time_range",
}
# Exception class names.
_FAILURE_CAUSES = {
    "Failure": "TweetwatchError",
    "BadInput": "InputError",
    "IgnoredBounds": "IgnoredTimeBoundsError",
    "SearchIsBlank": "EmptyResultsError",
    "NotStored": "PageNotStoredError",
}
# By subject.
_FAILURE_NAMES = {
    "provider": {"hangs": "unanswered", "blank": "empty_results"},
    "audit": {"controls": "canaries", "second reads": "rescans", "checks": "samples"},
}

_values = sa.table("stored_values", sa.column("name", sa.Text), sa.column("value", sa.JSON))
_plans = sa.table("watch_plans", sa.column("watch", sa.Text), sa.column("plan", sa.JSON))
_failures = sa.table("failures", sa.column("subject"), sa.column("name"), sa.column("cause"))


def upgrade() -> None:
    for old_name, new_name in _RENAMED_TABLES.items():
        op.rename_table(old_name, new_name)
    for table, columns in _RENAMED_COLUMNS.items():
        for old_name, new_name in columns.items():
            op.execute(f'ALTER TABLE {table} RENAME COLUMN "{old_name}" TO {new_name}')
    _migrate_stored_values()
    _migrate_watch_plans()
    _migrate_failures()


def _migrate_stored_values() -> None:
    op.execute(_values.delete().where(_values.c.name == "forgot_at"))  # see `retained_since`
    for name in op.get_bind().scalars(sa.select(_values.c.name)).all():
        key, separator, provider = name.partition(":")
        changes = {"name": _VALUE_KEYS.get(key, key) + separator + provider}
        has_name = _values.c.name == name
        if key in _VALUE_FIELDS:
            value = op.get_bind().scalar(sa.select(_values.c.value).where(has_name))
            changes["value"] = _rename_fields(value, _VALUE_FIELDS[key])
        op.execute(_values.update().where(has_name).values(changes))


def _migrate_watch_plans() -> None:
    for watch, plan in op.get_bind().execute(sa.select(_plans)).all():
        new_plan = _rename_fields(plan, _WATCH_PLAN_FIELDS)
        op.execute(_plans.update().where(_plans.c.watch == watch).values(plan=new_plan))


def _migrate_failures() -> None:
    for old_cause, new_cause in _FAILURE_CAUSES.items():
        op.execute(_failures.update().where(_failures.c.cause == old_cause).values(cause=new_cause))
    for subject, names in _FAILURE_NAMES.items():
        for old_name, new_name in names.items():
            has_key = (_failures.c.subject == subject) & (_failures.c.name == old_name)
            op.execute(_failures.update().where(has_key).values(name=new_name))


def _rename_fields(value: Any, new_names: dict[str, str]) -> Any:
    if not isinstance(value, dict):
        return value
    return {new_names.get(key, key): _rename_fields(item, new_names) for key, item in value.items()}
