"""Bringing a database up to this release's schema."""

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from filelock import FileLock

if TYPE_CHECKING:
    from resources.store.database import Store

# The scripts cover the tables of every pipeline, so they live in the top layer.
MIGRATIONS = "backline:migrations"
VERSION_TABLE = "backline_version"
_POSTGRES_LOCK = 0x6261636B


def migrate(store: "Store", home: Path) -> None:
    """Upgrade once, however many processes start together. A newer database is left as it is."""
    with FileLock(home / "migrate.lock"):
        with store.read() as tx:
            if stored_revision(tx) >= head_revision():
                return
            if tx.dialect.name == "sqlite":
                tx.rollback()
                tx.exec_driver_sql("PRAGMA journal_mode = WAL")
        with store.write() as tx:
            if tx.dialect.name == "postgresql":
                tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
            _upgrade(tx)


def stored_revision(tx: sa.Connection) -> str:
    if not sa.inspect(tx).has_table(VERSION_TABLE):
        return ""
    return str(tx.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")) or "")


def head_revision() -> str:
    """Revisions are the four digits that start each script's name, so this needs no Alembic."""
    package, folder = MIGRATIONS.split(":")
    scripts = (files(package) / folder / "versions").iterdir()
    return max(script.name[:4] for script in scripts if script.name[:4].isdigit())


def _upgrade(tx: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", MIGRATIONS)
    command.upgrade(config, "head")
