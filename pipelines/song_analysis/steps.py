"""The five steps of a song, as one run does them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.core.run_lease import RunLease
from pipelines.core.steps import RunStopped, StepFailed
from pipelines.song_analysis import assembly, exports, planning, validation
from pipelines.song_analysis.lifecycle import lines_of, task_id, tasks
from pipelines.song_analysis.questions import Questions
from pipelines.song_analysis.records import LineAnswer, LinePlan, SongRecord, SummaryAnswer
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import SONG, SongState, SongStepState, SongStepType
from pipelines.song_analysis.step_record import TaskRunner
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from pipelines.song_analysis.validation import CheckOutcome, name_lines
from resources.digest import digest
from resources.limits.structured_model import StructuredModel
from resources.llm.errors import ModelError
from resources.runtime.control import StopReason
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


class SongRun:
    """Shared by the steps of one run. Each method raises what `TaskRunner.run` does."""

    def __init__(self, lease: RunLease, client_for: Callable[[str], "ModelClient"]) -> None:
        self.lease = lease
        self._tasks = TaskRunner(lease)
        self._client_for = client_for
        with lease.home.store.read() as tx:
            self._order = SongRecord.load(tx, lease.item_id)
        self._questions = Questions(self._order)
        self._asker: StructuredModel | None = None
        self._begun = False
        self._lock = threading.Lock()

    def start(self) -> list[str]:
        """Return the keys of the lines without a result. One that has failed shows so again."""
        self._begin()
        with self.lease.home.store.read() as tx:
            missing = sa.and_(lines_of(self._order.id), tasks.state != SongStepState.SUCCEEDED)
            ids = tx.scalars(sa.select(tasks.id).where(missing))
            return sorted((each.rpartition("/")[2] for each in ids), key=int)

    def analyse_line(self, key: str) -> None:
        self._begin()
        if self._asker is None:
            return self._tasks.run(key, SongState.RUNNING, self._look_up_line)
        with self.lease.stopping_on_errors(), self._asker.turn():
            return self._tasks.run(key, SongState.RUNNING, self._ask_about_line)

    def summarize(self) -> None:
        self._begin()
        unfinished = sa.exists().where(lines_of(self._order.id), tasks.state.not_in(_ENDED))
        with self.lease.stopping_on_errors(), self.lease.fenced_row() as (tx, job):
            if tx.scalar(sa.select(unfinished)):
                self.lease.control.end(StopReason.STALLED, "Some lines are left for a later run.")
            elif job.state == SongState.RUNNING:
                move(tx, SONG, job.id, SongState.RUNNING, SongState.FINALIZING)
        self._tasks.run(SongStepType.SUMMARIZE, SongState.FINALIZING, self._summarize)

    def assemble(self) -> None:
        self._begin()
        self._tasks.run(SongStepType.ASSEMBLE, SongState.FINALIZING, self._assemble)

    def validate(self, report: Callable[[SongOutcome], None]) -> None:
        """`report` gets the verdict, also when it fails the job."""
        self._begin()
        self._tasks.run(
            SongStepType.VALIDATE, SongState.FINALIZING, lambda task: self._validate(task, report)
        )

    def _begin(self) -> None:
        """Bring the job to `running`. A re-execution skips the first op, so every step asks."""
        with self._lock, self.lease.stopping_on_errors():
            if self.lease.stopping():
                raise RunStopped
            if self._begun:
                return
            with self.lease.fenced_row() as (tx, job):
                if job.state == SongState.QUEUED:
                    move(tx, SONG, job.id, SongState.QUEUED, SongState.PLANNING)
            if job.state in (SongState.QUEUED, SongState.PLANNING):
                self._tasks.run(SongStepType.START, SongState.PLANNING, self._plan)
            if model := self._order.model:
                try:
                    self._asker = StructuredModel(self.lease, self._client_for(model), model)
                except ModelError as error:
                    self._tasks.fail_job(error)
            self._begun = True

    def _plan(self, task: Row) -> None:
        with self.lease.home.store.read() as tx:
            planned = planning.is_planned(tx, self._order.id)
        plans = [] if planned else planning.plan_lines(self._order.lyrics, self.lease.stopping)
        with self.lease.fenced_row() as (tx, job):
            self._tasks.expect(job, SongState.PLANNING)
            if plans:
                planning.queue_lines(tx, self._order, plans)
            self._tasks.succeed(tx, task)
            move(tx, SONG, job.id, SongState.PLANNING, SongState.RUNNING)

    def _look_up_line(self, task: Row) -> None:
        with self.lease.fenced() as tx:
            self._keep_line(tx, task, LineAnswer(words=LinePlan.model_validate(task.plan).words))

    def _ask_about_line(self, task: Row) -> None:
        assert self._asker is not None
        question = self._questions.about_line(LinePlan.model_validate(task.plan))
        self._asker.ask(task.id, question, lambda tx, answer: self._keep_line(tx, task, answer))

    def _keep_line(self, tx: sa.Connection, task: Row, answer: LineAnswer) -> None:
        self._tasks.succeed(tx, task, result=answer.model_dump(mode="json", exclude_defaults=True))

    def _summarize(self, task: Row) -> None:
        order = self._order
        with self.lease.home.store.read() as tx:
            rows = tx.execute(sa.select(tasks.plan, tasks.result).where(lines_of(order.id))).all()
            rows = sorted(rows, key=lambda row: row.plan["numbers"][0])
            lines = [(row.plan["text"], (row.result or {}).get("translation")) for row in rows]
            fingerprint = digest(lines, order.target_language, order.model, length=32)
            known = tx.scalar(
                sa.select(tasks.result).where(tasks.fingerprint == fingerprint).limit(1)
            )

        def keep(tx: sa.Connection, answer: SummaryAnswer | None) -> None:
            result = answer and answer.model_dump(mode="json")
            self._tasks.succeed(tx, task, result=result, fingerprint=answer and fingerprint)

        if self._asker is None or known:
            with self.lease.fenced() as tx:
                keep(tx, SummaryAnswer.model_validate(known) if known else None)
        elif not any(translation for _, translation in lines):
            raise StepFailed("no_lines", "There is no translated line to summarize.")
        else:
            imports.prefetch(*_EXPORTERS)
            self._asker.ask(task.id, self._questions.about_song(lines), keep)

    def _assemble(self, task: Row) -> None:
        with self.lease.fenced() as tx:
            song = assembly.assemble(tx, order := SongRecord.load(tx, self._order.id))
        files = assembly.write_files(self.lease.home, order, song)
        with self.lease.fenced() as tx:
            tx.execute(
                analysis_jobs.update().where(analysis_jobs.c.id == song.id), {"files": files}
            )
            self._tasks.succeed(tx, task)

    def _validate(self, task: Row, report: Callable[[SongOutcome], None]) -> None:
        """Judge the file that the user gets, not the rows that it was made from."""
        job_id = self._order.id
        with self.lease.home.store.read() as tx:
            files = tx.scalar(sa.select(analysis_jobs.c.files).where(analysis_jobs.c.id == job_id))
            summary = tx.execute(
                analysis_tasks.select().where(tasks.id == task_id(job_id, SongStepType.SUMMARIZE))
            ).one()
        try:
            song = Song.model_validate_json(Path((files or {})["json"]).read_bytes())
        except (KeyError, OSError, ValueError):
            raise StepFailed(
                "validation_failed", "The written result cannot be read back."
            ) from None
        verdict = _judge(song, validation.validate(song, self._order.lyrics), files or {}, summary)
        if verdict.reason == "validation_failed":
            report(verdict)
            raise StepFailed(verdict.reason, verdict.message or "")
        with self.lease.fenced_row() as (tx, job):
            self._tasks.expect(job, SongState.FINALIZING)
            self._tasks.succeed(tx, task)
            said = {"reason": verdict.reason, "message": verdict.message}
            move(tx, SONG, job_id, job.state, verdict.state, token=self.lease.run_id, **said)
        report(verdict)


def _judge(
    song: Song, findings: list[CheckOutcome], files: dict[str, str], summary: Row
) -> SongOutcome:
    failed = [line for line in song.lines if line.state != SongStepState.SUCCEEDED]
    retry = f"`backline retry {song.id}` asks again for what is missing."
    if wrong := next((finding for finding in findings if finding.is_fatal), None):
        message = f"The result fails the check {wrong.check} at {name_lines(wrong.lines)}."
        return SongOutcome(song, findings, files, SongState.FAILED, "validation_failed", message)
    if len(failed) == len(song.lines):
        message = f"Every line failed. {failed[0].message} {retry}"
        return SongOutcome(song, findings, files, SongState.FAILED, "all_lines_failed", message)
    if failed:
        which = name_lines([line.number for line in failed]).capitalize()
        message = f"{which} of {len(song.lines)} failed. {failed[0].message} {retry}"
        return SongOutcome(song, findings, files, SongState.PARTIAL, "lines_failed", message)
    if summary.state != SongStepState.SUCCEEDED:
        message = f"The summary failed. {summary.message} {retry}"
        return SongOutcome(song, findings, files, SongState.PARTIAL, "summary_failed", message)
    return SongOutcome(song, findings, files, SongState.SUCCEEDED)
