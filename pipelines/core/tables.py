"""The core's tables: inbox files, drains, delays, dismissals, search texts and notifications."""

import sqlalchemy as sa

from resources.store.tables import Json, Moment, Serial, metadata

inbox_files = sa.Table(
    "inbox_files",
    metadata,
    sa.Column("folder", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    # Size and time of change. While it keeps changing, the file is still being written.
    sa.Column("signature", sa.Text, nullable=False),
    sa.Column("seen_at", Moment, nullable=False),
    # One of these two is filled in when the file is taken.
    sa.Column("item_id", sa.Text),
    sa.Column("problem", sa.Text),
    # Why it was not taken, if the settings are at fault. It is tried again.
    sa.Column("setup_error", sa.Text),
    # What it held when it was taken.
    sa.Column("content_id", sa.Text),
    # When a person dismissed its `problem`.
    sa.Column("dismissed_at", Moment),
)

drains = sa.Table(
    "drains",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("until", Moment, nullable=False),
)

item_delays = sa.Table(
    "item_delays",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("available_at", Moment, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    # Runs in a row that ended before they took the lease.
    sa.Column("failed_launches", sa.Integer, nullable=False),
)

dismissals = sa.Table(
    "dismissals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    # It holds until the item has a later event, or another reason.
    sa.Column("last_event", sa.BigInteger, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
)

search_texts = sa.Table(
    "search_texts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    # The item's `updated_at` when its text was read.
    sa.Column("as_of", Moment, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
)

# The database keeps `FULL_TEXT_INDEX` on it: FTS5 on SQLite, GIN on PostgreSQL.
search_grams = sa.Table(
    "search_grams",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("item_id", sa.Text, nullable=False, index=True, unique=True),
    sa.Column("grams", sa.Text().with_variant(sa.ARRAY(sa.Integer), "postgresql"), nullable=False),
)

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
