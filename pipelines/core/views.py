"""Items as people and programs see them: the fields of `--json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pipelines.core.kind import Item, Kind
from resources.limits import holds, ledger
from resources.limits.holds import Hold
from resources.store import leases as lease_rules
from resources.store.leases import WorkerStatus
from resources.store.tables import Row, events, leases

WAITING_EXIT_CODE = 3
NEEDS_PERSON_CODES = (1, WAITING_EXIT_CODE)


@dataclass(frozen=True)
class Status:
    """Where an item stands. While it is parked, `reason` and `message` are the hold's."""

    item: Item
    title: str
    state: str
    reason: str | None
    message: str | None
    files: Mapping[str, str]
    created_at: datetime
    updated_at: datetime
    run_id: str | None
    hold: Hold | None
    is_ready: bool

    @property
    def is_active(self) -> bool:
        return self.state in self.item.kind.active

    @property
    def is_unfinished(self) -> bool:
        """An item that has ended may still have a step to do that cannot change its state."""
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
        can_be_retried = bool(self.item.kind.job_name)
        return can_be_retried and not self.is_active and self.exit_code in NEEDS_PERSON_CODES


def status(tx: sa.Connection, item: Item) -> Status:
    return statuses(tx, [item.kind], [item.id])[0]


def statuses(
    tx: sa.Connection,
    kinds: Sequence[Kind],
    ids: Sequence[str] | None = None,
    states: Sequence[str] | None = None,
    limit: int | None = None,
    *,
    troubled: bool = False,
) -> list[Status]:
    """Newest first. `troubled` leaves out those that have ended with nothing to say."""
    found = []
    for kind in kinds:
        items = kind.table.c
        shown = ("id", "title", "state", "reason", "message", "files", "claim_token")
        query = sa.select(
            *items[(*shown, "created_at", "updated_at")],
            kind.ready().label("ready"),
            holds.is_free(items.id).label("free"),
        )
        query = query.where(kind.listed if ids is None else items.id.in_(ids))
        query = query.where(sa.true() if states is None else items.state.in_(states))
        if troubled:
            query = query.where(items.state.in_(kind.active) | items.reason.is_not(None))
        rows = tx.execute(query.order_by(items.created_at.desc()).limit(limit)).all()
        found += [_status(tx, Item(kind, row.id), row) for row in rows]
    return sorted(found, key=lambda each: each.created_at, reverse=True)[:limit]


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
        "available_at": status.hold and status.hold.until and status.hold.until.isoformat(),
        "created_at": status.created_at.isoformat(),
        "updated_at": status.updated_at.isoformat(),
        "run_ids": run_ids(tx, item),
        "files": status.files,
        "usage": spend(tx, item).model_dump(),
        **item.kind.details(tx, item.id),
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


def run_ids(tx: sa.Connection, item: Item) -> list[str]:
    begun = leases.c.item_id == item.id, leases.c.started_at.is_not(None)
    return list(tx.scalars(sa.select(leases.c.run_id).where(*begun).order_by(leases.c.claimed_at)))


def spend(tx: sa.Connection, item: Item) -> ledger.Spend:
    return ledger.spend(tx, ledger.calls.item_id == item.id)


def _status(tx: sa.Connection, item: Item, row: Row) -> Status:
    is_active = row.state in item.kind.active
    limited = holds.hold_of(tx, item.id) if is_active and not row.free else None
    hold = limited or item.kind.hold(tx, item.id)
    reason, message = (hold.reason, hold.message) if hold else (row.reason, row.message)
    lease = lease_rules.find(tx, row.claim_token) if is_active and row.claim_token else None
    if not hold and lease and lease_rules.worker_status(lease) is not WorkerStatus.ALIVE:
        reason = "worker_lost"
        message = f"Its worker has stopped. `backline retry {item.id}` or `backline up` goes on."
    return Status(
        item=item,
        title=row.title,
        state=row.state,
        reason=reason,
        message=message,
        files=row.files or {},
        created_at=row.created_at,
        updated_at=row.updated_at,
        run_id=row.claim_token,
        hold=hold,
        is_ready=bool(row.ready),
    )
