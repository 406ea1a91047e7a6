"""How one step of a song is stored."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pipelines.core.errors import Failure
from pipelines.core.run_lease import NotRunnable
from pipelines.core.steps import StepFailed, StepRecord
from pipelines.song_analysis import lifecycle
from pipelines.song_analysis.lifecycle import tasks
from pipelines.song_analysis.states import SONG_STEP, SongState, SongStepState, SongStepType
from pipelines.song_analysis.tables import analysis_tasks
from resources import clock
from resources.errors import ErrorKind
from resources.store.machines import move
from resources.store.tables import Row

# A result is the values of the step's columns.
Columns = Mapping[str, Any]

_STEP = analysis_tasks.select().where(tasks.id == sa.bindparam("step"))
# When one of these fails there is no result at all, so the song fails with it.
_ESSENTIAL = (SongStepType.START, SongStepType.ASSEMBLE, SongStepType.VALIDATE)


def require_state(song: Row, state: SongState) -> None:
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
        require_state(item, self._during)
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
        self._move(
            tx, SongStepState.RETRY_WAIT, attempts=attempts, available_at=until, **failure.columns()
        )

    def fail(self, tx: sa.Connection, item: Row, failure: Failure, attempts: int) -> None:
        self._move(tx, SongStepState.FAILED, attempts=attempts, **failure.columns())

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
