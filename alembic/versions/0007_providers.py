"""Records the provider of each cost and of each learned value. Earlier data is TwitterAPI.io's."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_PROVIDER = "twitterapi"
_PROVIDER_FACTS = ["liveness", "sharing", "audit", "audit purses", "balance"]
_facts = sa.table("facts", sa.column("name", sa.Text), sa.column("value", sa.JSON))


def upgrade() -> None:
    _add_provider_key(
        "ledger",
        keys={"hour": Int, "watch": sa.Text, "client": sa.Text, "purpose": sa.Text},
        amounts=["settled", "unconfirmed"],
        sqlite_with_rowid=False,
    )
    _add_provider_key(
        "deferred_costs", keys={"post_id": Int, "hour": Int, "purpose": sa.Text}, amounts=["amount"]
    )
    op.create_table(
        "invalid_responses",
        sa.Column("id", Int, primary_key=True),
        sa.Column("provider", sa.Text, nullable=False),
        sa.Column("received_at", Int, nullable=False),
        sa.Column("field", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    is_provider_fact = _facts.c.name.in_(_PROVIDER_FACTS)
    op.execute(_facts.update().where(is_provider_fact).values(name=_facts.c.name + f":{_PROVIDER}"))
    if op.get_bind().scalar(sa.text("SELECT count(*) FROM sources")):
        op.bulk_insert(_facts, [{"name": "provider", "value": {"name": _PROVIDER}}])


def _add_provider_key(
    table: str, keys: dict[str, sa.types.TypeEngine], amounts: list[str], **options: bool
) -> None:
    """Rebuild `table` with `provider` in its primary key, which SQLite cannot alter in place."""
    op.execute(f"CREATE TABLE {table}_copy AS SELECT * FROM {table}")
    op.drop_table(table)
    op.create_table(
        table,
        *(
            sa.Column(name, kind, primary_key=True, autoincrement=False)
            for name, kind in (keys | {"provider": sa.Text}).items()
        ),
        *(sa.Column(name, Int, nullable=False) for name in amounts),
        **options,
    )
    columns = ", ".join([*keys, *amounts])
    provider = f"CASE WHEN purpose IN ('model', 'labels') THEN '' ELSE '{_PROVIDER}' END"
    op.execute(
        f"INSERT INTO {table} ({columns}, provider) SELECT {columns}, {provider} FROM {table}_copy"
    )
    op.drop_table(f"{table}_copy")
