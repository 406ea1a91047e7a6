"""Leases: one Dagster run at a time may write to an item, for as long as its heartbeat lasts."""

import sqlite3
import time
from collections.abc import Collection
from contextlib import closing
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from pydantic import ValidationError

from resources import clock
from resources.errors import ItemDeleted
from resources.store.tables import Row, advisory_lock, leases
from resources.system.processes import ProcessId

if TYPE_CHECKING:
    from resources.store.database import Store

_LEASE = leases.select().where(leases.c.run_id == sa.bindparam("run"))
_LOCKED_SECONDS = 2
_REMEMBERED = timedelta(days=1)
_LOOKS_FOR_A_HEARTBEAT, _LOOK_SECONDS = 30, 0.1


class LeaseLost(Exception):
    """Another run has taken the item over. This one must write nothing more."""


class WorkerStatus(Enum):
    ALIVE = auto()
    # The process exists but its lease ran out: stopped by a signal, or the computer slept.
    FROZEN = auto()
    GONE = auto()


def lock(tx: sa.Connection, items: sa.Table, item_id: str) -> Row:
    """Read an item's state and hold its row until the transaction ends."""
    return _read(tx, items, item_id, locked=True)


def peek(tx: sa.Connection, items: sa.Table, item_id: str) -> Row:
    return _read(tx, items, item_id, locked=False)


def fence(tx: sa.Connection, items: sa.Table, item_id: str, run_id: str) -> Row:
    """Lock the item, or raise `LeaseLost`. Every write of a worker begins here."""
    item = tx.execute(_state(items, locked=True), {"item": item_id}).first()
    if item is None or item.claim_token != run_id:
        raise LeaseLost(f"{item_id} is no longer held by run {run_id}")
    return item


def lock_claims(tx: sa.Connection) -> None:
    """Take the global claim lock, so that two workers cannot both use the last free slot."""
    advisory_lock(tx, "claims")


def claim(
    tx: sa.Connection, items: sa.Table, item_id: str, run_id: str, seconds: float, *, mine: bool
) -> bool:
    """Take a free item. `mine` says that this very process lives as long as the run."""
    free = items.update().where(items.c.id == item_id, items.c.claim_token.is_(None))
    if not tx.execute(free, {"claim_token": run_id}).rowcount:
        return False
    now, process = clock.now(), ProcessId.mine().model_dump() if mine else None
    times = {"claimed_at": now, "expires_at": now + timedelta(seconds=seconds)}
    tx.execute(leases.insert(), {"run_id": run_id, "item_id": item_id, "process": process, **times})
    return True


def mark_started(tx: sa.Connection, run_id: str) -> bool:
    """Record that the lease's run has started. Return False if that was already recorded."""
    waiting = leases.update().where(leases.c.run_id == run_id, leases.c.started_at.is_(None))
    return bool(tx.execute(waiting, {"started_at": clock.now()}).rowcount)


def renew(tx: sa.Connection, run_ids: Collection[str], seconds: float) -> None:
    held = leases.update().where(leases.c.run_id.in_(run_ids), leases.c.ended_at.is_(None))
    tx.execute(held, {"expires_at": clock.now() + timedelta(seconds=seconds)})


def release(tx: sa.Connection, items: sa.Table, item_id: str, run_id: str, *, lost: bool) -> None:
    """End a lease. `lost` means that it is taken from its worker, not given back."""
    held = items.update().where(items.c.id == item_id, items.c.claim_token == run_id)
    tx.execute(held.values(claim_token=None, dispatches=items.c.dispatches + 1))
    ended = {"ended_at": clock.now(), "lost": lost}
    tx.execute(leases.update().where(leases.c.run_id == run_id), ended)


def find(tx: sa.Connection, run_id: str) -> Row | None:
    return tx.execute(_LEASE, {"run": run_id}).first()


def worker_status(lease: Row) -> WorkerStatus:
    """Return a lease's worker status. A local process is looked up, so its death shows at once."""
    running = process.is_running() if (process := _process(lease.process)) else None
    if running is False:
        return WorkerStatus.GONE
    if lease.expires_at > clock.now():
        return WorkerStatus.ALIVE
    return WorkerStatus.FROZEN if running else WorkerStatus.GONE


def has_stopped(store: "Store", run_id: str) -> bool:
    """Return True if a run's worker is dead or frozen. It waits up to 3 s for a remote one.

    A clock jump or a database outage ends every lease at once. Only its next heartbeat tells a
    living worker on another machine from a dead one.
    """

    def read() -> Row | None:
        with store.read() as tx:
            return find(tx, run_id)

    if (lease := read()) is None or worker_status(lease) is WorkerStatus.ALIVE:
        return False
    if (process := _process(lease.process)) and process.is_running() is None:
        for _ in range(_LOOKS_FOR_A_HEARTBEAT):  # Counted, since this machine may freeze too.
            time.sleep(_LOOK_SECONDS)
            if read() != lease:
                return False
    return True


def _process(record: object) -> ProcessId | None:
    """Return a lease's process. One with no usable record is judged by its heartbeat alone."""
    try:
        return ProcessId.model_validate(record)
    except ValidationError:
        return None


def _read(tx: sa.Connection, items: sa.Table, item_id: str, *, locked: bool) -> Row:
    if (row := tx.execute(_state(items, locked=locked), {"item": item_id}).first()) is None:
        raise ItemDeleted(item_id)
    return row


@cache
def _state(items: sa.Table, *, locked: bool) -> sa.Select[*tuple[object, ...]]:
    columns = items.c["id", "state", "reason", "message", "claim_token", "dispatches", "crashes"]
    query = sa.select(*columns).where(items.c.id == sa.bindparam("item"))
    return query.with_for_update() if locked else query


def kill_frozen_workers(store: "Store", home: Path) -> None:
    """Kill any worker that keeps SQLite locked by freezing in a write, once its lease has expired.

    Only its death frees the lock, and by then it may not write anyway. A frozen worker that blocks
    nobody is left alone.
    """
    while (stopped := _stopped_workers(store)) and any(map(_is_locked, _databases(home))):
        for process, expires_at in stopped:
            if expires_at <= clock.now():
                process.kill()


def _stopped_workers(store: "Store") -> list[tuple[ProcessId, datetime]]:
    taken_lately = leases.c.lost & (leases.c.ended_at > clock.now() - _REMEMBERED)
    query = sa.select(leases.c.process, leases.c.expires_at).where(
        leases.c.process.is_not(None), leases.c.ended_at.is_(None) | taken_lately
    )
    with store.read() as tx:
        workers = [(_process(record), at) for record, at in tx.execute(query)]
    return [(process, at) for process, at in workers if process and process.is_stopped()]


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
