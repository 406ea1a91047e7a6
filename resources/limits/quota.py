"""The `usage_limit_wait`: one gate and one probe per account, one wait per item.

The probe is a waiting item's own next call, so a probe that succeeds is work done.
"""

from datetime import timedelta
from enum import StrEnum
from typing import Any, Literal

import sqlalchemy as sa

from resources import clock
from resources.home import Home
from resources.limits import ledger
from resources.limits.tables import quota_gates, usage_limit_waits
from resources.settings import Settings
from resources.store.database import insert_if_new
from resources.store.machines import Machine, ensure_row, move_where
from resources.store.tables import Row

Window = Literal["session", "weekly"]

LADDER_MINUTES = (5, 10, 20, 30)
gates, waits = quota_gates.c, usage_limit_waits.c
_GATE = quota_gates.select().where(gates.account == sa.bindparam("account")).with_for_update()


class Wait(StrEnum):
    RUNNING = "running"
    WAITING = "waiting_for_quota"
    BLOCKED = "blocked_pending_human"


WAIT = Machine(
    "usage_limit_wait",
    usage_limit_waits,
    Wait.RUNNING,
    {
        (Wait.RUNNING, Wait.WAITING): "the account's quota or credit is used up",
        (Wait.WAITING, Wait.RUNNING): "a probe succeeds, or a person resumes",
        (Wait.WAITING, Wait.BLOCKED): "the wait times out, or there is no credit",
        (Wait.BLOCKED, Wait.RUNNING): "a person resumes",
    },
)


def closed_gate(tx: sa.Connection, account: str) -> Row | None:
    """Lock and return the account's gate, or None if it is open."""
    return tx.execute(_GATE, {"account": account}).first()


def is_being_probed(tx: sa.Connection, gate: Row) -> bool:
    probe = sa.exists().where(ledger.calls.id == gate.probe_call, ledger.in_flight())
    return gate.probe_call is not None and bool(tx.scalar(sa.select(probe)))


def start_probe(tx: sa.Connection, account: str, call_id: int) -> None:
    tx.execute(quota_gates.update().where(gates.account == account), {"probe_call": call_id})


def close_gate(
    tx: sa.Connection,
    settings: Settings,
    account: str,
    reset: float | None,
    *,
    probe: bool,
    window: Window | None = None,
) -> None:
    """Record a used-up window. `reset` is the seconds until it ends, when the provider says.

    Unless the provider names the `window`, the length of the wait tells which one it is.
    """
    gate = closed_gate(tx, account)
    if gate is not None and not probe:
        return  # A call that was already in flight when the gate closed.
    probes = gate.probes + 1 if gate else 0
    seconds = reset or 60 * LADDER_MINUTES[min(probes, len(LADDER_MINUTES) - 1)]
    weekly = seconds > settings.session_wait_hours * 3600 or (gate and gate.limit_type == "weekly")
    values = {
        "limit_type": window or ("weekly" if weekly else "session"),
        "available_at": clock.now() + timedelta(seconds=seconds),
        "probes": probes,
        "probe_call": None,
    }
    if gate:
        tx.execute(quota_gates.update().where(gates.account == account), values)
    else:
        insert_if_new(tx, quota_gates, {"account": account, **values})


def open_gate(tx: sa.Connection, account: str) -> None:
    """Release everything that waited on the account."""
    tx.execute(quota_gates.delete().where(gates.account == account))
    move_where(tx, WAIT, waits.account == account, Wait.WAITING, Wait.RUNNING)


def wait(tx: sa.Connection, item_id: str, account: str, message: str) -> None:
    ensure_row(tx, WAIT, item_id)
    since: dict[str, Any] = {"account": account, "started_at": clock.now()}
    mine = waits.id == item_id
    move_where(
        tx, WAIT, mine, Wait.RUNNING, Wait.WAITING, reason=Wait.WAITING, message=message, **since
    )


def block(tx: sa.Connection, item_id: str, reason: str, message: str) -> None:
    old, new, action = Wait.WAITING, Wait.BLOCKED, "Then run `backline resume {id}`."
    mine = waits.id == item_id
    move_where(tx, WAIT, mine, old, new, reason=reason, message=message, next_action=action)


def leave_other_accounts(tx: sa.Connection, item_id: str, account: str) -> None:
    """End an item's wait on another account, because the key has changed."""
    elsewhere = sa.and_(waits.id == item_id, waits.account != account)
    move_where(tx, WAIT, elsewhere, Wait.WAITING, Wait.RUNNING)


def release(tx: sa.Connection, item_id: str, *, probe_now: bool) -> None:
    """End one item's wait. `probe_now` also lets the account be probed at once."""
    mine = sa.and_(waits.id == item_id, waits.state != Wait.RUNNING)
    if probe_now:  # The gate is locked before the wait, here as everywhere.
        its_gate = gates.account == sa.select(waits.account).where(mine).scalar_subquery()
        tx.execute(quota_gates.update().where(its_gate), {"available_at": clock.now()})
    move_where(tx, WAIT, mine, (Wait.WAITING, Wait.BLOCKED), Wait.RUNNING)


def time_out(home: Home) -> int:
    """Block what has waited too long. A due probe goes first: the computer may have slept."""
    now, count = clock.now(), 0
    hours, days = home.settings.session_wait_hours, home.settings.weekly_wait_days
    for limit_type, longest, length in (
        ("session", timedelta(hours=hours), f"{hours:g} hours"),
        ("weekly", timedelta(days=days), f"{days:g} days"),
    ):
        overdue = (
            sa.select(waits.id)
            .join(quota_gates, gates.account == waits.account)
            .where(waits.state == Wait.WAITING, waits.started_at <= now - longest)
            .where(gates.limit_type == limit_type, gates.available_at > now)
        )
        with home.store.read() as tx:
            item_ids = tx.scalars(overdue).all()
        message = f"The quota did not come back in {length}. Check the account."
        for item_id in item_ids:
            with home.store.write() as tx:
                block(tx, item_id, "usage_limit_wait_timeout", message)
        count += len(item_ids)
    return count
