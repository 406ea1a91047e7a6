"""Counts an item's calls to a hosted transcription against the budgets."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import sqlalchemy as sa

from resources.clock import clock_time
from resources.errors import WorkError
from resources.limits import budgets, ledger
from resources.limits.account import Account, Lease, Ticket
from resources.limits.ledger import Quote
from resources.llm.messages import Usage
from resources.settings import Price

# Endpoints bill by the minute and budgets count tokens. So $1 a million is $0.001 a minute.
TOKENS_PER_MINUTE = 1000
_KNOWN_PRICES = {"whisper-1": Price(input=6, output=0)}


class NotBilled(WorkError):
    """The endpoint refused the call, or never got it."""


class AudioMeter:
    """Reserves each call before it is sent. Raises `Held` when it has parked the item instead."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._answered: Ticket | None = None

    @contextmanager
    def call(self, model: str, start_ms: int, seconds: float) -> Iterator[None]:
        """Wrap one call. If it succeeds, the caller must `settle` it as it saves the result."""
        lease = self._lease
        price = (_KNOWN_PRICES | dict(lease.home.settings.prices)).get(model)
        # Budgets measure their room in reply tokens, so the call must ask for one.
        quote = Quote(model, price, Usage(round(seconds / 60 * TOKENS_PER_MINUTE), 0), 1)
        fit = partial(budgets.fit, item_id=lease.item_id, quote=quote, least=1)
        subject = f"{lease.item_id}/transcript {clock_time(start_ms)}"
        ticket = Account(lease, "transcription", model, None).reserve(subject, fit)
        try:
            yield
        except WorkError as error:
            billed = not isinstance(error, NotBilled)
            usage = quote.usual if billed else Usage(0, 0)
            with lease.fenced() as tx:
                ledger.settle(tx, ticket.call_id, quote, error.reason, usage, estimated=billed)
            raise
        self._answered = ticket

    def settle(self, tx: sa.Connection) -> None:
        """Record the cost of the call that was last answered, if there is one."""
        if ticket := self._answered:
            quote, self._answered = ticket.quote, None
            ledger.settle(tx, ticket.call_id, quote, "answered", quote.usual, estimated=True)
