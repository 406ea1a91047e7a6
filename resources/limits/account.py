"""One item's paid calls: reserving them in the budgets and the ledger, falling back, parking."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Protocol

import sqlalchemy as sa

from resources import clock
from resources.errors import ErrorKind
from resources.fault_points import Point, around
from resources.home import Home
from resources.limits import budgets, ledger, quota
from resources.limits.holds import Held, hold_of
from resources.limits.ledger import Quote
from resources.llm.errors import CallAborted, ModelError
from resources.llm.messages import Call, Prompt, Reply, Usage, estimate_tokens
from resources.llm.providers import price_of
from resources.system import disk

_POLL_SECONDS = 0.1

# Fits work into the budgets. None means that calls in flight must settle first.
Fit = Callable[[sa.Connection], Quote | budgets.Breach | None]
if TYPE_CHECKING:
    from resources.llm.client import ModelClient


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


class Meter:
    """Sends one item's calls. Raises `Held` when it has parked the item instead."""

    def __init__(self, lease: Lease, client: "ModelClient", model: str) -> None:
        self._lease = lease
        self._settings = lease.home.settings
        self._client = client
        client.share_limit(lease.home.store)
        self._account = Account(lease, client.account, model, self._settings.fallback_model)

    def send(self, subject: str, prompt: Prompt, least: int, most: int) -> tuple[Ticket, Reply]:
        """Reserve and send a call. The caller must `settle` the ticket as it saves the result."""
        usual = Usage(prompt.estimated_tokens(), min(prompt.usual_tokens, most))
        item_id = self._lease.item_id
        while True:
            model = self._account.current_model()
            quote = Quote(model, price_of(self._settings, model), usual, most)
            fit = partial(budgets.fit, item_id=item_id, quote=quote, least=min(least, most))
            ticket = self._account.reserve(subject, fit)
            call = Call(model, prompt, ticket.quote.max_tokens)
            try:
                with around(Point.MODEL_CALL):
                    return ticket, self._client.send(call, partial(self._should_abort, call))
            except CallAborted:
                with self._lease.fenced() as tx:
                    self._settle_unanswered(tx, ticket, call, "abandoned", billed=True)
                raise
            except ModelError as error:
                self._after_error(ticket, call, error)

    def settle(self, tx: sa.Connection, ticket: Ticket, reply: Reply) -> None:
        quote = ticket.quote
        outcome, guess = "answered", min(estimate_tokens(reply.text), quote.max_tokens)
        if reply.oversize:
            outcome, guess = "reply_too_large", quote.max_tokens
        usage = reply.usage or replace(quote.usual, completion_tokens=guess)
        ledger.settle(tx, ticket.call_id, quote, outcome, usage, estimated=not reply.usage)
        self._account.mark_served(tx, ticket)

    def _should_abort(self, call: Call) -> bool:
        return self._lease.must_abort() if call.sent else self._lease.stopping()

    def _after_error(self, ticket: Ticket, call: Call, error: ModelError) -> None:
        """Raise, unless the call should be made again on the fallback model."""
        used_up = error.kind is ErrorKind.USAGE_LIMIT
        refused_again = ticket.is_probe and error.kind is ErrorKind.RATE_LIMIT and not error.wait
        limited = used_up or refused_again
        reset = error.wait if used_up else None
        fall_back = limited and self._account.fall_back(call.model, reset)

        def record(tx: sa.Connection) -> bool:
            self._settle_unanswered(tx, ticket, call, error.reason, billed=error.maybe_billed)
            if error.kind is ErrorKind.NO_CREDIT:
                self._account.park_for_credit(tx, error.reason, str(error))
                return True
            if limited and not fall_back:
                wait = self._account.shortest_wait(call.model, reset)
                self._account.park_for_quota(tx, ticket, str(error), wait)
                return True
            return False

        self._account.commit(record)
        if not fall_back:
            raise error

    def _settle_unanswered(
        self, tx: sa.Connection, ticket: Ticket, call: Call, outcome: str, *, billed: bool
    ) -> None:
        if call.sent:
            usage = ticket.quote.usual if billed else Usage(0, 0)
            ledger.settle(tx, ticket.call_id, ticket.quote, outcome, usage, estimated=billed)
        else:
            ledger.withdraw(tx, ticket.call_id)
