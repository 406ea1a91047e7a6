"""Bringing a database up to this release's schema, and refusing one that it cannot use."""

import re
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from filelock import FileLock

from resources.errors import Refused
from resources.store.tables import advisory_lock, oldest_reader

if TYPE_CHECKING:
    from resources.store.database import Store

# The scripts cover the tables of every pipeline, so they live in the top layer.
MIGRATIONS = "backline:migrations"
MIGRATION_LOCK = "migrate.lock"
VERSION_TABLE = "backline_version"
_REVISION = re.compile(r"(?!0000)[0-9]{4}")
_ELSEWHERE = "Set BACKLINE_HOME or BACKLINE_DATABASE_URL to another place. Nothing was changed."


def migrate(store: "Store", home: Path) -> None:
    """Upgrade once, however many processes start together. A newer database is left as it is."""
    with FileLock(home / MIGRATION_LOCK):
        _migrate(store)
        for tables in import_module(MIGRATIONS.replace(":", ".")).without_migrations():
            with store.write() as tx:
                advisory_lock(tx, "schema")
                tables.create_all(tx)


def _migrate(store: "Store") -> None:
    with store.read() as tx:
        if usable_revision(tx, store.name) >= head_revision():
            return
        if tx.dialect.name == "sqlite":
            tx.rollback()
            tx.exec_driver_sql("PRAGMA journal_mode = WAL")
    try:
        with store.write() as tx:
            advisory_lock(tx, "schema")
            if usable_revision(tx, store.name) < head_revision():
                _upgrade(tx)
    except sa.exc.ProgrammingError as error:
        raise Refused(
            f"Backline's tables cannot be made in {store.name}: "
            f"{str(error.orig).splitlines()[0]}. Give it a database of its own, "
            "which its user owns. Nothing was changed."
        ) from None


def usable_revision(tx: sa.Connection, name: str) -> str:
    """Return the stored revision, empty for a new database, or refuse one we cannot use."""
    revision, head = stored_revision(tx), head_revision()
    if not revision:
        # On a server, our tables may stand beside Dagster's and anybody's.
        if tx.dialect.name == "sqlite" and sa.inspect(tx).get_table_names():
            raise Refused(f"The database {name} is another program's. {_ELSEWHERE}")
    elif not _REVISION.fullmatch(revision):
        raise Refused(
            f"The database {name} has the schema {revision!r}, which no release of Backline "
            f"wrote. {_ELSEWHERE}"
        )
    elif revision > head and (oldest := _oldest_reader(tx) or revision) > head:
        raise Refused(
            f"The database {name} was changed by a newer release. It needs a Backline with schema "
            f"{oldest} or later, and this one has {head}. Upgrade Backline, or restore an "
            "earlier backup into an empty home or database. Nothing was changed."
        )
    return revision


def stored_revision(tx: sa.Connection) -> str:
    if not sa.inspect(tx).has_table(VERSION_TABLE):
        return ""
    return str(tx.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")) or "")


def head_revision() -> str:
    """Return the newest revision, from the scripts' names, without importing Alembic."""
    package, folder = MIGRATIONS.split(":")
    scripts = (files(package) / folder / "versions").iterdir()
    return max(script.name[:4] for script in scripts if script.name[:4].isdigit())


def _oldest_reader(tx: sa.Connection) -> str:
    if not sa.inspect(tx).has_table(oldest_reader.name):
        return ""
    return str(tx.scalar(sa.select(oldest_reader.c.revision)) or "")


def _upgrade(tx: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", MIGRATIONS)
    command.upgrade(config, "head")
