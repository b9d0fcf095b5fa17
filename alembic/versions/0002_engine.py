"""Keeps the engine's state in the database."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Int = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_LONGEST_PATIENCE = 900  # seconds that a fault must last before it is a problem
_CAUSES_THAT_NEED_THE_USER = {
    "TwitterAPI.io rejects the key": "key_rejected",
    "TwitterAPI.io is out of credits": "no_credits",
}
_RENAMED_COLUMNS = [
    ("sources", "mass", "decayed_posts"),
    ("sources", "recent_mass", "decayed_recent_posts"),
    ("sources", "mass_at", "decayed_at"),
    ("gaps", "looks", "empty_reads"),
    ("gaps", "looked_at", "read_at"),
]
_ADDED_COLUMNS = [
    ("sources", "polled_at", sa.Double()),
    ("sources", "crowded", sa.Boolean()),
    ("sources", "ranked_rate", sa.Double()),
    ("sources", "decayed_surge_posts", sa.Double()),
    ("sources", "surging_since", Int),
    ("sources", "shared_at", Int),
    ("sources", "verified_to", Int),
    ("sources", "asked_to", Int),
    ("sources", "sampled_to", Int),
    ("sources", "reread_to", Int),
    ("sources", "audited_posts", Int),
    ("sources", "late_posts", Int),
    ("candidates", "explained", sa.Boolean()),
    ("candidates", "ask_at", Int),
    ("candidates", "answered", sa.Boolean()),
]


def upgrade() -> None:
    _add_failures()
    _give_problems_fields()
    _carry_over_open_problems()
    _merge_budget_causes()
    _add_the_plan()
    _extend_reading_state()


def _add_failures() -> None:
    op.create_table(
        "failures",
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("watch", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("count", Int, nullable=False),
        sa.Column("since", Int, nullable=False),
        sa.Column("last_at", Int, nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("needs_user", sa.Boolean(), nullable=False),
    )


def _give_problems_fields() -> None:
    """Format 0001 has a problem's rule and destination only as parts of its key."""
    for name in ("rule", "destination"):
        op.add_column("problems", sa.Column(name, sa.Text(), nullable=False, server_default=""))
    connection = op.get_bind()
    describe = sa.text(
        "UPDATE problems SET rule = :rule, destination = :destination WHERE key = :key"
    )
    for key in connection.scalars(sa.text("SELECT key FROM problems")).all():
        rule, _, subject = key.partition(":")
        destination = subject if rule == "destination" else ""
        connection.execute(describe, {"key": key, "rule": rule, "destination": destination})


def _carry_over_open_problems() -> None:
    """An open problem now lasts as long as its failure's row, so each one gets such a row."""
    connection = op.get_bind()
    add = sa.text(
        "INSERT INTO failures VALUES "
        "(:subject, :watch, :name, :count, :since, 0, :cause, :error, :needs_user)"
    )
    for problem in connection.execute(sa.text("SELECT * FROM problems")).mappings().all():
        shared = {"watch": "", "name": "", "count": 2, "cause": "", "needs_user": False}
        shared |= {"since": problem["opened"] - _LONGEST_PATIENCE, "error": problem["detail"]}
        for failure in _failures_behind(connection, problem):
            connection.execute(add, shared | failure)


def _failures_behind(connection: sa.Connection, problem: sa.RowMapping) -> list[dict[str, object]]:
    if problem["rule"] == "provider":
        cause = _CAUSES_THAT_NEED_THE_USER.get(problem["title"])
        outage = {"subject": "provider", "name": "outage", "needs_user": cause is not None}
        return [outage | {"cause": cause or "unavailable"}]
    if problem["rule"] == "destination":
        return [{"subject": "destination", "name": problem["destination"], "error": "it failed"}]
    if problem["rule"] == "model":
        most_due = sa.text("SELECT watch FROM watches ORDER BY due DESC LIMIT 1")
        return [{"subject": "model", "watch": watch} for watch in connection.scalars(most_due)]
    if problem["rule"] == "query":
        terms = sa.text("SELECT term FROM sources WHERE watch = :watch")
        failing = {"subject": "search", "watch": problem["watch"], "count": 4}
        found = connection.scalars(terms, {"watch": problem["watch"]})
        return [failing | {"name": term} for term in found]
    return []


def _merge_budget_causes() -> None:
    """Sampling was a cause for each watch, and is now one for all."""
    connection = op.get_bind()
    facts = sa.table("facts", sa.column("name", sa.Text()), sa.column("value", sa.JSON()))
    is_told = facts.c.name == "told"
    for causes in connection.scalars(sa.select(facts.c.value).where(is_told)).all():
        times = [at for cause, at in causes.items() if cause.startswith("sampled:")]
        merged = causes | {"sampled": max(times, default=0)}
        connection.execute(sa.update(facts).where(is_told).values(value=merged))


def _add_the_plan() -> None:
    op.create_table(
        "searches",
        sa.Column("id", Int, primary_key=True, autoincrement=False),
        sa.Column("sources", sa.JSON(), nullable=False),
        sa.Column("interval", sa.Double(), nullable=False),
        sa.Column("is_busy", sa.Boolean(), nullable=False),
        sa.Column("sample_posts", Int, nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "deferred_costs",
        sa.Column("post_id", Int, primary_key=True, autoincrement=False),
        sa.Column("hour", Int, primary_key=True, autoincrement=False),
        sa.Column("purpose", sa.Text(), primary_key=True),
        sa.Column("amount", Int, nullable=False),
    )
    op.create_index("searches_by_due_time", "searches", ["due_at"])
    op.create_table(
        "watch_plans",
        sa.Column("watch", sa.Text(), primary_key=True),
        sa.Column("plan", sa.JSON(), nullable=False),
    )


def _extend_reading_state() -> None:
    for table, old, new in _RENAMED_COLUMNS:
        op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    for table, name, kind in _ADDED_COLUMNS:
        zero = sa.false() if isinstance(kind, sa.Boolean) else "0"
        op.add_column(table, sa.Column(name, kind, nullable=False, server_default=zero))
    # Audits start at the cursor, or they would buy again what format 0001 has read.
    op.execute(
        "UPDATE sources SET polled_at = checked,"
        " verified_to = cursor, asked_to = cursor, sampled_to = cursor, reread_to = cursor"
    )
    op.create_index("candidates_to_ask", "candidates", ["answered", "ask_at"])
