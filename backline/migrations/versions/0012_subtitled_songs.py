"""The songs whose analyses a stream's subtitles are made from."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "subtitled_songs",
        sa.Column("task_id", sa.Text(), sa.ForeignKey("stream_tasks.id"), nullable=False),
        sa.Column("song_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Text()),
        sa.Column("seen_at", sa.DateTime()),
        sa.Column("is_complete", sa.Boolean(), nullable=False),
        sa.Column("retry", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("task_id", "song_id"),
    )
