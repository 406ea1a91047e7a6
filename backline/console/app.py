"""The console as an ASGI application. `backline up` serves it behind its middleware."""

import inspect
from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import State
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from backline import registry
from backline.console import budgets, folders, item, languages, operations, overview, provider
from pipelines.core.web import Web, advice
from pipelines.core.web.advice import Advisor
from pipelines.core.web.pages import load_templates, render
from resources.errors import BacklineError, Refused
from resources.home import Home
from resources.settings import load_settings
from resources.translation import ENGLISH, N_, _, load_language

_HERE = Path(__file__).parent
_SHARED_PAGES = (overview, item, operations, budgets, provider, folders, languages)


def create_app(home: Home, dagster_url: str, alerts: Callable[[], list[str]] = list) -> Starlette:
    """Build the console from the shared pages and each package's `web` module."""
    webs: dict[Path, Web] = {
        Path(inspect.getfile(module)).parent: module.WEB for module in registry.modules("web")
    }
    routes = [route for module in _SHARED_PAGES for route in module.ROUTES]
    templates = load_templates([folder / "templates" for folder in (_HERE, *webs)])
    navigation = {"/": N_("Items"), "/budgets": N_("Budgets"), "/provider": N_("Provider")}
    static = StaticFiles(directory=_HERE / "static")
    state = State({"pages": {}, "forms": [], "advice": Advisor(advice.load(_HERE))})
    for folder, web in webs.items():
        routes += [*web.routes, *(form.route() for form in web.forms)]
        navigation |= web.navigation
        templates.globals |= web.template_globals
        static.all_directories.append(folder / "static")
        state.forms += web.forms
        state.pages |= web.pages
        state.advice.by_kind |= dict.fromkeys(web.pages, advice.load(folder))
    state.languages = [ENGLISH, load_language("zh-CN", "中文", [_HERE, *webs])]
    templates.globals |= {
        "navigation": navigation,
        "alerts": alerts,
        "languages": state.languages,
        "advice_for": state.advice.for_item,
    }
    state.templates, state.kinds, state.dagster_url = templates, registry.kinds(), dagster_url
    # As for a run, `backline.toml` is read afresh, so a new key needs no restart.
    state.open_home = lambda: Home(load_settings(), home.store)
    app = Starlette(
        routes=[*routes, Mount("/static", static)],
        middleware=[Middleware(languages.ChooseLanguage, state.languages)],
        exception_handlers={BacklineError: _error_page, HTTPException: _error_page},
    )
    app.state = state
    return app


def _error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        is_bare = error.status_code == 404 and error.detail == "Not Found"
        problem = _("There is no such page.") if is_bare else error.detail
        return render(request, "problem.html", error.status_code, problem=problem)
    status_code = 400 if isinstance(error, Refused) else 503
    return render(request, "problem.html", status_code, problem=error)
