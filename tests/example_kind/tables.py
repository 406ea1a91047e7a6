"""One row for each haiku. Tables on a metadata of their own are created when a home is opened."""

import sqlalchemy as sa

from resources.store.tables import item_columns

metadata = sa.MetaData()
haikus = sa.Table(
    "haikus",
    metadata,
    *item_columns(),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    sa.Column("poem", sa.Text),
)
