"""Leases: one Dagster run at a time may write to an item, for as long as its heartbeat lasts."""

from collections.abc import Collection
from datetime import timedelta
from enum import Enum, auto
from functools import cache

import sqlalchemy as sa

from resources import clock
from resources.store.advisory_locks import advisory_lock
from resources.store.tables import Row, leases
from resources.system.processes import ProcessId

_LEASE = leases.select().where(leases.c.run_id == sa.bindparam("run"))


class LeaseLost(Exception):
    """Another run has taken the item over. This one must write nothing more."""


class WorkerStatus(Enum):
    ALIVE = auto()
    # The process exists but its lease ran out: stopped by a signal, or the computer slept.
    FROZEN = auto()
    GONE = auto()


def lock(tx: sa.Connection, items: sa.Table, item_id: str) -> Row:
    """Read an item's state and hold its row until the transaction ends."""
    return tx.execute(_state(items, locked=True), {"item": item_id}).one()


def peek(tx: sa.Connection, items: sa.Table, item_id: str) -> Row:
    return tx.execute(_state(items, locked=False), {"item": item_id}).one()


def fence(tx: sa.Connection, items: sa.Table, item_id: str, run_id: str) -> Row:
    """Lock the item, or raise `LeaseLost`. Every write of a worker begins here."""
    item = lock(tx, items, item_id)
    if item.claim_token != run_id:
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


def mark_started(tx: sa.Connection, run_id: str) -> None:
    waiting = leases.update().where(leases.c.run_id == run_id, leases.c.started_at.is_(None))
    tx.execute(waiting, {"started_at": clock.now()})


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
    running = ProcessId.model_validate(lease.process).is_running() if lease.process else None
    if running is False:
        return WorkerStatus.GONE
    if lease.expires_at > clock.now():
        return WorkerStatus.ALIVE
    return WorkerStatus.FROZEN if running else WorkerStatus.GONE


@cache
def _state(items: sa.Table, *, locked: bool) -> sa.Select[*tuple[object, ...]]:
    columns = items.c["id", "state", "reason", "message", "claim_token", "dispatches", "crashes"]
    query = sa.select(*columns).where(items.c.id == sa.bindparam("item"))
    return query.with_for_update() if locked else query
