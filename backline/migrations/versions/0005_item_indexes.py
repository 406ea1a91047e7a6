"""Indexes for lists of items."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.drop_index("ix_analysis_jobs_state", table_name="analysis_jobs")
    op.create_index("ix_analysis_jobs_reason", "analysis_jobs", ["reason"])
    op.create_index("ix_analysis_jobs_state_created_at", "analysis_jobs", ["state", "created_at"])
    op.create_index("ix_bugs_created_at", "bugs", ["created_at"])
    op.create_index("ix_bugs_reason", "bugs", ["reason"])
    op.create_index("ix_bugs_state_created_at", "bugs", ["state", "created_at"])
    op.create_index("ix_deployments_created_at", "deployments", ["created_at"])
    op.create_index("ix_deployments_reason", "deployments", ["reason"])
    op.create_index("ix_deployments_state_created_at", "deployments", ["state", "created_at"])
    op.drop_index("ix_org_tasks_state", table_name="org_tasks")
    op.create_index("ix_org_tasks_created_at", "org_tasks", ["created_at"])
    op.create_index("ix_org_tasks_reason", "org_tasks", ["reason"])
    op.create_index("ix_org_tasks_state_created_at", "org_tasks", ["state", "created_at"])
    op.drop_index("ix_stream_tasks_state", table_name="stream_tasks")
    op.create_index("ix_stream_tasks_reason", "stream_tasks", ["reason"])
    op.create_index("ix_stream_tasks_state_created_at", "stream_tasks", ["state", "created_at"])
