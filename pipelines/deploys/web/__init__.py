"""The page of deploys: the supervisor, the live release, and what became of each deployment."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipelines.core import listing
from pipelines.core.web import Fields, ItemPage, Web
from pipelines.core.web.pages import home_of, render
from pipelines.deploys import signals
from pipelines.deploys.kind import DEPLOYS
from pipelines.deploys.records import Service
from resources.text import storable

_PAGE = 25
_FAILED_CHECKS = {"health_check_failed": "the trial", "anomaly_detected": "the window"}


class DeployPage(ItemPage):
    def failed_check(self, move: Fields) -> str | None:
        return _FAILED_CHECKS.get(move["to"])


def deploys(request: Request) -> Response:
    after = storable(request.query_params.get("after", ""))
    with home_of(request).store.read() as tx:
        service = Service.load(tx)
        page = listing.page(tx, [DEPLOYS], listing.ItemFilter(after=after), _PAGE)
    return render(request, "deploys.html", service=service, page=page, after=after)


WEB = Web(
    pages={"deploy": DeployPage()},
    routes=[Route("/deploys", deploys)],
    navigation={"/deploys": "Deploys"},
    template_globals={"bounds": signals},
)
