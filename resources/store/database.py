"""Connections and transactions, the same on SQLite and PostgreSQL."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from resources.errors import BacklineError, Refused
from resources.fault_points import Point, reach
from resources.store import damage
from resources.store.damage import SQLITE_FILE
from resources.store.leases import kill_frozen_workers
from resources.store.schema import MIGRATION_LOCK, migrate, usable_revision
from resources.store.tables import advisory_lock
from resources.system import disk
from resources.system.files import replace

BUSY_SECONDS = 30


class StoreError(BacklineError):
    """The database cannot be used just now. The transaction was rolled back whole."""


class Damaged(StoreError):
    """A database is corrupt or lost, and the message says how to recover."""

    def __init__(self, fault: str, remedy: str) -> None:
        super().__init__(fault, remedy)
        self.fault, self.remedy = fault, remedy

    def __str__(self) -> str:
        return f"{self.fault} {self.remedy}"


class Store:
    """Hands out transactions. One per process and database, shared by all threads."""

    def __init__(self, url: sa.URL, folder: Path, name: str | None = None) -> None:
        self._folder = folder
        self._is_sqlite = url.get_backend_name() == "sqlite"
        # As text a URL hides its password, except one in the query.
        shown = url.database if self._is_sqlite else url.set("postgresql", query={})
        self.name = name or str(shown)
        self._engine = sa.create_engine(
            url,
            json_serializer=partial(json.dumps, ensure_ascii=False),
            pool_pre_ping=not self._is_sqlite,
            pool_size=8,
            max_overflow=-1 if self._is_sqlite else 10,
        )
        # How often the database could not be reached, or had closed a connection of the pool.
        self.outages = 0
        sa.event.listen(self._engine, "handle_error", self._count_outage)
        # SQLite lets one writer in and makes the others sleep and poll. A lock wakes them at once.
        self._writer: AbstractContextManager[Any] = nullcontext()
        if self._is_sqlite:
            self._writer = threading.Lock()
            sa.event.listen(self._engine, "connect", _prepare_sqlite)
        else:
            sa.event.listen(self._engine, "before_cursor_execute", _without_nul, retval=True)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees one snapshot and blocks nobody."""
        with explained(self.name, self._folder), self._engine.connect() as tx:
            tx.exec_driver_sql(
                "BEGIN" if self._is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield tx

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends. Lock rows with `FOR UPDATE`."""
        with explained(self.name, self._folder), self._writer, self._engine.begin() as tx:
            if self._is_sqlite:
                disk.make_room(self._folder)
                self._lock_sqlite(tx)
            else:  # The server takes its locks back from a worker that freezes in here.
                tx.exec_driver_sql(
                    f"SET LOCAL idle_in_transaction_session_timeout = '{BUSY_SECONDS}s'"
                )
            yield tx
            reach(f"before {Point.COMMIT}")
        reach(f"after {Point.COMMIT}")

    @contextmanager
    def alone(self, name: str) -> Iterator[None]:
        """Hold an advisory lock across machines, for a block that uses other connections."""
        if self._is_sqlite:
            yield
            return
        with self.write() as tx:
            tx.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
            advisory_lock(tx, name)
            yield

    def close(self) -> None:
        self._engine.dispose()

    def _lock_sqlite(self, tx: sa.Connection) -> None:
        """Take the write lock, and look for a frozen holder after each second of waiting."""
        for seconds_left in reversed(range(BUSY_SECONDS)):
            try:
                tx.exec_driver_sql("BEGIN IMMEDIATE")
                return
            except sa.exc.OperationalError as error:
                is_busy = getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not (is_busy and seconds_left):
                    raise
            kill_frozen_workers(self, self._folder)

    def _count_outage(self, error: sa.engine.ExceptionContext) -> None:
        self.outages += error.connection is None


@contextmanager
def explained(name: str, home: Path | None = None) -> Iterator[None]:
    """Turn a driver's error into one line. A fault of a home's own file comes with the remedy."""
    try:
        yield
    except (sa.exc.IntegrityError, sa.exc.ProgrammingError):
        raise
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).strip().splitlines()[0]
        if not damage.is_corruption(error.orig):
            message = f"The database {name} cannot be used: {cause}. `backline doctor` says more."
            raise StoreError(message) from error
        is_own = home and name == str(home / SQLITE_FILE)
        remedy = damage.how_to_restore(home) if home and is_own else "Restore a backup of it."
        raise Damaged(f"The database {name} is damaged: {cause}.", remedy) from error


def damaged(home: Path, how: str) -> Damaged:
    return Damaged(f"The database {home / SQLITE_FILE} {how}.", damage.how_to_restore(home))


@cache
def open_store(home: Path, database_url: str | None) -> Store:
    file = home / SQLITE_FILE
    url = postgres_url(database_url) if database_url else sqlite_url(file)
    disk.make_room(home)
    if not database_url:
        _require_sqlite(home)
    disk.keep_spare(home)
    store = Store(url, home)
    try:
        migrate(store, home)
    except BacklineError:
        store.close()
        raise
    if not database_url:
        damage.mark_used(home)
    return store


def _require_sqlite(home: Path) -> None:
    """Refuse a database that is lost. Make a new home's whole, so that it is never 0 bytes long."""
    file = home / SQLITE_FILE
    with FileLock(home / MIGRATION_LOCK):
        if loss := damage.loss_in(home):
            raise damaged(home, loss)
        if not file.exists():
            new = home / f".{SQLITE_FILE}.new"
            with closing(Store(sqlite_url(new), home)) as store, store.read() as tx:
                tx.rollback()
                tx.exec_driver_sql("PRAGMA journal_mode = WAL")
            replace(new, file)
    if Path(f"{file}-wal").exists():
        _check_read_only(file)


def insert_if_new(tx: sa.Connection, table: sa.Table, row: Mapping[str, Any]) -> bool:
    """Insert the row unless its primary key exists. Return whether it was inserted."""
    insert = _insert(tx, table).on_conflict_do_nothing(index_elements=table.primary_key)
    return bool(tx.execute(insert.execution_options(preserve_rowcount=True), row).rowcount)


def upsert(tx: sa.Connection, table: sa.Table, *rows: Mapping[str, Any]) -> None:
    """Insert each row or, if its primary key exists, update only the given columns.

    Either way, the rows must include every NOT NULL column that has no default.
    """
    if rows:
        insert, key = _insert(tx, table), table.primary_key
        given = {name: insert.excluded[name] for name in rows[0] if name not in key.columns}
        tx.execute(insert.on_conflict_do_update(index_elements=key, set_=given), rows)


def _insert(tx: sa.Connection, table: sa.Table) -> Any:
    # Through the dialect in use, so that SQLite users do not import PostgreSQL's.
    return import_module(f"sqlalchemy.dialects.{tx.dialect.name}").insert(table)


def sqlite_url(file: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(file))


def parse_postgres(typed: str) -> sa.URL | None:
    """The URL as it was typed, or None if it is not one of PostgreSQL."""
    try:
        url = sa.make_url(typed)
    except (sa.exc.ArgumentError, ValueError):
        return None
    is_postgres = url.get_backend_name() in ("postgres", "postgresql")
    # After a bare @ in a password, the rest of it would be shown as the host.
    return url if is_postgres and "@" not in (url.host or "") else None


def postgres_url(typed: str) -> sa.URL:
    """Parse a plain PostgreSQL URL and select the installed driver, or raise `Refused`."""
    if url := parse_postgres(typed):
        return url.set(drivername="postgresql+psycopg2")
    raise Refused(
        "BACKLINE_DATABASE_URL must look like postgresql://user:password@host/name. "
        "Write an @ in a password as %40."
    )


def _check_read_only(file: Path) -> None:
    """Check the schema read-only.

    A writable connection would checkpoint the WAL into a file that we then refuse.
    """
    url = sa.URL.create("sqlite", database=file.as_uri(), query={"mode": "ro", "uri": "true"})
    with closing(Store(url, file.parent, str(file))) as store, store.read() as tx:
        usable_revision(tx, store.name)


def _without_nul(
    _tx: object, _cursor: object, statement: str, values: Any, *_: object
) -> tuple[str, Any]:
    """Replace NUL characters, which PostgreSQL's text cannot hold, so that the write succeeds."""

    def storable(row: Mapping[str, Any]) -> dict[str, Any]:
        marked = (key for key, value in row.items() if isinstance(value, str) and "\0" in value)
        return {**row, **{key: row[key].replace("\0", "\ufffd") for key in marked}}

    return statement, storable(values) if isinstance(values, Mapping) else [*map(storable, values)]


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # Transactions begin in `read` and `write` alone.
    connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
    connection.execute("PRAGMA synchronous = FULL")  # This also opens the file and its WAL.
    connection.execute("PRAGMA foreign_keys = ON")
    # Once those are open, only `_lock_sqlite` ever has to wait.
    connection.execute("PRAGMA busy_timeout = 1000")
