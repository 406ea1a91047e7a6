"""The supervised service and its deployments."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "deployments",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("files", sa.JSON()),
        sa.Column("claim_token", sa.Text()),
        sa.Column("dispatches", sa.Integer(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("ref", sa.Text(), nullable=False),
        sa.Column("commit_id", sa.Text(), nullable=False),
        sa.Column("branch", sa.Text()),
        sa.Column("previous", sa.JSON(), nullable=False),
        sa.Column("checks", sa.JSON()),
        sa.Column("cutover_at", sa.DateTime()),
        sa.Column("baseline", sa.JSON()),
        sa.Column("watched_seconds", sa.Float(), nullable=False),
        sa.Column("exits", sa.Integer(), nullable=False),
        sa.Column("failed_probes", sa.Integer(), nullable=False),
        sa.Column("fault", sa.JSON()),
        sa.Column("revert_commit", sa.Text()),
        sa.Column("revert_branch", sa.Text()),
        sa.Column("rollback_bug_id", sa.Text()),
        sa.Column("resume_to", sa.Text()),
        sa.Column("resumed_from", sa.Text()),
        sa.Column("task_id", sa.Text()),
        sa.Column("bug_id", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_deployments_bug_id", "deployments", ["bug_id"])
    op.create_index("ix_deployments_claim_token", "deployments", ["claim_token"])
    op.create_index("ix_deployments_task_id", "deployments", ["task_id"])
    op.create_table(
        "services",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("config_path", sa.Text(), nullable=False),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.Column("process", sa.JSON(), nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.Column("live", sa.JSON(), nullable=False),
        sa.Column("mending_since", sa.DateTime()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "deploy_samples",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("deployment_id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("signals", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["deployment_id"],
            ["deployments.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_deploy_samples_deployment_id", "deploy_samples", ["deployment_id"])
