"""Closing Dagster runs whose worker is gone. Left alone, they stay started and keep their slots."""

import logging
import time
from collections.abc import Callable

import dagster as dg
from dagster._core.execution.backfill import BulkActionStatus

from resources.runtime.launcher import Launcher
from resources.runtime.tags import BACKFILL_TAG
from resources.system.processes import ProcessId
from resources.text import excerpt

WORKER_TAG = ".dagster/backline_worker"  # The UI hides tags with this prefix.
_LOST_BY_REDIS = "Redis lost the run before a worker took it."
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]
_FAILED_BACKFILL = (BulkActionStatus.FAILING, BulkActionStatus.FAILED)


def tag_worker(instance: dg.DagsterInstance, run_id: str) -> None:
    """Tag a run with this process. The run's id goes with it, since a re-execution copies tags."""
    instance.add_run_tags(run_id, {WORKER_TAG: f"{run_id} {ProcessId.mine().model_dump_json()}"})


def has_worker(run: dg.DagsterRun) -> bool:
    return run.tags.get(WORKER_TAG, "").startswith(run.run_id)


def is_terminated_by_a_person(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Dagster also terminates the runs of a backfill that fails, as without its code server."""
    if run.status not in (_Status.CANCELING, _Status.CANCELED):
        return False
    backfill = instance.get_backfill(run.tags[BACKFILL_TAG]) if BACKFILL_TAG in run.tags else None
    return backfill is None or backfill.status not in _FAILED_BACKFILL


def find_dead_runs(
    instance: dg.DagsterInstance, lease_is_lost: Callable[[str], bool | None], start_seconds: float
) -> dict[str, str]:
    """Return each dead run's id, with what to say if it never had a worker.

    `lease_is_lost` is None for a run with no lease.
    """
    records = instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED))
    launcher = instance.run_launcher
    lost_runs = launcher.lost_runs(records) if records and isinstance(launcher, Launcher) else {}
    late, dead = f"No worker started in {start_seconds:g} s (BACKLINE_START_SECONDS).", {}
    for record in records:
        run_id = record.dagster_run.run_id
        try:
            if _is_dead(record, lease_is_lost(run_id), lost_runs.get(run_id), start_seconds):
                dead[run_id] = _LOST_BY_REDIS if run_id in lost_runs else late
        except Exception:  # The other runs must still be found.
            logging.getLogger(__name__).exception("Skipped the run %s.", run_id)
    return dead


def close_dead_run(instance: dg.DagsterInstance, run_id: str, why_no_worker: str) -> None:
    # A worker that ends normally is gone too, just after it has finished its run.
    run = instance.get_run_by_id(run_id)
    if run is None or run.is_finished:
        return
    if run.status is _Status.CANCELING:
        instance.report_run_canceled(run, "The run was terminated, and its worker is gone.")
    else:
        gone = "The run's worker is gone. Finished work is kept."
        instance.report_run_failed(run, gone if has_worker(run) else why_no_worker)
    instance.event_log_storage.free_concurrency_slots_for_run(run_id)


def failure_message(instance: dg.DagsterInstance, run_id: str) -> str:
    """Return Dagster's reason for a run's failure, in one line."""
    failures = instance.all_logs(run_id, dg.DagsterEventType.RUN_FAILURE)
    return excerpt(failures[-1].get_dagster_event().message or "") if failures else ""


def _is_dead(
    record: dg.RunRecord, lease_is_lost: bool | None, is_lost: bool | None, start_seconds: float
) -> bool:
    run = record.dagster_run
    if lease_is_lost:
        return True
    if has_worker(run):
        process = ProcessId.model_validate_json(run.tags[WORKER_TAG].partition(" ")[2])
        running = process.is_running()
        return bool(is_lost) if running is None else not running
    if is_lost is not None:
        return is_lost  # It may wait for a worker for as long as that takes.
    # Dagster's own timestamps come from the real clock.
    return (
        lease_is_lost is None and time.time() - record.update_timestamp.timestamp() > start_seconds
    )
