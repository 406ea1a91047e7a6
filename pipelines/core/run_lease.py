"""A run's lease on its item: the claim, the heartbeat, the fence and the release."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pipelines.core import commands, draining, views
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.core.scheduling import clear_delay, due
from resources import clock
from resources.errors import ItemDeleted
from resources.fault_points import Point, around
from resources.home import Home
from resources.llm.errors import CallAborted
from resources.runtime.control import RunControl, StopReason
from resources.store import leases
from resources.store.database import StoreError
from resources.store.leases import LeaseLost
from resources.store.tables import Row

_HEARTBEATS_PER_LEASE = 6
_WATCH_SECONDS = 0.5


class RunStopped(Exception):
    """The step cannot do its work, because the run is ending. `RunControl` says why."""


class NotRunnable(Exception):
    """The item is not in the state that this step needs, so the run has nothing more to do."""


def is_heartbeat_due(last: datetime, now: datetime, lease_seconds: float) -> bool:
    """Return True if a lease needs renewing, as it does at once when the clock has jumped."""
    return abs(now - last).total_seconds() > lease_seconds / _HEARTBEATS_PER_LEASE


class RunLease:
    """A run's lease, in one process. Any step may acquire it, since re-executions skip steps."""

    def __init__(
        self,
        home: Home,
        item: Item,
        run_id: str,
        control: RunControl,
        retag: Callable[[], None],
    ) -> None:
        self.home = home
        self.item = item
        self.item_id = item.id
        self.run_id = run_id
        self.control = control
        # Set by a run that has done its share of an item that takes several.
        self.made_progress = False
        self._retag = retag  # Brings the run's tags into step with the item.
        self._released = False
        # The store counts lost connections. Its other errors, such as a lock or a full disk, are an
        # outage only in the lease's own statements, since a step's may be its item's fault.
        self._met_store_error = False
        self._earlier_outages = home.store.outages
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="lease", daemon=True)

    def acquire(self, source: Source | None, job: str | None = None) -> None:
        """Take the item, or end the run. `source` is None for a run that Backline launched.

        Such a run's `job` must still be the one that is due: while it was queued, another run may
        have taken the item to its next stage.
        """
        with around(Point.CLAIM), self.home.store.write() as tx:
            leases.lock_claims(tx)
            held = self._claim(tx, source, None if source else job)
            if held:
                # Once only: a stock executor acquires in each step, also after one has parked.
                if leases.mark_started(tx, self.run_id):
                    clear_delay(tx, self.item_id)
                leases.renew(tx, [self.run_id], self.home.settings.lease_seconds)
        if held:
            self._watcher.start()
        else:
            self.control.end(StopReason.STALLED, f"{self.item_id} has no work for this run.")

    @contextmanager
    def fenced(self) -> Iterator[sa.Connection]:
        with self.fenced_row() as (tx, _row):
            yield tx

    @contextmanager
    def fenced_row(self) -> Iterator[tuple[sa.Connection, Row]]:
        """Open a transaction that commits only under this run's lease. Yields the item's row."""
        with self.home.store.write() as tx:
            row = leases.fence(tx, self.item.kind.table, self.item_id, self.run_id)
            if self.control.stop_reason is StopReason.TERMINATED and commands.cancel_in(
                tx, self.item
            ):
                row = commands.lock(tx, self.item)
            self._check_for_stop(tx, row)
            yield tx, row

    @contextmanager
    def stopping_on_errors(self) -> Iterator[None]:
        """End the run on an error after which none of its steps can do anything."""
        try:
            yield
        except (LeaseLost, ItemDeleted, StoreError) as error:
            self.control.end(StopReason.FAILED, str(error))
            raise RunStopped from error
        except NotRunnable as error:
            with self.home.store.read() as tx:
                self.stop_for_item(tx, str(error))
            raise RunStopped from None
        except CallAborted:
            raise RunStopped from None

    def row(self, tx: sa.Connection) -> Row:
        return commands.lock(tx, self.item)

    def stop_for_item(self, tx: sa.Connection, message: str) -> None:
        """End the run in the way that matches its item's state."""
        status = views.status(tx, self.item)
        if status.hold:
            self.control.end(StopReason.PARKED, status.message or message)
        elif status.exit_code == 1 and not status.is_active:
            self.control.end(StopReason.FAILED, status.message or message)
        else:
            self.control.end(StopReason.STALLED, message)

    def describe(self) -> tuple[views.Status, Mapping[str, Any]]:
        with self.home.store.read() as tx:
            return views.status(tx, self.item), self.item.kind.lifecycle.details(tx, self.item_id)

    def stopping(self) -> bool:
        return self.control.stop_reason is not None

    def must_abort(self) -> bool:
        return self.control.must_abort

    def release(self) -> None:
        """Free the item. Leaving it unfinished with nothing to wait for counts as a crash.

        It does not if the database was away during the run, which is no fault of the item.
        """
        with suppress(LeaseLost), self.fenced() as tx:
            self._released = True
            commands.end_lease(tx, self.item, lost=False)
            unexplained = self.control.stop_reason in (None, StopReason.STALLED, StopReason.FAILED)
            met_outage = self._met_store_error or self.home.store.outages > self._earlier_outages
            if unexplained and not (self.made_progress or met_outage):
                commands.count_crash(tx, self.home, self.item)

    def close(self, *, outage_seconds: float = 0) -> None:
        """Stop the heartbeat and release the lease, unless a stock executor has more steps.

        It waits `outage_seconds` for a database that is away, since a run that ends with its
        lease held looks like one that crashed.
        """
        self._closed.set()
        if self._watcher.is_alive():
            self._watcher.join()
        if self.control.managed:
            self._release_within(outage_seconds)
        with suppress(ItemDeleted):
            self._retag()

    def _release_within(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                return self.release()
            except StoreError:
                if time.monotonic() >= deadline:
                    raise
                self._met_store_error = True
                time.sleep(_WATCH_SECONDS)

    def _claim(self, tx: sa.Connection, source: Source | None, job: str | None) -> bool:
        kind = self.item.kind
        if commands.lock(tx, self.item).claim_token == self.run_id:
            return True
        if leases.find(tx, self.run_id):
            return False  # This run had the item and lost it.
        if self.home.settings.candidate:
            return False  # Its queue is the live release's. A foreground command claims ahead.
        if source:
            commands.retry_in(tx, self.item, RetryRequest(source))
        if self._park_if_draining(tx):
            commands.dispatch_again(tx, self.item)
            return False
        # The steps of a finished item find nothing to do, and materialize what is stored.
        shows_results = source and views.status(tx, self.item).is_finished
        is_due = any(job in (None, each.job_name) for each in due(tx, kind, [self.item_id]))
        if not (shows_results or is_due):
            return False
        seconds, mine = self.home.settings.lease_seconds, self.control.managed
        return leases.claim(tx, kind.table, self.item_id, self.run_id, seconds, mine=mine)

    def _watch(self) -> None:
        seconds, renewed_at = self.home.settings.lease_seconds, clock.now()
        tagged_state = None
        while not self._closed.wait(_WATCH_SECONDS):
            try:
                if is_heartbeat_due(renewed_at, now := clock.now(), seconds):
                    with self.home.store.write() as tx:
                        leases.renew(tx, [self.run_id], seconds)
                    renewed_at = now
                with self.home.store.read() as tx:
                    row = leases.peek(tx, self.item.kind.table, self.item_id)
                    self._check_for_stop(tx, row)
            except StoreError:  # The steps say so, and the next heartbeat tries again.
                self._met_store_error = True
                continue
            except ItemDeleted:
                continue
            is_lost = row.claim_token != self.run_id and not self._released
            if is_lost and row.state in self.item.kind.active:
                self.control.end(
                    StopReason.INTERRUPTED, f"Another run has taken {self.item_id} over."
                )
            if row.state != tagged_state:
                with suppress(Exception):  # No error of Dagster's storage may end the heartbeat.
                    self._retag()
                    tagged_state = row.state

    def _check_for_stop(self, tx: sa.Connection, row: Row) -> None:
        if row.reason == "canceled":
            self.control.end(StopReason.CANCELED, f"{self.item_id} was canceled.")
        self._park_if_draining(tx)

    def _park_if_draining(self, tx: sa.Connection) -> bool:
        if is_on := draining.is_on(tx):
            self.control.end(StopReason.PARKED, f"{self.item_id} continues after the drain.")
        return is_on
