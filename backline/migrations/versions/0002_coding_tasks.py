"""Coding tasks, their work graphs, bugs and skills."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "agent_journals",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("checkpoint", sa.JSON()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "bugs",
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
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("faults", sa.JSON()),
        sa.Column("notes", sa.JSON()),
        sa.Column("lineage", sa.JSON()),
        sa.Column("ballot", sa.Integer(), nullable=False),
        sa.Column("votes", sa.JSON()),
        sa.Column("category", sa.Text()),
        sa.Column("role", sa.Text()),
        sa.Column("detail", sa.Text()),
        sa.Column("route", sa.Text()),
        sa.Column("merge_fix", sa.Boolean(), nullable=False),
        sa.Column("signals", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_bugs_claim_token", "bugs", ["claim_token"])
    op.create_index("ix_bugs_task_id", "bugs", ["task_id"])
    op.create_table(
        "org_tasks",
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
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("loop_round", sa.Integer(), nullable=False),
        sa.Column("rounds_allowed", sa.Integer(), nullable=False),
        sa.Column("retry_count", sa.Integer(), nullable=False),
        sa.Column("setback", sa.Text()),
        sa.Column("notes", sa.JSON()),
        sa.Column("graph_id", sa.Text()),
        sa.Column("is_set_up", sa.Boolean(), nullable=False),
        sa.Column("plan", sa.JSON()),
        sa.Column("base_commit", sa.Text(), nullable=False),
        sa.Column("benchmark_commit", sa.Text()),
        sa.Column("head_commit", sa.Text()),
        sa.Column("verdict", sa.JSON()),
        sa.Column("merged", sa.Boolean(), nullable=False),
        sa.Column("bug_id", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_org_tasks_bug_id", "org_tasks", ["bug_id"])
    op.create_index("ix_org_tasks_claim_token", "org_tasks", ["claim_token"])
    op.create_index("ix_org_tasks_state", "org_tasks", ["state"])
    op.create_table(
        "artifacts",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("loop_round", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"],
            ["org_tasks.id"],
        ),
        sa.PrimaryKeyConstraint("task_id", "name", "version"),
    )
    op.create_table(
        "baselines",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("run", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"],
            ["org_tasks.id"],
        ),
        sa.PrimaryKeyConstraint("task_id", "digest"),
    )
    op.create_table(
        "skills",
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("in_use", sa.Boolean(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["bug_id"],
            ["bugs.id"],
        ),
        sa.PrimaryKeyConstraint("role", "version"),
    )
    op.create_table(
        "work_graphs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("loop_round", sa.Integer(), nullable=False),
        sa.Column("manifest", sa.JSON()),
        sa.Column("merged", sa.JSON()),
        sa.Column("reflections", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"],
            ["org_tasks.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_work_graphs_task_id", "work_graphs", ["task_id"])
    op.create_table(
        "work_nodes",
        sa.Column("graph_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("output", sa.JSON()),
        sa.Column("failure", sa.Text()),
        sa.Column("gaps", sa.JSON()),
        sa.Column("start_commit", sa.Text()),
        sa.ForeignKeyConstraint(
            ["graph_id"],
            ["work_graphs.id"],
        ),
        sa.PrimaryKeyConstraint("graph_id", "name"),
    )
