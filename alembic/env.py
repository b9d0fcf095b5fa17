"""Alembic's entry point. `monitor.store.db.migrations` passes in a locked transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table_schema=context.config.attributes.get("schema"),
    transactional_ddl=True,
    render_as_batch=True,
)
context.run_migrations()
