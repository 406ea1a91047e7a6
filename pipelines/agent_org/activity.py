"""The log of what each agent reads, runs and says, and of the tests that Backline runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

import sqlalchemy as sa

from pipelines.agent_org.agents.protocol import Verb
from pipelines.agent_org.tables import agent_activity
from pipelines.core.run_lease import RunLease
from resources import clock
from resources.frozen import Frozen
from resources.text import clipped, storable

_MAX_CHARACTERS = 2000
_step_log: ContextVar[Callable[[str], None]] = ContextVar("step_log", default=lambda line: None)
entries = agent_activity.c


class Entry(Frozen):
    id: int
    at: datetime
    agent: str
    verb: str
    text: str

    def __str__(self) -> str:
        return _line(self.agent, self.verb, self.text)


def _line(agent: str, verb: str, text: str) -> str:
    return f"{agent} {verb}: {text}".replace("\n", "\n    ")


@contextmanager
def echoed_to(step_log: Callable[[str], None]) -> Iterator[None]:
    """Also send this thread's entries to a step's log."""
    token = _step_log.set(step_log)
    try:
        yield
    finally:
        _step_log.reset(token)


def record(lease: RunLease, agent: str, verb: Verb, text: str) -> None:
    if text := clipped(storable(text).strip(), _MAX_CHARACTERS):
        row = {"item_id": lease.item_id, "at": clock.now(), "agent": agent, "verb": verb}
        with lease.fenced() as tx:
            tx.execute(agent_activity.insert(), row | {"text": text})
        _step_log.get()(_line(agent, verb, text))


def since(tx: sa.Connection, item_id: str, last_id: int = 0) -> list[Entry]:
    query = agent_activity.select().where(entries.item_id == item_id, entries.id > last_id)
    return [Entry.model_validate(row._asdict()) for row in tx.execute(query.order_by(entries.id))]


def latest(
    tx: sa.Connection, item_id: str, count: int, *where: sa.ColumnElement[bool]
) -> list[Entry]:
    """Return the newest entries, newest first."""
    query = agent_activity.select().where(entries.item_id == item_id, *where)
    rows = tx.execute(query.order_by(entries.id.desc()).limit(count))
    return [Entry.model_validate(row._asdict()) for row in rows]


def last_words(tx: sa.Connection, item_id: str) -> Entry | None:
    """Return the last thing that an agent at work on the task said. Judges have their votes."""
    spoken = entries.verb.in_((Verb.SAYS, Verb.ANSWERS)), ~entries.agent.startswith("Judge")
    return next(iter(latest(tx, item_id, 1, *spoken)), None)
