"""Moves of a song together with its steps. Each needs the song's row locked."""

from typing import Any

import sqlalchemy as sa

from pipelines.core.errors import RETRY_ACTION, Failure
from pipelines.core.kind import RetryRequest
from pipelines.song_analysis.records import AlignPlan, Guidance
from pipelines.song_analysis.states import (
    ACTIVE,
    SONG,
    SONG_STEP,
    SongState,
    SongStepState,
    SongStepType,
)
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources.limits.holds import Hold, hold_of
from resources.store.database import insert_if_new
from resources.store.machines import move, move_where
from resources.store.tables import Row

tasks = analysis_tasks.c
# The align step exists only once it has been asked for.
_SINGLE_TASKS = [
    each for each in SongStepType if each not in (SongStepType.LINE, SongStepType.ALIGN)
]


def step_id(job_id: str, key: str) -> str:
    """Return a step's id. `key` is a line's first number, or the type of any other step."""
    return f"{job_id}/{key}"


def lines_of(job_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(tasks.job_id == job_id, tasks.type == SongStepType.LINE)


def is_settled() -> sa.ColumnElement[bool]:
    """Select the failed lines whose translation a person has typed. They count as done."""
    typed = tasks.correction["translation"].as_string().is_not(None)
    return sa.and_(tasks.state == SongStepState.FAILED, typed)


def summary_step(tx: sa.Connection, job_id: str) -> Row:
    summary = step_id(job_id, SongStepType.SUMMARIZE)
    return tx.execute(analysis_tasks.select().filter_by(id=summary)).one()


def align_step(tx: sa.Connection, job_id: str) -> Row | None:
    align = step_id(job_id, SongStepType.ALIGN)
    return tx.execute(analysis_tasks.select().filter_by(id=align)).one_or_none()


def aligned_to(tx: sa.Connection, job_id: str) -> AlignPlan | None:
    """Return the recording that the song's times come from, if they come from one."""
    step = align_step(tx, job_id)
    return AlignPlan.model_validate(step.plan) if step and step.result else None


def queue_alignment(tx: sa.Connection, job_id: str, plan: AlignPlan | None) -> None:
    """Drop the song's alignment, and queue another. With no plan, the step has nothing to do."""
    align = step_id(job_id, SongStepType.ALIGN)
    insert_if_new(
        tx, analysis_tasks, SONG_STEP.new_row(align, job_id=job_id, type=SongStepType.ALIGN)
    )
    values = {"plan": plan and plan.model_dump(mode="json"), "result": None, "attempts": 0}
    tx.execute(analysis_tasks.update().filter_by(id=align), values)
    ended = (SongStepState.SUCCEEDED, SongStepState.FAILED, SongStepState.CANCELED)
    move_where(
        tx, SONG_STEP, tasks.id == align, (SongStepState.PENDING, *ended), SongStepState.QUEUED
    )
    assemble = tasks.id == step_id(job_id, SongStepType.ASSEMBLE)
    move_where(tx, SONG_STEP, assemble, SongStepState.SUCCEEDED, SongStepState.QUEUED, attempts=0)


def is_complete(tx: sa.Connection, song: Row) -> bool:
    """Whether the song has succeeded, and no line or alignment has been asked for since."""
    asked = tasks.type.in_((SongStepType.LINE, SongStepType.ALIGN))
    to_do = sa.exists().where(tasks.job_id == song.id, asked, tasks.state == SongStepState.QUEUED)
    return song.state == SongState.SUCCEEDED and not tx.scalar(sa.select(to_do))


def create(tx: sa.Connection, job_id: str, guidance: Guidance, **values: Any) -> bool:
    """Queue a new song. Return False if it exists already."""
    if not insert_if_new(tx, analysis_jobs, SONG.new_row(job_id, **values)):
        return False
    rows = [
        SONG_STEP.new_row(step_id(job_id, each), job_id=job_id, type=each) for each in _SINGLE_TASKS
    ]
    tx.execute(analysis_tasks.insert(), rows)
    move(tx, SONG, job_id, SongState.PENDING, SongState.QUEUED)
    start = step_id(job_id, SongStepType.START)
    plan = guidance.model_dump(exclude_none=True) or None
    move(tx, SONG_STEP, start, SongStepState.PENDING, SongStepState.QUEUED, plan=plan)
    return True


def retry(tx: sa.Connection, song: Row, _request: RetryRequest) -> bool:
    """Queue the unfinished lines, and the steps around them. Finished lines stay as they are."""
    if song.state in ACTIVE or is_complete(tx, song):
        return False
    move(tx, SONG, song.id, song.state, SongState.QUEUED)
    mine = tasks.job_id == song.id
    unfinished = (SongStepState.FAILED, SongStepState.CANCELED)
    move_where(tx, SONG_STEP, mine & ~is_settled(), unfinished, SongStepState.QUEUED, attempts=0)
    around = mine & tasks.type.in_(_SINGLE_TASKS)
    # The summary depends on the lines alone, so an alignment does not pay for it again.
    lines = sa.exists().where(lines_of(song.id), tasks.state == SongStepState.QUEUED)
    if not tx.scalar(sa.select(lines)):
        around &= tasks.type != SongStepType.SUMMARIZE
    move_where(tx, SONG_STEP, around, SongStepState.SUCCEEDED, SongStepState.QUEUED, attempts=0)
    return True


def cancel(tx: sa.Connection, song: Row) -> None:
    """Cancel a song. Its worker stops the running steps, whose replies may be a moment away."""
    if song.state in (SongState.QUEUED, SongState.PLANNING):
        _mark_canceled(tx, song.id, song.state)
    elif song.state != SongState.CANCELING:
        move(tx, SONG, song.id, song.state, SongState.CANCELING, reason="canceled")
    _cancel_waiting_tasks(tx, song.id)
    if song.state not in (SongState.QUEUED, SongState.PLANNING):
        finish_cancel(tx, song.id)


def finish_cancel(tx: sa.Connection, job_id: str) -> None:
    """End a job that is `canceling`, once its last running task has stopped."""
    running = sa.exists().where(tasks.job_id == job_id, tasks.state == SongStepState.RUNNING)
    if not tx.scalar(sa.select(running)):
        _cancel_waiting_tasks(tx, job_id)
        _mark_canceled(tx, job_id, SongState.CANCELING)


def fail(tx: sa.Connection, song: Row, failure: Failure) -> None:
    if song.state in ACTIVE and song.state != SongState.CANCELING:
        move(tx, SONG, song.id, song.state, SongState.FAILED, **failure.columns(RETRY_ACTION))
        _cancel_waiting_tasks(tx, song.id)


def interrupt_steps(
    tx: sa.Connection, song: Row, which: sa.ColumnElement[bool], reason: str
) -> None:
    """Take unfinished tasks out of `running`: to wait, or canceled if the job is over."""
    running, waiting = SongStepState.RUNNING, SongStepState.RETRY_WAIT
    if song.state in ACTIVE and song.state != SongState.CANCELING:
        move_where(tx, SONG_STEP, which, running, waiting, reason=reason, claim_token=None)
    else:
        move_where(tx, SONG_STEP, which, running, SongStepState.CANCELING, claim_token=None)
        move_where(tx, SONG_STEP, which, SongStepState.CANCELING, SongStepState.CANCELED)


def recover(tx: sa.Connection, song: Row) -> None:
    interrupt_steps(tx, song, tasks.job_id == song.id, "worker_lost")
    if song.state == SongState.CANCELING:
        finish_cancel(tx, song.id)
    elif song.state not in ACTIVE:
        _cancel_waiting_tasks(tx, song.id)
    else:
        if song.state == SongState.FINALIZING:  # The next run starts with the lines again.
            move(tx, SONG, song.id, SongState.FINALIZING, SongState.RUNNING)
        if hold := hold_of(tx, song.id):
            _park(tx, song, hold)


def _park(tx: sa.Connection, song: Row, hold: Hold) -> None:
    """Mark every unfinished line with what the song waits for."""
    queued, parked = SongStepState.QUEUED, SongStepState.RETRY_WAIT
    move_where(tx, SONG_STEP, lines_of(song.id), queued, parked, reason=hold.reason)
    waiting = analysis_tasks.update().filter_by(job_id=song.id, state=parked)
    tx.execute(waiting, {"reason": hold.reason, "message": None, "available_at": hold.until})


def _cancel_waiting_tasks(tx: sa.Connection, job_id: str) -> None:
    waiting = (SongStepState.QUEUED, SongStepState.RETRY_WAIT)
    move_where(tx, SONG_STEP, tasks.job_id == job_id, waiting, SongStepState.CANCELED)


def _mark_canceled(tx: sa.Connection, job_id: str, state: str) -> None:
    canceled = Failure("canceled", "Canceled. Finished lines are kept.", RETRY_ACTION)
    move(tx, SONG, job_id, state, SongState.CANCELED, **canceled.columns())
