"""The page that sets and tests the model's provider."""

import json
import tomllib
from pathlib import Path

import tomlkit
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from backline.server.middleware import own_page
from pipelines.core.web.pages import Form, action, home_of, notify, render
from pipelines.upkeep import provider_setup
from pipelines.upkeep.provider_setup import ProviderChoice
from resources.errors import Refused
from resources.llm.errors import ModelError
from resources.llm.providers import has_model
from resources.settings import DEFAULT_MODEL, Price, set_by_environment
from resources.translation import _

_PRESETS = tomllib.loads((Path(__file__).parent / "providers.toml").read_text("utf-8"))


def show_provider(request: Request) -> Response:
    """The key is never put in a page. The form is told only whether there is one."""
    settings = home_of(request).settings
    model = settings.model or DEFAULT_MODEL
    return render(
        request,
        "provider.html",
        presets=_PRESETS,
        is_set=has_model(settings),
        has_key=settings.openai_api_key is not None,
        url=settings.openai_base_url or "",
        model=model,
        extra_body=json.dumps(settings.extra_body) if settings.extra_body else "",
        price=settings.prices.get(model),
        fixed=set_by_environment(),
        back=own_page(request.query_params.get("page") or "/provider"),
    )


def set_provider(request: Request, form: Form) -> str:
    choice = ProviderChoice(
        base_url=form.text("url"),
        key=form.text("key"),
        model=form.text("model"),
        extra_body=_json_object(form.text("extra_body")),
        price=_price(form.number("input_price"), form.number("output_price")),
    )
    try:
        was_tested = provider_setup.check_and_save(home_of(request), choice)
    except ModelError as error:
        advice = request.app.state.advice.shared.get(error.reason)
        cause = _(advice.heading) if advice else error.reason
        raise Refused(_("Not saved. {cause}. {error}", cause=cause, error=error.detail)) from None
    tested = _("Saved. The model answered a test.")
    notify(request, tested if was_tested else _("Saved. The model is loaded at its first use."))
    return own_page(form.text("page"))


def _json_object(text: str | None) -> dict[str, object]:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise Refused(_("The extra request fields must be a JSON object."))
    try:
        tomlkit.item(value)
    except ValueError:
        raise Refused(_("The extra request fields cannot hold null.")) from None
    return value


def _price(of_input: float | None, of_output: float | None) -> Price | None:
    if of_input is None and of_output is None:
        return None
    try:
        return Price.model_validate([of_input, of_output])
    except ValueError:
        raise Refused(_("Give both prices, as numbers of 0 or more.")) from None


ROUTES = [Route("/provider", show_provider), action("/provider", set_provider)]
