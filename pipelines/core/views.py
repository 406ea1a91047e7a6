"""Items as people and programs see them: the fields of `--json`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

import sqlalchemy as sa

from pipelines.core.kind import Item, Kind
from pipelines.core.scheduling import delay_of, is_delayed
from pipelines.core.tables import dismissals
from resources.errors import ItemDeleted
from resources.limits import holds, ledger
from resources.limits.holds import Hold
from resources.store import leases as lease_rules
from resources.store.leases import WorkerStatus
from resources.store.machines import full_message
from resources.store.tables import Row, events, leases

WAITING_EXIT_CODE = 3
NEEDS_PERSON_CODES = (1, WAITING_EXIT_CODE)
BUDGET_EXCEEDED = "budget_exceeded"


class PlainStatus(StrEnum):
    """What an item's state means to a person, in the same terms for every kind."""

    QUEUED = auto()
    WORKING = auto()
    WAITING = auto()  # It continues by itself.
    WAITING_FOR_BUDGET = auto()
    NEEDS_YOU = auto()
    DONE = auto()
    CANCELED = auto()
    ENDED = auto()  # Without its whole result, and nothing is asked of anyone.


@dataclass(frozen=True)
class Status:
    """An item's current state. While it waits, `reason` and `summary` are those of its hold."""

    item: Item
    title: str
    state: str
    reason: str | None
    summary: str | None
    next_action: str | None
    files: Mapping[str, str]
    created_at: datetime
    updated_at: datetime
    run_id: str | None
    hold: Hold | None
    is_ready: bool
    # It needs a person, who has chosen not to be reminded of that.
    is_dismissed: bool = False

    @property
    def message(self) -> str | None:
        return full_message(self.summary, self.next_action, self.item.id)

    @property
    def is_finished(self) -> bool:
        """True if it has succeeded and has nothing left to do."""
        return self.exit_code == 0 and not self.is_unfinished

    @property
    def is_active(self) -> bool:
        return self.state in self.item.kind.active

    @property
    def is_running(self) -> bool:
        """True if a run holds it, and that run's worker is alive."""
        return self.run_id is not None and self.reason != "worker_lost"

    @property
    def is_unfinished(self) -> bool:
        """True if work is left. An ended item may have a step left that cannot change its state."""
        return self.is_active or self.is_ready or self.hold is not None

    @property
    def exit_code(self) -> int:
        kind = self.item.kind
        by_state = kind.exit_codes.get(self.state, WAITING_EXIT_CODE)
        return kind.exit_codes_by_reason.get(self.reason or "", by_state)

    @property
    def needs_person(self) -> bool:
        if self.hold is not None:
            return self.hold.until is None and (self.exit_code != 0 or not self.is_active)
        can_be_retried = self.item.kind.runs is not None
        return can_be_retried and not self.is_active and self.exit_code in NEEDS_PERSON_CODES

    @property
    def needs_attention(self) -> bool:
        """True if it needs a person, and nobody has dismissed it."""
        return self.needs_person and not self.is_dismissed

    @property
    def has_failed(self) -> bool:
        """True if it has ended without its whole result, and nobody canceled or dismissed it."""
        return self.needs_attention and not self.is_active

    @property
    def plain(self) -> PlainStatus:
        if self.needs_person and self.is_dismissed:
            return PlainStatus.ENDED
        if self.hold and self.reason == BUDGET_EXCEEDED:
            return PlainStatus.WAITING_FOR_BUDGET
        if self.needs_person:
            return PlainStatus.NEEDS_YOU
        if self.hold and self.hold.until is None:  # It stopped where it was asked to.
            return PlainStatus.ENDED
        if self.hold or self.reason == "worker_lost":
            return PlainStatus.WAITING
        if self.is_unfinished:
            has_begun = self.run_id if self.item.kind.runs else self.state != "queued"
            return PlainStatus.WORKING if has_begun else PlainStatus.QUEUED
        if self.reason == "canceled":
            return PlainStatus.CANCELED
        return PlainStatus.DONE if self.exit_code == 0 else PlainStatus.ENDED


def states_that_need_a_person(kind: Kind) -> list[str]:
    ended = kind.exit_codes.items() if kind.runs else ()
    return [state for state, code in ended if code in NEEDS_PERSON_CODES]


def failed_items(tx: sa.Connection, kinds: Sequence[Kind]) -> list[Item]:
    """Return the items that have ended without their whole result, and that nobody gave up."""
    return [
        each.item
        for kind in kinds
        for each in statuses(tx, [kind], states=states_that_need_a_person(kind))
        if each.has_failed
    ]


def status(tx: sa.Connection, item: Item) -> Status:
    if not (found := statuses(tx, [item.kind], [item.id])):
        raise ItemDeleted(item.id)
    return found[0]


def statuses(
    tx: sa.Connection,
    kinds: Sequence[Kind],
    ids: Sequence[str] | None = None,
    states: Sequence[str] | None = None,
    limit: int | None = None,
    *,
    with_problems: bool = False,
    where: Callable[[Kind], sa.ColumnElement[bool]] = lambda kind: sa.true(),
) -> list[Status]:
    """Return statuses, newest first. `with_problems` omits items that ended with no reason."""
    found = []
    for kind in kinds:
        items = kind.table.c
        shown = ("id", "title", "state", "reason", "message", "next_action", "files")
        query = sa.select(
            *items[(*shown, "claim_token", "created_at", "updated_at")],
            kind.lifecycle.ready().label("ready"),
            kind.lifecycle.may_hold().label("may_hold"),
            is_delayed(items.id).label("delayed"),
            holds.is_free(items.id).label("free"),
            dismissed_reason(items.id).label("dismissed_reason"),
        )
        query = query.where(kind.listed if ids is None else items.id.in_(ids), where(kind))
        query = query.where(sa.true() if states is None else items.state.in_(states))
        if with_problems:
            query = query.where(items.state.in_(kind.active) | items.reason.is_not(None))
        rows = tx.execute(query.order_by(items.created_at.desc()).limit(limit)).all()
        found += [_status(tx, Item(kind, row.id), row) for row in rows]
    return sorted(found, key=lambda each: each.created_at, reverse=True)[:limit]


def dismissed_reason(item_id: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    """Select the reason that a person dismissed, or null if the item has moved since."""
    marks = dismissals.c
    has_moved = sa.exists().where(events.c.item_id == marks.id, events.c.id > marks.last_event)
    return sa.select(marks.reason).where(marks.id == item_id, ~has_moved).scalar_subquery()


def as_json(tx: sa.Connection, status: Status) -> dict[str, Any]:
    item = status.item
    history = events.select().where(events.c.item_id == item.id).order_by(events.c.id)
    return {
        "id": item.id,
        "kind": item.kind.name,
        "title": status.title,
        "state": status.state,
        "reason": status.reason,
        "message": status.message,
        "needs_person": status.needs_person,
        "dismissed": status.is_dismissed,
        "available_at": status.hold and status.hold.until and status.hold.until.isoformat(),
        "created_at": status.created_at.isoformat(),
        "updated_at": status.updated_at.isoformat(),
        "run_ids": run_ids(tx, item),
        "files": status.files,
        "usage": spend(tx, item).model_dump(),
        **item.kind.lifecycle.details(tx, item.id),
        "history": [
            {
                "machine": event.machine,
                "subject": event.subject,
                "from": event.from_state,
                "to": event.to_state,
                "reason": event.reason,
                "at": event.at.isoformat(),
            }
            for event in tx.execute(history)
        ],
    }


def list_columns(tx: sa.Connection, shown: Sequence[Status]) -> dict[str, dict[str, str | None]]:
    """Return, by item id, the cells that each item's kind adds to `list`."""
    cells = {}
    for kind in dict.fromkeys(status.item.kind for status in shown):
        if columns := kind.list_columns:
            oldest = min(status.created_at for status in shown)
            query = sa.select(kind.table.c.id, *columns.values())
            for item_id, *values in tx.execute(query.where(kind.table.c.created_at >= oldest)):
                cells[item_id] = dict(zip(columns, values, strict=True))
    return cells


def run_ids(tx: sa.Connection, item: Item) -> list[str]:
    begun = leases.c.item_id == item.id, leases.c.started_at.is_not(None)
    return list(tx.scalars(sa.select(leases.c.run_id).where(*begun).order_by(leases.c.claimed_at)))


def spend(tx: sa.Connection, item: Item) -> ledger.Spend:
    return ledger.spend(tx, ledger.of_items([item.id]))


def _status(tx: sa.Connection, item: Item, row: Row) -> Status:
    is_active = row.state in item.kind.active
    limited = holds.hold_of(tx, item.id) if is_active and not row.free else None
    delayed = delay_of(tx, item.id) if row.ready and row.delayed else None
    own = item.kind.lifecycle.hold(tx, item.id) if row.may_hold and not limited else None
    hold = limited or own or delayed
    why = hold or Hold.of(row)
    lease = lease_rules.find(tx, row.claim_token) if is_active and row.claim_token else None
    if not hold and lease and lease_rules.worker_status(lease) is not WorkerStatus.ALIVE:
        action = "`backline retry {id}` or `backline up` resumes it."
        why = Hold("worker_lost", "Its worker has stopped.", next_action=action)
    return Status(
        item=item,
        title=row.title,
        state=row.state,
        reason=why.reason,
        summary=why.message,
        next_action=why.next_action,
        files=row.files or {},
        created_at=row.created_at,
        updated_at=row.updated_at,
        run_id=row.claim_token,
        hold=hold,
        is_ready=bool(row.ready),
        is_dismissed=row.dismissed_reason == (why.reason or ""),
    )
