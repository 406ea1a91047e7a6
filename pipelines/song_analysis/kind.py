"""Songs as the shared commands and sensors see them."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pipelines.core.kind import Pipeline, Progress
from pipelines.song_analysis import lifecycle
from pipelines.song_analysis.assembly import assemble
from pipelines.song_analysis.lifecycle import tasks
from pipelines.song_analysis.records import Order
from pipelines.song_analysis.states import ACTIVE, EXIT_CODES, JOB, TASK, Task, TaskType


def _details(tx: sa.Connection, job_id: str) -> Mapping[str, Any]:
    return assemble(tx, Order.load(tx, job_id)).model_dump(mode="json")


def _progress(tx: sa.Connection, job_ids: Collection[str]) -> Progress | None:
    ended = sa.func.count().filter(tasks.state.in_((Task.SUCCEEDED, Task.FAILED)))
    lines = sa.and_(tasks.job_id.in_(job_ids), tasks.type == TaskType.LINE)
    done, total = tx.execute(sa.select(ended, sa.func.count()).where(lines)).one()
    return Progress(done / total, f"{done}/{total} lines") if total else None


def _step_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    times = sa.select(
        tasks.type.label("step"), tasks.started_at, tasks.updated_at.label("ended_at")
    )
    return times.where(tasks.state == Task.SUCCEEDED, tasks.started_at >= since)


SONGS = Pipeline(
    kind="song",
    job_name="analyse_song",
    partitions_name="songs",
    runs_at_once=4,
    machines=(JOB, TASK),
    active=ACTIVE,
    exit_codes={str(state): code for state, code in EXIT_CODES.items()},
    ready=lambda: JOB.table.c.state.in_(ACTIVE),
    cancel=lifecycle.cancel,
    take_up=lifecycle.take_up,
    recover=lifecycle.recover,
    fail=lifecycle.fail,
    details=_details,
    progress=_progress,
    step_times=_step_times,
)
