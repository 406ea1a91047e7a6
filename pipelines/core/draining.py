"""A pause for all work, so that one release can hand over to the next.

During a drain nothing is due, and each worker saves its calls in flight and frees its item.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from pipelines.core.kind import Kind
from pipelines.core.tables import drains
from resources import clock
from resources.home import Home
from resources.store import leases
from resources.store.database import upsert
from resources.store.leases import WorkerStatus

_ID = "all"
_SINCE = sa.select(sa.exists().where(drains.c.until > sa.bindparam("moment")))


def begin(home: Home, seconds: float) -> None:
    """Begin or renew a drain. It expires, so that a caller who dies cannot stop work for ever."""
    row = {"id": _ID, "until": clock.now() + timedelta(seconds=seconds)}
    with home.store.write() as tx:
        upsert(tx, drains, row)


def end(home: Home) -> None:
    """End the drain. Keep its row, so that the runs it interrupted are not counted as crashes."""
    now = clock.now()
    with home.store.write() as tx:
        tx.execute(drains.update().where(drains.c.until > now), {"until": now})


def is_on(tx: sa.Connection) -> bool:
    return was_on_since(tx, clock.now())


def was_on_since(tx: sa.Connection, moment: datetime) -> bool:
    return bool(tx.scalar(_SINCE, {"moment": moment}))


def is_drained(home: Home, kinds: Sequence[Kind]) -> bool:
    """Return True if no live worker holds an item. Recovery frees the others' items."""
    with home.store.read() as tx:
        for kind in kinds:
            token = kind.table.c.claim_token
            for run_id in tx.scalars(sa.select(token).where(token.is_not(None))).all():
                if (lease := leases.find(tx, run_id)) and leases.worker_status(
                    lease
                ) is WorkerStatus.ALIVE:
                    return False
    return True
