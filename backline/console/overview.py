"""The home page: what needs a person, all items, and the forms that add one."""

from dataclasses import asdict, replace
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from backline import registry
from pipelines.core import listing
from pipelines.core.inbox import refused_files
from pipelines.core.listing import ItemFilter
from pipelines.core.web.pages import home_of, render
from resources.text import storable

_PAGE = 25
_NEEDS_SHOWN = 6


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
