"""A stream's approvals for each destination, and what recorders' webhooks have reported."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("stream_tasks", sa.Column("approvals", sa.JSON()))
    op.add_column("inbox_files", sa.Column("setup_error", sa.Text()))
    op.create_table(
        "recorder_rooms",
        sa.Column("room", sa.Text(), nullable=False),
        sa.Column("streamer", sa.Text()),
        sa.Column("title", sa.Text()),
        sa.Column("event_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("room"),
    )
    op.create_table(
        "recorder_files",
        sa.Column("stem", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("origin", sa.JSON(), nullable=False),
        sa.Column("is_final", sa.Boolean(), nullable=False),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("stem"),
    )
