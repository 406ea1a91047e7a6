"""Indexes for lists of items."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_index("ix_analysis_jobs_reason", "analysis_jobs", ["reason"])
    op.create_index("ix_bugs_created_at", "bugs", ["created_at"])
    op.create_index("ix_bugs_reason", "bugs", ["reason"])
    op.create_index("ix_bugs_state", "bugs", ["state"])
    op.create_index("ix_deployments_created_at", "deployments", ["created_at"])
    op.create_index("ix_deployments_reason", "deployments", ["reason"])
    op.create_index("ix_deployments_state", "deployments", ["state"])
    op.create_index("ix_org_tasks_created_at", "org_tasks", ["created_at"])
    op.create_index("ix_org_tasks_reason", "org_tasks", ["reason"])
    op.create_index("ix_stream_tasks_reason", "stream_tasks", ["reason"])
