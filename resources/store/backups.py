"""Back up and restore a home's database, and move it from SQLite to PostgreSQL."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from resources import clock
from resources.errors import Refused
from resources.store.copies import dump_postgres, restore_postgres, snapshot_sqlite
from resources.store.database import SQLITE_FILE, Store, open_store, postgres_url
from resources.store.leases import WorkerStatus, worker_status
from resources.store.row_copy import copy_rows, upgraded_copy
from resources.store.schema import VERSION_TABLE, stored_revision
from resources.store.tables import leases

_SQLITE_START, _DUMP_START = b"SQLite format 3\0", b"PGDMP"


def back_up(home: Path, url: str | None, path: Path | None) -> Path:
    """Return the new file. The database is not upgraded first, so a backup can precede that."""
    if url:
        with _server(home, url) as store, store.read() as tx:
            if not stored_revision(tx):
                raise Refused(f"The database {store.name} has nothing of Backline's to back up.")
    write = partial(dump_postgres, url) if url else partial(snapshot_sqlite, _sqlite_file(home))
    if path is None or path.is_dir():
        name = f"backline-{clock.now():%Y%m%dT%H%M%SZ}.{'dump' if url else 'db'}"
        path = (path or home / "backups") / name
    with _new_file(path) as part:
        write(part)
    return path


def restore(home: Path, url: str | None, backup: Path) -> Store:
    """Restore a backup: a SQLite file into either database, or a dump into PostgreSQL."""
    start = _start_of(backup)
    if not start.startswith((_SQLITE_START, _DUMP_START)):
        raise Refused(f"{backup} is not a file that `backline backup` made.")
    _make(home)
    with _lock_out_servers(home):
        if start == _SQLITE_START:
            with upgraded_copy(backup, home) as source:
                copy_rows(source, open_store(home, url))
        else:
            _restore_dump(home, url, backup)
        return open_store(home, url)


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
                raise Refused(
                    f"`backline {command}` is running on the home {home}. Stop it first."
                ) from None
        yield


@contextmanager
def _new_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` atomically, never replacing a file."""
    taken = Refused(f"{path} exists, and a backup replaces nothing. Give another path.")
    if os.path.lexists(path):
        raise taken
    _make(path.parent)
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=path.parent) as folder:
        yield (part := Path(folder) / "part")
        with part.open("rb+") as file:
            os.fsync(file.fileno())
        try:
            path.hardlink_to(part)
        except OSError:  # The name was taken meanwhile, or this file system has no links.
            if os.path.lexists(path):
                raise taken from None
            part.rename(path)
