"""Cancel, dismiss, retry, resume and rescue: the same for every kind of item and every way in."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from pipelines.core import views
from pipelines.core.errors import Failure, skipping_errors
from pipelines.core.kind import Item, Kind, RetryRequest, Source
from pipelines.core.scheduling import clear_delay
from pipelines.core.tables import dismissals
from resources.errors import Refused
from resources.home import Home
from resources.limits import holds, ledger, quota
from resources.limits.structured_model import forget_failed_questions
from resources.store import leases
from resources.store.database import upsert
from resources.store.leases import WorkerStatus
from resources.store.tables import Row, events
from resources.system.platform import refuse_on_windows
from resources.translation import _

CANCELING = "canceling"
_CANCEL_SECONDS = 10


def lock(tx: sa.Connection, item: Item) -> Row:
    return leases.lock(tx, item.kind.table, item.id)


def cancel(home: Home, item: Item) -> bool:
    """Ask an item to stop. False means that it had already ended."""
    with home.store.write() as tx:
        return cancel_in(tx, item)


def cancel_or_refuse(home: Home, item: Item) -> None:
    """Cancel an item, or raise `Refused` if it has already ended in another way."""
    if not cancel(home, item):
        with home.store.read() as tx:
            row = views.status(tx, item)
        if row.reason != "canceled":
            raise Refused(_("{id} has already ended as {state}.", id=item.id, state=row.state))


def cancel_in(tx: sa.Connection, item: Item) -> bool:
    row = lock(tx, item)
    if row.state not in item.kind.active:
        return False
    item.kind.lifecycle.cancel(tx, row)
    end_dead_lease(tx, item)
    holds.lift(tx, item.id, probe_now=False)
    return True


def dismiss(home: Home, item: Item) -> None:
    """Stop reminding people of an item, until it is retried or comes to need them anew."""
    with home.store.write() as tx:
        lock(tx, item)
        if not (status := views.status(tx, item)).needs_person:
            raise Refused(_("{id} does not need you, so there is nothing to dismiss.", id=item.id))
        last = tx.scalar(sa.select(sa.func.max(events.c.id)).filter_by(item_id=item.id))
        mark = {"id": item.id, "last_event": last or 0, "reason": status.reason or ""}
        upsert(tx, dismissals, mark)


def retry(home: Home, item: Item, request: RetryRequest) -> None:
    """Make an item's unfinished work due again: after an end, a dead worker or a wait."""
    if item.kind.needs_linux:
        refuse_on_windows(item.kind.needs_linux)
    if request.note or request.cause or request.replan:
        if (add_note := item.kind.lifecycle.add_note) is None:
            raise Refused(f"{item.id} is a {item.kind.name}, which takes no note, cause or plan.")
        with home.store.write() as tx:
            add_note(tx, lock(tx, item), request)
    deadline = time.monotonic() + _CANCEL_SECONDS
    while True:
        with home.store.write() as tx:
            retry_in(tx, item, request)
            if lock(tx, item).state != CANCELING:
                return
        if time.monotonic() > deadline:
            raise Refused(_("{id} is still being canceled. Try again in a moment.", id=item.id))
        time.sleep(0.2)


def end_dead_lease(tx: sa.Connection, item: Item) -> None:
    if worker_of(tx, lock(tx, item).claim_token) not in (None, WorkerStatus.ALIVE):
        end_lease(tx, item, lost=True)


def retry_in(tx: sa.Connection, item: Item, request: RetryRequest) -> None:
    end_dead_lease(tx, item)
    if not _may_reopen(views.status(tx, item), request.source):
        return
    row, table = lock(tx, item), item.kind.table
    if item.kind.lifecycle.retry(tx, row, request):
        dispatch_again(tx, item)
    holds.lift(tx, item.id, probe_now=request.source in (Source.PERSON, Source.BUTTON))
    clear_delay(tx, item.id)
    tx.execute(dismissals.delete().filter_by(id=item.id))
    forget_failed_questions(tx, item.id)
    tx.execute(table.update().filter_by(id=item.id), {"crashes": 0})


def _may_reopen(status: views.Status, source: Source) -> bool:
    """Return False if a button meets a finished item, or a backfill also a cancel or a wait."""
    if source is Source.BACKFILL:
        return not (status.is_finished or status.reason == "canceled" or status.hold)
    return not (source is Source.BUTTON and status.is_finished)


def rescue(home: Home, item: Item, run_id: str, *, terminated: bool = False) -> bool:
    """Free an item if the run that holds it is dead or frozen. A frozen one did not crash."""
    if not leases.has_stopped(home.store, run_id):
        return False
    with home.store.write() as tx:
        row, lease = lock(tx, item), leases.find(tx, run_id)
        if lease is None or row.claim_token != run_id:
            return False
        if (worker := leases.worker_status(lease)) is WorkerStatus.ALIVE:
            return False
        end_lease(tx, item, lost=True)
        if terminated:
            cancel_in(tx, item)
        elif worker is WorkerStatus.GONE and lease.started_at is not None:
            count_crash(tx, home, item)
        return True


def time_out(home: Home, kinds: Sequence[Kind]) -> int:
    """Block the items that have waited too long for a quota, and return their number."""
    if count := quota.time_out(home):
        blocked = sa.select(quota.waits.id).where(quota.waits.state == quota.Wait.BLOCKED)
        for kind in kinds:
            with home.store.read() as tx:
                ids = tx.scalars(
                    sa.select(kind.table.c.id).where(kind.table.c.id.in_(blocked))
                ).all()
            for item_id in ids:
                with skipping_errors(item_id), home.store.write() as tx:
                    row = lock(tx, Item(kind, item_id))
                    if hold := holds.hold_of(tx, item_id):
                        kind.lifecycle.block(tx, row, hold)
    return count


def dispatch_again(tx: sa.Connection, item: Item) -> None:
    """Give the item a run key that no earlier run has used up."""
    table = item.kind.table
    tx.execute(table.update().filter_by(id=item.id).values(dispatches=table.c.dispatches + 1))


def end_lease(tx: sa.Connection, item: Item, *, lost: bool) -> None:
    """Reset what the item's run left in progress, and free the item."""
    row = lock(tx, item)
    if row.claim_token is not None:
        ledger.abandon(tx, item.id)
        item.kind.lifecycle.recover(tx, row)
        leases.release(tx, item.kind.table, item.id, row.claim_token, lost=lost)
        if row.state not in item.kind.active:
            holds.lift(tx, item.id, probe_now=False)


def count_crash(tx: sa.Connection, home: Home, item: Item) -> None:
    """Count a run that held the lease and died. At the limit, fail the item."""
    row, table = lock(tx, item), item.kind.table
    if not tx.scalar(sa.select(item.kind.lifecycle.ready()).where(table.c.id == item.id)):
        return
    crashes = row.crashes + 1
    tx.execute(table.update().filter_by(id=item.id), {"crashes": crashes})
    if crashes >= home.settings.max_crashes:
        message = (
            f"Its worker died {crashes} times, so it was stopped. Finished work is kept. "
            f"See its runs in the Dagster UI or {home.logs}."
        )
        action = "Then run `backline retry {id}`."
        item.kind.lifecycle.fail(tx, row, Failure("worker_crashed", message, action))
        holds.lift(tx, item.id, probe_now=False)


def worker_of(tx: sa.Connection, run_id: str | None) -> WorkerStatus | None:
    lease = leases.find(tx, run_id) if run_id else None
    return leases.worker_status(lease) if lease else None
