"""Closing Dagster runs whose worker is gone. Left alone, they stay started and keep their slots."""

import time
from collections.abc import Callable

import dagster as dg

from resources.runtime.launcher import Launcher
from resources.system.processes import ProcessId

WORKER_TAG = ".dagster/backline_worker"  # The UI hides tags with this prefix.
# A run that has shown no sign of a worker for this long will never get one.
START_SECONDS = 45
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


def tag_worker(instance: dg.DagsterInstance, run_id: str) -> None:
    """Note this process on its run. The run's id goes with it, since a re-execution copies tags."""
    instance.add_run_tags(run_id, {WORKER_TAG: f"{run_id} {ProcessId.mine().model_dump_json()}"})


def has_worker(run: dg.DagsterRun) -> bool:
    return run.tags.get(WORKER_TAG, "").startswith(run.run_id)


def close_dead_runs(
    instance: dg.DagsterInstance, lease_is_lost: Callable[[str], bool | None]
) -> int:
    """`lease_is_lost` answers None for a run that has no lease."""
    closed = 0
    records = instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED))
    launcher = instance.run_launcher
    lost_runs = launcher.lost_runs(records) if records and isinstance(launcher, Launcher) else {}
    for record in records:
        run_id = record.dagster_run.run_id
        if not _is_dead(record, lease_is_lost(run_id), lost_runs.get(run_id)):
            continue
        # A worker that ends in good order is gone too, just after it has finished its run.
        run = instance.get_run_by_id(run_id)
        if run is None or run.is_finished:
            continue
        if run.status is _Status.CANCELING:
            instance.report_run_canceled(run, "The run was terminated, and its worker is gone.")
        else:
            instance.report_run_failed(run, "The run's worker is gone. Finished work is kept.")
        instance.event_log_storage.free_concurrency_slots_for_run(run_id)
        closed += 1
    return closed


def _is_dead(record: dg.RunRecord, lease_is_lost: bool | None, is_stray: bool | None) -> bool:
    run = record.dagster_run
    if lease_is_lost:
        return True
    if has_worker(run):
        process = ProcessId.model_validate_json(run.tags[WORKER_TAG].partition(" ")[2])
        running = process.is_running()
        return bool(is_stray) if running is None else not running
    if is_stray is not None:
        return is_stray  # It may wait for a worker for as long as that takes.
    # Dagster's own timestamps come from the real clock.
    return (
        lease_is_lost is None and time.time() - record.update_timestamp.timestamp() > START_SECONDS
    )
