"""Run retention: prunes the step events of old runs, and deletes the runs that nothing needs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import dagster as dg

from pipelines.core import views
from pipelines.core.kind import Kind
from pipelines.upkeep.tables import prunings
from resources import clock
from resources.home import Home
from resources.runtime import asset_events, history
from resources.runtime.history_size import history_bytes
from resources.runtime.tags import BACKFILL_TAG, ID_TAG, SLOTS_TAG


@dataclass
class Pruned:
    runs_pruned: int = 0
    runs_deleted: int = 0
    step_events_deleted: int = 0
    database_bytes_freed: int = 0


def prune(home: Home, instance: dg.DagsterInstance, kinds: Sequence[Kind], days: float) -> Pruned:
    """Prune the runs that ended over `days` ago, except those of unfinished items.

    A run stays, without its step events, if it is its item's newest, if an asset or a partition
    shows it, if a backfill counts it, or if a run that stays re-executed it.
    """
    ended_before, size, done = clock.now() - timedelta(days=days), history_bytes(home), Pruned()
    asset_events.reserve_ids(instance)
    needed, seen = history.runs_shown_on_assets(instance), set()
    for batch in history.newest_first(instance):
        is_open = _unfinished(home, kinds, {_item_of(each.dagster_run) for each in batch})
        old, unneeded = [], []
        for record in batch:
            run = record.dagster_run
            item_id = _item_of(run)
            # A command's run does not stand in for the newest that did the item's work.
            if item_id in is_open and (role := (item_id, SLOTS_TAG in run.tags)) not in seen:
                seen.add(role)
                needed.add(run.run_id)
            if is_old := _has_ended(record, ended_before) and not is_open.get(item_id):
                old.append(run.run_id)
            if is_old and run.run_id not in needed and BACKFILL_TAG not in run.tags:
                unneeded.append(run.run_id)
            else:
                needed.update(filter(None, (run.parent_run_id, run.root_run_id)))
        counts = history.count_step_events(instance, old)
        pruned = [run_id for run_id in counts if run_id not in unneeded]
        if not (pruned or unneeded):
            continue
        with home.store.write() as tx:
            times = {"at": clock.now(), "ended_before": ended_before}
            runs = {"pruned_runs": pruned, "deleted_runs": unneeded}
            tx.execute(prunings.insert(), {**times, **runs, "step_events": sum(counts.values())})
        for run_id in pruned:
            history.delete_step_events(instance, run_id)
        history.delete_runs(instance, unneeded)
        done.runs_pruned += len(pruned)
        done.runs_deleted += len(unneeded)
        done.step_events_deleted += sum(counts.values())
    history.give_space_back(instance, done.runs_deleted, done.step_events_deleted)
    done.database_bytes_freed = max(size - history_bytes(home), 0)
    return done


def _item_of(run: dg.DagsterRun) -> str:
    """Return its item's id, if any. A button's run that never started has only a partition."""
    return run.tags.get(ID_TAG) or run.tags.get("dagster/partition", "")


def _unfinished(home: Home, kinds: Sequence[Kind], ids: Collection[str]) -> dict[str, bool]:
    """Return, for each of the items that exists, whether it is unfinished."""
    with home.store.read() as tx:
        found = views.statuses(tx, kinds, list(ids))
    return {each.item.id: each.is_unfinished or each.run_id is not None for each in found}


def _has_ended(record: dg.RunRecord, before: datetime) -> bool:
    ended_at = record.end_time or record.update_timestamp.timestamp()
    return record.dagster_run.is_finished and ended_at <= before.timestamp()
