"""Recordings with their steps, transcripts and publications, and what recorders have reported."""

import sqlalchemy as sa

from resources.store.tables import USER_PATHS, Json, Moment, item_columns, metadata, state_columns

stream_tasks = sa.Table(
    "stream_tasks",
    metadata,
    *item_columns(),
    sa.Column("request", Json, nullable=False, info=USER_PATHS),
    # When it next has something to do by itself. Empty when that is up to a person, or all is done.
    sa.Column("available_at", Moment, index=True),
    # The step after which it stops.
    sa.Column("until", sa.Text),
    # Why it has stopped between two steps.
    sa.Column("pause", sa.Text, index=True),
    sa.Column("duration_ms", sa.BigInteger),
    sa.Column("songs", Json),
    sa.Column("timeline", Json),
    # The music that was not taken for a song, also if a person has since put it back.
    sa.Column("left_out", Json),
    # A person has checked the songs. Releases that have no `approvals` read this.
    sa.Column("approved", sa.Boolean, nullable=False, default=False),
    # What a person has approved for each destination.
    sa.Column("approvals", Json),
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
    sa.Index(None, "reason"),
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

music_fingerprints = sa.Table(
    "music_fingerprints",
    metadata,
    sa.Column("task_id", sa.Text, sa.ForeignKey(stream_tasks.c.id), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    # The song, or the music that was left out, before any correction.
    sa.Column("found", Json, nullable=False),
    sa.Column("lines", Json, nullable=False),
    sa.Column("fingerprint", sa.LargeBinary, nullable=False),
)

# These rows stay when their stream is deleted, so that the same recording is not posted again.
publications = sa.Table(
    "publications",
    metadata,
    sa.Column("task_id", sa.Text, primary_key=True),
    sa.Column("publisher", sa.Text, primary_key=True),
    # What the publisher has done, and what it was about to do.
    sa.Column("journal", Json, nullable=False),
)

# The deleted streams that have publications, so that the inbox still knows their files and copies.
deleted_recordings = sa.Table(
    "deleted_recordings",
    metadata,
    sa.Column("task_id", sa.Text, primary_key=True),
    sa.Column("request", Json, nullable=False),
)

recorder_rooms = sa.Table(
    "recorder_rooms",
    metadata,
    sa.Column("room", sa.Text, primary_key=True),
    sa.Column("streamer", sa.Text),
    sa.Column("title", sa.Text),
    # The time of the newest event, by the recorder's clock. Events can arrive in any order.
    sa.Column("event_at", Moment, nullable=False),
    # When we were told that the broadcast had ended. Empty while it is live.
    sa.Column("ended_at", Moment),
)

recorder_files = sa.Table(
    "recorder_files",
    metadata,
    # The path without its extension, so that a converted file replaces its original.
    sa.Column("stem", sa.Text, primary_key=True),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("origin", Json, nullable=False),
    # The recorder has closed the file and will not convert it.
    sa.Column("is_final", sa.Boolean, nullable=False),
    sa.Column("received_at", Moment, nullable=False),
)

subtitled_songs = sa.Table(
    "subtitled_songs",
    metadata,
    sa.Column("task_id", sa.Text, sa.ForeignKey(stream_tasks.c.id), primary_key=True),
    sa.Column("song_id", sa.Text, primary_key=True, index=True),
    # The version of the analysis that the subtitles show. Empty if there are none.
    sa.Column("version", sa.Text),
    # The song's `updated_at` when it was last compared with that.
    sa.Column("seen_at", Moment),
    sa.Column("is_complete", sa.Boolean, nullable=False),
    # The step is to retry the song.
    sa.Column("retry", sa.Boolean, nullable=False),
)
