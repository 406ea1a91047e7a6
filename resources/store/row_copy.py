"""Copy every row of a SQLite file into an empty SQLite or PostgreSQL database."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import ReflectedColumn

from resources.errors import BacklineError, Refused
from resources.store.copies import snapshot_sqlite
from resources.store.database import Store, sqlite_url
from resources.store.schema import VERSION_TABLE, head_revision, migrate, usable_revision
from resources.store.tables import Json, oldest_reader

_BATCH = 1000


@contextmanager
def upgraded_copy(file: Path, scratch: Path) -> Iterator[Store]:
    """The file's contents at this release's schema. The file itself is only read."""
    with tempfile.TemporaryDirectory(prefix=".copy-", dir=scratch) as name:
        copy = (folder := Path(name)) / "copy.db"
        # SQLite would make a journal beside a file that has none, and a backup may be read-only.
        (snapshot_sqlite if Path(f"{file}-wal").exists() else shutil.copyfile)(file, copy)
        with closing(Store(sqlite_url(copy), folder, str(file))) as store:
            with store.read() as tx:
                revision = usable_revision(tx, store.name)
                damage = tx.scalar(sa.text("PRAGMA quick_check"))
            if not revision or damage != "ok":
                raise Refused(f"{file} is empty or damaged. Nothing was copied.")
            if revision > head_revision():
                raise Refused(f"A newer release wrote {file} (schema {revision}). Use that one.")
            migrate(store, folder)
            yield store


def copy_rows(source: Store, target: Store) -> dict[str, int]:
    """Copy all rows in one transaction. Return the number of rows in each table."""
    try:
        with source.read() as old, target.write() as new:
            tables = _tables(old)
            _require_empty(new, tables, target.name)
            return {table.name: _copy(old, new, table) for table in tables}
    except (sa.exc.IntegrityError, sa.exc.ProgrammingError) as error:
        cause = str(error.orig).splitlines()[0]
        raise BacklineError(
            f"{target.name} did not take the rows of {source.name}: {cause}. Nothing was copied."
        ) from None


def _tables(tx: sa.Connection) -> list[sa.Table]:
    """Reflect the file's tables, so that none is missed, in foreign-key order."""

    def portable(_inspector: object, _table: object, column: ReflectedColumn) -> None:
        kind = column["type"]
        column["type"] = Json if isinstance(kind, sa.JSON) else kind.as_generic()

    found = sa.MetaData()
    sa.event.listen(found, "column_reflect", portable)
    found.reflect(tx)
    return [t for t in found.sorted_tables if t.name not in (VERSION_TABLE, oldest_reader.name)]


def _require_empty(tx: sa.Connection, tables: list[sa.Table], name: str) -> None:
    if tx.dialect.name == "postgresql":
        names = ", ".join(map(tx.dialect.identifier_preparer.format_table, tables))
        tx.exec_driver_sql(f"LOCK TABLE {names} IN EXCLUSIVE MODE")
    if used := [table.name for table in tables if _count(tx, table)]:
        raise Refused(
            f"The database {name} is not empty: it has rows in {', '.join(used)}. "
            "Use a new one. Nothing was copied."
        )


def _copy(old: sa.Connection, new: sa.Connection, table: sa.Table) -> int:
    for rows in old.execute(table.select()).mappings().partitions(_BATCH):
        new.execute(table.insert(), [dict(row) for row in rows])
    if (count := _count(new, table)) != (wanted := _count(old, table)):
        raise BacklineError(f"{count} of {wanted} rows of {table.name} arrived. Nothing was kept.")
    if new.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
        new.execute(sa.select(sa.func.setval(sequence, sa.func.max(serial))))
    return count


def _count(tx: sa.Connection, table: sa.Table) -> int:
    return tx.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
