"""What a home still holds of an item."""

import sqlalchemy as sa

from backline import registry


def tables_with(home, text):
    """The names of Backline's tables that have `text` in any column."""
    tables = {t for each in registry.modules("tables") for t in each.metadata.tables.values()}
    with home.store.read() as tx:
        return {t.name for t in tables if any(text in str(row) for row in tx.execute(sa.select(t)))}


def partitions(home, name):
    with registry.open_instance(home) as instance:
        return instance.get_dynamic_partitions(name)
