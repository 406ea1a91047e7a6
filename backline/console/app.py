"""The console as an ASGI application. `backline up` serves it behind the guards."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from backline.console import budgets, items, overview
from pipelines.core.web.pages import render
from pipelines.deploys import web
from resources.errors import BacklineError, Refused
from resources.home import Home
from resources.settings import load_settings


def create_app(home: Home, dagster_url: str) -> Starlette:
    static = Mount("/static", StaticFiles(packages=[("backline.console", "static")]))
    app = Starlette(
        routes=[*overview.ROUTES, *items.ROUTES, *budgets.ROUTES, *web.ROUTES, static],
        exception_handlers={BacklineError: _explain, HTTPException: _explain},
    )
    # As for a run, `backline.toml` is read afresh, so a new key needs no restart.
    app.state.open_home = lambda: Home(load_settings(), home.store)
    app.state.dagster_url = dagster_url
    return app


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return render(request, "problem.html", error.status_code, problem=error.detail)
    return render(
        request, "problem.html", 400 if isinstance(error, Refused) else 503, problem=error
    )
