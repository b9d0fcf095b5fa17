"""Adds the record of billed posts and the cache of authors, which the X API needs."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "billed_posts",
        sa.Column("provider", sa.Text, primary_key=True),
        sa.Column("post_id", Int, primary_key=True, autoincrement=False),
        sa.Column("day", Int, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "authors",
        sa.Column("id", Int, primary_key=True, autoincrement=False),
        sa.Column("handle", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("followers", Int, nullable=False),
        sa.Column("fetched_at", Int, nullable=False),
    )
