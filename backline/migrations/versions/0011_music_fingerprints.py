"""The music that a stream left out, and fingerprints to recognise corrected music by."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("stream_tasks", sa.Column("left_out", sa.JSON()))
    op.create_table(
        "music_fingerprints",
        sa.Column("task_id", sa.Text(), sa.ForeignKey("stream_tasks.id"), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("found", sa.JSON(), nullable=False),
        sa.Column("lines", sa.JSON(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("task_id", "number"),
    )
