"""Kill a worker that is frozen in the middle of a write, which keeps SQLite locked.

Only its death frees the lock, and once its lease has expired it may not write anyway. A frozen
worker that blocks nobody is left alone.
"""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from resources import clock
from resources.store.database import Store
from resources.store.tables import leases
from resources.system.processes import ProcessId

_LOCKED_SECONDS = 2
_REMEMBERED = timedelta(days=1)


def kill_frozen_workers(store: Store, home: Path) -> None:
    """Kill any worker that keeps SQLite locked by freezing in a write, once its lease has expired.

    Only its death frees the lock, and by then it may not write anyway. A frozen worker that blocks
    nobody is left alone.
    """
    while (stopped := _stopped_workers(store)) and any(map(_is_locked, _databases(home))):
        for process, expires_at in stopped:
            if expires_at <= clock.now():
                process.kill()


def _stopped_workers(store: Store) -> list[tuple[ProcessId, datetime]]:
    taken_lately = leases.c.lost & (leases.c.ended_at > clock.now() - _REMEMBERED)
    query = sa.select(leases.c.process, leases.c.expires_at).where(
        leases.c.process.is_not(None), leases.c.ended_at.is_(None) | taken_lately
    )
    with store.read() as tx:
        workers = [(ProcessId.model_validate(process), at) for process, at in tx.execute(query)]
    return [(process, expires_at) for process, expires_at in workers if process.is_stopped()]


def _databases(home: Path) -> list[Path]:
    """Return Backline's and Dagster's SQLite files."""
    return [*home.glob("*.db"), *home.glob("dagster/storage/*.db")]


def _is_locked(path: Path) -> bool:
    with closing(sqlite3.connect(path, _LOCKED_SECONDS, isolation_level=None)) as database:
        try:
            database.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False
