"""Dagster's storage, with its connections kept and its step events written in batches.

The stock storages open a connection for each event, which costs more than a step's own work.
Step events only describe the work: results are in our store before their step reports them.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import dagster as dg
import sqlalchemy as sa
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.event_log.sqlite.consolidated_sqlite_event_log import (
    ConsolidatedSqliteEventLogStorage,
)
from dagster._core.storage.runs.sqlite.sqlite_run_storage import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage

from resources.runtime import literal_paths
from resources.store.damage import dagster_loss
from resources.store.database import BUSY_SECONDS, Damaged

_FLUSH_SECONDS = 0.25
_Type = dg.DagsterEventType
# Events that are a row and nothing more. Any other is written at once, after those before it.
_BATCHED = {
    None,
    _Type.STEP_START,
    _Type.STEP_RESTARTED,
    _Type.STEP_INPUT,
    _Type.STEP_OUTPUT,
    _Type.STEP_SUCCESS,
    _Type.STEP_FAILURE,
    _Type.STEP_SKIPPED,
    _Type.STEP_UP_FOR_RETRY,
    _Type.ENGINE_EVENT,
    _Type.RESOURCE_INIT_STARTED,
    _Type.RESOURCE_INIT_SUCCESS,
}


literal_paths.install()  # A process that is handed an instance opens its storages directly.


class BatchingEventLog(SqlEventLogStorage):
    """Mix in before a storage class. Outside `batching()` it writes as that class does."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._batch: list[dict[str, Any]] = []
        self._batchers = 0
        self._batch_lock = threading.Lock()
        self._flush_lock = threading.Lock()
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]

    @contextmanager
    def batching(self) -> Iterator[None]:
        with self._batch_lock:
            self._batchers += 1
        try:
            yield
        finally:
            with self._batch_lock:
                self._batchers -= 1
            self.flush()

    def store_event(self, event: dg.EventLogEntry) -> None:
        if event.dagster_event_type in _BATCHED and self._add_to_batch(event):
            return
        self.flush()
        super().store_event(event)

    def flush(self) -> None:
        with self._flush_lock:
            with self._batch_lock:
                rows = self._batch[:]
            if rows:
                with self.index_transaction() as connection:
                    connection.execute(SqlEventLogStorageTable.insert(), rows)
                with self._batch_lock:
                    del self._batch[: len(rows)]
                    if self._batch:
                        self._flush_soon()

    def _add_to_batch(self, event: dg.EventLogEntry) -> bool:
        if not self._batchers:
            return False
        row = self._event_to_row(event)
        with self._batch_lock:
            self._batch.append(row)
            if len(self._batch) == 1:
                self._flush_soon()
        return True

    def _flush_soon(self) -> None:
        def flush() -> None:
            # The rows stay, and the run meets the error itself when it flushes at its end.
            with suppress(sa.exc.DBAPIError):
                self.flush()

        timer = threading.Timer(_FLUSH_SECONDS, flush)
        timer.daemon = True
        timer.start()


class SqliteEventLog(BatchingEventLog, ConsolidatedSqliteEventLogStorage):
    """The event log of all runs in one file. A file per run is slow, and is never deleted."""

    def _init_db(self) -> None:
        _refuse_loss(self._base_dir)
        super()._init_db()  # type: ignore[no-untyped-call]

    @cached_property
    def _engine(self) -> sa.Engine:
        return _kept_engine(self._conn_string)

    @cached_property
    def _watcher(self) -> SqlPollingEventWatcher:
        return SqlPollingEventWatcher(self)

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def has_table(self, table_name: str) -> bool:
        return sa.inspect(self._engine).has_table(table_name)

    # The stock watcher waits for the database file to change, but writes go to the WAL file.
    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Any) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._watcher.close()
        self._engine.dispose()


class _KeptConnections:
    """Mix in before a SQLite storage. It keeps its connections, and opens quickly."""

    _FILE: ClassVar[str]
    _conn_string: str

    @classmethod
    def from_config_value(cls: Any, inst_data: Any, config_value: Any) -> Any:
        folder = config_value["base_dir"]
        storage = cls(literal_paths.database_url(folder, cls._FILE), inst_data)
        # The stock check loads all of Dagster's migrations, for every tick and every run.
        with suppress(sa.exc.DBAPIError), storage.connect() as connection:
            if connection.scalar(sa.text("SELECT version_num FROM alembic_version")):
                return storage
        storage.dispose()
        _refuse_loss(folder)
        return cls.from_local(base_dir=folder, inst_data=inst_data)

    @cached_property
    def _engine(self) -> sa.Engine:
        return _kept_engine(self._conn_string)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()


class SqliteRuns(_KeptConnections, SqliteRunStorage):
    _FILE = "runs"


class SqliteTicks(_KeptConnections, SqliteScheduleStorage):
    """Remembers what its schema has, which Dagster would look up a dozen times for each tick."""

    _FILE = "schedules"

    @cached_property
    def _found(self) -> set[str]:
        return set()

    def _has(self, name: str, look_up: Callable[[], bool]) -> bool:
        if name not in self._found and look_up():
            self._found.add(name)
        return name in self._found

    def has_instigators_table(self) -> bool:
        return self._has("instigators", super().has_instigators_table)

    def has_built_index(self, migration_name: str) -> bool:
        return self._has(migration_name, partial(super().has_built_index, migration_name))


def _refuse_loss(folder: str) -> None:
    if found := dagster_loss(Path(folder)):
        raise Damaged(*found)


def _kept_engine(url: str) -> sa.Engine:
    engine = sa.create_engine(
        url, connect_args={"timeout": BUSY_SECONDS}, pool_size=8, max_overflow=-1
    )
    # A power cut may lose the last events, though never the file. Our store loses nothing.
    sa.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = NORMAL"))
    return engine
