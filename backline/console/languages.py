"""The language of each request: the one that the switch chose, or else the browser's."""

import gettext
import re
from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from backline.server.middleware import own_page
from resources.translation import ENGLISH, Language, current_language, using_language

_COOKIE = "backline_language"
_COOKIE_SECONDS = 365 * 24 * 3600
_ACCEPTED = re.compile(r"([a-z]+)[\w-]*\s*(?:;\s*q=([01](?:\.\d*)?))?")


class ChooseLanguage:
    """Middleware that serves each request in its language."""

    def __init__(self, app: ASGIApp, languages: Sequence[Language]) -> None:
        self._app = app
        self._languages = languages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_http = scope["type"] == "http"
        with using_language(choose(HTTPConnection(scope), self._languages) if is_http else ENGLISH):
            await self._app(scope, receive, send)


def choose(request: HTTPConnection, languages: Sequence[Language]) -> Language:
    """A region is ignored, since a reader of `zh-TW` is better served by `zh-CN` than by `en`."""
    for language in languages:
        if language.tag == request.cookies.get(_COOKIE):
            return language
    by_code = {language.tag.partition("-")[0]: language for language in languages}
    accepted = _ACCEPTED.findall(request.headers.get("accept-language", "").lower())
    weights = [(float(weight or 1), code) for code, weight in accepted if code in by_code]
    weight, code = max(weights, key=lambda each: each[0], default=(0, ""))
    return by_code[code] if weight else ENGLISH


def switch(request: Request) -> Response:
    tag = request.path_params["tag"]
    if tag not in [language.tag for language in request.app.state.languages]:
        raise HTTPException(404)
    response = RedirectResponse(own_page(request.query_params.get("page")), 303)
    response.set_cookie(_COOKIE, tag, max_age=_COOKIE_SECONDS, httponly=True, samesite="lax")
    return response


def messages(_request: Request) -> Response:
    """Serve the catalogue to the pages' scripts. Chinese has one form for every number."""
    translations = current_language().translations
    is_translated = isinstance(translations, gettext.GNUTranslations)
    catalogue = vars(translations)["_catalog"] if is_translated else {}
    texts = {key if isinstance(key, str) else key[0]: text for key, text in catalogue.items()}
    script = b"export default " + bytes(JSONResponse(texts).body)
    return Response(script, media_type="text/javascript", headers={"Cache-Control": "no-cache"})


ROUTES = [Route("/language/{tag}", switch), Route("/messages.js", messages)]
