"""Moves of a stream together with its steps. Each needs the stream's row locked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from pipelines.core import search
from pipelines.core.errors import RETRY_ACTION, Failure
from pipelines.core.kind import RetryRequest, Source
from pipelines.stream_clips import approval
from pipelines.stream_clips.records import FoundSong, Stream, what_is_published
from pipelines.stream_clips.set_list import read_set_list
from pipelines.stream_clips.songs import StreamSong
from pipelines.stream_clips.states import (
    ACTIVE,
    DONE,
    ENDED,
    MILESTONES,
    RUN_ORDER,
    STREAM,
    STREAM_STEP,
    USUAL_STEPS,
    StepName,
    StreamState,
    StreamStepState,
)
from pipelines.stream_clips.tables import (
    stream_steps,
    stream_tasks,
    subtitled_songs,
    transcript_chunks,
)
from resources import clock
from resources.errors import Refused
from resources.store.database import insert_if_new
from resources.store.machines import move, move_where
from resources.store.tables import Row
from resources.translation import _

steps = stream_steps.c
SET_LIST = "songs_txt"


def step_id(stream_id: str, name: StepName) -> str:
    return f"{stream_id}/{name}"


def create(tx: sa.Connection, stream_id: str, **values: Any) -> bool:
    """Add a stream and its steps. Return False if it exists already."""
    row = STREAM.new_row(stream_id, available_at=clock.now(), **to_jsonable_python(values))
    if not insert_if_new(tx, stream_tasks, row):
        return False
    rows = [
        STREAM_STEP.new_row(step_id(stream_id, name), task_id=stream_id, name=name)
        for name in USUAL_STEPS
    ]
    tx.execute(stream_steps.insert(), rows)
    return True


def add_subtitles_step(tx: sa.Connection, stream_id: str) -> None:
    name = StepName.SUBTITLES
    row = STREAM_STEP.new_row(step_id(stream_id, name), task_id=stream_id, name=name)
    insert_if_new(tx, stream_steps, row)


def save(tx: sa.Connection, stream_id: str, **values: Any) -> None:
    """Store results. This never changes a state."""
    times = {name: values.pop(name) for name in ("available_at",) if name in values}
    if values.get("songs"):
        values["songs"] = [song.as_stored() for song in values["songs"]]
    tx.execute(stream_tasks.update().filter_by(id=stream_id), to_jsonable_python(values) | times)
    search.forget(tx, stream_tasks, stream_id)


def to_running(tx: sa.Connection, item: Row) -> None:
    if item.state != StreamState.RUNNING:
        move(tx, STREAM, item.id, item.state, StreamState.RUNNING)


def rest(tx: sa.Connection, stream_id: str) -> None:
    """Leave a stream that waits between two steps in the state of the last one that is done."""
    done, state = done_steps(tx, stream_id), _state(tx, stream_id)
    reached = [milestone for name, milestone in MILESTONES.items() if name in done]
    if reached and state in (StreamState.RUNNING, StreamState.FAILED_RETRYABLE):
        if state != StreamState.RUNNING:
            move(tx, STREAM, stream_id, state, StreamState.RUNNING)
        move(tx, STREAM, stream_id, StreamState.RUNNING, reached[-1])


def pause(tx: sa.Connection, stream_id: str, reason: str) -> None:
    """Stop between two steps until a person resumes."""
    save(tx, stream_id, available_at=None, pause=reason)
    rest(tx, stream_id)


def retry(tx: sa.Connection, item: Row, request: RetryRequest) -> bool:
    """Take the cuts in `songs.txt`, or refuse them, and make the unfinished steps due."""
    stream, done = Stream.load(tx, item.id), done_steps(tx, item.id)
    if request.is_decision and stream.until in done:
        save(tx, item.id, until=None)
    asked = sa.exists().where(
        steps.task_id == item.id,
        steps.state == StreamStepState.FAILED_MANUAL,
        steps.reason != "canceled",
    )
    if request.is_decision and tx.scalar(sa.select(asked)):
        save(tx, item.id, answers=stream.answers + 1)
    if (path := (stream.files or {}).get(SET_LIST)) and Path(path).exists():
        typed = read_set_list(Path(path), stream.duration_ms or 0, plain(stream.songs or ()))
        take_new_cuts(tx, item, stream, typed)
    # A button or a second submission does not show that anyone looked at the songs.
    if request.is_decision:
        _approve_on_resume(tx, stream)
    else:
        approval.keep_waiting(tx, stream)
    if item.reason == "clip_missing":
        reopen(tx, item.id, StepName.SPLIT)
    if request.source not in (Source.BACKFILL, Source.RECOVERY) and not item.claim_token:
        _retry_incomplete_songs(tx, item.id)
    unfinished = stream_steps.update().where(steps.task_id == item.id, steps.state.not_in(DONE))
    if not tx.execute(unfinished, {"failures": 0}).rowcount:
        return False
    if _state(tx, item.id) == StreamState.FAILED_MANUAL:
        move(tx, STREAM, item.id, StreamState.FAILED_MANUAL, StreamState.RUNNING)
        if StepName.COLLECTION_B in done_steps(tx, item.id):  # It succeeded just after a cancel.
            move(tx, STREAM, item.id, StreamState.RUNNING, StreamState.COLLECTION_SYNCED)
    save(tx, item.id, available_at=clock.now(), pause=None)
    return True


def _retry_incomplete_songs(tx: sa.Connection, stream_id: str) -> None:
    """Have the `subtitles` step retry the songs whose analysis lacked lines when it last looked."""
    incomplete = subtitled_songs.update().filter_by(task_id=stream_id, is_complete=False)
    is_marked = tx.execute(incomplete, {"retry": True}).rowcount
    if is_marked and StepName.SUBTITLES in done_steps(tx, stream_id):
        reopen(tx, stream_id, StepName.SUBTITLES)


def _approve_on_resume(tx: sa.Connection, before: Stream) -> None:
    """Approve the songs if the stream had asked for that, or if a person corrects their library."""
    stream, shown = Stream.load(tx, before.id), before.songs or ()
    if tx.scalar(sa.select(stream_tasks.c.pause).filter_by(id=stream.id)) == "review":
        approval.approve(tx, stream.id, stream.destinations, shown)
    elif stream.list_version != before.list_version and "folder" in stream.journals:
        approval.approve(tx, stream.id, ["folder"], shown)


def done_steps(tx: sa.Connection, stream_id: str) -> dict[str, str]:
    """Return each step that needs no more work, with its state."""
    done = stream_steps.select().filter_by(task_id=stream_id).where(steps.state.in_(DONE))
    return {row.name: row.state for row in tx.execute(done)}


def reopen(tx: sa.Connection, stream_id: str, first: StepName) -> None:
    """Do `first` and the steps after it again, and keep what came before."""
    if first is StepName.INGEST:
        tx.execute(transcript_chunks.delete().filter_by(task_id=stream_id))
    again = sa.and_(steps.task_id == stream_id, steps.name.in_(RUN_ORDER[RUN_ORDER.index(first) :]))
    fresh = dict.fromkeys(("started_at", "ended_at", "progress"))
    if move_where(tx, STREAM_STEP, again, ENDED, StreamStepState.PENDING, **fresh):
        save(tx, stream_id, available_at=clock.now())
        state = _state(tx, stream_id)
        if state != StreamState.RUNNING and first is not StepName.COLLECTION_A:
            move(tx, STREAM, stream_id, state, StreamState.RUNNING)


def cancel(tx: sa.Connection, item: Row) -> None:
    fail(tx, item, Failure("canceled", "Canceled. Finished steps are kept."))


def fail(tx: sa.Connection, item: Row, failure: Failure) -> None:
    """End automatic work. A stream that has ended, with collection A still to do, is unchanged."""
    if item.state in ACTIVE:
        why = failure.columns(RETRY_ACTION)
        move(tx, STREAM, item.id, item.state, StreamState.FAILED_MANUAL, **why)
    save(tx, item.id, available_at=None, pause=None)


def recover(tx: sa.Connection, item: Row) -> None:
    mine, running, now = steps.task_id == item.id, StreamStepState.RUNNING, clock.now()
    if item.state == StreamState.FAILED_MANUAL:
        why: dict[str, Any] = {"reason": item.reason, "message": item.message, "ended_at": now}
        move_where(tx, STREAM_STEP, mine, running, StreamStepState.FAILED_MANUAL, **why)
        return
    message = "Its worker stopped. It continues from its checkpoint."
    why, failed = {"reason": "worker_lost", "message": message}, StreamStepState.FAILED_RETRYABLE
    lost = move_where(tx, STREAM_STEP, mine, running, failed, ended_at=now, **why)
    if lost and item.state == StreamState.RUNNING:
        move(tx, STREAM, item.id, StreamState.RUNNING, StreamState.FAILED_RETRYABLE, **why)


def end_without_songs(tx: sa.Connection, item: Row) -> None:
    message = "There are no songs in this recording, so nothing was cut or published."
    why: dict[str, Any] = {"reason": "no_songs", "message": message}
    mine, last = steps.task_id == item.id, StreamState.COLLECTION_SYNCED
    move_where(tx, STREAM_STEP, mine, StreamStepState.PENDING, StreamStepState.SKIPPED, **why)
    to_running(tx, item)
    move(tx, STREAM, item.id, StreamState.RUNNING, last, available_at=None, **why)


def take_new_cuts(
    tx: sa.Connection, item: Row, stream: Stream, songs: Sequence[StreamSong]
) -> None:
    """Queue a new split if the songs differ."""
    if list(map(what_is_published, songs)) == list(map(what_is_published, stream.songs or ())):
        return
    if item.claim_token is not None:
        raise Refused(
            _("{id} is at work on the old list. Cancel it or wait, then resume.", id=item.id)
        )
    if not songs and stream.journals:
        raise Refused(_("The list has no songs, but some are published. Put at least one back."))
    save(tx, item.id, approvals=approval.approvals_of(stream))
    save(tx, item.id, songs=[FoundSong(**song.model_dump(), asked=True) for song in songs])
    reopen(tx, item.id, StepName.SPLIT)


def plain(songs: Sequence[FoundSong]) -> list[StreamSong]:
    return [StreamSong.model_validate(song.model_dump()) for song in songs]


def _state(tx: sa.Connection, stream_id: str) -> str:
    return str(tx.scalar(sa.select(stream_tasks.c.state).filter_by(id=stream_id)))
