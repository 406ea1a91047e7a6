"""Back up and restore a home's database, and move it from SQLite to PostgreSQL."""

import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.engine.interfaces import ReflectedColumn

from resources import clock
from resources.digest import digest
from resources.errors import BacklineError, Refused, WorkError
from resources.store import damage, schema
from resources.store.copies import dump_postgres, restore_postgres, snapshot_sqlite, verify_dump
from resources.store.damage import SQLITE_FILE
from resources.store.database import Store, damaged, open_store, postgres_url, sqlite_url
from resources.store.leases import WorkerStatus, worker_status
from resources.store.schema import VERSION_TABLE
from resources.store.tables import FULL_TEXT_INDEX, Json, leases, oldest_reader
from resources.system.files import flush_to_disk, replace, write_atomic

_SQLITE_START, _DUMP_START = b"SQLite format 3\0", b"PGDMP"
_BATCH = 1000
_UNFINISHED = ".backup-"
_LAST_BACKUP = ".last-backup"
# The target has its own of the first two, and its triggers fill the others.
_NOT_COPIED = (VERSION_TABLE, oldest_reader.name, "call_totals", FULL_TEXT_INDEX)


def back_up(home: Path, url: str | None, path: Path | None, prefix: str = "backline") -> Path:
    """Return the new file, once it is verified.

    The database is not upgraded first, so a backup can precede that.
    """
    if url:
        with _server(home, url) as store, store.read() as tx:
            if not schema.usable_revision(tx, store.name):
                raise Refused(f"The database {store.name} has nothing of Backline's to back up.")
    write = (
        partial(_dump_verified, home, url)
        if url
        else partial(_snapshot_verified, _sqlite_file(home))
    )
    if path is None or path.is_dir():
        name = f"{prefix}-{clock.now():%Y%m%dT%H%M%SZ}.{'dump' if url else 'db'}"
        path = (path or home / damage.BACKUPS_FOLDER) / name
    _make(home)
    with FileLock(home / "backup.lock"):
        for left_by_a_kill in (home / damage.BACKUPS_FOLDER).glob(f"{_UNFINISHED}*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        with _new_file(path) as part:
            write(part)
        for warning in (damage.BACKUP_BEGUN, damage.BACKUP_FAILURE):
            (home / warning).unlink(missing_ok=True)
        _note_backup(home)
    return path


def last_backup_at(home: Path) -> datetime:
    """Return when a backup last succeeded, wherever it went, or else when this was first asked."""
    try:
        return datetime.fromisoformat((home / _LAST_BACKUP).read_text("utf-8"))
    except (FileNotFoundError, ValueError):
        return _note_backup(home)


def _note_backup(home: Path) -> datetime:
    now = clock.now()
    with suppress(OSError):  # A full home must not fail a backup to another disk.
        write_atomic(home / _LAST_BACKUP, now.isoformat().encode())
    return now


def _dump_verified(home: Path, url: str, target: Path) -> None:
    dump_postgres(url, target)
    verify_dump(target, url, f"backline_verify_{digest(socket.gethostname(), str(home))}")


def _snapshot_verified(file: Path, target: Path) -> None:
    """Take a snapshot, check every page of it, and restore it as a trial."""
    try:
        snapshot_sqlite(file, target)
    except WorkError:
        _require_intact(file, file)
        raise
    _require_intact(target, file)
    with closing(Store(sqlite_url(target), target.parent, str(file))) as copy, copy.read() as tx:
        revision = schema.usable_revision(tx, copy.name)
    # After a rollback the schema may be newer, and only the newer release can restore it.
    if revision <= schema.head_revision():
        _restore_into_folder(target, target.parent, str(file))


def _require_intact(copy: Path, file: Path) -> None:
    if fault := damage.damage_in(copy, thorough=True):
        raise damaged(file.parent, f"is damaged, so no backup was made: {fault}")


def restore(
    home: Path, url: str | None, backup: Path, say: Callable[[str], None] = lambda line: None
) -> Store:
    """Restore a backup: a SQLite file into either database, or a dump into PostgreSQL."""
    start = _start_of(backup)
    if not start.startswith((_SQLITE_START, _DUMP_START)):
        raise Refused(f"{backup} is not a file that `backline backup` made.")
    _make(home)
    with _lock_out_servers(home):
        if start != _SQLITE_START:
            _restore_dump(home, url, backup)
        elif not url and (
            damage.loss_in(home) or damage.damage_in(home / SQLITE_FILE, thorough=True)
        ):
            kept = _replace_damaged(home, backup)
            say(f"What was left of the database, and Dagster's run history, are now in {kept}.")
        else:
            with upgraded_copy(backup, home) as source:
                copy_rows(source, open_store(home, url))
        return open_store(home, url)


def _replace_damaged(home: Path, backup: Path) -> Path:
    """Put a backup in place of the home's database, and return the folder with what was there.

    Dagster's storage goes too, since its runs and cursors are ahead of the backup.
    """
    with tempfile.TemporaryDirectory(prefix=".copy-", dir=home) as scratch:
        restored = _restore_into_folder(backup, Path(scratch), str(backup))
        kept = Path(tempfile.mkdtemp(prefix=f"damaged-{clock.now():%Y%m%d}-", dir=home))
        damage.mark_used(home)
        for old in (
            home / damage.BACKUP_FAILURE,
            home / damage.DAGSTER_STORAGE,
            *sorted(home.glob(f"{SQLITE_FILE}-*")),
            home / SQLITE_FILE,
        ):
            if old.exists():
                replace(old, kept / old.name)
        replace(restored, home / SQLITE_FILE)
    return kept


def _restore_into_folder(backup: Path, folder: Path, name: str) -> Path:
    file = folder / "restored.db"
    with (
        upgraded_copy(backup, folder, name) as source,
        closing(Store(sqlite_url(file), folder, "A new database")) as target,
    ):
        schema.migrate(target, folder)
        copy_rows(source, target)
    return file


def move(home: Path, url: str) -> tuple[Store, dict[str, int]]:
    """Copy the home's SQLite data to `url`. Return the new store and its row counts."""
    file = _sqlite_file(home)
    with _lock_out_servers(home), upgraded_copy(file, home) as source:
        with source.read() as tx:
            for lease in tx.execute(leases.select().where(leases.c.ended_at.is_(None))).all():
                if worker_status(lease) is not WorkerStatus.GONE:
                    raise Refused(f"A worker is running on {lease.item_id}. Stop it first.")
        target = open_store(home, url)
        return target, copy_rows(source, target)


def _restore_dump(home: Path, url: str | None, dump: Path) -> None:
    if url is None:
        raise Refused(f"{dump} is a PostgreSQL dump. Set BACKLINE_DATABASE_URL to a new database.")
    with _server(home, url) as store, store.read() as tx:
        if sa.inspect(tx).get_table_names():
            raise Refused(
                f"The database {store.name} is not empty: it has tables. "
                "Use a new one. Nothing was restored."
            )
    restore_postgres(dump, url, holding=VERSION_TABLE)


def _server(home: Path, url: str) -> closing[Store]:
    return closing(Store(postgres_url(url), home))


def _sqlite_file(home: Path) -> Path:
    if loss := damage.loss_in(home):
        raise damaged(home, loss)
    if not (file := home / SQLITE_FILE).is_file():
        raise Refused(f"The home {home} has no {SQLITE_FILE}. Check BACKLINE_HOME.")
    return file


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refused(f"{folder} cannot be a folder: {error.strerror}.") from None


def _start_of(backup: Path) -> bytes:
    if not backup.is_file():
        raise Refused(f"{backup} is not a file. Name one that `backline backup` made.")
    with backup.open("rb") as file:
        return file.read(len(_SQLITE_START))


@contextmanager
def _lock_out_servers(home: Path) -> Iterator[None]:
    """Hold the locks of `up` and `supervise`, so that neither runs during the block."""
    with ExitStack() as held:
        for command in ("up", "supervise"):
            try:
                held.enter_context(FileLock(home / f"{command}.lock", timeout=0))
            except Timeout:
                running = f"`backline {command}` is running on the home {home}."
                raise Refused(f"{running} Stop it first.") from None
        yield


@contextmanager
def _new_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` atomically, never replacing a file."""
    taken = Refused(f"{path} exists, and a backup replaces nothing. Give another path.")
    if os.path.lexists(path):
        raise taken
    _make(path.parent)
    with tempfile.TemporaryDirectory(prefix=_UNFINISHED, dir=path.parent) as folder:
        yield (part := Path(folder) / "part")
        flush_to_disk(part)
        try:
            path.hardlink_to(part)
        except OSError:  # The name was taken meanwhile, or this file system has no links.
            if os.path.lexists(path):
                raise taken from None
            part.rename(path)


@contextmanager
def upgraded_copy(file: Path, scratch: Path, name: str | None = None) -> Iterator[Store]:
    """The file's contents at this release's schema. The file itself is only read."""
    name = name or str(file)
    with tempfile.TemporaryDirectory(prefix=".copy-", dir=scratch) as made:
        copy = (folder := Path(made)) / "copy.db"
        # SQLite would make a journal beside a file that has none, and a backup may be read-only.
        (snapshot_sqlite if Path(f"{file}-wal").exists() else shutil.copyfile)(file, copy)
        with closing(Store(sqlite_url(copy), folder, name)) as store:
            with store.read() as tx:
                revision = schema.usable_revision(tx, name)
                fault = tx.scalar(sa.text("PRAGMA quick_check"))
            if not revision or fault != "ok":
                raise Refused(f"{name} is empty or damaged. Nothing was copied.")
            if revision > schema.head_revision():
                raise Refused(f"A newer release wrote {name} (schema {revision}). Use that one.")
            schema.migrate(store, folder)
            yield store


def copy_rows(source: Store, target: Store) -> dict[str, int]:
    """Copy all rows in one transaction. Return the number of rows in each table."""
    try:
        with source.read() as old, target.write() as new:
            tables = _tables(old)
            _require_empty(new, tables, target.name)
            return {table.name: _copy(old, new, table) for table in tables}
    except (sa.exc.IntegrityError, sa.exc.ProgrammingError, ValueError) as error:
        cause = str(getattr(error, "orig", error)).splitlines()[0]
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
    found.reflect(tx, only=lambda name, _: not name.startswith(_NOT_COPIED))
    return found.sorted_tables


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
