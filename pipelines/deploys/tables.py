"""The supervised service, its deployments, and the samples of their signals."""

import sqlalchemy as sa

from resources.store.tables import Json, Moment, Serial, item_columns, metadata

# A home has one supervisor, so this has one row.
services = sa.Table(
    "services",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("config_path", sa.Text, nullable=False),
    sa.Column("policy", Json, nullable=False),
    sa.Column("process", Json, nullable=False),
    sa.Column("seen_at", Moment, nullable=False),
    sa.Column("live", Json, nullable=False),
    # Bugs from before this are never given a task.
    sa.Column("mending_since", Moment),
)

deployments = sa.Table(
    "deployments",
    metadata,
    *item_columns(),
    sa.Column("ref", sa.Text, nullable=False),
    sa.Column("commit_id", sa.Text, nullable=False),
    # Where a revert goes. Empty when no branch holds the commit.
    sa.Column("branch", sa.Text),
    sa.Column("previous", Json, nullable=False),
    sa.Column("checks", Json),
    sa.Column("cutover_at", Moment),
    sa.Column("baseline", Json),
    sa.Column("watched_seconds", sa.Float, nullable=False, default=0),
    sa.Column("exits", sa.Integer, nullable=False, default=0),
    sa.Column("failed_probes", sa.Integer, nullable=False, default=0),
    sa.Column("fault", Json),
    # The intent: it is stored before the branch is moved.
    sa.Column("revert_commit", sa.Text),
    sa.Column("revert_branch", sa.Text),
    sa.Column("rollback_bug_id", sa.Text),
    sa.Column("resume_to", sa.Text),
    sa.Column("resumed_from", sa.Text),
    # The task whose fix this is, and the first bug of the chain that led to it.
    sa.Column("task_id", sa.Text, index=True),
    sa.Column("bug_id", sa.Text, index=True),
)

deploy_samples = sa.Table(
    "deploy_samples",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column(
        "deployment_id", sa.Text, sa.ForeignKey("deployments.id"), nullable=False, index=True
    ),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("at", Moment, nullable=False),
    sa.Column("signals", Json, nullable=False),
)
