"""Adds the state of labelling."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "labelling",
        _key("watch", sa.Text),
        *_integers("labelled_to", "ready_to", "waiting_since", "asked_at"),
    )
    op.create_table(
        "originals",
        _key("watch", sa.Text),
        _key("fingerprint", Int),
        *_integers("match_id", "judged_at"),
        sqlite_with_rowid=False,
    )
    op.create_index("originals_by_age", "originals", ["judged_at"])
    op.create_table(
        "label_samples",
        _key("watch", sa.Text),
        _key("minute", Int),
        *_integers("judged", "irrelevant", "skipped"),
        sqlite_with_rowid=False,
    )
    op.create_table("revisions", _key("watch", sa.Text), *_integers("match_id"))


def _key(name: str, kind: sa.types.TypeEngine) -> sa.Column:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _integers(*names: str) -> list[sa.Column]:
    return [sa.Column(name, Int, nullable=False) for name in names]
