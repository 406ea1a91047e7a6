"""Removing a dynamic partition from Dagster, with its runs and its asset events."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus

from resources.runtime import asset_events
from resources.runtime.tags import BACKFILL_TAG, ID_TAG


class Removal(NamedTuple):
    """The partition's runs, and whether a later call would find nothing left to do."""

    run_ids: Sequence[str] = ()
    is_complete: bool = True


def remove_partition(
    instance: dg.DagsterInstance, name: str, key: str, is_wanted: Callable[[], bool]
) -> Removal:
    """Remove the partition, unless `is_wanted`.

    A queued run is canceled and a started one is left, for a later call to delete. A backfill's
    runs stay, since it counts them. The key may come back into use at any moment, so only what
    was there before `is_wanted` said no is touched.
    """
    filters = (dg.RunsFilter(tags={tag: key}) for tag in (ID_TAG, "dagster/partition"))
    runs = {run.run_id: run for each in filters for run in instance.get_runs(each)}
    newest_event = asset_events.newest_id(instance)
    if is_wanted():
        return Removal()
    if _is_in_backfill(instance, key):  # Dagster would fail it for all its partitions.
        return Removal(list(runs), is_complete=False)
    asset_events.reserve_ids(instance)
    asset_events.forget_partition(instance, key, newest_event)
    for run in runs.values():
        if run.status is dg.DagsterRunStatus.QUEUED:
            instance.report_run_canceled(run, f"{key} was deleted.")
        elif run.is_finished and BACKFILL_TAG not in run.tags:
            instance.delete_run(run.run_id)
    instance.delete_dynamic_partition(name, key)
    if is_wanted():
        instance.add_dynamic_partitions(name, [key])
    return Removal(list(runs), all(run.is_finished for run in runs.values()))


def _is_in_backfill(instance: dg.DagsterInstance, key: str) -> bool:
    unfinished = BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED])
    # Backfills of jobs and of assets name their partitions in different forms.
    return any(key in dg.serialize_value(each) for each in instance.get_backfills(unfinished))
