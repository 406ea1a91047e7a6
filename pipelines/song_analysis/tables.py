"""One row for each song, and one for each of its tasks."""

import sqlalchemy as sa

from resources.store.tables import USER_PATHS, Json, Moment, item_columns, metadata, state_columns

analysis_jobs = sa.Table(
    "analysis_jobs",
    metadata,
    *item_columns(),
    # What was asked for. These four make the id.
    sa.Column("lyrics", Json, nullable=False),
    sa.Column("target_language", sa.Text, nullable=False),
    sa.Column("model", sa.Text),
    sa.Column("glossary", Json, nullable=False),
    # Where it came from and where its files go.
    sa.Column("source", sa.Text, index=True, info=USER_PATHS),
    sa.Column("file_stem", sa.Text, nullable=False),
    sa.Column("out_dir", sa.Text, info=USER_PATHS),
    sa.Column("audio", sa.Text, info=USER_PATHS),
    sa.Index(None, "file_stem"),
)

analysis_tasks = sa.Table(
    "analysis_tasks",
    metadata,
    *state_columns(),
    sa.Column("job_id", sa.Text, sa.ForeignKey(analysis_jobs.c.id), nullable=False),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("claim_token", sa.Text),
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    sa.Column("available_at", Moment),
    sa.Column("started_at", Moment),
    sa.Column("plan", Json),
    # A hash of all that the model is told about this task alone. Equal ones can share a result.
    sa.Column("fingerprint", sa.Text, index=True),
    sa.Column("result", Json),
    sa.Column("correction", Json),
    sa.Index(None, "job_id", "state"),
)
