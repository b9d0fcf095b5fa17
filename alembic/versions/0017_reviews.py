"""Adds the user's review of a match, and the reason that a match has no classification."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    for column in (
        sa.Column("review", sa.Text, nullable=False, server_default=""),
        sa.Column("corrected_at", Int, nullable=False, server_default="0"),
        sa.Column("unlabelled_reason", sa.Text, nullable=False, server_default=""),
    ):
        op.add_column("matches", column)
    is_corrected = sa.text("corrected_at > 0")
    op.create_index(
        "matches_corrected",
        "matches",
        ["watch", "corrected_at"],
        sqlite_where=is_corrected,
        postgresql_where=is_corrected,
    )
