"""Adds the time of each incident's first notice, and fills it in from the retained notices."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("incidents", sa.Column("notified_at", Int, nullable=False, server_default="0"))
    # notices.incident is "spike:WATCH:OPENED_AT", or "spike:WATCH:ALERT:OPENED_AT".
    op.execute(
        """
        UPDATE incidents SET notified_at = COALESCE((
            SELECT MIN(created_at) FROM notices
            WHERE state = 'open' AND incident = 'spike:' || incidents.watch
                || CASE WHEN incidents.alert = '' THEN '' ELSE ':' || incidents.alert END
                || ':' || CAST(incidents.opened_at AS TEXT)
        ), 0)
        """
    )
