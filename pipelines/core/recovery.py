"""Bringing the store and Dagster back into agreement after a worker has died."""

from collections.abc import Sequence

import dagster as dg
import sqlalchemy as sa

from pipelines.core import commands, draining
from pipelines.core.dagster import run_tags
from pipelines.core.kind import Item, Kind
from pipelines.core.room import take_up_what_lacked_room
from pipelines.core.scheduling import DISPATCH_TAG, due
from resources.home import Home
from resources.logs.run_log import close_log
from resources.logs.tables import LogStatus, log_files
from resources.runtime.dead_runs import close_dead_runs
from resources.store import leases

_TERMINATED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)
_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_DUE_CHECKED_AT_ONCE = 500


def rescue_all(home: Home, instance: dg.DagsterInstance, kinds: Sequence[Kind]) -> list[str]:
    """Return the ids of the items that were freed."""
    freed = []
    for kind in kinds:
        items = kind.table.c
        with home.store.read() as tx:
            claims = tx.execute(
                sa.select(items.id, items.claim_token).where(items.claim_token.is_not(None))
            ).all()
        for item_id, run_id in claims:
            if _rescue(home, instance, Item(kind, item_id), run_id):
                freed.append(item_id)
    tidy_runs(home, instance)
    for kind in kinds:
        freed += _rescue_unclaimed(home, instance, kind)
    freed += take_up_what_lacked_room(home, kinds)
    run_tags.catch_up(home, instance, kinds)
    return freed


def tidy_runs(home: Home, instance: dg.DagsterInstance) -> None:
    """Close dead runs, and the log files that they left open."""

    def lease_is_lost(run_id: str) -> bool | None:
        with home.store.read() as tx:
            lease = leases.find(tx, run_id)
        return lease.lost if lease else None

    close_dead_runs(instance, lease_is_lost)
    with home.store.read() as tx:
        open_logs = tx.execute(log_files.select().where(log_files.c.status == LogStatus.OPEN)).all()
    for log in open_logs:
        run = instance.get_run_by_id(log.run_id)
        if run is None or run.is_finished:
            close_log(home, log.run_id, log.name)


def _rescue(home: Home, instance: dg.DagsterInstance, item: Item, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    terminated = run is not None and run.status in _TERMINATED
    if not commands.rescue(home, item, run_id, terminated=terminated):
        return False
    run_tags.put(instance, run_id, run_tags.of_item(home, item))
    return True


def _rescue_unclaimed(home: Home, instance: dg.DagsterInstance, kind: Kind) -> list[str]:
    """Runs that ended before they claimed their item: terminated in the queue, or never started.

    A cutover stops the runs that are starting, and that is no fault of their items.
    """
    with home.store.read() as tx:
        waiting = {each.run_key: each for each in due(tx, kind)[:_DUE_CHECKED_AT_ONCE]}
    if not waiting:
        return []
    freed = []
    ended = dg.RunsFilter(tags={DISPATCH_TAG: list(waiting)}, statuses=_FINISHED)
    for record in instance.get_run_records(ended):
        run = record.dagster_run
        missed = waiting[run.tags[DISPATCH_TAG]]
        with home.store.write() as tx:
            row = commands.lock(tx, missed.item)
            if row.claim_token is not None or row.dispatches != missed.dispatches:
                continue
            commands.dispatch_again(tx, missed.item)
            if run.status is dg.DagsterRunStatus.CANCELED:
                commands.cancel_in(tx, missed.item)
            elif run.is_failure and not draining.was_on_since(tx, record.create_timestamp):
                commands.count_crash(tx, home, missed.item)
        freed.append(missed.item.id)
    return freed
