"""Items and their history, songs, limits and upkeep."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "analysis_jobs",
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
        sa.Column("lyrics", sa.JSON(), nullable=False),
        sa.Column("target_language", sa.Text(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("glossary", sa.JSON(), nullable=False),
        sa.Column("source", sa.Text()),
        sa.Column("file_stem", sa.Text(), nullable=False),
        sa.Column("out_dir", sa.Text()),
        sa.Column("audio", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_analysis_jobs_claim_token", "analysis_jobs", ["claim_token"])
    op.create_index("ix_analysis_jobs_created_at", "analysis_jobs", ["created_at"])
    op.create_index("ix_analysis_jobs_file_stem", "analysis_jobs", ["file_stem"])
    op.create_index("ix_analysis_jobs_state", "analysis_jobs", ["state"])
    op.create_table(
        "bookmarks",
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("event_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("reader"),
    )
    op.create_table(
        "budget_guardrails",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "budgets",
        sa.Column("per", sa.Text(), nullable=False),
        sa.Column("tokens", sa.BigInteger()),
        sa.Column("usd", sa.Float()),
        sa.PrimaryKeyConstraint("per"),
    )
    op.create_table(
        "events",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("item_id", sa.Text()),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("from_state", sa.Text(), nullable=False),
        sa.Column("to_state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_events_item_id", "events", ["item_id"])
    op.create_table(
        "inbox_files",
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.Column("item_id", sa.Text()),
        sa.Column("problem", sa.Text()),
        sa.PrimaryKeyConstraint("folder", "name"),
    )
    op.create_table(
        "leases",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("process", sa.JSON()),
        sa.Column("claimed_at", sa.DateTime(), nullable=False),
        sa.Column("started_at", sa.DateTime()),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
        sa.Column("lost", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_index("ix_leases_item_id", "leases", ["item_id"])
    op.create_table(
        "log_files",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("closed_at", sa.DateTime()),
        sa.Column("purged_at", sa.DateTime()),
        sa.Column("purge_error", sa.Text()),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_index("ix_log_files_status", "log_files", ["status"])
    op.create_table(
        "log_retention",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "model_calls",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("prompt_tokens", sa.BigInteger(), nullable=False),
        sa.Column("completion_tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Float()),
        sa.Column("estimated", sa.Boolean(), nullable=False),
        sa.Column("reserved_tokens", sa.BigInteger(), nullable=False),
        sa.Column("reserved_usd", sa.Float()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_model_calls_at", "model_calls", ["at"])
    op.create_index("ix_model_calls_item_id", "model_calls", ["item_id"])
    op.create_table(
        "notifications",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("available_at", sa.DateTime()),
        sa.Column("sent_at", sa.DateTime()),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_notifications_available_at", "notifications", ["available_at"])
    op.create_table(
        "quota_gates",
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("limit_type", sa.Text(), nullable=False),
        sa.Column("available_at", sa.DateTime(), nullable=False),
        sa.Column("probes", sa.Integer(), nullable=False),
        sa.Column("probe_call", sa.BigInteger()),
        sa.PrimaryKeyConstraint("account"),
    )
    op.create_table(
        "stream_tasks",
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
        sa.Column("available_at", sa.DateTime()),
        sa.Column("until", sa.Text()),
        sa.Column("pause", sa.Text()),
        sa.Column("duration_ms", sa.BigInteger()),
        sa.Column("songs", sa.JSON()),
        sa.Column("timeline", sa.JSON()),
        sa.Column("approved", sa.Boolean(), nullable=False),
        sa.Column("answers", sa.Integer(), nullable=False),
        sa.Column("clips", sa.JSON()),
        sa.Column("aid", sa.BigInteger()),
        sa.Column("bvid", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_stream_tasks_available_at", "stream_tasks", ["available_at"])
    op.create_index("ix_stream_tasks_claim_token", "stream_tasks", ["claim_token"])
    op.create_index("ix_stream_tasks_created_at", "stream_tasks", ["created_at"])
    op.create_index("ix_stream_tasks_state", "stream_tasks", ["state"])
    op.create_table(
        "usage_limit_waits",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("account", sa.Text()),
        sa.Column("started_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "analysis_tasks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("claim_token", sa.Text()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("available_at", sa.DateTime()),
        sa.Column("started_at", sa.DateTime()),
        sa.Column("plan", sa.JSON()),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("result", sa.JSON()),
        sa.Column("correction", sa.JSON()),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["analysis_jobs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_analysis_tasks_fingerprint", "analysis_tasks", ["fingerprint"])
    op.create_index("ix_analysis_tasks_job_id_state", "analysis_tasks", ["job_id", "state"])
    op.create_table(
        "publications",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("publisher", sa.Text(), nullable=False),
        sa.Column("journal", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"],
            ["stream_tasks.id"],
        ),
        sa.PrimaryKeyConstraint("task_id", "publisher"),
    )
    op.create_table(
        "stream_steps",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime()),
        sa.Column("ended_at", sa.DateTime()),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("progress", sa.Float()),
        sa.Column("expected_at", sa.DateTime()),
        sa.ForeignKeyConstraint(
            ["task_id"],
            ["stream_tasks.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_stream_steps_task_id", "stream_steps", ["task_id"])
    op.create_table(
        "transcript_chunks",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("start_ms", sa.BigInteger(), nullable=False),
        sa.Column("end_ms", sa.BigInteger(), nullable=False),
        sa.Column("cues", sa.JSON(), nullable=False),
        sa.Column("sound", sa.LargeBinary()),
        sa.ForeignKeyConstraint(
            ["task_id"],
            ["stream_tasks.id"],
        ),
        sa.PrimaryKeyConstraint("task_id", "start_ms"),
    )
