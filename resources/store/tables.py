"""The tables, columns and advisory locks that all pipelines share."""

import zlib
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

Row = sa.Row[*tuple[Any, ...]]

metadata = sa.MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})

Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Json = sa.JSON(none_as_null=True)
# The `info` of a column that names a user's files, as text or in JSON. No delete removes those.
USER_PATHS = {"user_paths": True}
# The items that search has yet to index. A query must say it in these words to use their index.
UNINDEXED = sa.text("(indexed_at IS NULL OR indexed_at <> updated_at)")
# The name of search's index. On SQLite it is also the start of the names of that index's tables.
FULL_TEXT_INDEX = "search_fts"
_LOCK_NAMESPACE = 0x6261636B


class Moment(sa.TypeDecorator[datetime]):
    """An aware time, kept as UTC, since SQLite has no time zones."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def state_columns(*, indexed: bool = False) -> list[sa.Column[Any]]:
    """Return the columns that `machines.move` needs."""
    return [
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, index=indexed),
        sa.Column("message", sa.Text),
        # The sentence that a terminal adds to the message, with `{id}` for the item's id.
        sa.Column("next_action", sa.Text),
        sa.Column("created_at", Moment, nullable=False, index=indexed),
        sa.Column("updated_at", Moment, nullable=False, index=indexed),
    ]


def item_columns() -> list[sa.schema.SchemaItem]:
    """Return the columns and index of a kind's main table."""
    return [
        *state_columns(indexed=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("files", Json),
        # The id of the Dagster run that holds the lease.
        sa.Column("claim_token", sa.Text, index=True),
        # Grows whenever the item needs a new run. A failed run uses up its run key.
        sa.Column("dispatches", sa.Integer, nullable=False, default=0),
        sa.Column("crashes", sa.Integer, nullable=False, default=0),
        # Its `updated_at` when search last read it.
        sa.Column("indexed_at", Moment),
        sa.Index(None, "indexed_at", sqlite_where=UNINDEXED, postgresql_where=UNINDEXED),
        sa.Index(None, "state", "created_at"),
        sa.Index(None, "id", "updated_at"),
    ]


events = sa.Table(
    "events",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("item_id", sa.Text, index=True),
    sa.Column("machine", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("from_state", sa.Text, nullable=False),
    sa.Column("to_state", sa.Text, nullable=False),
    sa.Column("reason", sa.Text),
    sa.Column("message", sa.Text),
    sa.Column("at", Moment, nullable=False),
)

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("item_id", sa.Text, nullable=False, index=True),
    sa.Column("process", Json),
    sa.Column("claimed_at", Moment, nullable=False),
    # Empty while a foreground command holds the item but has not begun its run.
    sa.Column("started_at", Moment),
    sa.Column("expires_at", Moment, nullable=False),
    sa.Column("ended_at", Moment, index=True),
    sa.Column("lost", sa.Boolean, nullable=False, default=False),
)

# The same input gives the same id again, so these rows stay.
deleted_items = sa.Table(
    "deleted_items",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("deleted_at", Moment, nullable=False),
    # How many items with this id were deleted. It keeps the next one's run keys apart.
    sa.Column("times", sa.Integer, nullable=False),
    # The ledger's calls up to this one are not those of the next item with this id.
    sa.Column("last_call", sa.BigInteger),
    # Its files, until they are removed.
    sa.Column("remains", Json),
    # When to look for its files, partition and runs again. Empty once they are gone for good.
    sa.Column("sweep_at", Moment, index=True),
)

# One row. A migration that older releases cannot live with puts its own revision here.
oldest_reader = sa.Table(
    "oldest_reader", metadata, sa.Column("revision", sa.Text, primary_key=True)
)


def advisory_lock(tx: sa.Connection, name: str) -> None:
    """Hold the named lock until the transaction ends. Take it before row locks, or risk deadlock.

    This does nothing on SQLite, which has one writer anyway.
    """
    if tx.dialect.name == "postgresql":
        key = zlib.crc32(name.encode()) >> 1
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_NAMESPACE, key)))
