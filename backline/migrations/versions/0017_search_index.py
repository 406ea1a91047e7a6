"""A full-text index for search, and each item's record of when it was indexed."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_ITEM_TABLES = ("analysis_jobs", "stream_tasks", "org_tasks", "bugs", "deployments")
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
    for table in _ITEM_TABLES:
        op.add_column(table, sa.Column("indexed_at", sa.DateTime()))
        op.create_index(
            f"ix_{table}_id", table, ["id"], sqlite_where=unindexed, postgresql_where=unindexed
        )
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
