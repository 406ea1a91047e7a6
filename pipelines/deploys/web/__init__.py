"""The page of deploys: the supervisor, the live release, and what became of each deployment."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipelines.core import listing
from pipelines.core.web.pages import home_of, render
from pipelines.deploys.kind import DEPLOYS
from pipelines.deploys.records import Service
from resources.text import storable

_PAGE = 25


def deploys(request: Request) -> Response:
    after = storable(request.query_params.get("after", ""))
    with home_of(request).store.read() as tx:
        service = Service.load(tx)
        page = listing.page(tx, [DEPLOYS], listing.ItemFilter(after=after), _PAGE)
    return render(request, "deploys.html", service=service, page=page, after=after)


ROUTES = [Route("/deploys", deploys)]
