"""One item's use of one paying account: reserving, falling back and parking, for any back end."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

import sqlalchemy as sa

from resources import clock
from resources.home import Home
from resources.limits import budgets, ledger, quota
from resources.limits.holds import Held, hold_of
from resources.limits.ledger import Quote
from resources.llm.errors import CallAborted
from resources.system import disk

_POLL_SECONDS = 0.1

# Fits work into the budgets. None means that calls in flight must settle first.
Fit = Callable[[sa.Connection], Quote | budgets.Breach | None]


class Lease(Protocol):
    """The run that holds an item's lease."""

    home: Home
    item_id: str
    run_id: str

    def fenced(self) -> AbstractContextManager[sa.Connection]: ...

    def stopping(self) -> bool: ...

    def must_abort(self) -> bool: ...


@dataclass(frozen=True)
class Ticket:
    """A reservation for one call."""

    call_id: int
    quote: Quote
    is_probe: bool


class Account:
    """Reserves one item's calls. `Held` is raised only after the item's wait is committed."""

    def __init__(self, lease: Lease, name: str, model: str, fallback: str | None) -> None:
        self._lease = lease
        self._name = name
        self._model = model
        self._fallback = fallback
        self._fallback_until = clock.now()
        with lease.fenced() as tx:
            quota.leave_other_accounts(tx, lease.item_id, name)

    def current_model(self) -> str:
        limited = clock.now() < self._fallback_until
        return (self._fallback if limited else None) or self._model

    def fall_back(self, limited_model: str, reset: float | None) -> bool:
        """Use the fallback model until `reset` seconds have passed, if it is another one."""
        if self._fallback in (None, limited_model):
            return False
        pause = timedelta(seconds=reset or 60 * quota.LADDER_MINUTES[0])
        self._fallback_until = clock.now() + pause
        return True

    def shortest_wait(self, limited_model: str, reset: float | None) -> float | None:
        """Return the seconds until the main or the fallback model is available again."""
        if not reset or limited_model == self._model:
            return reset
        return min(reset, max((self._fallback_until - clock.now()).total_seconds(), 1))

    def reserve(self, subject: str, fit: Fit) -> Ticket:
        while not self._lease.stopping():
            disk.require_room(self._lease.home.path)
            if ticket := self.commit(lambda tx: self._try_reserve(tx, subject, fit)):
                return ticket
            time.sleep(_POLL_SECONDS)
        raise CallAborted

    def mark_served(self, tx: sa.Connection, ticket: Ticket) -> None:
        """Record that the account accepted a call. If it was the probe, reopen the gate."""
        if ticket.is_probe:
            quota.open_gate(tx, self._name)

    def park_for_quota(
        self,
        tx: sa.Connection,
        ticket: Ticket,
        message: str,
        reset: float | None,
        window: quota.Window | None = None,
    ) -> None:
        settings = self._lease.home.settings
        quota.close_gate(tx, settings, self._name, reset, probe=ticket.is_probe, window=window)
        quota.wait(tx, self._lease.item_id, self._name, message)

    def park_for_credit(self, tx: sa.Connection, reason: str, message: str) -> None:
        quota.wait(tx, self._lease.item_id, self._name, message)
        quota.block(tx, self._lease.item_id, reason, f"{message} Add credit.")

    def commit(self, work: Callable[[sa.Connection], Ticket | bool]) -> Ticket | None:
        """Commit `work`, and only then raise `Held` if it says that it parked the item."""
        with self._lease.fenced() as tx:
            outcome = work(tx)
            hold = hold_of(tx, self._lease.item_id) if outcome is True else None
        if hold:
            raise Held(hold)
        return outcome if isinstance(outcome, Ticket) else None

    def _try_reserve(self, tx: sa.Connection, subject: str, fit: Fit) -> Ticket | bool:
        """Return a ticket, True if the item was parked, or False if other calls must settle."""
        item_id = self._lease.item_id
        gate = quota.closed_gate(tx, self._name)
        if gate and gate.available_at > clock.now():
            quota.wait(tx, item_id, self._name, "Other work on this account used it up.")
            return True
        if gate and quota.is_being_probed(tx, gate):
            return False
        fitted = fit(tx)
        if isinstance(fitted, budgets.Breach):
            budgets.pause(tx, item_id, fitted)
            return True
        if fitted is None:
            return False
        call_id = ledger.reserve(tx, item_id, self._lease.run_id, subject, fitted)
        if gate:
            quota.start_probe(tx, self._name, call_id)
        return Ticket(call_id, fitted, is_probe=gate is not None)
