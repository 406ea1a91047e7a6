"""How the steps of tasks and bugs, and their agents' conversations, are stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org.agents.protocol import Agent, Answer, Assignment
from pipelines.agent_org.tables import agent_journals
from pipelines.core.errors import Failure
from pipelines.core.run_lease import RunLease
from pipelines.core.steps import StepRecord, run_step
from resources.errors import ErrorKind
from resources.store.database import Store, upsert
from resources.store.tables import Row


@dataclass(frozen=True)
class TaskStepRecord(StepRecord[None]):
    """A step, or a conversation within one. Its work stores the result; this stores its attempts.

    `on_rejected` records a failure of the work itself. Any other failure blocks the item, so that
    `resume` continues where it stopped.
    """

    id: str
    on_rejected: Callable[[sa.Connection, Failure], None] = lambda tx, failure: None

    def claim(self, tx: sa.Connection, item: Row) -> bool:
        return True

    def attempts(self, tx: sa.Connection) -> int:
        return tx.scalar(sa.select(agent_journals.c.failures).filter_by(id=self.id)) or 0

    def succeed(self, tx: sa.Connection, result: None) -> None:
        self._set_attempts(tx, 0)

    def wait(
        self, tx: sa.Connection, item: Row, failure: Failure, attempts: int, until: datetime | None
    ) -> None:
        self._set_attempts(tx, attempts)

    def fail(self, tx: sa.Connection, item: Row, failure: Failure, attempts: int) -> None:
        self._set_attempts(tx, 0)
        if failure.kind is ErrorKind.REJECTED:
            self.on_rejected(tx, failure)

    def item_failure(self, failure: Failure) -> Failure | None:
        return None if failure.kind is ErrorKind.REJECTED else failure

    def _set_attempts(self, tx: sa.Connection, attempts: int) -> None:
        upsert(tx, agent_journals, {"id": self.id, "failures": attempts})


@dataclass(frozen=True)
class StoredJournal:
    """A conversation's checkpoint. It shares its row with the conversation's `TaskStepRecord`."""

    store: Store
    id: str

    def load(self) -> Mapping[str, Any] | None:
        with self.store.read() as tx:
            return tx.scalar(sa.select(agent_journals.c.checkpoint).filter_by(id=self.id)) or None

    def save(self, tx: sa.Connection, checkpoint: Mapping[str, Any], *, answered: bool) -> None:
        row = {"id": self.id, "checkpoint": checkpoint}
        upsert(tx, agent_journals, row | {"failures": 0} if answered else row)


def run_agent(lease: RunLease, agent: Agent, assignment: Assignment[Answer]) -> Answer:
    """Return an agent's answer. Each conversation is a step with attempts of its own."""
    journal = StoredJournal(lease.home.store, assignment.subject)
    answer = run_step(lease, TaskStepRecord(journal.id), lambda _: agent.work(assignment, journal))
    assert answer is not None
    return answer
