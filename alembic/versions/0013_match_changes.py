"""Adds the log of changes to a match's state, and the trigram signature of each search text."""

from zlib import crc32

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")

_SIGNATURE_COLUMNS = ("signature_0", "signature_1", "signature_2", "signature_3")
_BITS_PER_COLUMN = 63
_SELECT_TEXTS = sa.text(
    "SELECT post_id, text FROM search_texts WHERE post_id > :after_id ORDER BY post_id LIMIT 2000"
)
_ASSIGNMENTS = ", ".join(f"{name} = :{name}" for name in _SIGNATURE_COLUMNS)
_UPDATE_SIGNATURE = sa.text(f"UPDATE search_texts SET {_ASSIGNMENTS} WHERE post_id = :post_id")


def upgrade() -> None:
    _create_match_changes()
    for name in _SIGNATURE_COLUMNS:
        op.add_column("search_texts", sa.Column(name, Int, nullable=False, server_default="0"))
    connection = op.get_bind()
    after_id = -1
    while rows := connection.execute(_SELECT_TEXTS, {"after_id": after_id}).all():
        signatures = [{"post_id": row.post_id, **_compute_signature(row.text)} for row in rows]
        connection.execute(_UPDATE_SIGNATURE, signatures)
        after_id = rows[-1].post_id


def _compute_signature(text: str) -> dict[str, int]:
    data = text.encode()
    bit_count = _BITS_PER_COLUMN * len(_SIGNATURE_COLUMNS)
    signature = dict.fromkeys(_SIGNATURE_COLUMNS, 0)
    for bit in {crc32(data[index : index + 3]) % bit_count for index in range(len(data) - 2)}:
        signature[_SIGNATURE_COLUMNS[bit // _BITS_PER_COLUMN]] |= 1 << bit % _BITS_PER_COLUMN
    return signature


def _create_match_changes() -> None:
    op.create_table(
        "match_changes",
        sa.Column("id", Int, primary_key=True),
        sa.Column("match_id", Int, nullable=False),
        sa.Column("last_match_id", Int, nullable=False),
        sa.Column("is_muted", sa.Boolean, nullable=False),
        sa.Column("is_relevant", sa.Boolean),
        sa.Column("sentiment", sa.Text, nullable=False),
        sa.Column("labels", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("match_changes_by_match", "match_changes", ["match_id"])
