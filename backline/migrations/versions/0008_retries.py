"""Next actions apart from messages, items that wait for a time, and saved unusable replies."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_TABLES_WITH_STATES = (
    "analysis_jobs",
    "analysis_tasks",
    "budget_guardrails",
    "bugs",
    "deployments",
    "log_retention",
    "org_tasks",
    "stream_steps",
    "stream_tasks",
    "usage_limit_waits",
    "work_graphs",
)


def upgrade() -> None:
    for table in _TABLES_WITH_STATES:
        op.add_column(table, sa.Column("next_action", sa.Text()))
    op.create_table(
        "item_delays",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("available_at", sa.DateTime(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("failed_launches", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "unusable_replies",
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("reply", sa.JSON(), nullable=False),
        sa.Column("is_final", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("item_id", "question"),
    )
