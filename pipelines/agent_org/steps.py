"""Where agents keep their checkpoints, and how a passing error is tried again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org.agents.protocol import Agent, Answer, Assignment, NeedsPerson
from pipelines.agent_org.tables import agent_journals
from pipelines.core.run_lease import RunLease
from pipelines.core.steps import RetryStep
from resources.backoff import backoff
from resources.llm.errors import ErrorKind, ModelError
from resources.store.database import Store, upsert


@dataclass(frozen=True)
class StoredJournal:
    store: Store
    id: str

    def load(self) -> Mapping[str, Any] | None:
        with self.store.read() as tx:
            return self._checkpoint(tx)

    def save(self, tx: sa.Connection, checkpoint: Mapping[str, Any]) -> None:
        if checkpoint != self._checkpoint(tx):
            self.write(tx, checkpoint=checkpoint, failures=0)

    def _checkpoint(self, tx: sa.Connection) -> Mapping[str, Any] | None:
        kept = tx.scalar(sa.select(agent_journals.c.checkpoint).filter_by(id=self.id))
        return dict(kept) if kept else None

    def write(self, tx: sa.Connection, **values: Any) -> None:
        upsert(tx, agent_journals, {"id": self.id, **values})


def run_agent(lease: RunLease, agent: Agent, assignment: Assignment[Answer]) -> Answer:
    """A provider that stays down blocks the task, which keeps the conversation for `resume`."""
    journal = StoredJournal(lease.home.store, assignment.subject)
    try:
        return agent.work(assignment, journal)
    except ModelError as error:
        if error.kind not in (ErrorKind.TRANSIENT, ErrorKind.RATE_LIMIT):
            raise
        settings = lease.home.settings
        with lease.fenced() as tx:
            before = tx.scalar(sa.select(agent_journals.c.failures).filter_by(id=journal.id))
            failures = (before or 0) + (error.kind is ErrorKind.TRANSIENT)
            gives_up = failures >= settings.max_attempts
            journal.write(tx, failures=0 if gives_up else failures)
        if gives_up:
            raise NeedsPerson(error.reason, str(error)) from None
        wait = backoff(max(failures, 1), settings.retry_seconds, error.wait)
        raise RetryStep(wait, str(error)) from None
