"""The life of one task inside a run: claim it, do it, and record how it went."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, NoReturn

import sqlalchemy as sa

from pipelines.core.errors import classify_error, is_a_bug
from pipelines.core.run_lease import RunLease
from pipelines.core.steps import RetryStep, RunStopped, StepFailed
from pipelines.song_analysis import lifecycle
from pipelines.song_analysis.lifecycle import task_id, tasks
from pipelines.song_analysis.states import SONG_STEP, SongState, SongStepState, SongStepType
from pipelines.song_analysis.tables import analysis_tasks
from resources import clock
from resources.backoff import backoff
from resources.limits.holds import Held
from resources.llm.errors import CallAborted, ErrorKind, ModelError
from resources.runtime.control import StopReason
from resources.store.database import StoreError
from resources.store.leases import LeaseLost
from resources.store.machines import move
from resources.store.tables import Row

_TASK = analysis_tasks.select().where(tasks.id == sa.bindparam("task"))
# When one of these fails there is no result at all, so the job fails with it.
_ESSENTIAL = (SongStepType.START, SongStepType.ASSEMBLE, SongStepType.VALIDATE)


class TaskRunner:
    def __init__(self, lease: RunLease) -> None:
        self._lease = lease

    def run(self, key: str, during: SongState, work: Callable[[Row], None]) -> None:
        """Do a task, unless it is done. `work` ends by calling `succeed`.

        Raises `RetryStep`, `StepFailed`, or `RunStopped` when the whole run is ending.
        """
        with self._lease.stopping_on_errors():
            task = self._claim(key, during)
            if task is None:
                return
            try:
                work(task)
            except (LeaseLost, StoreError):
                raise
            except Exception as error:
                self._record(task, error)

    def succeed(self, tx: sa.Connection, task: Row, **values: Any) -> None:
        self._move(tx, task, SongStepState.SUCCEEDED, **values)

    def fail_job(self, error: ModelError) -> NoReturn:
        """End the job for a cause that belongs to no one task."""
        with self._lease.fenced_row() as (tx, job):
            self._fail_job(tx, job, error.reason, str(error))
        raise RunStopped from None

    def expect(self, job: Row, state: SongState) -> None:
        """Stop unless the job is where this step needs it. A person may have moved it."""
        if job.state == SongState.FAILED:
            self._lease.control.end(StopReason.FAILED, job.message)
        elif job.state != state:
            self._lease.control.end(StopReason.STALLED, f"{job.id} is {job.state}, not {state}.")
        if self._lease.stopping():
            raise RunStopped

    def _claim(self, key: str, during: SongState) -> Row | None:
        if self._lease.stopping():
            raise RunStopped
        with self._lease.fenced_row() as (tx, job), suppress(RunStopped):
            # Suppressed so that the transaction commits: it may just have canceled the job.
            self.expect(job, during)
            task = tx.execute(_TASK, {"task": task_id(job.id, key)}).one()
            if task.state == SongStepState.SUCCEEDED:
                return None
            if task.state == SongStepState.FAILED:
                raise StepFailed(task.reason, task.message)
            if task.state != SongStepState.QUEUED:
                move(tx, SONG_STEP, task.id, task.state, SongStepState.QUEUED)
            claim: dict[str, Any] = {"claim_token": self._lease.run_id, "started_at": clock.now()}
            move(
                tx,
                SONG_STEP,
                task.id,
                SongStepState.QUEUED,
                SongStepState.RUNNING,
                available_at=None,
                **claim,
            )
            return task
        raise RunStopped

    def _record(self, task: Row, error: Exception) -> NoReturn:
        with self._lease.fenced_row() as (tx, job):
            outcome = self._outcome(tx, job, task, error)
            if job.state == SongState.CANCELING:
                lifecycle.finish_cancel(tx, job.id)
        raise outcome from (error if is_a_bug(error) else None)

    def _outcome(self, tx: sa.Connection, job: Row, task: Row, error: Exception) -> Exception:
        control = self._lease.control
        if isinstance(error, Held):
            control.end(StopReason.PARKED, str(error))
        elif (
            job.state == SongState.QUEUED
        ):  # A person has retried it since: this error is old news.
            control.end(StopReason.STALLED, f"{job.id} is queued for another run.")
            error = RunStopped()
        if isinstance(error, Held | CallAborted | RunStopped):
            reason = error.hold.reason if isinstance(error, Held) else "interrupted"
            lifecycle.let_go(tx, job, tasks.id == task.id, reason)
            return RunStopped()

        kind = error.kind if isinstance(error, ModelError) else None
        problem = classify_error(error)
        reason, message = problem.reason, str(problem)
        attempts = task.attempts + (kind is not ErrorKind.RATE_LIMIT)
        said: dict[str, Any] = {"reason": reason, "message": message, "attempts": attempts}
        settings = self._lease.home.settings
        if isinstance(error, ModelError) and (
            kind is ErrorKind.RATE_LIMIT
            or (kind is ErrorKind.TRANSIENT and attempts < settings.max_attempts)
        ):
            seconds = backoff(max(attempts, 1), settings.retry_seconds, error.wait)
            available_at = clock.now() + timedelta(seconds=seconds)
            self._move(tx, task, SongStepState.RETRY_WAIT, available_at=available_at, **said)
            return RetryStep(seconds, message)

        self._move(tx, task, SongStepState.FAILED, **said)
        if kind is ErrorKind.FATAL or reason == "disk_full" or task.type in _ESSENTIAL:
            self._fail_job(tx, job, reason, message)
        return StepFailed(reason, message)

    def _fail_job(self, tx: sa.Connection, job: Row, reason: str, message: str) -> None:
        lifecycle.fail(tx, job, reason, f"{message} `backline retry {job.id}` goes on from here.")
        self._lease.control.end(StopReason.FAILED, message)

    def _move(self, tx: sa.Connection, task: Row, state: SongStepState, **values: Any) -> None:
        token = self._lease.run_id
        move(
            tx,
            SONG_STEP,
            task.id,
            SongStepState.RUNNING,
            state,
            token=token,
            claim_token=None,
            **values,
        )
