"""How one step of a stream is stored, and what its work is given."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.core.errors import RESUME_ACTION, Failure
from pipelines.core.run_lease import NotRunnable, RunLease, RunStopped
from pipelines.core.steps import StepContext, StepRecord, run_step
from pipelines.stream_clips import approval, lifecycle, states
from pipelines.stream_clips.lifecycle import step_id
from pipelines.stream_clips.publishing import is_configured
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.states import STREAM, StepName, StreamState, StreamStepState
from pipelines.stream_clips.tables import stream_steps
from resources import clock
from resources.errors import ErrorKind
from resources.progress import ProgressCallback
from resources.settings import Settings
from resources.store import leases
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
        """The folder for files that can be made again from the recording."""
        return self.lease.home.work / self.stream.id

    def checkpoint(self, **values: Any) -> None:
        with self.lease.fenced() as tx:
            lifecycle.save(tx, self.stream.id, **values)


@dataclass(frozen=True)
class StepResult:
    """A step's result. It is saved in the transaction that marks the step as succeeded."""

    files: Mapping[str, str | Path] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    message: str | None = None


class NeedsApproval(Exception):
    """A step has done all that it may do without a person's approval."""


def run_stream_step(
    lease: RunLease, name: StepName, work: Callable[[StreamContext], StepResult]
) -> None:
    record = StreamStepRecord(lease.item_id, name, lease.home.settings)

    def run(step: StepContext[StepResult]) -> None:
        watch = _progress_callback(lease, record.row)
        try:
            step.succeed(work(StreamContext(lease, record.stream, watch)))
        except NeedsApproval:
            with lease.fenced_row() as (tx, item):
                record.pause_for_approval(tx, item)
            raise NotRunnable(f"{item.id} waits for approval in {name}.") from None

    run_step(lease, record, run)


class StreamStepRecord(StepRecord[StepResult]):
    """One of a stream's steps. `row` and `stream` are set by the claim."""

    row: Row
    stream: Stream

    def __init__(self, stream_id: str, name: StepName, settings: Settings) -> None:
        self._stream_id = stream_id
        self._id = step_id(stream_id, name)
        self._name = name
        self._settings = settings

    def claim(self, tx: sa.Connection, item: Row) -> bool:
        rows = tx.execute(stream_steps.select().filter_by(task_id=item.id))
        unfinished = {row.name: row for row in rows if row.state not in states.DONE}
        if self._name not in unfinished:
            return False
        step = self.row = unfinished[self._name]
        stream = self.stream = Stream.load(tx, item.id)
        name, before = self._name, states.RUN_ORDER[: states.RUN_ORDER.index(self._name)]
        if item.state == StreamState.FAILED_MANUAL:
            raise NotRunnable(item.message)
        if earlier := next((each for each in before if each in unfinished), None):
            raise NotRunnable(f"{name} has to wait for {earlier}.")
        if pause := _pause_before(before, stream):
            lifecycle.pause(tx, item.id, pause)
            raise NotRunnable(f"{item.id} waits for `resume` before {name}.")
        if StepName.SONG_DETECT in before and not stream.songs:
            lifecycle.end_without_songs(tx, item)
            return False
        is_new = step.state == StreamStepState.PENDING
        wanted = (is_configured(name, stream, self._settings, each) for each in stream.destinations)
        if is_new and not any(wanted):
            self._move(tx, step.state, StreamStepState.SKIPPED, reason="not_configured")
            _advance(tx, item, name)
            return False
        if (
            name in (*states.MILESTONES, StepName.SUBTITLES)
            or item.state == StreamState.FAILED_RETRYABLE
        ):
            lifecycle.to_running(tx, item)
        retries = step.retries + (not is_new)
        fresh: dict[str, Any] = {"started_at": clock.now(), "ended_at": None, "expected_at": None}
        self._move(tx, step.state, StreamStepState.RUNNING, retries=retries, progress=0, **fresh)
        return True

    def attempts(self, tx: sa.Connection) -> int:
        return int(self.row.failures)

    def succeed(self, tx: sa.Connection, result: StepResult) -> None:
        item = leases.lock(tx, STREAM.table, self._stream_id)
        stream = Stream.load(tx, self._stream_id)
        self._end(tx, StreamStepState.SUCCEEDED, progress=1, message=result.message)
        lifecycle.save(tx, item.id, files={**(stream.files or {}), **result.files}, **result.values)
        # If it was canceled a moment ago, the step's work is kept all the same.
        if item.state != StreamState.FAILED_MANUAL:
            _advance(tx, item, self._name)

    def wait(
        self, tx: sa.Connection, item: Row, failure: Failure, attempts: int, until: datetime | None
    ) -> None:
        if until is None:  # Only a person can end this wait, as at a budget.
            self.fail(tx, item, failure, attempts)
            lifecycle.fail(tx, item, replace(self.item_failure(failure), next_action=RESUME_ACTION))
            return
        if failure.kind is ErrorKind.NOT_YET:  # Nothing has failed, so it is no retry either.
            self._postpone(tx, failures=attempts, **failure.columns())
            lifecycle.rest(tx, item.id)
            return
        self._end_with(tx, StreamStepState.FAILED_RETRYABLE, failure, attempts)
        if self._name is not StepName.COLLECTION_A:
            lifecycle.to_running(tx, item)
            why = failure.columns()
            move(tx, STREAM, item.id, StreamState.RUNNING, StreamState.FAILED_RETRYABLE, **why)

    def pause_for_approval(self, tx: sa.Connection, item: Row) -> None:
        if self.is_current(item):
            self._postpone(tx, reason="review", message="It waits for your approval.")
            lifecycle.pause(tx, item.id, "review")

    def fail(self, tx: sa.Connection, item: Row, failure: Failure, attempts: int) -> None:
        self._end_with(tx, StreamStepState.FAILED_MANUAL, failure, attempts)

    def item_failure(self, failure: Failure) -> Failure:
        return replace(failure, message=f"{self._name}: {failure.message}")

    def is_current(self, item: Row) -> bool:
        return bool(item.state != StreamState.FAILED_MANUAL)

    def _postpone(self, tx: sa.Connection, **values: Any) -> None:
        self._move(tx, StreamStepState.RUNNING, StreamStepState.PENDING, progress=None, **values)

    def _end_with(
        self, tx: sa.Connection, state: StreamStepState, failure: Failure, attempts: int
    ) -> None:
        self._end(tx, state, failures=attempts, **failure.columns())
        if self._name is StepName.COLLECTION_A:  # The stream keeps its state, but shows the error.
            lifecycle.save(tx, self._stream_id, **self.item_failure(failure).columns())

    def _end(self, tx: sa.Connection, state: StreamStepState, **values: Any) -> None:
        self._move(tx, StreamStepState.RUNNING, state, ended_at=clock.now(), **values)

    def _move(self, tx: sa.Connection, old: str, new: str, **values: Any) -> None:
        move(tx, states.STREAM_STEP, self._id, old, new, **values)


def _progress_callback(lease: RunLease, step: Row) -> ProgressCallback:
    """Store progress once a second. The time left comes from this attempt's pace alone."""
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


def _advance(tx: sa.Connection, item: Row, done: StepName) -> None:
    if done in states.MILESTONES:
        lifecycle.to_running(tx, item)
        move(tx, STREAM, item.id, StreamState.RUNNING, states.MILESTONES[done])
    if done is states.RUN_ORDER[-1]:
        lifecycle.save(tx, item.id, available_at=None, reason=None, message=None)


def _pause_before(done: Sequence[StepName], stream: Stream) -> str | None:
    if stream.until in done:
        return "stopped"
    # Doubtful songs are cut first, so that the sure ones can be filed.
    holds_all = StepName.SONG_DETECT in done and stream.request.hold_policy == "always"
    return "review" if holds_all and approval.awaiting(stream) else None
