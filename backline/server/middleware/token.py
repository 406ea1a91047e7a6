"""Require a token: in a Bearer header, or once in a sign-in form that sets a cookie."""

import hmac
import re
from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import parse_qsl, quote

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from backline.server.middleware.body import BodyLimit
from backline.server.middleware.sites import Gate

SIGN_IN = "/sign-in"
_COOKIE = "backline_console"
_COOKIE_SECONDS = 30 * 24 * 3600
_FORM_BYTES = 16_384
# Browsers take `//name` and `/\name` for another host.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


class NeedsToken(Gate):
    def __init__(self, app: ASGIApp, token: str) -> None:
        super().__init__(app)
        self._token = token
        # Derived, so that no browser stores the token itself. A new token signs everyone out.
        self._cookie = hmac.new(token.encode(), _COOKIE.encode(), "sha256").hexdigest()
        self._form = Template((files(__package__) / "sign_in.html").read_text("utf-8"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) == ("POST", SIGN_IN):
            await BodyLimit(self._sign_in, _FORM_BYTES)(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    def refusal(self, request: HTTPConnection) -> Response | None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer, self._token):
            return None
        if _same(request.cookies.get(_COOKIE, ""), self._cookie):
            return None
        is_a_page = request.scope.get("method") == "GET" and request.scope["path"] != SIGN_IN
        return self._ask(quote(request.scope["path"]) if is_a_page else "/")

    async def _sign_in(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        page = form["page"] if _OWN_PAGE.fullmatch(form.get("page", "")) else "/"
        if _same(form.get("token", "").strip(), self._token):
            response: Response = RedirectResponse(page, 303)
            response.set_cookie(
                _COOKIE,
                self._cookie,
                max_age=_COOKIE_SECONDS,
                httponly=True,
                samesite="lax",
                # Behind a proxy that ends TLS, only the origin tells what the browser sees.
                secure=request.headers.get("origin", "").startswith("https:"),
            )
        else:
            response = self._ask(page, "That is not the token.")
        await response(scope, receive, send)

    def _ask(self, page: str, problem: str = "") -> Response:
        form = self._form.substitute(action=SIGN_IN, page=escape(page), problem=problem)
        return HTMLResponse(form, 401, {"www-authenticate": "Bearer", "cache-control": "no-store"})


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
