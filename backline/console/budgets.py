"""The budgets page."""

from datetime import timedelta

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipelines.core.web.pages import Form, action, home_of, notify, render
from resources import clock
from resources.errors import Refused
from resources.limits import budgets, periods
from resources.limits.budgets import Per
from resources.translation import _

_DAYS_SHOWN = 14


def show_budgets(request: Request) -> Response:
    today = clock.now().astimezone().date()
    days = [today - timedelta(days=back) for back in reversed(range(_DAYS_SHOWN))]
    with home_of(request).store.read() as tx:
        limits = {each.per: each for each in budgets.current(tx)}
        spent = {day: periods.spend_on(tx, day) for day in days}
        paused = budgets.paused_count(tx)
    per_day = limits[Per.DAY]
    by_money = per_day.usd is not None and per_day.tokens is None
    used = {day: (s.usd or 0) if by_money else s.total_tokens for day, s in spent.items()}
    limit = per_day.usd if by_money else per_day.tokens
    chart = {"used": used, "limit": limit, "top": max(*used.values(), limit or 0) or 1}
    return render(request, "budgets.html", limits=limits, paused=paused, by_money=by_money, **chart)


def change_budget(request: Request, form: Form) -> str:
    """Set both limits of one period. An empty field removes its limit."""
    if (per := form.text("per")) not in tuple(Per):
        raise Refused(f"The period must be one of {', '.join(Per)}.")
    tokens, usd = form.number("tokens"), form.number("usd")
    if tokens is not None and not tokens.is_integer():
        raise Refused(_("The limit in tokens must be a whole number."))
    whole = None if tokens is None else int(tokens)
    budgets.change(home_of(request), Per(per), tokens=whole, usd=usd, clear=True)
    notify(request, _("The budget is saved."))
    return "/budgets"


ROUTES = [Route("/budgets", show_budgets), action("/budgets", change_budget)]
