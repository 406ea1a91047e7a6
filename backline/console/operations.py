"""Retry, cancel, dismiss and delete, for one item or a selection. Each says first what it does."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from backline.server.middleware import own_page
from pipelines.core import commands, deletion, views
from pipelines.core.kind import Item, RetryRequest, Source, find
from pipelines.core.views import Status
from pipelines.core.web import ItemPage
from pipelines.core.web.advice import Advice
from pipelines.core.web.pages import Form, action, home_of, item_of, notify, render
from resources.digest import digest
from resources.errors import BacklineError, Refused
from resources.home import Home
from resources.translation import N_, _, ngettext

# A form may have 1,000 fields.
_MOST_AT_ONCE = 500
_REFUSALS_SHOWN = 3


@dataclass(frozen=True)
class Operation:
    label: str
    # The sentence that says what it would do to the item now, or None if it does not apply.
    effect: Callable[[Status, ItemPage, Advice | None], str | None]
    apply: Callable[[Home, Item, Form], object]


@dataclass(frozen=True)
class Offer:
    """An operation's effect on one item, as a page shows it."""

    status: Status
    effect: str | None

    @property
    def seen(self) -> str:
        """What a form sends back, so that only the effect that the person read takes place."""
        return digest(self.effect)


def _retry_effect(_status: Status, _page: ItemPage, advice: Advice | None) -> str | None:
    if not (advice and advice.button):
        return None
    pressed = _("{cause}: “{button}”", cause=_(advice.heading), button=_(advice.button))
    return f"{pressed} {_(advice.confirm)}".strip()


def _retry(home: Home, item: Item, form: Form) -> None:
    note, cause = form.text("note"), form.text("cause")
    commands.retry(home, item, RetryRequest(note=note, cause=cause, replan=form.flag("replan")))


def _retry_failed_effect(status: Status, _page: ItemPage, advice: Advice | None) -> str | None:
    can_help = status.has_failed and advice and advice.button
    return _("What failed is tried again. This approves nothing.") if can_help else None


def _dismiss_effect(status: Status, _page: ItemPage, _advice: Advice | None) -> str | None:
    return _("It leaves “Needs you”, and stays as it is.") if status.needs_attention else None


def _delete_effect(status: Status, page: ItemPage, _advice: Advice | None) -> str | None:
    must_end_first = status.is_active and (status.is_running or not status.item.kind.runs)
    return None if must_end_first else page.delete_effect(status)


OPERATIONS = {
    "retry": Operation(N_("Retry or resume"), _retry_effect, _retry),
    "retry-failed": Operation(
        N_("Retry all that failed"),
        _retry_failed_effect,
        lambda home, item, form: commands.retry(home, item, RetryRequest(Source.RESUBMISSION)),
    ),
    "cancel": Operation(
        N_("Cancel"),
        lambda status, page, advice: page.cancel_effect(status) if status.is_active else None,
        lambda home, item, form: commands.cancel_or_refuse(home, item),
    ),
    "dismiss": Operation(
        N_("Dismiss"), _dismiss_effect, lambda home, item, form: commands.dismiss(home, item)
    ),
    "delete": Operation(
        N_("Delete"), _delete_effect, lambda home, item, form: deletion.delete(home, item)
    ),
}


def offer(request: Request, name: str, status: Status) -> Offer:
    state = request.app.state
    page = state.pages.get(status.item.kind.name, ItemPage())
    return Offer(status, OPERATIONS[name].effect(status, page, state.advice.for_item(status)))


def _apply(request: Request, name: str, item: Item, form: Form, seen: str | None) -> None:
    home = home_of(request)
    with home.store.read() as tx:
        now = offer(request, name, views.status(tx, item))
    if seen not in (None, now.seen):
        raise Refused(_("It has changed since the page was shown, so nothing was done to it."))
    OPERATIONS[name].apply(home, item, form)


def _on_one_item(name: str) -> Callable[[Request, Form], str]:
    def post(request: Request, form: Form) -> str:
        _apply(request, name, item := item_of(request), form, form.text("seen"))
        if name == "delete":
            notify(request, _("Deleted."))
        return "/" if name == "delete" else own_page(form.text("page") or f"/items/{item.id}")

    return post


def _operation_name(name: str | None) -> str:
    if name not in OPERATIONS:
        raise HTTPException(404)
    return name


def confirm_selection(request: Request) -> Response:
    asked, kinds = request.query_params, request.app.state.kinds
    name, items = _operation_name(asked.get("do")), []
    with home_of(request).store.read() as tx:
        if name == "retry-failed":
            items = views.failed_items(tx, kinds)
        for item_id in asked.getlist("id"):
            with suppress(Refused):  # It was deleted meanwhile.
                items.append(find(tx, kinds, item_id))
        statuses = views.statuses(tx, kinds, [item.id for item in items[:_MOST_AT_ONCE]])
    return render(
        request,
        "selection.html",
        name=name,
        label=OPERATIONS[name].label,
        offers=[offer(request, name, status) for status in statuses],
        left_for_later=len(items[_MOST_AT_ONCE:]),
        back=own_page(asked.get("page")),
    )


def apply_to_selection(request: Request, form: Form) -> str:
    """Apply an operation to each item. One that fails does not stop the others."""
    name, done, refusals = _operation_name(form.text("do")), 0, []
    for chosen in form.data.getlist("item"):
        item_id, _space, seen = str(chosen).partition(" ")
        try:
            with home_of(request).store.read() as tx:
                item = find(tx, request.app.state.kinds, item_id)
            _apply(request, name, item, form, seen)
            done += 1
        except BacklineError as error:
            refusals.append(f"{item_id}: {error}")
    said = [ngettext("Done for {n} item.", "Done for {n} items.", done)]
    if refusals:
        said.append(ngettext("Not for {n} item:", "Not for {n} items:", len(refusals)))
    notify(request, " ".join(said + refusals[:_REFUSALS_SHOWN]))
    return own_page(form.text("page"))


ROUTES = [
    *(
        action(f"/items/{{id}}/{name}", _on_one_item(name))
        for name in ("retry", "cancel", "dismiss", "delete")
    ),
    action("/items/{id}/resume", _on_one_item("retry")),
    Route("/selection", confirm_selection),
    action("/selection", apply_to_selection),
]
