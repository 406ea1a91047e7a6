"""Why an unfinished item is parked, across both kinds of limit."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import sqlalchemy as sa

from resources import clock
from resources.limits import budgets, quota
from resources.limits.budgets import Guardrail
from resources.limits.quota import Wait, gates, waits
from resources.limits.tables import budget_guardrails, quota_gates, usage_limit_waits
from resources.store.tables import Row

guardrails = budget_guardrails.c


@dataclass(frozen=True)
class Hold:
    """Why an item waits. `until` is the next automatic try; without one, a person is needed."""

    reason: str
    message: str
    until: datetime | None = None
    next_action: str | None = None

    @classmethod
    def of(cls, row: Row) -> Self:
        """Return the hold of a row that waits for a person."""
        return cls(row.reason, row.message, next_action=row.next_action)

    @classmethod
    def until_retry(cls, reason: str, message: str, until: datetime) -> Self:
        return cls(reason, f"{message} It is tried again at {clock.local(until)}.", until)


class Held(Exception):
    """The item has been parked; the stored hold says why."""

    def __init__(self, hold: Hold) -> None:
        super().__init__(hold.message)
        self.hold = hold


def hold_of(tx: sa.Connection, item_id: str) -> Hold | None:
    paused = budget_guardrails.select().where(_paused(item_id))
    if guardrail := tx.execute(paused).first():
        return Hold.of(guardrail)
    wait = tx.execute(
        sa.select(usage_limit_waits, gates.available_at, gates.limit_type)
        .outerjoin(quota_gates, gates.account == waits.account)
        .where(waits.id == item_id, waits.state != Wait.RUNNING)
    ).first()
    if wait is None:
        return None
    if wait.state == Wait.BLOCKED:
        return Hold.of(wait)
    until = wait.available_at or clock.now()
    message = f"Waiting for the {wait.limit_type} quota until {clock.local(until)}. {wait.message}"
    return Hold(wait.reason, message, until)


def is_free(item_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    waiting = sa.exists().where(waits.id == item_id, waits.state != Wait.RUNNING)
    return ~waiting & ~sa.exists().where(_paused(item_id))


def may_probe(item_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Select the items that wait for a quota whose next try is due."""
    closed = sa.exists().where(gates.account == waits.account, gates.available_at > clock.now())
    waiting = sa.exists().where(waits.id == item_id, waits.state == Wait.WAITING, ~closed)
    return waiting & ~sa.exists().where(_paused(item_id))


def lift(tx: sa.Connection, item_id: str, *, probe_now: bool) -> None:
    budgets.unpause(tx, item_id)
    quota.release(tx, item_id, probe_now=probe_now)


def _paused(item_id: str | sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return sa.and_(guardrails.id == item_id, guardrails.state == Guardrail.PAUSED)
