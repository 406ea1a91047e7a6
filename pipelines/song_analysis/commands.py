"""What the command line, the console and the jobs can do with a song that exists."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest, find
from pipelines.song_analysis import assembly, corrections, exports, lifecycle, timing
from pipelines.song_analysis.exports.options import ExportOptions
from pipelines.song_analysis.exports.text import has_times
from pipelines.song_analysis.item_requests import (
    CorrectRequest,
    ExportRequest,
    RedoRequest,
    milliseconds,
)
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.lifecycle import lines_of, step_id, tasks
from pipelines.song_analysis.readings.lookup import look_up
from pipelines.song_analysis.records import (
    Correction,
    LineAnswer,
    LinePlan,
    SongRecord,
    TimeFix,
    time_fixes,
)
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import (
    ACTIVE,
    SONG,
    SONG_STEP,
    SongState,
    SongStepState,
    SongStepType,
)
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources import clock
from resources.errors import Refused
from resources.home import Home
from resources.media.identity import content_id
from resources.store.machines import move, move_where
from resources.store.tables import Row
from resources.system.files import absolute
from resources.translation import _

jobs = analysis_jobs.c


def has_no_model(tx: sa.Connection, job_ids: Sequence[str]) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(jobs.id.in_(job_ids), jobs.model.is_(None)))))


def look_up_again(home: Home, job_id: str) -> None:
    """Give a song without a model the words of today's dictionaries. Corrections stay."""
    with home.store.read() as tx:
        language = SongRecord.load(tx, job_id).lyrics.language
        steps = tx.execute(analysis_tasks.select().where(lines_of(job_id))).all()
    changed = []
    for step in steps:
        plan = LinePlan.model_validate(step.plan)
        if (words := look_up(plan.text, language, plan.written)) != plan.words:
            answer = LineAnswer(words=words).model_dump(mode="json", exclude_defaults=True)
            changed.append((step, answer))
    with home.store.write() as tx:
        for step, answer in changed:
            values = {"plan": step.plan | answer} | ({"result": answer} if step.result else {})
            tx.execute(analysis_tasks.update().filter_by(id=step.id), values)


def export(
    home: Home,
    job_id: str,
    formats: Sequence[str] | None = None,
    out: Path | None = None,
    audio: Path | None = None,
    options: ExportOptions | None = None,
) -> dict[str, str]:
    """Write files again from what is stored. Without `out`, they become the song's own.

    Its own files keep their `options` for when they are written again without any.
    """
    if audio:
        exports.audio_url(audio)  # Refuses what the study sheet could not play.
    with home.store.read() as tx:
        record = SongRecord.load(tx, job_id)
        song = assembly.assemble(tx, record)
        files = tx.scalar(sa.select(jobs.files).where(jobs.id == job_id)) or {}
        plan = lifecycle.aligned_to(tx, job_id)
    if audio and plan and content_id(audio) != plan.content:
        raise Refused(
            f"The lines were timed from {plan.audio.name}, and may not fit {audio.name}. "
            "Add the song again with this --audio, which times them anew."
        )
    names = formats or _own_formats(song, files)
    chosen = {name: exports.used_options(song, name, options) for name in names} if options else {}
    changes = {
        "out_dir": absolute(out) if out else record.out_dir,
        "audio": absolute(audio) if audio else record.audio,
        "export_options": record.export_options | chosen,
    }
    record = record.model_copy(update=changes)
    written = assembly.write_files(home, record, song, names)
    if out is None:
        kept: dict[str, object] = {
            "files": files | written,
            "audio": record.audio and str(record.audio),
        }
        kept["updated_at"] = clock.now()
        stored = record.model_dump(mode="json", exclude_defaults=True).get("export_options")
        assemble = step_id(job_id, SongStepType.ASSEMBLE)
        with home.store.write() as tx:
            tx.execute(analysis_jobs.update().where(jobs.id == job_id), kept)
            if options:
                tx.execute(analysis_tasks.update().filter_by(id=assemble), {"plan": stored})
    return written


def _own_formats(song: Song, files: Collection[str]) -> list[str]:
    """Return the usual formats and those written before, unless the song has lost its times."""
    names = dict.fromkeys([*exports.usual_formats(song), *files])
    return [name for name in names if has_times(song) or not exports.FORMATS[name].needs_times]


def export_as_requested(home: Home, request: ExportRequest) -> tuple[Item, dict[str, str]]:
    item = _song(home, request.id)
    return item, export(
        home, item.id, request.format, request.out, request.audio, request.options()
    )


def correct(
    home: Home, request: CorrectRequest, check: Callable[[sa.Connection], None] = lambda tx: None
) -> Item:
    """Correct a line's words wherever it is sung, or its time, and write the song's files again.

    `check` runs first, with the song locked, and may raise `Refused`.
    """
    request.require_a_change()
    item = _song(home, request.id)
    with home.store.write() as tx:
        row, record = items.lock(tx, item), SongRecord.load(tx, item.id)
        step = _line_step(tx, record, request.line)
        check(tx)
        if request.changes_time:
            _correct_time(tx, record, request)
        if request.changes_words:
            _correct_words(tx, record, step, request)
        if step.state == SongStepState.FAILED:
            _judge_again(tx, row, record)
        # What is made from the song elsewhere notices the change by this.
        tx.execute(analysis_jobs.update().filter_by(id=item.id), {"updated_at": clock.now()})
    export(home, item.id)
    return item


def _correct_words(
    tx: sa.Connection, record: SongRecord, step: Row, request: CorrectRequest
) -> None:
    old = Correction.model_validate(step.correction or {})
    plan = LinePlan.model_validate(step.plan)
    answer = corrections.stored_answer(plan, step.result)
    new = corrections.add(old, request, plan, answer, record.lyrics.language)
    stored = {"correction": new.model_dump(mode="json", exclude_defaults=True)}
    tx.execute(analysis_tasks.update().where(tasks.id == step.id), stored)


def _correct_time(tx: sa.Connection, record: SongRecord, request: CorrectRequest) -> None:
    """Change the time of this one line, and not of its repeats."""
    assemble = tasks.id == step_id(record.id, SongStepType.ASSEMBLE)
    fixes = time_fixes(tx.scalar(sa.select(tasks.correction).where(assemble)))
    plan = lifecycle.aligned_to(tx, record.id)
    recording = plan.content if plan else None
    old = fixes.pop(request.line, None)
    if request.undo == "time" and old is None:
        raise corrections.nothing_to_undo()
    if request.unsung:
        fixes[request.line] = TimeFix(recording=recording)
    elif request.start or request.end:
        line = assembly.assemble(tx, record).lines[request.line - 1]
        start, end = (milliseconds(each) if each else None for each in (request.start, request.end))
        is_dropped = request.clear or request.undo == "time"
        kept = old if old and old.holds_for(recording) and not is_dropped else None
        fix = timing.time_fix(line, kept, start, end)
        fixes[request.line] = fix.model_copy(update={"recording": recording})
    stored = {str(number): fix.model_dump(exclude_defaults=True) for number, fix in fixes.items()}
    tx.execute(analysis_tasks.update().where(assemble), {"correction": stored or None})


def redo(home: Home, request: RedoRequest) -> Item:
    """Queue one line again. Its old answer stays unless a new one is saved."""
    item = _song(home, request.id)
    with home.store.write() as tx:
        if (state := items.lock(tx, item).state) in ACTIVE:
            raise Refused(
                _(
                    "{id} is {state}. Wait for it to end, or cancel it first.",
                    id=item.id,
                    state=state,
                )
            )
        if (record := SongRecord.load(tx, item.id)).model is None:
            raise Refused(f"{item.id} was made without a model, so there is none to ask again.")
        step = _line_step(tx, record, request.line)
        hint = corrections.typed(request.hint, "hint") if request.hint else None
        this = tasks.id == step.id
        tx.execute(analysis_tasks.update().where(this), {"plan": {**step.plan, "hint": hint}})
        ended = (SongStepState.SUCCEEDED, SongStepState.FAILED)
        move_where(tx, SONG_STEP, this, ended, SongStepState.QUEUED, attempts=0)
        items.retry_in(tx, item, RetryRequest())
    return item


def redo_has_failed(home: Home, request: RedoRequest) -> bool:
    """True if the line got no new answer, which a song that stays finished does not show."""
    with home.store.read() as tx:
        step = _line_step(tx, SongRecord.load(tx, request.id), request.line)
    return bool(step.state == SongStepState.FAILED or step.reason == assembly.REDO_FAILED)


def _song(home: Home, typed: str) -> Item:
    with home.store.read() as tx:
        return find(tx, [SONGS], typed, by_title=True)


def _line_step(tx: sa.Connection, record: SongRecord, number: int) -> Row:
    count = len(record.lyrics.lines)
    if not 1 <= number <= count:
        raise Refused(f"{record.id} has lines 1 to {count}, and no line {number}.")
    for step in tx.execute(analysis_tasks.select().where(lines_of(record.id))).all():
        if number in step.plan["numbers"]:
            return step
    raise Refused(_("{id} has not been started. Wait for its turn, or retry it.", id=record.id))


def _judge_again(tx: sa.Connection, row: Row, record: SongRecord) -> None:
    """Update a song that ran to its end, after a failed line gained or lost a typed translation."""
    is_judged = row.state in (SongState.SUCCEEDED, SongState.PARTIAL)
    if not (is_judged or row.reason == "all_lines_failed"):
        return
    song, summary = assembly.assemble(tx, record), lifecycle.summary_step(tx, row.id)
    outcome = assembly.judge(song, record.lyrics, {}, summary, lifecycle.align_step(tx, row.id))
    # Only a run fails a song.
    state = SongState.PARTIAL if is_judged and outcome.state is SongState.FAILED else outcome.state
    if state == row.state:
        tx.execute(analysis_jobs.update().filter_by(id=row.id), outcome.columns())
    else:
        move(tx, SONG, row.id, row.state, state, **outcome.columns())
