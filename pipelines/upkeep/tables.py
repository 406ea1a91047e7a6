"""The tables of retention and of the webhook's place in the events."""

import sqlalchemy as sa

from resources.store.tables import Json, Moment, Serial, metadata, state_columns

log_retention = sa.Table("log_retention", metadata, *state_columns())

# The audit record of `BACKLINE_RUN_DAYS`. A row is written before what it names is deleted.
prunings = sa.Table(
    "prunings",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("at", Moment, nullable=False),
    sa.Column("ended_before", Moment, nullable=False),
    # The ids of the runs that lost their step events, and of those that were deleted whole.
    sa.Column("pruned_runs", Json, nullable=False),
    sa.Column("deleted_runs", Json, nullable=False),
    sa.Column("step_events", sa.BigInteger, nullable=False),
)

# The last event that each reader has processed.
bookmarks = sa.Table(
    "bookmarks",
    metadata,
    sa.Column("reader", sa.Text, primary_key=True),
    sa.Column("event_id", sa.BigInteger, nullable=False),
)
