"""Alembic's entry point. `resources.store.schema` hands it an open transaction."""

from alembic import context

from resources.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
