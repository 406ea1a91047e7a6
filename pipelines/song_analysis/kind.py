"""The song kind."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.core.kind import Belongings, Inbox, Item, Kind, Lifecycle, Progress, Runs
from pipelines.song_analysis import lifecycle, states
from pipelines.song_analysis.assembly import assemble, validate
from pipelines.song_analysis.lifecycle import tasks
from pipelines.song_analysis.records import SongRecord
from pipelines.song_analysis.states import SONG, SONG_STEP, SongStepState, SongStepType
from resources.errors import Refused
from resources.home import Home
from resources.store.tables import Row
from resources.translation import _


def _details(tx: sa.Connection, job_id: str) -> Mapping[str, Any]:
    return assemble(tx, SongRecord.load(tx, job_id)).model_dump(mode="json")


def _checks(tx: sa.Connection, job_id: str) -> Mapping[str, bool]:
    record = SongRecord.load(tx, job_id)
    return {each.check: each.passed for each in validate(assemble(tx, record), record.lyrics)}


def _progress(tx: sa.Connection, job_ids: Collection[str]) -> Progress | None:
    ended = sa.func.count().filter(tasks.state.in_((SongStepState.SUCCEEDED, SongStepState.FAILED)))
    lines = sa.and_(tasks.job_id.in_(job_ids), tasks.type == SongStepType.LINE)
    done, total = tx.execute(sa.select(ended, sa.func.count()).where(lines)).one()
    aligning = sa.exists().where(
        tasks.job_id.in_(job_ids),
        tasks.type == SongStepType.ALIGN,
        tasks.state == SongStepState.RUNNING,
    )
    text = _("{done}/{total} lines", done=done, total=total)
    if tx.scalar(sa.select(aligning)):
        text = _("{done}/{total} lines, timing them from the audio", done=done, total=total)
    return Progress(done / total, text) if total else None


def _step_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    times = sa.select(
        tasks.type.label("step"), tasks.started_at, tasks.updated_at.label("ended_at")
    )
    return times.where(tasks.state == SongStepState.SUCCEEDED, tasks.started_at >= since)


def _delete(tx: sa.Connection, home: Home, row: Row) -> Belongings:
    tx.execute(SONG_STEP.table.delete().filter_by(job_id=row.id))
    audio = tx.scalar(sa.select(SONG.table.c.audio).filter_by(id=row.id))
    is_upload = audio and Path(audio).parent == home.path / "uploads"
    return Belongings(files=[Path(audio)] if is_upload else [])


def _texts(row: Row) -> Iterator[str | None]:
    yield row.lyrics.get("artist")
    yield Path(row.source).name if row.source else row.file_stem.rpartition(".")[0]
    if row.audio and Path(row.audio).parent.name != "uploads":  # Those are named by a hash.
        yield Path(row.audio).name
    yield from (line["text"] for line in row.lyrics["lines"])


def _submit_file(home: Home, path: Path) -> Item:
    from pipelines.song_analysis import submission  # It imports this module.

    return submission.submit_dropped_file(home, path)


def _check_canary(home: Home, song_id: str) -> None:
    with home.store.read() as tx:
        out = SongRecord.load(tx, song_id).out_dir
    if out and not out.resolve().is_relative_to(home.path.resolve()):
        raise Refused(f"With BACKLINE_CANDIDATE set, --out must be inside the home {home.path}.")


SONGS = Kind(
    name="song",
    machine=SONG,
    step_machines=(SONG_STEP,),
    active=states.ACTIVE,
    exit_codes={str(state): code for state, code in states.EXIT_CODES.items()},
    lifecycle=Lifecycle(
        ready=lambda: SONG.table.c.state.in_(states.ACTIVE),
        retry=lifecycle.retry,
        cancel=lifecycle.cancel,
        fail=lifecycle.fail,
        details=_details,
        recover=lifecycle.recover,
        delete=_delete,
        progress=_progress,
        checks=_checks,
        step_times=_step_times,
    ),
    runs=Runs(job="analyse_song", slots=4, preload=["pipelines.song_analysis.exports.sheet"]),
    inbox=Inbox("songs", _submit_file),
    list_columns={
        "Language": SONG.table.c.lyrics["language"].as_string(),
        "To": SONG.table.c.target_language,
        "Model": SONG.table.c.model,
    },
    texts=_texts,
    deletion_note="A song's corrections go with it. Subtitles that were made from it stay.",
    check_canary=_check_canary,
)
KINDS = [SONGS]
