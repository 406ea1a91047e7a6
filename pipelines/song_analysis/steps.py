"""The steps of a song: how each is stored, and how one run does them."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from pipelines.core import views
from pipelines.core.errors import DISK_FULL, Failure
from pipelines.core.run_lease import NotRunnable, RunLease, RunStopped
from pipelines.core.steps import StepContext, StepFailed, StepRecord, run_step
from pipelines.song_analysis import assembly, exports, lifecycle, rereading, timing
from pipelines.song_analysis.assembly import REDO_FAILED, SongOutcome, judge
from pipelines.song_analysis.lifecycle import lines_of, step_id, tasks
from pipelines.song_analysis.questions import Questions, Translated
from pipelines.song_analysis.readings.lookup import look_up
from pipelines.song_analysis.records import (
    AlignPlan,
    LineAnswer,
    LinePlan,
    SongRecord,
    SummaryAnswer,
)
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import SONG, SONG_STEP, SongState, SongStepState, SongStepType
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources import alignment, clock
from resources.digest import digest
from resources.errors import ErrorKind, MissingExtra, Rejected, WorkError
from resources.limits.structured_model import Save, StructuredModel
from resources.llm.errors import ModelError
from resources.llm.messages import Answer, Question
from resources.lyric_files.lyrics import Lyrics, WrittenReading
from resources.store.machines import move, move_where
from resources.store.tables import Row
from resources.system import imports

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

# A result is the values of the step's columns.
Columns = Mapping[str, Any]
_Step = StepContext[Columns]

_STEP = analysis_tasks.select().where(tasks.id == sa.bindparam("step"))
# When one of these fails there is no result at all, so the song fails with it.
_ESSENTIAL = (SongStepType.START, SongStepType.ASSEMBLE, SongStepType.VALIDATE)
_ENDED = (SongStepState.SUCCEEDED, SongStepState.FAILED)


def _require_state(song: Row, state: SongState) -> None:
    if song.state != state:
        raise NotRunnable(f"{song.id} is {song.state}, not {state}.")


class SongStepRecord(StepRecord[Columns]):
    """A step that runs while its song is in the state `during`. `row` is set by the claim."""

    row: Row

    def __init__(self, step_id: str, during: SongState, run_id: str) -> None:
        self._id = step_id
        self._during = during
        self._run_id = run_id

    def claim(self, tx: sa.Connection, item: Row) -> bool:
        _require_state(item, self._during)
        step = self.row = tx.execute(_STEP, {"step": self._id}).one()
        if step.state == SongStepState.SUCCEEDED:
            return False
        if step.state == SongStepState.FAILED:
            raise StepFailed(Failure(step.reason, step.message, kind=ErrorKind.REJECTED))
        if step.state != SongStepState.QUEUED:
            move(tx, SONG_STEP, step.id, step.state, SongStepState.QUEUED)
        claim: Columns = {
            "claim_token": self._run_id,
            "started_at": clock.now(),
            "available_at": None,
        }
        move(tx, SONG_STEP, step.id, SongStepState.QUEUED, SongStepState.RUNNING, **claim)
        return True

    def attempts(self, tx: sa.Connection) -> int:
        return int(self.row.attempts)

    def succeed(self, tx: sa.Connection, result: Columns) -> None:
        self._move(tx, SongStepState.SUCCEEDED, **result)

    def wait(
        self, tx: sa.Connection, item: Row, failure: Failure, attempts: int, until: datetime | None
    ) -> None:
        why = failure.columns()
        self._move(tx, SongStepState.RETRY_WAIT, attempts=attempts, available_at=until, **why)

    def fail(self, tx: sa.Connection, item: Row, failure: Failure, attempts: int) -> None:
        if self.row.result is None:
            self._move(tx, SongStepState.FAILED, attempts=attempts, **failure.columns())
        else:
            message = f"Asking again failed, so the earlier answer stays. {failure.message}"
            self._move(tx, SongStepState.SUCCEEDED, reason=REDO_FAILED, message=message)

    def item_failure(self, failure: Failure) -> Failure | None:
        return failure if self.row.type in _ESSENTIAL else None

    def is_current(self, item: Row) -> bool:
        return item.state not in (SongState.QUEUED, SongState.CANCELING, SongState.CANCELED)

    def interrupt(self, tx: sa.Connection, item: Row) -> None:
        lifecycle.interrupt_steps(tx, item, tasks.id == self._id, "interrupted")
        if item.state == SongState.CANCELING:
            lifecycle.finish_cancel(tx, item.id)

    def _move(self, tx: sa.Connection, state: SongStepState, **values: Any) -> None:
        old, token = SongStepState.RUNNING, self._run_id
        move(tx, SONG_STEP, self._id, old, state, token=token, claim_token=None, **values)


class SongRun:
    """The steps of one run. For a song that has succeeded, they only show its stored result."""

    def __init__(self, lease: RunLease, client_for: Callable[[str], "ModelClient"]) -> None:
        self.lease = lease
        self._client_for = client_for
        with lease.home.store.read() as tx:
            self._song = SongRecord.load(tx, lease.item_id)
            self._is_finished = views.status(tx, lease.item).is_finished
        self._questions = Questions(self._song)
        self._model: StructuredModel | None = None
        self._no_client: ModelError | None = None
        self._started = False
        self._lock = threading.Lock()

    def start(self) -> list[str]:
        """Return the keys of the lines without a result. One that has failed shows so again."""
        self._begin()
        with self.lease.home.store.read() as tx:
            missing = sa.and_(lines_of(self._song.id), tasks.state != SongStepState.SUCCEEDED)
            ids = tx.scalars(sa.select(tasks.id).where(missing, ~lifecycle.is_settled()))
            return sorted((each.rpartition("/")[2] for each in ids), key=int)

    def analyse_line(self, key: str) -> None:
        if self._begin():
            with self._model.turn() if self._model else nullcontext():
                self._run(key, SongState.RUNNING, self._analyse_line)

    def summarize(self) -> None:
        if self._begin():
            self._begin_finalizing()
            self._run(SongStepType.SUMMARIZE, SongState.FINALIZING, self._summarize)

    def _begin_finalizing(self) -> None:
        unfinished = sa.exists().where(lines_of(self._song.id), tasks.state.not_in(_ENDED))
        with self.lease.fenced_row() as (tx, job):
            lines_are_left = tx.scalar(sa.select(unfinished))
            if job.state == SongState.RUNNING and not lines_are_left:
                move(tx, SONG, job.id, SongState.RUNNING, SongState.FINALIZING)
        if lines_are_left:
            raise NotRunnable("Some lines are left for a later run.")

    def align(self) -> None:
        """Time the lines from the audio, if that was asked for."""
        with self.lease.home.store.read() as tx:
            is_asked_for = lifecycle.align_step(tx, self._song.id) is not None
        if self._begin() and is_asked_for:
            self._begin_finalizing()  # A re-execution may have skipped the summary.
            self._run(SongStepType.ALIGN, SongState.FINALIZING, self._align)

    def assemble(self) -> None:
        if self._begin():
            self._run(SongStepType.ASSEMBLE, SongState.FINALIZING, self._assemble)
        else:
            self._write_files()

    def validate(self, report: Callable[[SongOutcome], None]) -> None:
        """End the song. `report` gets the outcome, also one that fails it."""
        if self._begin():
            self._run(SongStepType.VALIDATE, SongState.FINALIZING, partial(self._validate, report))
        else:
            report(self._judge_files())

    def _run(self, key: str, during: SongState, work: Callable[[_Step, Row], None]) -> None:
        record = SongStepRecord(step_id(self._song.id, key), during, self.lease.run_id)
        run_step(self.lease, record, lambda step: work(step, record.row))

    def _begin(self) -> bool:
        """Bring the song to `running`, or return False if it is finished.

        Every step calls this, because a re-execution skips the first one.
        """
        with self._lock:
            if self.lease.stopping():
                raise RunStopped
            if self._started or self._is_finished:
                return not self._is_finished
            with self.lease.fenced_row() as (tx, job):
                if job.state == SongState.QUEUED:
                    move(tx, SONG, job.id, SongState.QUEUED, SongState.PLANNING)
            if job.state in (SongState.QUEUED, SongState.PLANNING):
                self._run(SongStepType.START, SongState.PLANNING, self._plan)
            if model := self._song.model:
                try:
                    self._model = StructuredModel(self.lease, self._client_for(model), model)
                except ModelError as error:
                    self._no_client = error
            self._started = True
            return True

    def _plan(self, step: _Step, _row: Row) -> None:
        with self.lease.home.store.read() as tx:
            planned = tx.scalar(sa.select(sa.exists().where(lines_of(self._song.id))))
        plans = [] if planned else _plan_lines(self._song.lyrics, self.lease.stopping)
        with self.lease.fenced_row() as (tx, job):
            self._require_running(job, SongState.PLANNING)
            if plans:
                _queue_lines(tx, self._song, plans)
            step.succeed_in(tx, {})
            move(tx, SONG, job.id, SongState.PLANNING, SongState.RUNNING)

    def _require_running(self, job: Row, state: SongState) -> None:
        _require_state(job, state)
        if self.lease.stopping():
            raise RunStopped

    def _ask(self, step: Row, question: Question[Answer], save: Save[Answer]) -> None:
        """Ask the model. If the step has an earlier answer, even a fatal error fails only it."""
        try:
            if self._model is None:
                assert self._no_client is not None
                raise self._no_client
            self._model.ask(step.id, question, save)
        except ModelError as error:
            is_answered = step.result is not None or (step.correction or {}).get("translation")
            if error.kind is ErrorKind.FATAL and is_answered:
                raise Rejected(error.reason, str(error)) from None
            raise

    def _analyse_line(self, step: _Step, row: Row) -> None:
        def save(tx: sa.Connection, answer: LineAnswer) -> None:
            step.succeed_in(tx, {"result": answer.model_dump(mode="json", exclude_defaults=True)})

        plan = LinePlan.model_validate(row.plan)
        if self._song.model:
            self._ask(row, self._questions.about_line(plan), save)
        else:
            with self.lease.fenced() as tx:
                save(tx, LineAnswer(words=plan.words))

    def _summarize(self, step: _Step, summary: Row) -> None:
        song = self._song
        with self.lease.home.store.read() as tx:
            columns = sa.select(tasks.plan, tasks.result, tasks.correction)
            rows = tx.execute(columns.where(lines_of(song.id))).all()
            rows = sorted(rows, key=lambda row: row.plan["numbers"][0])
            lines = [(row.plan["text"], (row.result or {}).get("translation")) for row in rows]
            asked = (song.target_language, song.model, *song.guidance.for_digest())
            fingerprint = digest(lines, *asked, length=32)
            known = tx.scalar(sa.select(tasks.result).filter_by(fingerprint=fingerprint).limit(1))

        def save(tx: sa.Connection, answer: SummaryAnswer | None) -> None:
            result = answer and answer.model_dump(mode="json")
            step.succeed_in(tx, {"result": result, "fingerprint": answer and fingerprint})

        translated = {row.plan["text"]: _translated(row) for row in rows}
        if song.model is None or known:
            with self.lease.fenced() as tx:
                save(tx, SummaryAnswer.model_validate(known) if known else None)
        elif not any(line.translation for line in translated.values()):
            raise Rejected("no_lines", "There is no translated line to summarize.")
        else:
            imports.prefetch(f"{exports.__name__}.sheet")  # Jinja loads during the wait.
            self._ask(summary, self._questions.about_song(translated), save)

    def _align(self, step: _Step, row: Row) -> None:
        def watch(_share: float) -> None:
            if self.lease.stopping():
                raise RunStopped

        if row.plan is None:
            return step.succeed({})
        audio, settings = AlignPlan.model_validate(row.plan).audio, self.lease.home.settings
        with self.lease.home.store.read() as tx:
            lines = timing.lines_to_align(assembly.assemble(tx, self._song), self._song.lyrics)
        try:
            found = alignment.align(audio, lines, self._song.lyrics.language, settings, watch)
        except MissingExtra as error:
            raise Rejected("missing_extra", str(error)) from None
        except WorkError as error:
            if error.kind is ErrorKind.FATAL and error.reason != DISK_FULL:
                # The analysis is still worth having, so only this step fails.
                raise Rejected(error.reason, str(error)) from None
            raise
        return step.succeed({"result": found.model_dump(mode="json", exclude_defaults=True)})

    def _write_files(self) -> dict[str, str]:
        with self.lease.fenced() as tx:
            song = assembly.assemble(tx, record := SongRecord.load(tx, self._song.id))
        return assembly.write_files(self.lease.home, record, song)

    def _assemble(self, step: _Step, _row: Row) -> None:
        files = self._write_files()
        with self.lease.fenced() as tx:
            tx.execute(analysis_jobs.update().filter_by(id=self._song.id), {"files": files})
            step.succeed_in(tx, {})

    def _validate(self, report: Callable[[SongOutcome], None], step: _Step, _row: Row) -> None:
        outcome = self._judge_files()
        if outcome.reason == "validation_failed":
            report(outcome)
            raise Rejected(outcome.reason, outcome.message or "")
        with self.lease.fenced_row() as (tx, job):
            self._require_running(job, SongState.FINALIZING)
            step.succeed_in(tx, {})
            why = outcome.columns()
            move(tx, SONG, job.id, job.state, outcome.state, token=self.lease.run_id, **why)
        report(outcome)

    def _judge_files(self) -> SongOutcome:
        """Check the file that the user gets, not the rows that it was made from."""
        job_id = self._song.id
        with self.lease.home.store.read() as tx:
            files = tx.scalar(sa.select(analysis_jobs.c.files).where(analysis_jobs.c.id == job_id))
            summary, align = lifecycle.summary_step(tx, job_id), lifecycle.align_step(tx, job_id)
        try:
            song = Song.model_validate_json(Path((files or {})["json"]).read_bytes())
        except (KeyError, OSError, ValueError):
            raise Rejected("validation_failed", "The written result cannot be read back.") from None
        return judge(song, self._song.lyrics, files or {}, summary, align)


def _translated(line: Row) -> Translated:
    typed = (line.correction or {}).get("translation")
    is_fixed = bool(typed or line.plan.get("hint"))
    return Translated(typed or (line.result or {}).get("translation"), is_fixed)


def _plan_lines(lyrics: Lyrics, stopping: Callable[[], bool]) -> list[LinePlan]:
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
        plan = LinePlan(
            numbers=tuple(numbers),
            text=text,
            written=line_readings,
            file_translation=next((s.translation for s in repeats if s.translation), None),
            file_romanization=next((s.romanization for s in repeats if s.romanization), None),
            words=look_up(text, lyrics.language, line_readings),
        )
        plans.append(plan)
    return plans


def _queue_lines(tx: sa.Connection, record: SongRecord, plans: Sequence[LinePlan]) -> None:
    """Create the line tasks. Those that an earlier version answered succeed at once."""
    fingerprints = {plan.key: _fingerprint(record, plan) for plan in plans}
    earlier = _earlier_versions(tx, record, set(fingerprints.values()))
    # Answers from another model or with other guidance are not reused, but corrections are.
    alike = {e.job_id for e in earlier if e.model == record.model}
    alike = {each for each in alike if SongRecord.load(tx, each).guidance == record.guidance}
    results = {e.fingerprint: e.result for e in earlier if e.result and e.job_id in alike}
    corrections = {e.fingerprint: e.correction for e in earlier if e.correction is not None}
    old_results, old_corrections = rereading.take_over(tx, record, plans)
    for key, fingerprint in fingerprints.items():
        results.setdefault(fingerprint, old_results.get(key))
        corrections.setdefault(fingerprint, old_corrections.get(key))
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
    running = SongStepState.RUNNING
    if move_where(tx, SONG_STEP, answered, SongStepState.QUEUED, running):
        move_where(tx, SONG_STEP, answered, running, SongStepState.SUCCEEDED, reason="reused")


def _fingerprint(record: SongRecord, plan: LinePlan) -> str:
    return digest(
        plan.text,
        [(each.start, each.end, each.reading) for each in plan.written],
        plan.file_translation,
        record.indexed_glossary.entries_in(plan.text),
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
