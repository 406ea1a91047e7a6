"""Songs as the shared commands and sensors see them."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pipelines.core.kind import Kind, Progress
from pipelines.song_analysis import lifecycle
from pipelines.song_analysis.assembly import assemble
from pipelines.song_analysis.lifecycle import tasks
from pipelines.song_analysis.records import SongRecord
from pipelines.song_analysis.states import (
    ACTIVE,
    EXIT_CODES,
    SONG,
    SONG_STEP,
    SongStepState,
    SongStepType,
)


def _details(tx: sa.Connection, job_id: str) -> Mapping[str, Any]:
    return assemble(tx, SongRecord.load(tx, job_id)).model_dump(mode="json")


def _progress(tx: sa.Connection, job_ids: Collection[str]) -> Progress | None:
    ended = sa.func.count().filter(tasks.state.in_((SongStepState.SUCCEEDED, SongStepState.FAILED)))
    lines = sa.and_(tasks.job_id.in_(job_ids), tasks.type == SongStepType.LINE)
    done, total = tx.execute(sa.select(ended, sa.func.count()).where(lines)).one()
    return Progress(done / total, f"{done}/{total} lines") if total else None


def _step_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    times = sa.select(
        tasks.type.label("step"), tasks.started_at, tasks.updated_at.label("ended_at")
    )
    return times.where(tasks.state == SongStepState.SUCCEEDED, tasks.started_at >= since)


SONGS = Kind(
    name="song",
    job_name="analyse_song",
    partitions_name="songs",
    runs_at_once=4,
    machines=(SONG, SONG_STEP),
    active=ACTIVE,
    exit_codes={str(state): code for state, code in EXIT_CODES.items()},
    ready=lambda: SONG.table.c.state.in_(ACTIVE),
    cancel=lifecycle.cancel,
    retry=lifecycle.retry,
    recover=lifecycle.recover,
    fail=lifecycle.fail,
    details=_details,
    progress=_progress,
    step_times=_step_times,
)
