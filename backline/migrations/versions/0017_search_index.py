"""A full-text index for search, and each item's record of when it was indexed."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

# Item tables are found by these, since a pipeline that a user has added has one too.
_ITEM_COLUMNS = {"updated_at", "claim_token", "dispatches", "crashes"}
_ADD = "INSERT INTO search_fts (rowid, grams) VALUES (new.id, new.grams);"
_REMOVE = "INSERT INTO search_fts (search_fts, rowid, grams) VALUES ('delete', old.id, old.grams);"
_SQLITE_INDEX = (
    "CREATE VIRTUAL TABLE search_fts USING fts5"
    "(grams, content=search_grams, content_rowid=id, detail=none, columnsize=0, tokenize=ascii)",
    f"CREATE TRIGGER search_grams_insert AFTER INSERT ON search_grams BEGIN {_ADD} END",
    f"CREATE TRIGGER search_grams_update AFTER UPDATE ON search_grams BEGIN {_REMOVE} {_ADD} END",
    f"CREATE TRIGGER search_grams_delete AFTER DELETE ON search_grams BEGIN {_REMOVE} END",
)
# With `fastupdate`, each search would read a list of the latest entries to its end.
_POSTGRESQL_INDEX = (
    "CREATE INDEX search_fts ON search_grams USING gin (grams) WITH (fastupdate = off)",
)


def upgrade() -> None:
    unindexed = sa.text("(indexed_at IS NULL OR indexed_at <> updated_at)")
    only: dict[str, Any] = {"sqlite_where": unindexed, "postgresql_where": unindexed}
    for (_schema, table), columns in sa.inspect(op.get_bind()).get_multi_columns().items():
        if {column["name"] for column in columns} >= _ITEM_COLUMNS:
            op.add_column(table, sa.Column("indexed_at", sa.DateTime()))
            op.create_index(f"ix_{table}_indexed_at", table, ["indexed_at"], **only)
    op.create_table(
        "search_grams",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column(
            "grams", sa.Text().with_variant(sa.ARRAY(sa.Integer()), "postgresql"), nullable=False
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_search_grams_item_id", "search_grams", ["item_id"], unique=True)
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    for statement in _SQLITE_INDEX if is_sqlite else _POSTGRESQL_INDEX:
        op.execute(statement)
