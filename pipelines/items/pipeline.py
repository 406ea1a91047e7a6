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


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The functions get a transaction and the item's row, already locked."""

    kind: str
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
    take_up: Callable[[sa.Connection, Row, bool], bool]
    # The item's run is over; put back whatever it left in progress.
    recover: Callable[[sa.Connection, Row], None]
    # End the item, with a reason and a message.
    fail: Callable[[sa.Connection, Row, str, str], None]
    details: Callable[[sa.Connection, str], Mapping[str, Any]]
    progress: Callable[[sa.Connection, Collection[str]], Progress | None]
    # The steps that succeeded since then: step, started_at, ended_at.
    step_times: Callable[[datetime], sa.Select[str, datetime, datetime]]
    # A wait of the pipeline's own, besides those for budgets and quotas.
    hold: Callable[[sa.Connection, str], Hold | None] = lambda tx, item_id: None
    exit_codes_by_reason: Mapping[str, int] = field(default_factory=dict)

    @property
    def table(self) -> sa.Table:
        return self.machines[0].table


@dataclass(frozen=True)
class Item:
    pipeline: Pipeline
    id: str


def find(tx: sa.Connection, pipelines: Sequence[Pipeline], typed: str) -> Item:
    """The item with this id. The start of an id will do, with or without its kind."""
    start = typed.strip().lower()
    found = []
    if start and start.isascii() and start.isprintable():
        for pipeline in pipelines:
            ids = pipeline.table.c.id
            spellings = (start, f"{pipeline.kind}-{start}")
            matches = sa.or_(*(ids.startswith(each, autoescape=True) for each in spellings))
            found += [
                Item(pipeline, id_) for id_ in tx.scalars(sa.select(ids).where(matches).limit(3))
            ]
    if not found:
        raise Refused(f"No item has the id {typed!r}. `backline list` shows them all.")
    if len(found) > 1:
        raise Refused(f"{typed!r} could be {found[0].id} or {found[1].id}. Type more of the id.")
    return found[0]
