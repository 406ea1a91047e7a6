"""The life of one task inside a run: claim it, do it, and record how it went."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, NoReturn

import sqlalchemy as sa

from pipelines.core.errors import explain, is_a_bug
from pipelines.core.run_lease import Holder
from pipelines.core.steps import Failed, Stopped, TryAgain
from pipelines.song_analysis import lifecycle
from pipelines.song_analysis.lifecycle import task_id, tasks
from pipelines.song_analysis.states import TASK, Job, Task, TaskType
from pipelines.song_analysis.tables import analysis_tasks
from resources import clock
from resources.backoff import backoff
from resources.limits.holds import Held
from resources.llm.errors import GaveUp, ModelError, Trouble
from resources.runtime.control import Ending
from resources.store.database import StoreError
from resources.store.leases import LeaseLost
from resources.store.machines import move
from resources.store.tables import Row

_TASK = analysis_tasks.select().where(tasks.id == sa.bindparam("task"))
# When one of these fails there is no result at all, so the job fails with it.
_ESSENTIAL = (TaskType.START, TaskType.ASSEMBLE, TaskType.VALIDATE)


class TaskRunner:
    def __init__(self, holder: Holder) -> None:
        self._holder = holder

    def run(self, key: str, during: Job, work: Callable[[Row], None]) -> None:
        """Do a task, unless it is done. `work` ends by calling `succeed`.

        Raises `TryAgain`, `Failed`, or `Stopped` when the whole run is ending.
        """
        with self._holder.stopping_on_errors():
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
        self._move(tx, task, Task.SUCCEEDED, **values)

    def fail_job(self, error: ModelError) -> NoReturn:
        """End the job for a cause that belongs to no one task."""
        with self._holder.fenced_row() as (tx, job):
            self._fail_job(tx, job, error.reason, str(error))
        raise Stopped from None

    def expect(self, job: Row, state: Job) -> None:
        """Stop unless the job is where this step needs it. A person may have moved it."""
        if job.state == Job.FAILED:
            self._holder.control.end(Ending.FAILED, job.message)
        elif job.state != state:
            self._holder.control.end(Ending.STALLED, f"{job.id} is {job.state}, not {state}.")
        if self._holder.stopping():
            raise Stopped

    def _claim(self, key: str, during: Job) -> Row | None:
        if self._holder.stopping():
            raise Stopped
        with self._holder.fenced_row() as (tx, job), suppress(Stopped):
            # Suppressed so that the transaction commits: it may just have canceled the job.
            self.expect(job, during)
            task = tx.execute(_TASK, {"task": task_id(job.id, key)}).one()
            if task.state == Task.SUCCEEDED:
                return None
            if task.state == Task.FAILED:
                raise Failed(task.reason, task.message)
            if task.state != Task.QUEUED:
                move(tx, TASK, task.id, task.state, Task.QUEUED)
            claim: dict[str, Any] = {"claim_token": self._holder.run_id, "started_at": clock.now()}
            move(tx, TASK, task.id, Task.QUEUED, Task.RUNNING, available_at=None, **claim)
            return task
        raise Stopped

    def _record(self, task: Row, error: Exception) -> NoReturn:
        with self._holder.fenced_row() as (tx, job):
            outcome = self._outcome(tx, job, task, error)
            if job.state == Job.CANCELING:
                lifecycle.finish_cancel(tx, job.id)
        raise outcome from (error if is_a_bug(error) else None)

    def _outcome(self, tx: sa.Connection, job: Row, task: Row, error: Exception) -> Exception:
        control = self._holder.control
        if isinstance(error, Held):
            control.end(Ending.PARKED, str(error))
        elif job.state == Job.QUEUED:  # A person has retried it since: this error is old news.
            control.end(Ending.STALLED, f"{job.id} is queued for another run.")
            error = Stopped()
        if isinstance(error, Held | GaveUp | Stopped):
            reason = error.hold.reason if isinstance(error, Held) else "interrupted"
            lifecycle.let_go(tx, job, tasks.id == task.id, reason)
            return Stopped()

        trouble = error.trouble if isinstance(error, ModelError) else None
        problem = explain(error)
        reason, message = problem.reason, str(problem)
        attempts = task.attempts + (trouble is not Trouble.RATE_LIMIT)
        said: dict[str, Any] = {"reason": reason, "message": message, "attempts": attempts}
        settings = self._holder.home.settings
        if isinstance(error, ModelError) and (
            trouble is Trouble.RATE_LIMIT
            or (trouble is Trouble.TRANSIENT and attempts < settings.max_attempts)
        ):
            seconds = backoff(max(attempts, 1), settings.retry_seconds, error.wait)
            available_at = clock.now() + timedelta(seconds=seconds)
            self._move(tx, task, Task.RETRY_WAIT, available_at=available_at, **said)
            return TryAgain(seconds, message)

        self._move(tx, task, Task.FAILED, **said)
        if trouble is Trouble.FATAL or reason == "disk_full" or task.type in _ESSENTIAL:
            self._fail_job(tx, job, reason, message)
        return Failed(reason, message)

    def _fail_job(self, tx: sa.Connection, job: Row, reason: str, message: str) -> None:
        lifecycle.fail(tx, job, reason, f"{message} `backline retry {job.id}` goes on from here.")
        self._holder.control.end(Ending.FAILED, message)

    def _move(self, tx: sa.Connection, task: Row, state: Task, **values: Any) -> None:
        token = self._holder.run_id
        move(tx, TASK, task.id, Task.RUNNING, state, token=token, claim_token=None, **values)
