"""Plans a song's line steps, and reuses the answers of an earlier version of the song."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence

import sqlalchemy as sa

from pipelines.song_analysis import readings
from pipelines.song_analysis.glossary import terms_in
from pipelines.song_analysis.lifecycle import lines_of, step_id, tasks
from pipelines.song_analysis.records import LinePlan, SongRecord
from pipelines.song_analysis.states import SONG_STEP, SongStepState, SongStepType
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources.digest import digest
from resources.lyric_files.lyrics import Lyrics, WrittenReading
from resources.store.machines import move_where
from resources.store.tables import Row


def plan_lines(lyrics: Lyrics, stopping: Callable[[], bool]) -> list[LinePlan]:
    """Return one plan per distinct line. A reading written once applies to its repeats."""
    written = {line.text: line.readings for line in reversed(lyrics.lines) if line.readings}
    numbers_by_line: dict[tuple[str, tuple[WrittenReading, ...]], list[int]] = defaultdict(list)
    for number, line in enumerate(lyrics.lines, 1):
        numbers_by_line[line.text, line.readings or written.get(line.text, ())].append(number)
    plans = []
    for (text, line_readings), numbers in numbers_by_line.items():
        if stopping():
            break
        repeats = [lyrics.lines[number - 1] for number in numbers]
        plans.append(
            LinePlan(
                numbers=tuple(numbers),
                text=text,
                written=line_readings,
                file_translation=next((s.translation for s in repeats if s.translation), None),
                file_romanization=next((s.romanization for s in repeats if s.romanization), None),
                words=readings.look_up(text, lyrics.language, line_readings),
            )
        )
    return plans


def is_planned(tx: sa.Connection, job_id: str) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(lines_of(job_id)))))


def queue_lines(tx: sa.Connection, record: SongRecord, plans: Sequence[LinePlan]) -> None:
    """Create the line tasks. Those that an earlier version answered succeed at once."""
    fingerprints = {plan.key: _fingerprint(record, plan) for plan in plans}
    earlier = _earlier_versions(tx, record, set(fingerprints.values()))
    # Another model's answers are not reused, but a person's corrections to them are.
    results = {e.fingerprint: e.result for e in earlier if e.result and e.model == record.model}
    corrections = {e.fingerprint: e.correction for e in earlier if e.correction is not None}
    rows = [
        SONG_STEP.new_row(
            step_id(record.id, plan.key),
            job_id=record.id,
            type=SongStepType.LINE,
            plan=plan.model_dump(mode="json", exclude_defaults=True),
            fingerprint=fingerprints[plan.key],
            result=results.get(fingerprints[plan.key]) if record.model else None,
            correction=corrections.get(fingerprints[plan.key]),
        )
        for plan in plans
    ]
    tx.execute(analysis_tasks.insert(), rows)
    move_where(tx, SONG_STEP, lines_of(record.id), SongStepState.PENDING, SongStepState.QUEUED)
    answered = sa.and_(lines_of(record.id), tasks.result.is_not(None))
    if move_where(tx, SONG_STEP, answered, SongStepState.QUEUED, SongStepState.RUNNING):
        move_where(
            tx, SONG_STEP, answered, SongStepState.RUNNING, SongStepState.SUCCEEDED, reason="reused"
        )


def _fingerprint(record: SongRecord, plan: LinePlan) -> str:
    return digest(
        plan.text,
        [(each.start, each.end, each.reading) for each in plan.written],
        plan.file_translation,
        terms_in(plan.text, record.glossary),
        record.lyrics.language,
        record.target_language,
        length=32,
    )


def _earlier_versions(tx: sa.Connection, record: SongRecord, wanted: Collection[str]) -> list[Row]:
    """Return matching steps, oldest first, from the same file or a song with half the lines.

    The same words in another song may mean something else, so those are asked again.
    """
    jobs = analysis_jobs.c
    rows = tx.execute(
        sa.select(tasks.job_id, tasks.fingerprint, tasks.result, tasks.correction)
        .add_columns(jobs.source, jobs.model)
        .join(analysis_jobs)
        .where(tasks.fingerprint.in_(wanted))
        .order_by(jobs.created_at)
    ).all()
    shared = Counter(row.job_id for row in rows)
    return [
        row
        for row in rows
        if (record.source and row.source == record.source) or 2 * shared[row.job_id] >= len(wanted)
    ]
