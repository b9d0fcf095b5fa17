"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Int = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "candidates",
        sa.Column("post_id", Int, autoincrement=False, nullable=False),
        sa.Column("watch", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("term", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("news", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("post_id", "watch", "term"),
    )
    op.create_table(
        "counts",
        sa.Column("watch", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("minute", Int, autoincrement=False, nullable=False),
        sa.Column("posts", Int, nullable=False),
        sa.PrimaryKeyConstraint("watch", "minute"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "deliveries",
        sa.Column("destination", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("notice_id", Int, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("destination", "notice_id"),
    )
    op.create_table(
        "facts",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "gaps",
        sa.Column("id", Int, nullable=False),
        sa.Column("watch", sa.Text(), nullable=False),
        sa.Column("term", sa.Text(), nullable=False),
        sa.Column("since", Int, nullable=False),
        sa.Column("until", Int, nullable=False),
        sa.Column("max_id", Int, nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("refill", sa.Boolean(), nullable=False),
        sa.Column("looks", Int, nullable=False),
        sa.Column("looked_at", Int, nullable=False),
        sa.Column("estimate", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("gaps_by_watch", "gaps", ["watch", "until"], unique=False)
    op.create_index("gaps_to_refill", "gaps", ["refill"], unique=False)
    op.create_table(
        "incidents",
        sa.Column("watch", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("at", Int, autoincrement=False, nullable=False),
        sa.Column("began", Int, nullable=False),
        sa.Column("seconds", Int, nullable=False),
        sa.Column("posts", Int, nullable=False),
        sa.Column("usual", Int, nullable=False),
        sa.Column("alerted_at", Int, nullable=False),
        sa.Column("last_at", Int, nullable=False),
        sa.Column("hot_at", Int, nullable=False),
        sa.Column("peak", Int, nullable=False),
        sa.Column("rearmed", sa.Boolean(), nullable=False),
        sa.Column("announced", sa.Boolean(), nullable=False),
        sa.Column("over", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("watch", "at"),
    )
    op.create_table(
        "lease",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("epoch", Int, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "ledger",
        sa.Column("hour", Int, autoincrement=False, nullable=False),
        sa.Column("watch", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("client", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("purpose", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("settled", Int, nullable=False),
        sa.Column("unconfirmed", Int, nullable=False),
        sa.PrimaryKeyConstraint("hour", "watch", "client", "purpose"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "matches",
        sa.Column("id", Int, nullable=False),
        sa.Column("watch", sa.Text(), nullable=False),
        sa.Column("post_id", Int, nullable=False),
        sa.Column("muted", sa.Boolean(), nullable=False),
        sa.Column("news", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("matches_by_post", "matches", ["post_id"], unique=False)
    op.create_index("matches_in_order", "matches", ["watch", "id"], unique=False)
    op.create_index("matches_once", "matches", ["watch", "post_id"], unique=True)
    op.create_table(
        "notices",
        sa.Column("id", Int, nullable=False),
        sa.Column("created", Int, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("watch", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "posts",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("context", sa.Text(), nullable=False),
        sa.Column("lang", sa.Text(), nullable=False),
        sa.Column("followers", Int, nullable=False),
        sa.Column("likes", Int, nullable=False),
        sa.Column("reposts", Int, nullable=False),
        sa.Column("replies", Int, nullable=False),
        sa.Column("views", Int, nullable=False),
        sa.Column("is_reply", sa.Boolean(), nullable=False),
        sa.Column("is_repost", sa.Boolean(), nullable=False),
        sa.Column("counted_at", Int, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "problems",
        sa.Column("key", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("watch", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("opened", Int, nullable=False),
        sa.Column("announced_at", Int, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "raw_posts",
        sa.Column("id", Int, nullable=False),
        sa.Column("post_id", Int, nullable=False),
        sa.Column("raw", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("raw_posts_once", "raw_posts", ["post_id"], unique=True)
    op.create_table(
        "sources",
        sa.Column("watch", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("term", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("started", Int, nullable=False),
        sa.Column("cursor", Int, nullable=False),
        sa.Column("read_since", Int, nullable=False),
        sa.Column("checked", Int, nullable=False),
        sa.Column("quiet_since", Int, nullable=False),
        sa.Column("anchor", Int, nullable=False),
        sa.Column("mass", sa.Double(), nullable=False),
        sa.Column("recent_mass", sa.Double(), nullable=False),
        sa.Column("mass_at", Int, nullable=False),
        sa.Column("posted_at", Int, nullable=False),
        sa.Column("looked_up_at", Int, nullable=False),
        sa.Column("missing", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("watch", "term"),
    )
    op.create_table(
        "summaries",
        sa.Column("id", Int, nullable=False),
        sa.Column("watch", sa.Text(), nullable=False),
        sa.Column("created", Int, nullable=False),
        sa.Column("posts", Int, nullable=False),
        sa.Column("posts_read", Int, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("summaries_by_watch", "summaries", ["watch", "created"], unique=False)
    op.create_table(
        "tallies",
        sa.Column("scope", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("since", Int, autoincrement=False, nullable=False),
        sa.Column("until", Int, autoincrement=False, nullable=False),
        sa.Column("used", Int, nullable=False),
        sa.PrimaryKeyConstraint("scope", "since", "until"),
    )
    op.create_table(
        "watches",
        sa.Column("watch", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("client", sa.Text(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("started", Int, nullable=False),
        sa.Column("baseline_since", Int, nullable=False),
        sa.Column("filed", Int, nullable=False),
        sa.Column("stored", Int, nullable=False),
        sa.Column("due", Int, nullable=False),
        sa.Column("summarized_to", Int, nullable=False),
        sa.Column("listed_to", Int, nullable=False),
        sa.Column("forwarded_to", Int, nullable=False),
        sa.Column("summarized_at", Int, nullable=False),
        sa.Column("listed_at", Int, nullable=False),
        sa.Column("digested_at", Int, nullable=False),
        sa.Column("judged_to", Int, nullable=False),
        sa.Column("snoozed_until", Int, nullable=False),
        sa.PrimaryKeyConstraint("watch"),
    )
    op.execute("INSERT INTO lease (id, epoch) VALUES (1, 0)")
