"""What an inbox file held when it was taken."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("inbox_files", sa.Column("content_id", sa.Text()))
