"""The five steps of a song, as one run does them."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.core import views
from pipelines.core.run_lease import NotRunnable, RunLease, RunStopped
from pipelines.core.steps import StepContext, fail_item, run_step
from pipelines.song_analysis import assembly, exports, planning, validation
from pipelines.song_analysis.lifecycle import lines_of, step_id, tasks
from pipelines.song_analysis.questions import Questions
from pipelines.song_analysis.records import LineAnswer, LinePlan, SongRecord, SummaryAnswer
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import SONG, SongState, SongStepState, SongStepType
from pipelines.song_analysis.step_record import Columns, SongStepRecord, require_state
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from pipelines.song_analysis.validation import CheckOutcome, name_lines
from resources.digest import digest
from resources.errors import Rejected
from resources.limits.structured_model import StructuredModel
from resources.llm.errors import ModelError
from resources.store.machines import move
from resources.store.tables import Row
from resources.system import imports

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

_ENDED = (SongStepState.SUCCEEDED, SongStepState.FAILED)
# These load pandas and Jinja, which fits into the wait for the summary.
_EXPORTERS = [f"{exports.__name__}.{name}" for name in ("vocabulary", "sheet")]


@dataclass(frozen=True)
class SongOutcome:
    song: Song
    findings: list[CheckOutcome]
    files: dict[str, str]
    state: SongState
    reason: str | None = None
    message: str | None = None


_Step = StepContext[Columns]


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
        self._started = False
        self._lock = threading.Lock()

    def start(self) -> list[str]:
        """Return the keys of the lines without a result. One that has failed shows so again."""
        self._begin()
        with self.lease.home.store.read() as tx:
            missing = sa.and_(lines_of(self._song.id), tasks.state != SongStepState.SUCCEEDED)
            ids = tx.scalars(sa.select(tasks.id).where(missing))
            return sorted((each.rpartition("/")[2] for each in ids), key=int)

    def analyse_line(self, key: str) -> None:
        if self._begin():
            with self._model.turn() if self._model else nullcontext():
                self._run(key, SongState.RUNNING, self._analyse_line)

    def summarize(self) -> None:
        if not self._begin():
            return
        unfinished = sa.exists().where(lines_of(self._song.id), tasks.state.not_in(_ENDED))
        with self.lease.fenced_row() as (tx, job):
            lines_are_left = tx.scalar(sa.select(unfinished))
            if job.state == SongState.RUNNING and not lines_are_left:
                move(tx, SONG, job.id, SongState.RUNNING, SongState.FINALIZING)
        if lines_are_left:
            raise NotRunnable("Some lines are left for a later run.")
        self._run(SongStepType.SUMMARIZE, SongState.FINALIZING, self._summarize)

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
                    fail_item(self.lease, error)
            self._started = True
            return True

    def _plan(self, step: _Step, _row: Row) -> None:
        with self.lease.home.store.read() as tx:
            planned = planning.is_planned(tx, self._song.id)
        plans = [] if planned else planning.plan_lines(self._song.lyrics, self.lease.stopping)
        with self.lease.fenced_row() as (tx, job):
            self._require_running(job, SongState.PLANNING)
            if plans:
                planning.queue_lines(tx, self._song, plans)
            step.succeed_in(tx, {})
            move(tx, SONG, job.id, SongState.PLANNING, SongState.RUNNING)

    def _require_running(self, job: Row, state: SongState) -> None:
        require_state(job, state)
        if self.lease.stopping():
            raise RunStopped

    def _analyse_line(self, step: _Step, row: Row) -> None:
        def save(tx: sa.Connection, answer: LineAnswer) -> None:
            step.succeed_in(tx, {"result": answer.model_dump(mode="json", exclude_defaults=True)})

        plan = LinePlan.model_validate(row.plan)
        if self._model:
            self._model.ask(row.id, self._questions.about_line(plan), save)
        else:
            with self.lease.fenced() as tx:
                save(tx, LineAnswer(words=plan.words))

    def _summarize(self, step: _Step, summary: Row) -> None:
        order = self._song
        with self.lease.home.store.read() as tx:
            rows = tx.execute(sa.select(tasks.plan, tasks.result).where(lines_of(order.id))).all()
            rows = sorted(rows, key=lambda row: row.plan["numbers"][0])
            lines = [(row.plan["text"], (row.result or {}).get("translation")) for row in rows]
            fingerprint = digest(lines, order.target_language, order.model, length=32)
            known = tx.scalar(
                sa.select(tasks.result).where(tasks.fingerprint == fingerprint).limit(1)
            )

        def save(tx: sa.Connection, answer: SummaryAnswer | None) -> None:
            result = answer and answer.model_dump(mode="json")
            step.succeed_in(tx, {"result": result, "fingerprint": answer and fingerprint})

        if self._model is None or known:
            with self.lease.fenced() as tx:
                save(tx, SummaryAnswer.model_validate(known) if known else None)
        elif not any(translation for _, translation in lines):
            raise Rejected("no_lines", "There is no translated line to summarize.")
        else:
            imports.prefetch(*_EXPORTERS)
            self._model.ask(summary.id, self._questions.about_song(lines), save)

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
            action = outcome.reason and "`backline retry {id}` asks again for what is missing."
            why = {"reason": outcome.reason, "message": outcome.message, "next_action": action}
            move(tx, SONG, job.id, job.state, outcome.state, token=self.lease.run_id, **why)
        report(outcome)

    def _judge_files(self) -> SongOutcome:
        """Check the file that the user gets, not the rows that it was made from."""
        job_id = self._song.id
        with self.lease.home.store.read() as tx:
            files = tx.scalar(sa.select(analysis_jobs.c.files).where(analysis_jobs.c.id == job_id))
            summary = tx.execute(
                analysis_tasks.select().where(tasks.id == step_id(job_id, SongStepType.SUMMARIZE))
            ).one()
        try:
            song = Song.model_validate_json(Path((files or {})["json"]).read_bytes())
        except (KeyError, OSError, ValueError):
            raise Rejected("validation_failed", "The written result cannot be read back.") from None
        return _judge(song, validation.validate(song, self._song.lyrics), files or {}, summary)


def _judge(
    song: Song, findings: list[CheckOutcome], files: dict[str, str], summary: Row
) -> SongOutcome:
    failed = [line for line in song.lines if line.state != SongStepState.SUCCEEDED]
    if wrong := next((finding for finding in findings if finding.is_fatal), None):
        message = f"The result fails the check {wrong.check} at {name_lines(wrong.lines)}."
        return SongOutcome(song, findings, files, SongState.FAILED, "validation_failed", message)
    if len(failed) == len(song.lines):
        message = f"Every line failed. {failed[0].message}"
        return SongOutcome(song, findings, files, SongState.FAILED, "all_lines_failed", message)
    if failed:
        which = name_lines([line.number for line in failed]).capitalize()
        message = f"{which} of {len(song.lines)} failed. {failed[0].message}"
        return SongOutcome(song, findings, files, SongState.PARTIAL, "lines_failed", message)
    if summary.state != SongStepState.SUCCEEDED:
        message = f"The summary failed. {summary.message}"
        return SongOutcome(song, findings, files, SongState.PARTIAL, "summary_failed", message)
    return SongOutcome(song, findings, files, SongState.SUCCEEDED)
