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
from pipelines.core.scheduling import DISPATCH_TAG, Due, delay_launch, due
from resources import clock
from resources.home import Home
from resources.logs.run_log import close_log
from resources.logs.tables import LogStatus, log_files
from resources.runtime.dead_runs import close_dead_runs, failure_message
from resources.store import leases
from resources.store.tables import events
from resources.system import disk

_TERMINATED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)
_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_DUE_CHECKED_AT_ONCE = 500
_FIRST_DISK_PAUSE = timedelta(seconds=30)
_MOST_DOUBLINGS = 8

# An item's id, and a function that returns True if it recovered the item.
_Recovery = tuple[str, Callable[[], bool]]


def rescue_all(home: Home, instance: dg.DagsterInstance, kinds: Sequence[Kind]) -> list[str]:
    """Recover every item that needs it, and return their ids."""
    freed = _apply(each for kind in kinds for each in _held_items(home, instance, kind))
    close_dead_runs_and_logs(home, instance)
    for kind in kinds:
        freed += _apply([*_failed_launches(home, instance, kind), *_stopped_by_disk(home, kind)])
    run_tags.catch_up(home, instance, kinds)
    return freed


def close_dead_runs_and_logs(home: Home, instance: dg.DagsterInstance) -> None:
    """Close dead runs, and the log files that they left open."""

    def lease_is_lost(run_id: str) -> bool | None:
        with home.store.read() as tx:
            lease = leases.find(tx, run_id)
        return lease.lost if lease else None

    close_dead_runs(instance, lease_is_lost, home.settings.start_seconds)
    with home.store.read() as tx:
        open_logs = tx.execute(log_files.select().where(log_files.c.status == LogStatus.OPEN)).all()
    for log in open_logs:
        run = instance.get_run_by_id(log.run_id)
        if run is None or run.is_finished:
            close_log(home, log.run_id, log.name)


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
        terminated = run is not None and run.status in _TERMINATED
        if freed := commands.rescue(home, item, run_id, terminated=terminated):
            run_tags.put(instance, run_id, run_tags.of_item(home, item))
        return freed

    items = kind.table.c
    with home.store.read() as tx:
        held = sa.select(items.id, items.claim_token).where(items.claim_token.is_not(None))
        return [(id_, partial(free_if_dead, Item(kind, id_), run)) for id_, run in tx.execute(held)]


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
    return [(each, partial(retry_after_disk_full, home, Item(kind, each))) for each in ids]


def retry_after_disk_full(home: Home, item: Item) -> bool:
    """Retry after a pause that doubles each time, since the item may need more space than most."""
    own = sa.func.count().filter(events.c.machine == item.kind.machine.name)
    stops = sa.select(own, sa.func.max(events.c.at)).filter_by(item_id=item.id, reason=DISK_FULL)
    with home.store.read() as tx:
        times, last = tx.execute(stops).one()
    if last and clock.now() < last + _FIRST_DISK_PAUSE * 2 ** min(times, _MOST_DOUBLINGS):
        return False
    with home.store.write() as tx:
        if is_stopped := commands.lock(tx, item).reason == DISK_FULL:
            commands.retry_in(tx, item, RetryRequest(Source.RECOVERY))
    return bool(is_stopped)
