"""The way every paid call takes: past the quota gate, into the budgets, onto the ledger."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import sqlalchemy as sa

from resources.errors import ErrorKind
from resources.fault_points import Point, around
from resources.limits import budgets, ledger
from resources.limits.account import Account, Lease, Ticket
from resources.limits.ledger import Quote
from resources.llm.errors import CallAborted, ModelError
from resources.llm.messages import Call, Prompt, Reply, Usage, estimate_tokens
from resources.llm.providers import price_of

if TYPE_CHECKING:
    from resources.llm.client import ModelClient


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
        guess = min(estimate_tokens(reply.text), quote.max_tokens)
        usage = reply.usage or replace(quote.usual, completion_tokens=guess)
        ledger.settle(tx, ticket.call_id, quote, "answered", usage, estimated=not reply.usage)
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
