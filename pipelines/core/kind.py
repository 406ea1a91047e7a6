"""What a pipeline provides so that the shared commands and sensors can serve its items."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from resources.errors import Refused
from resources.limits.holds import Hold
from resources.store.machines import Machine
from resources.store.tables import Row


@dataclass(frozen=True)
class Progress:
    share: float
    text: str


@dataclass(frozen=True)
class RetryRequest:
    """What a person says on resuming. `cause` settles a vote on a root cause."""

    note: str | None = None
    cause: str | None = None


@dataclass(frozen=True, eq=False)
class Kind:
    """The functions get a transaction and the item's row, already locked."""

    name: str
    # Empty for items that no Dagster run works on.
    job_name: str
    partitions_name: str
    # In one foreground command.
    runs_at_once: int
    # The item's own machine comes first.
    machines: tuple[Machine, ...]
    active: frozenset[str]
    exit_codes: Mapping[str, int]
    # Which items have something to do now, limits aside.
    ready: Callable[[], sa.ColumnElement[bool]]
    cancel: Callable[[sa.Connection, Row], None]
    # A person's retry, of a finished item too if the flag is set. True if it made work due.
    retry: Callable[[sa.Connection, Row, bool], bool]
    # End the item, with a reason and a message.
    fail: Callable[[sa.Connection, Row, str, str], None]
    details: Callable[[sa.Connection, str], Mapping[str, Any]]
    progress: Callable[[sa.Connection, Collection[str]], Progress | None]
    # The steps that succeeded since then: step, started_at, ended_at.
    step_times: Callable[[datetime], sa.Select[str, datetime, datetime]]
    # The item's run is over; put back whatever it left in progress.
    recover: Callable[[sa.Connection, Row], None] = lambda tx, row: None
    # A wait of the pipeline's own, besides those for budgets and quotas.
    hold: Callable[[sa.Connection, str], Hold | None] = lambda tx, item_id: None
    exit_codes_by_reason: Mapping[str, int] = field(default_factory=dict)
    # For items that go through several jobs, of which `job_name` is the first: the one due now.
    next_job: sa.ColumnElement[str] | None = None
    # Whether another run follows a failed one without a person asking.
    retries_failed_runs: bool = False
    # How many items may leave their first state now. None is any number.
    free_slots: Callable[[sa.Connection], int | None] = lambda tx: None
    # Rows that are only part of another item are shown by their id alone.
    listed: sa.ColumnElement[bool] = field(default_factory=sa.true)
    # Called before `take_up`.
    hear: Callable[[sa.Connection, Row, RetryRequest], None] | None = None
    # A quota wait has timed out, for a machine that has a state for that.
    block: Callable[[sa.Connection, Row, Hold], None] = lambda tx, row, hold: None

    @property
    def table(self) -> sa.Table:
        return self.machines[0].table


@dataclass(frozen=True)
class Item:
    kind: Kind
    id: str


def find(tx: sa.Connection, kinds: Sequence[Kind], typed: str) -> Item:
    """The item with this id. The start of an id will do, with or without its kind."""
    start = typed.strip().lower()
    found = []
    if start and start.isascii() and start.isprintable():
        for kind in kinds:
            ids = kind.table.c.id
            spellings = (start, f"{kind.name}-{start}")
            matches = sa.or_(*(ids.startswith(each, autoescape=True) for each in spellings))
            found += [Item(kind, id_) for id_ in tx.scalars(sa.select(ids).where(matches).limit(3))]
    if not found:
        raise Refused(f"No item has the id {typed!r}. `backline list` shows them all.")
    if len(found) > 1:
        raise Refused(f"{typed!r} could be {found[0].id} or {found[1].id}. Type more of the id.")
    return found[0]
