"""Adds each source's `read_until`, and splits the stored evidence by kind of search."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    column_type = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.add_column(
        "sources", sa.Column("read_until", column_type, nullable=False, server_default="0")
    )
    op.execute("UPDATE sources SET read_until = cursor")
    stored_values = sa.table("stored_values", sa.column("name"), sa.column("value", sa.JSON))
    connection = op.get_bind()
    for name, value in connection.execute(sa.select(stored_values)).all():
        if _convert_value(name.partition(":")[0], value):
            connection.execute(
                stored_values.update().where(stored_values.c.name == name).values(value=value)
            )


def _convert_value(name: str, value: Any) -> bool:
    """Update the stored `value` in place, and return whether it has changed."""
    match name:
        case "liveness":
            evidence = {
                "indexed_until": value.pop("newest_post_at", 0),
                "advanced_at": value.get("last_result_at", 0),
            }
            value["evidence"] = dict.fromkeys(["keyword", "author", "list"], evidence)
            value |= {"list_post": None, "list_query": "", "common_word_seconds": 0.01}
        case "audit_targets":
            value["post_rates"] = {"keyword": value.pop("post_rate", 0)}
        case "batching_state":
            value["ids_ignored_at"] = 0
        case _:
            return False
    return True
