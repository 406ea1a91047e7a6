"""The record of each pruning, and indexes for what ticks and submissions read in a large home."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

_ITEM_TABLES = ("analysis_jobs", "stream_tasks", "org_tasks", "bugs", "deployments")
_INDEXED = (
    *((table, "updated_at") for table in _ITEM_TABLES),
    ("analysis_jobs", "source"),
    ("leases", "ended_at"),
    ("stream_steps", "reason"),
    ("stream_tasks", "pause"),
    ("subtitled_songs", "song_id"),
)


def upgrade() -> None:
    for table, column in _INDEXED:
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_table(
        "prunings",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("ended_before", sa.DateTime(), nullable=False),
        sa.Column("pruned_runs", sa.JSON(), nullable=False),
        sa.Column("deleted_runs", sa.JSON(), nullable=False),
        sa.Column("step_events", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
