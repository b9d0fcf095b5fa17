"""Gives notices their fields, and follows each delivery recipient by recipient."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Int = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _give_notices_fields()
    _add_receipts()
    _add_forwarded_posts()


def _give_notices_fields() -> None:
    op.execute("ALTER TABLE notices RENAME COLUMN thread TO incident")
    op.create_index("notices_by_incident", "notices", ["incident"])
    op.add_column("notices", sa.Column("state", sa.Text(), nullable=False, server_default=""))
    op.add_column("notices", sa.Column("client", sa.Text(), nullable=False, server_default=""))
    op.add_column("notices", sa.Column("routed_to", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("notices", sa.Column("details", sa.JSON(), nullable=False, server_default="{}"))
    op.execute("UPDATE notices SET state = 'open' WHERE incident != ''")
    op.execute("UPDATE notices SET state = 'resolved' WHERE title LIKE 'Resolved%'")
    op.execute(
        "UPDATE notices SET client = "
        "COALESCE((SELECT client FROM watches WHERE watches.watch = notices.watch), '')"
    )
    # Format 0001 titles forwarded posts "Summary: ...".
    op.execute("UPDATE notices SET title = 'Posts' || SUBSTR(title, 8) WHERE kind = 'posts'")


def _add_receipts() -> None:
    op.create_table(
        "receipts",
        sa.Column("destination", sa.Text(), primary_key=True),
        sa.Column("notice_id", Int, primary_key=True, autoincrement=False),
        sa.Column("recipient", sa.Text(), primary_key=True),
        sa.Column("tried_at", Int, nullable=False),
        sa.Column("messages_done", Int, nullable=False),
        sa.Column("is_failing", sa.Boolean(), nullable=False),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("refusal", sa.Text(), nullable=False),
    )


def _add_forwarded_posts() -> None:
    op.create_table(
        "forwarded_posts",
        sa.Column("destination", sa.Text(), primary_key=True),
        sa.Column("post_id", Int, primary_key=True, autoincrement=False),
        sa.Column("forwarded_at", Int, nullable=False),
        sqlite_with_rowid=False,
    )
