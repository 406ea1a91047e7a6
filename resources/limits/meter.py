"""The way every paid call takes: past the quota gate, into the budgets, onto the ledger."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Protocol

import sqlalchemy as sa

from resources import clock, disk
from resources.home import Home
from resources.limits import budgets, ledger, quota
from resources.limits.holds import Held, hold_of
from resources.limits.ledger import Quote
from resources.llm.errors import GaveUp, ModelError, Trouble
from resources.llm.messages import Call, Prompt, Reply, Usage, estimate_tokens
from resources.llm.providers import price_of

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

_POLL_SECONDS = 0.1


class Holder(Protocol):
    """The run that holds an item's lease."""

    home: Home
    item_id: str
    run_id: str

    def fenced(self) -> AbstractContextManager[sa.Connection]: ...

    def stopping(self) -> bool: ...

    def in_a_hurry(self) -> bool: ...


@dataclass(frozen=True)
class Ticket:
    """A reservation for one call."""

    call_id: int
    quote: Quote
    is_probe: bool


class Meter:
    """Sends one item's calls. Raises `Held` when it has parked the item instead."""

    def __init__(self, holder: Holder, client: "ModelClient", model: str) -> None:
        self._holder = holder
        self._settings = holder.home.settings
        self._client = client
        self._model = model
        self._fallback_until = clock.now()
        with holder.fenced() as tx:
            quota.leave_other_accounts(tx, holder.item_id, client.account)

    def send(self, subject: str, prompt: Prompt, least: int, most: int) -> tuple[Ticket, Reply]:
        """The caller must `settle` the ticket, in the transaction that saves what was bought."""
        usual = Usage(prompt.estimated_tokens(), min(prompt.usual_tokens, most))
        while True:
            model = self._current_model()
            quote = Quote(model, price_of(self._settings, model), usual, most)
            ticket = self._reserve(subject, quote, min(least, most))
            call = Call(model, prompt, ticket.quote.max_tokens)
            try:
                return ticket, self._client.send(call, partial(self._gives_up_on, call))
            except GaveUp:
                with self._holder.fenced() as tx:
                    self._settle_unanswered(tx, ticket, call, "abandoned", billed=True)
                raise
            except ModelError as error:
                self._after_error(ticket, call, error)

    def settle(self, tx: sa.Connection, ticket: Ticket, reply: Reply) -> None:
        quote = ticket.quote
        guess = min(estimate_tokens(reply.text), quote.max_tokens)
        usage = reply.usage or replace(quote.usual, completion_tokens=guess)
        ledger.settle(tx, ticket.call_id, quote, "answered", usage, estimated=not reply.usage)
        if ticket.is_probe:
            quota.open_gate(tx, self._client.account)

    def _gives_up_on(self, call: Call) -> bool:
        return self._holder.in_a_hurry() if call.sent else self._holder.stopping()

    def _current_model(self) -> str:
        limited = clock.now() < self._fallback_until
        return (self._settings.fallback_model if limited else None) or self._model

    def _reserve(self, subject: str, quote: Quote, least: int) -> Ticket:
        while not self._holder.stopping():
            disk.require_room(self._holder.home.path)
            if ticket := self._holding(lambda tx: self._try_reserve(tx, subject, quote, least)):
                return ticket
            time.sleep(_POLL_SECONDS)
        raise GaveUp

    def _try_reserve(
        self, tx: sa.Connection, subject: str, quote: Quote, least: int
    ) -> Ticket | bool:
        """A ticket, or whether the item was parked. If neither, other calls must settle first."""
        item_id, account = self._holder.item_id, self._client.account
        gate = quota.closed_gate(tx, account)
        if gate and gate.available_at > clock.now():
            quota.wait(tx, item_id, account, "Other work on this account used it up.")
            return True
        if gate and quota.is_being_probed(tx, gate):
            return False
        fitted = budgets.fit(tx, item_id, quote, least)
        if isinstance(fitted, budgets.Breach):
            budgets.pause(tx, item_id, fitted)
            return True
        if fitted is None:
            return False
        call_id = ledger.reserve(tx, item_id, self._holder.run_id, subject, fitted)
        if gate:
            quota.start_probe(tx, account, call_id)
        return Ticket(call_id, fitted, is_probe=gate is not None)

    def _after_error(self, ticket: Ticket, call: Call, error: ModelError) -> None:
        """Raise, unless the call should be made again on the fallback model."""
        item_id, account = self._holder.item_id, self._client.account
        used_up = error.trouble is Trouble.USAGE_LIMIT
        refused_again = ticket.is_probe and error.trouble is Trouble.RATE_LIMIT and not error.wait
        limited = used_up or refused_again
        reset = error.wait if used_up else None
        fall_back = limited and self._settings.fallback_model not in (None, call.model)
        if fall_back:
            pause = timedelta(seconds=reset or 60 * quota.LADDER_MINUTES[0])
            self._fallback_until = clock.now() + pause
        elif reset and call.model != self._model:
            # Either model will do, so the wait is over when the first of them is back.
            reset = min(reset, max((self._fallback_until - clock.now()).total_seconds(), 1))

        def record(tx: sa.Connection) -> bool:
            self._settle_unanswered(tx, ticket, call, error.reason, billed=error.maybe_billed)
            if error.trouble is Trouble.NO_CREDIT:
                quota.wait(tx, item_id, account, str(error))
                quota.block(tx, item_id, error.reason, f"{error} Add credit.")
                return True
            if limited and not fall_back:
                quota.close_gate(tx, self._settings, account, reset, probe=ticket.is_probe)
                quota.wait(tx, item_id, account, str(error))
                return True
            return False

        self._holding(record)
        if not fall_back:
            raise error

    def _holding(self, work: Callable[[sa.Connection], Ticket | bool]) -> Ticket | None:
        """Commit `work`, and only then raise `Held` if it says that it parked the item."""
        with self._holder.fenced() as tx:
            outcome = work(tx)
            hold = hold_of(tx, self._holder.item_id) if outcome is True else None
        if hold:
            raise Held(hold)
        return outcome if isinstance(outcome, Ticket) else None

    def _settle_unanswered(
        self, tx: sa.Connection, ticket: Ticket, call: Call, outcome: str, *, billed: bool
    ) -> None:
        if call.sent:
            usage = ticket.quote.usual if billed else Usage(0, 0)
            ledger.settle(tx, ticket.call_id, ticket.quote, outcome, usage, estimated=billed)
        else:
            ledger.withdraw(tx, ticket.call_id)
