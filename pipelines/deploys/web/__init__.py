"""The page of deploys: the supervisor, the live release, and what became of each deployment."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipelines.core import listing
from pipelines.core.views import Status
from pipelines.core.web import Fields, ItemPage, Web
from pipelines.core.web.pages import Form, action, home_of, render
from pipelines.deploys import commands, signals
from pipelines.deploys.kind import DEPLOYS
from pipelines.deploys.records import Service
from pipelines.deploys.states import CANCELABLE, DeployState
from pipelines.deploys.web import wording
from resources.errors import Refused
from resources.text import storable
from resources.translation import N_, _

_PAGE = 25
_FAILED_CHECKS = {"health_check_failed": N_("the trial"), "anomaly_detected": N_("the window")}


class DeployPage(ItemPage):
    def failed_check(self, move: Fields) -> str | None:
        return _(_FAILED_CHECKS.get(move["to"], "")) or None

    def cancel_effect(self, status: Status) -> str:
        if status.reason == "rollback_failed":
            return _(
                "The rollback is given up. Whichever release is serving now stays, "
                "even if it is the faulty one, and nothing more is reverted."
            )
        if status.state in CANCELABLE:
            return _(
                "It does not go live. The live release is not touched, and nothing is reverted."
            )
        if status.state in (DeployState.CUTOVER, DeployState.LIVE, DeployState.MONITORING):
            return _(
                "This rolls production back: the previous release replaces this one. "
                "No commit is reverted."
            )
        return _("It is about to end and cannot be stopped now, so nothing will change.")

    def delete_effect(self, status: Status) -> str:
        return _(
            "Its checks, samples and history are removed for good. "
            "The live release and your repository are not touched."
        )


def deploys(request: Request) -> Response:
    after = storable(request.query_params.get("after", ""))
    with home_of(request).store.read() as tx:
        service = Service.load(tx)
        page = listing.page(tx, [DEPLOYS], listing.ItemFilter(after=after), _PAGE)
    return render(request, "deploys.html", service=service, page=page, after=after)


def deploy(request: Request, form: Form) -> str:
    if (ref := form.text("ref")) is None:
        raise Refused(_("Name a branch, tag or commit."))
    return f"/items/{commands.stage(home_of(request), ref)}"


WEB = Web(
    pages={"deploy": DeployPage()},
    routes=[Route("/deploys", deploys), action("/deploys", deploy)],
    navigation={"/deploys": "Deploys"},
    template_globals={"bounds": signals, "deploy_wording": wording},
)
