"""The first page: search, the forms that add an item, what needs a person, and all items."""

from dataclasses import asdict, replace
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipelines.core import inbox, listing
from pipelines.core.listing import ItemFilter
from pipelines.core.web.pages import PLAIN_STATUSES, Form, action, home_of, render
from resources.llm.providers import has_model
from resources.text import storable

_PAGE = 25
_NEEDS_SHOWN = 6


def overview(request: Request) -> Response:
    asked = {
        name: storable(request.query_params.get(name, "")).strip() for name in asdict(ItemFilter())
    }
    wanted = ItemFilter(needs_person=bool(asked.pop("needs_person")), **asked)
    home, kinds = home_of(request), request.app.state.kinds
    is_plain = wanted == ItemFilter()
    with home.store.read() as tx:
        page = listing.page(tx, kinds, wanted, _PAGE)
        needs = is_plain and listing.page(tx, kinds, ItemFilter(needs_person=True), _NEEDS_SHOWN)
        refused = inbox.refused_files(tx)[:_NEEDS_SHOWN] if is_plain else []
    return render(
        request,
        "overview.html",
        page=page,
        needs=needs,
        refused=refused,
        wanted=wanted,
        is_plain=is_plain,
        has_model=has_model(home.settings),
        kinds=[each.name for each in kinds],
        statuses=PLAIN_STATUSES,
        forms=request.app.state.forms,
        newest=wanted.after and _address(replace(wanted, after="")),
        older=page.more_after and _address(replace(wanted, after=page.more_after)),
    )


def _address(wanted: ItemFilter) -> str:
    return "/?" + urlencode({name: value for name, value in asdict(wanted).items() if value})


def dismiss_file(request: Request, form: Form) -> str:
    folder, name = (str(form.data.get(each, "")) for each in ("folder", "name"))
    inbox.dismiss_file(home_of(request), storable(folder), storable(name))
    return "/"


ROUTES = [Route("/", overview), action("/inbox/dismiss", dismiss_file)]
