"""The tables of log retention and of pending notifications."""

import sqlalchemy as sa

from resources.store.tables import Json, Moment, metadata, state_columns

log_retention = sa.Table("log_retention", metadata, *state_columns())

notifications = sa.Table(
    "notifications",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", Json, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    # Null once it is delivered or has used all its attempts.
    sa.Column("available_at", Moment, index=True),
    sa.Column("sent_at", Moment),
    sa.Column("error", sa.Text),
)

# The last event that each reader has processed.
bookmarks = sa.Table(
    "bookmarks",
    metadata,
    sa.Column("reader", sa.Text, primary_key=True),
    sa.Column("event_id", sa.BigInteger, nullable=False),
)
