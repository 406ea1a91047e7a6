"""Alembic migrations. They only add, so the previous release runs on a newer database.

One that cannot keep to that must also set `oldest_reader.revision` to its own revision.
"""

import sqlalchemy as sa

from backline import registry
from resources.store.tables import metadata


def without_migrations() -> list[sa.MetaData]:
    """Return the metadata of each pipeline that has its own. Those tables are created on start."""
    return [each.metadata for each in registry.modules("tables") if each.metadata is not metadata]
