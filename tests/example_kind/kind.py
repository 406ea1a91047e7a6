"""The haiku kind: its states, and how its items move."""

from enum import StrEnum, auto

import sqlalchemy as sa

from pipelines.core.errors import RETRY_ACTION, Failure
from pipelines.core.kind import Kind, Lifecycle, Runs
from resources.store.machines import Machine, move
from tests.example_kind.tables import haikus


class HaikuState(StrEnum):
    QUEUED = auto()
    WRITTEN = auto()
    FAILED = auto()
    CANCELED = auto()


HAIKU = Machine(
    "haiku",
    haikus,
    HaikuState.QUEUED,
    {
        (HaikuState.QUEUED, HaikuState.WRITTEN): "the poem is saved",
        (HaikuState.QUEUED, HaikuState.FAILED): "the step fails",
        (HaikuState.QUEUED, HaikuState.CANCELED): "cancel",
        (HaikuState.CANCELED, HaikuState.WRITTEN): "a paid reply arrives after the cancel",
        (HaikuState.FAILED, HaikuState.QUEUED): "retry",
        (HaikuState.CANCELED, HaikuState.QUEUED): "retry",
    },
)


def retry(tx, row, request):
    if can_retry := row.state in (HaikuState.FAILED, HaikuState.CANCELED):
        move(tx, HAIKU, row.id, row.state, HaikuState.QUEUED, attempts=0)
    return can_retry


def cancel(tx, row):
    move(tx, HAIKU, row.id, row.state, HaikuState.CANCELED, reason="canceled")


def fail(tx, row, failure: Failure):
    move(tx, HAIKU, row.id, row.state, HaikuState.FAILED, **failure.columns(RETRY_ACTION))


def details(tx, haiku_id):
    return {"poem": tx.scalar(sa.select(haikus.c.poem).filter_by(id=haiku_id))}


HAIKUS = Kind(
    name="haiku",
    machine=HAIKU,
    active=frozenset({HaikuState.QUEUED}),
    exit_codes={HaikuState.WRITTEN: 0, HaikuState.FAILED: 1, HaikuState.CANCELED: 130},
    lifecycle=Lifecycle(lambda: haikus.c.state == HaikuState.QUEUED, retry, cancel, fail, details),
    runs=Runs(job="write_haiku", slots=2),
)
KINDS = [HAIKUS]
