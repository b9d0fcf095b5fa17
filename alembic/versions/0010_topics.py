"""Adds topics and their posts."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "topics",
        sa.Column("id", Int, primary_key=True),
        sa.Column("watch", sa.Text, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("started_at", Int, nullable=False),
        sa.Column("detected_at", Int, nullable=False),
        sa.Column("ended_at", Int, nullable=False),
        sa.Column("window_seconds", Int, nullable=False),
        sa.Column("author_count", Int, nullable=False),
        sa.Column("baseline_count", sa.Double, nullable=False),
        sa.Column("bucket_counts", sa.JSON, nullable=False),
        sa.Column("is_pending", sa.Boolean, nullable=False),
        sa.Column("is_ended", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("topics_by_watch", "topics", ["watch", "started_at"])
    op.create_index("topics_ongoing", "topics", ["is_ended"])
    op.create_table(
        "topic_posts",
        sa.Column("topic_id", Int, primary_key=True, autoincrement=False),
        sa.Column("post_id", Int, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
    op.create_index("topic_posts_by_post", "topic_posts", ["post_id"])
