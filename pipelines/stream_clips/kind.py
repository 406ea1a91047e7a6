"""The stream kind."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.core.errors import RESUME_ACTION
from pipelines.core.kind import Inbox, Item, Kind, Lifecycle, Progress, Runs
from pipelines.stream_clips import (
    approval,
    broadcasts,
    deletion,
    lifecycle,
    recorder_events,
    states,
)
from pipelines.stream_clips.lifecycle import SET_LIST, steps
from pipelines.stream_clips.publishing import planned_videos, posted_videos
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.songs import still_left_out
from pipelines.stream_clips.states import StepName, StreamState, StreamStepState
from pipelines.stream_clips.tables import stream_steps, stream_tasks
from resources import clock
from resources.digest import digest
from resources.errors import BacklineError
from resources.home import Home
from resources.limits.holds import Hold
from resources.publishers.publisher import Post
from resources.settings import load_settings
from resources.store.tables import Row
from resources.translation import _

streams = stream_tasks.c
# What recorders write beside a recording: chat, pictures and notes.
_SIDE_FILES = (
    *(".xml", ".json", ".jsonl", ".ass", ".srt", ".txt", ".log", ".meta", ".m3u8"),
    *(".jpg", ".jpeg", ".png"),
)
# With these, no person's answer is awaited: the recording cannot be done, or they stopped it.
_EXIT_CODES_BY_REASON = {
    "stopped": 0,
    "canceled": 130,
    **dict.fromkeys(("corrupt_recording", "no_sound", "internal_error", "worker_crashed"), 1),
}


def _hold(tx: sa.Connection, stream_id: str) -> Hold | None:
    columns = streams["state", "pause", "until", "available_at", "files", "reason", "message"]
    stream_row = tx.execute(sa.select(*columns).filter_by(id=stream_id)).one()
    if stream_row.pause == "stopped":
        return Hold(
            stream_row.pause, f"Stopped after {stream_row.until}, as asked.", None, RESUME_ACTION
        )
    if stream_row.pause == "review":
        message = _what_to_approve(Stream.load(tx, stream_id))
        return Hold(stream_row.pause, message, next_action="Then run `backline resume {id}`.")
    if stream_row.state == StreamState.COLLECTION_SYNCED and not stream_row.available_at:
        return _failure_of_collection_a(tx, stream_id)
    if stream_row.available_at and stream_row.reason and stream_row.available_at > clock.now():
        # Release 0.1.0 stored a long wait here.
        return Hold.until_retry(stream_row.reason, stream_row.message, stream_row.available_at)
    return None


def _may_hold() -> sa.ColumnElement[bool]:
    has_failed = sa.exists().where(steps.task_id == streams.id, steps.state.in_(states.FAILED))
    return streams.pause.is_not(None) | streams.available_at.is_not(None) | has_failed


def _what_to_approve(stream: Stream) -> str:
    """Say which songs have doubts, and where approving sends the songs."""
    awaiting, sentences = approval.awaiting(stream), []
    if doubtful := sorted({n for name in awaiting for n in approval.doubtful_songs(stream, name)}):
        which = "song" + "s" * (len(doubtful) > 1)
        sentences.append(f"There are doubts about {which} {', '.join(map(str, doubtful))}.")
    if unsure := approval.doubtful_subtitles(stream):
        sentences.append(
            f"Nothing is burnt in yet: play song {', '.join(map(str, unsure))} in "
            f"{(stream.files or {})['clips']} with its subtitles. Approving burns in what is there."
        )
    sentences.append(f"Check the times and titles in {(stream.files or {})[SET_LIST]}.")
    if "bilibili" in awaiting and stream.songs:
        posts, problem = _planned(stream)
        if posts:
            what = f"“{posts[0].title}”" if len(posts) == 1 else f"{len(posts)} videos"
            sentences.append(
                f"Approving posts {what} on Bilibili, visible to {posts[0].visible_to}."
            )
        elif problem:
            sentences.append(f"Approving posts them on Bilibili. {problem}")
    return " ".join(sentences)


def _planned(stream: Stream) -> tuple[list[Post], str | None]:
    """Return the videos to be posted under the settings of this moment, or why that fails."""
    try:
        is_wanted = "bilibili" in stream.destinations
        return planned_videos(stream, load_settings()) if is_wanted else [], None
    except BacklineError as error:
        return [], str(error)


def _questions(tx: sa.Connection) -> dict[str, str]:
    paused = tx.scalars(sa.select(streams.id).filter_by(pause="review")).all()
    waiting = (Stream.load(tx, stream_id) for stream_id in paused)
    return {
        each.id: digest(each.list_version, approval.awaiting(each), bool(each.clips))
        for each in waiting
    }


def _failure_of_collection_a(tx: sa.Connection, stream_id: str) -> Hold | None:
    """Return the failure of the one step that can fail after its stream has ended."""
    failed = stream_steps.select().where(steps.state.in_(states.FAILED))
    step = tx.execute(failed.filter_by(task_id=stream_id, name=StepName.COLLECTION_A)).first()
    if step is None:
        return None
    return Hold(step.reason, f"{step.name}: {step.message}", None, step.next_action)


def _details(tx: sa.Connection, stream_id: str) -> Mapping[str, Any]:
    stream = Stream.load(tx, stream_id)
    rows = {row.name: row for row in tx.execute(stream_steps.select().filter_by(task_id=stream_id))}
    origin = stream.request.origin
    return {
        "streamer": origin.streamer,
        "room": origin.room,
        "streamed_at": origin.started_at and origin.started_at.isoformat(),
        "sources": [str(source.path) for source in stream.request.sources],
        "duration_ms": stream.duration_ms,
        "steps": [
            {
                "name": step.name,
                "state": step.state,
                "retries": step.retries,
                "reason": step.reason,
                "message": step.message,
                "progress": step.progress,
                "started_at": step.started_at and step.started_at.isoformat(),
                "ended_at": step.ended_at and step.ended_at.isoformat(),
            }
            for step in (rows[name] for name in StepName if name in rows)
        ],
        "songs": [song.as_json() for song in stream.songs or ()],
        "left_out": [
            {**each.model_dump(), "message": each.words}
            for each in still_left_out(stream.left_out or (), stream.songs or ())
        ],
        "publisher": stream.request.publisher,
        "destinations": list(stream.destinations),
        "hold": stream.request.hold_policy,
        "awaiting_approval": [] if stream.songs is None else approval.awaiting(stream),
        "posts": [
            post.model_dump(mode="json") for post in (*posted_videos(stream), *_planned(stream)[0])
        ],
        "aid": stream.aid,
        "bvid": stream.bvid,
    }


def _progress(tx: sa.Connection, stream_ids: Collection[str]) -> Progress | None:
    mine = stream_steps.select().where(steps.task_id.in_(stream_ids))
    running = mine.filter_by(state=StreamStepState.RUNNING)
    if (step := tx.execute(running).first()) is None:
        return None
    text = f"{step.progress:.0%}"
    if step.expected_at:
        seconds = max((step.expected_at - clock.now()).total_seconds(), 1)
        if seconds > 90:
            text = _("{progress}, {n} min left", progress=text, n=round(seconds / 60))
        else:
            text = _("{progress}, {n} s left", progress=text, n=round(seconds))
    return Progress(step.progress, text, step.name)


def _step_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    times = sa.select(steps.name.label("step"), steps.started_at, steps.ended_at)
    return times.where(steps.state == StreamStepState.SUCCEEDED, steps.started_at >= since)


def _texts(row: Row) -> Iterator[str | None]:
    yield from (row.request["origin"].get("streamer"), row.request["origin"].get("room"), row.bvid)
    yield from (Path(source["path"]).name for source in row.request["sources"])
    for song in row.songs or ():
        yield from (song.get("title"), song.get("artist"))


def _submit_files(home: Home, *paths: Path) -> Item:
    from pipelines.stream_clips import commands  # It imports this module.

    return commands.submit_broadcast(home, *paths)


STREAMS = Kind(
    name="stream",
    machine=states.STREAM,
    step_machines=(states.STREAM_STEP,),
    active=states.ACTIVE,
    exit_codes={str(state): code for state, code in states.EXIT_CODES.items()},
    exit_codes_by_reason=_EXIT_CODES_BY_REASON,
    lifecycle=Lifecycle(
        ready=lambda: streams.available_at <= clock.now(),
        retry=lifecycle.retry,
        cancel=lifecycle.cancel,
        fail=lifecycle.fail,
        details=_details,
        recover=lifecycle.recover,
        hold=_hold,
        may_hold=_may_hold,
        questions=_questions,
        delete=deletion.delete,
        progress=_progress,
        step_times=_step_times,
    ),
    texts=_texts,
    deletion_note="A stream's library files, posted videos and analysed songs stay.",
    # Whisper and ffmpeg use every core by themselves.
    runs=Runs(job="clip_stream", slots=1, queue="media"),
    inbox=Inbox(
        recorder_events.INBOX,
        _submit_files,
        quiet=timedelta(seconds=20),  # A recorder writes nothing while its stream stalls.
        accepts=lambda name: not name.lower().endswith(_SIDE_FILES),
        elsewhere=recorder_events.reported_files,
        finished=broadcasts.finished,
        group=broadcasts.group,
    ),
)
KINDS = [STREAMS]
