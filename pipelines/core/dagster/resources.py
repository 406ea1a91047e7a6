"""The Dagster resources that every pipeline's ops use."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Self, TypeVar, cast

import dagster as dg
from pydantic import Field, PrivateAttr

from pipelines.core import deletion
from pipelines.core.dagster import run_tags
from pipelines.core.kind import Item, Source, find
from pipelines.core.run_lease import RunLease
from pipelines.core.scheduling import due
from resources.home import Home, foreign_instance_message, open_home
from resources.logs.run_log import run_log
from resources.runtime.control import control_of
from resources.runtime.run_server import request_dispatch
from resources.runtime.settings_resource import SettingsResource
from resources.runtime.tags import BACKFILL_TAG, DISPATCH_TAG
from resources.store.database import StoreError

Work = TypeVar("Work")
# How long a run under `up` waits for the database, to give its item back.
_OUTAGE_SECONDS = 600


class HomeResource(SettingsResource):
    """The home, with its settings and its store, and this run's log file and lease."""

    max_attempts: int | None = Field(None, description="Tries of a step. BACKLINE_MAX_ATTEMPTS.")
    retry_seconds: float | None = Field(
        None, description="The first pause between two tries. BACKLINE_RETRY_SECONDS."
    )
    lease_seconds: float | None = Field(
        None, description="How long a silent run keeps its item. BACKLINE_LEASE_SECONDS."
    )

    _home: Home = PrivateAttr()
    _closing: ExitStack = PrivateAttr()
    _lock: threading.Lock = PrivateAttr()
    _work: list[object] = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        if context.instance and (why := foreign_instance_message(context.instance.root_directory)):
            raise dg.Failure(why)
        home = open_home()
        self._home = replace(home, settings=self.apply(home.settings))
        self._lock, self._work = threading.Lock(), []
        with ExitStack() as self._closing:
            if context.instance and context.run:
                self._closing.enter_context(run_log(self._home, context.instance, context.run))
            yield self

    def get(self) -> Home:
        return self._home

    def work_on(
        self, context: dg.OpExecutionContext, item: Item, begin: Callable[[RunLease], Work]
    ) -> Work:
        """Claim the item and `begin` work on it, once for all of this run's steps."""
        with self._lock:
            if not self._work:
                with self._home.store.read() as tx:
                    if find(tx, [item.kind], item.id) != item:
                        raise dg.Failure(f"No item has the id {item.id!r}.")
                deletion.remove_files(self._home, item.id)
                run, instance = context.run, context.instance

                def retag() -> None:
                    run_tags.put(instance, run.run_id, run_tags.of_item(self._home, item))

                retag()  # Before the item moves, or an older run would pass for its newest.
                lease = RunLease(self._home, item, run.run_id, control_of(run.run_id), retag)
                lease.acquire(_source(run), run.job_name)
                if run.job_code_origin:  # Otherwise a foreground command starts the next run.
                    self._closing.callback(_dispatch_if_due, self._home, item)
                patience = _OUTAGE_SECONDS if run.job_code_origin else 0
                self._closing.callback(lease.close, outage_seconds=patience)
                self._work.append(begin(lease))
            return cast(Work, self._work[0])


def _dispatch_if_due(home: Home, item: Item) -> None:
    """Have the next run queued at once, for an item that takes several."""
    with suppress(StoreError), home.store.read() as tx:
        if due(tx, item.kind, [item.id]):
            request_dispatch(home)


def _source(run: dg.DagsterRun) -> Source | None:
    """Return who launched a run, or None if Backline did."""
    if BACKFILL_TAG in run.tags:
        return Source.BACKFILL
    # A re-execution has its parent's tags.
    return Source.BUTTON if run.parent_run_id or DISPATCH_TAG not in run.tags else None
