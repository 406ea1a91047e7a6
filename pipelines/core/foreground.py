"""Running items to their end in this process, as real Dagster runs, with no daemon."""

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import psutil

from pipelines.core import commands, draining, views
from pipelines.core.cli import Application
from pipelines.core.kind import Item, Kind
from pipelines.core.run_lease import is_heartbeat_due
from pipelines.core.scheduling import Due, due
from pipelines.core.views import Status
from resources import clock
from resources.errors import ItemDeleted, Refused
from resources.home import Home
from resources.store import leases
from resources.store.database import Damaged
from resources.system import disk

if TYPE_CHECKING:
    import dagster as dg

LONGEST_WAIT = timedelta(minutes=10)
_TICK_SECONDS = 0.5


@dataclass(frozen=True)
class _ForegroundRun:
    item: Item
    future: Future[bool]
    claimed_at: datetime


class Foreground:
    """Runs what is due of some items, and follows those that another worker has."""

    def __init__(
        self,
        application: Application,
        home: Home,
        items: Sequence[Item],
        interrupted: threading.Event,
    ) -> None:
        if home.settings.candidate:
            for item in items:
                _require_canary(home, item)
        self._application = application
        self._home = home
        self._items = items
        # The items that they are linked to are added as they appear.
        self._followed = dict.fromkeys(items)
        self._unfinished = {item.id for item in items}
        self._failed: set[str] = set()
        self._interrupted = interrupted
        self._runs: dict[str, _ForegroundRun] = {}
        self._pools = {
            each: ThreadPoolExecutor(each.runs.slots_in(home), "run")
            for each in application.kinds()
            if each.runs
        }
        self._renewed_at = clock.now()
        self._instance: dg.DagsterInstance | None = None
        self._opening = threading.Lock()

    def run_until_done(self, show: Callable[[Sequence[Status]], None]) -> None:
        """Return when every item has ended, needs a person, or has a long wait ahead."""
        self._notify(seconds=0)
        try:
            self._loop(show)
        finally:
            for pool in self._pools.values():
                pool.shutdown(cancel_futures=True)
        if self._instance is not None:
            self._instance.dispose()
        self._notify(seconds=0 if self._interrupted.is_set() else 10)

    def _notify(self, seconds: float) -> None:
        if self._home.settings.webhook_url:
            self._application.notify(self._home, seconds)

    def _loop(self, show: Callable[[Sequence[Status]], None]) -> None:
        asked = set(self._items)
        while True:
            self._collect_ended_runs()
            self._follow_linked_items()
            with self._home.store.read() as tx:
                statuses = views.statuses(tx, self._kinds, [item.id for item in self._followed])
            show([status for status in statuses if status.item in asked])
            self._unfinished &= {each.item.id for each in statuses if self._is_open(each)}
            statuses = [status for status in statuses if status.item.id in self._unfinished]
            if self._interrupted.is_set():
                self._cancel(statuses)
                if not self._runs:
                    return
            else:
                self._start_what_is_due(statuses)
                if not self._runs and not any(map(_is_worth_waiting_for, statuses)):
                    return
            self._renew_leases()
            if self._runs:
                wait([run.future for run in self._runs.values()], _TICK_SECONDS)
            else:
                time.sleep(_TICK_SECONDS)

    @property
    def _kinds(self) -> list[Kind]:
        return list(dict.fromkeys(item.kind for item in self._followed))

    def _follow_linked_items(self) -> None:
        if not (self._home.settings.candidate or self._interrupted.is_set()):
            linked = self._application.linked_items(self._home, self._items)
            self._followed |= dict.fromkeys(linked)
            self._unfinished |= {item.id for item in linked}

    def _is_open(self, status: Status) -> bool:
        """Whether to keep following an item. One that failed here is left to whoever retries it."""
        return status.is_unfinished and bool(status.run_id or status.item.id not in self._failed)

    def _start_what_is_due(self, statuses: Sequence[Status]) -> None:
        """Claim at once, so that a daemon with other settings does not take the items."""
        home = self._home
        for status in statuses:
            if status.run_id and status.run_id not in self._runs:
                commands.rescue(home, status.item, status.run_id)
        if not any(status.is_ready and status.run_id is None for status in statuses):
            return
        disk.require_room(home.path)
        # A run frees its item a moment before it ends, and only its end says whether to continue.
        wanted = self._unfinished - self._failed - {run.item.id for run in self._runs.values()}
        claimed, now = {}, clock.now()
        commands.time_out(home, self._application.kinds())
        with home.store.write() as tx:
            leases.lock_claims(tx)
            for kind in self._kinds:
                for each in due(tx, kind, wanted):
                    run_id, seconds = str(uuid.uuid4()), home.settings.lease_seconds
                    if leases.claim(tx, kind.table, each.item.id, run_id, seconds, mine=True):
                        claimed[run_id] = each
        for run_id, each in claimed.items():
            pool = self._pools[each.item.kind]
            self._runs[run_id] = _ForegroundRun(
                each.item, pool.submit(self._run, run_id, each), now
            )

    def _run(self, run_id: str, work: Due) -> bool:
        with self._home.store.read() as tx:
            if self._interrupted.is_set() or draining.is_on(tx):
                return False
        from resources.runtime.instance import using_storage
        from resources.runtime.launcher import run_here

        with using_storage(self._home):
            with self._opening:
                instance = self._instance = self._instance or self._open_instance()
                job = self._application.definitions().resolve_job_def(work.job_name)
                instance.add_dynamic_partitions(work.item.kind.partitions, [work.item.id])
            return run_here(instance, job, run_id, work.item.id, work.tags)

    def _open_instance(self) -> "dg.DagsterInstance":
        from pipelines.core.recovery import close_dead_runs_and_logs

        instance = self._application.open_instance(self._home)
        close_dead_runs_and_logs(self._home, instance)
        return instance

    def _collect_ended_runs(self) -> None:
        for run_id, run in list(self._runs.items()):
            if not run.future.done():
                continue
            del self._runs[run_id]
            never_began = drained = False
            with suppress(ItemDeleted), self._home.store.write() as tx:
                never_began = commands.lock(tx, run.item).claim_token == run_id
                drained = draining.was_on_since(tx, run.claimed_at)
                if never_began:
                    commands.end_lease(tx, run.item, lost=False)
                    is_damaged = isinstance(run.future.exception(), Damaged)
                    if not (self._interrupted.is_set() or drained or is_damaged):
                        commands.count_crash(tx, self._home, run.item)
            failed = not run.future.result() and not (never_began or drained)
            if failed and not (run.item.kind.runs and run.item.kind.runs.continue_after_failure):
                self._failed.add(run.item.id)

    def _cancel(self, statuses: Sequence[Status]) -> None:
        """Ctrl-C stops our own work. What another worker has, we only stop following."""
        for status in statuses:
            is_free = status.run_id is None and status.item.kind.runs is not None
            is_ours = is_free or status.run_id in self._runs
            if status.is_active and is_ours and _is_worth_waiting_for(status):
                commands.cancel(self._home, status.item)

    def _renew_leases(self) -> None:
        """Renew the leases of the items that wait for their turn. A run renews its own."""
        seconds = self._home.settings.lease_seconds
        if self._runs and is_heartbeat_due(self._renewed_at, now := clock.now(), seconds):
            with self._home.store.write() as tx:
                leases.renew(tx, list(self._runs), seconds)
            self._renewed_at = now


def _require_canary(home: Home, item: Item) -> None:
    """Let a release on trial run only new items that their kind allows as canaries."""
    started_at = datetime.fromtimestamp(psutil.Process().create_time(), UTC)
    with home.store.read() as tx:
        created_at = views.status(tx, item).created_at
    if item.kind.check_canary is None or created_at < started_at:
        raise Refused(
            f"With BACKLINE_CANDIDATE set, {item.id} is not run: only a new item that stays "
            "inside the home can be a canary. Give it new input, or unset BACKLINE_CANDIDATE."
        )
    item.kind.check_canary(home, item.id)


def _is_worth_waiting_for(status: Status) -> bool:
    if status.hold is None:
        return True
    return status.hold.until is not None and status.hold.until - clock.now() <= LONGEST_WAIT
