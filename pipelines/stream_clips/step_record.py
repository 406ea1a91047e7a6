"""The life of one step inside a run: claim it, show its progress, and record how it went."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.core.errors import classify_error, is_a_bug
from pipelines.core.run_lease import RunLease
from pipelines.core.steps import RetryStep, RunStopped, StepFailed
from pipelines.stream_clips import lifecycle
from pipelines.stream_clips.lifecycle import step_id
from pipelines.stream_clips.publishing import is_configured
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.states import (
    DONE,
    MILESTONES,
    RUN_ORDER,
    STREAM,
    STREAM_STEP,
    StepName,
    StreamState,
    StreamStepState,
)
from pipelines.stream_clips.tables import stream_steps
from resources import clock
from resources.backoff import LONGEST_SECONDS, backoff
from resources.errors import NotYet
from resources.limits.holds import Held
from resources.llm.errors import CallAborted, ErrorKind, ModelError
from resources.progress import ProgressCallback
from resources.runtime.control import StopReason
from resources.store.database import StoreError
from resources.store.leases import LeaseLost
from resources.store.machines import move
from resources.store.tables import Row

_PROGRESS_SECONDS = 1.0


@dataclass(frozen=True)
class StreamContext:
    """What a step works with."""

    lease: RunLease
    stream: Stream
    watch: ProgressCallback

    @property
    def results(self) -> Path:
        return self.lease.home.results / self.stream.id

    @property
    def scratch(self) -> Path:
        """For files that can be made again from the recording."""
        return self.lease.home.work / self.stream.id

    def checkpoint(self, **values: Any) -> None:
        with self.lease.fenced() as tx:
            lifecycle.save(tx, self.stream.id, **values)


@dataclass(frozen=True)
class StepResult:
    """Saved in the transaction that marks the step as succeeded."""

    files: Mapping[str, str | Path] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    message: str | None = None


def run_step(lease: RunLease, name: StepName, work: Callable[[StreamContext], StepResult]) -> None:
    """Do a step, unless it is done. Raises `RetryStep`, `StepFailed` or `RunStopped`."""
    with lease.stopping_on_errors():
        if lease.stopping():
            raise RunStopped
        with lease.fenced_row() as (tx, task):
            step = tx.execute(stream_steps.select().filter_by(id=step_id(task.id, name))).one()
            stream = Stream.load(tx, task.id)
            claimed = step.state not in DONE and _claim(tx, lease, task, stream, step)
        if lease.stopping() and not claimed:
            raise RunStopped
        if not claimed:
            return
        try:
            result = work(StreamContext(lease, stream, _watch(lease, step)))
        except (LeaseLost, StoreError):
            raise
        except Exception as error:
            with lease.fenced_row() as (tx, task):
                outcome = _record_failure(tx, lease, task, step, error)
            raise outcome from (error if is_a_bug(error) else None)
        with lease.fenced_row() as (tx, task):
            _record_success(tx, task, step, result)


def _claim(tx: sa.Connection, lease: RunLease, task: Row, stream: Stream, step: Row) -> bool:
    name = StepName(step.name)
    before = RUN_ORDER[: RUN_ORDER.index(name)]
    waiting = (
        stream_steps.select()
        .filter_by(task_id=task.id)
        .where(stream_steps.c.name.in_(before), stream_steps.c.state.not_in(DONE))
    )
    if task.state == StreamState.FAILED_MANUAL:
        lease.control.end(StopReason.FAILED, task.message)
    elif earlier := tx.execute(waiting).first():
        lease.control.end(StopReason.STALLED, f"{name} has to wait for {earlier.name}.")
    elif pause := _pause_before(before, stream):
        lifecycle.save(tx, task.id, available_at=None, pause=pause)
        lease.control.end(StopReason.PARKED, f"{task.id} waits for `resume` before {name}.")
    if lease.stopping():
        return False
    if StepName.SONG_DETECT in before and not stream.songs:
        lifecycle.end_without_songs(tx, task)
        return False
    if step.state == StreamStepState.PENDING and not is_configured(
        name, stream, lease.home.settings
    ):
        move(
            tx,
            STREAM_STEP,
            step.id,
            StreamStepState.PENDING,
            StreamStepState.SKIPPED,
            reason="not_configured",
        )
        _move_on(tx, task, name)
        return False
    if name in MILESTONES or task.state == StreamState.FAILED_RETRYABLE:
        lifecycle.to_running(tx, task)
    retries = step.retries + (step.state != StreamStepState.PENDING)
    times: dict[str, Any] = {"started_at": clock.now(), "ended_at": None, "expected_at": None}
    move(
        tx,
        STREAM_STEP,
        step.id,
        step.state,
        StreamStepState.RUNNING,
        retries=retries,
        progress=0,
        **times,
    )
    return True


def _watch(lease: RunLease, step: Row) -> ProgressCallback:
    """The time left is judged by this attempt's pace, since it may have begun at a checkpoint."""
    first: list[tuple[float, float]] = []
    written_at, reached = time.monotonic(), 0.0

    def watch(share: float) -> None:
        nonlocal written_at, reached
        # The share stands still while a request is in flight, and its answer is worth the wait.
        if lease.must_abort() or (lease.stopping() and share != reached):
            raise RunStopped
        now, reached = time.monotonic(), share
        if share and not first:
            first.append((now, share))
        if now - written_at < _PROGRESS_SECONDS:
            return
        written_at, expected_at = now, None
        if first and share > first[0][1]:
            pace = (now - first[0][0]) / (share - first[0][1])
            expected_at = clock.now() + timedelta(seconds=min(pace * (1 - share), 1e7))
        with lease.fenced() as tx:
            told = {"progress": share, "expected_at": expected_at}
            tx.execute(stream_steps.update().filter_by(id=step.id), told)

    return watch


def _record_success(tx: sa.Connection, task: Row, step: Row, result: StepResult) -> None:
    name, stream = StepName(step.name), Stream.load(tx, task.id)
    ended: dict[str, Any] = {"ended_at": clock.now(), "progress": 1, "message": result.message}
    move(tx, STREAM_STEP, step.id, StreamStepState.RUNNING, StreamStepState.SUCCEEDED, **ended)
    lifecycle.save(tx, task.id, files={**(stream.files or {}), **result.files}, **result.values)
    # If it was canceled a moment ago, the step's work is kept all the same.
    if task.state != StreamState.FAILED_MANUAL:
        _move_on(tx, task, name)


def _move_on(tx: sa.Connection, task: Row, done: StepName) -> None:
    if done in MILESTONES:
        lifecycle.to_running(tx, task)
        move(tx, STREAM, task.id, StreamState.RUNNING, MILESTONES[done])
    if done is RUN_ORDER[-1]:
        lifecycle.save(tx, task.id, available_at=None, reason=None, message=None)


def _pause_before(done: Sequence[StepName], stream: Stream) -> str | None:
    if stream.until in done:
        return "stopped"
    unchecked = stream.request.review and not stream.approved
    return "review" if unchecked and done[-1:] == (StepName.SONG_DETECT,) else None


def _record_failure(
    tx: sa.Connection, lease: RunLease, task: Row, step: Row, error: Exception
) -> Exception:
    if isinstance(error, RunStopped | CallAborted) or task.state == StreamState.FAILED_MANUAL:
        return RunStopped()  # The step is put back when the lease is released.
    settings, problem = lease.home.settings, classify_error(error)
    is_a_wait = isinstance(error, NotYet | Held) or (
        isinstance(error, ModelError) and error.kind is ErrorKind.RATE_LIMIT
    )
    # A step that is told to wait has got through, so its earlier failures are over.
    failures = 0 if isinstance(error, NotYet) else step.failures + (not is_a_wait)
    said: dict[str, Any] = {"reason": problem.reason, "message": str(problem)}
    ended: dict[str, Any] = {"ended_at": clock.now(), "failures": failures, **said}
    if step.name == StepName.COLLECTION_A:  # The task keeps its state, but says what is amiss.
        lifecycle.save(tx, task.id, reason=problem.reason, message=f"{step.name}: {problem}")
    if not problem.retryable or failures >= settings.max_attempts:
        move(
            tx,
            STREAM_STEP,
            step.id,
            StreamStepState.RUNNING,
            StreamStepState.FAILED_MANUAL,
            **ended,
        )
        advice = (
            ""
            if "`backline " in str(problem)
            else f" `backline retry {task.id}` goes on from here."
        )
        lifecycle.fail(tx, task, problem.reason, f"{step.name}: {problem}{advice}")
        lease.control.end(StopReason.FAILED, str(problem))
        return StepFailed(problem.reason, str(problem))

    move(
        tx, STREAM_STEP, step.id, StreamStepState.RUNNING, StreamStepState.FAILED_RETRYABLE, **ended
    )
    if step.name != StepName.COLLECTION_A:
        lifecycle.to_running(tx, task)
        move(tx, STREAM, task.id, StreamState.RUNNING, StreamState.FAILED_RETRYABLE, **said)
    seconds = backoff(max(failures, 1), settings.retry_seconds, problem.wait)
    if not isinstance(error, Held):
        if seconds <= LONGEST_SECONDS and not isinstance(error, NotYet):
            return RetryStep(seconds, str(problem))
        lifecycle.save(tx, task.id, available_at=clock.now() + timedelta(seconds=seconds))
    lease.control.end(StopReason.PARKED, str(problem))
    return RunStopped()
