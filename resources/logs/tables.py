"""The record of every log file. Records are never deleted."""

from enum import StrEnum

import sqlalchemy as sa

from resources.store.tables import Moment, metadata


class LogStatus(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    PURGED = "purged"


log_files = sa.Table(
    "log_files",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    # Relative to the log folder, so that a home can be moved.
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("size", sa.BigInteger, nullable=False, default=0),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("closed_at", Moment),
    sa.Column("purged_at", Moment),
    sa.Column("purge_error", sa.Text),
)
