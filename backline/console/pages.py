"""The pages that all kinds share: the overview, the budgets, and one item with its actions."""

from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlencode

import sqlalchemy as sa
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from backline import registry
from pipelines.core import commands, listing, views
from pipelines.core.inbox import refused_files
from pipelines.core.kind import RetryRequest
from pipelines.core.listing import ItemFilter
from pipelines.core.web import ItemPage, advice, diagram
from pipelines.core.web.pages import FILE_HEADERS, Form, action, home_of, item_of, render
from resources import clock
from resources.errors import Refused
from resources.limits import budgets, ledger
from resources.limits.budgets import Per
from resources.logs.tables import LogStatus, log_files
from resources.text import storable

_PAGE = 25
_NEEDS_SHOWN = 6


_DAYS_SHOWN = 14


_HISTORY_SHOWN = 200
_LOG_BYTES_SHOWN = 500_000


def overview(request: Request) -> Response:
    asked = {
        name: storable(request.query_params.get(name, "")).strip() for name in asdict(ItemFilter())
    }
    wanted = ItemFilter(
        asked["kind"], asked["state"], asked["words"], bool(asked["needs_person"]), asked["after"]
    )
    kinds = request.app.state.kinds
    is_plain = wanted == ItemFilter()
    with home_of(request).store.read() as tx:
        page = listing.page(tx, kinds, wanted, _PAGE)
        needs = is_plain and listing.page(tx, kinds, ItemFilter(needs_person=True), _NEEDS_SHOWN)
        refused = refused_files(tx)[:_NEEDS_SHOWN] if is_plain else []
    return render(
        request,
        "overview.html",
        page=page,
        needs=needs,
        refused=refused,
        wanted=wanted,
        is_plain=is_plain,
        kinds=[each.name for each in kinds],
        states=registry.item_states(),
        forms=request.app.state.forms,
        newest=wanted.after and _address(replace(wanted, after="")),
        older=page.more_after and _address(replace(wanted, after=page.more_after)),
    )


def _address(wanted: ItemFilter) -> str:
    return "/?" + urlencode({name: value for name, value in asdict(wanted).items() if value})


def show_budgets(request: Request) -> Response:
    today = clock.now().astimezone().date()
    days = [today - timedelta(days=back) for back in reversed(range(_DAYS_SHOWN))]
    with home_of(request).store.read() as tx:
        limits = {each.per: each for each in budgets.current(tx)}
        spent = {day: ledger.spend_on(tx, day) for day in days}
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
        raise Refused("The limit in tokens must be a whole number.")
    whole = None if tokens is None else int(tokens)
    budgets.change(home_of(request), Per(per), tokens=whole, usd=usd, clear=True)
    return "/budgets"


def show_item(request: Request) -> Response:
    item = item_of(request)
    kind, state = item.kind.name, request.app.state
    page: ItemPage = state.pages.get(kind, ItemPage())
    with home_of(request).store.read() as tx:
        status = views.status(tx, item)
        fields = views.as_json(tx, status)
        kept = log_files.c.run_id.in_(fields["run_ids"]), log_files.c.status != LogStatus.PURGED
        context = {
            "progress": item.kind.lifecycle.progress(tx, [item.id]) if status.is_active else None,
            "logged": set(tx.scalars(sa.select(log_files.c.run_id).where(*kept))),
            **page.context(request, tx, fields),
        }
    return render(
        request,
        [f"{kind}.html", "item.html"],
        status=status,
        item=fields,
        page_of_kind=page,
        steps=page.summarize_steps(item.kind, fields),
        advice=advice.for_item(status, state.advice[kind]),
        diagram=diagram.of(item.kind.machine, fields),
        history=fields["history"][::-1][:_HISTORY_SHOWN],
        files={name: Path(path) for name, path in status.files.items()},
        **context,
    )


def retry(request: Request, form: Form) -> str:
    item = item_of(request)
    answers = RetryRequest(
        note=form.text("note"), cause=form.text("cause"), replan=form.flag("replan")
    )
    commands.retry(home_of(request), item, answers)
    return f"/items/{item.id}"


def cancel(request: Request, _form: Form) -> str:
    commands.cancel_or_refuse(home_of(request), item := item_of(request))
    return f"/items/{item.id}"


def download(request: Request) -> Response:
    """Serve one of the item's files. The address holds its name in that list, never a path."""
    item = item_of(request)
    with home_of(request).store.read() as tx:
        path = views.status(tx, item).files.get(request.path_params["name"])
    if path is None or Path(path).is_symlink() or not Path(path).is_file():
        raise HTTPException(404, f"{item.id} has no such file, or it has been moved.")
    return FileResponse(path, filename=Path(path).name, headers=FILE_HEADERS)


def log(request: Request) -> Response:
    home, item, run_id = home_of(request), item_of(request), request.path_params["run"]
    with home.store.read() as tx:
        logged = sa.select(log_files.c.name).filter_by(run_id=run_id)
        name = tx.scalar(logged) if run_id in views.run_ids(tx, item) else None
    if name is None or not (path := home.logs / name).is_file():
        raise HTTPException(404, f"{item.id} has no such log. Old logs are purged.")
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LOG_BYTES_SHOWN, 0))
        return PlainTextResponse(file.read().decode(errors="replace"), headers=FILE_HEADERS)


ROUTES = [
    Route("/", overview),
    Route("/items/{id}", show_item),
    Route("/items/{id}/files/{name}", download),
    Route("/items/{id}/logs/{run}", log),
    action("/items/{id}/retry", retry),
    action("/items/{id}/resume", retry),
    action("/items/{id}/cancel", cancel),
    Route("/budgets", show_budgets),
    action("/budgets", change_budget),
]
