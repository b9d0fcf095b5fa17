"""Gives daily and weekly digests separate state, and adds the tables for popular posts."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    for name in ("client", "digest"):
        op.add_column("summaries", sa.Column(name, sa.Text, nullable=False, server_default=""))
    _rebuild_digests()
    op.create_table(
        "engagement_checks",
        sa.Column("watch", sa.Text, primary_key=True),
        sa.Column("checked_at", Int, nullable=False),
    )
    op.create_table(
        "popular_posts",
        sa.Column("watch", sa.Text, primary_key=True),
        sa.Column("alert", sa.Text, primary_key=True),
        sa.Column("post_id", Int, primary_key=True, autoincrement=False),
    )


def _rebuild_digests() -> None:
    """Copy each row to both schedules. The first start deletes those that are not configured."""
    op.execute("CREATE TABLE digests_copy AS SELECT * FROM digests")
    op.drop_table("digests")
    op.create_table(
        "digests",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("client", "watch", "schedule")),
        *(
            sa.Column(name, Int, nullable=False)
            for name in ("due_after", "covered_until", "waiting_since")
        ),
    )
    for schedule in ("daily", "weekly"):
        op.execute(
            f"""
            INSERT INTO digests (client, watch, schedule, due_after, covered_until, waiting_since)
            SELECT client, watch, '{schedule}',
                CASE WHEN started_at > covered_until THEN started_at ELSE covered_until END,
                0, waiting_since
            FROM digests_copy
            """
        )
    op.drop_table("digests_copy")
