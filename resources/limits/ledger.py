"""Every model call, written down before it is sent and settled after."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from resources import clock
from resources.frozen import Frozen
from resources.limits.tables import model_calls
from resources.llm.messages import Usage
from resources.settings import Price
from resources.store.tables import deleted_items, leases

calls = model_calls.c
_SETTLE = model_calls.update().where(calls.id == sa.bindparam("call"))


@dataclass(frozen=True)
class Allowance:
    """The budget reserved for a program that makes its own calls. None means no limit."""

    tokens: int | None = None
    usd: float | None = None


@dataclass(frozen=True)
class Quote:
    """What a call will probably use, and the most that its reply may."""

    model: str
    price: Price | None
    usual: Usage
    max_tokens: int
    share: Allowance = Allowance()

    def usd(self, usage: Usage) -> float | None:
        if self.price is None:
            return None
        return self.price.of(usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens)


class Spend(Frozen):
    """Total usage. `usd` is None if no call had a price; `estimated` marks guessed figures."""

    calls: int
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    usd: float | None
    estimated: bool

    def __str__(self) -> str:
        money = "" if self.usd is None else f", ${self.usd:.4f}"
        guessed = ", partly estimated" if self.estimated else ""
        calls = f"{self.calls:,} call" + "s" * (self.calls != 1)
        return f"{calls}, {self.total_tokens:,} tokens{money}{guessed}"


def reserve(tx: sa.Connection, item_id: str, run_id: str, subject: str, quote: Quote) -> int:
    most = Usage(quote.usual.prompt_tokens, quote.max_tokens)
    call = {"item_id": item_id, "run_id": run_id, "subject": subject, "model": quote.model}
    reserved = {
        "reserved_tokens": quote.share.tokens or most.prompt_tokens + most.completion_tokens,
        "reserved_usd": quote.share.usd or quote.usd(most),
    }
    row = {**call, **reserved, **_charge(quote, quote.usual, estimated=True), "at": clock.now()}
    return int(tx.execute(model_calls.insert().returning(calls.id), row).scalar_one())


def settle(
    tx: sa.Connection, call_id: int, quote: Quote, outcome: str, usage: Usage, *, estimated: bool
) -> None:
    tx.execute(_SETTLE, {"call": call_id, "outcome": outcome, **_charge(quote, usage, estimated)})


def report(
    tx: sa.Connection, call_id: int, outcome: str | None, usage: Usage, usd: float | None
) -> None:
    """Record a program's own figures. Without an `outcome` it is still running."""
    tokens = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens}
    guessed = usd is None and usage != Usage(0, 0)
    charge = {**tokens, "usd": usd, "estimated": guessed}
    tx.execute(_SETTLE, {"call": call_id, "outcome": outcome, **charge})


def withdraw(tx: sa.Connection, call_id: int) -> None:
    """Forget a call that was never sent."""
    tx.execute(model_calls.delete().where(calls.id == call_id))


def abandon(tx: sa.Connection, item_id: str) -> None:
    """Settle a lost worker's calls at their estimates, since they may have been billed."""
    unsettled = model_calls.update().where(calls.item_id == item_id, calls.outcome.is_(None))
    tx.execute(unsettled, {"outcome": "abandoned"})


def in_flight() -> sa.ColumnElement[bool]:
    """Select the calls that a live worker will still settle."""
    held = sa.exists().where(leases.c.run_id == calls.run_id, leases.c.expires_at > clock.now())
    return sa.and_(calls.outcome.is_(None), held)


def of_items(item_ids: Collection[str]) -> sa.ColumnElement[bool]:
    """Select the items' calls, without those of a deleted item that had the same id."""
    earlier = deleted_items.c.id == calls.item_id, deleted_items.c.last_call >= calls.id
    return calls.item_id.in_(item_ids) & ~sa.exists().where(*earlier)


def spend(tx: sa.Connection, where: sa.ColumnElement[bool]) -> Spend:
    return _spend(*tx.execute(_totals(where)).one())


def spend_by_item(tx: sa.Connection, item_ids: Collection[str]) -> dict[str, Spend]:
    totals = _totals(of_items(item_ids)).add_columns(calls.item_id)
    return {row[-1]: _spend(*row[:-1]) for row in tx.execute(totals.group_by(calls.item_id))}


def _totals(where: sa.ColumnElement[bool]) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(
        sa.func.count(),
        sa.func.coalesce(sa.func.sum(calls.prompt_tokens), 0),
        sa.func.coalesce(sa.func.sum(calls.completion_tokens), 0),
        sa.func.sum(calls.usd),
        sa.func.count().filter(calls.estimated),
    ).where(where, ~in_flight())


def _spend(count: int, prompt: int, completion: int, usd: float | None, estimates: int) -> Spend:
    return Spend(
        calls=count,
        prompt_tokens=prompt,
        completion_tokens=completion,
        total_tokens=prompt + completion,
        usd=None if usd is None else round(usd, 8),
        estimated=estimates > 0,
    )


def spend_on(tx: sa.Connection, day: date) -> Spend:
    """Return the spending of one day, in this machine's time zone."""
    start, end = (datetime.combine(day + timedelta(n), time()).astimezone() for n in (0, 1))
    return spend(tx, (calls.at >= start) & (calls.at < end))


def _charge(quote: Quote, usage: Usage, estimated: bool) -> dict[str, object]:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "usd": quote.usd(usage),
        "estimated": estimated,
    }
