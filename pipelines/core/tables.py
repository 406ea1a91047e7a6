"""The core's tables: inbox files, drains, and items that wait for a time."""

import sqlalchemy as sa

from resources.store.tables import Moment, metadata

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
