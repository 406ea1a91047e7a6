"""The HTTP checks in front of the console and Dagster's webserver."""

import hmac
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import parse_qsl, quote

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from resources.translation import _, current_language

# Any port, since a tunnel or the supervisor has one of its own.
_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_NO_FRAMES = [
    (b"x-frame-options", b"DENY"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
]


SIGN_IN = "/sign-in"
_WEBHOOKS = "/webhooks/"
_COOKIE = "backline_console"
_COOKIE_SECONDS = 30 * 24 * 3600
_FORM_BYTES = 16_384
# Browsers take `//name` and `/\name` for another host.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


def own_page(address: str | None) -> str:
    """Return the address if it is one of this server's pages, or else that of the first page."""
    return address if address and _OWN_PAGE.fullmatch(address) else "/"


class BodyLimit:
    """Reject a body over the limit. Buffers it, so that the app never acts on a partial one."""

    def __init__(self, app: ASGIApp, max_bytes: int, extra_by_path: Mapping[str, int]) -> None:
        self._app = app
        self._max_bytes = max_bytes
        self._extra_by_path = extra_by_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limit = self._max_bytes + self._extra_by_path.get("/".join(scope["path"].split("/")[:2]), 0)
        try:
            body = await self._read(Request(scope, receive), limit)
        except ClientDisconnect:
            return None
        if body is None:
            text = _("The request is too large. The limit is {limit:,} bytes.", limit=limit)
            return await PlainTextResponse(text, 413)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    async def _read(self, request: Request, limit: int) -> bytes | None:
        if int(request.headers.get("content-length", 0)) > limit:
            return None
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                return None
        return bytes(body)


class Gate(ABC):
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    @abstractmethod
    def refusal(self, request: HTTPConnection) -> Response | None: ...

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self.refusal(HTTPConnection(scope))
        if refusal is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)  # Before the handshake, this is a 403.
        else:
            await refusal(scope, receive, send)


class LoopbackOnly(Gate):
    """Refuse a `Host` that is not loopback, which stops DNS rebinding."""

    def refusal(self, request: HTTPConnection) -> Response | None:
        if _LOOPBACK.fullmatch(request.headers.get("host", "")):
            return None
        return PlainTextResponse(
            "This server answers only to the Host localhost or 127.0.0.1. "
            "From another machine, use an SSH tunnel.",
            403,
        )


class SameOrigin(Gate):
    """Refuse requests from another origin or port, except links to a page."""

    def __init__(self, app: ASGIApp, mutating_paths: Collection[str]) -> None:
        super().__init__(app)
        self._mutating_paths = mutating_paths

    def refusal(self, request: HTTPConnection) -> Response | None:
        if _is_same_origin(request) or self._follows_a_link(request):
            return None
        return PlainTextResponse("Requests from another site are refused.", 403)

    def _follows_a_link(self, request: HTTPConnection) -> bool:
        return (
            request.scope.get("method") == "GET"
            and request.headers.get("sec-fetch-mode") == "navigate"
            and request.scope["path"].rstrip("/") not in self._mutating_paths
        )


def _is_same_origin(request: HTTPConnection) -> bool:
    """True for a same-origin request, and for a client that sends neither browser header."""
    host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        return False
    return request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")


class NoFraming:
    """Forbid framing, which stops clickjacking."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_NO_FRAMES]
            await send(message)

        await self._app(scope, receive, send_with_headers)


class NeedsToken(Gate):
    def __init__(self, app: ASGIApp, token: str) -> None:
        super().__init__(app)
        self._token = token
        # Derived, so that no browser stores the token itself. A new token signs everyone out.
        self._cookie = hmac.new(token.encode(), _COOKIE.encode(), "sha256").hexdigest()
        self._form = Template((files(__package__) / "sign_in.html").read_text("utf-8"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) == ("POST", SIGN_IN):
            await BodyLimit(self._sign_in, _FORM_BYTES, {})(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    def refusal(self, request: HTTPConnection) -> Response | None:
        scheme, _space, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer, self._token):
            return None
        if _same(request.cookies.get(_COOKIE, ""), self._cookie):
            return None
        # A recorder's webhook has an address and no headers.
        is_webhook = request.scope["path"].startswith(_WEBHOOKS)
        if is_webhook and _same(request.query_params.get("token", ""), self._token):
            return None
        is_a_page = request.scope.get("method") == "GET" and request.scope["path"] != SIGN_IN
        return self._ask(quote(request.scope["path"]) if is_a_page else "/")

    async def _sign_in(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        page = own_page(form.get("page"))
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
            response = self._ask(page, _("That is not the token."))
        await response(scope, receive, send)

    def _ask(self, page: str, problem: str = "") -> Response:
        form = self._form.substitute(
            action=SIGN_IN,
            page=escape(page),
            problem=problem,
            language=current_language().tag,
            sign_in=_("Sign in"),
            label=_("Enter the value of {name}.", name="<code>BACKLINE_CONSOLE_TOKEN</code>"),
        )
        return HTMLResponse(form, 401, {"www-authenticate": "Bearer", "cache-control": "no-store"})


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def guarded(
    app: ASGIApp,
    *,
    token: str | None = None,
    max_body_bytes: int | None = None,
    upload_bytes: Mapping[str, int] | None = None,
    mutating_paths: Collection[str] = (),
) -> ASGIApp:
    """Wrap an app in the middleware. On `mutating_paths`, even a GET can change something.

    `upload_bytes` says by how much a body may exceed the limit at and below a top path.
    With a token, any `Host` is accepted: a DNS rebinding page has no token to send.
    """
    if max_body_bytes is not None:
        app = BodyLimit(app, max_body_bytes, upload_bytes or {})
    if token is None:
        return NoFraming(LoopbackOnly(SameOrigin(app, mutating_paths)))
    return NoFraming(SameOrigin(NeedsToken(app, token), mutating_paths))
