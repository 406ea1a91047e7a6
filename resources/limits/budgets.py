"""Limits that a person sets, and the `budget_guardrail` that pauses an item at one."""

import math
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa

from resources import clock
from resources.errors import Refused, SetupError
from resources.frozen import Frozen
from resources.home import Home
from resources.limits import ledger, periods
from resources.limits.ledger import Allowance, Quote, Spend, calls
from resources.limits.tables import budget_guardrails, budgets
from resources.llm.local.names import is_local
from resources.llm.providers import choose_model, price_of
from resources.settings import Settings
from resources.store.database import upsert
from resources.store.machines import Machine, ensure_row, move_where
from resources.store.tables import Row
from resources.translation import _

_MOST_USD = 10**12
MOST_TOKENS = 10**15
# One program holds no more than this at a time, so that a large budget serves other work too.
SHARE_TOKENS, SHARE_USD = 10_000_000, 10.0
_LEAST_USD = 0.001
_LOCKED = budgets.select().order_by(budgets.c.per).with_for_update()


class Per(StrEnum):
    ITEM = "item"
    DAY = "day"
    MONTH = "month"


class Guardrail(StrEnum):
    MONITORING = "monitoring"
    PAUSED = "paused"


GUARDRAIL = Machine(
    "budget_guardrail",
    budget_guardrails,
    Guardrail.MONITORING,
    {
        (Guardrail.MONITORING, Guardrail.PAUSED): "the next call does not fit a budget",
        (Guardrail.PAUSED, Guardrail.MONITORING): "a person changes a budget, or resumes",
    },
)


class Budget(Frozen):
    """One period's limits. `used` is this day's or month's spending, and None per item."""

    per: Per
    tokens: int | None
    usd: float | None
    used: Spend | None


@dataclass(frozen=True)
class Breach:
    reason: str
    message: str
    next_action: str | None = None


def fit(tx: sa.Connection, item_id: str, quote: Quote, least: int) -> Quote | Breach | None:
    """Fit a call into every budget, and lock them so that no other call takes the same room.

    None means that calls in flight hold the room: ask again when they have settled. The last
    call before a limit gets the room that is left, if that is at least `least` tokens.
    """
    crowded = False
    for budget in tx.execute(_LOCKED).all():
        if budget.usd is not None and quote.price is None:
            return Breach("price_unknown", _no_price(quote.model))
        tokens, usd, held_tokens, held_usd = _use(tx, Per(budget.per), item_id)
        room = _room(budget, quote, tokens + held_tokens, usd + held_usd)
        if room >= quote.max_tokens:
            continue
        if held_tokens:
            crowded = True
        elif room >= least:
            quote = replace(quote, max_tokens=int(room))
        else:
            return _exceeded(budget, tokens, usd)
    return None if crowded else quote


def reserve_remaining(tx: sa.Connection, item_id: str, quote: Quote) -> Quote | Breach | None:
    """Reserve what is left of the budgets, for a program that reports its own cost."""
    token_rooms, usd_rooms, crowded = [], [], False

    def too_small(budget: Row, tokens: int, usd: float) -> bool:
        no_tokens = budget.tokens is not None and budget.tokens - tokens < quote.usual.prompt_tokens
        return no_tokens or (budget.usd is not None and budget.usd - usd < _LEAST_USD)

    for budget in tx.execute(_LOCKED).all():
        tokens, usd, held_tokens, held_usd = _use(tx, Per(budget.per), item_id)
        if too_small(budget, tokens, usd):
            return _exceeded(budget, tokens, usd)
        crowded = crowded or too_small(budget, tokens + held_tokens, usd + held_usd)
        if budget.tokens is not None:
            token_rooms.append(min(budget.tokens - tokens - held_tokens, SHARE_TOKENS))
        if budget.usd is not None:
            usd_rooms.append(min(budget.usd - usd - held_usd, SHARE_USD))
    share = Allowance(min(token_rooms, default=None), min(usd_rooms, default=None))
    return None if crowded else replace(quote, share=share)


def pause(tx: sa.Connection, item_id: str, breach: Breach) -> None:
    ensure_row(tx, GUARDRAIL, item_id)
    mine = budget_guardrails.c.id == item_id
    old, new = Guardrail.MONITORING, Guardrail.PAUSED
    move_where(tx, GUARDRAIL, mine, old, new, **asdict(breach))


def unpause(tx: sa.Connection, item_id: str | None = None) -> int:
    """Let one item, or all, continue. One that still does not fit pauses again without a call."""
    which = sa.true() if item_id is None else budget_guardrails.c.id == item_id
    return move_where(tx, GUARDRAIL, which, Guardrail.PAUSED, Guardrail.MONITORING)


def paused_count(tx: sa.Connection) -> int:
    paused = sa.select(sa.func.count()).where(budget_guardrails.c.state == Guardrail.PAUSED)
    return tx.execute(paused).scalar_one()


def change(
    home: Home,
    per: Per,
    *,
    tokens: int | None = None,
    usd: float | None = None,
    clear: bool = False,
) -> int:
    """Set the limits that are given and keep the other. Return how many items were unpaused."""
    if tokens is not None and not 0 <= tokens <= MOST_TOKENS:
        raise Refused(f"The limit in tokens must be between 0 and {MOST_TOKENS:,}.")
    if usd is not None and not 0 <= usd <= _MOST_USD:
        raise Refused(f"The limit in usd must be a number between 0 and {_MOST_USD:,}.")
    given = {name: limit for name, limit in (("tokens", tokens), ("usd", usd)) if limit is not None}
    if not given and not clear:
        raise Refused("Give a limit in tokens, in usd, or both.")
    with home.store.write() as tx:
        if clear:
            tx.execute(budgets.delete().where(budgets.c.per == per))
        if given:
            upsert(tx, budgets, {"per": per, **given})
        if usd is not None:
            require_price(tx, home.settings, choose_model(home.settings, None))
        return unpause(tx)


def require_price(tx: sa.Connection, settings: Settings, model: str | None) -> None:
    """Refuse a model with no price while a money limit is set, since it could not hold."""
    if model and tx.scalar(sa.select(sa.exists().where(budgets.c.usd.is_not(None)))):
        for name in filter(None, (model, None if is_local(model) else settings.fallback_model)):
            if price_of(settings, name) is None:
                raise SetupError(_no_price(name))


def current(tx: sa.Connection) -> list[Budget]:
    """Return the budgets of all three periods, with or without a limit."""
    limits = {row.per: (row.tokens, row.usd) for row in tx.execute(budgets.select())}
    return [
        Budget(
            per=per,
            tokens=limits.get(per, (None, None))[0],
            usd=limits.get(per, (None, None))[1],
            used=None if per is Per.ITEM else ledger.total(tx, periods.figures(_start(per))),
        )
        for per in Per
    ]


def _start(per: Per) -> datetime:
    today = clock.now().astimezone().date()
    return periods.midnight(today.replace(day=1) if per is Per.MONTH else today)


def _use(tx: sa.Connection, per: Per, item_id: str) -> tuple[int, float, int, float]:
    """Return the tokens and money spent, then those reserved by calls in flight."""
    flying = ledger.in_flight()  # First, so that a call whose lease ends now is not missed.
    if per is Per.ITEM:
        scope = ledger.of_items([item_id])
        rows = ledger.figures(scope).subquery()
    else:
        scope = calls.at >= (start := _start(per))
        rows = periods.figures(start)
    held = (
        sa.select(sa.func.sum(each)).where(scope, flying).scalar_subquery()
        for each in (calls.reserved_tokens, calls.reserved_usd)
    )
    spent = sa.func.sum(rows.c.prompt_tokens + rows.c.completion_tokens), sa.func.sum(rows.c.usd)
    tokens, usd, held_tokens, held_usd = tx.execute(sa.select(*spent, *held)).one()
    return int(tokens or 0), usd or 0.0, int(held_tokens or 0), held_usd or 0.0


def _room(budget: Row, quote: Quote, tokens: int, usd: float) -> float:
    """Return how many reply tokens fit the budget, after the prompt."""
    prompt, room = quote.usual.prompt_tokens, math.inf
    if budget.tokens is not None:
        room = budget.tokens - tokens - prompt
    if budget.usd is not None and quote.price is not None:
        left = budget.usd - usd - quote.price.of(prompt, 0)
        if quote.price.output:
            room = min(room, left / quote.price.of(0, 1))
        elif left < 0:
            room = 0
    return room


def _exceeded(budget: Row, tokens: int, usd: float) -> Breach:
    used = []
    if budget.tokens is not None:
        used.append(f"{tokens:,} of {budget.tokens:,} tokens")
    if budget.usd is not None:
        used.append(f"${usd:.4f} of ${budget.usd:g}")
    return Breach(
        "budget_exceeded",
        f"The budget per {budget.per} has no room for the next call ({' and '.join(used)} used).",
        f"Raise it with `backline budget --per {budget.per}`, then `backline resume {{id}}`.",
    )


def _no_price(model: str) -> str:
    setting = f"""BACKLINE_PRICES='{{"{model}": {{"input": 1, "output": 4}}}}'"""
    return _(
        "A money limit cannot hold, because the price of {model} is not known. Give it in dollars "
        "per million tokens, on the console's Provider page or as {setting}.",
        model=model,
        setting=setting,
    )
