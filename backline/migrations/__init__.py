"""Alembic migrations. They only add, so the previous release runs on a newer database.

One that cannot keep to that must also set `oldest_reader.revision` to its own revision.
"""
