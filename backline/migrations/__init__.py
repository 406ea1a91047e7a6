"""Alembic migrations. They only add, so the previous release runs on a newer database."""
