"""The oldest revision whose release can use this database."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    table = op.create_table("oldest_reader", sa.Column("revision", sa.Text(), primary_key=True))
    op.bulk_insert(table, [{"revision": "0001"}])
