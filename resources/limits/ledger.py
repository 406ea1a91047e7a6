"""Every model call, written down before it is sent and settled after."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from resources import clock
from resources.frozen import Frozen
from resources.limits.tables import model_calls
from resources.llm.messages import Usage
from resources.settings import Price
from resources.store.tables import Row, deleted_items, leases

calls = model_calls.c
_SETTLE = model_calls.update().where(calls.id == sa.bindparam("call"))
_FIGURES: sa.Select[*tuple[Any, ...]] = sa.select(
    calls.model,
    sa.literal_column("1").label("calls"),
    *calls["prompt_tokens", "completion_tokens", "usd"],
    sa.cast(calls.usd.is_not(None), sa.Integer).label("priced_calls"),
    sa.cast(calls.estimated, sa.Integer).label("estimated_calls"),
)
FIGURES = tuple(_FIGURES.selected_columns.keys()[1:])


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


def figures(*where: sa.ColumnElement[bool]) -> sa.Select[*tuple[Any, ...]]:
    """Select the model and the `FIGURES` of each call that is no longer in flight."""
    return _FIGURES.where(*where, ~in_flight())


def sums(rows: sa.Subquery) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(sa.func.coalesce(sa.func.sum(rows.c[n]), 0).label(n) for n in FIGURES))


def total(tx: sa.Connection, rows: sa.Subquery) -> Spend:
    return _spend(tx.execute(sums(rows)).one())


def spend(tx: sa.Connection, where: sa.ColumnElement[bool]) -> Spend:
    return total(tx, figures(where).subquery())


def spend_by_item(tx: sa.Connection, item_ids: Collection[str]) -> dict[str, Spend]:
    rows = figures(of_items(item_ids)).add_columns(calls.item_id).subquery()
    by_item = sums(rows).add_columns(rows.c.item_id).group_by(rows.c.item_id)
    return {row.item_id: _spend(row) for row in tx.execute(by_item)}


def _spend(row: Row) -> Spend:
    return Spend(
        calls=row.calls,
        prompt_tokens=row.prompt_tokens,
        completion_tokens=row.completion_tokens,
        total_tokens=row.prompt_tokens + row.completion_tokens,
        usd=round(row.usd, 8) if row.priced_calls else None,
        estimated=row.estimated_calls > 0,
    )


def _charge(quote: Quote, usage: Usage, estimated: bool) -> dict[str, object]:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "usd": quote.usd(usage),
        "estimated": estimated,
    }
