"""Deleted and dismissed items, and the text that search reads.

Publications and skills outlive their items, so they lose their foreign keys. Older releases do
not notice that.
"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_ITEM_TABLES = ("analysis_jobs", "stream_tasks", "org_tasks", "bugs", "deployments")
# SQLite's constraints have no names, so they are given PostgreSQL's.
_NAMES = {"fk": "%(table_name)s_%(column_0_name)s_fkey"}


def upgrade() -> None:
    for table, column in (("publications", "task_id"), ("skills", "bug_id")):
        with op.batch_alter_table(table, naming_convention=_NAMES) as batch:
            batch.drop_constraint(f"{table}_{column}_fkey", type_="foreignkey")
    op.create_table(
        "deleted_items",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("deleted_at", sa.DateTime(), nullable=False),
        sa.Column("times", sa.Integer(), nullable=False),
        sa.Column("last_call", sa.BigInteger()),
        sa.Column("remains", sa.JSON()),
        sa.Column("sweep_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_deleted_items_sweep_at", "deleted_items", ["sweep_at"])
    op.create_table(
        "deleted_recordings",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("task_id"),
    )
    op.create_table(
        "dismissals",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("last_event", sa.BigInteger(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.add_column("inbox_files", sa.Column("dismissed_at", sa.DateTime()))
    op.create_table(
        "search_texts",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("as_of", sa.DateTime(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    for table in _ITEM_TABLES:
        op.create_index(f"ix_{table}_id_updated_at", table, ["id", "updated_at"])
