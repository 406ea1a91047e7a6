"""One row for each recording, one for each of its steps, and its transcript as it grows."""

import sqlalchemy as sa

from resources.store.tables import Json, Moment, item_columns, metadata, state_columns

stream_tasks = sa.Table(
    "stream_tasks",
    metadata,
    *item_columns(),
    sa.Column("request", Json, nullable=False),
    # When it next has something to do by itself. Empty when that is up to a person, or all is done.
    sa.Column("available_at", Moment, index=True),
    # The step after which it stops.
    sa.Column("until", sa.Text),
    # Why it has stopped between two steps.
    sa.Column("pause", sa.Text),
    sa.Column("duration_ms", sa.BigInteger),
    sa.Column("songs", Json),
    sa.Column("timeline", Json),
    # A person has checked the songs.
    sa.Column("approved", sa.Boolean, nullable=False, default=False),
    # How often a person has said `retry` after a step asked for one.
    sa.Column("answers", sa.Integer, nullable=False, default=0),
    # The clip files that we made, and so may delete.
    sa.Column("clips", Json),
    sa.Column("aid", sa.BigInteger),
    sa.Column("bvid", sa.Text),
)

stream_steps = sa.Table(
    "stream_steps",
    metadata,
    *state_columns(),
    sa.Column("task_id", sa.Text, sa.ForeignKey(stream_tasks.c.id), nullable=False, index=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("retries", sa.Integer, nullable=False, default=0),
    # Failures since a person last asked. Waits and lost workers are not among them.
    sa.Column("failures", sa.Integer, nullable=False, default=0),
    sa.Column("progress", sa.Float),
    sa.Column("expected_at", Moment),
)

transcript_chunks = sa.Table(
    "transcript_chunks",
    metadata,
    sa.Column("task_id", sa.Text, sa.ForeignKey(stream_tasks.c.id), primary_key=True),
    sa.Column("start_ms", sa.BigInteger, primary_key=True),
    sa.Column("end_ms", sa.BigInteger, nullable=False),
    sa.Column("cues", Json, nullable=False),
    # What song detection listens to. It is dropped once the songs are found.
    sa.Column("sound", sa.LargeBinary),
)

publications = sa.Table(
    "publications",
    metadata,
    sa.Column("task_id", sa.Text, sa.ForeignKey(stream_tasks.c.id), primary_key=True),
    sa.Column("publisher", sa.Text, primary_key=True),
    # What the publisher has done, and what it was about to do.
    sa.Column("journal", Json, nullable=False),
)
