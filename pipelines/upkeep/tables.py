"""The tables of log retention and of the webhook's place in the events."""

import sqlalchemy as sa

from resources.store.tables import metadata, state_columns

log_retention = sa.Table("log_retention", metadata, *state_columns())

# The last event that each reader has processed.
bookmarks = sa.Table(
    "bookmarks",
    metadata,
    sa.Column("reader", sa.Text, primary_key=True),
    sa.Column("event_id", sa.BigInteger, nullable=False),
)
