"""Counts a receipt's progress in posts instead of messages.

A message has at least one post, so a partly sent notice may repeat posts but loses none.
"""

from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.execute("ALTER TABLE receipts RENAME COLUMN sent_message_count TO sent_post_count")
