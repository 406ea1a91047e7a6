"""Tasks, their work graphs and documents, bugs, and the roles' skills."""

import sqlalchemy as sa

from resources.store.tables import Json, Moment, Serial, item_columns, metadata, state_columns

org_tasks = sa.Table(
    "org_tasks",
    metadata,
    *item_columns(),
    sa.Column("request", Json, nullable=False),
    # The stage at work, or the one that a blocked or canceled task goes back to.
    sa.Column("stage", sa.Text, nullable=False),
    sa.Column("loop_round", sa.Integer, nullable=False, default=1),
    sa.Column("rounds_allowed", sa.Integer, nullable=False),
    sa.Column("retry_count", sa.Integer, nullable=False, default=0),
    # Why the last attempt at this stage failed.
    sa.Column("setback", sa.Text),
    sa.Column("notes", Json),
    sa.Column("graph_id", sa.Text),
    sa.Column("is_set_up", sa.Boolean, nullable=False, default=False),
    sa.Column("plan", Json),
    # The user's commit; that with the Benchmark's files; that with the Coder's work.
    sa.Column("base_commit", sa.Text, nullable=False),
    sa.Column("benchmark_commit", sa.Text),
    sa.Column("head_commit", sa.Text),
    sa.Column("verdict", Json),
    sa.Column("merged", sa.Boolean, nullable=False, default=False),
    # The bug that the task was opened to fix.
    sa.Column("bug_id", sa.Text, index=True),
    sa.Column("revisions", Json),
)

work_graphs = sa.Table(
    "work_graphs",
    metadata,
    *state_columns(),
    sa.Column("task_id", sa.Text, sa.ForeignKey("org_tasks.id"), nullable=False, index=True),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("stage", sa.Text, nullable=False),
    sa.Column("loop_round", sa.Integer, nullable=False),
    sa.Column("manifest", Json),
    sa.Column("merged", Json),
    sa.Column("reflections", sa.Integer, nullable=False, default=0),
)

work_nodes = sa.Table(
    "work_nodes",
    metadata,
    sa.Column("graph_id", sa.Text, sa.ForeignKey("work_graphs.id"), primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    # A branch is still to do while it has neither an output nor a failure.
    sa.Column("output", Json),
    sa.Column("failure", sa.Text),
    # What each reflection told it.
    sa.Column("gaps", Json),
    # The commit that its worktree was made from.
    sa.Column("start_commit", sa.Text),
)

agent_journals = sa.Table(
    "agent_journals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("checkpoint", Json),
    # Attempts used since the last usable reply.
    sa.Column("failures", sa.Integer, nullable=False, default=0),
)

agent_activity = sa.Table(
    "agent_activity",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    # A task or a reported bug.
    sa.Column("item_id", sa.Text, nullable=False),
    sa.Column("at", Moment, nullable=False),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("verb", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Index(None, "item_id", "id"),
)

baselines = sa.Table(
    "baselines",
    metadata,
    sa.Column("task_id", sa.Text, sa.ForeignKey("org_tasks.id"), primary_key=True),
    # Of the commit, the command and its time limit.
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("run", Json, nullable=False),
)

artifacts = sa.Table(
    "artifacts",
    metadata,
    sa.Column("task_id", sa.Text, sa.ForeignKey("org_tasks.id"), primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("loop_round", sa.Integer, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("at", Moment, nullable=False),
)

bugs = sa.Table(
    "bugs",
    metadata,
    *item_columns(),
    # Whose history the trace is part of: the task's for a failed test, otherwise its own.
    sa.Column("item_id", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("task_id", sa.Text, index=True),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("faults", Json),
    sa.Column("notes", Json),
    sa.Column("lineage", Json),
    sa.Column("ballot", sa.Integer, nullable=False, default=1),
    sa.Column("votes", Json),
    sa.Column("category", sa.Text),
    sa.Column("role", sa.Text),
    sa.Column("detail", sa.Text),
    sa.Column("route", sa.Text),
    # Whether the task that fixes it is merged.
    sa.Column("merge_fix", sa.Boolean, nullable=False, default=False),
    # What a rollback saw.
    sa.Column("signals", Json),
)

skills = sa.Table(
    "skills",
    metadata,
    sa.Column("role", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("text", sa.Text, nullable=False),
    # The bug that it was learnt from, which may have been deleted since.
    sa.Column("bug_id", sa.Text, nullable=False),
    sa.Column("in_use", sa.Boolean, nullable=False),
    sa.Column("at", Moment, nullable=False),
)
