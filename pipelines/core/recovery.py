"""Recovering items after a dead worker, a run that never started, or a full disk."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import partial

import dagster as dg
import sqlalchemy as sa

from pipelines.core import commands, draining
from pipelines.core.dagster import run_tags
from pipelines.core.errors import DISK_FULL, skipping_errors
from pipelines.core.kind import Item, Kind, RetryRequest, Source
from pipelines.core.scheduling import Due, delay_launch, due
from resources import clock
from resources.home import Home
from resources.logs.run_log import close_log
from resources.logs.tables import LogStatus, log_files
from resources.runtime.dead_runs import (
    close_dead_run,
    failure_message,
    find_dead_runs,
    is_terminated_by_a_person,
)
from resources.runtime.tags import DISPATCH_TAG
from resources.store import leases
from resources.store.leases import WorkerStatus
from resources.store.tables import events
from resources.system import disk

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_DUE_CHECKED_AT_ONCE = 500
_FIRST_DISK_PAUSE = timedelta(seconds=30)
_MOST_DOUBLINGS = 8

# An item's id, and a function that returns True if it recovered the item.
_Recovery = tuple[str, Callable[[], bool]]


def needs_rescue(home: Home, instance: dg.DagsterInstance, kinds: Sequence[Kind]) -> list[str]:
    """Return the ids of the items and the runs that `rescue_all` would act on."""
    found = [f"run {run_id}" for run_id in _dead_runs(home, instance)]
    for kind in kinds:
        with skipping_errors(kind.name):
            stuck = (*_held_items(home, instance, kind), *_failed_launches(home, instance, kind))
            found += [item_id for item_id, _recover in (*stuck, *_stopped_by_disk(home, kind))]
    return found


def rescue_all(home: Home, instance: dg.DagsterInstance, kinds: Sequence[Kind]) -> list[str]:
    """Recover every item that needs it, and return their ids."""
    freed = _apply(each for kind in kinds for each in _held_items(home, instance, kind))
    close_dead_runs_and_logs(home, instance)
    for kind in kinds:
        freed += _apply([*_failed_launches(home, instance, kind), *_stopped_by_disk(home, kind)])
    return freed


def close_dead_runs_and_logs(home: Home, instance: dg.DagsterInstance) -> None:
    """Close dead runs, and the log files that they left open."""
    for run_id, why_no_worker in _dead_runs(home, instance).items():
        with skipping_errors(f"the run {run_id}"):
            close_dead_run(instance, run_id, why_no_worker)
    with home.store.read() as tx:
        open_logs = tx.execute(log_files.select().where(log_files.c.status == LogStatus.OPEN)).all()
    for log in open_logs:
        run = instance.get_run_by_id(log.run_id)
        if run is None or run.is_finished:
            close_log(home, log.run_id, log.name)


def _dead_runs(home: Home, instance: dg.DagsterInstance) -> dict[str, str]:
    def lease_is_lost(run_id: str) -> bool | None:
        with home.store.read() as tx:
            lease = leases.find(tx, run_id)
        return lease.lost if lease else None

    return find_dead_runs(instance, lease_is_lost, home.settings.start_seconds)


def _apply(recoveries: Iterable[_Recovery]) -> list[str]:
    recovered = []
    for item_id, recover in recoveries:
        with skipping_errors(item_id):
            if recover():
                recovered.append(item_id)
    return recovered


def _held_items(home: Home, instance: dg.DagsterInstance, kind: Kind) -> list[_Recovery]:
    def free_if_dead(item: Item, run_id: str) -> bool:
        run = instance.get_run_by_id(run_id)
        terminated = run is not None and is_terminated_by_a_person(instance, run)
        if freed := commands.rescue(home, item, run_id, terminated=terminated):
            run_tags.put(instance, run_id, run_tags.of_item(home, item))
        return freed

    items = kind.table.c
    with home.store.read() as tx:
        held = sa.select(items.id, items.claim_token).where(kind.is_claimed)
        return [
            (item_id, partial(free_if_dead, Item(kind, item_id), run_id))
            for item_id, run_id in tx.execute(held).all()
            if commands.worker_of(tx, run_id) not in (None, WorkerStatus.ALIVE)
        ]


def _failed_launches(home: Home, instance: dg.DagsterInstance, kind: Kind) -> list[_Recovery]:
    """Find the runs that ended before they took their item's lease. Those are never crashes."""

    def relaunch(missed: Due, record: dg.RunRecord) -> bool:
        run, item = record.dagster_run, missed.item
        cause = failure_message(instance, run.run_id) if run.is_failure else ""
        with home.store.write() as tx:
            row = commands.lock(tx, item)
            if row.claim_token is not None or row.dispatches != missed.dispatches:
                return False
            commands.dispatch_again(tx, item)
            if run.status is dg.DagsterRunStatus.CANCELED:  # A person terminated it in the queue.
                commands.cancel_in(tx, item)
            elif run.is_failure and not draining.was_on_since(tx, record.create_timestamp):
                delay_launch(tx, item.id, f"Its run could not start. {cause}".strip())
        return True

    with home.store.read() as tx:
        waiting = {each.run_key: each for each in due(tx, kind)[:_DUE_CHECKED_AT_ONCE]}
    ended = dg.RunsFilter(tags={DISPATCH_TAG: list(waiting)}, statuses=_FINISHED)
    records = instance.get_run_records(ended) if waiting else ()
    missed = ((waiting[record.dagster_run.tags[DISPATCH_TAG]], record) for record in records)
    return [(each.item.id, partial(relaunch, each, record)) for each, record in missed]


def _stopped_by_disk(home: Home, kind: Kind) -> list[_Recovery]:
    if disk.is_full(home.path):
        return []
    items = kind.table.c
    idle = items.claim_token.is_(None), kind.lifecycle.ready().is_not(True), kind.listed
    with home.store.read() as tx:
        ids = tx.scalars(sa.select(items.id).where(items.reason == DISK_FULL, *idle)).all()
        items_due = [item for each in ids if _has_paused_enough(tx, item := Item(kind, each))]
    return [(item.id, partial(retry_after_disk_full, home, item)) for item in items_due]


def _has_paused_enough(tx: sa.Connection, item: Item) -> bool:
    """The pause doubles each time, since the item may need more space than most."""
    own = sa.func.count().filter(events.c.machine == item.kind.machine.name)
    stops = sa.select(own, sa.func.max(events.c.at)).filter_by(item_id=item.id, reason=DISK_FULL)
    times, last = tx.execute(stops).one()
    return not last or clock.now() >= last + _FIRST_DISK_PAUSE * 2 ** min(times, _MOST_DOUBLINGS)


def retry_after_disk_full(home: Home, item: Item) -> bool:
    with home.store.write() as tx:
        if is_stopped := commands.lock(tx, item).reason == DISK_FULL:
            commands.retry_in(tx, item, RetryRequest(Source.RECOVERY))
    return bool(is_stopped)
